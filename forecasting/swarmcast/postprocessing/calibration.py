"""Quantiles from out-of-sample errors."""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Bools, Floats

MAX_IDLE_SCALE_RATIO = 0.1  # relative to the mean scale
LEARNING_CURVE_ROW_COUNT = 28  # training rows beyond which the error is taken to be constant
LEARNING_CURVE_EXPONENT = 0.4
PRIOR_ERROR_COUNT = 4  # pseudo-observations of the overall MAE, which stabilize leads with few errors


def compute_conformal_radius(errors: Floats, coverage: float) -> float:
    """Return the order statistic of `abs(errors)` that bounds a new error with probability `coverage`."""
    rank = min(int(np.ceil(coverage * (len(errors) + 1) - 1e-9)), len(errors))
    return float(np.partition(np.abs(errors), rank - 1)[rank - 1]) if rank > 0 else 0.0


def discount_early_errors(errors: Floats, row_count: int) -> Floats:
    """Shrink the prequential `errors` of the last of `row_count` rows, where few rows preceded them.

    Such errors overstate those of the model that is trained on all rows.
    """
    training_row_counts = np.arange(row_count - len(errors), row_count)[:, None] + 1
    ratios = np.minimum(1, training_row_counts / min(row_count, LEARNING_CURVE_ROW_COUNT))
    return np.asarray(errors * (ratios**LEARNING_CURVE_EXPONENT).astype(errors.dtype))


def find_idle_steps(scales: Floats) -> Bools:
    """Return where `scales` is negligible, as for solar output at night or a depot between charges."""
    return np.asarray(scales < MAX_IDLE_SCALE_RATIO * scales.mean())


def compute_quantile_offsets(errors: Floats, levels: Sequence[float], lead_radius: int = 0) -> Floats:
    """Return offsets from a point forecast, of shape (leads, levels).

    `errors` is `actual - forecast` of shape (origins, leads), NaN where unknown. Idle leads are calibrated
    separately, because their near-zero errors would narrow the intervals of the other leads. Each lead's
    scale includes the errors of `lead_radius` leads on either side.
    """
    counts = np.isfinite(errors).sum(axis=0)
    maes = np.nansum(np.abs(errors), axis=0) / np.maximum(counts, 1)
    is_idle = find_idle_steps(maes) & (counts > PRIOR_ERROR_COUNT)
    offsets = np.empty((errors.shape[1], len(levels)))
    for is_in_group in (is_idle, ~is_idle):
        offsets[is_in_group] = _compute_shared_shape_offsets(
            errors.compress(is_in_group, axis=1), levels, lead_radius
        )
    return offsets


def _compute_shared_shape_offsets(errors: Floats, levels: Sequence[float], lead_radius: int) -> Floats:
    """Return offsets (leads, levels) with one scale for each lead and one symmetric shape for all leads."""
    absolute_errors = np.abs(errors)
    is_known = np.isfinite(absolute_errors)
    if not np.any(absolute_errors[is_known]):
        return np.zeros((errors.shape[1], len(levels)))
    totals, counts = np.nansum(absolute_errors, axis=0), is_known.sum(axis=0)
    if lead_radius:
        window, leads = np.ones(2 * lead_radius + 1), slice(lead_radius, -lead_radius)
        totals, counts = np.convolve(totals, window)[leads], np.convolve(counts, window)[leads]
    scales = (totals + PRIOR_ERROR_COUNT * absolute_errors[is_known].mean()) / (counts + PRIOR_ERROR_COUNT)
    scores = (absolute_errors / scales)[is_known]
    shape = [np.sign(level - 0.5) * compute_conformal_radius(scores, abs(2 * level - 1)) for level in levels]
    return np.outer(scales, shape)
