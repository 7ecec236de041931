"""Read an HTTP source incrementally: the days from its watermark on, then past days that may lack rows."""

import re
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from http import HTTPStatus

import httpx
import pyarrow.compute as pc

from swarmcast_storage.errors import DataError, SwarmcastError
from swarmcast_storage.reading import NamedBytes, ParsedInput, header_patterns
from swarmcast_storage.sources.feed import FeedCursor, SourceBatch
from swarmcast_storage.sources.http_client import (
    MAX_ATTEMPT_COUNT,
    HttpError,
    HttpSession,
    format_body_excerpt,
    open_session,
)
from swarmcast_storage.sources.http_coverage import CoverageRun, DayCoverage
from swarmcast_storage.sources.http_pages import RangeContent, fetch_pages
from swarmcast_storage.sources.http_ranges import RequestCalendar
from swarmcast_storage.sources.options import HttpSource
from swarmcast_storage.sources.parsing import SourceParser

MAX_CONSECUTIVE_FAILURE_COUNT = 3
MAX_EMPTY_RETRY_COUNT = 8  # requests for past days that return nothing new, before retries are suspended
RETRY_SUSPENSION_SECONDS = 3000
INITIAL_THROTTLE_SECONDS = 600
MAX_THROTTLE_SECONDS = 7200
MAX_ETAG_COUNT = 16
MAX_COLUMN_NAME_WORD_COUNT = 3


class HttpCursor(FeedCursor):
    coverage: list[CoverageRun] = []  # noqa: RUF012 (pydantic copies defaults)
    retries_suspended_until: int = 0
    throttle_count: int = 0  # consecutive polls that ended with status 429 and no Retry-After
    etags: dict[str, str] = {}  # noqa: RUF012 (by a hash of the URL, which may contain a secret)


@dataclass(frozen=True)
class HttpReader:
    source: HttpSource
    parser: SourceParser

    def read_batches(self, cursor: str | None, now: int) -> Iterator[SourceBatch]:
        state = HttpCursor.parse_text(cursor)
        calendar = RequestCalendar(self.source, datetime.fromtimestamp(now, UTC))
        max_attempt_count = 1 if state.throttle_count else MAX_ATTEMPT_COUNT
        with open_session(self.source, calendar.build_url(range(1)), max_attempt_count) as session:
            yield from _HttpPoll(session, self.parser, calendar, state, now).read_batches()


@dataclass(frozen=True)
class _RangeResult:
    reading: ParsedInput | None = None
    error: Exception | None = None
    is_missing: bool = False  # status 404, as for a file that is not yet published


class _HttpPoll:
    """One poll. A range that fails is recorded for a retry, and the first error is raised at the end."""

    def __init__(
        self,
        session: HttpSession,
        parser: SourceParser,
        calendar: RequestCalendar,
        state: HttpCursor,
        now: int,
    ) -> None:
        self._session, self._parser, self._calendar = session, parser, calendar
        self._state, self._now = state, now
        self._answered_days: set[int] = set()
        self._coverage = DayCoverage(
            state.coverage, calendar.today if calendar.is_dated else -1, calendar.max_request_days
        )
        self._stored_etags, self._etags = state.etags, dict[str, str]()
        self._failures: list[tuple[range, Exception]] = []

    def read_batches(self) -> Iterator[SourceBatch]:
        first_day = self._get_first_overlap_day()
        is_reachable = yield from self._read_recent_days(first_day)
        past_days = self._answered_days.intersection(range(self._get_first_overlap_day()))
        self._coverage.schedule_first_retry(past_days, self._now)
        if is_reachable:
            yield from self._read_past_days(first_day)
        self._coverage.clear_complete_days()
        self._state.etags = dict(list(self._etags.items())[-MAX_ETAG_COUNT:])
        error = self._summarize_failures()
        yield self._build_batch(None)
        if error:
            raise error

    def _get_first_overlap_day(self) -> int:
        if not self._state.watermark:
            return 0
        overlap = timedelta(days=self._session.source.overlap_days)
        return max(self._calendar.get_day_index(self._state.watermark - overlap), 0)

    def _read_recent_days(self, first_day: int) -> Generator[SourceBatch, None, bool]:
        """Read the ranges from `first_day` on, and return whether the server accepts more requests.

        After consecutive failures, continues from the other end, to tell bad days from an outage.
        """
        ranges = deque(self._calendar.list_ranges(first_day))
        missing_errors, range_count, failure_count = [], len(ranges), 0
        while ranges:
            days = ranges.popleft()
            result = self._fetch_range(days, is_conditional=True)
            self._record_result(days, result)
            if result.reading:
                yield self._build_batch(result.reading)
            if not result.error:
                self._answered_days.update(days)
            elif result.is_missing:
                missing_errors.append(result.error)
            if result.is_missing or not result.error:
                failure_count = 0
            elif _is_fatal(result.error):
                return False
            elif (
                _is_transient(result.error) or days.start < self._calendar.today
            ):  # a future day may be refused
                previous_count = failure_count
                failure_count += MAX_CONSECUTIVE_FAILURE_COUNT if _is_transient(result.error) else 1
                if failure_count >= 2 * MAX_CONSECUTIVE_FAILURE_COUNT:
                    return False
                if previous_count < MAX_CONSECUTIVE_FAILURE_COUNT <= failure_count:
                    ranges.reverse()
        if missing_errors and len(missing_errors) == range_count:
            self._failures.append((range(0), missing_errors[0]))
        return True

    def _read_past_days(self, end: int) -> Iterator[SourceBatch]:
        """Request the days before `end` that are stale, or incomplete and due for a retry."""
        empty_count = 0
        while days := self._coverage.find_due_days(
            end, self._now, self._now < self._state.retries_suspended_until
        ):
            days = self._calendar.extend_to_file(days)
            result = self._fetch_range(days, is_conditional=False)
            has_new_values = self._record_result(days, result)
            if result.reading and (has_new_values or result.error):
                yield self._build_batch(result.reading)
            if result.error and _is_fatal(result.error):
                return
            if not has_new_values:
                self._coverage.postpone_retry(days, self._now)
                empty_count += 1
            if result.error and _is_transient(result.error):
                return
            if empty_count >= MAX_EMPTY_RETRY_COUNT:
                self._state.retries_suspended_until = self._now + RETRY_SUSPENSION_SECONDS

    def _fetch_range(self, days: range, is_conditional: bool) -> _RangeResult:
        url = self._calendar.build_url(days)
        url_hash = sha256(str(url).encode()).hexdigest()[:16]
        stored_etag = self._stored_etags.get(url_hash) if is_conditional else None
        try:
            response = self._session.fetch_url(url, stored_etag)
            self._state.throttle_count = 0
            if response.is_modified:
                content = fetch_pages(self._session, response, partial(self._calendar.build_url, days))
            else:
                content = RangeContent(b"", stored_etag)
            reading = self._parse_body(content.body) if content.body else None
        except (SwarmcastError, httpx.HTTPError) as error:
            return _RangeResult(
                None, error, isinstance(error, HttpError) and error.status == HTTPStatus.NOT_FOUND
            )
        if is_conditional and content.etag and content.etag.isascii():
            self._etags[url_hash] = content.etag
        return _RangeResult(reading, content.error)

    def _parse_body(self, body: bytes) -> ParsedInput | None:
        reading = self._parser.parse_valid_rows(NamedBytes("the response", body))
        if not reading and _is_error_text(body, self._session.source):
            excerpt = format_body_excerpt(body, self._session.source)
            raise DataError(f"the server sent a message in place of rows: {excerpt}")
        return reading

    def _record_result(self, days: range, result: _RangeResult) -> bool:
        """Update the coverage and the watermark, and return whether `days` have more values than before."""
        if result.error and not result.is_missing:
            self._failures.append((days, result.error))
            self._coverage.record_failure(days)
            return False
        if not self._calendar.is_dated:
            return False
        rows = result.reading.table if result.reading else None
        if rows is not None:
            now = datetime.fromtimestamp(self._now, UTC)
            latest_time = pc.max(rows.filter(pc.field("time") <= now)["time"]).as_py()
            self._state.watermark = max(filter(None, (self._state.watermark, latest_time)), default=None)
        return self._coverage.record_counts(days, self._calendar.count_daily_values(days, rows))

    def _build_batch(self, reading: ParsedInput | None) -> SourceBatch:
        self._state.coverage = self._coverage.encode_runs()
        return SourceBatch(reading, self._state.format_text())

    def _summarize_failures(self) -> Exception | None:
        """Return one error for the poll, and extend the backoff if the server throttled it."""
        if not self._failures:
            return None
        days, error = self._failures[-1] if _is_fatal(self._failures[-1][1]) else self._failures[0]
        retry_after = getattr(error, "retry_after", 0)
        if getattr(error, "status", None) == HTTPStatus.TOO_MANY_REQUESTS and not retry_after:
            retry_after = min(INITIAL_THROTTLE_SECONDS * 2**self._state.throttle_count, MAX_THROTTLE_SECONDS)
            self._state.throttle_count += 1
        message = str(error)
        if self._calendar.is_dated and days:
            message += f" (the range from {self._calendar.get_date(days.start)}"
            message += f", one of {len(self._failures)} that failed)" if len(self._failures) > 1 else ")"
        return HttpError(message, retry_after=retry_after)


def _is_transient(error: Exception) -> bool:
    return isinstance(error, HttpError) and error.is_transient


def _is_fatal(error: Exception) -> bool:
    """Return whether `error` applies to every request, so that the poll must end."""
    statuses = (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return isinstance(error, HttpError) and (error.status in statuses or error.retry_after > 0)


def _is_error_text(body: bytes, source: HttpSource) -> bool:
    """Return whether a `body` without rows is an error message. An empty table names a time column."""
    text = body.decode(errors="replace").strip()
    if not re.search(r"\w", text) or text.startswith(("{", "[", "<?xml")) or "\0" in text:
        return False
    names = [name.strip('" \ufeff') for name in re.split(r"[,;|\t\r\n]", text)]
    short_names = [name for name in names if len(name.split()) <= MAX_COLUMN_NAME_WORD_COUNT]
    return not (
        len(names) > 1
        and (set(names) & set(source.time) or header_patterns.TIME.select_matching(short_names))
    )
