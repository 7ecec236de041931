"""Level-shift correction: move a long forecast toward the baseline ensemble after a lasting change.

The members learn that deviations revert, so they return a series to its old level. No training row shows
otherwise until a whole horizon has passed. For a short horizon that takes days, so it gets no correction.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.models.auto.member_contract import MemberContext
from swarmcast.models.auto.state import EnsembleState
from swarmcast.models.auto.tuning import compute_validation_errors
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.contract import Prediction
from swarmcast.models.covariate_response import CovariateResponse
from swarmcast.models.long_horizon import blend_predictions
from swarmcast.timeseries.view import View

# Each ramp gives the ratios at which a weight is 0 and 1.
ERROR_RAMP = (1.5, 2.5)  # recent error over the half-width of the 80% interval
SHIFT_SCORE_RAMP = (3.0, 5.0)  # shift over the level's median change in MIN_CYCLES_AFTER_SHIFT cycles
DIVERGENCE_RAMP = (0.8, 2.0)  # distance from the baseline over the recent change between cycles
UNEXPLAINED_SHIFT_RAMP = (0.4, 0.8)  # the LS-SVM's bias over the shift
MIN_CYCLES_AFTER_SHIFT, CYCLES_BEFORE_SHIFT = 3, 7
MIN_HISTORY_CYCLES, MAX_HISTORY_CYCLES = 14, 365
RECENT_CYCLE_COUNT = 7
SHIFT_AGE_TOLERANCE = 2  # cycles
MAX_NONSEASONAL_HORIZON_DAYS = 16  # over a longer horizon, the time of year moves a series


class LevelShift(NamedTuple):
    size: float  # in target units
    score: float  # `size` over the level's median change
    age: int  # in cycles, accurate to SHIFT_AGE_TOLERANCE


def compute_max_correction(
    state: EnsembleState, context: MemberContext, scaling: Floats, forecasts: Floats
) -> float:
    """Return the limit on the mean absolute correction, in target units: the size of recent large errors.

    It is 0 after a change that the members predicted. `forecasts` is the result of `predict_members`.
    """
    view, cycle, length = context.view, context.view.window_spec.short_period, context.view.window_spec.length
    if length <= 2 * cycle or view.history_length < MIN_HISTORY_CYCLES * cycle:
        return 0
    step_count = min(length, MIN_CYCLES_AFTER_SHIFT * cycle)
    errors = np.abs(
        state.error_history.get_recent_errors(view, state.scaler, _count_adaptation_cycles(view), step_count)
    )
    if not len(errors := errors[~np.isnan(errors).all(axis=1)]):
        return np.inf
    unexplained_shift = _estimate_unexplained_shift(context)
    if (max_error := np.nanmean(errors, axis=1).max()) <= ERROR_RAMP[0]:
        return unexplained_shift
    _, lower, upper = state.scaler.decode(state.combine_forecasts(forecasts, (0.1, 0.9)), scaling)
    weight = np.interp(max_error, ERROR_RAMP, (0, 1))
    return max(unexplained_shift, float(weight * max_error * (upper - lower).mean() / 2))


def correct_level_shift(
    prediction: Prediction, view: View, levels: Sequence[float], max_correction: float
) -> Prediction:
    """Blend `prediction` with the baseline ensemble, moving it by at most `max_correction` on average."""
    if not max_correction:
        return prediction
    shift = _detect_level_shift(view)
    weight = float(np.interp(shift.score, SHIFT_SCORE_RAMP, (0, 1)))
    has_drivers = _has_external_drivers(view)
    if has_drivers and not weight:
        return prediction
    baseline = predict_baseline_ensemble(view, levels, _predict_covariate_effects(view, shift))
    distance = float(np.abs(prediction.point - baseline.point).mean()) + 1e-12
    if not has_drivers:  # the history of a periodic series is no evidence for a large change
        change = np.abs(np.diff(_split_cycles(view)[-RECENT_CYCLE_COUNT - 1 :], axis=0)).mean()
        weight = max(weight, float(np.interp(distance / (change + 1e-12), DIVERGENCE_RAMP, (0, 1))))
    return blend_predictions(prediction, baseline, min(weight, max_correction / distance))


def _predict_covariate_effects(view: View, shift: LevelShift) -> Floats | None:
    """Fit the response to the covariates before `shift`, and its gain after. None if there is no response."""
    ages = np.arange(view.history_length)[::-1] // view.window_spec.short_period
    before = replace(view, is_observed=view.is_observed & (ages >= shift.age + SHIFT_AGE_TOLERANCE))
    after = replace(view, is_observed=view.is_observed & (ages < shift.age - SHIFT_AGE_TOLERANCE))
    response = CovariateResponse.fit_panel([before])
    return response.predict_effects(after) if response else None


def _estimate_unexplained_shift(context: MemberContext) -> float:
    """Return the LS-SVM's largest recent out-of-sample bias, if it is comparable to a detected level shift.

    The result is in target units. Standardized errors can hide a shift, because the networks that predict
    their half-widths are trained on the rows that contain it.
    """
    view, plan = context.view, context.plan
    shift = _detect_level_shift(view)
    if shift.score <= SHIFT_SCORE_RAMP[0]:
        return 0
    dataset, row_count = (
        context.kernel_dataset,
        _count_adaptation_cycles(view) * view.window_spec.short_period // plan.stride,
    )
    errors = compute_validation_errors(context.hyperparameters, dataset, plan.overlap)[-row_count:]
    rows = dataset.get_last_labeled_slice(len(errors))
    errors = context.cache.scaler.decode_errors(dataset.targets[rows], errors, dataset.scaling[rows])
    final_errors = (errors * dataset.observed[rows])[
        :, -MIN_CYCLES_AFTER_SHIFT * view.window_spec.short_period :
    ]
    bias = float(np.abs(final_errors.mean(axis=1)).max(initial=0))
    return float(np.interp(bias / shift.size, UNEXPLAINED_SHIFT_RAMP, (0, 1))) * bias


def _split_cycles(view: View) -> Floats:
    """Return the latest complete cycles of the target, of shape (cycles, cycle)."""
    count = min(view.history_length // view.window_spec.short_period, MAX_HISTORY_CYCLES)
    return view.target[-count * view.window_spec.short_period :].reshape(count, -1)


def _count_adaptation_cycles(view: View) -> int:
    """Return the cycles after a shift until the labeled rows contain a season of the new level."""
    return (view.window_spec.length + view.window_spec.seasonal_period) // view.window_spec.short_period


def _has_external_drivers(view: View) -> bool:
    """Return whether covariates, a holiday or the time of year can explain a predicted change."""
    layout = view.window_spec
    holidays = view.calendar.holiday[
        view.history_length - layout.seasonal_period : view.history_length + layout.length, 0
    ]
    is_seasonal_horizon = layout.length > MAX_NONSEASONAL_HORIZON_DAYS * layout.steps_per_day
    return bool(view.future.size or holidays.any() or is_seasonal_horizon)


def _detect_level_shift(view: View) -> LevelShift:
    """Return the largest gap between the cycle means before and after a point in the adaptation period."""
    layout, means = view.window_spec, _split_cycles(view).mean(axis=1)
    if (period := layout.seasonal_period // layout.short_period) > 1:
        seasons = means[len(means) % period :].reshape(-1, period)
        profile = np.median(seasons - seasons.mean(axis=1, keepdims=True), axis=0)
        means = means - profile[np.arange(-len(means), 0) % period]
    median_change = (
        np.median(np.abs(means[MIN_CYCLES_AFTER_SHIFT:] - means[:-MIN_CYCLES_AFTER_SHIFT])) + 1e-12
    )
    max_age, gaps = min(_count_adaptation_cycles(view), len(means) - CYCLES_BEFORE_SHIFT), {0: 0.0}
    for age in range(MIN_CYCLES_AFTER_SHIFT, max_age + 1):
        after = np.quantile(means[-age:], (0.1, 0.9))
        before = np.quantile(means[-age - CYCLES_BEFORE_SHIFT : -age], (0.1, 0.9))
        gaps[age] = float(max(after[0] - before[1], before[0] - after[1]))
    age = max(gaps, key=gaps.__getitem__)
    return LevelShift(gaps[age], float(gaps[age] / median_change), age)
