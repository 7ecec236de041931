"""Cap or replace outliers in training data. Rows are never dropped."""

import numpy as np

from swarmcast.arrays import Floats

MIN_OUTLIER_SCORE = 0.7  # isolation forest scores are about 0.5 for inliers and near 1 for outliers


def replace_outliers(rows: Floats, rule: str, quantile: float | None = None) -> Floats:
    """Cap each column at the limits of `rule`, or replace outliers by `quantile` or `1 - quantile`."""
    result = rows.copy()
    for column in result.T:
        quartiles = np.quantile(column, [0.25, 0.75])
        if quartiles[0] == quartiles[1]:  # an indicator column, whose rare value is not an outlier
            continue
        low, high = _compute_limits(column, quartiles, rule)
        low_value, high_value = (
            (low, high) if quantile is None else np.sort(np.quantile(column, [quantile, 1 - quantile]))
        )
        column[:] = np.select([column < low, column > high], [low_value, high_value], column)
    return result


def _compute_limits(column: Floats, quartiles: Floats, rule: str) -> Floats:
    signs = np.array([-1.0, 1.0])
    if rule == "sigma":
        return np.asarray(column.mean() + 3 * column.std() * signs)
    if rule == "fences":
        return np.asarray(quartiles + 1.5 * np.diff(quartiles) * signs)
    from sklearn.ensemble import IsolationForest

    values = (column[:, None] - quartiles[0]) / np.diff(quartiles)
    inliers = column[-IsolationForest(random_state=0).fit(values).score_samples(values) < MIN_OUTLIER_SCORE]
    return np.array([inliers.min(initial=quartiles[0]), inliers.max(initial=quartiles[1])])
