"""Which past days of an HTTP source may lack rows, and when to request them again.

The state is the number of values that each day has returned, so its size is independent of the series count.
A series or variable that lags leaves days with fewer values than their neighbours. One that arrives with its
history adds values to a day that was already read, which makes the adjacent days stale.
"""

from collections.abc import Collection, Sequence
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

REFERENCE_RADIUS_DAYS = 7
MAX_PARTIAL_AGE_DAYS = 92  # an older day is requested again only if it is empty, failed or stale
FIRST_RETRY_SECONDS = 240
INITIAL_BACKOFF_SECONDS = 900
RETRY_GROWTH_FACTOR = 4
MAX_RETRY_SECONDS_BY_AGE = ((8, 3000), (32, 72_000))  # up to an age in days; beyond, the age itself

type CoverageRun = tuple[int, int, int, int, int]
"""A number of consecutive days, and their value count, attempt count, retry time and stale flag."""


class DayCoverage:
    """Days are indexed from the source's `start`. `today` is the index of the current day."""

    def __init__(self, runs: Sequence[CoverageRun], today: int, max_request_days: int) -> None:
        encoded = np.array(runs, np.int64).reshape(-1, 5)
        days = np.repeat(encoded[:, 1:], encoded[:, 0], axis=0)
        self._days = np.pad(days, ((0, max(today + 1 - len(days), 0)), (0, 0)))
        self._value_counts, self._attempt_counts, self._retry_times, self._stale_flags = self._days.T
        self._is_requested = np.zeros(len(self._days), bool)  # in this poll
        self._today, self._max_request_days = today, max_request_days

    def encode_runs(self) -> list[CoverageRun]:
        groups = groupby(self._days.tolist())
        runs = [
            (len(list(group)), value_count, attempt_count, retry_time, stale_flag)
            for (value_count, attempt_count, retry_time, stale_flag), group in groups
        ]
        return runs[:-1] if runs and not any(runs[-1][1:]) else runs

    def record_counts(self, days: range, value_counts: NDArray[np.int64]) -> bool:
        """Record the `value_counts` of a response for `days`, and return whether any has increased."""
        indices = self._select_indices(days)
        increased = indices[value_counts[: len(indices)] > self._value_counts[indices]]
        self._is_requested[indices], self._stale_flags[indices] = True, 0
        if not len(increased):
            return False
        self._value_counts[increased] = value_counts[increased - days.start]
        self._attempt_counts[increased] = self._retry_times[increased] = 0
        radius = min(2 * len(increased), self._max_request_days)
        if increased[0] == days.start:
            self._mark_stale(range(days.start - radius, days.start))
        if increased[-1] == days.stop - 1:
            self._mark_stale(range(days.stop, days.stop + radius))
        return True

    def record_failure(self, days: range) -> None:
        indices = self._select_indices(days)
        self._is_requested[indices] = True
        self._value_counts[indices] = self._stale_flags[indices] = 0

    def postpone_retry(self, days: range, now: int) -> None:
        """Back off exponentially from `days`, which were requested again and returned nothing new."""
        for day in self._select_indices(days).tolist():
            age_days = self._today - day
            limits = (seconds for max_age, seconds in MAX_RETRY_SECONDS_BY_AGE if age_days <= max_age)
            delay = INITIAL_BACKOFF_SECONDS * RETRY_GROWTH_FACTOR ** int(self._attempt_counts[day])
            self._retry_times[day] = now + min(delay, next(limits, age_days * 86_400))
            self._attempt_counts[day] += 1

    def schedule_first_retry(self, days: Collection[int], now: int) -> None:
        """Delay the first retry of `days`, which were just read and are now before the overlap."""
        self._retry_times[[day for day in days if day < len(self._days)]] = now + FIRST_RETRY_SECONDS

    def clear_complete_days(self) -> None:
        """Reset the backoff of days that are complete, which keeps the encoded state short."""
        is_complete = ~self._find_incomplete_days()
        self._attempt_counts[is_complete] = self._retry_times[is_complete] = 0

    def find_due_days(self, end: int, now: int, stale_only: bool) -> range | None:
        """Return the next consecutive days before `end` to request: stale, least attempted, then newest."""
        is_due = self._stale_flags > 0
        if not stale_only:
            is_due |= self._find_incomplete_days() & (self._retry_times <= now)
        is_due &= ~self._is_requested
        if not len(candidates := np.flatnonzero(is_due[: max(end, 0)])):
            return None
        order = np.lexsort((-candidates, self._attempt_counts[candidates], -self._stale_flags[candidates]))
        stop = int(candidates[order[0]]) + 1
        start = stop - 1
        while start and is_due[start - 1] and stop - start < self._max_request_days:
            start -= 1
        return range(start, stop)

    def _find_incomplete_days(self) -> NDArray[np.bool_]:
        counts = self._value_counts
        if not len(counts):
            return np.zeros(0, bool)
        windows = sliding_window_view(np.pad(counts, REFERENCE_RADIUS_DAYS), 2 * REFERENCE_RADIUS_DAYS + 1)
        is_recent = np.arange(len(counts)) >= self._today - MAX_PARTIAL_AGE_DAYS
        return np.asarray((counts == 0) | (is_recent & (counts < windows.max(axis=1))))

    def _mark_stale(self, days: range) -> None:
        indices = self._select_indices(days)
        self._stale_flags[indices[~self._is_requested[indices]]] = 1

    def _select_indices(self, days: range) -> NDArray[np.int64]:
        return np.arange(max(days.start, 0), min(days.stop, len(self._days)), dtype=np.int64)
