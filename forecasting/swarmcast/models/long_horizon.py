"""Adapt a forecast to a horizon of more than a few days: the time of year, and covariates that end early."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from swarmcast.arrays import Floats
from swarmcast.job import ResolvedJob
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.contract import Prediction
from swarmcast.models.limits import limit_prediction
from swarmcast.models.yearly_baseline import has_yearly_history, predict_yearly_baseline
from swarmcast.timeseries.view import View

REFERENCE_LEVELS = (0.1, 0.9)  # their distance measures a forecast's out-of-sample error
WIDTH_RATIO_EXPONENT = 4
# The factor on a learned model's interval width: it favors the model at first, and grows with the lead.
INITIAL_WIDTH_FACTOR, WIDTH_FACTOR_PER_DAY = 0.6, 1 / 15
WIDTH_RADIUS_DAYS = 1
FADE_DAYS = 0.5  # the time constant with which a covariate loses its information after its last value


def predict_any_horizon(
    predict: Callable[[Sequence[float]], Prediction], view: View, job: ResolvedJob
) -> Prediction:
    """Call `predict`, which forecasts `view` at given quantile levels, and adapt a long forecast."""
    levels = job.quantiles
    if not view.window_spec.is_long_horizon:
        return predict(levels)
    all_levels = sorted({*levels, *REFERENCE_LEVELS})
    prediction, fade_weights = predict(all_levels), _compute_fade_weights(view, job.future)
    baseline = _predict_yearly(view, all_levels, fade_weights) if has_yearly_history(view) else None
    if fade_weights.any():
        reference = baseline or predict_baseline_ensemble(view, all_levels)
        widened = _widen_intervals(prediction, reference, fade_weights.max(axis=1))
        prediction = limit_prediction(widened, view, all_levels)
    if baseline:
        weights = _compute_baseline_weights(prediction, baseline, view, all_levels)
        prediction = blend_predictions(prediction, baseline, weights)
    return Prediction(
        prediction.point, prediction.quantiles[:, [all_levels.index(level) for level in levels]]
    )


def blend_predictions(first: Prediction, second: Prediction, weights: Floats | float) -> Prediction:
    """Interpolate from `first` to `second` by `weights`: one number, or one for each lead."""
    column = np.reshape(weights, (-1, 1))
    return Prediction(
        first.point + weights * (second.point - first.point),
        (1 - column) * first.quantiles + column * second.quantiles,
    )


def _compute_fade_weights(view: View, names: Sequence[str]) -> Floats:
    """Return weights (length, covariates) that rise from 0 to 1 after each covariate's last value."""
    weights = np.zeros((view.window_spec.length, view.future.shape[1]))
    for index, name in enumerate(names):
        if name in view.missing_times and view.missing_times[name][-1] == view.times[-1]:
            last_lead = view.leads[~np.isin(view.times, view.missing_times[name])].max(initial=-1)
            days = np.maximum(np.arange(len(weights)) - last_lead, 0) / view.window_spec.steps_per_day
            weights[:, index] = 1 - np.exp(-days / FADE_DAYS)
    return weights


def _predict_yearly(view: View, levels: Sequence[float], fade_weights: Floats) -> Prediction:
    """Return the yearly baseline, which omits a covariate at the leads where that has faded."""
    prediction = predict_yearly_baseline(view, levels)
    if fade_weights.any():
        reduced = predict_yearly_baseline(replace(view, future=view.future[:, fade_weights[-1] == 0]), levels)
        prediction = blend_predictions(prediction, reduced, fade_weights.max(axis=1))
    return limit_prediction(prediction, view, levels)


def _widen_intervals(prediction: Prediction, reference: Prediction, weights: Floats) -> Prediction:
    """Move each quantile offset toward that of `reference` by `weights` (length,), if that is the larger."""
    offsets, reference_offsets = (each.quantiles - each.point[:, None] for each in (prediction, reference))
    excess = np.where(np.abs(reference_offsets) > np.abs(offsets), reference_offsets - offsets, 0)
    return Prediction(prediction.point, np.sort(prediction.quantiles + weights[:, None] * excess))


def _compute_baseline_weights(
    prediction: Prediction, baseline: Prediction, view: View, levels: Sequence[float]
) -> Floats:
    """Return the weight of `baseline` at each lead, from the two forecasts' interval widths around it."""
    lower, upper = map(levels.index, REFERENCE_LEVELS)
    widths = np.column_stack(
        [each.quantiles[:, upper] - each.quantiles[:, lower] for each in (prediction, baseline)]
    )
    steps_per_day = round(view.window_spec.steps_per_day)
    window = np.ones(2 * WIDTH_RADIUS_DAYS * steps_per_day + 1)
    leads = slice(len(window) // 2, -(len(window) // 2))
    model_widths, baseline_widths = (np.convolve(column, window)[leads] for column in widths.T)
    days = np.arange(len(widths)) / steps_per_day
    model_widths *= INITIAL_WIDTH_FACTOR + WIDTH_FACTOR_PER_DAY * days
    shares = model_widths / (model_widths + baseline_widths + 1e-300)
    return np.asarray(expit(WIDTH_RATIO_EXPONENT * logit(shares)))
