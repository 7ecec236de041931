"""The errors of published forecasts, and the detection of drift in them."""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.lifecycle.context import TickContext
from swarmcast.lifecycle.state import PublishedForecast, SeriesState
from swarmcast.models.baselines import compute_seasonal_mae
from swarmcast.timeseries.view import View

RECENT_ORIGIN_COUNT = 10  # evaluation origins over which drift must last
MIN_REFERENCE_ORIGIN_COUNT = 14  # earlier evaluation origins that give the reference MAE
MIN_MAE_RATIO = 2.0  # relative to the reference MAE
MIN_BIAS_FRACTION = 0.6  # of the recent absolute error; the errors of a volatile week have both signs


def detect_drift(context: TickContext, state: SeriesState) -> float | None:
    """Return the ratio of the recent MAE to the reference MAE, or None if the errors have not drifted."""
    published = map(state.published.get, context.schedule.list_evaluation_origins(context.origin))
    forecasts = [forecast for forecast in published if forecast and not forecast.has_imputed_inputs]
    maes, biases = compute_forecast_errors(context, forecasts)
    is_scored = ~np.isnan(maes)
    naive_mae = compute_naive_mae(context.view, RECENT_ORIGIN_COUNT * context.view.window_spec.short_period)
    return compute_drift_ratio(maes[is_scored], biases[is_scored], naive_mae)


def compute_drift_ratio(maes: Floats, biases: Floats, naive_mae: float) -> float | None:
    """Return the recent MAE over the reference MAE, if the errors are biased and all but one are too large.

    `maes` and `biases` have one value per evaluation origin, oldest first. The reference MAE is capped at
    `naive_mae`, so that a lasting fault does not become the reference.
    """
    if len(maes) < RECENT_ORIGIN_COUNT + MIN_REFERENCE_ORIGIN_COUNT:
        return None
    recent_maes = np.sort(maes[-RECENT_ORIGIN_COUNT:])
    reference_mae = min(naive_mae, float(maes[:-RECENT_ORIGIN_COUNT].mean()))
    is_biased = abs(biases[-RECENT_ORIGIN_COUNT:].sum()) > MIN_BIAS_FRACTION * recent_maes.sum()
    if is_biased and recent_maes[1] > MIN_MAE_RATIO * reference_mae > 0:
        return float(recent_maes.mean() / reference_mae)
    return None


def compute_naive_mae(view: View, step_count: int) -> float:
    """Return seasonal naive's MAE over the last `step_count` steps, with a positive lower bound."""
    recent_values = view.target[-step_count:]
    lower_bound = 0.05 * recent_values.std() + 1e-3 * np.abs(recent_values).mean() + 1e-9
    return max(float(lower_bound), compute_seasonal_mae(view, step_count))


def compute_forecast_errors(
    context: TickContext, forecasts: Sequence[PublishedForecast]
) -> tuple[Floats, Floats]:
    """Return each forecast's MAE and bias over the valid actuals known at the tick; NaN if there are none."""
    if not forecasts:
        return np.empty(0), np.empty(0)
    history, forecast_count = context.history, len(forecasts)
    times = np.concatenate([forecast.times for forecast in forecasts])
    points = np.concatenate([forecast.point for forecast in forecasts])
    errors = points - history.get_actuals(times, context.cutoff, validated=True)
    is_known = (times < history.get_known_end(context.origin)) & ~np.isnan(errors)
    indices = np.repeat(np.arange(forecast_count), [len(forecast.times) for forecast in forecasts])[is_known]
    counts = np.bincount(indices, minlength=forecast_count)
    weights = 1 / np.where(counts, counts, np.nan)
    maes = np.bincount(indices, np.abs(errors[is_known]), forecast_count) * weights
    return maes, np.bincount(indices, errors[is_known], forecast_count) * weights
