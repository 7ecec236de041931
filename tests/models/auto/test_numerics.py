"""The numerical parts of `auto`, each compared with an independent reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

from swarmcast.features.analogs import predict_from_analogs
from swarmcast.features.rolling_regression import predict_rolling_regression
from swarmcast.learners.adamw import AdamW
from swarmcast.learners.batched_networks import BatchedNetworks, compute_pinball_gradient
from swarmcast.learners.online_lssvm import OnlineLSSVM, build_matern_system
from swarmcast.learners.prequential import (
    compute_horizon_errors,
    compute_prequential_errors,
    factorize_system,
)
from swarmcast.models.auto.error_history import ErrorHistory
from swarmcast.postprocessing.calibration import compute_conformal_radius, compute_quantile_offsets


def compute_kernel(left, right):
    return Matern(np.sqrt(3), nu=1.5)(left, right) + 0.3 * left @ right.T + 1


def refit_and_predict(inputs, targets, row):
    machine = KernelRidge(alpha=0.1, kernel="precomputed").fit(compute_kernel(inputs, inputs), targets)
    return machine.predict(compute_kernel(row[None], inputs))[0]


@pytest.fixture
def dataset():
    rng = np.random.default_rng(0)
    return rng.normal(size=(30, 4)).astype(np.float32), rng.normal(size=(30, 2)).astype(np.float32)


@pytest.mark.parametrize("sizes", [(3, 4, 2), (3, 5, 4, 3), (2, 3, 3, 3, 1)])
def test_stack_gradient_matches_finite_differences(sizes):
    rng, stack, width = np.random.default_rng(1), BatchedNetworks(sizes), 0.5
    weights = rng.normal(size=stack.initialize_weights(2, rng).shape)
    inputs, targets = rng.normal(size=(2, 7, sizes[0])), rng.normal(size=(2, 7, sizes[-1]))
    levels = np.linspace(0.1, 0.9, sizes[-1])

    def compute_loss(point):
        errors = stack.forward(point, inputs)[-1] - targets
        huber = np.where(abs(errors) < width, errors**2 / (2 * width), abs(errors) - width / 2)
        return (huber + (1 - 2 * levels) * errors).sum()

    layers = stack.forward(weights, inputs)
    gradient = stack.compute_gradient(
        weights, layers, compute_pinball_gradient(layers[-1] - targets, levels, width)
    )
    perturbations = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    numeric = [
        (compute_loss(weights + perturbation) - compute_loss(weights - perturbation)) / 2e-6
        for perturbation in perturbations
    ]
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-5)


def test_adamw_first_step_applies_decay_and_learning_rate():
    weights = np.array([1.0, -2.0])
    AdamW(weights, weight_decay=0.5).step(np.array([30.0, -0.2]), 0.1)
    np.testing.assert_allclose(weights, [0.95 - 0.1, -1.9 + 0.1], atol=1e-6)


@pytest.mark.parametrize("overlap", [1, 3])
def test_prequential_errors_match_refit_without_overlapping_rows(dataset, overlap):
    inputs, targets = dataset
    errors = compute_prequential_errors(
        *factorize_system(build_matern_system(inputs, 0.3, np.full(30, 0.1)), targets), overlap
    )
    for row in (5, 17, 29):
        known = slice(row - overlap + 1)
        expected = targets[row] - refit_and_predict(inputs[known], targets[known], inputs[row])
        np.testing.assert_allclose(errors[row], expected, atol=1e-3)


def test_horizon_errors_match_refit_on_earlier_rows(dataset):
    inputs, targets = dataset
    runs = np.array([[8], [10], [26]]) + np.arange(4)
    errors = compute_horizon_errors(
        *factorize_system(build_matern_system(inputs, 0.3, np.full(30, 0.1)), targets[:, 0]), runs
    )
    for run, run_errors in zip(runs, errors, strict=True):
        predictions = [refit_and_predict(inputs[: run[0]], targets[: run[0], 0], inputs[row]) for row in run]
        np.testing.assert_allclose(run_errors, targets[run, 0] - predictions, atol=1e-3)


def test_kernel_path_append_matches_refit(dataset):
    inputs, targets = dataset
    path = OnlineLSSVM(inputs[:20], targets[:20], np.full(20, 0.1), 0.3, 30)
    for row in range(20, 30):
        expected = refit_and_predict(inputs[:row], targets[:row], inputs[row])
        np.testing.assert_allclose(path.predict(inputs[row]), expected, atol=1e-3)
        path.append(inputs[row], targets[row], 0.1)


def test_predict_rolling_regression_fits_nonlinear_supply_curve():
    demand = np.random.default_rng(0).uniform(-1.7, 1.7, 324).astype(np.float32)
    price = demand + 2 * np.maximum(demand - 0.5, 0)
    fit = predict_rolling_regression(
        demand[None, None], price[None, :300], np.full((1, 300), 1 / 300, np.float32)
    )
    line = np.polyval(np.polyfit(demand[:300], price[:300], 1), demand[300:])
    assert abs(fit[0] - price[300:]).mean() < 0.3 * abs(line - price[300:]).mean()


@given(period=st.integers(9, 60))
def test_predict_from_analogs_continues_any_period(period):
    values = np.resize(np.random.default_rng(period).normal(size=period), 336 + 48)
    forecast, _ = predict_from_analogs(values[None, :336], 24, np.arange(48))
    np.testing.assert_allclose(forecast[0], values[336:], atol=1e-3)


def test_compute_conformal_radius_returns_order_statistic():
    errors = np.arange(1.0, 10.0)
    assert compute_conformal_radius(errors, 0.9) == 9
    np.testing.assert_allclose(compute_quantile_offsets(errors[:, None], [0.05, 0.5, 0.95]), [[-9, 0, 9]])


def test_weights_favor_member_with_lowest_error():
    history = ErrorHistory.from_prior(np.full(3, 1 / 3), np.ones((5, 2)))
    assert history.weights == pytest.approx([1 / 3] * 3)
    moments = np.diag([100.0, 400.0, 400.0])
    updated = ErrorHistory(
        history.start_indices,
        history.scaling,
        history.forecasts,
        history.prior_weights,
        moments,
        history.errors,
    )
    assert updated.weights == pytest.approx([4 / 6, 1 / 6, 1 / 6], abs=0.01)


def test_compute_quantile_multipliers_move_from_prior_to_errors():
    prior, levels = np.full(3, 1 / 3), [0.1, 0.5, 0.9]
    for origins, expected in ((0, 1), (10, 2), (90, 2.8)):
        multipliers = ErrorHistory.from_prior(prior, np.full((origins, 2), 3.0)).compute_quantile_multipliers(
            levels, prior_origin_count=10
        )
        np.testing.assert_allclose(multipliers[:, 0], [-expected, 0, expected], atol=1e-4)


def test_inherit_statistics_matches_members_by_name():
    history = ErrorHistory.from_prior(np.full(3, 1 / 3), np.ones((5, 2)))
    previous = replace(history, moments=np.diag([100.0, 400.0, 900.0]))
    reordered = history.inherit_statistics(previous, ["a", "b", "c"], ["c", "a", "b"])
    np.testing.assert_allclose(reordered.weights, previous.weights[[2, 0, 1]])
    assert not history.inherit_statistics(previous, ["a", "b", "c"], ["a", "b", "d"]).moments.any()
