"""Learned capacities, nights, the job's bounds and curtailed readings."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, simulate_load

import swarmcast
from swarmcast.errors import SettingsError
from swarmcast.job import Job
from swarmcast.lifecycle.capacity import estimate_capacity
from swarmcast.lifecycle.forecasts import build_model_forecast, build_naive_fallback
from swarmcast.models.contract import Prediction

TIME = pd.date_range("2024-01-01", periods=24 * 90, freq="h", tz="UTC")


def simulate_wind(capacity=50.0, noise=0.0):
    rng = np.random.default_rng(0)
    speed = np.interp(np.arange(len(TIME)) / 12, np.arange(181), 10 * rng.weibull(2, 181))
    power = np.clip((speed - 3) / 9, 0, 1) ** 2 * capacity * rng.normal(1, noise, len(TIME))
    return pd.DataFrame({"time": TIME, "power": power})


def simulate_solar():
    sun = np.clip(np.sin((TIME.hour.to_numpy() - 6) / 12 * np.pi), 0, 1).round(6)
    return pd.DataFrame(
        {"time": TIME, "power": 100 * sun * np.repeat(np.random.default_rng(0).uniform(0.3, 1, 90), 24)}
    )


def build_last_view(frame, **options):
    history = build_history(frame, **options)
    return history.job, history.build_view(history.end)


def build_constant_forecast(job, view, point, half_width):
    points = np.full(view.window_spec.length, point)
    prediction = Prediction(points, points[:, None] + np.linspace(-half_width, half_width, 9))
    return build_model_forecast(job, view, prediction, "model")


@pytest.mark.parametrize(
    ("earlier", "current", "noise"), [(50, 50, 0), (50, 50, 0.01), (50, 70, 0), (50, 30, 0)]
)
def test_estimate_capacity_follows_current_rating(earlier, current, noise):
    frame = simulate_wind(np.where(TIME < "2024-03-10", earlier, current), noise)
    assert estimate_capacity(build_last_view(frame)[1]) == pytest.approx(current, rel=4 * noise + 1e-9)


def test_estimate_capacity_is_dropped_once_exceeded():
    frame = simulate_wind()
    frame.loc[len(frame) - 3 :, "power"] = [54, 58, 61]
    assert estimate_capacity(build_last_view(frame)[1]) is None


@pytest.mark.parametrize("seed", range(5))
def test_estimate_capacity_finds_none_in_load_or_price(seed):
    load = simulate_load(seed=seed)[["time", "load"]]
    price = load.assign(load=np.random.default_rng(seed).gamma(1.5, 30, len(load)))
    assert [estimate_capacity(build_last_view(frame)[1]) for frame in (load, price)] == [None, None]


def test_forecasts_of_model_and_fallback_stay_within_capacity():
    job, view = build_last_view(simulate_wind())
    forecast = build_constant_forecast(job, view, 55.6, 8)
    assert (forecast.point.max(), forecast.quantiles.max(), forecast.quantiles.min()) == (50, 50, 47.6)
    fallback = build_naive_fallback(job, view, "no model")
    assert (fallback.quantiles.min(), fallback.quantiles.max()) == (0, 50)


def test_forecasts_of_model_and_fallback_are_zero_at_night():
    frame = simulate_solar()
    frame.loc[len(frame) - 47, "power"] = 0.3  # a stray reading at 01:00
    job, view = build_last_view(frame)
    model_forecast = build_constant_forecast(job, view, 10.0, 5)
    assert model_forecast.point[12] == 10
    for forecast in (model_forecast, build_naive_fallback(job, view, "no model")):
        assert not forecast.quantiles[[0, 1, 2, 3, 4, 20, 21, 22, 23]].any()


def test_build_model_forecast_keeps_night_that_flag_announces():
    frame = simulate_solar().assign(night_shift=0.0)
    frame.loc[len(frame) - 24 :, ["power", "night_shift"]] = [np.nan, 1]
    job, view = build_last_view(frame, target="power", future="night_shift")
    assert (build_constant_forecast(job, view, 40.0, 5).point == 40).all()


def test_bound_column_holds_and_replaces_learned_capacity():
    frame = simulate_wind().assign(limit=np.nan)
    frame.loc[len(frame) - 24 :, "power"] = np.nan
    frame.loc[[0, len(frame) - 18, len(frame) - 12], "limit"] = [50, 0, 70]
    job, view = build_last_view(frame, upper_bound="Limit", lower_bound="5")
    forecast = build_constant_forecast(job, view, 60.0, 20)
    assert forecast.fallback is None
    assert forecast.point.tolist() == [50] * 6 + [0] * 6 + [60] * 12
    assert build_naive_fallback(job, view, "no model").quantiles[12:].min() == 5


def test_job_rejects_crossed_bounds():
    with pytest.raises(SettingsError, match=r"lower_bound \(5\) must not exceed upper_bound \(1\)"):
        Job.parse({"lower_bound": 5, "upper_bound": "1"})


def test_build_view_keeps_curtailed_readings_out_of_training():
    frame = simulate_load(30)[["time", "load"]]
    expected = frame["load"].to_numpy().copy()
    is_curtailed = frame["time"].dt.hour.between(20, 23) & (frame.index > 20 * 24)
    frame = frame.assign(load=frame["load"].mask(is_curtailed, 60), flag=np.where(is_curtailed, 1, np.nan))
    history = build_history(frame, curtailed="flag")
    view = history.build_view(history.end)
    assert (view.is_observed == ~is_curtailed).all()
    assert np.abs(view.target - expected)[is_curtailed].mean() < 5
    assert (view.stale_count, view.stopped_variables, len(view.times)) == (0, (), 24)
    times = history.start + 3600 * np.arange(len(frame))
    assert (np.isnan(history.get_actuals(times, validated=True)) == is_curtailed).all()


def test_forecast_reads_curtailment_from_text():
    frame = simulate_load(21, noise=0)[["time"]].assign(load=lambda rows: 50.0 + rows.index % 24, state="no")
    frame.loc[14 * 24 + 8 : 14 * 24 + 16, ["load", "state"]] = [10, "Yes"]
    forecast = swarmcast.forecast(frame, curtailed="state", model="seasonal-naive")
    assert forecast["forecast"].tolist() == pytest.approx(50 + np.arange(24))
