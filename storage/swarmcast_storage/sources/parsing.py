"""Parse the content of a source into observations."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from swarmcast_storage.environment import redact_secrets
from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import NamedBytes, NoRowsError, ParsedInput, read_observations
from swarmcast_storage.sources.invalid_rows import read_valid_rows
from swarmcast_storage.sources.names import apply_renames
from swarmcast_storage.sources.options import Source


@dataclass(frozen=True)
class SourceParser:
    """Parses with the options of `source`. With `requires_timezone`, times without a zone are an error."""

    source: Source
    requires_timezone: bool = False

    def parse_content(self, content: Any) -> ParsedInput:
        """Parse a file's bytes or a frame. Raises `NoRowsError` if it has no values."""
        return self._apply_source_settings(read_observations(content, self.source))

    def parse_valid_rows(self, content: pd.DataFrame | NamedBytes) -> ParsedInput | None:
        """Parse `content` without the rows that would invalidate all of it. Return None if it has no values.

        A user can correct a file, but usually cannot correct a feed.
        """
        try:
            reading = read_observations(content, self.source)
        except NoRowsError:
            return None
        except DataError:
            if not (valid_rows := read_valid_rows(content, self.source)):
                raise
            reading = valid_rows
        return self._apply_source_settings(reading)

    def format_warning(self, reading: ParsedInput) -> str | None:
        """Return a message about the skipped rows and cells of `reading`, if it has any."""
        return redact_secrets(" ".join(reading.format_warnings()), self.source) if reading.issues else None

    def _apply_source_settings(self, reading: ParsedInput) -> ParsedInput:
        if self.requires_timezone and not reading.timezone:
            raise DataError("the times have no zone, and the jobs have several; give the source a timezone")
        return replace(reading, table=apply_renames(reading.table, self.source.rename))
