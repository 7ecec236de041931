from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from lifecycle.fakes import (
    ProfileForecaster,
    SeriesRunner,
    create_runner,
    index_searches_by_day,
    run_daily_tick,
    run_daily_ticks,
)
from support.simulated import simulate_load

from swarmcast.errors import LimitError
from swarmcast.lifecycle.state import SearchCause, SeriesState
from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.baseline_ensemble import build_baseline_model
from swarmcast.models.contract import Model
from swarmcast.spans import DAY
from swarmcast.swarm import minimize

FRAME = simulate_load(days=70)


def test_run_tick_records_start_and_parent_of_each_version():
    versions, forecasts = run_daily_ticks(
        create_runner(FRAME, optimize_every="4d", finetune_every="2d"), range(7)
    )
    assert [((version.origin - versions[0].origin) // DAY, version.start) for version in versions] == [
        (0, "cold"),
        (2, "warm"),
        (4, "cold"),
        (6, "warm"),
    ]
    ids = [version.id for version in versions]
    assert [version.parent for version in versions] == [None, *ids[:-1]]
    assert [forecast.model_id for forecast in forecasts] == list(np.repeat(ids, 2)[:7])


def test_run_search_trains_before_holdout_and_finetunes_through_it():
    runner = create_runner(FRAME, optimize_every="10d")
    _, forecasts = run_daily_ticks(runner, range(10))
    runner.forecaster = challenger = ProfileForecaster(runner.job)
    (version,), _ = run_daily_tick(runner, 10)
    first = runner.schedule.first_origin
    assert challenger.search_origins == [first + 3 * DAY]
    assert challenger.finetune_origins == [first + day * DAY for day in range(4, 11)]
    actual = FRAME["load"].to_numpy()[34 * 24 : 41 * 24]
    published = np.concatenate([forecast.point for forecast in forecasts[3:]])
    assert version.evidence["incumbent_mae"] == pytest.approx(np.abs(published - actual).mean())
    profile = FRAME["load"].to_numpy()[20 * 24 : 34 * 24].reshape(2, -1).mean(axis=0)
    assert version.evidence["challenger_mae"] == pytest.approx(np.abs(profile - actual).mean())
    assert version.promoted


def test_run_search_trains_on_revisions_that_arrived_during_holdout():
    wrong = FRAME.assign(load=FRAME["load"] + 0.5 * FRAME["time"].between("2024-01-22", "2024-01-29"))
    corrections = FRAME[FRAME["time"] < "2024-01-30"].assign(
        available_at=pd.Timestamp("2024-02-09", tz="UTC")
    )
    corrected, clean = (
        index_searches_by_day(runner, run_daily_ticks(runner, range(11))[0])[10]
        for runner in (
            create_runner(frame, optimize_every="10d") for frame in (pd.concat([wrong, corrections]), FRAME)
        )
    )
    np.testing.assert_array_equal(corrected.model.arrays["profile"], clean.model.arrays["profile"])


def test_run_search_evaluates_on_data_that_incumbent_had():
    is_revised = FRAME["time"] == "2024-02-06 23:00Z"
    original = FRAME["load"][is_revised].item()
    correction = FRAME[is_revised].assign(
        load=original + 1, available_at=pd.Timestamp("2024-02-09", tz="UTC")
    )
    runner = create_runner(pd.concat([FRAME, correction]), optimize_every="10d")
    run_daily_ticks(runner, range(10))
    target_tails = []
    runner.forecaster.finetune = lambda model, view, rng: (
        target_tails.append(view.target[is_revised.argmax() :]) or model
    )
    run_daily_tick(runner, 10)
    assert [values[0] for values in target_tails if len(values)] == [original] * 2 + [original + 1] * 3


def test_run_search_keeps_incumbent_against_significantly_worse_challenger():
    runner = create_runner(FRAME, optimize_every="10d")
    before, _ = run_daily_ticks(runner, range(10))
    runner.forecaster.offset = 25
    (challenger, finetuned), forecast = run_daily_tick(runner, 10)
    assert not challenger.promoted
    assert challenger.evidence["p_value"] < 0.05
    assert "worse than the model in service" in challenger.reason
    assert (finetuned.parent, forecast.model_id) == (before[-1].id, finetuned.id)
    assert not index_searches_by_day(runner, run_daily_ticks(runner, range(11, 20))[0])


@pytest.mark.parametrize("day", [1, 10], ids=["without holdout", "with holdout"])
def test_run_search_rejects_non_finite_challenger(day):
    runner = create_runner(FRAME, optimize_every=f"{day}d")
    run_daily_ticks(runner, range(day))
    runner.forecaster.offset = np.nan
    versions, forecast = run_daily_tick(runner, day)
    assert not versions[0].promoted
    assert "not finite" in versions[0].reason
    assert forecast.fallback is None


def test_run_search_keeps_incumbent_when_every_fitness_is_nan():
    runner = create_runner(FRAME, optimize_every="2d", finetune_every="1w")
    (first,), _ = run_daily_ticks(runner, range(2))
    runner.forecaster.optimize = lambda *_: minimize(lambda x: np.nan, [(0, 1)], iterations=2)
    (failed,), forecast = run_daily_tick(runner, 2)
    assert (failed.promoted, failed.model) == (False, None)
    assert "the search failed" in failed.reason
    assert (forecast.model_id, forecast.fallback) == (first.id, None)


def test_run_search_raises_limit_error_instead_of_falling_back():
    def raise_limit_error(*_):
        raise LimitError("too many rows")

    runner = create_runner(FRAME)
    runner.forecaster.optimize = raise_limit_error
    with pytest.raises(LimitError):
        run_daily_tick(runner, 0)


@pytest.mark.parametrize(("step", "is_promoted"), [(np.inf, False), (500, False), (3, True)])
def test_run_finetune_discards_diverging_model(step, is_promoted):
    runner = create_runner(FRAME)
    (first,), _ = run_daily_tick(runner, 0)
    runner.forecaster.step = step
    (finetuned,), forecast = run_daily_tick(runner, 1)
    assert finetuned.promoted == is_promoted
    assert forecast.model_id == (finetuned.id if is_promoted else first.id)
    assert forecast.fallback is None


def test_run_tick_retries_failed_first_search_daily():
    runner = create_runner(FRAME, every="1h")
    runner.forecaster.offset = np.nan
    for hour in range(24):
        assert runner.run_tick(runner.schedule.first_origin + hour * 3600)[1].fallback.kind == "model"
    assert len(runner.forecaster.search_origins) == 1
    runner.forecaster.offset = 0
    assert run_daily_tick(runner, 1)[1].fallback is None


def test_run_tick_searches_when_history_has_doubled():
    runner = create_runner(FRAME, first_origin="2024-01-22")
    searches = index_searches_by_day(runner, run_daily_ticks(runner, range(30))[0])
    assert list(searches) == [0, 21]
    assert searches[21].cause is SearchCause.HISTORY_DOUBLED


def test_run_tick_is_idempotent():
    runner = create_runner(FRAME, optimize_every="3d")
    for day in range(5):
        _, forecast = run_daily_tick(runner, day)
        versions, repeated = run_daily_tick(runner, day)
        assert (versions, repeated.model_id) == ([], forecast.model_id)
        np.testing.assert_array_equal(repeated.quantiles, forecast.quantiles)


def test_run_tick_gives_same_results_from_deserialized_state():
    continuous = create_runner(FRAME, optimize_every="4d")
    state = SeriesState()
    for day in range(10):
        expected_versions, expected = run_daily_tick(continuous, day)
        restarted = SeriesRunner(continuous.history, continuous.schedule)
        restarted.state = state
        versions, forecast = run_daily_tick(restarted, day)
        assert [(version.id, version.reason) for version in versions] == [
            (version.id, version.reason) for version in expected_versions
        ]
        np.testing.assert_array_equal(forecast.point, expected.point)
        for version in versions:
            state = state.apply_version(
                replace(version, model=deserialize_model(serialize_model(version.model)))
            )
        state = replace(state, published=restarted.state.published)


def test_run_search_ignores_errors_hidden_by_delay():
    def compute_evidence(frame):
        runner = create_runner(frame, optimize_every="10d", delay="30h")
        return index_searches_by_day(runner, run_daily_ticks(runner, range(11))[0])[10].evidence

    changed = FRAME.assign(load=FRAME["load"] + 1000 * (FRAME["time"] >= "2024-02-09 18:00Z"))
    assert compute_evidence(changed) == compute_evidence(FRAME)
    assert compute_evidence(FRAME)["origins"] == 6


def test_run_search_seeds_rng_by_seed_and_origin_only():
    def draw_random_value(day=0, **options):
        runner = create_runner(FRAME, **options)
        runner.forecaster.optimize = lambda view, rng, *_: Model({"profile": rng.random(168)})
        return run_daily_tick(runner, day)[0][0].model.arrays["profile"][0]

    assert draw_random_value() == draw_random_value(quantiles="0.5")
    assert len({draw_random_value(), draw_random_value(seed=1), draw_random_value(day=1)}) == 3


def test_run_tick_searches_again_28_days_after_baseline_model():
    runner = create_runner(
        simulate_load(days=130), first_origin="2024-03-01", model="auto", population=6, iterations=3
    )
    runner.forecaster = AutoForecaster(runner.job)
    with patch.object(AutoForecaster, "optimize", return_value=build_baseline_model("nothing to learn")):
        run_daily_tick(runner, 0)
    searches = index_searches_by_day(runner, run_daily_ticks(runner, range(1, 59))[0])
    assert list(searches) == [28]
    assert searches[28].cause is SearchCause.BASELINE_MODEL
    assert not runner.state.model.is_baseline
