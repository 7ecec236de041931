"""Select the columns that hold each row's date and time of day."""

from datetime import UTC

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
    is_mostly_matching,
    match_cells,
    sample_cells,
)
from swarmcast_storage.reading.dates import DAY
from swarmcast_storage.reading.numbers import parse_unformatted_numbers
from swarmcast_storage.reading.timestamps import parse_clock_column, parse_serial_timestamps, parse_timestamps

MAX_INTERVALS_PER_HOUR = 12
MIN_EVENT_ROW_COUNT = 7


def select_date_columns(cells: Cells, cell_types: dict[str, CellType], options: ReadOptions) -> list[str]:
    """Return one date column, or the columns of year, month and optionally day."""
    issued = options.issued and find_column(options.issued, cells.names)
    date_columns = [
        name for name, cell_type in cell_types.items() if cell_type == CellType.DATE and name != issued
    ]
    candidates = [
        name
        for name in date_columns
        if not header_patterns.ISSUED(name) and not header_patterns.AUDIT_TIME(name)
    ]
    if candidates:
        bare_dates = [name for name in candidates if not _has_time_of_day(cells[name])][:1]
        periodic = [
            name
            for name in candidates
            if len(candidates) == 1 or not _is_event_time(cells, cell_types, name, bare_dates)
        ]
        return [
            min(
                periodic or candidates,
                key=lambda name: _rank_date_column(name, cells[name], options.stamps == "end"),
            )
        ]
    numbers = [
        name for name, cell_type in cell_types.items() if cell_type == CellType.NUMBER and name != issued
    ]
    year, month, day = (
        hint.select_matching(cell_types)[:1]
        for hint in (header_patterns.YEAR, header_patterns.MONTH, header_patterns.DAY)
    )
    if year and month:
        return year + month + day
    if (options.time or not cells.has_header) and (parts := _find_unnamed_date_parts(cells, numbers)):
        return parts
    serials = [
        name
        for name in numbers
        if header_patterns.TIME(name) and _is_serial_date_column(cells[name], require_regular_step=False)
    ]
    if not serials and len(cell_types) > 1:
        serials = [
            name for name in numbers[:2] if _is_serial_date_column(cells[name], require_regular_step=True)
        ]
    return (serials or date_columns or list(cell_types) * bool(options.time))[:1]


def _rank_date_column(name: str, column: pa.ChunkedArray, is_interval_end: bool) -> tuple[bool, ...]:
    """Return a sort key that prefers times to dates, the expected interval side, and UTC to local time."""
    text = sample_cells(column)
    is_absolute = (
        header_patterns.extract_timezone(name)
        or match_cells(text, r".*:\d\d(\.\d+)?(z|[+-]\d\d:?\d\d)").all()
    )
    return not _has_time_of_day(column), header_patterns.END(name) != is_interval_end, not is_absolute


def _find_unnamed_date_parts(cells: Cells, numbers: list[str]) -> list[str]:
    """Return three adjacent columns whose values are valid years, months and days, or an empty list."""
    ranges = [parse_unformatted_numbers(sample_cells(cells[name])) for name in numbers[:6]]
    for first in range(len(ranges) - 2):
        bounds = zip(ranges[first:], (1900, 1, 1), (2100, 12, 31), strict=False)
        if all(np.isin(part, np.arange(low, high + 1)).sum() > 0.9 * len(part) for part, low, high in bounds):
            return numbers[first : first + 3]
    return []


def _is_serial_date_column(column: pa.ChunkedArray, require_regular_step: bool) -> bool:
    """Return whether `column` holds serial dates. A load of 45,000 passes unless `require_regular_step`."""
    timestamps = parse_serial_timestamps(parse_unformatted_numbers(column[:5000]))
    if timestamps is None or np.isfinite(timestamps.seconds).mean() < 0.5:
        return False
    if (
        is_mostly_matching(column, r"(19|20)\d\d[01]\d[0-3]\d")
        and np.isfinite(timestamps.seconds).mean() > 0.95
    ):
        return True  # measurements are not all valid dates like 20240131 by chance
    steps = np.diff(pd.Series(timestamps.seconds).dropna().unique())
    sizes = np.where(np.abs(steps) >= 28 * DAY, np.rint(steps / (30.4 * DAY)), steps)
    return not require_regular_step or (len(steps) > 1 and np.mean(sizes == np.median(sizes)) > 0.75)


def _has_time_of_day(column: pa.ChunkedArray) -> bool:
    return bool(match_cells(sample_cells(column), r".*([ t](0?[1-9]|[12]\d):|\d:([1-5]|0[1-9])).*").any())


def _is_event_time(cells: Cells, cell_types: dict[str, CellType], name: str, date_columns: list[str]) -> bool:
    """Return whether column `name` holds when an event such as the peak occurred, and not the row's time.

    Either its header says so, or the table has a row per date and series while its time of day varies.
    """
    if header_patterns.EVENT(name):
        return True
    if (
        name in date_columns
        or not date_columns
        or header_patterns.TIMESTAMP(name)
        or len(cells) < MIN_EVENT_ROW_COUNT
    ):
        return False
    labels = [
        other
        for other, cell_type in cell_types.items()
        if cell_type == CellType.TEXT or header_patterns.IDENTIFIER(other)
    ]
    keys = pd.DataFrame({other: encode_distinct(cells[other])[1] for other in [*date_columns, *labels]})
    if keys.duplicated().any():
        return False
    try:
        times = (
            parse_timestamps(cells[name], None, UTC)
            if cell_types[name] == CellType.DATE
            else parse_clock_column(cells[name], UTC)
        )
    except DataError:  # ambiguous date order, which is reported if the column is selected
        return False
    groups = [keys[label] for label in labels] or np.zeros(len(cells))
    # A fixed time of day takes two values across a daylight-saving transition.
    return bool(pd.Series(times.seconds % DAY).groupby(groups).nunique().median() > 2)


def select_clock_columns(
    cells: Cells, cell_types: dict[str, CellType], date_columns: list[str], days: Floats
) -> list[str]:
    """Return the time-of-day columns: a clock time, a period, or an hour and its subdivision."""
    clock_columns = [name for name, cell_type in cell_types.items() if cell_type == CellType.CLOCK]
    if clock_columns := [
        name for name in clock_columns if not _is_event_time(cells, cell_types, name, date_columns)
    ]:
        return [min(clock_columns, key=header_patterns.END)]
    if len(days) > 2 and pd.Series(days).dropna().is_unique and not np.isnan(days).any():
        return []  # daily data, in which `hours` is a measurement
    numeric = [
        name
        for name in cell_types
        if not header_patterns.EVENT(name) and is_mostly_matching(cells[name], r"\D{0,9}\d[\d.,e-]*\D{0,4}")
    ]
    patterns = (header_patterns.HOUR, header_patterns.MINUTE, header_patterns.PERIOD, header_patterns.CLOCK)
    candidates = [name for name in numeric if any(pattern(name) for pattern in patterns)]
    # A time of day repeats from day to day, unlike a measurement with a similar header, such as `RegSP`.
    max_distinct_count = 2 * pd.Series(days).ffill().value_counts().max()
    candidates = [
        name for name in candidates if len(cells[name].unique()) <= max_distinct_count
    ] or candidates
    candidates.sort(key=lambda name: not _is_period_counter(cells[name]))
    hours, minutes, periods, times = (pattern.select_matching(candidates) for pattern in patterns)
    if not hours:
        return (periods or times or [name for name in numeric[:-1][:3] if _is_period_counter(cells[name])])[
            :1
        ]
    minutes, periods = (
        [
            name
            for name in names
            if name != hours[0] and _subdivides_hours(cells[name], cells[hours[0]], days)
        ][:1]
        for names in (minutes, periods)
    )
    if (
        periods
        and np.nanmax(parse_unformatted_numbers(cells[periods[0]]), initial=0) > MAX_INTERVALS_PER_HOUR
    ):
        return periods
    return hours[:1] + (minutes or periods)


def _subdivides_hours(column: pa.ChunkedArray, hour_column: pa.ChunkedArray, days: Floats) -> bool:
    """Return whether `column` can hold minutes or period numbers: integers that vary only within an hour."""
    numbers = pd.Series(parse_unformatted_numbers(column)).dropna()
    if (numbers % 1 > 0).any():
        return False
    hours = pd.DataFrame({"day": days, "hour": encode_distinct(hour_column)[1]})
    return numbers.nunique() <= 1 or bool(hours.duplicated().mean() > 0.25) or len(numbers) <= 2


def _is_period_counter(column: pa.ChunkedArray) -> bool:
    numbers = np.unique(pd.Series(parse_unformatted_numbers(column)).dropna())
    is_count = len(numbers) and numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1)
    return bool(is_count and any(abs(len(numbers) - count) <= count / 24 for count in (24, 48, 96, 288)))
