"""The significance of a difference between two forecasters' errors."""

import math

import numpy as np

from swarmcast.arrays import Floats


def compute_diebold_mariano(differences: Floats, overlap: int = 1) -> tuple[float, float]:
    """Return the statistic and the one-sided p-value for the hypothesis that `differences` have mean zero.

    There is one loss difference per origin, in order, and a horizon spans `overlap` origins. The variance
    includes that many autocovariances, with the small-sample correction of Harvey, Leybourne and Newbold.
    """
    from scipy.special import stdtr

    count = len(differences)
    if count < 2 or not differences.any():
        return math.nan, math.nan
    lag_count = max(1, min(overlap, count // 2))
    centered = differences - differences.mean()
    covariances = np.array([centered[lag:] @ centered[: count - lag] for lag in range(lag_count)]) / count
    # The autocovariances can sum to a negative value, which must not reduce the variance.
    variance = (covariances[0] + max(0.0, 2 * covariances[1:].sum())) / count
    correction = math.sqrt((count + 1 - 2 * lag_count + lag_count * (lag_count - 1) / count) / count)
    with np.errstate(divide="ignore"):
        statistic = float(correction * differences.mean() / np.sqrt(variance))
    return statistic, float(stdtr(count - 1, -statistic))
