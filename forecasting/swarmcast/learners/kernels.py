"""Kernels of the LS-SVM and SVR, and the fitted model that both share."""

from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.errors import LimitError

MAX_KERNEL_ROWS = 8_000  # the kernel matrix then takes 512 MB
PREDICTION_BATCH_SIZE = 1_000


def check_kernel_row_count(row_count: int, model: str) -> None:
    if row_count > MAX_KERNEL_ROWS:
        raise LimitError(
            f"{model} supports up to {MAX_KERNEL_ROWS:,} training rows, not {row_count:,}; use --model pso-bp"
        )


def compute_pairwise_terms(kernel: str, a: Floats, b: Floats) -> Floats:
    """Return the terms independent of sigma2: dot products, or minus half the squared distances for RBF."""
    products: Floats = a @ b.T
    if kernel == "rbf":
        products -= np.vecdot(a, a)[:, None] / 2
        products -= np.vecdot(b, b) / 2
    return products


def apply_kernel(kernel: str, pairwise_terms: Floats, sigma2: float, degree: int) -> Floats:
    """Return exp(-|a - b|^2 / (2 sigma2)), a'b or (a'b / sigma2 + 1)^degree. Overwrites `pairwise_terms`."""
    if kernel == "linear":
        return pairwise_terms
    pairwise_terms *= 1 / sigma2
    if kernel == "rbf":
        # The lower bound avoids subnormal numbers, which make Cholesky factorization much slower.
        return np.exp(np.maximum(pairwise_terms, -60, out=pairwise_terms), out=pairwise_terms)
    pairwise_terms += 1
    return np.power(pairwise_terms, degree, out=pairwise_terms)


@dataclass(frozen=True)
class KernelMachine:
    """`kernel(x, support) @ alpha + bias`"""

    kernel: str
    gamma: float  # the error penalty used in fitting
    sigma2: float
    degree: int
    support_vectors: Floats  # (rows, inputs)
    alpha: Floats  # (rows, outputs)
    bias: Floats  # (outputs,)

    def predict(self, rows: Floats) -> Floats:
        blocks = np.array_split(rows, 1 + len(rows) // PREDICTION_BATCH_SIZE)
        support = np.asarray(self.support_vectors, float)
        pairwise_terms = (compute_pairwise_terms(self.kernel, block, support) for block in blocks)
        predictions = [
            apply_kernel(self.kernel, terms, self.sigma2, self.degree) @ self.alpha
            for terms in pairwise_terms
        ]
        return np.concatenate(predictions) + self.bias
