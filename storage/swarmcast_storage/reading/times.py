"""Combine the date, time-of-day and zone columns into each value's local time."""

import re
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.cell_types import CellType
from swarmcast_storage.reading.cells import (
    Cells,
    Floats,
    encode_distinct,
    find_column,
    format_names,
    match_cells,
    sample_cells,
)
from swarmcast_storage.reading.clocks import DST_FLAGS, HOUR, parse_utc_offset
from swarmcast_storage.reading.dates import DAY, combine_date_parts, has_non_midnight_times
from swarmcast_storage.reading.numbers import parse_unformatted_numbers
from swarmcast_storage.reading.periods import DayPeriods, parse_periods, select_wide_period_columns
from swarmcast_storage.reading.time_columns import select_clock_columns, select_date_columns
from swarmcast_storage.reading.timestamps import ParsedTimestamps, parse_timestamps
from swarmcast_storage.zones import parse_timezone

SYNTHETIC_START_TIME = 946_684_800  # 1 January 2000


@dataclass(frozen=True)
class RowTimes:
    """A timestamp per row or, with a row per day, per cell of `period_columns` in row-major order."""

    timestamps: ParsedTimestamps
    columns: list[str]
    is_interval_end: bool = False
    periods: DayPeriods | None = None  # if set, `timestamps` holds each period's midnight
    period_columns: tuple[str, ...] = ()
    zone_column: str | None = None  # the column of zones or daylight-saving flags
    zone: str | None = None  # the zone that the file declares

    @property
    def timestamps_per_row(self) -> int:
        """The number of timestamps in each row."""
        return len(self.period_columns) or 1


def parse_row_times(cells: Cells, cell_types: dict[str, CellType], options: ReadOptions) -> RowTimes:
    zone = parse_timezone(options.timezone)
    explicit_columns = [find_column(name, cells.names) for name in options.time]
    dates = select_date_columns(
        cells, {name: cell_types[name] for name in explicit_columns or cell_types}, options
    )
    if not dates:
        return _build_synthetic_times(cells, cell_types)
    timestamps = _parse_date_columns(cells, dates, options)
    other_columns = {name: cell_type for name, cell_type in cell_types.items() if name not in dates}
    clocks, period_columns = (
        [name for name in explicit_columns if name in other_columns and cell_types[name] != CellType.DATE],
        tuple[str, ...](),
    )
    if not has_non_midnight_times(timestamps.seconds) and not timestamps.has_hour_24 and not clocks:
        period_columns = select_wide_period_columns(cells, other_columns, date_column=dates[-1])
        clocks = (
            []
            if period_columns or explicit_columns
            else select_clock_columns(cells, other_columns, dates, timestamps.seconds)
        )
    times = _apply_zone_columns(
        RowTimes(timestamps, dates + clocks, period_columns=period_columns), cells, other_columns, zone
    )
    if clocks or period_columns or has_non_midnight_times(timestamps.seconds):
        times = _apply_declared_timezone(times, cells)
    has_end_header = bool(header_patterns.END.select_matching((clocks or dates)[:1]))
    if clocks or period_columns:
        interval_side = options.stamps or (
            "end" if has_end_header or header_patterns.END.select_matching(period_columns) else None
        )
        return _add_time_of_day(times, cells, clocks, options.model_copy(update={"stamps": interval_side}))
    has_end_evidence = timestamps.has_hour_24 or (
        has_end_header and has_non_midnight_times(timestamps.seconds)
    )
    is_interval_end = options.stamps == "end" if options.stamps else has_end_evidence
    return replace(times, is_interval_end=bool(is_interval_end and not timestamps.is_range))


def _parse_date_columns(cells: Cells, names: list[str], options: ReadOptions) -> ParsedTimestamps:
    if len(names) == 1:
        return parse_timestamps(cells[names[0]], options.dates, parse_timezone(options.timezone))
    year, month, *day = (parse_unformatted_numbers(cells[name]) for name in names)
    if np.isnan(month).all():
        named = pa.chunked_array([[f"{cell} 2000" for cell in cells[names[1]].to_pylist()]])
        month = pd.to_datetime(
            parse_timestamps(named, None, parse_timezone(None)).seconds, unit="s"
        ).month.to_numpy(float)
    return ParsedTimestamps.from_seconds(combine_date_parts(year, month, day[0] if day else np.ones(1)))


def _build_synthetic_times(cells: Cells, cell_types: dict[str, CellType]) -> RowTimes:
    if list(cell_types.values()) != [CellType.NUMBER]:
        raise DataError(
            f"no column holds dates; name the time column with --time, among {format_names(cells.names)}"
        )
    cells.notes.append("there are no dates, so each row is taken as one day, from 2000-01-01")
    return RowTimes(
        ParsedTimestamps.from_seconds(
            SYNTHETIC_START_TIME + DAY * (cells.lines - cells.lines[0]).astype(float)
        ),
        [],
    )


def _apply_declared_timezone(times: RowTimes, cells: Cells) -> RowTimes:
    """Use the zone declared above the table, unless the time columns have a zone or offsets."""
    if not cells.declared_timezone or times.zone or np.isfinite(times.timestamps.offsets).any():
        return times
    cells.notes.append(
        f"times are read in {cells.declared_timezone}, which the file declares above its table"
    )
    return replace(times, zone=cells.declared_timezone)


def _apply_zone_columns(
    times: RowTimes, cells: Cells, cell_types: dict[str, CellType], zone: tzinfo
) -> RowTimes:
    """Apply the zone in a time column's header, or a column of zones or DST flags."""
    if named := times.timestamps.zone or next(
        filter(None, map(header_patterns.extract_timezone, times.columns)), None
    ):
        return replace(times, zone=named)
    texts = [
        name
        for name, cell_type in cell_types.items()
        if cell_type == CellType.TEXT and name not in times.columns
    ]
    abbreviation_columns = [
        name
        for name in texts
        if match_cells(sample_cells(cells[name]), r"[ecmp][sd]t|[cew]es?t|mes?z|gmt|bst").all()
    ]
    zone_columns = [
        name for name in header_patterns.ZONE_OR_DST.select_matching(cell_types) if name not in times.columns
    ] + abbreviation_columns
    if not zone_columns or np.isfinite(times.timestamps.offsets).any():
        return replace(times, zone_column=zone_columns[0] if zone_columns else None)
    values, codes = encode_distinct(cells[zone_columns[0]].cast(pa.string()))
    words = [word or "" for word in values.to_pylist()]
    if len(words) == 1 and re.fullmatch(r"[A-Z]\w+/[\w/+-]+|[CEW]ET", words[0]):
        return replace(
            times, zone_column=zone_columns[0], zone=header_patterns.extract_timezone(words[0]) or words[0]
        )
    if "offset" in zone_columns[0].lower():
        words = [re.sub(r"^(?=\d)", "+", word) for word in words]
    offsets = np.array([parse_utc_offset(word.lower(), zone) for word in words])
    is_dst_flagged = np.array([word.lower() in DST_FLAGS for word in words])
    return replace(
        times,
        zone_column=zone_columns[0],
        timestamps=replace(times.timestamps, offsets=offsets[codes], is_dst_flagged=is_dst_flagged[codes]),
    )


def _add_time_of_day(times: RowTimes, cells: Cells, names: list[str], options: ReadOptions) -> RowTimes:
    days = times.timestamps
    if np.isnan(days.seconds).mean() > 0.5:  # merged cells: only the first row has the date
        is_blank = np.asarray(cells[times.columns[0]].is_null())
        days = replace(
            days, seconds=days.seconds[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(is_blank))))]
        )
    if times.period_columns:
        days = days.take(np.repeat(np.arange(len(cells)), len(times.period_columns)))
    clocks, periods = parse_periods(
        cells, names or list(times.period_columns), days.seconds, bool(times.period_columns), options
    )
    seconds = clocks.seconds if periods else _shift_closing_midnights(days.seconds, clocks.seconds)
    timestamps = replace(
        days,
        seconds=days.seconds // DAY * DAY + (seconds * 0 if periods else seconds),
        offsets=np.where(np.isnan(clocks.offsets) & (not periods), days.offsets, clocks.offsets),
        is_dst_flagged=days.is_dst_flagged | clocks.is_dst_flagged,
    )
    has_end_evidence = DAY in seconds and 0 not in seconds
    is_interval_end = options.stamps == "end" if options.stamps else has_end_evidence
    return replace(
        times,
        timestamps=timestamps,
        periods=periods,
        is_interval_end=is_interval_end and not periods and not clocks.is_range,
    )


def _shift_closing_midnights(days: Floats, clocks: Floats) -> Floats:
    """Replace 00:00 by 24:00 if each day's rows run from 01:00 to 23:00 and then 00:00."""
    midnights = np.flatnonzero(clocks == 0)
    if not len(midnights) or midnights[0] == 0 or np.mean(np.diff(clocks) > 0) < 0.8:
        return clocks
    ends_day = (days[midnights - 1] == days[midnights]) & (clocks[midnights - 1] >= 22 * HOUR)
    return np.where(clocks == 0, DAY, clocks) if ends_day.all() else clocks
