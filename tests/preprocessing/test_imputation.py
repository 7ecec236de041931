"""Suspect readings are excluded and gaps are imputed, while real extremes are kept."""

import numpy as np
import pytest
from support.simulated import build_history, simulate_load

HOURS = np.arange(40 * 24)
DAY_30 = slice(30 * 24, 31 * 24)
LOAD = simulate_load(40)["load"].to_numpy()


def build_view(values, hours=None, **options):
    history = build_history(simulate_load(40).assign(load=values), target="load", **options)
    return history.build_view(history.start + 3600 * (hours or len(values)))


def replace_values(values, rows, new_values):
    values = values.astype(float)
    values[rows] = new_values
    return values


def test_build_view_excludes_and_imputes_day_of_near_zero_readings():
    feeder = LOAD / 2
    corrupted = replace_values(feeder, DAY_30, np.resize([0.01, -0.02], 24))
    view = build_view(corrupted)
    assert np.flatnonzero(~view.is_observed).tolist() == HOURS[DAY_30].tolist()
    assert (view.suspect_count, view.imputed_count, view.stale_count) == (24, 24, 0)
    assert np.abs(view.target - feeder).max() < 15
    assert build_view(corrupted, DAY_30.stop).stale_count == 24


def test_build_view_keeps_only_first_reading_of_stuck_run():
    view = build_view(replace_values(LOAD, DAY_30, 90))
    assert np.flatnonzero(~view.is_observed).tolist() == HOURS[DAY_30][1:].tolist()
    assert np.ptp(view.target[DAY_30]) > 30


def test_get_actuals_returns_values_without_imputation():
    history = build_history(simulate_load(40).assign(load=replace_values(LOAD, DAY_30, 90)), target="load")
    assert history.get_actuals(history.start + 3600 * HOURS[DAY_30]).tolist() == [90] * 24


SOLAR = np.maximum(0, np.sin((HOURS % 24 - 6) * np.pi / 12) - 0.5) * LOAD
PRICE = LOAD - 40


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(SOLAR, id="solar nights"),
        pytest.param(np.where(SOLAR > 0, SOLAR, -0.2), id="an inverter's standby draw"),
        pytest.param(replace_values(SOLAR, DAY_30, 0), id="snow on the panels"),
        pytest.param(
            replace_values(PRICE, slice(720, 738), np.resize([0.01, -0.02, 0], 18)), id="prices near zero"
        ),
        pytest.param(np.repeat(LOAD[::24], 24), id="a price for each day"),
    ],
)
def test_build_view_keeps_real_extremes(values):
    view = build_view(values)
    assert view.is_observed.all()
    assert view.target.tolist() == values.tolist()


WEEKLY = 100.0 + 7 * HOURS % 168 + HOURS % 168 // 24
GAP = slice(800, 805)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("forward", [WEEKLY[799]] * 5),
        ("linear", np.linspace(WEEKLY[799], WEEKLY[805], 7)[1:-1]),
        ("seasonal", np.mean([np.roll(WEEKLY, 24 * days)[GAP] for days in (1, 2, 3, 4)], axis=0)),
        ("auto", WEEKLY[GAP]),
    ],
)
def test_build_view_imputes_gap_by_selected_method(method, expected):
    view = build_view(replace_values(WEEKLY, GAP, np.nan), gaps=method)
    np.testing.assert_allclose(view.target, replace_values(WEEKLY, GAP, expected))
    assert np.flatnonzero(~view.is_observed).tolist() == HOURS[GAP].tolist()


def test_build_view_adjusts_imputed_values_to_reading_after_gap():
    shifted = replace_values(WEEKLY + 60 * (GAP.stop <= HOURS), GAP, np.nan)
    np.testing.assert_allclose(build_view(shifted).target[GAP] - WEEKLY[GAP], [10, 20, 30, 40, 50])
    np.testing.assert_allclose(build_view(shifted, GAP.stop).target[GAP], WEEKLY[GAP])
