"""Parse time zones: IANA names such as `Europe/Berlin`, or fixed offsets such as `+10:00`."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d{1,2})(?::?([0-5]\d))?", re.IGNORECASE)


@cache
def parse_timezone(name: str | None) -> tzinfo:
    """Return the zone called `name`. None gives UTC, which leaves naive times unchanged."""
    if name is None:
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(int(sign + "1") * timedelta(hours=int(hours), minutes=int(minutes or 0)))
    return ZoneInfo(name)


def format_utc_offset(minutes: int) -> str:
    """Format `minutes` east of UTC as `+HH:MM` or `-HH:MM`."""
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _validate_zone_name(name: str) -> str:
    try:
        parse_timezone(name)
    except KeyError, ValueError, OSError:
        canonical_names = {zone_name.casefold(): zone_name for zone_name in available_timezones()}
        if name.casefold() not in canonical_names:
            raise ValueError(
                f"'{name}' is not a time zone; give one such as Europe/Berlin or +10:00"
            ) from None
        return canonical_names[name.casefold()]
    return name


ZoneName = Annotated[str, AfterValidator(_validate_zone_name)]
