"""Exponential smoothing."""

import numpy as np
from scipy.linalg import solve_banded

from swarmcast.arrays import Floats


def compute_exponential_means(values: Floats, time_constant: float) -> Floats:
    """Return, for each row of the matrix `values`, the exponentially weighted mean of the rows up to it."""
    # The recursion is a bidiagonal system. `scipy.signal.lfilter` would add a second to the import time.
    ones = np.ones(len(values))
    bands = np.array([ones, -np.exp(-1 / time_constant) * ones])
    totals = solve_banded((1, 0), bands, np.column_stack([ones, values]), check_finite=False)
    return np.asarray(totals[:, 1:] / totals[:, :1])
