"""Find readings with a mistyped date: those before or after their series, and far from it."""

from datetime import UTC, datetime

import numpy as np

from swarmcast.arrays import Bools, Ints
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, YEAR
from swarmcast.timeseries.calendar import convert_to_local_seconds
from swarmcast.timeseries.observations import ALWAYS_AVAILABLE, Observations
from swarmcast.timeseries.sampling import MAX_JITTER_SECONDS

MIN_GAP_SECONDS = 6 * DAY  # a gap splits a series into segments if it exceeds this and the next limit
MIN_GAP_RATIO = 4  # relative to the step, and to the series' 90th percentile spacing
MAX_DISTANT_SHARE = 0.01  # of the main segment's readings
MAX_RESUMPTION_SECONDS = 5 * YEAR  # after a longer gap, a few consecutive readings are a wrong year


def find_timestamp_outliers(readings: Observations, job: ResolvedJob) -> Bools:
    """Return which of the target's `readings` have a mistyped date.

    Segments are examined from each end of the series inwards, up to the first genuine one.
    """
    is_outlier = np.zeros(len(readings.times), dtype=bool)
    min_gap = max(MIN_GAP_SECONDS, MIN_GAP_RATIO * job.step.seconds)
    if np.abs(np.diff(readings.times)).max(initial=0) <= min_gap:  # sorting cannot widen the largest gap
        return is_outlier
    times = np.unique(readings.times)
    spacings = np.diff(times)
    high_spacing = int(np.quantile(spacings, 0.9, method="lower"))
    segments = np.split(times, np.flatnonzero(spacings > max(min_gap, MIN_GAP_RATIO * high_spacing)) + 1)
    main_index = int(np.argmax([len(segment) for segment in segments]))
    main_segment = segments[main_index]
    for outer_segments in (segments[:main_index], segments[:main_index:-1]):
        for segment in outer_segments:
            is_member = (readings.times >= segment[0]) & (readings.times <= segment[-1])
            if 2 * len(segment) >= len(main_segment):
                break
            is_mistyped = None
            if segment[0] > main_segment[-1]:
                is_mistyped = _has_arrived_early(readings, is_member, job, min_gap)
            if is_mistyped is None:
                is_mistyped = _has_mistyped_shape(segment, main_segment, job)
            if not is_mistyped:
                break
            is_outlier |= is_member
    return is_outlier


def _has_arrived_early(
    readings: Observations, is_member: Bools, job: ResolvedJob, min_gap: int
) -> bool | None:
    """Return True if the rows arrived long before their times, False if on schedule, and otherwise None."""
    times, available_at = readings.times[is_member], readings.available_at[is_member]
    if (available_at == ALWAYS_AVAILABLE).any():
        return None
    lags = available_at - times - job.get_delay(job.target).seconds
    if lags.max() < -min_gap:
        return True
    return False if np.abs(lags).min() <= min_gap else None


def _has_mistyped_shape(segment: Ints, main_segment: Ints, job: ResolvedJob) -> bool:
    """Return whether `segment` is isolated rows, a few rows years away, or rows that `main_segment` lacks."""
    main_spacings = np.diff(main_segment)
    if not np.any(np.diff(segment) <= 1.5 * np.quantile(main_spacings, 0.9)):
        return True
    min_distance = max(YEAR, main_segment[-1] - main_segment[0])
    is_distant = main_segment[0] - segment[-1] > min_distance
    is_distant |= segment[0] - main_segment[-1] > max(min_distance, MAX_RESUMPTION_SECONDS)
    if is_distant and len(segment) <= MAX_DISTANT_SHARE * len(main_segment):
        return True
    return _matches_missing_rows(segment, main_segment, job)


def _matches_missing_rows(segment: Ints, main_segment: Ints, job: ResolvedJob) -> bool:
    """Return whether `main_segment` has a gap with the length and starting time of day of `segment`.

    Whole days are often missing, so for those the day of the month must match too, or be the month.
    """
    main_spacings = np.diff(main_segment)
    spacing = int(np.median(main_spacings))
    gap_starts = main_segment[:-1][np.rint(main_spacings / spacing) == len(segment) + 1] + spacing
    wall_times = convert_to_local_seconds(np.append(segment[:1], gap_starts), job.zone)
    start, *missing_starts = (wall_times + MAX_JITTER_SECONDS).tolist()
    date = datetime.fromtimestamp(start, UTC)
    return any(
        abs(missing_start % DAY - start % DAY) <= 2 * MAX_JITTER_SECONDS
        and (
            len(segment) * spacing < DAY
            or datetime.fromtimestamp(missing_start, UTC).day in (date.day, date.month)
        )
        for missing_start in missing_starts
    )
