"""A job's own calendar of events. Imports no numerical library, for Airflow's DAG parser."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from swarmcast.errors import SettingsError
from swarmcast_storage.options import Options

EVENT_VARIABLE = "calendar events"  # the `future` variable through which models see the events
DATE_LENGTH = len("2020-05-31")


def parse_period(start_text: str, end_text: str, zone: tzinfo) -> tuple[int, int]:
    """Return (start, end) in UTC seconds from ISO dates or times. An end that is a date includes that day."""
    end_time = datetime.fromisoformat(end_text) + timedelta(days=len(end_text) <= DATE_LENGTH)
    start, end = (
        int(bound.replace(tzinfo=bound.tzinfo or zone).timestamp())
        for bound in (datetime.fromisoformat(start_text), end_time)
    )
    return start, end


def _format_time(value: Any) -> Any:
    """Convert a date or a time to ISO text. A frame has no date type, so a naive midnight is a date."""
    return value.isoformat().removesuffix("T00:00:00") if isinstance(value, date) else value


IsoTime = Annotated[str, BeforeValidator(_format_time)]
Label = Annotated[str, BeforeValidator(str)]


class Event(Options):
    start: IsoTime
    end: IsoTime | None = Field(None, description="Default: the end of the day of `start`.")
    name: Label = Field("event", description="Events with the same name are expected to have one effect.")
    series: Label | None = Field(None, description="Default: every series.")

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        try:
            start, end = self.get_period(UTC)
        except ValueError, OverflowError:
            raise ValueError(
                f"start ({self.start!r}) and end ({self.end!r}) must be like 2024-08-05 or 2024-08-05 18:00"
            ) from None
        if end <= start:
            raise ValueError(f"end ({self.end}) must be later than start ({self.start})")
        return self

    def get_period(self, zone: tzinfo) -> tuple[int, int]:
        """Return (start, end) in UTC seconds."""
        return parse_period(self.start, self.end or self.start[:DATE_LENGTH], zone)


def _parse_events(value: Any) -> Any:
    """Convert a frame, or a list of mappings or dates, to a list of `Event`."""
    if hasattr(value, "__arrow_c_stream__"):
        import pyarrow as pa

        value = pa.table(value).to_pylist()
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a frame or a list of events, not {value!r}")
    return [_parse_event(row, f"row {number}") for number, row in enumerate(value, 1)]


def _parse_event(row: Any, location: str) -> Event:
    if isinstance(row, Event):
        return row
    cells = row if isinstance(row, Mapping) else {"start": row}
    try:
        # A frame's index is a column such as `__index_level_0__`.
        return Event.parse(
            {key.strip(): cell for key, cell in cells.items() if cell != "" and not key.startswith("__")}
        )
    except SettingsError as error:
        raise ValueError(f"{location}: {error}") from None


Events = Annotated[tuple[Event, ...], BeforeValidator(_parse_events)]
