"""The date ranges of an HTTP source, and their URLs."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from urllib.parse import quote

import httpx
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swarmcast_storage.environment import expand_url
from swarmcast_storage.sources.options import HttpSource
from swarmcast_storage.zones import parse_timezone

DEFAULT_REQUEST_DAYS = 30
_MIDWEEK_DAY = date(2024, 1, 9)  # the next day is in the same week, month and year


@dataclass(frozen=True)
class _UrlTime:
    """A time in a URL. `{start}` is UTC in ISO 8601, and `{start:%d.%m.%Y}` is in the source's time zone."""

    local_time: datetime

    def __format__(self, time_format: str) -> str:
        if time_format == "%s":  # strftime would apply the host's time zone
            return str(int(self.local_time.timestamp()))
        if not time_format:
            return f"{self.local_time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return quote(format(self.local_time, time_format), safe="/:")


class RequestCalendar:
    """Maps ranges of day indices, which count from the source's `start`, to times and URLs."""

    def __init__(self, source: HttpSource, now: datetime) -> None:
        self._source, self._zone = source, parse_timezone(source.timezone)
        self._first_date = source.start or now.date()
        self._end_time = (now + timedelta(days=source.days_ahead)).astimezone(self._zone)
        self.today = self.get_day_index(now)
        self.is_dated = "start" in source.placeholders
        self._has_end = "end" in source.placeholders
        self.max_request_days = source.days_per_request or (DEFAULT_REQUEST_DAYS if self._has_end else 1)

    def get_day_index(self, instant: datetime) -> int:
        return (instant.astimezone(self._zone).date() - self._first_date).days

    def get_date(self, day: int) -> date:
        return self._first_date + timedelta(days=day)

    def list_ranges(self, first_day: int) -> list[range]:
        """Split the days from `first_day` to `days_ahead` into requests. Days with one URL are merged."""
        stop = self.get_day_index(self._end_time - timedelta(microseconds=1)) + 1
        if not self.is_dated:
            return [range(first_day, stop)]
        starts = range(first_day, stop, self.max_request_days)
        ranges = [range(start, min(start + self.max_request_days, stop)) for start in starts]
        groups = (list(group) for _, group in groupby(ranges, self.build_url))
        return [range(group[0].start, group[-1].stop) for group in groups]

    def extend_to_file(self, days: range) -> range:
        """Extend one day to the adjacent past days with the same URL, such as those of a monthly file."""
        start, stop, url = days.start, days.stop, self.build_url(days)
        while start > 0 and self.build_url(range(start - 1, start)) == url:
            start -= 1
        while stop <= self.today and self.build_url(range(stop, stop + 1)) == url:
            stop += 1
        return range(start, stop)

    def build_url(self, days: range, page_index: int = 0, offset: int = 0, cursor: str = "") -> httpx.URL:
        end_time = min(self._get_midnight(days.stop), self._end_time) if self.is_dated else self._end_time
        fields = {
            "start": _UrlTime(self._get_midnight(days.start)),
            "end": _UrlTime(end_time),
            "page": self._source.first_page + page_index,
            "offset": offset,
            "cursor": quote(cursor, ""),
        }
        return httpx.URL(expand_url(self._source.url, lambda text: text.format(**fields)))

    def count_daily_values(self, days: range, rows: pa.Table | None) -> NDArray[np.int64]:
        """Return the number of `rows` on each of `days`."""
        if rows is None:
            return np.zeros(len(days), np.int64)
        if len(days) == 1 and self._has_daily_files():  # such a file may be named after its publication day
            return np.array([len(rows)])
        midnights = [self._get_midnight(day).timestamp() for day in range(days.start, days.stop + 1)]
        seconds = np.sort(rows["time"].to_numpy().astype("datetime64[s]").astype(np.int64))
        return np.diff(np.searchsorted(seconds, midnights)).astype(np.int64)

    def _has_daily_files(self) -> bool:
        day = (_MIDWEEK_DAY - self._first_date).days
        is_daily = self.build_url(range(day, day + 1)) != self.build_url(range(day + 1, day + 2))
        return is_daily and not self._has_end and self.max_request_days == 1

    def _get_midnight(self, day: int) -> datetime:
        return datetime.combine(self.get_date(day), time(), self._zone)
