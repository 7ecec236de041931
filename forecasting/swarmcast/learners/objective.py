"""A regression dataset, and a network's loss and its derivatives on that dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from swarmcast.arrays import Floats, Ints
from swarmcast.learners.network import ForwardPass, Network, add_bias_row

JACOBIAN_BLOCK_SIZE = 2**18  # entries per block, so that a block fits in the CPU cache
POPULATION_BLOCK_SIZE = 2**19  # hidden activations per batch


@dataclass(frozen=True)
class RegressionDataset:
    x: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: slice | Ints) -> RegressionDataset:
        return RegressionDataset(self.x[index], self.y[index])

    def sample(self, max_row_count: int, rng: np.random.Generator) -> RegressionDataset:
        return (
            self
            if len(self) <= max_row_count
            else self[np.sort(rng.choice(len(self), max_row_count, replace=False))]
        )


@dataclass
class TrainingObjective:
    """The loss is the MSE plus `l2` times the sum of squared weights."""

    network: Network
    x: Floats  # (inputs + 1, samples)
    y: Floats  # (outputs, samples)
    l2: float = 0.0
    evaluations: int = 0  # number of loss and derivative evaluations

    @classmethod
    def from_dataset(
        cls, network: Network, dataset: RegressionDataset, l2: float = 0.0, dtype: DTypeLike = np.float64
    ) -> Self:
        return cls(network, add_bias_row(dataset.x, dtype), np.ascontiguousarray(dataset.y.T, dtype), l2)

    def compute_errors(self, weights: Floats) -> Floats:
        return self.network.compute_outputs(weights, self.x) - self.y

    def compute_mse(self, weights: Floats) -> float:
        errors = self.compute_errors(weights)
        return float(np.vdot(errors, errors)) / errors.size

    def compute_loss(self, weights: Floats) -> float:
        self.evaluations += 1
        return self.compute_mse(weights) + self.l2 * float(weights @ weights)

    def compute_population_mse(self, population: Floats) -> Floats:
        """Return the MSE of each row of `population`, using batched matrix products."""
        weights = population.astype(self.x.dtype, copy=False)
        batch_size = max(1, POPULATION_BLOCK_SIZE // (self.x.shape[1] * max(self.network.sizes[1:])))
        squared_error_sums = []
        for start in range(0, len(weights), batch_size):
            errors = self.compute_errors(weights[start : start + batch_size]).reshape(-1, self.y.size)
            squared_error_sums.append(np.vecdot(errors, errors))
        return np.asarray(np.concatenate(squared_error_sums) / self.y.size)

    def compute_gradient(self, weights: Floats, masks: Sequence[Floats] = ()) -> Floats:
        self.evaluations += 1
        forward_pass = ForwardPass(self.network, weights, self.x, masks)
        return (
            forward_pass.compute_gradient((forward_pass.outputs - self.y) * (2 / self.y.size))
            + 2 * self.l2 * weights
        )

    def compute_normal_equations(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return J'J and J'e, accumulated over blocks so that memory is independent of the sample count."""
        self.evaluations += 1
        weight_count = self.network.weight_count
        hessian, gradient = np.zeros((weight_count, weight_count)), np.zeros(weight_count)
        block_length = max(weight_count, JACOBIAN_BLOCK_SIZE // weight_count)
        for start in range(0, self.x.shape[1], block_length):
            block = np.s_[:, start : start + block_length]
            forward_pass = ForwardPass(self.network, weights, self.x[block])
            for output_index, errors in enumerate(forward_pass.outputs - self.y[block]):
                jacobian = forward_pass.compute_jacobian(output_index)
                hessian += jacobian @ jacobian.T
                gradient += jacobian @ errors
        return hessian, gradient
