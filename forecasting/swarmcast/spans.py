"""Durations as users write them. `1d` is a local calendar day and `24h` is 24 hours."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from typing import Any, Literal, Self

from dateutil.relativedelta import relativedelta
from pydantic_core import core_schema

HOUR = 3600
DAY = 86_400
YEAR = 31_556_952  # the mean Gregorian year
MIDNIGHT = time(0)
SpanUnit = Literal["s", "d", "mo"]

_SECONDS_PER_UNIT: dict[SpanUnit, int] = {"s": 1, "d": DAY, "mo": YEAR // 12}
# Suffixes, their unit and its multiplier. `str` uses the first suffix of a row.
_SUFFIXES: list[tuple[str, SpanUnit, int]] = [
    ("y yr year", "mo", 12),
    ("mo month", "mo", 1),
    ("w wk week", "d", 7),
    ("d day", "d", 1),
    ("h hr hour", "s", HOUR),
    ("min m minute", "s", 60),
    ("s sec second", "s", 1),
]
_MAX_SECONDS = 100 * 366 * DAY


@dataclass(frozen=True)
class Span:
    """A number of seconds, of local calendar days or of calendar months."""

    count: int
    unit: SpanUnit = "s"

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Convert a `timedelta`, or text such as `15min`. Raises `ValueError` for anything else."""
        if isinstance(value, cls):
            return value
        if isinstance(value, timedelta):
            return cls(int(value.total_seconds()))
        text = str(value).strip()
        if text == "0":
            return cls(0)
        # A capital M means months to pandas users and minutes to others, so it is rejected.
        match = re.fullmatch(r"([+-]?\d+)\s*([A-Za-z]+?)s?", text)
        for suffixes, unit, multiplier in _SUFFIXES:
            if match and match[2] != "M" and match[2].lower() in suffixes.split():
                span = cls(int(match[1]) * multiplier, unit)
                if abs(span.seconds) > _MAX_SECONDS:
                    raise ValueError(f"'{text}' exceeds the maximum duration of 100 years")
                return span
        raise ValueError(f"'{text}' is no length of time; use a duration such as 15min, 24h, 1d, 2w or 3mo")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        serializer = core_schema.to_string_ser_schema(when_used="unless-none")
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=serializer)

    def __str__(self) -> str:
        return next(
            f"{self.count // multiplier}{suffixes.split()[0]}"
            for suffixes, unit, multiplier in _SUFFIXES
            if unit == self.unit and not self.count % multiplier
        )

    def __mul__(self, factor: int) -> Span:
        return Span(self.count * factor, self.unit)

    @property
    def seconds(self) -> int:
        """The nominal duration: exact for seconds, and a mean for days and months."""
        return self.count * _SECONDS_PER_UNIT[self.unit]

    def add_to_timestamp(self, timestamp: int, zone: tzinfo, time_of_day: time = MIDNIGHT) -> int:
        """Add this duration to `timestamp`, in UTC seconds.

        Where a clock change skips the hour from midnight, 00:00 and 01:00 are one timestamp. Days and months
        are then counted from `time_of_day`, if that is in the skipped hour.
        """
        if self.unit == "s":
            return timestamp + self.count
        local_time = datetime.fromtimestamp(timestamp, zone)
        if (local_time.hour, time_of_day.hour) == (1, 0):
            nominal_time = datetime.combine(local_time.date(), time_of_day, zone)
            if nominal_time.timestamp() == timestamp:
                local_time = nominal_time
        delta = timedelta(days=self.count) if self.unit == "d" else relativedelta(months=self.count)
        return int((local_time + delta).timestamp())
