"""Parse the dates and times that users pass to a command or a function."""

from datetime import date, datetime, tzinfo

from swarmcast.errors import SettingsError

TimeInput = str | date


def parse_timestamp(value: TimeInput, zone: tzinfo, option_name: str) -> int:
    """Convert `value` to UTC seconds. Without a UTC offset it is a local time in `zone`."""
    try:
        parsed = datetime.fromisoformat(str(value).strip())
        return int(parsed.replace(tzinfo=parsed.tzinfo or zone).timestamp())
    except ValueError, OverflowError:
        raise SettingsError(
            f"{option_name}: invalid time '{value}'; use the form 2024-03-01 or 2024-03-01T11:00+01:00"
        ) from None
