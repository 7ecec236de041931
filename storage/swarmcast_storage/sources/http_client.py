"""HTTP requests with a deadline and bounded retries, which do not log or forward credentials."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

import httpx
import tenacity

from swarmcast_storage.environment import expand_variables, redact_secrets
from swarmcast_storage.errors import LimitError, SwarmcastError
from swarmcast_storage.sources.options import HttpSource

MAX_ATTEMPT_COUNT = 4
INITIAL_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 10  # a longer Retry-After ends the poll
MAX_RESPONSE_BYTES = 1 << 29
MAX_ERROR_BODY_BYTES = 1 << 16
MAX_REASON_LENGTH = 300
TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_LOGGER_NAMES = ("httpx", "httpcore.connection", "httpcore.http11")  # these log complete URLs and headers
_LINK = re.compile(r'<([^>]*)>((?:"(?:\\.|[^"\\])*"|[^",])*)')  # RFC 8288: a target and its parameters


class HttpError(SwarmcastError):
    """A failed request. `status` is None without a complete response, and `retry_after` is in seconds."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status in TRANSIENT_STATUSES


@dataclass(frozen=True)
class HttpResponse:
    body: bytes
    url: httpx.URL
    next_link: str | None
    etag: str | None
    is_modified: bool


@dataclass(frozen=True)
class HttpSession:
    source: HttpSource
    client: httpx.Client
    max_attempt_count: int

    def fetch_url(self, url: httpx.URL, etag: str | None = None) -> HttpResponse:
        """Send a GET request, conditional on `etag` if given, and retry it after transient errors."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_retryable),
            wait=tenacity.wait_exception(lambda error: getattr(error, "retry_after", 0))
            + tenacity.wait_exponential(INITIAL_WAIT_SECONDS),
            stop=tenacity.stop_after_attempt(self.max_attempt_count)
            | tenacity.stop_after_delay(self.source.timeout + MAX_WAIT_SECONDS),
            reraise=True,
        )
        return retrying(self._send_request, url, etag)

    def _send_request(self, url: httpx.URL, etag: str | None) -> HttpResponse:
        deadline, body = time.monotonic() + self.source.timeout, bytearray()
        try:
            with self.client.stream(
                "GET", url, headers={"If-None-Match": etag} if etag else None
            ) as response:
                is_modified = not (etag and response.status_code == HTTPStatus.NOT_MODIFIED)
                is_error = is_modified and not response.is_success
                for chunk in response.iter_bytes():
                    body += chunk
                    if is_error and len(body) > MAX_ERROR_BODY_BYTES:
                        break
                    check_response_size(len(body))
                    if time.monotonic() > deadline:
                        raise HttpError(f"the response took longer than timeout ({self.source.timeout:g} s)")
        except httpx.TransportError as error:
            raise HttpError(f"no response from the server ({type(error).__name__}: {error})") from None
        if is_error:
            message = f"the server answered {response.status_code} {response.reason_phrase}"
            reason = format_body_excerpt(bytes(body), self.source)
            retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
            raise HttpError(f"{message}: {reason}" if reason else message, response.status_code, retry_after)
        next_link = find_next_link(response.headers.get("Link", ""))
        return HttpResponse(bytes(body), response.url, next_link, response.headers.get("ETag"), is_modified)


@contextmanager
def open_session(source: HttpSource, origin: httpx.URL, max_attempt_count: int) -> Iterator[HttpSession]:
    """Open a session that sends the headers of `source` only to `origin`, also after redirects and links."""
    headers = {name: expand_variables(value) for name, value in source.headers.items()}

    def set_headers(request: httpx.Request) -> None:
        for name in headers:
            request.headers.pop(name, None)
        if (request.url.scheme, request.url.netloc) == (origin.scheme, origin.netloc):
            request.headers.update(headers)

    def drop_log_record(record: logging.LogRecord) -> bool:
        return False

    for name in _LOGGER_NAMES:
        logging.getLogger(name).addFilter(drop_log_record)
    try:
        hooks = {"request": [set_headers]}
        with httpx.Client(timeout=source.timeout, follow_redirects=True, event_hooks=hooks) as client:
            yield HttpSession(source, client, max_attempt_count)
    finally:
        for name in _LOGGER_NAMES:
            logging.getLogger(name).removeFilter(drop_log_record)


def check_response_size(byte_count: int) -> None:
    if byte_count > MAX_RESPONSE_BYTES:
        raise LimitError(
            f"the response is past the limit of {MAX_RESPONSE_BYTES >> 20} MB; lower days_per_request"
        )


def format_body_excerpt(body: bytes, source: HttpSource) -> str:
    """Return the start of `body` as printable text. Redacts first: truncation could split a secret."""
    text = redact_secrets(body.decode(errors="replace"), source)
    return " ".join(re.sub(r"<[^<>]*>|[\x00-\x1f\x7f-\x9f]", " ", text).split())[:MAX_REASON_LENGTH]


def find_next_link(link_header: str) -> str | None:
    """Return the target with the relation `next`. httpx misparses `;` and multiple relations."""
    for target, parameters in _LINK.findall(link_header):
        message = Message()
        message["Link"] = f"target{parameters}"
        if "next" in str(message.get_param("rel", "", "Link")).lower().split():
            return str(target).strip()
    return None


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, HttpError) and error.is_transient and error.retry_after <= MAX_WAIT_SECONDS


def _parse_retry_after(header: str) -> float:
    """Convert a number of seconds or an HTTP date to seconds from now."""
    if retry_date := parsedate_tz(header):
        return max(mktime_tz(retry_date) - time.time(), 0)
    return float(header) if header.isdecimal() else 0
