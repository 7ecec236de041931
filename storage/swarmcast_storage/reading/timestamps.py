"""Parse a column of dates or times to local time, with any UTC offset or DST flag."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.reading.cell_types import DATE_AND_REST, normalize_text
from swarmcast_storage.reading.cells import (
    Bools,
    Floats,
    Ints,
    convert_to_floats,
    encode_distinct,
    is_mostly_matching,
    sample_cells,
)
from swarmcast_storage.reading.clocks import RANGE_END, ClockTime, parse_clock_time, parse_utc_offset
from swarmcast_storage.reading.dates import DAY, combine_date_parts, parse_dates
from swarmcast_storage.reading.numbers import parse_unformatted_numbers

EXCEL_EPOCH_SERIAL, MATLAB_EPOCH_SERIAL = 25_569, 719_529  # the serial numbers of 1 January 1970


@dataclass(frozen=True)
class ParsedTimestamps:
    """Arrays with an item per row. `offsets` and `is_dst_flagged` may have one item for all rows."""

    seconds: Floats  # local time since 1970, or since midnight; NaN if invalid
    offsets: Floats  # seconds east of UTC; NaN where none is written
    is_dst_flagged: Bools  # flagged as DST, or as the repeated hour
    is_range: bool = False
    is_numbered: bool = False  # `seconds` holds the numbers of hours or periods
    has_hour_24: bool = False  # a day ends at 24:00, and none starts at 00:00
    order: str | None = None
    zone: str | None = None  # of a column of typed timestamps

    @classmethod
    def from_seconds(cls, seconds: Floats, offset: float = np.nan) -> ParsedTimestamps:
        return cls(np.rint(seconds), np.array([offset]), np.array([False]))

    def take(self, rows: Ints) -> ParsedTimestamps:
        offsets = self.offsets[rows] if len(self.offsets) > 1 else self.offsets
        is_dst_flagged = self.is_dst_flagged[rows] if len(self.is_dst_flagged) > 1 else self.is_dst_flagged
        return replace(self, seconds=self.seconds[rows], offsets=offsets, is_dst_flagged=is_dst_flagged)


def parse_timestamps(column: pa.ChunkedArray, order: str | None, zone: tzinfo) -> ParsedTimestamps:
    if pa.types.is_timestamp(column.type):
        return replace(_convert_typed_timestamps(column), zone=column.type.tz)
    if is_mostly_numeric(column):
        return parse_serial_timestamps(parse_unformatted_numbers(column)) or _parse_text_timestamps(
            column.cast(pa.string()), order, zone
        )
    return _parse_iso_timestamps(column, zone) or _parse_text_timestamps(column, order, zone)


def is_mostly_numeric(column: pa.ChunkedArray) -> bool:
    return is_mostly_matching(column, r"\d+([.,]\d+)?(e[-+]?\d+)?")


def parse_serial_timestamps(numbers: Floats) -> ParsedTimestamps | None:
    """Parse numeric timestamps, inferring the format from their magnitude. Return None if none fits."""
    median = float(np.nanmedian(numbers)) if np.isfinite(numbers).any() else 0
    if 1900 <= median < 2100:  # 2024, or 2024.01
        months = np.rint(numbers % 1 * 100)
        return ParsedTimestamps.from_seconds(
            combine_date_parts(numbers // 1, months if months.any() else months + 1, np.ones(1))
        )
    for serial, first, last in (
        (EXCEL_EPOCH_SERIAL, 20_000, 70_000),
        (MATLAB_EPOCH_SERIAL, 710_000, 770_000),
    ):
        if first <= median < last:
            return ParsedTimestamps.from_seconds((numbers - serial) * DAY)
    for digits in (6, 8, 10, 12, 14):  # from 202401 to 20240131235959
        if 1950 <= median / 10 ** (digits - 4) < 2100:
            date, clock = np.divmod(
                (numbers if digits > 6 else numbers * 100 + 1) * 10.0 ** (14 - max(8, digits)), 1e6
            )
            days = combine_date_parts(date // 10_000, date // 100 % 100, date % 100)
            seconds = clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
            if np.isfinite(days).mean() > 0.5:
                return replace(
                    ParsedTimestamps.from_seconds(days + np.where(seconds <= DAY, seconds, np.nan)),
                    has_hour_24=_has_hour_24(seconds),
                )
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 <= median / per_second < 4e9:
            return ParsedTimestamps.from_seconds(numbers / per_second, offset=0)
    return None


def _has_hour_24(clocks: Floats) -> bool:
    return DAY in clocks and 0 not in clocks


def _convert_typed_timestamps(column: pa.ChunkedArray) -> ParsedTimestamps:
    seconds = convert_to_floats(column.cast(pa.int64()))
    if column.type.unit != "s":
        np.rint(seconds / {"ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit], out=seconds)
    if column.type.tz in (None, "UTC"):
        return ParsedTimestamps(seconds, np.array([0.0 if column.type.tz else np.nan]), np.array([False]))
    local = _convert_typed_timestamps(pc.local_timestamp(column)).seconds
    return ParsedTimestamps(local, local - seconds, np.array([False]))


def _parse_iso_timestamps(column: pa.ChunkedArray, zone: tzinfo) -> ParsedTimestamps | None:
    """Fast path: parse a column that is entirely ISO 8601, or return None."""
    first = (sample_cells(column, 1).to_pylist() or [""])[0]
    with suppress(pa.ArrowInvalid):
        if not re.search(r":\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$", first):
            return _convert_typed_timestamps(column.cast(pa.timestamp("us")))
        utc = _convert_typed_timestamps(
            column.cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us"))
        ).seconds
        suffixes, codes = encode_distinct(pc.utf8_slice_codeunits(column, -6))
        marks = [re.sub(r".*z$", "z", (suffix or "").lower()) for suffix in suffixes.to_pylist()]
        offsets = np.array([parse_utc_offset(mark, zone) for mark in marks])[codes]
        if np.array_equal(np.isnan(offsets), np.isnan(utc)):
            return ParsedTimestamps(utc + offsets, offsets, np.array([False]))
    return None


def _parse_text_timestamps(column: pa.ChunkedArray, order: str | None, zone: tzinfo) -> ParsedTimestamps:
    """Split each cell into date and time of day, and parse each distinct part once."""
    text, codes = encode_distinct(column)
    parts = pc.extract_regex(normalize_text(text), DATE_AND_REST)
    dates, date_codes = encode_distinct(pc.struct_field(parts, "date"))
    rest = pc.fill_null(pc.struct_field(parts, "rest"), "")
    start = pc.replace_substring_regex(rest, RANGE_END, "")
    clocks = parse_clock_column(pa.chunked_array([pc.utf8_ltrim(start, " t,_:-")]), zone, after_date=True)
    days, order = parse_dates(dates, order)
    is_range = clocks.is_range or np.mean(pc.not_equal(start, rest)) > 0.5
    return replace(clocks, seconds=days[date_codes] + clocks.seconds, is_range=is_range, order=order).take(
        codes
    )


def parse_clock_column(column: pa.ChunkedArray, zone: tzinfo, after_date: bool = False) -> ParsedTimestamps:
    """Parse `column` as times of day or as period numbers, whichever fits most cells."""
    text, codes = encode_distinct(column.cast(pa.string()))
    # A time with no date is stored by spreadsheets on their day zero, and 24:00 on day one.
    text = pc.replace_substring_regex(
        normalize_text(text), r"^1(?:899-12-31|900-01-01)(?: 00:00:00)?$", "24:00"
    )
    text = pc.replace_substring_regex(text, r"^1(?:899|900|970)-\S+ ", "")
    texts = [cell or "" for cell in text.to_pylist()]
    clocks = [parse_clock_time(cell, zone, after_date) for cell in texts]
    if after_date:
        clocks = _resolve_hour_ranges(texts, clocks, zone)
    values, is_numbered, ranges, offsets, is_dst_flagged = (
        np.array(clocks, float).reshape(-1, len(ClockTime._fields)).T
    )
    by_number = is_numbered[codes].sum() > np.isfinite(values[codes]).sum() / 2
    values = np.where(is_numbered == by_number, np.rint(values), np.nan)
    parsed = ParsedTimestamps(
        values, offsets, is_dst_flagged > 0, ranges[codes].mean() > 0.5, by_number, _has_hour_24(values)
    )
    return parsed.take(codes)


def _resolve_hour_ranges(texts: list[str], clocks: list[ClockTime], zone: tzinfo) -> list[ClockTime]:
    """Parse `04:00-05:00` as a range, not an offset, if the suffix is 1 to 4 hours later in most cells."""
    ranges = [parse_clock_time(cell, zone) for cell in texts]
    pairs = [
        (range_clock.value, -clock.offset)
        for range_clock, clock in zip(ranges, clocks, strict=True)
        if range_clock.is_range
    ]
    lengths = pd.Series([(end - start) % DAY for start, end in pairs if np.isfinite(end)])
    if len(lengths) and lengths.between(1, 4 * 3600).mean() > 0.8:
        return [
            range_clock if range_clock.is_range else clock
            for range_clock, clock in zip(ranges, clocks, strict=True)
        ]
    return clocks
