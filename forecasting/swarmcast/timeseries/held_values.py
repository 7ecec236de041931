"""Covariates with one value a day, a week or a month, such as fuel prices. Each holds until the next."""

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.preprocessing.candidates import VariableProfile
from swarmcast.preprocessing.validation import validate_readings
from swarmcast.spans import DAY, HOUR
from swarmcast.timeseries.calendar import convert_to_local_seconds
from swarmcast.timeseries.columns import Column, is_price_name
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.sampling import is_reported_on_change
from swarmcast.timeseries.time_axis import TimeAxis
from swarmcast.timeseries.working_days import classify_days

SAMPLE_READING_COUNT = 11  # the latest readings, from which the spacing is inferred
MIN_DAILY_SPACING = DAY - 2 * HOUR  # allows for a clock change
MIN_BUSINESS_READING_COUNT = 6
MAX_WORKING_WEEKDAY_COUNT = 5
MIN_REPEAT_SHARE = 0.5  # of the first rows, if they repeat one value for each day
MIN_STEP_RATIO = 1.5  # of a spacing to the job's step, for it to be the longer one
MAX_OVERDUE_WORKING_DAYS = 4  # a market's own holidays at Christmas or Easter, and a day's publication lag
MAX_OVERDUE_DAYS = 31  # before the first step, working days are counted this far back


def may_be_held(job: ResolvedJob, readings: Observations) -> bool:
    """Return whether `select_held_readings` may accept any part of `readings`. This check is cheaper."""
    if job.step.seconds >= DAY:
        return True
    is_long = np.diff(np.unique(readings.times)) >= MIN_DAILY_SPACING
    if (len(is_long) and is_long.all()) or (is_long[1:] & is_long[:-1]).any():
        return True
    return bool(
        is_long.any() and np.mean(np.diff(readings.values[:SAMPLE_READING_COUNT]) == 0) >= MIN_REPEAT_SHARE
    )


def select_held_readings(
    job: ResolvedJob, times: Ints, values: Floats, target: Observations
) -> tuple[Ints, Floats] | None:
    """Return the readings to hold, if the latest are a day or more apart and sparser than the target's."""
    if len(times) < 2:
        return None
    if (spacing := _estimate_spacing(times[-SAMPLE_READING_COUNT:])) >= MIN_STEP_RATIO * job.step.seconds:
        return None if is_reported_on_change(times, values) else (times, values)
    if spacing < DAY:  # a daily value may be repeated on each row of its day
        is_first = np.diff(convert_to_local_seconds(times, job.zone) // DAY, prepend=-np.inf) > 0
        if np.any((np.diff(values) != 0) & ~is_first[1:]):
            return None
        times, values = times[is_first], values[is_first]
    if not _skips_weekends(job, times[-SAMPLE_READING_COUNT:]):
        return None
    target_days = np.unique(convert_to_local_seconds(target.times, job.zone) // DAY % 7)
    return (times, values) if len(target_days) > MAX_WORKING_WEEKDAY_COUNT or job.step.seconds > DAY else None


def build_held_column(
    variable: str, times: Ints, raw_values: Floats, axis: TimeAxis, length: int, known_end: int
) -> Column:
    """Hold the readings at the sorted `times` over `length` local indices.

    A step is invalid if its value is overdue at that step or at `known_end`, whichever is earlier. A value
    that is current at `known_end` therefore holds over any horizon.
    """
    job, steps = axis.job, axis.step_indices[:length]
    spacing = _estimate_spacing(times[-SAMPLE_READING_COUNT:])
    if variable in job.past:
        times = _shift_to_period_ends(job, times, spacing)
    reading_count = times.searchsorted(axis.edges[steps[-1] + 1])
    times, raw_values = times[:reading_count], raw_values[:reading_count]
    is_price = is_price_name(variable) or _skips_weekends(job, times[-SAMPLE_READING_COUNT:])
    validation = validate_readings(raw_values, VariableProfile(1, 7, is_target=False, is_price=is_price))
    reading_steps = np.maximum(axis.edges.searchsorted(times, side="right") - 1, 0)
    reading_indices = np.minimum(axis.local_indices[reading_steps], length - 1)
    fault_kinds = np.zeros(length, np.int64)
    fault_kinds[reading_indices] = validation.fault_kinds
    is_accepted = ~np.isnan(validation.accepted)
    times, values = times[is_accepted], validation.accepted[is_accepted]
    if not len(times):
        return Column.from_values(np.zeros(length), np.zeros(length, dtype=bool))
    held_values, latest_rows = resample_with_forward_fill(times, values, axis.edges, steps)
    is_overdue = _find_overdue_steps(
        job, times[latest_rows], np.minimum(axis.edges[steps], known_end), spacing
    )
    unit_changes = {int(reading_indices[row]): kind for row, kind in validation.unit_changes.items()}
    return Column.from_values(held_values, (latest_rows >= 0) & ~is_overdue, fault_kinds, unit_changes)


def resample_with_forward_fill(times: Ints, values: Floats, edges: Ints, steps: Ints) -> tuple[Floats, Ints]:
    """Return each step's mean reading, or else the last earlier one, and the row of its latest reading.

    Steps before the first reading have its value, and the row -1.
    """
    row_bounds = times.searchsorted(edges)
    starts, stops = row_bounds[steps], row_bounds[steps + 1]
    step_values = values[np.maximum(stops - 1, 0)]
    if (has_several := stops - starts > 1).any():
        sums = np.append(0, values.cumsum())
        step_values[has_several] = (sums[stops] - sums[starts])[has_several] / (stops - starts)[has_several]
    return step_values, stops - 1


def _estimate_spacing(times: Ints) -> int:
    """Return the median spacing of `times` in whole days of seconds, allowing for a clock change."""
    return (int(np.quantile(np.diff(times), 0.5, method="lower")) + DAY - MIN_DAILY_SPACING) // DAY * DAY


def _skips_weekends(job: ResolvedJob, times: Ints) -> bool:
    if len(times) < MIN_BUSINESS_READING_COUNT or _estimate_spacing(times) != DAY:
        return False
    weekdays = convert_to_local_seconds(times, job.zone) // DAY % 7
    return len(np.unique(weekdays)) <= MAX_WORKING_WEEKDAY_COUNT


def _shift_to_period_ends(job: ResolvedJob, times: Ints, spacing: int) -> Ints:
    """Move each reading at a local midnight, which describes a whole period, to that period's last second."""
    is_date = convert_to_local_seconds(times, job.zone) % DAY == 0
    period_ends = times + spacing
    # Snap to the nearest local midnight, in case the clocks change within the period.
    period_ends -= (convert_to_local_seconds(period_ends, job.zone) + DAY // 2) % DAY - DAY // 2
    return np.maximum.accumulate(np.where(is_date, period_ends - 1, times))


def _find_overdue_steps(job: ResolvedJob, reading_times: Ints, check_times: Ints, spacing: int) -> Bools:
    """Return where too many working days have ended between the next reading's due date and the check."""
    # A weekly or monthly value may be published a whole period late.
    due_days = (
        convert_to_local_seconds(reading_times, job.zone) + (DAY if spacing == DAY else 2 * spacing)
    ) // DAY
    check_days = convert_to_local_seconds(check_times, job.zone) // DAY
    first_day, last_day = int(check_days.min()) - MAX_OVERDUE_DAYS, int(check_days.max())
    day_types = classify_days(job.holidays, first_day, last_day + 1)
    counts = np.append(0, np.cumsum(~(day_types.is_weekend | day_types.is_holiday)))
    due_counts = counts[np.clip(due_days, first_day, last_day) - first_day]
    return np.asarray(counts[check_days - first_day] - due_counts > MAX_OVERDUE_WORKING_DAYS)
