"""The keys of `[sources.NAME]`. Field names and their order are stored, as part of the fingerprint."""

from collections.abc import Mapping
from datetime import date
from hashlib import sha256
from string import Formatter
from typing import Any, Self

from pydantic import Field, model_validator

from swarmcast_storage.environment import REFERENCE, PasswordFreeUrl
from swarmcast_storage.errors import SettingsError
from swarmcast_storage.read_options import ReadOptions


class Source(ReadOptions):
    rename: dict[str, str] = Field({}, description="New names for series and variables, by their old names.")

    @property
    def fingerprint(self) -> str:
        """A hash of the settings that determine which rows are read."""
        settings = self.model_dump_json(exclude_defaults=True, exclude={"headers", "timeout", "overlap_days"})
        return sha256(settings.encode()).hexdigest()[:8]


class FileSource(Source):
    path: str = Field(min_length=1, description="A directory, a glob, or s3://bucket/prefix.")

    @model_validator(mode="after")
    def _validate_path(self) -> Self:
        if "://" in self.path and not self.path.startswith("s3://"):
            raise ValueError(
                f"path has the scheme {self.path.partition(':')[0]!r}, but must be a directory, a glob or "
                "s3://bucket/prefix; give other addresses as url"
            )
        return self


class FeedSource(Source):
    """A source that is polled incrementally, from a cursor."""

    url: PasswordFreeUrl
    overlap_days: float = Field(2, ge=0, le=3660, description="Days that every poll reads again.")
    timeout: float = Field(60, gt=0, description="The timeout of one request, in seconds.")


class HttpSource(FeedSource):
    headers: dict[str, str] = Field({}, description="Request headers.")
    start: date | None = Field(None, description="The first day to request.")
    days_ahead: float = Field(2, ge=0, le=366, description="Days to request beyond the current time.")
    days_per_request: int | None = Field(None, ge=1, le=36600, description="Default: 30, or 1 with no {end}.")
    first_page: int = Field(1, ge=0, description="The first value of {page}.")
    records: str = Field("", description="The JSON path of the rows, such as response.data.")
    next: str = Field("", description="The JSON path of the next page's URL or {cursor}.")

    @property
    def placeholders(self) -> set[str]:
        return {name for _, name, _, _ in Formatter().parse(REFERENCE.sub("", self.url)) if name is not None}

    @model_validator(mode="after")
    def _validate_url(self) -> Self:
        if not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("url must start with http:// or https://; a database needs a query as well")
        if unknown := self.placeholders - {"start", "end", "page", "offset", "cursor"}:
            raise ValueError(f"url has {{{min(unknown)}}}; it may have start, end, page, offset and cursor")
        if "start" in self.placeholders and not self.start:
            raise ValueError(
                "url has {start}, so start must be the first day to request, as in start = 2024-01-01"
            )
        if "cursor" in self.placeholders and not self.next:
            raise ValueError('url has {cursor}, so next must be its JSON path, as in next = "meta.cursor"')
        return self


class SqlSource(FeedSource):
    query: str = Field(min_length=1, description="A SELECT statement.")
    watermark: str | None = Field(None, description="A column of when each row was written. Default: time.")

    @model_validator(mode="after")
    def _validate_time(self) -> Self:
        if not self.time:
            raise ValueError('time must name the query\'s column of times, as in time = "read_at"')
        return self


def parse_source(settings: Mapping[str, Any]) -> FileSource | HttpSource | SqlSource:
    """Validate `settings` as the type of source that its keys imply."""
    keys = {key.lower() for key in settings}
    if not keys & {"path", "url"}:
        raise SettingsError("a source needs a path (a directory, a glob or s3://...) or a url (HTTP or SQL)")
    return (FileSource if "path" in keys else SqlSource if "query" in keys else HttpSource).parse(settings)
