"""Parse times of day that are separate from the date: in their own column, or in column headers."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.cell_types import CellType
from swarmcast_storage.reading.cells import Cells, Floats, format_names
from swarmcast_storage.reading.clocks import HOUR
from swarmcast_storage.reading.dates import DAY
from swarmcast_storage.reading.numbers import parse_unformatted_numbers
from swarmcast_storage.reading.timestamps import ParsedTimestamps, is_mostly_numeric, parse_clock_column
from swarmcast_storage.zones import parse_timezone

PERIODS_PER_DAY = (24, 48, 96, 144, 288)


@dataclass(frozen=True)
class DayPeriods:
    """Numbered periods of a day. On DST transition days, numbers follow either the clock or elapsed time."""

    starts: Floats  # seconds after midnight
    length: int
    first_number: int  # the number of a day's first period: 0 or 1
    follows_clock: bool  # the default where the file is ambiguous


def select_wide_period_columns(
    cells: Cells, cell_types: dict[str, CellType], date_column: str
) -> tuple[str, ...]:
    """Return the columns that are the periods of a day, if the table has a row per day."""
    numbers = [name for name, cell_type in cell_types.items() if cell_type == CellType.NUMBER]
    if not cells.has_header:
        later = tuple(name for name in numbers if name in cells.names[cells.names.index(date_column) :])
        return later if _match_periods_per_day(len(later)) else ()
    names = header_patterns.PERIOD_PREFIX.select_matching(numbers)
    if len(names) < 6:
        return ()
    clocks = _parse_header_clocks(names)
    readable = np.isfinite(clocks.seconds)
    is_day = not clocks.is_numbered or (
        _match_periods_per_day(int(readable.sum())) and np.nanmin(clocks.seconds) <= 100
    )
    period_names = tuple(name for name, is_readable in zip(names, readable, strict=True) if is_readable)
    return period_names if is_day and len(period_names) >= 6 else ()


def parse_periods(
    cells: Cells, names: list[str], days: Floats, is_day_per_row: bool, options: ReadOptions
) -> tuple[ParsedTimestamps, DayPeriods | None]:
    """Return the time of day, or the period, for each item of `days`."""
    if is_day_per_row:
        clocks = _parse_header_clocks(names) if cells.has_header else _build_period_numbers(len(names))
        clocks = clocks.take(np.tile(np.arange(len(names)), len(cells)))
    else:
        clocks = _parse_time_of_day(cells[names[0]], options)
    numbers, is_hourly = clocks.seconds, not is_day_per_row and header_patterns.HOUR(names[0])
    if not clocks.is_numbered or np.isnan(numbers + days).all():
        return replace(clocks, is_numbered=False), None
    if not is_day_per_row and len(names) > 1:
        return _combine_hours_and_intervals(
            clocks, parse_unformatted_numbers(cells[names[1]]), names[1], options
        )
    length = _infer_period_length(numbers, days, is_hourly, names, options.interval)
    first_number = _infer_first_number(numbers, DAY // length, is_hourly, options.stamps)
    if not first_number and options.stamps == "end":
        return replace(clocks, seconds=numbers * length), None
    return clocks, DayPeriods(
        (numbers - first_number) * length, length, first_number, follows_clock=is_hourly or is_day_per_row
    )


def _build_period_numbers(count: int) -> ParsedTimestamps:
    return replace(ParsedTimestamps.from_seconds(np.arange(1.0, count + 1)), is_numbered=True)


def _parse_header_clocks(names: list[str]) -> ParsedTimestamps:
    stripped_names = [re.sub(r" \(column \d+\)$| ?[\[(][^\])]*[\])]$", "", name) for name in names]
    return _parse_time_of_day(pa.chunked_array([stripped_names]), ReadOptions())


def _parse_time_of_day(column: pa.ChunkedArray, options: ReadOptions) -> ParsedTimestamps:
    """Parse times of day, including numeric ones: 1330, 13.5, or a spreadsheet's fraction of a day."""
    if is_mostly_numeric(column):
        numbers = parse_unformatted_numbers(column)
        hours, minutes = np.divmod(numbers, 100)
        if np.nanmean(numbers > 300) > 0.3 and np.nanmax(minutes) < 60:
            return ParsedTimestamps.from_seconds(
                np.where(numbers <= 2400, hours * HOUR + minutes * 60, np.nan)
            )
        fractions = np.rint(numbers % 1 * 100)
        if np.nansum(fractions) and np.nanmax(numbers) <= 1:
            return ParsedTimestamps.from_seconds(np.rint(numbers * DAY / 60) * 60)
        if np.nansum(fractions) and np.nanmax(numbers) <= 24:  # 13.5 and 13.75, or 13.30 and 13.45
            in_minutes = not np.nansum(fractions % 5) and np.nansum(fractions % 25)
            return ParsedTimestamps.from_seconds(
                numbers // 1 * HOUR + fractions * 60 if in_minutes else numbers * HOUR
            )
    return parse_clock_column(column, parse_timezone(options.timezone))


def _match_periods_per_day(count: float) -> int | None:
    """Return the standard periods per day for which `count` is a day of 23 to 25 hours, or None."""
    return next(
        (
            standard_count
            for standard_count in PERIODS_PER_DAY
            if 24 * abs(count - standard_count) <= standard_count
        ),
        None,
    )


def _infer_period_length(
    numbers: Floats, days: Floats, is_hourly: bool, names: list[str], minutes: int | None
) -> int:
    counts = pd.Series(numbers + (0 in numbers)).groupby(days).max().dropna()
    typical_count = counts.quantile(0.75, interpolation="higher")
    if sum((counts == standard_count).sum() > 2 for standard_count in PERIODS_PER_DAY) > 1:
        raise DataError(
            f"the days differ in their count of periods in {format_names(names, 2)}; give a file for each"
        )
    if minutes and typical_count * minutes <= 25 * 60:
        return minutes * 60
    if count := 24 if is_hourly and typical_count <= 25 else _match_periods_per_day(typical_count):
        return DAY // count
    raise DataError(
        f"no day in {format_names(names, 2)} is complete, so give a period's minutes with --interval"
    )


def _infer_first_number(numbers: Floats, count: int, is_hourly: bool, stamps: str | None) -> int:
    """Return the number of a day's first period, 0 or 1. Periods numbered from 1 are labeled by their end."""
    if 0 in numbers:
        return 0
    if count in numbers or stamps == "end" or (not stamps and (1 in numbers or not is_hourly)):
        return 1
    if not stamps:
        raise DataError(
            "the hours may count from 0 or from 1; give --stamps start for 0, or --stamps end for 1"
        )
    return 0


def _combine_hours_and_intervals(
    hours: ParsedTimestamps, parts: Floats, name: str, options: ReadOptions
) -> tuple[ParsedTimestamps, DayPeriods | None]:
    """Combine hour numbers with `parts`, which are minutes or interval numbers within the hour."""
    if header_patterns.MINUTE(name) or np.nanmax(parts) > 12:
        from_one = (
            24 in hours.seconds and 0 not in hours.seconds and np.nanmax(parts[hours.seconds == 24]) > 0
        )
        return replace(hours, seconds=(hours.seconds - from_one) * HOUR + parts * 60), None
    count = 60 // options.interval if options.interval else np.nanmax(parts)
    if count not in (1, 2, 4, 6, 12) or count < np.nanmax(parts):
        raise DataError(f"no hour in {name!r} is complete, so give an interval's minutes with --interval")
    first_number, length = _infer_first_number(hours.seconds, 24, True, options.stamps), HOUR // int(count)
    starts = (hours.seconds - first_number) * HOUR + np.maximum(parts - 1, 0) * length
    return hours, DayPeriods(starts, length, first_number, follows_clock=True)
