"""The baseline ensemble for series that cannot be learned: simple forecasts, weighted by past error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.analogs import predict_from_analogs
from swarmcast.features.datasets import WindowDataset
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.windows import REGRESSION_INDEX, SEASONAL_NAIVE_INDEX
from swarmcast.models.baselines import select_seasonal_period
from swarmcast.models.contract import Model, Prediction
from swarmcast.models.covariate_response import CovariateResponse, attach_response
from swarmcast.models.limits import limit_prediction
from swarmcast.postprocessing.calibration import compute_quantile_offsets, find_idle_steps
from swarmcast.timeseries.view import View

MIN_ROW_COUNT, MIN_PANEL_ROW_COUNT = 12, 4  # a large panel compensates for a short history
MAX_LEVEL_CHANGE = 2.5  # standard deviations
MAX_PANEL_MAE_RATIO = 3  # relative to seasonal naive
MAX_BASELINE_MAE_RATIO = 1.3  # relative to the best non-regression baseline
BACKTEST_ORIGIN_COUNT, BACKTEST_SEASON_COUNT = 60, 8
WEIGHT_EXPONENT = 6  # a baseline with 10% more error gets about half the weight
SEASONAL_NAIVE_ERROR_DISCOUNT = 0.85  # the other baselines must beat seasonal naive clearly
MIN_SHIFT_RATIO = 8  # relative to the lower quartile of the absolute differences between cycles


def has_enough_history(view: View, plan: SamplingPlan, *, is_large_panel: bool) -> bool:
    """Return whether `view` has enough observations for the minimum number of training rows."""
    layout = view.window_spec
    min_row_count = MIN_PANEL_ROW_COUNT if is_large_panel and _has_stable_level(view) else MIN_ROW_COUNT
    return bool(
        np.count_nonzero(view.is_observed[layout.seasonal_period :]) - layout.length
        >= min_row_count * plan.stride
    )


def _has_stable_level(view: View) -> bool:
    """Return whether the last cycle's mean is near the first season's, unlike a newly connected meter's."""
    first_season, last_cycle = (
        view.target[: view.window_spec.seasonal_period],
        view.target[-view.window_spec.short_period :],
    )
    return bool(abs(last_cycle.mean() - first_season.mean()) < MAX_LEVEL_CHANGE * first_season.std())


def exceeds_baseline_error(dataset: WindowDataset, lssvm_errors: Floats, *, is_large_panel: bool) -> bool:
    """Return whether the MAE of `lssvm_errors` exceeds the limit that the baselines set on the same rows."""
    rows = dataset.get_last_labeled_slice(len(lssvm_errors))
    baseline_maes = np.abs(dataset.targets[rows, None] - dataset.baseline_forecasts[rows]).mean(axis=(0, 2))
    seasonal_naive_mae = baseline_maes[SEASONAL_NAIVE_INDEX]
    if is_large_panel:
        max_mae = MAX_PANEL_MAE_RATIO * seasonal_naive_mae
    else:
        max_mae = min(seasonal_naive_mae, MAX_BASELINE_MAE_RATIO * baseline_maes[:REGRESSION_INDEX].min())
    return bool(np.abs(lssvm_errors).mean() > max_mae)


def build_baseline_model(reason: str, global_model: Model | None = None) -> Model:
    """Return a model without weights that selects the baseline ensemble, with `reason` in its note.

    It borrows the response to covariates of `global_model`, if that has one.
    """
    response = CovariateResponse.from_model(global_model)
    reference = {"pooled": global_model.metadata.get("pooled")} if global_model and response else {}
    model = Model(metadata={"note": f"{reason}: using the baseline model instead", **reference})
    return attach_response(model, response)


def predict_baseline_model(model: Model, view: View, levels: Sequence[float]) -> Prediction:
    """Return the baseline ensemble's forecast, with the response to covariates that `model` has borrowed."""
    response = CovariateResponse.from_model(model)
    return predict_baseline_ensemble(view, levels, response.predict_effects(view) if response else None)


def predict_baseline_ensemble(
    view: View, levels: Sequence[float], effects: Floats | None = None
) -> Prediction:
    """Combine the baselines. They forecast the target less the covariates' `effects` (history + length)."""
    if effects is None:
        return limit_prediction(_combine_baselines(view, levels), view, levels)
    past_effects, effects = np.split(effects, [view.history_length])
    remainder = _combine_baselines(replace(view, target=view.target - past_effects), levels)
    prediction = Prediction(remainder.point + effects, remainder.quantiles + effects[:, None])
    return limit_prediction(prediction, view, levels)


def _combine_baselines(view: View, levels: Sequence[float]) -> Prediction:
    """Take the weights and the quantiles from a rolling-origin backtest on recent history."""
    layout, history_length = view.window_spec, view.history_length
    period = select_seasonal_period(view)
    if layout.short_period + 1 < history_length <= period + 1:
        period = layout.short_period
    first_start = max(period, _find_backtest_start(view))
    starts = np.unique(np.linspace(first_start, history_length, BACKTEST_ORIGIN_COUNT).round().astype(int))
    min_shift = _estimate_min_shift(view, min(layout.short_period, period))
    forecasts = np.stack(
        [_predict_baselines(view.target[:start], period, min_shift, view) for start in starts], axis=1
    )
    indices = starts[:, None] + np.arange(layout.length)
    clipped = np.minimum(indices, history_length - 1)
    actuals = np.where((indices < history_length) & view.is_observed[clipped], view.target[clipped], np.nan)
    combined = np.tensordot(_compute_baseline_weights(forecasts, actuals), forecasts, axes=1)
    quantiles = combined[-1][:, None] + _compute_quantile_offsets(actuals - combined, indices, view, levels)
    return Prediction(combined[-1], quantiles)


def _compute_baseline_weights(forecasts: Floats, actuals: Floats) -> Floats:
    """Return weights for `forecasts` (baselines, origins, length). Without `actuals`, use seasonal naive."""
    # Origins at which the baselines disagreed more than now, as just after a level shift, count for less.
    dispersions = forecasts.std(axis=0).mean(axis=1) + 1e-12
    errors = (
        np.nansum(np.abs(actuals - forecasts), axis=2) @ np.minimum(1, dispersions[-1] / dispersions) ** 2
    )
    errors[0] *= SEASONAL_NAIVE_ERROR_DISCOUNT
    weights = ((errors.min() + 1e-12) / (errors + 1e-12)) ** WEIGHT_EXPONENT
    if np.isnan(actuals).all():
        weights[1:] = 0
    return np.asarray(weights / weights.sum())


def _compute_quantile_offsets(errors: Floats, indices: Ints, view: View, levels: Sequence[float]) -> Floats:
    """Return offsets (length, levels) from the `errors` at `indices`, both of shape (origins, length).

    The origins lie at all phases of the cycle, so idle phases are identified by index and not by lead.
    """
    cycle = view.window_spec.short_period
    cycles = view.target[view.history_length % cycle :].reshape(-1, cycle)[
        max(0, indices[0, 0] // cycle - 1) :
    ]
    if len(cycles) < 2:
        return compute_quantile_offsets(errors, levels)
    is_idle = find_idle_steps(np.abs(np.diff(cycles, axis=0)).mean(axis=0))[
        (indices - view.history_length) % cycle
    ]
    if not is_idle.any():
        return compute_quantile_offsets(errors, levels)
    # A cycle's active errors are one event, so the conformal correction counts cycles and not errors. Each
    # lead has few of them, so it shares the errors of as many neighbors as there are idle phases.
    corrected_levels = np.clip(
        0.5 + (np.array(levels) - 0.5) * (len(cycles) + 1) / len(cycles), 0, 1
    ).tolist()
    lead_radius = int(is_idle.mean() * cycle)
    idle = compute_quantile_offsets(np.where(is_idle, errors, np.nan), levels)
    active = compute_quantile_offsets(np.where(is_idle, np.nan, errors), corrected_levels, lead_radius)
    return np.where(is_idle[-1, :, None], idle, active)


def _find_backtest_start(view: View) -> int:
    """Return the first backtest index, after any constant initial period, in which no baseline has errors."""
    layout = view.window_spec
    start = max(0, view.history_length - BACKTEST_SEASON_COUNT * layout.seasonal_period - layout.length)
    constant_length = int(np.argmax(view.target[start:] != view.target[start]))
    is_active = start + constant_length + 2 * layout.short_period <= view.history_length and np.ptp(
        view.target[-layout.short_period :]
    )
    return (
        start + constant_length + layout.short_period
        if constant_length >= layout.seasonal_period and is_active
        else start
    )


def _estimate_min_shift(view: View, lag: int) -> float:
    """Return the smallest level change that is distinguishable from the noise of differences at `lag`."""
    history = view.target[-BACKTEST_SEASON_COUNT * view.window_spec.seasonal_period :]
    differences = np.abs(history[lag:] - history[:-lag])
    return MIN_SHIFT_RATIO * float(np.quantile(differences, 0.25)) if len(differences) else np.inf


def _compute_level_adjustment(history: Floats, period: int, min_shift: float, view: View) -> Floats:
    """Return the latest seasonal difference for each lead, less the part that seasonal naive contains.

    The values that seasonal naive repeats may lie after a level shift while the difference still spans it.
    Differences up to `min_shift` are treated as noise and returned as they are.
    """
    cycle, length = min(view.window_spec.short_period, period), view.window_spec.length
    width = min(len(history) - period, max(1, cycle // 4))
    change = float(np.mean(history[-width:] - history[-width - period : -period])) if width else 0.0
    lag = period if len(history) >= 2 * period + width else cycle
    if abs(change) <= min_shift or len(history) < period + width + lag:
        return np.full(length, change)
    differences = history[-period - width :] - history[-period - width - lag : -lag]
    contained = differences[width:][np.arange(length) % period] - differences[:width].mean()
    return np.asarray(change - np.clip(contained, min(change, 0), max(change, 0)))


def _predict_baselines(history: Floats, period: int, min_shift: float, view: View) -> Floats:
    """Return seasonal naive, its level-adjusted form, the last and median cycle, analogs and naive."""
    leads, cycle = np.arange(view.window_spec.length), min(view.window_spec.short_period, period)
    seasonal = analog = history[leads % period - period]
    adjusted = seasonal + _compute_level_adjustment(history, period, min_shift, view)
    cycles = history[len(history) % cycle :].reshape(-1, cycle)[-7:, leads % cycle]
    if len(history) >= (max_lag := max(2 * period, 3 * cycle, 4)):
        analog = predict_from_analogs(history[None, -max_lag:], cycle, leads)[0][0]
    naive = np.full(len(leads), history[-1])
    return np.stack([seasonal, adjusted, cycles[-1], np.median(cycles, axis=0), analog, naive])
