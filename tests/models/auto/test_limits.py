"""Forecasts outside the historical range, flagged shutdowns, young series and intermittent load."""

import numpy as np
import pytest
from support.simulated import build_history, simulate_load

from swarmcast.models.auto import AutoForecaster
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.baselines import SeasonalNaiveForecaster
from swarmcast.models.contract import Model, Prediction
from swarmcast.models.limits import limit_prediction

LEVELS = (0.1, 0.5, 0.9)
DAY_COUNT = 50
FRAME = simulate_load(DAY_COUNT)
DAYS, HOURS = np.divmod(np.arange(len(FRAME)), 24)
DAYLIGHT = np.maximum(0, np.sin((HOURS - 6) * np.pi / 12)).round(9)
PROFILE = 100 + 20 * np.sin((HOURS - 8) * np.pi / 12) - 12 * (DAYS % 7 >= 5)
NOISE = np.random.default_rng(0).normal(0, 2, len(FRAME))


def get_view(history, day):
    return history.build_view(int(FRAME["time"][day * 24].timestamp()))


def build_load_history(load, **covariates):
    frame = FRAME[["time"]].assign(load=load, **covariates)
    return build_history(frame, target="load", future=list(covariates), population=6, iterations=3)


def predict_last_day(load, **covariates):
    history = build_load_history(load, **covariates)
    auto, view = AutoForecaster(history.job), get_view(history, DAY_COUNT - 1)
    return auto.predict(auto.optimize(view, np.random.default_rng(0)), view)


def simulate_irradiance(last_day):
    return DAYLIGHT * np.append(np.random.default_rng(1).uniform(0.2, 0.5, DAY_COUNT - 1), last_day)[DAYS]


def test_predict_interval_contains_first_negative_net_load():
    irradiance = simulate_irradiance(1)
    load = PROFILE - 150 * irradiance + NOISE
    assert load[:-24].min() > 0 > load[-12]
    quantiles = predict_last_day(load, irradiance=irradiance).quantiles
    assert quantiles[12, 0] < load[-12] < quantiles[12, -1]
    assert quantiles[0, -1] - quantiles[0, 0] < 15
    assert (np.diff(quantiles) >= 0).all()


@pytest.mark.parametrize("residual_load", [320, 400])
def test_predict_interval_contains_spike_announced_by_covariate(residual_load):
    residual = PROFILE + np.random.default_rng(1).normal(0, 8, DAY_COUNT)[DAYS]
    residual[-8:-4] = residual_load
    price = 0.5 * residual + NOISE / 2
    quantiles = predict_last_day(price, residual=residual).quantiles
    assert quantiles[18, 0] < price[-6] < quantiles[18, -1] < 1.3 * price[-6]


@pytest.mark.parametrize("kind", ["solar", "wind", "load"])
def test_limit_prediction_keeps_nonnegative_series_nonnegative(kind):
    driver = np.random.default_rng(2).uniform(0, 1, DAY_COUNT)[DAYS]
    driver[-24:] = -3
    load = {"solar": 100 * DAYLIGHT * driver, "wind": 0.1 + 100 * driver**3, "load": PROFILE + 40 * driver}
    view = get_view(build_load_history(load[kind], driver=driver), DAY_COUNT - 1)
    limited = limit_prediction(Prediction(np.full(24, -5.0), np.tile([-9.0, -5, 3], (24, 1))), view, LEVELS)
    assert limited.point.min() >= 0
    assert limited.quantiles.min() >= 0


def test_limit_prediction_changes_nothing_within_historical_range():
    irradiance = simulate_irradiance(0.3)
    load = PROFILE - 150 * irradiance + NOISE
    view = get_view(build_load_history(load, irradiance=irradiance), DAY_COUNT - 1)
    prediction = Prediction(load[-24:], load[-24:, None] + [-1, 0, 1])
    np.testing.assert_array_equal(limit_prediction(prediction, view, LEVELS).quantiles, prediction.quantiles)


@pytest.mark.parametrize("shutdown_state", [0, 1])
def test_predict_returns_standby_load_in_flagged_shutdown(shutdown_state):
    is_shutdown = np.isin(DAYS, [20, 21]) | (np.arange(len(FRAME)) >= len(FRAME) - 12)
    load = np.where(is_shutdown, 12 + NOISE / 4, PROFILE + NOISE)
    prediction = predict_last_day(load, flag=1.0 * (is_shutdown == shutdown_state))
    np.testing.assert_allclose(prediction.point[12:], 12, atol=1.5)
    assert (prediction.quantiles[12:, -1] - prediction.quantiles[12:, 0] > 0.5).all()
    assert prediction.point[:12].min() > 40


@pytest.mark.parametrize("shift_day", [4, 9, 15])
@pytest.mark.parametrize("shift", [50, -40])
def test_predict_baseline_ensemble_counts_level_shift_once(shift_day, shift):
    load = PROFILE + NOISE + shift * (shift_day <= DAYS)
    history = build_load_history(load)
    for day in range(shift_day + 6, shift_day + 10):
        point = predict_baseline_ensemble(get_view(history, day), LEVELS).point
        assert abs((point - load[day == DAYS]).mean()) < 20


@pytest.mark.parametrize("standby_load", [0, 3])
@pytest.mark.parametrize("model", ["baseline ensemble", "seasonal naive"])
def test_interval_covers_active_hours_of_intermittent_load(model, standby_load):
    is_charging_hour, is_covered = (HOURS >= 18) & (HOURS < 22), []
    for seed in (3, 7, 11):  # the coverage of one series' 30 days has a standard deviation of 0.04
        is_charging = (np.random.default_rng(seed).random(DAY_COUNT) < 0.4)[DAYS] & is_charging_hour
        load = standby_load * (1 + NOISE / 50) + is_charging * (50 + NOISE)
        history = build_load_history(load)
        for day in range(20, DAY_COUNT):
            view = get_view(history, day)
            if model == "seasonal naive":
                quantiles = SeasonalNaiveForecaster(history.job).predict(Model(), view).quantiles
            else:
                quantiles = predict_baseline_ensemble(view, LEVELS).quantiles
            actuals = load[day == DAYS]
            is_covered.append((quantiles[:, 0] <= actuals) & (actuals <= quantiles[:, -1]))
            assert quantiles[5, -1] - quantiles[5, 0] < 5
    assert np.mean(is_covered, axis=0)[18:22].mean() > 0.7
