from dataclasses import replace

import numpy as np
import pytest
from lifecycle.fakes import create_runner, run_daily_tick, run_daily_ticks
from support.simulated import simulate_load

from swarmcast.models.contract import Model

FRAME = simulate_load(days=45)
TIME = FRAME["time"]


def assert_forecast_complete(forecast):
    assert forecast.quantiles.shape == (24, 9)
    assert np.isfinite(forecast.point).all()
    assert (np.diff(forecast.quantiles) >= 0).all()


def compute_interval_width(forecast):
    return np.ptp(forecast.quantiles, axis=1).mean()


@pytest.mark.parametrize("reading", [np.nan, 101.5], ids=["stops", "freezes"])
def test_run_tick_labels_complete_forecasts_as_fallbacks_during_meter_fault(reading):
    is_faulty = TIME.between("2024-02-02 00:00Z", "2024-02-04 23:00Z")
    _, forecasts = run_daily_ticks(
        create_runner(FRAME.assign(load=FRAME["load"].mask(is_faulty, reading))), range(6)
    )
    kinds = [forecast.fallback and forecast.fallback.kind for forecast in forecasts]
    assert kinds == [None, None, "stale", "stale", "stale", None]
    assert "readings of 'load' are missing or suspect" in forecasts[4].fallback.reason
    assert_forecast_complete(forecasts[4])
    assert compute_interval_width(forecasts[4]) > 5 * compute_interval_width(forecasts[0])


@pytest.mark.parametrize(
    ("end_time", "expected_range"),
    [
        ("2024-02-01 21:00Z", "3 of 24 steps (2024-02-01 21:00 to 2024-02-01 23:00)"),
        ("2024-02-01 00:00Z", "24 of 24 steps (2024-02-01 00:00 to 2024-02-01 23:00)"),
    ],
)
def test_run_tick_names_and_imputes_missing_covariate(end_time, expected_range):
    frame = FRAME.assign(temperature=FRAME["temperature"].where(end_time > TIME))
    _, forecast = run_daily_tick(create_runner(frame, future="temperature"), 0)
    assert forecast.fallback.kind == "inputs"
    assert (
        forecast.fallback.reason
        == f"'temperature' is missing for {expected_range} and repaired from earlier values"
    )
    assert_forecast_complete(forecast)


@pytest.mark.parametrize("model", [None, Model(), Model({"profile": np.full(168, np.nan)})])
def test_forecast_falls_back_to_seasonal_naive_for_unusable_model(model):
    runner = create_runner(FRAME)
    run_daily_tick(runner, 0)
    runner.state = replace(runner.state, serving=replace(runner.state.serving, model=model))
    forecast = runner.forecast()
    assert (forecast.model_id, forecast.fallback.kind) == (None, "model")
    np.testing.assert_array_equal(forecast.point, FRAME["load"][24 * 24 : 25 * 24])
    assert_forecast_complete(forecast)


@pytest.mark.parametrize("model", [None, Model({"profile": np.full(168, np.nan)})])
def test_run_tick_replaces_unusable_model_before_scheduled_search(model):
    runner = create_runner(FRAME)
    run_daily_tick(runner, 0)
    runner.state = replace(runner.state, serving=replace(runner.state.serving, model=model))
    assert run_daily_ticks(runner, range(1, 4))[1][-1].fallback is None
