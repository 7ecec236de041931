"""Fetch and join the pages of one date range. Pagination that cannot continue is reported as an error."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

import httpx

from swarmcast_storage.errors import DataError, LimitError, SwarmcastError
from swarmcast_storage.sources.http_client import HttpError, HttpResponse, HttpSession, check_response_size
from swarmcast_storage.sources.invalid_rows import TIME_DIGITS
from swarmcast_storage.sources.json_paths import extract_records, iter_scalar_fields, search_path
from swarmcast_storage.sources.options import HttpSource

MAX_PAGE_COUNT = 10_000
PAST_LAST_PAGE_STATUSES = (400, 404, 416, 422)
ODATA_NEXT_PATH, ODATA_RECORDS_PATH = "@odata.nextLink", "value"
_NEXT_FIELD = re.compile(
    r"(next[_-]?(page)?[_.-]?(url|uri|link|href|cursor|token|offset)?|continuation[_-]?token|has[_-]?more)$",
    re.I,
)
_CURSOR_FIELD = re.compile(r"(?<!prev_)(?<!previous_)(cursor|after|more)$", re.I)
_TOTAL_FIELD = re.compile(r"(total[_-]?(count|records|results|items|rows)?|odata\.count)$", re.I)


@dataclass(frozen=True)
class RangeContent:
    """The joined pages of a range, any `error` that ended them early, and the `etag` of a single page."""

    body: bytes
    etag: str | None = None
    error: SwarmcastError | None = None


def fetch_pages(
    session: HttpSession, first_response: HttpResponse, build_url: Callable[[int, int, str], httpx.URL]
) -> RangeContent:
    """Fetch the pages after `first_response`. `build_url` takes a page index, a row offset and a cursor.

    The pages are parsed together, because a page may end within the hour that a clock change repeats.
    """
    source, response = session.source, first_response
    is_counted = not source.next and bool(source.placeholders & {"page", "offset"})
    pages = _PageBuffer(source, _parse_json(response.body))
    if not (is_counted or response.next_link or source.next or pages.records_path):
        error: SwarmcastError | None = pages.find_unfollowed_link()
        return RangeContent(response.body, None if error else response.etag, error)
    while True:
        has_new_rows, link = pages.add_page(response)
        if not (link or (has_new_rows and is_counted)):
            error = pages.loop_error or (None if is_counted else pages.find_unfollowed_link())
            is_cacheable = pages.page_count == 1 and not (error or is_counted or source.next)
            return RangeContent(pages.join_rows(), response.etag if is_cacheable else None, error)
        if link and "cursor" not in source.placeholders:
            url = response.url.join(link)
        else:
            url = build_url(pages.page_count, len(pages.rows), link)
        try:
            response = session.fetch_url(url)
        except HttpError as http_error:
            if not link and http_error.status in PAST_LAST_PAGE_STATUSES and not pages.has_larger_total():
                return RangeContent(pages.join_rows())
            error = HttpError(
                f"page {pages.page_count + 1}: {http_error}", http_error.status, http_error.retry_after
            )
            return RangeContent(pages.join_rows(), error=error)


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return None


class _PageBuffer:
    """The rows of the pages so far: JSON records, or the lines of text after the header."""

    def __init__(self, source: HttpSource, first_document: Any) -> None:
        self.rows: list[Any] = []
        self.page_count = 0
        self.document = first_document  # of the latest page, if it is JSON
        is_odata = search_path(first_document, ODATA_NEXT_PATH) is not None
        self.records_path = source.records or (ODATA_RECORDS_PATH if is_odata else "")
        self.loop_error: DataError | None = None
        self._source = source
        self._header: list[bytes] = []
        self._page_numbers: dict[int, int] = {}  # by the hash of the page's rows
        self._links: set[str] = set()
        self._byte_count = 0

    def add_page(self, response: HttpResponse) -> tuple[bool, str]:
        """Add the rows of `response`. Return whether they are new, and the next page's URL or cursor."""
        self.page_count += 1
        self._byte_count += len(response.body)
        check_response_size(self._byte_count)
        if self.page_count > MAX_PAGE_COUNT:
            raise LimitError(
                f"the response is past the limit of {MAX_PAGE_COUNT:,} pages; lower days_per_request"
            )
        self.document = _parse_json(response.body)
        rows: list[Any]
        if self.document is not None:
            rows = extract_records(self.document, self.records_path)
        elif response.body.strip() and (self.records_path or self._source.next):
            raise DataError(f"page {self.page_count} of the response is not JSON, or is truncated")
        else:
            rows = self._extract_lines(response.body)
        link = self._get_body_link() or response.next_link or ""
        page_number = self._page_numbers.setdefault(hash(repr(rows)), self.page_count)
        has_new_rows = bool(rows) and page_number == self.page_count
        if has_new_rows:
            self.rows += rows
        elif not link or link in self._links:
            # Some servers end with an empty page, or repeat the last one. Any other repetition is a loop.
            is_unfinished = (link and page_number == 1) or self.has_larger_total()
            if rows and (is_unfinished or (link and page_number < self.page_count - 1)):
                self.loop_error = DataError(
                    f"page {self.page_count} repeats page {page_number}; check url and next"
                )
            return False, ""
        if not link or (
            "cursor" not in self._source.placeholders and response.url.join(link) == response.url
        ):
            return has_new_rows, ""
        self._links.add(link)
        return has_new_rows, link

    def find_unfollowed_link(self) -> DataError | None:
        """Return an error if the only page links to another in a field that `next` does not select."""
        fields, path = dict(iter_scalar_fields(self.document)), self._source.next
        if self.page_count > 1 or path in fields:
            return None
        names = [name for name, value in fields.items() if value]
        candidates = [
            name for name in names if _NEXT_FIELD.search(name) or (path and _CURSOR_FIELD.search(name))
        ]
        if not (candidates := candidates or get_close_matches(path, names, n=1, cutoff=0.8)):
            return None
        return DataError(
            f"only page 1 was read: the response has the field '{candidates[0]}', but next = '{path}'; "
            "set next to the path of the next page's URL or cursor, and records to that of the rows"
        )

    def has_larger_total(self) -> bool:
        """Return whether the latest page states a total row count above the number of rows read."""
        totals = (
            str(value) for name, value in iter_scalar_fields(self.document) if _TOTAL_FIELD.search(name)
        )
        return any(total.isdecimal() and int(total) > len(self.rows) for total in totals)

    def join_rows(self) -> bytes:
        return (
            b"\n".join([*self._header, *self.rows, b""]) if self._header else json.dumps(self.rows).encode()
        )

    def _get_body_link(self) -> str:
        path = self._source.next or ODATA_NEXT_PATH
        link = search_path(self.document, path)
        if link and isinstance(link, dict | list | bool):
            raise DataError(f"next = '{path}' selects a {type(link).__name__}, and not a URL or cursor")
        return str(link or "")

    def _extract_lines(self, body: bytes) -> list[bytes]:
        if b"\0" in body:
            raise DataError("only JSON and plain text can be paginated")
        lines = body.rstrip(b"\r\n").splitlines()
        if not self._header:
            self._header = lines[:1]
            return lines[1:]
        if lines and lines[0] != self._header[0] and not TIME_DIGITS.search(body):
            raise DataError(f"the server sent a message in place of page {self.page_count}")
        line_pairs = zip(lines, self._header + self.rows, strict=False)
        return lines[len(list(takewhile(lambda pair: pair[0] == pair[1], line_pairs))) :]
