"""Out-of-sample errors of a kernel machine on rows in time order, from one Cholesky factor.

With `K + ridge = L L'` and `Z = solve(L, Y)`, row i of Y is `sum(L[i, j] Z[j] for j <= i)`, and the terms up
to any j are its prediction from rows 0 to j alone. The remaining terms are that prediction's error.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from swarmcast.arrays import Floats, Ints


def factorize_system(system: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return L and Z. Reads the upper triangle of `system` and overwrites it. May raise LinAlgError."""
    lower = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    return lower, solve_triangular(lower, targets, lower=True, check_finite=False)


def compute_prequential_errors(lower: Floats, whitened: Floats, overlap: int = 1) -> Floats:
    """Return each row's error when it is predicted from rows at least `overlap` positions earlier.

    When a horizon spans several origins, the targets of the rows in between are unknown and would leak.
    """
    errors: Floats = np.diagonal(lower)[:, None] * whitened
    for offset in range(1, min(overlap, len(lower))):
        errors[offset:] += np.diagonal(lower, -offset)[:, None] * whitened[:-offset]
    return errors


def compute_horizon_errors(lower: Floats, whitened: Floats, block_indices: Ints) -> Floats:
    """Return the errors of each block of consecutive rows, predicted from the rows before that block.

    `block_indices` and the result have shape (blocks, rows).
    """
    return np.asarray(
        (lower[block_indices[:, :, None], block_indices[:, None]] @ whitened[block_indices][..., None])[
            ..., 0
        ]
    )
