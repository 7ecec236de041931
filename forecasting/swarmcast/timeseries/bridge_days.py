"""Learn the effect of bridge days: single working days between a holiday and another day off."""

from dataclasses import replace

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.timeseries.columns import is_price_name
from swarmcast.timeseries.view import Calendar, WindowSpec

REFERENCE_WEEK_COUNT = 4
MIN_Z_SCORE = 2.0  # of the mean deviation of earlier bridge days
MAD_TO_DEVIATION = 1.48
MIN_ORDINARY_DAY_COUNT = 10


def apply_bridge_days(
    job: ResolvedJob, calendar: Calendar, target: Floats, is_observed: Bools, spec: WindowSpec
) -> Calendar:
    """Return `calendar` with a fraction of a holiday on each bridge day.

    The fraction is the mean deviation of earlier bridge days over that of earlier holidays. It depends only
    on days that are known at every origin that forecasts the day, so it never changes once it is in use.
    """
    day_length = round(spec.steps_per_day)
    # A price's covariates, such as a load forecast, already carry the effect.
    if spec.steps_per_day < 1 or not job.holidays or (job.future and is_price_name(job.target)):
        return calendar
    offset = -calendar.start % day_length  # the first local midnight
    starts = np.arange(offset, len(calendar.phase) - day_length + 1, day_length)
    middays = starts + day_length // 2
    is_holiday = calendar.holiday[middays, 0] > 0
    is_weekend = calendar.is_weekend_start[middays] | calendar.is_weekend_end[middays]
    is_bridge = _find_bridge_days(is_holiday, is_weekend)
    known_day_count = (len(target) - offset) // day_length
    if not is_bridge[:known_day_count].any():
        return calendar
    readings = np.where(is_observed, target, np.nan)[offset : offset + known_day_count * day_length]
    is_ordinary = ~(is_holiday | is_bridge | is_weekend)
    deviations = _compute_deviations(readings.reshape(-1, day_length).mean(axis=1), is_ordinary)
    holiday = calendar.holiday.copy()
    for day in np.flatnonzero(is_bridge & (starts < len(target) + spec.length)).tolist():
        earlier = deviations[: max(0, day - 1 - spec.length // day_length)]
        groups = (
            earlier[flags[: len(earlier)] & ~np.isnan(earlier)]
            for flags in (is_bridge, is_holiday & ~is_weekend, is_ordinary)
        )
        steps = slice(starts[day], starts[day] + day_length)
        holiday[steps, 0] = weight = _estimate_weight(*groups)
        holiday[steps.start + 7 * day_length : steps.stop + 7 * day_length, 3] += weight
    return replace(calendar, holiday=holiday)


def _find_bridge_days(is_holiday: Bools, is_weekend: Bools) -> Bools:
    is_off = is_holiday | is_weekend
    is_bridge = np.zeros(len(is_off), dtype=bool)
    is_bridge[1:-1] = ~is_off[1:-1] & is_off[:-2] & is_off[2:] & (is_holiday[:-2] | is_holiday[2:])
    return is_bridge


def _compute_deviations(means: Floats, is_ordinary: Bools) -> Floats:
    """Return each day's mean less that of the same ordinary weekday in earlier weeks, or NaN."""
    earlier_days: Ints = np.arange(len(means))[:, None] - 7 * np.arange(1, REFERENCE_WEEK_COUNT + 1)
    is_usable = earlier_days >= 0
    earlier_days = np.maximum(earlier_days, 0)
    is_usable &= is_ordinary[earlier_days] & ~np.isnan(means[earlier_days])
    counts = is_usable.sum(axis=1)
    sums = np.where(is_usable, means[earlier_days], 0).sum(axis=1)
    return np.asarray(means - sums / np.where(counts, counts, np.nan))


def _estimate_weight(bridge_days: Floats, holidays: Floats, ordinary_days: Floats) -> float:
    """Return the ratio of mean deviations, from 0 to 1, shrunk by the noise that ordinary days show."""
    if not (len(bridge_days) and len(holidays) and len(ordinary_days) >= MIN_ORDINARY_DAY_COUNT):
        return 0.0
    bridge_mean, holiday_mean = float(bridge_days.mean()), float(holidays.mean())
    standard_error = MAD_TO_DEVIATION * float(np.median(np.abs(ordinary_days))) / len(bridge_days) ** 0.5
    if abs(bridge_mean) <= MIN_Z_SCORE * standard_error or bridge_mean * holiday_mean <= 0:
        return 0.0
    return min(1.0, bridge_mean / holiday_mean * (1 - (standard_error / bridge_mean) ** 2))
