"""The response networks, their features, and the scaling of spiky covariates."""

from dataclasses import replace

import numpy as np
import pytest
from support.simulated import build_history, simulate_load

from swarmcast.features.response import ResponseEncoding
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.auto.response_networks import ResponseNetworks

FRAME = simulate_load(150)
RNG = np.random.default_rng(0)
SPEED = np.abs(7 + np.convolve(RNG.normal(0, 0.7, len(FRAME) + 23), np.ones(24), "valid"))
CURVE = np.clip((SPEED - 3) / 9, 0, 1) ** 2
WIND = FRAME[["time"]].assign(power=np.clip(CURVE + RNG.normal(0, 0.03, len(FRAME)), 0, 1), speed=SPEED)


def build_last_view(frame, **options):
    history = build_history(frame, **options)
    return history.job, history.build_view(history.end - 86400)


def test_fit_learns_power_curve():
    _, view = build_last_view(WIND, target="power", future="speed")
    scaler, lssvm_errors = WindowScaler.from_view(view), np.full((30, 24), 0.2)
    state, _ = ResponseNetworks.fit(view, scaler, 24, lssvm_errors, 0.5, np.random.default_rng(0))
    medians = state.predict(view, scaler, view.history_length - 24 * np.arange(10)[::-1])[1]
    assert np.abs(medians.ravel() - CURVE[-240:]).mean() < 0.02


def test_fit_returns_none_if_lssvm_is_far_better():
    _, view = build_last_view(WIND, target="power", future="speed")
    scaler, lssvm_errors = WindowScaler.from_view(view), np.full((30, 24), 1e-4)
    assert ResponseNetworks.fit(view, scaler, 24, lssvm_errors, 0.5, np.random.default_rng(0)) is None


def test_optimize_gives_weight_to_response_networks_on_wind():
    job, view = build_last_view(WIND, target="power", future="speed", population=4, iterations=1)
    weights = AutoForecaster(job).optimize(view, np.random.default_rng(0)).metadata["members"]
    assert weights["response networks"] >= 0.3
    assert sum(weights.values()) == pytest.approx(1, abs=1e-4)


def test_from_view_selects_covariate_in_unit_of_target_as_baseline():
    frame = FRAME.assign(vendor=FRAME["load"] + 1)
    _, view = build_last_view(frame, target="load", future="temperature,vendor")
    assert ResponseEncoding.from_view(view).baseline_index == 1
    assert ResponseEncoding.from_view(replace(view, future=view.future[:, :1])).baseline_index is None


def test_from_view_uses_rest_days_for_load_but_not_for_wind():
    assert ResponseEncoding.from_view(
        build_last_view(FRAME, target="load", future="temperature")[1]
    ).has_rest_days
    assert not ResponseEncoding.from_view(
        build_last_view(WIND, target="power", future="speed")[1]
    ).has_rest_days


def test_build_features_ignores_target_after_start_and_covariates_after_horizon():
    _, view = build_last_view(WIND, target="power", future="speed")
    scaler, start, encoding = WindowScaler.from_view(view), np.array([2400]), ResponseEncoding(0, True, 3.0)
    target, future = view.target.copy(), view.future.copy()
    target[2400:], future[2424:] = 9, 99
    np.testing.assert_array_equal(
        encoding.build_features(view, scaler, start),
        encoding.build_features(replace(view, target=target, future=future), scaler, start),
    )


def test_standardize_covariate_keeps_ordinary_variation_beside_spikes():
    price = FRAME["load"].mask(FRAME.index % 400 == 399, 5000)
    _, view = build_last_view(FRAME.assign(price=price), target="load", future="temperature,price")
    scaler = WindowScaler.from_view(view)
    assert scaler.spiky_covariate_indices == (1,)
    assert scaler.standardize_covariate(1, FRAME["load"].to_numpy()).std() > 0.4


def test_optimize_is_stable_under_small_change_of_future_covariate():
    job, view = build_last_view(FRAME[:1440], target="load", future="temperature", population=6, iterations=5)
    future = view.future.copy()
    future[-24:] += 0.001
    points = []
    for each in (view, replace(view, future=future)):
        forecaster = AutoForecaster(job)
        points.append(forecaster.predict(forecaster.optimize(each, np.random.default_rng(0)), each).point)
    assert 0 < np.abs(points[0] - points[1]).max() < 0.004  # the load's slope is 2 per degree
