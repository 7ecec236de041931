"""Estimate the long gaps of one variable from other variables that are present in them."""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.preprocessing.runs import find_runs

MIN_PREDICTOR_COVERAGE = 0.9  # of a gap and of the steps that are fitted
MIN_ROWS_PER_PREDICTOR = 5
RIDGE_PENALTY = 0.01  # for standardized predictors, per row


def impute_by_regression(
    values: Floats,
    is_valid: Bools,
    predictors: Sequence[tuple[Floats, Bools]],
    min_gap_length: int,
    fit_length: int,
) -> Floats:
    """Return `values` with each gap of at least `min_gap_length` steps replaced by a ridge regression.

    Each of `predictors` is its finite values and where they are valid. A gap's regression is fitted on the
    last `fit_length` valid steps before it, or on the first ones if it has fewer before it. A gap with no
    usable predictor keeps its `values`.
    """
    imputed, valid_indices = values.copy(), np.flatnonzero(is_valid)
    gaps = find_runs(~is_valid)
    for start, stop in gaps[gaps[:, 1] - gaps[:, 0] >= min_gap_length].tolist():
        rows = valid_indices[: max(int(valid_indices.searchsorted(start)), fit_length)][-fit_length:]
        if len(rows) < MIN_ROWS_PER_PREDICTOR * len(predictors):
            continue
        columns = [
            column
            for column, is_present in predictors
            if min(is_present[start:stop].mean(), is_present[rows].mean()) >= MIN_PREDICTOR_COVERAGE
        ]
        if columns:
            inputs = np.column_stack([column[rows] for column in columns])
            gap_inputs = np.column_stack([column[start:stop] for column in columns])
            imputed[start:stop] = _predict_ridge(inputs, values[rows], gap_inputs)
    return imputed


def _predict_ridge(inputs: Floats, targets: Floats, new_inputs: Floats) -> Floats:
    means, scales = inputs.mean(axis=0), inputs.std(axis=0)
    scales[np.ptp(inputs, axis=0) == 0] = np.inf
    inputs = (inputs - means) / scales
    gram = inputs.T @ inputs + RIDGE_PENALTY * len(inputs) * np.eye(len(means))
    slopes = np.linalg.solve(gram, inputs.T @ (targets - targets.mean()))
    return np.asarray(targets.mean() + (new_inputs - means) / scales @ slopes)
