"""Find the steps of a horizon at which the series is exactly zero, as solar output is at night."""

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.timeseries.view import View

MIN_DAY_COUNT, MAX_DAY_COUNT = 3, 14
MAX_RELATIVE_POINT = 0.05  # of the recent peak: a larger forecast near dawn or dusk may be right
TWILIGHT_HOURS = 2  # covers a clock change, and the drift of sunrise over a week or two
MIN_DARK_DAY_COUNT = 2  # of steps at which a covariate and the target were both zero


def find_structural_zeros(view: View, point: Floats) -> Bools:
    """Return the leads that are zero by their time of day or by a covariate, given the forecast `point`."""
    period, length = view.window_spec.short_period, view.window_spec.length
    day_count = min(MAX_DAY_COUNT, view.history_length // period)
    if day_count < MIN_DAY_COUNT or view.window_spec.steps_per_day <= 1:
        return np.zeros(length, dtype=bool)
    recent = slice(view.history_length - day_count * period, view.history_length)
    is_observed = view.is_observed[recent].reshape(day_count, period)
    magnitudes = np.abs(view.target[recent]).reshape(day_count, period) * is_observed
    is_zero = is_observed & (magnitudes == 0)
    if not is_zero.any() or magnitudes.any(axis=1).mean() < 0.5:
        return np.zeros(length, dtype=bool)
    is_negligible = np.abs(point) < MAX_RELATIVE_POINT * magnitudes.max()
    active_counts = np.count_nonzero(magnitudes, axis=0)
    is_night = (active_counts == 0) & (is_zero.sum(axis=0) >= MIN_DAY_COUNT)
    # One stray reading in two weeks does not end a night.
    is_night |= (is_zero.sum(axis=0) == MAX_DAY_COUNT - 1) & np.roll(is_night, 1) & np.roll(is_night, -1)
    is_zero_lead = np.resize(is_night, length) & is_negligible
    if day_count < MAX_DAY_COUNT // 2:  # a weekly pattern may be unseen
        return is_zero_lead
    is_dark = _find_zero_covariate_leads(view, recent, is_zero.ravel(), magnitudes.ravel() > 0)
    margin = max(1, round(TWILIGHT_HOURS * period / 24))
    is_deep_night = np.all([np.roll(is_night, shift) for shift in range(-margin, margin + 1)], axis=0)
    is_deep_night = np.resize(is_deep_night, length) & (np.arange(length) < MAX_DAY_COUNT * period)
    is_zero_lead |= is_dark & (is_negligible | np.resize(is_night, length))
    return np.asarray(is_zero_lead | (is_deep_night & ~_find_announced_leads(view, recent)), dtype=bool)


def _find_zero_covariate_leads(view: View, recent: slice, is_zero: Bools, is_active: Bools) -> Bools:
    """Return the leads at which a covariate such as irradiance is zero, if that always implied no output."""
    is_dark = np.zeros(view.window_spec.length, dtype=bool)
    for column in view.future.T:
        was_dark = column[recent] == 0
        has_evidence = (
            np.count_nonzero(was_dark & is_zero) >= MIN_DARK_DAY_COUNT * view.window_spec.short_period
        )
        if has_evidence and not (was_dark & is_active).any():
            is_dark |= column[view.history_length :] == 0
    return is_dark


def _find_announced_leads(view: View, recent: slice) -> Bools:
    """Return the leads at which a covariate, such as a shift flag, leaves its recent constant value."""
    period, length = view.window_spec.short_period, view.window_spec.length
    phases = np.arange(length) % period
    history = view.future[recent].reshape(
        (recent.stop - recent.start) // period, period, view.future.shape[1]
    )
    is_constant = (history == history[0]).all(axis=0)[phases]
    return np.asarray((is_constant & (view.future[view.history_length :] != history[0, phases])).any(axis=1))
