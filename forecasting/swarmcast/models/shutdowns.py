"""Forecast the shutdowns that a 0/1 `future` covariate flags from the readings of earlier shutdowns.

A few flagged days are too little for a regularized model to learn an effect as large as the whole load.
"""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.models.contract import Prediction
from swarmcast.timeseries.view import View

MIN_SHUTDOWN_READINGS = 3
MAX_SHUTDOWN_LOAD_RATIO = 0.25  # of the 90th percentile when flagged to the 25th percentile otherwise
RANGE_LEVELS = (0.02, 0.98)


def apply_shutdown_flags(prediction: Prediction, view: View, levels: Sequence[float]) -> Prediction:
    """Restrict flagged leads to the range of the readings of earlier shutdowns.

    Where the point forecast is outside that range, the readings' median and quantiles replace the prediction.
    Either value of the covariate may mark a shutdown.
    """
    for column in view.future.T:
        horizon = column[view.history_length :]
        if not (_is_binary(horizon) and _is_binary(column)):
            continue
        for state in np.unique(horizon):
            readings = _find_shutdown_readings(view, column[: view.history_length] == state)
            if readings is None:
                continue
            is_flagged, restricted = (
                horizon == state,
                prediction.clip_values(*np.quantile(readings, RANGE_LEVELS)),
            )
            is_outside = restricted.point != prediction.point
            point = np.where(is_outside, np.median(readings), restricted.point)
            quantiles = np.where(is_outside[:, None], np.quantile(readings, levels), restricted.quantiles)
            prediction = Prediction(
                np.where(is_flagged, point, prediction.point),
                np.where(is_flagged[:, None], quantiles, prediction.quantiles),
            )
    return prediction


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _find_shutdown_readings(view: View, is_flagged: Bools) -> Floats | None:
    """Return the flagged readings if they are far smaller than unflagged ones at the same cycle phases."""
    phases, is_sample = view.calendar.phase[: view.history_length], is_flagged & view.is_observed
    is_comparable = np.bincount(phases[is_sample], minlength=view.window_spec.short_period)[phases] > 0
    flagged, reference = view.target[is_sample], view.target[is_comparable & ~is_flagged & view.is_observed]
    if min(len(flagged), len(reference)) < MIN_SHUTDOWN_READINGS:
        return None
    max_load = MAX_SHUTDOWN_LOAD_RATIO * np.quantile(np.abs(reference), 0.25)
    return flagged if np.quantile(np.abs(flagged), 0.9) < max_load else None
