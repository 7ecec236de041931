"""Regular time grids on the local calendar: a series' steps and a job's origins. Times are UTC seconds."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from datetime import time as dt_time

import numpy as np
import pandas as pd

from swarmcast.arrays import Ints
from swarmcast.errors import DataError
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, HOUR, MIDNIGHT, Span
from swarmcast.timeseries.sampling import MAX_JITTER_SECONDS, REGULAR_SHARE, compute_mode, estimate_spacing

INFERENCE_SAMPLE_SIZE = 200  # readings
OFFSET_RESOLUTION = 300  # seconds: jittered readings get an offset that is a multiple of this


def convert_to_local_seconds(times: Ints, zone: tzinfo) -> Ints:
    """Convert UTC seconds to wall-clock seconds since 1970 in `zone`."""
    utc_index = pd.DatetimeIndex(times.astype("datetime64[s]"), tz="UTC")
    return np.asarray(utc_index.tz_convert(zone).tz_localize(None).to_numpy().view(np.int64))


def get_local_timestamp(timestamp: int, zone: tzinfo, time_of_day: dt_time = MIDNIGHT, days: int = 0) -> int:
    """Return the timestamp of `time_of_day`, `days` after the local date of `timestamp`."""
    local_date = datetime.fromtimestamp(timestamp, zone).date() + timedelta(days=days)
    return int(datetime.combine(local_date, time_of_day, zone).timestamp())


@dataclass(frozen=True)
class TimeGrid:
    """The timestamps `anchor + i * step`, for every integer i."""

    step: Span
    zone: tzinfo
    anchor: int
    time_of_day: dt_time = MIDNIGHT  # the anchor's nominal local time, in case a clock change skipped it

    def get_time(self, index: int) -> int:
        """Return the timestamp at `index`."""
        return (self.step * index).add_to_timestamp(self.anchor, self.zone, self.time_of_day)

    def get_times(self, start_index: int, stop_index: int) -> Ints:
        """Return the timestamps at the indices [start_index, stop_index)."""
        if self.step.unit == "s":
            return self.anchor + self.step.count * np.arange(start_index, stop_index)
        return np.array([self.get_time(index) for index in range(start_index, stop_index)], dtype=np.int64)

    def floor_index(self, timestamp: int) -> int:
        """Return the index of the last grid point at or before `timestamp`."""
        index = (timestamp - self.anchor) // self.step.seconds
        while self.get_time(index) > timestamp:
            index -= 1
        while self.get_time(index + 1) <= timestamp:
            index += 1
        return index

    def ceil_index(self, timestamp: int) -> int:
        """Return the index of the first grid point at or after `timestamp`."""
        return self.floor_index(timestamp - 1) + 1

    def get_times_between(self, start: int, end: int) -> Ints:
        """Return the timestamps in [start, end)."""
        return self.get_times(self.ceil_index(start), self.ceil_index(end))


def build_origin_grid(job: ResolvedJob, start: int) -> TimeGrid:
    """Build the grid of a job's origins, anchored at `issue_at` on the local date of `start`."""
    return TimeGrid(job.every, job.zone, get_local_timestamp(start, job.zone, job.issue_at), job.issue_at)


def get_delivery_window(job: ResolvedJob, origin: int) -> tuple[int, int]:
    """Return (start, end): the forecast from `origin` covers the intervals that start in [start, end)."""
    if not job.days_ahead:
        return origin, job.horizon.add_to_timestamp(origin, job.zone, job.issue_at)
    start = get_local_timestamp(origin, job.zone, days=job.days_ahead)
    return start, job.horizon.add_to_timestamp(start, job.zone)


def infer_step(times: Ints, zone: tzinfo) -> Span:
    """Infer a round step from the latest `times`, so that a change of resolution takes effect."""
    latest_times = np.unique(times)[-INFERENCE_SAMPLE_SIZE:]
    if len(latest_times) < 2:
        raise DataError("step cannot be inferred from one observation; give more history, or set step")
    spacings = np.diff(convert_to_local_seconds(latest_times, zone))
    day_counts = np.rint(spacings / DAY)
    if day_counts.min() >= 28 and np.any(day_counts % 7):
        return Span(compute_mode(np.rint(spacings / Span(1, "mo").seconds))[0], "mo")
    spacing = estimate_spacing(spacings[spacings > 0] if spacings.max() > 0 else np.diff(latest_times))
    return Span(spacing) if spacing < DAY - HOUR else Span(round(spacing / DAY), "d")


def infer_offset(times: Ints, zone: tzinfo, step: Span) -> int:
    """Infer the seconds past the local hour at which steps start: 1800 for readings at half past."""
    if step.seconds >= DAY:
        return 0
    period = min(step.seconds, HOUR)
    wall_times = convert_to_local_seconds(np.unique(times)[-INFERENCE_SAMPLE_SIZE:], zone)
    jitter_free_times = (wall_times + MAX_JITTER_SECONDS) // OFFSET_RESOLUTION * OFFSET_RESOLUTION
    # Steps of a few minutes are too short to tell an offset from jitter.
    for candidate_times in (wall_times, jitter_free_times)[: 1 + (period > OFFSET_RESOLUTION)]:
        offset, share = compute_mode(candidate_times % period)
        if share >= REGULAR_SHARE:
            return offset
    return 0
