"""The network and its derivatives, against plain loops and finite differences."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmcast.learners.network import FittedNetwork, ForwardPass, Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective

REFERENCE_ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "relu": lambda z: z * (z > 0),
    "linear": lambda z: z,
}
given_any_network = given(
    st.builds(
        Network,
        st.lists(st.integers(1, 4), min_size=2, max_size=4),
        st.sampled_from(list(REFERENCE_ACTIVATIONS)),
    )
)


def build_objective(network, row_count=7, l2=0.0):
    rng = np.random.default_rng(network.weight_count)
    dataset = RegressionDataset(
        rng.normal(size=(row_count, network.sizes[0])), rng.normal(size=(row_count, network.sizes[-1]))
    )
    return TrainingObjective.from_dataset(network, dataset, l2), rng.normal(size=network.weight_count)


def compute_finite_differences(function, weights):
    return np.array(
        [(function(weights + h) - function(weights - h)) / 2e-6 for h in 1e-6 * np.eye(len(weights))]
    )


@settings(max_examples=40)
@given_any_network
def test_compute_outputs_matches_unit_by_unit_sum(network):
    objective, weights = build_objective(network)
    signal, flat_weights = list(objective.x[:-1, 0]), iter(weights)
    for depth, units in enumerate(network.sizes[1:], start=2):
        sums = [sum(next(flat_weights) * value for value in [*signal, 1]) for _ in range(units)]
        signal = (
            sums
            if depth == len(network.sizes)
            else [REFERENCE_ACTIVATIONS[network.activation](z) for z in sums]
        )
    assert next(flat_weights, None) is None
    assert network.compute_outputs(weights, objective.x)[:, 0] == pytest.approx(signal)


@settings(max_examples=40)
@given_any_network
def test_compute_gradient_matches_finite_differences(network):
    objective, weights = build_objective(network, l2=0.3)
    assert objective.compute_gradient(weights) == pytest.approx(
        compute_finite_differences(objective.compute_loss, weights), abs=1e-5
    )


@settings(max_examples=40)
@given_any_network
def test_compute_gradient_with_dropout_matches_finite_differences(network):
    objective, weights = build_objective(network)
    masks = [2.0 * np.random.default_rng(0).integers(2, size=(units, 7)) for units in network.sizes[1:-1]]
    expected = compute_finite_differences(
        lambda w: np.mean((ForwardPass(network, w, objective.x, masks).outputs - objective.y) ** 2), weights
    )
    assert objective.compute_gradient(weights, masks) == pytest.approx(expected, abs=1e-5)


@settings(max_examples=40)
@given_any_network
def test_compute_normal_equations_matches_finite_difference_jacobian(network):
    objective, weights = build_objective(network, row_count=130)
    jacobian = compute_finite_differences(lambda w: objective.compute_errors(w).ravel(), weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("swarmcast.learners.objective.JACOBIAN_BLOCK_SIZE", 1)
        hessian, gradient = objective.compute_normal_equations(weights)
    assert hessian == pytest.approx(jacobian @ jacobian.T, rel=1e-5, abs=1e-5)
    assert gradient == pytest.approx(jacobian @ objective.compute_errors(weights).ravel(), rel=1e-5, abs=1e-5)


def test_compute_normal_equations_memory_is_independent_of_row_count():
    def measure_peak_memory(row_count):
        objective, weights = build_objective(Network((5, 10, 1)), row_count)
        tracemalloc.start()
        objective.compute_normal_equations(weights)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(100_000) < 1.1 * measure_peak_memory(10_000)


@settings(max_examples=20)
@given_any_network
def test_compute_population_mse_matches_member_mse(network):
    objective, _ = build_objective(network, row_count=9000)
    population = np.random.default_rng(0).normal(size=(20, network.weight_count))
    assert objective.compute_population_mse(population) == pytest.approx(
        [objective.compute_mse(member) for member in population]
    )


def test_prune_units_matches_masking():
    network = Network((3, 4, 3, 2))
    objective, weights = build_objective(network)
    unit_masks = [np.array([True, False, True, False]), np.array([False, True, True])]
    pruned = network.prune_units(weights, unit_masks)
    assert isinstance(pruned, FittedNetwork)
    assert pruned.layer_sizes == [3, 2, 2, 2]
    masked_outputs = ForwardPass(
        network, weights, objective.x, [units[:, None] for units in unit_masks]
    ).outputs
    assert pruned.predict(objective.x[:-1].T) == pytest.approx(masked_outputs.T)
