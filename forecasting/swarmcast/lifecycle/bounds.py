"""Keep the prediction of any model or fallback within what the series can physically do."""

import numpy as np

from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.capacity import estimate_capacity
from swarmcast.lifecycle.structural_zeros import find_structural_zeros
from swarmcast.models.contract import Prediction
from swarmcast.timeseries.columns import is_price_name
from swarmcast.timeseries.view import View


def apply_bounds(job: ResolvedJob, view: View, prediction: Prediction) -> Prediction:
    """Return `prediction` with its structural zeros, within the learned capacity and within the job's bounds.

    An `upper_bound` replaces the learned capacity, because it may announce a larger one.
    """
    is_zero = find_structural_zeros(view, prediction.point)
    values = np.where(is_zero[:, None], 0, np.column_stack([prediction.point, prediction.quantiles]))
    capacity = None if is_price_name(job.target) else estimate_capacity(view)
    minimum = view.target.min(where=view.is_observed, initial=0)  # below zero with a standby draw
    if capacity is not None or (is_zero.any() and minimum == 0):
        values = np.maximum(values, minimum)
    lower, upper = (np.broadcast_to(bound, len(values)) for bound in (view.lower_bounds, view.upper_bounds))
    if capacity is not None:
        values = np.where(np.isnan(upper)[:, None], np.minimum(values, capacity), values)
    values = np.fmin(np.fmax(values, lower[:, None]), upper[:, None])
    return Prediction(values[:, 0], values[:, 1:])
