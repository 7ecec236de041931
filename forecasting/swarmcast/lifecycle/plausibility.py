"""Check a prediction of any model against the validated history before it is published."""

import numpy as np

from swarmcast.models.contract import Prediction
from swarmcast.models.extrapolation import compute_covariate_excess
from swarmcast.timeseries.view import View

# Distances beyond the history's range, in widths of that range.
MAX_MEDIAN_DISTANCE = 0.5  # of the points, unless a covariate is outside its own range
MAX_POINT_DISTANCE = 10.0
MAX_QUANTILE_DISTANCE = 30.0
MIN_RELATIVE_WIDTH = 0.1  # of the largest magnitude, for a series that barely moves


def explain_implausibility(view: View, prediction: Prediction) -> str | None:
    """Return why `prediction` cannot be right for `view`, or None if it can."""
    low, high = float(view.target.min()), float(view.target.max())
    width = max(high - low, MIN_RELATIVE_WIDTH * max(-low, high), 1e-6)
    width *= 1 + 2 * view.window_spec.length / view.history_length  # a trend continues over the horizon
    points, quantiles = prediction.point[view.leads], prediction.quantiles[view.leads]
    if min(points.min(initial=low), quantiles.min(initial=low)) >= low - MAX_MEDIAN_DISTANCE * width and (
        max(points.max(initial=high), quantiles.max(initial=high)) <= high + MAX_MEDIAN_DISTANCE * width
    ):
        return None
    point_distances, quantile_distances = (
        np.maximum(low - values, values - high) / width for values in (points, quantiles)
    )
    if point_distances.max() > MAX_POINT_DISTANCE or (
        np.median(point_distances) > MAX_MEDIAN_DISTANCE and not compute_covariate_excess(view).any()
    ):
        subject, extreme = "forecast", points[point_distances.argmax()]
    elif quantile_distances.max(initial=0) > MAX_QUANTILE_DISTANCE:
        subject, extreme = "prediction interval", quantiles.flat[quantile_distances.argmax()]
    else:
        return None
    return (
        f"the model's {subject} is implausible: it reaches {extreme:.6g}, "
        f"while the history ranges from {low:.6g} to {high:.6g}"
    )
