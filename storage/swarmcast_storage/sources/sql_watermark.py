"""Conversion between datetimes and the values of a SQL watermark column."""

import math
import numbers
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from swarmcast_storage.errors import DataError

MIN_EPOCH_SECONDS = (
    10**8
)  # 1973; the ranges of seconds, milliseconds, microseconds and nanoseconds are disjoint
EPOCH_SCALES = (1, 10**3, 10**6, 10**9)


def assume_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC)


def _find_epoch_scale(value: Any) -> int | None:
    """Return the units per second of `value`, or None if it is not a Unix time."""
    if not isinstance(value, numbers.Number) and not (isinstance(value, str) and value.isdecimal()):
        return None
    number = float(str(value))
    return next((scale for scale in EPOCH_SCALES if 1 <= number / scale / MIN_EPOCH_SECONDS < 1000), None)


def parse_watermark(value: Any) -> datetime | None:
    """Convert a timestamp, a date, ISO 8601 text or a Unix time. Return None for any other `value`."""
    with suppress(TypeError, ValueError):
        if scale := _find_epoch_scale(value):
            return datetime.fromtimestamp(float(value) / scale, UTC)
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    return None


def select_example_value(values: Sequence[Any], column_name: str) -> Any:
    """Return one of `values` that shows how the column represents times."""
    valid_values = [value for value in values if parse_watermark(value)]
    if not valid_values:
        raise DataError(
            f"the watermark '{column_name}' contains {values[0]}; it must be a timestamp or a date, "
            "ISO 8601 text or a Unix time"
        )
    return valid_values[len(valid_values) // 2]


def format_bound(time: datetime, example_value: Any) -> Any:
    """Convert `time` to a value that the database can compare with values like `example_value`."""
    if scale := _find_epoch_scale(example_value):
        epoch = math.floor(assume_utc(time).timestamp()) * scale
        return str(epoch) if isinstance(example_value, str) else epoch
    if isinstance(example_value, str):
        return time.date().isoformat()  # sorts before every ISO 8601 form of a time on that day
    return assume_utc(time) if getattr(example_value, "tzinfo", None) else time.replace(tzinfo=None)
