"""The interface of sources that are polled from a cursor."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, Self

from pydantic import BaseModel

from swarmcast_storage.reading import ParsedInput


@dataclass(frozen=True)
class SourceBatch:
    """Observations, if any, and the cursor from which to resume once they are committed."""

    reading: ParsedInput | None
    cursor: str


class SourceReader(Protocol):
    def read_batches(self, cursor: str | None, now: int) -> Iterator[SourceBatch]:
        """Yield the rows after `cursor`, whose text only the reader interprets. `now` is in Unix seconds.

        If the iterator raises an error, the batches before it are still committed.
        """


class FeedCursor(BaseModel):
    """The base of the JSON cursors. `watermark` is the latest time read that was not in the future."""

    watermark: datetime | None = None

    @classmethod
    def parse_text(cls, text: str | None) -> Self:
        """Parse a stored cursor: JSON, or the bare watermark that earlier releases stored."""
        if text and text.startswith("{"):
            return cls.model_validate_json(text)
        return cls(watermark=datetime.fromisoformat(text) if text else None)

    def format_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
