"""One variable's raw observations, and their resampling to a job's steps as known at a cutoff."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.preprocessing.runs import find_runs
from swarmcast.spans import DAY
from swarmcast.timeseries.sampling import compute_alignment_shifts, is_reported_on_change, may_need_alignment

ALWAYS_AVAILABLE = np.iinfo(np.int64).min
"""The `available_at` of bulk history, which only the job's delays restrict."""

MIN_COARSE_RUN_LENGTH = 12  # this many equal spacings in succession are a coarser step, and not gaps
MIN_STEP_COVERAGE = 0.75  # of the expected reading count: a step with fewer readings is a gap
MIN_HOLD_SECONDS = 7 * DAY  # a state is held this long, or for twice the longest earlier spacing


@dataclass(frozen=True)
class Observations:
    """Rows in the order in which they became available. A later row for the same time corrects an earlier."""

    times: Ints
    values: Floats
    available_at: Ints

    @property
    def spacing(self) -> int:
        """Seconds between the first readings, or 0 if there is only one."""
        return int(min(np.diff(np.unique(self.times[:8])), default=0))

    @property
    def is_reported_on_change(self) -> bool:
        return is_reported_on_change(*self.get_latest_values(len(self.times)))

    def count_available_rows(self, cutoff: int) -> int:
        """Return the number of rows that were available at `cutoff`."""
        return int(self.available_at.searchsorted(cutoff, side="right"))

    def resample_to_steps(self, edges: Ints, row_count: int, is_sum: bool) -> tuple[Floats, Bools]:
        """Resample the first `count` rows to one value for each interval between `edges`, or NaN.

        Also returns which steps depend on later ones, so that a series that ends at such a step must be
        resampled with `edges` that end there: parts of a longer reading, and every on-change step.
        """
        times, values = self.get_latest_values(row_count)
        rows = slice(*times.searchsorted(edges[[0, -1]]))
        if not is_sum and is_reported_on_change(times[: rows.stop], values[: rows.stop]):
            means = _compute_time_weighted_means(times[: rows.stop], values[: rows.stop], edges)
            return means, np.ones(len(means), dtype=bool)
        if may_need_alignment(times[: rows.stop]):
            times = times[: rows.stop]
            times = times + compute_alignment_shifts(times, edges[edges.searchsorted(times)] - times)
            rows = slice(*times.searchsorted(edges[[0, -1]]))
        step_values = _aggregate_steps(times[rows], values[rows], edges, is_sum)
        return step_values, _upsample_coarse_runs(step_values, int(np.diff(edges).min()), is_sum)

    def get_latest_values(self, count: int) -> tuple[Ints, Floats]:
        """Return the sorted times of the first `count` rows and the last value of each, if finite."""
        times, values = self.times[:count], self.values[:count]
        if np.any(times[1:] <= times[:-1]):
            times, latest_indices = np.unique(times[::-1], return_index=True)
            values = values[::-1][latest_indices]
        is_finite = np.isfinite(values)
        return (times, values) if is_finite.all() else (times[is_finite], values[is_finite])


def _aggregate_steps(times: Ints, values: Floats, edges: Ints, summed: bool) -> Floats:
    """Return the mean or sum of each step's readings, or NaN if it has too few."""
    step_count = len(edges) - 1
    step_indices = edges.searchsorted(times, side="right") - 1
    counts = np.bincount(step_indices, minlength=step_count)
    step_values: Floats = np.bincount(step_indices, values, step_count) / np.where(counts, counts, np.nan)
    if len(times) > np.count_nonzero(counts):
        expected_counts = _estimate_reading_counts(counts, np.diff(edges))
        step_values[counts < MIN_STEP_COVERAGE * expected_counts] = np.nan
        if summed:
            step_values *= np.maximum(counts, expected_counts)
    return step_values


def _compute_time_weighted_means(times: Ints, values: Floats, edges: Ints) -> Floats:
    """Return each step's mean state, where a value holds until the next reading or its hold time expires."""
    spacings = np.diff(times, append=edges[-1])
    longest_earlier_spacings = np.maximum.accumulate(np.append(0, spacings[:-1]))
    expiry_times = times + np.maximum(MIN_HOLD_SECONDS, 2 * longest_earlier_spacings)
    # Split time at every reading and edge, so that each piece has one state and lies in one step.
    breakpoints = np.union1d(times[times >= edges[0]], edges)
    starts, durations = breakpoints[:-1], np.diff(breakpoints)
    state_indices = times.searchsorted(starts, side="right") - 1
    step_indices = edges.searchsorted(starts, side="right") - 1
    weights = durations * ((state_indices >= 0) & (starts < expiry_times[state_indices]))
    totals = np.bincount(step_indices, weights)
    means: Floats = np.bincount(step_indices, weights * values[state_indices])
    means /= np.where(totals, totals, np.nan)
    return means


def _estimate_reading_counts(counts: Ints, step_durations: Ints) -> Floats:
    """Return each step's expected reading count, from the median rate of the 3 non-empty steps before it."""
    indices, expected_counts = np.flatnonzero(counts), np.zeros(len(counts))
    rates = counts[indices] / step_durations[indices]
    earlier_rates = np.concatenate([np.full(3, rates[:2].max()), rates[:-1]])
    median_rates = np.median(sliding_window_view(earlier_rates, 3), axis=1)
    expected_counts[indices] = np.rint(median_rates * step_durations[indices])
    return expected_counts


def _upsample_coarse_runs(values: Floats, step_seconds: int, summed: bool) -> Bools:
    """Spread readings of a coarser step over their steps, in place, and return which steps were filled."""
    is_upsampled = np.zeros(len(values), dtype=bool)
    present_indices = np.flatnonzero(~np.isnan(values))
    spacings = np.diff(present_indices)
    for factor in np.unique(spacings[(spacings > 1) & (spacings * step_seconds < DAY)]).tolist():
        runs = find_runs(spacings == factor)
        for first, last in runs[runs[:, 1] - runs[:, 0] >= MIN_COARSE_RUN_LENGTH].tolist():
            start, stop = present_indices[first], present_indices[last]
            if stop + factor > len(values):  # the last reading's interval has not ended
                values[stop:] = np.nan
            elif np.isnan(values[stop + 1 : stop + factor]).all():
                stop += factor
            values[start:stop] = np.repeat(values[start:stop:factor] / (factor if summed else 1), factor)
            is_upsampled[start:stop] = True
    return is_upsampled
