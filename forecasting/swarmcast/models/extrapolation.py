"""Clip a prediction to the plausible range, except where the `future` covariates point beyond it.

Kernel machines and networks saturate outside their training range, and their past errors do not show it.
There, the prediction interval is widened to include that of a linear regression on the covariates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.models.baselines import predict_seasonal_naive
from swarmcast.models.contract import Prediction
from swarmcast.postprocessing.calibration import compute_conformal_radius, compute_quantile_offsets
from swarmcast.timeseries.view import View

MAX_REGRESSION_SEASONS = 26
MIN_REGRESSION_ROWS = 20
MIN_R_SQUARED = 0.5
RECENT_SEASON_COUNT = 2
EXCESS_EFFECT_RAMP = (1.0, 2.0)  # in half-widths of the regression's 80% interval
SLOPE_RELATIVE_ERROR = 0.15
LOW_POINT_QUANTILE = 0.25  # of the history: above it, the model contradicts a regression that nears zero
NEAR_ZERO_RANGE_FRACTION = 0.5  # a minimum below this fraction of the target's range is near zero
MIN_FLOOR_EVIDENCE = 3  # steps at which zero acted as a lower bound


@dataclass(frozen=True)
class CovariateRegression:
    """A linear regression of the target's seasonal differences on those of the `future` covariates."""

    slopes: Floats  # (covariates,)
    residuals: Floats  # (rows,)
    forecast: Floats  # (length,)
    has_zero_floor: bool  # the target rested at zero, or stayed positive where the fitted value was negative


def clip_or_extrapolate(prediction: Prediction, view: View, levels: Sequence[float]) -> Prediction:
    """Clip `prediction` to `view.plausible()`, and widen its interval at the leads that extrapolate.

    A lead extrapolates if a covariate is outside its historical range, or if the regression takes a positive
    target without a floor at zero below zero for the first time.
    """
    low, high = view.get_plausible_range()
    clipped = prediction.clip_values(low, high)
    if not view.future.size or low == high:
        return clipped
    excess = compute_covariate_excess(view)
    may_turn_negative = low == 0 and _is_near_zero(view)
    if not (excess.any() or may_turn_negative) or (regression := _fit_regression(view)) is None:
        return clipped

    half_width = compute_conformal_radius(regression.residuals, 0.8) + 1e-9 * (high - low)
    excess_effect = np.abs(excess @ regression.slopes)
    weights = np.interp(excess_effect / half_width, EXCESS_EFFECT_RAMP, (0, 1))
    offsets = compute_quantile_offsets(regression.residuals[:, None], levels)
    widening = np.hypot(1, SLOPE_RELATIVE_ERROR * excess_effect / half_width)
    quantiles = regression.forecast[:, None] + widening[:, None] * offsets
    if may_turn_negative and not regression.has_zero_floor:
        is_low = clipped.point < np.quantile(view.target, LOW_POINT_QUANTILE)
        weights[is_low & (regression.forecast < half_width)] = 1
    elif low >= 0:
        quantiles = np.maximum(quantiles, 0)

    bounds = np.where(weights[:, None] > 0, quantiles, clipped.point[:, None])
    lower, upper = np.minimum(bounds.min(axis=1), low), np.maximum(bounds.max(axis=1), high)
    model_quantiles = np.clip(prediction.quantiles, lower[:, None], upper[:, None])
    direction = np.sign(np.array(levels) - 0.5)
    outward_gaps = direction * np.maximum(direction * (quantiles - model_quantiles), 0)
    return Prediction(
        np.clip(prediction.point, lower, upper), model_quantiles + weights[:, None] * outward_gaps
    )


def compute_covariate_excess(view: View) -> Floats:
    """Return each covariate's signed distance from its historical range, of shape (length, covariates)."""
    history, horizon = view.future[: view.history_length].T, view.future[view.history_length :]
    return np.asarray(horizon - np.clip(horizon, [x.min() for x in history], [x.max() for x in history]))


def _is_near_zero(view: View) -> bool:
    return bool(view.target.min() < NEAR_ZERO_RANGE_FRACTION * np.ptp(view.target))


def _fit_regression(view: View) -> CovariateRegression | None:
    """Return None with too few observed rows, or if R² is below `MIN_R_SQUARED` overall or of late."""
    period = view.window_spec.seasonal_period
    indices = np.arange(
        max(period, view.history_length - MAX_REGRESSION_SEASONS * period), view.history_length
    )
    indices = indices[view.is_observed[indices] & view.is_observed[indices - period]]
    if len(indices) < MIN_REGRESSION_ROWS:
        return None
    inputs = view.future[indices] - view.future[indices - period]
    targets = view.target[indices] - view.target[indices - period]
    norms = np.linalg.norm(inputs, axis=0) + 1e-12
    gram = (inputs / norms).T @ (inputs / norms) + 1e-3 * np.eye(len(norms))
    slopes = np.linalg.solve(gram, targets @ inputs / norms) / norms
    residuals = targets - inputs @ slopes
    # A slope from another time of year may have the wrong sign, as heating's does in summer.
    for rows in (slice(None), slice(-RECENT_SEASON_COUNT * period, None)):
        if residuals[rows] @ residuals[rows] >= (1 - MIN_R_SQUARED) * (targets[rows] @ targets[rows]):
            return None
    lagged = view.future[view.history_length - period + np.arange(view.window_spec.length) % period]
    forecast = predict_seasonal_naive(view) + (view.future[view.history_length :] - lagged) @ slopes
    floor_count = np.count_nonzero(view.target == 0) + np.count_nonzero(view.target[indices] < residuals)
    return CovariateRegression(slopes, residuals, forecast, bool(floor_count >= MIN_FLOOR_EVIDENCE))
