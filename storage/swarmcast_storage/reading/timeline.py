"""Compute and validate each value's UTC time: report invalid times, and reject those out of range."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from swarmcast_storage.errors import DataError, LimitError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import header_patterns, limits
from swarmcast_storage.reading.cells import Bools, Cells, Floats, Ints, sample_indices
from swarmcast_storage.reading.dates import DAY
from swarmcast_storage.reading.localization import TimestampLocalizer
from swarmcast_storage.reading.times import RowTimes
from swarmcast_storage.reading.timestamps import parse_timestamps
from swarmcast_storage.zones import format_utc_offset, parse_timezone


@dataclass(frozen=True)
class Timeline:
    utc: Floats  # NaN where there is no value, or no usable time
    inferred_options: dict[str, object]  # options that parse a later file identically


def build_timeline(
    cells: Cells, times: RowTimes, groups: Ints, has_value: Bools, options: ReadOptions
) -> Timeline:
    """Return the UTC start of each timestamp. `groups` and `has_value` have an item per timestamp."""
    local_seconds = times.timestamps.seconds
    if (is_unparsed := np.isnan(local_seconds)).any():
        is_present = np.repeat(cells[times.columns[0]].is_valid(), times.timestamps_per_row)
        _report_timestamps(cells, times, is_unparsed & (has_value | is_present), "{} is not a valid time")
        if is_unparsed[has_value].mean() > 0.5:
            raise DataError(
                f"most times cannot be read, as in {cells.issues[-1]}; name the columns with --time"
            )
    _check_years(cells, times)
    timezone = options.timezone or _infer_timezone(cells, times)
    localizer = TimestampLocalizer(
        times.timestamps, parse_timezone(_validate_timezone(times.zone) or timezone), groups, has_value
    )
    interval_side, interval = "end" if times.is_interval_end else "start", None
    if periods := times.periods:
        utc, interval_side, interval = (
            localizer.localize_periods(periods),
            ("start", "end")[periods.first_number],
            periods.length // 60,
        )
    elif times.is_interval_end:
        utc, interval = localizer.localize_interval_ends(options.interval)
    else:
        utc = localizer.localize_interval_starts()
        if (
            not options.stamps
            and not times.timestamps.is_range
            and _spans_whole_days_by_end_times(local_seconds)
        ):
            cells.notes.append(
                "the times run from one step after midnight to midnight, as interval ends do, but are read "
                "as interval starts; give --stamps end or --stamps start"
            )
    is_nonexistent = np.isnan(utc) & ~is_unparsed & has_value
    if is_nonexistent.any() and not timezone:
        location = cells.format_location(int(is_nonexistent.argmax()) // times.timestamps_per_row)
        raise DataError(
            f"{location} is after the end of its day; if that day has a DST transition, give --timezone"
        )
    _report_timestamps(
        cells, times, is_nonexistent, f"{{}} has a value for a time that does not exist in {timezone}"
    )
    utc = utc if has_value.all() else np.where(has_value, utc, np.nan)
    _check_grid(cells, times, utc)
    inferred_options = {
        "timezone": timezone,
        "stamps": interval_side,
        "interval": interval,
        "dates": times.timestamps.order or options.dates,
    }
    return Timeline(utc, dict(inferred_options))


def parse_issue_times(cells: Cells, name: str, options: ReadOptions) -> Floats:
    """Return each row's issue time from column `name`, with NaN for blank cells."""
    zone = parse_timezone(header_patterns.extract_timezone(name) or options.timezone)
    timestamps = parse_timestamps(cells[name], options.dates, zone)
    _check_years(cells, RowTimes(timestamps, [name]))
    utc = TimestampLocalizer(
        timestamps, zone, np.arange(len(cells)), np.ones(len(cells), bool)
    ).localize_interval_starts()
    if (is_unparsed := np.isnan(utc) & np.asarray(cells[name].is_valid())).any():
        row = int(is_unparsed.argmax())  # treating it as always known would leak into backtests
        raise DataError(
            f"{cells.format_location(row)}: {cells.quote_cells(row, [name])} in column {name!r} "
            "is not a valid issue time"
        )
    return utc


def _spans_whole_days_by_end_times(local_seconds: Floats) -> bool:
    """Return whether the first time is one step after a midnight, and the last is a later midnight."""
    first, last = np.nanmin(local_seconds), np.nanmax(local_seconds)
    if last % DAY or not first % DAY:
        return False
    return bool(local_seconds[local_seconds > first].min() - first == first % DAY < last - first)


def _validate_timezone(zone: str | None) -> str | None:
    return ReadOptions.parse({"timezone": zone}).timezone if zone else None


def _infer_timezone(cells: Cells, times: RowTimes) -> str | None:
    """Return the zone to use without --timezone: the file's declared zone, its constant offset, or UTC."""
    offsets = times.timestamps.offsets
    offsets = offsets[np.isfinite(times.timestamps.seconds)] if len(offsets) > 1 else offsets
    if times.zone or np.isnan(offsets).all():
        return _validate_timezone(times.zone)
    if np.isnan(offsets).any():
        raise DataError(
            "some times have an offset and others have none; give the zone of those with --timezone"
        )
    if offsets.min() < offsets.max():
        cells.notes.append("the offsets vary, so days are counted in UTC; give --timezone for local days")
    elif offset_minutes := int(offsets[0] // 60):
        return format_utc_offset(offset_minutes)
    return "UTC"


def _report_timestamps(cells: Cells, times: RowTimes, mask: Bools, message: str) -> None:
    cells.report_rows(np.unique(np.flatnonzero(mask) // times.timestamps_per_row), times.columns, message)


def _describe_timestamp(cells: Cells, times: RowTimes, timestamp_index: int) -> str:
    row = timestamp_index // times.timestamps_per_row
    return f"{cells.format_location(row)}: {cells.quote_cells(row, times.columns)}"


def _check_years(cells: Cells, times: RowTimes) -> None:
    first, stop = (
        datetime(year, 1, 1, tzinfo=UTC).timestamp()
        for year in (limits.VALID_YEARS.start, limits.VALID_YEARS.stop)
    )
    if (outside := (times.timestamps.seconds < first) | (times.timestamps.seconds >= stop)).any():
        raise LimitError(
            f"{_describe_timestamp(cells, times, int(outside.argmax()))} is outside the limit of the years "
            f"{limits.VALID_YEARS[0]} to {limits.VALID_YEARS[-1]}; correct or delete that row"
        )


def _check_grid(cells: Cells, times: RowTimes, utc: Floats) -> None:
    """Raise `LimitError` if a regular grid over `utc` would be too large, as after a mistyped year."""
    rows = np.concatenate([np.arange(min(len(utc), 50_000)), sample_indices(len(utc), 10_000)])
    instants = np.unique(np.append(utc[rows], [np.fmin.reduce(utc), np.fmax.reduce(utc)]))
    instants = instants[np.isfinite(instants)]
    if len(spacings := np.diff(instants)) < 2:
        return
    span = instants[-1] - instants[0]

    def describe_farthest_time() -> str:
        return _describe_timestamp(cells, times, int(np.nanargmax(np.abs(utc - np.median(instants)))))

    if span / np.quantile(spacings, 0.5, method="lower") > max(limits.MAX_GRID_STEP_COUNT, 10 * len(utc)):
        raise LimitError(
            f"{describe_farthest_time()} extends the time grid beyond the limit of "
            f"{limits.MAX_GRID_STEP_COUNT:,} steps; correct or delete that row"
        )
    if max(spacings[0], spacings[-1]) > max(300 * DAY, span / 2):
        cells.notes.append(f"{describe_farthest_time()} is far from all other times; check its year")
