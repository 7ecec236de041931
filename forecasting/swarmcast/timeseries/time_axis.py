"""The time axis of one series: its steps in UTC, and their positions on the local wall clock."""

from datetime import timedelta

import numpy as np

from swarmcast.arrays import Ints
from swarmcast.errors import DataError, LimitError
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, HOUR, Span
from swarmcast.timeseries.calendar import TimeGrid, convert_to_local_seconds, get_local_timestamp, infer_step
from swarmcast.timeseries.job_calendar import build_calendar, build_window_spec, parse_excluded_periods
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.sampling import (
    MAX_JITTER_SECONDS,
    REGULAR_SHARE,
    compute_alignment_shifts,
    may_need_alignment,
)
from swarmcast.timeseries.timestamp_outliers import find_timestamp_outliers

MAX_STEP_COUNT = 5_000_000
MIN_SPACING_COUNT = 3  # to conclude that a series has a longer step than its job


class TimeAxis:
    """Maps between steps, which are intervals of elapsed time, and local indices, by which models count."""

    def __init__(self, series: str, job: ResolvedJob, target_readings: Observations) -> None:
        self.series, self.job, self.layout = series, job, build_window_spec(job)
        is_outlier = find_timestamp_outliers(target_readings, job)
        self.outlier_times = np.unique(target_readings.times[is_outlier])  # of rows with a mistyped date
        times = target_readings.times[~is_outlier]
        if np.any(times[1:] <= times[:-1]):
            times = np.unique(times)
        if _has_longer_step(job, times) and not target_readings.is_reported_on_change:
            series_step = infer_step(times, job.zone)
            raise DataError(
                f"series '{series}' has a step of {series_step}, but the job's step is {job.step}; "
                f"forecast it separately, with step={series_step}"
            )
        if may_need_alignment(times) and not target_readings.is_reported_on_change:
            period = min(job.step.seconds, HOUR) if job.step.seconds < DAY else DAY
            seconds_to_boundary = (job.offset - convert_to_local_seconds(times, job.zone)) % period
            times = times + compute_alignment_shifts(times, seconds_to_boundary)
        self.grid = _build_grid(job, times)
        self.last_step = self.grid.floor_index(int(times.max()))
        self.extend_steps(self.last_step + 1)

    def extend_steps(self, step_count: int) -> None:
        """Build the arrays for `step_count` steps, and for the windows that follow them."""
        job, layout = self.job, self.layout
        if step_count > MAX_STEP_COUNT:
            raise LimitError(
                f"series '{self.series}' would span {step_count:,} steps of {job.step}, past the limit of "
                f"{MAX_STEP_COUNT:,}; check for a mistyped date, or set a longer step"
            )
        self.edges = self.grid.get_times(0, step_count + 2 * layout.length + 3 * layout.seasonal_period + 2)
        wall_times = convert_to_local_seconds(self.edges[:-1], job.zone)
        self.local_indices: Ints = np.arange(len(wall_times))  # of each step
        self.step_indices = self.local_indices  # the step that supplies each local index
        if job.step.seconds < DAY:
            wall_offsets = wall_times - wall_times[0]
            self.local_indices = np.maximum(0, (wall_offsets + job.step.seconds // 2) // job.step.seconds)
            running_max = np.maximum.accumulate(self.local_indices)
            indices = np.arange(running_max[-1] + 1)
            first_steps = running_max.searchsorted(indices)
            self.step_indices = first_steps - (running_max[first_steps] != indices)
            wall_times = wall_times[0] + indices * job.step.seconds
        self.calendar = build_calendar(job, layout, wall_times)
        start_times = self.edges[self.step_indices]
        self.is_included = np.ones(len(start_times), dtype=bool)  # false within the job's `exclude`
        for start, end in parse_excluded_periods(job):
            self.is_included[(start_times >= start) & (start_times < end)] = False


def _has_longer_step(job: ResolvedJob, times: Ints) -> bool:
    """Return whether the sorted `times` are a day or more apart, and too far apart for the job's step."""
    spacings = np.diff(times)
    is_long = spacings >= max(DAY - HOUR, 1.5 * job.step.seconds)
    return len(spacings) >= MIN_SPACING_COUNT and bool(is_long.mean() >= REGULAR_SHARE and is_long[-1])


def _build_grid(job: ResolvedJob, times: Ints) -> TimeGrid:
    """Build the grid of the job's steps, with index 0 at the step that contains the first of `times`."""
    step, zone, first = job.step, job.zone, int(times.min())
    if step.seconds >= DAY and step.unit == "s":
        step = Span(round(step.seconds / DAY), "d")
    anchor = get_local_timestamp(first, zone) + job.offset
    if HOUR < step.seconds < DAY:
        # Readings at 00:00, 03:00... in UTC fall on other hours of the local clock.
        lags = (times - anchor) % HOUR
        nominal_times = times - lags * (lags <= MAX_JITTER_SECONDS)
        if not np.any((nominal_times - nominal_times[0]) % step.seconds):
            anchor = int(nominal_times[0])
    elif step.unit == "mo":
        local_time = convert_to_local_seconds(np.array([first]), zone).astype("datetime64[s]").item()
        anchor = get_local_timestamp(first, zone, days=1 - local_time.day)
        if (local_time + timedelta(days=1)).day == 1:  # 31 March names the quarter that ends with it
            anchor = Span(1 - step.count, "mo").add_to_timestamp(anchor, zone)
    grid = TimeGrid(step, zone, anchor)
    return TimeGrid(step, zone, grid.get_time(grid.floor_index(first)))
