"""Derive a job's window sizes, and the calendar features of each step on the local wall clock."""

from math import gcd

import numpy as np

from swarmcast.arrays import Ints
from swarmcast.errors import SettingsError
from swarmcast.event_calendar import parse_period
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, HOUR, YEAR
from swarmcast.timeseries.view import Calendar, WindowSpec
from swarmcast.timeseries.working_days import classify_days

WEDNESDAY = 2  # the weekday that models see on a working weekend day


def build_window_spec(job: ResolvedJob) -> WindowSpec:
    """Compute the seasonal periods and window lengths of `job`, in steps."""
    step_seconds = job.step.seconds
    if step_seconds < DAY:
        short_period = DAY // step_seconds
        seasonal_period = 7 * short_period
    else:
        short_period = seasonal_period = 7 if step_seconds == DAY else max(1, round(YEAR / step_seconds))
    horizon_seconds = job.horizon.seconds
    if job.horizon.unit == "mo" != job.step.unit:  # allow for the longest months
        horizon_seconds = min(31 * job.horizon.count, horizon_seconds // DAY + 2) * DAY
    gap, horizon_length = _compute_max_gap(job), -(-horizon_seconds // step_seconds)
    lookback = max(1, round(job.lookback.seconds / step_seconds)) if job.lookback else seasonal_period
    return WindowSpec(short_period, seasonal_period, gap + horizon_length, lookback, DAY / step_seconds)


def _compute_max_gap(job: ResolvedJob) -> int:
    """Return the most steps, over all origins, between the last known step and the first delivered one."""
    step_seconds, uses_elapsed_time = job.step.seconds, job.every.unit == "s"
    period = gcd(job.every.count, DAY) if uses_elapsed_time else DAY
    origins = np.arange((job.issue_at.hour * HOUR + job.issue_at.minute * 60) % period, DAY, period)
    # A clock change moves origins that are counted in hours, and steps of several hours, on the local clock.
    if uses_elapsed_time and job.days_ahead and job.timezone:
        origins = np.append(origins, (origins - HOUR) % DAY)
    max_offset = step_seconds if job.timezone and step_seconds < DAY else 1
    offsets = job.offset + np.arange(0, max_offset, HOUR)[:, None]
    delivery_starts = (job.days_ahead * DAY if job.days_ahead else origins) - offsets
    history_ends = origins - job.get_delay(job.target).seconds - offsets
    return max(0, int(np.max(-(-delivery_starts // step_seconds) - history_ends // step_seconds)))


def build_calendar(job: ResolvedJob, layout: WindowSpec, wall_times: Ints) -> Calendar:
    """Build the calendar features of steps that start at `wall_times`, in local seconds since 1970."""
    days = wall_times // DAY
    year_fractions = (wall_times % YEAR / YEAR).astype(np.float32)
    start_index = round(int(wall_times[0]) / job.step.seconds)
    phases = (start_index + np.arange(len(wall_times))) % layout.short_period
    start_day = int(days[0]) - 7
    day_types = classify_days(job.holidays, start_day, int(days[-1]) + 2)
    indices = days - start_day
    has_day_types = job.step.seconds <= DAY
    is_holiday = day_types.is_holiday.astype(np.float32) * has_day_types
    is_worked = day_types.is_working_weekend & has_day_types
    # A working weekend day departs from its weekday's pattern in the opposite direction to a holiday.
    deviations = is_holiday - is_worked
    holiday_features = np.stack(
        [deviations[indices], is_holiday[indices + 1], is_holiday[indices - 1], deviations[indices - 7]],
        axis=1,
    )
    weekdays = np.where(is_worked[indices], WEDNESDAY, (days + 3) % 7)
    is_day_off = (day_types.is_weekend & ~is_worked)[indices]
    is_weekend_end = is_day_off & ~day_types.is_weekend[indices + 1]
    return Calendar(
        start_index,
        phases,
        weekdays,
        year_fractions,
        holiday_features,
        is_day_off & ~is_weekend_end,
        is_weekend_end,
    )


def parse_excluded_periods(job: ResolvedJob) -> list[tuple[int, int]]:
    """Return the job's `exclude` as (start, end) in UTC seconds. An end that is a date includes that day."""
    periods = []
    for period in job.exclude:
        start_text, _, end_text = (part.strip() for part in period.partition("/"))
        try:
            start, end = parse_period(start_text, end_text or start_text, job.zone)
        except ValueError:
            raise SettingsError(f"exclude: invalid period '{period}'; use 2020-03-16/2020-05-31") from None
        if end <= start:
            raise SettingsError(f"exclude: '{period}' ends before it starts")
        periods.append((start, end))
    return periods
