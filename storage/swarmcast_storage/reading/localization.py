"""Convert local times to the UTC starts of their intervals, across daylight-saving (DST) transitions."""

from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.cells import Bools, Floats, Ints
from swarmcast_storage.reading.dates import DAY, convert_to_seconds, has_non_midnight_times
from swarmcast_storage.reading.periods import DayPeriods
from swarmcast_storage.reading.timestamps import ParsedTimestamps

QUARTER_HOUR_SECONDS = 900  # DST transitions occur only on quarter hours
MIN_REGULAR_RUN_LENGTH = 6  # consecutive equal spacings that indicate a step and not gaps


@dataclass(frozen=True)
class TimestampLocalizer:
    """Localizes one file's timestamps. Results are UTC seconds, with NaN for nonexistent local times."""

    timestamps: ParsedTimestamps
    zone: tzinfo
    groups: Ints  # instants are unique within a group
    has_value: Bools

    def localize_interval_starts(self) -> Floats:
        local_seconds = self.timestamps.seconds
        utc = self._convert_to_utc(local_seconds)
        if (
            not has_non_midnight_times(local_seconds) and np.isnan(utc).any()
        ):  # in some zones, a day starts at 01:00
            return np.where(np.isnan(utc), self._convert_to_utc(local_seconds + 3600), utc)
        return utc

    def localize_interval_ends(self, minutes: int | None) -> tuple[Floats, int | None]:
        """Return the interval starts, and the last interval's length in minutes.

        The hour before DST starts is labeled as ending at 02:00 by some operators, and at 03:00 by others.
        """
        local_seconds = self.timestamps.seconds
        lengths = _infer_interval_lengths(
            np.where(
                np.isnan(self.timestamps.offsets), local_seconds, local_seconds - self.timestamps.offsets
            ),
            self.groups,
            minutes,
        )
        last_length = float(lengths[np.nanargmax(local_seconds)])
        if last_length >= 28 * DAY:
            months = pd.to_datetime(local_seconds - 1, unit="s").to_period("M") - (
                round(last_length / (30.4 * DAY)) - 1
            )
            return self._convert_to_utc(convert_to_seconds(months.start_time)), None
        starts = self._convert_to_utc(local_seconds - lengths)
        if last_length < DAY:
            starts = self._select_best_candidate(starts, self._convert_to_utc(local_seconds) - lengths)
        return starts, int(last_length // 60) or None

    def localize_periods(self, periods: DayPeriods) -> Floats:
        midnights = self.timestamps.seconds
        is_within_day = (periods.starts >= 0) & (periods.starts < DAY)
        by_start, by_end = (
            np.where(is_within_day, self._convert_to_utc(midnights + periods.starts + shift) - shift, np.nan)
            for shift in (0, periods.length)
        )
        begin, end = (
            np.fmin(*_localize_both_folds(midnights + days, self.zone, "shift_forward")) for days in (0, DAY)
        )
        elapsed = np.where(
            (periods.starts >= 0) & (begin + periods.starts < end), begin + periods.starts, np.nan
        )
        return self._select_best_candidate(
            *([by_start, elapsed] if periods.follows_clock else [elapsed, by_start]), by_end
        )

    def _select_best_candidate(self, *candidates: Floats) -> Floats:
        """Select, for each day, the candidate with the fewest nonexistent or duplicate times.

        Ties go to the candidate with the fewest in the whole file, and then to the first.
        """
        if all(np.array_equal(candidates[0], other, equal_nan=True) for other in candidates[1:]):
            return candidates[0]
        days = pd.factorize(self.timestamps.seconds // DAY, use_na_sentinel=False)[0]
        error_counts = np.array([np.bincount(days, self._find_invalid_times(utc)) for utc in candidates])
        total_error_counts = error_counts.sum(axis=1, keepdims=True)
        best = (error_counts + total_error_counts / (total_error_counts.max() + 1)).argmin(axis=0)
        return np.asarray(np.choose(best[days], candidates))

    def _find_invalid_times(self, utc: Floats) -> Bools:
        rows = pd.DataFrame({"group": self.groups, "utc": np.where(self.has_value, utc, np.nan)})
        return np.asarray(self.has_value & (rows.duplicated() | np.isnan(utc)))

    def _convert_to_utc(self, local_seconds: Floats) -> Floats:
        has_offset = np.isfinite(self.timestamps.offsets)
        if has_offset.all():
            return local_seconds - self.timestamps.offsets if self.timestamps.offsets.any() else local_seconds
        if self.zone is UTC and not has_offset.any():
            return local_seconds
        utc, later = _localize_both_folds(local_seconds, self.zone)
        if len(ambiguous_rows := np.flatnonzero(later > utc)):
            repeats = ambiguous_rows[self._find_second_occurrences(local_seconds, ambiguous_rows)]
            utc[repeats] = later[repeats]
        return np.where(has_offset, local_seconds - self.timestamps.offsets, utc) if has_offset.any() else utc

    def _find_second_occurrences(self, local_seconds: Floats, ambiguous_rows: Ints) -> Bools:
        """Return which `ambiguous_rows` belong to the second occurrence of the repeated hour."""
        is_dst_flagged = np.broadcast_to(self.timestamps.is_dst_flagged, local_seconds.shape)
        if is_dst_flagged[
            ambiguous_rows
        ].any():  # a flag means DST if other hours have it too, and otherwise the repeated hour
            return np.asarray(
                is_dst_flagged[ambiguous_rows]
                != np.delete(is_dst_flagged & self.has_value, ambiguous_rows).any()
            )
        steps = (
            np.diff(local_seconds)[np.diff(self.groups) == 0]
            if np.any(np.diff(self.groups) == 0)
            else np.diff(local_seconds)
        )
        is_descending = np.sum(steps < 0) > 5 * np.sum(steps > 0) + 1
        equal_times = pd.Series(ambiguous_rows).groupby(
            [self.groups[ambiguous_rows], local_seconds[ambiguous_rows]]
        )
        return np.asarray(equal_times.cumcount(ascending=not is_descending) % 2 == 1)


def _localize_both_folds(
    local_seconds: Floats, zone: tzinfo, nonexistent: str = "NaT"
) -> tuple[Floats, Floats]:
    """Return the earliest and the latest UTC instant of each local time."""
    if (fixed_offset := zone.utcoffset(None)) is not None:
        return (utc := local_seconds - fixed_offset.total_seconds()), utc
    codes, quarters = pd.factorize(local_seconds // QUARTER_HOUR_SECONDS * QUARTER_HOUR_SECONDS)
    local = pd.DatetimeIndex(quarters.astype("datetime64[s]"))
    dst_shifts, other = (
        convert_to_seconds(local.tz_localize(zone, np.full(len(local), is_dst), nonexistent).tz_convert(None))
        - quarters
        for is_dst in (True, False)
    )
    return local_seconds + np.append(np.minimum(dst_shifts, other), np.nan)[codes], local_seconds + np.append(
        np.maximum(dst_shifts, other), np.nan
    )[codes]


def _infer_interval_lengths(ends: Floats, groups: Ints, minutes: int | None) -> Floats:
    """Return each row's interval in seconds, from the regular spacing nearby: a series may change step."""
    rows = pd.DataFrame({"group": groups, "end": ends})
    equal_times = rows.groupby(["group", "end"], dropna=False)
    ordered = equal_times.size().index.to_frame(index=False)
    spacings = ordered.groupby("group")["end"].diff()
    runs = (spacings != spacings.shift()).cumsum()
    regular_spacings = spacings.where(runs.map(runs.value_counts()) >= MIN_REGULAR_RUN_LENGTH)
    lengths = regular_spacings.groupby(ordered["group"]).ffill().groupby(ordered["group"]).bfill()
    shortest = np.fmin(spacings.min(), 60 * minutes if minutes else np.nan)
    if np.isnan(shortest):
        raise DataError(
            "a single end time does not determine the interval length; give --interval in minutes"
        )
    return np.asarray(lengths.fillna(shortest).take(equal_times.ngroup()))
