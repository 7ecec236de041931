"""Extract the time zone that the rows above a table's header declare."""

import re
from collections.abc import Iterator
from contextlib import suppress

from swarmcast_storage.errors import SettingsError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.cells import normalize_words
from swarmcast_storage.zones import format_utc_offset

_OFFSET_KEY = re.compile(r"(?:utc|gmt|time ?zone) offset(?: (?P<unit>seconds|minutes|hours))?")
_ZONE_KEY = re.compile(r"time ?zone|tz|zeitzone|fuseau horaire|zona horaria|时区|タイムゾーン")
_ZONE_SENTENCE = re.compile(r"\btime(?:s|stamps)\b[a-z ]* in \(?([\w/+:-]+)", re.IGNORECASE)
_MINUTES_PER_UNIT = {"seconds": 1 / 60, "minutes": 1, "hours": 60, None: 60}


def find_declared_timezone(rows: list[list[str]]) -> str | None:
    """Return the zone that the preamble `rows` declare, or None if they declare none or several.

    An offset takes precedence over a zone name: Open-Meteo writes both, and applies the offset all year.
    """
    from_offsets, from_names = set(), set()
    for key, value in _iter_key_values(rows):
        if match := _OFFSET_KEY.fullmatch(normalize_words(key)):
            from_offsets.add(_parse_offset(value, match["unit"]))
        elif _ZONE_KEY.fullmatch(normalize_words(key)):
            from_names.add(_parse_zone_name(value))
    zones = (from_offsets - {None}) or (from_names - {None})
    return zones.pop() if len(zones) == 1 else None


def _iter_key_values(rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """Yield candidate pairs: `key: value` in one cell, and each cell with those beside or below it."""
    for row_index, row in enumerate(rows):
        is_pair = sum(map(bool, row)) == 2
        for column_index, cell in enumerate(row):
            if sentence := _ZONE_SENTENCE.search(cell):
                yield "timezone", sentence[1]
            key, *values = re.split(r"[:=]", cell, maxsplit=1)
            if not any(values) and is_pair:
                values = row[column_index + 1 : column_index + 2]
            elif not any(values) and (
                _OFFSET_KEY.match(normalize_words(key)) or _ZONE_KEY.match(normalize_words(key))
            ):
                values = [lower_row[column_index] for lower_row in rows[row_index + 1 :]]
            yield from ((key, value.strip()) for value in values if value)


def _parse_offset(text: str, unit: str | None) -> str | None:
    if not re.fullmatch(r"[+-]?\d{1,5}(\.\d+)?" if unit else r"[+-]?\d\d?(\.\d+)?", text):
        return _parse_zone_name(text)
    minutes = round(float(text) * _MINUTES_PER_UNIT[unit])
    return _parse_zone_name(format_utc_offset(minutes) if minutes else "UTC")


def _parse_zone_name(text: str) -> str | None:
    for name in (text, header_patterns.extract_timezone(text)):
        with suppress(SettingsError):
            if name:
                return ReadOptions.parse({"timezone": name}).timezone
    return None
