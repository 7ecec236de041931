"""Parse a time of day, a time range, or an hour or period number, with any zone or DST suffix."""

import math
import re
from datetime import datetime, tzinfo
from typing import NamedTuple

from swarmcast_storage.reading.cell_types import DASHES, DATE

HOUR = 3600
_ABBREVIATIONS_BY_OFFSET_HOURS = {
    -8: "pst", -7: "pdt mst", -6: "mdt cst", -5: "cdt est", -4: "edt ast", -3: "adt", 0: "z utc gmt wet",
    1: "bst west cet mez", 2: "cest mesz eet", 3: "eest msk", 8: "awst sgt", 9: "jst kst", 9.5: "acst",
    10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
}  # fmt: skip
_OFFSET_HOURS = {
    name: hours for hours, names in _ABBREVIATIONS_BY_OFFSET_HOURS.items() for name in names.split()
}
DST_FLAGS = ("dst", "b", "x", "*", "y", "yes", "true", "1", "summer")
_NEUTRAL_SUFFIXES = ("", "a", "n", "no", "false", "0", "h", "hr", "uhr", "时", "時", "点", "시")
_PREFIX = r"(?:[^\W\d]+[ _.#-]*){0,3}"
_TIME = (
    r"(?P<hour>\d\d?)[ab]?(?:[:h.时時](?P<minute>\d\d)分?(?:[:.](?P<second>\d\d(?:[.,]\d+)?)秒?)?)?"
    r" ?(?P<half>[ap](?=\.?m))?(?:\.?m\b\.?)?"
)
_COMPACT = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?(?P<half>)"
_RANGE_SEPARATOR = f" ?(?:[-{DASHES}~/]|to|bis|à) ?"
RANGE_END = rf"{_RANGE_SEPARATOR}(?:{DATE}).*$"
_ABBREVIATION = "|".join(_OFFSET_HOURS)
_SUFFIX = rf" ?\(?(?P<mark>(?:{_ABBREVIATION})? ?[+-]\d\d?(?::?\d\d)?|[^\W\d]*|\*)\)?"
_ZONE_SUFFIX = rf"(?: (?:{_ABBREVIATION})|\[.*\]| \([a-z ]+\))??"
_RANGE = re.compile(
    rf"{_PREFIX}{_TIME}(?: ?h)?{_SUFFIX}{_RANGE_SEPARATOR}(?P<end>\d\d?)[ab]?(?:[:h.]?\d\d){{0,2}} ?\D*"
)
_CLOCK_PATTERNS = [
    re.compile(rf"{_PREFIX}{time_pattern}{_SUFFIX}{_ZONE_SUFFIX}") for time_pattern in (_TIME, _COMPACT)
]
_NUMBER = re.compile(rf"{_PREFIX}(?P<number>\d{{1,3}})(?! ?[ap]m|.*-){_SUFFIX}")


class ClockTime(NamedTuple):
    """`value` is seconds since midnight, or the hour or period number if `is_numbered`. NaN if invalid."""

    value: float
    is_numbered: bool = False
    is_range: bool = False
    offset: float = math.nan  # seconds east of UTC
    is_dst_flagged: bool = False


def parse_clock_time(text: str, zone: tzinfo, after_date: bool = False) -> ClockTime:
    """Parse lower-case `text`. With `after_date`, `-05:00` is an offset; otherwise it ends a range."""
    if not after_date and (number := _NUMBER.fullmatch(text)):
        return _apply_suffix(ClockTime(int(number["number"]), is_numbered=True), number["mark"], zone)
    range_match = _RANGE.fullmatch(text)
    time_match = next(filter(None, (pattern.fullmatch(text) for pattern in _CLOCK_PATTERNS)), None)
    match = (
        (time_match or range_match)
        if after_date
        else range_match
        if range_match and not range_match["second"]
        else time_match or range_match
    )
    if not match:
        return _apply_suffix(ClockTime(0), text, zone) if after_date else ClockTime(math.nan)
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    seconds = hour * HOUR + minute * 60 + float((match["second"] or "0").replace(",", "."))
    clock = ClockTime(
        seconds if minute < 60 and seconds <= 24 * HOUR else math.nan, is_range=match is range_match
    )
    return _apply_suffix(clock, "b" if re.match(r"\d+b", text) else match["mark"], zone)


def _apply_suffix(clock: ClockTime, suffix: str, zone: tzinfo) -> ClockTime:
    offset = parse_utc_offset(suffix, zone)
    if math.isnan(offset) and suffix not in DST_FLAGS + _NEUTRAL_SUFFIXES:
        return ClockTime(math.nan)
    return clock._replace(offset=offset, is_dst_flagged=suffix in DST_FLAGS)


def parse_utc_offset(suffix: str, zone: tzinfo) -> float:
    """Return seconds east of UTC, or NaN. Abbreviations of `zone` take precedence: CST is also China's."""
    if match := re.fullmatch(rf"(?:{_ABBREVIATION})? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", suffix):
        return int(match[1] + "1") * (int(match[2]) * HOUR + int(match[3] or 0) * 60)
    for reference_time in (datetime(2020, month, 1, tzinfo=zone) for month in (1, 7)):
        if (
            suffix == str(reference_time.tzname()).lower()
            and (offset := reference_time.utcoffset()) is not None
        ):
            return offset.total_seconds()
    return _OFFSET_HOURS.get(suffix, math.nan) * HOUR
