"""The yearly baseline, and forecasts that outlast their covariates."""

import numpy as np
import pytest
from support.simulated import build_history, simulate_load

import swarmcast
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.contract import Prediction
from swarmcast.models.long_horizon import predict_any_horizon
from swarmcast.models.yearly_baseline import predict_yearly_baseline

LEVELS, DAY = (0.1, 0.9), 86400


def simulate_years(days=1100, step="1h", zone="UTC", seed=0):
    """Simulate a load whose temperature has a yearly pattern."""
    frame = simulate_load(days, step, zone, "2021-01-01", seed)
    times = frame["time"].dt
    weather = frame["temperature"]
    temperature = weather - 12 * np.cos(2 * np.pi * times.day_of_year / 365.25)
    load = frame["load"] - 2 * np.maximum(0, 14 - weather) + 2 * (30 - temperature)
    return frame.assign(load=load, temperature=temperature)


def build_view(frame, days_before_end, **options):
    """Return the job, the view and its actuals."""
    history = build_history(frame, **{"target": "load", "horizon": "60d", "quantiles": LEVELS} | options)
    view = history.build_view(history.end - days_before_end * DAY)
    return history.job, view, history.get_actuals(view.times)


def compute_mae(prediction, view, actuals):
    return np.abs(prediction.point[view.leads] - actuals).mean()


def compute_widths(prediction):
    return prediction.quantiles[:, -1] - prediction.quantiles[:, 0]


def offset_point(point, half_width):
    """Return a `predict` function whose 80% interval is `point` plus or minus `half_width`."""
    return lambda levels: Prediction(point, point[:, None] + half_width * (np.array(levels) - 0.5) / 0.4)


@pytest.mark.parametrize(("step", "zone"), [("1h", "Europe/Berlin"), ("6h", "UTC"), ("1D", "UTC")])
def test_predict_yearly_baseline_beats_last_year_and_covers_80_percent(step, zone):
    history = build_history(simulate_years(step=step, zone=zone), target="load", horizon="60d", timezone=zone)
    errors, last_year_errors, is_covered = [], [], []
    for days in range(60, 360, 50):
        view = history.build_view(history.end - days * DAY)
        prediction, actuals = predict_yearly_baseline(view, LEVELS), history.get_actuals(view.times)
        errors.append(compute_mae(prediction, view, actuals))
        last_year_errors.append(np.abs(history.get_actuals(view.times - 364 * DAY) - actuals).mean())
        lower, upper = prediction.quantiles[view.leads].T
        is_covered.append(((lower <= actuals) & (actuals <= upper)).mean())
    assert np.mean(errors) < 0.85 * np.mean(last_year_errors)
    assert 0.72 < np.mean(is_covered) < 0.88


def test_predict_yearly_baseline_lowers_holidays():
    frame = simulate_years(step="1D")
    _, view, _ = build_view(frame, 0, holidays="DE")
    calendar = view.calendar
    is_holiday = ((calendar.holiday[:, 0] > 0) & (calendar.weekday < 5))[: len(frame)]
    frame["load"] -= 40 * is_holiday
    _, view, actuals = build_view(frame, 290, holidays="DE", future="temperature")
    errors = (predict_yearly_baseline(view, LEVELS).point - actuals)[is_holiday[-290:-230]]
    assert len(errors) >= 3
    assert np.abs(errors).max() < 6


def test_predict_yearly_baseline_finds_no_yearly_pattern_in_random_walk():
    frame, ratios = simulate_years(step="1D"), []
    for seed in range(10):
        walk = 500 + np.random.default_rng(seed).normal(size=len(frame)).cumsum()
        _, view, actuals = build_view(frame.assign(load=walk), 60)
        ratios.append(
            [
                compute_mae(predict_yearly_baseline(view, LEVELS), view, actuals),
                np.abs(walk[-61] - actuals).mean(),
            ]
        )
    mae, naive_mae = np.mean(ratios, axis=0)
    assert mae < 1.15 * naive_mae


@pytest.mark.parametrize(("factor", "age_days"), [(1.5, 10), (0.6, 10), (1.5, 45), (0.6, 200)])
def test_predict_yearly_baseline_follows_level_shift(factor, age_days):
    frame = simulate_years(step="6h")
    frame.loc[len(frame) - 4 * (60 + age_days) :, "load"] *= factor
    _, view, actuals = build_view(frame, 60)
    assert predict_yearly_baseline(view, LEVELS).point.mean() == pytest.approx(actuals.mean(), rel=0.1)


def test_predict_yearly_baseline_keeps_zeros_and_constants():
    frame = simulate_years(500, "6h")
    _, view, actuals = build_view(frame.assign(load=frame["load"] * (frame.index % 4 > 1)), 60)
    assert not predict_yearly_baseline(view, LEVELS).quantiles[actuals == 0].any()
    _, view, _ = build_view(frame.assign(load=5.0), 60)
    np.testing.assert_allclose(predict_yearly_baseline(view, LEVELS).quantiles, 5)


def test_predict_any_horizon_weights_forecasts_by_interval_width():
    job, view, actuals = build_view(simulate_years(step="1D"), 60)
    accurate = predict_any_horizon(offset_point(actuals, 0.3), view, job)
    assert compute_mae(accurate, view, actuals) < 0.05
    inaccurate = predict_any_horizon(offset_point(actuals + 30, 50), view, job)
    np.testing.assert_allclose(inaccurate.point, predict_yearly_baseline(view, LEVELS).point, atol=0.5)


@pytest.mark.parametrize(("days", "horizon"), [(300, "60d"), (800, "3d")])
def test_predict_any_horizon_keeps_forecast_of_short_history_or_horizon(days, horizon):
    job, view, actuals = build_view(simulate_years(days, "6h"), 60, horizon=horizon)
    predict = offset_point(actuals + 30, 50)
    np.testing.assert_array_equal(
        predict_any_horizon(predict, view, job).quantiles, predict(LEVELS).quantiles
    )


@pytest.mark.parametrize("days", [100, 800])
def test_predict_any_horizon_widens_interval_only_after_covariate_ends(days):
    frame = simulate_years(days, "6h")
    frame.loc[len(frame) - 4 * 4 :, "temperature"] = np.nan
    job, view, actuals = build_view(frame, 14, horizon="14d", future="temperature")
    widths = compute_widths(predict_any_horizon(offset_point(actuals, 1), view, job))
    assert widths[: 9 * 4].max() < 3
    assert widths[11 * 4 :].min() > 12


def test_auto_follows_time_of_year_over_60_days():
    job, view, actuals = build_view(simulate_years(step="1D"), 130, population=6, iterations=3)
    auto = AutoForecaster(job)
    prediction = auto.predict(auto.optimize(view, np.random.default_rng(0)), view)
    baseline_mae = compute_mae(predict_baseline_ensemble(view, LEVELS), view, actuals)
    assert compute_mae(prediction, view, actuals) < 0.7 * baseline_mae


@pytest.mark.filterwarnings("ignore:.*fallback")
def test_forecast_uses_covariate_that_covers_part_of_horizon():
    frame = simulate_years(120, "6h")
    actuals = frame["load"].to_numpy()[-14 * 4 : -4 * 4]
    inputs = frame.assign(load=frame["load"].mask(frame.index >= len(frame) - 14 * 4))[: -4 * 4]
    options = {"target": "load", "future": "temperature", "population": 6, "iterations": 3}
    rows = swarmcast.forecast(inputs, horizon="14d", **options)
    assert rows["time"].iloc[-1] == frame["time"].iloc[-1]
    assert np.abs(rows["forecast"][: 10 * 4] - actuals).mean() < 3
