"""Categorical covariates and a job's events, as one category code for each step."""

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, HOUR
from swarmcast.timeseries.observations import Observations
from swarmcast_storage.category_codes import BLANK_CODE, encode_category, is_category_code

SAMPLE_ROW_COUNT = 100
MIN_BLANK_SHARE = 0.2  # of the rows: fewer blank cells are missing values, and more are a category
MIN_DAILY_LABEL_SHARE = 0.9


def is_categorical(readings: Observations) -> bool:
    """Return whether most of the first rows of `readings` are category codes."""
    values = readings.values[:SAMPLE_ROW_COUNT]
    return 2 * int(np.count_nonzero(is_category_code(values))) > len(values)


def drop_category_codes(readings: Observations) -> Observations:
    """Return a numeric variable's `readings` with NaN for any text, such as an error message in one file."""
    if not (is_code := is_category_code(readings.values)).any():
        return readings
    return Observations(readings.times, np.where(is_code, np.nan, readings.values), readings.available_at)


def resample_categories(readings: Observations, row_count: int, edges: Ints, *, is_past: bool) -> Floats:
    """Return the code at the middle of each interval between `edges`, or NaN if there is none.

    A row lasts for the usual spacing of the rows, so a daily row covers its day. With `is_past`, it
    applies from the last step of that day, when it is known.
    """
    times, codes = readings.get_latest_values(row_count)
    stop = times.searchsorted(edges[-1])
    times, codes = _drop_missing_labels(times[:stop], codes[:stop])
    if not len(times):
        return np.full(len(edges) - 1, np.nan)
    midpoints = (edges[:-1] + edges[1:]) // 2
    spacings = np.diff(times if len(times) > 1 else edges[:2])
    duration = int(np.quantile(spacings, 0.5, method="lower"))
    if is_past and abs(duration - DAY) <= HOUR:
        times = times + max(0, DAY - int(edges[1] - edges[0]))
    rows = times.searchsorted(midpoints, side="right") - 1
    is_covered = (rows >= 0) & (midpoints < times[rows] + duration + HOUR * (duration >= DAY))
    # Rows that are further apart than a day, as with one for each change of tariff, hold until the next.
    is_covered |= (rows >= 0) & (duration > DAY + HOUR)
    return np.where(is_covered, codes[rows], np.nan)


def compute_event_codes(job: ResolvedJob, series: str, edges: Ints) -> Floats:
    """Return the code of the event at each step. Of overlapping events, the last one listed applies."""
    codes = np.full(len(edges) - 1, BLANK_CODE)
    for event in job.events:
        if event.series in (None, series):
            start, end = event.get_period(job.zone)
            codes[(edges[:-1] < end) & (edges[1:] > start)] = encode_category(event.name)
    return codes


def _drop_missing_labels(times: Ints, codes: Floats) -> tuple[Ints, Floats]:
    """Drop the blank cells, unless they mean that nothing special applies, as in a column of event names."""
    is_labeled = codes != BLANK_CODE
    if is_labeled.all() or np.count_nonzero(is_labeled) < 2:
        return times, codes
    label_spacings = np.diff(times[is_labeled])
    is_labeled_daily = (
        np.mean(np.abs(label_spacings - DAY) <= HOUR) >= MIN_DAILY_LABEL_SHARE
        and np.median(np.diff(times)) < DAY - HOUR
    )
    if is_labeled_daily or np.mean(~is_labeled) < MIN_BLANK_SHARE:
        return times[is_labeled], codes[is_labeled]
    return times, codes
