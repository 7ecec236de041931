"""Retraining after the training data has changed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifecycle.fakes import create_runner, index_searches_by_day, run_daily_tick, run_daily_ticks
from support.simulated import simulate_load

from swarmcast.lifecycle.corrections import count_material_corrections
from swarmcast.lifecycle.state import SearchCause
from swarmcast.lifecycle.tick import TickStep
from swarmcast.spans import DAY

FRAME = simulate_load(days=50)
CORRECTION_DAY, CORRECTION_TIME = 8, pd.Timestamp("2024-02-09", tz="UTC")
HOURS = np.arange(60 * 24) * 3600


def build_corrected_frame(variable="load", start="2024-01-24", end="2024-01-28"):
    """Return `FRAME` with `variable` 40% too high in [`start`, `end`) until `CORRECTION_TIME`."""
    is_wrong = FRAME["time"].between(start, end, "left")
    wrong = FRAME.assign(**{variable: FRAME[variable] + is_wrong * 0.4 * FRAME["load"]})
    return pd.concat([wrong, FRAME[is_wrong].assign(available_at=CORRECTION_TIME)])


def simulate_readings(seed):
    return 100 + 20 * np.sin(2 * np.pi * HOURS / DAY) + np.random.default_rng(seed).normal(0, 1, len(HOURS))


@pytest.mark.parametrize("steps", [tuple(TickStep), [TickStep.PUBLISH]], ids=["run", "publish"])
def test_run_tick_replaces_model_without_warm_start_or_comparison_after_correction(steps):
    runner = create_runner(build_corrected_frame())
    run_daily_ticks(runner, range(CORRECTION_DAY))
    runner.forecaster.offset = 25  # this challenger would lose any comparison
    (version,), forecast = run_daily_tick(runner, CORRECTION_DAY, steps)
    assert (version.cause, version.reason) == (
        SearchCause.DATA_CORRECTED,
        "96 readings of 'load' were corrected",
    )
    assert (version.promoted, forecast.model_id) == (True, version.id)
    assert runner.forecaster.warm_starts == [None, None]
    expected = FRAME["load"].to_numpy()[25 * 24 : 39 * 24].reshape(2, -1).mean(axis=0)[:24] + 25
    np.testing.assert_allclose(runner.state.model.arrays["profile"][39 * 24 % 168 :][:24], expected)
    assert not index_searches_by_day(runner, run_daily_ticks(runner, range(CORRECTION_DAY + 1, 14))[0])


def test_run_tick_retrains_after_correction_of_covariate():
    runner = create_runner(build_corrected_frame("temperature"), future="temperature")
    searches = index_searches_by_day(runner, run_daily_ticks(runner, range(10))[0])
    assert list(searches) == [0, CORRECTION_DAY]
    assert "'temperature' were corrected" in searches[CORRECTION_DAY].reason


def test_run_tick_ignores_correction_of_rows_that_model_has_not_seen():
    runner = create_runner(build_corrected_frame(start="2024-02-03", end="2024-02-07"), finetune_every="30d")
    assert list(index_searches_by_day(runner, run_daily_ticks(runner, range(10))[0])) == [0]


def test_run_tick_ignores_daily_revisions_of_provisional_readings():
    errors = np.random.default_rng(0).normal(0.01, 0.02, len(FRAME))
    final = FRAME.assign(available_at=FRAME["time"].dt.floor("D") + pd.Timedelta(days=3))
    runner = create_runner(pd.concat([FRAME.assign(load=FRAME["load"] * (1 + errors)), final]))
    assert list(index_searches_by_day(runner, run_daily_ticks(runner, range(15))[0])) == [0]


def test_run_tick_retries_failed_retraining_and_does_not_finetune_meanwhile():
    runner = create_runner(build_corrected_frame())
    run_daily_ticks(runner, range(CORRECTION_DAY))
    runner.forecaster.offset = np.nan
    assert [version.failed for version in run_daily_tick(runner, CORRECTION_DAY)[0]] == [True]
    assert run_daily_tick(runner, CORRECTION_DAY)[0] == []
    runner.forecaster.offset = 0
    (version,), _ = run_daily_tick(runner, CORRECTION_DAY + 1)
    assert (version.cause, version.promoted) == (SearchCause.DATA_CORRECTED, True)


def test_select_holdout_origins_omits_origins_that_saw_uncorrected_rows():
    runner = create_runner(build_corrected_frame(), optimize_every="12d")
    searches = index_searches_by_day(runner, run_daily_ticks(runner, range(13))[0])
    assert searches[12].evidence["origins"] == 12 - CORRECTION_DAY


@settings(max_examples=30, derandomize=True)
@given(
    seed=st.integers(0, 99),
    unit=st.sampled_from([1e-3, 1, 1e6]),
    start=st.integers(0, 50 * 24),
    count=st.integers(24, 240),
    factor=st.sampled_from([-1, 0, 0.5, 2, 1000]),
)
def test_count_material_corrections_separates_faults_from_revisions(seed, unit, start, count, factor):
    values = unit * simulate_readings(seed)
    wrong, provisional = values.copy(), values.copy()
    wrong[start : start + count] *= factor
    provisional[start : start + count] *= 1.01
    assert count_material_corrections(HOURS, wrong, values, 7 * DAY) == count
    assert count_material_corrections(HOURS, provisional, values, 7 * DAY) == 0
