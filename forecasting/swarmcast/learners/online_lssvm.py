"""An LS-SVM on rows in time order, updated incrementally without refitting."""

import numpy as np
from scipy.linalg.blas import ssyrk, stpsv
from scipy.linalg.lapack import strttp

from swarmcast.arrays import Floats
from swarmcast.learners.prequential import factorize_system

BLOCK_ROW_COUNT = 96  # rows per block, so that a block fits in the CPU cache


def build_matern_system(inputs: Floats, linear_weight: float, ridge: Floats) -> Floats:
    """Return the Gram matrix with `ridge` added to its diagonal. Only the upper triangle is set."""
    system: Floats = ssyrk(1.0, inputs.T, trans=1, lower=1).T
    squared_norms = system.diagonal().copy()
    for start in range(0, len(system), BLOCK_ROW_COUNT):
        rows = slice(start, start + BLOCK_ROW_COUNT)
        system[rows, start:] = _compute_matern_kernel(
            system[rows, start:].copy(), squared_norms[rows, None], squared_norms[start:], linear_weight
        )
    system.flat[:: len(system) + 1] += ridge
    return system


def _compute_matern_kernel(
    products: Floats, left_norms: Floats, right_norms: Floats, linear_weight: float
) -> Floats:
    """Return Matern 3/2 plus a linear term and a bias. Overwrites the inner `products`."""
    distance = products * -2
    distance += left_norms
    distance += right_norms
    np.sqrt(np.abs(distance, out=distance), out=distance)
    products *= linear_weight
    products += 1
    decay = np.negative(distance)
    distance += 1
    distance *= np.exp(decay, out=decay)
    products += distance
    return products


class OnlineLSSVM:
    """Stores the Cholesky factor in packed row-major form, so that a row is appended in place."""

    def __init__(
        self, inputs: Floats, targets: Floats, ridge: Floats, linear_weight: float, capacity: int
    ) -> None:
        self.row_count, self.linear_weight = len(inputs), linear_weight
        lower, whitened = factorize_system(build_matern_system(inputs, linear_weight, ridge), targets)
        self._inputs, self._whitened = (
            _allocate_buffer(inputs, capacity),
            _allocate_buffer(whitened, capacity),
        )
        self._squared_norms = _allocate_buffer(np.einsum("ij,ij->i", inputs, inputs), capacity)
        self._factor = _allocate_buffer(strttp(lower.T)[0], capacity * (capacity + 1) // 2)
        self._cached_solution: tuple[bytes, Floats] | None = None

    def predict(self, row: Floats) -> Floats:
        return np.asarray(self._solve_row(row) @ self._whitened[: self.row_count])

    def append(self, row: Floats, target: Floats, ridge: float) -> None:
        size, solved, squared_norm = self.row_count, self._solve_row(row), float(row @ row)
        pivot = np.sqrt(max(2 + self.linear_weight * squared_norm - float(solved @ solved), 0) + ridge)
        start = size * (size + 1) // 2
        self._factor[start : start + size], self._factor[start + size] = solved, pivot
        self._whitened[size] = (target - solved @ self._whitened[:size]) / pivot
        self._inputs[size], self._squared_norms[size] = row, squared_norm
        self.row_count, self._cached_solution = size + 1, None

    def _solve_row(self, row: Floats) -> Floats:
        """Solve the factor against the kernel vector of `row`. Cached, since `append` repeats `predict`."""
        if self._cached_solution is None or self._cached_solution[0] != row.tobytes():
            size = self.row_count
            kernel = _compute_matern_kernel(
                self._inputs[:size] @ row, self._squared_norms[:size], row @ row, self.linear_weight
            )
            self._cached_solution = row.tobytes(), stpsv(size, self._factor, kernel, trans=1)
        return self._cached_solution[1]


def _allocate_buffer(values: Floats, capacity: int) -> Floats:
    buffer = np.empty((capacity, *values.shape[1:]), np.float32)
    buffer[: len(values)] = values
    return buffer
