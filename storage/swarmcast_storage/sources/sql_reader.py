"""Read a SQL query incrementally: the rows from its watermark on, and the late rows before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from swarmcast_storage.database import open_transaction, sa
from swarmcast_storage.errors import DataError, SwarmcastError
from swarmcast_storage.reading import ParsedInput, find_column
from swarmcast_storage.sources.feed import FeedCursor, SourceBatch
from swarmcast_storage.sources.options import SqlSource
from swarmcast_storage.sources.parsing import SourceParser
from swarmcast_storage.sources.sql_checksums import (
    Checksums,
    compute_checksums,
    compute_group_index,
    find_changed_groups,
    list_segment_starts,
    merge_segments,
)
from swarmcast_storage.sources.sql_watermark import (
    assume_utc,
    format_bound,
    parse_watermark,
    select_example_value,
)

FETCH_ROW_COUNT = 500_000
SAMPLE_ROW_COUNT = 100
RECENT_DAY_COUNT = 16  # counted at every poll; older rows of a large table are counted once a day
MAX_SMALL_TABLE_ROW_COUNT = 200_000
MAX_SKIPPED_ROW_COUNT = 100  # so few late rows, if invalid, are reported once instead of at every poll
MAX_FILTER_SERIES_COUNT = 2000  # databases limit the number of parameters

type Condition = sa.ColumnElement[bool]


class SqlCursor(FeedCursor):
    """Every row that `checksums` counts is either stored or within the overlap before `watermark`."""

    counted_day: int = 0  # the ordinal of the last day on which all rows were counted
    row_count: int = 0
    checksums: Checksums = {}  # noqa: RUF012 (pydantic copies defaults)


def _bind_untyped(value: Any) -> sa.BindParameter[Any]:
    """Bind `value` without a cast, so that the database converts it to the type of the column."""
    return sa.literal(value, sa.types.NullType())


class _SourceQuery:
    """The source's query as a subquery, with the roles of its columns."""

    def __init__(self, source: SqlSource, connection: sa.Connection) -> None:
        # A colon would start a parameter, and the last line may be a comment.
        text = source.query.rstrip("; \n").replace(":", r"\:") + "\n"
        self._subquery = sa.text(text).columns().subquery("source")
        self._select_all = sa.select(sa.text("*")).select_from(self._subquery)
        self.column_names = list(connection.execute(self._select_all.where(sa.false())).keys())
        self.watermark_name = find_column(source.watermark or source.time[0], self.column_names)
        self.watermark: sa.ColumnClause[Any] = sa.column(self.watermark_name)
        time_names = {find_column(name, self.column_names) for name in (*source.time, source.issued) if name}
        self.has_write_time = self.watermark_name not in time_names
        sample = sa.select(self.watermark).select_from(self._subquery).where(self.watermark.is_not(None))
        values = connection.scalars(sample.limit(SAMPLE_ROW_COUNT)).all()
        self._example_value = select_example_value(values, self.watermark_name) if values else None
        self.is_empty = not values
        self.series: sa.ColumnElement[Any] = sa.literal_column("0")
        if source.series:
            self.series = sa.column(find_column(source.series[0], self.column_names))

    def build_range_condition(self, start: datetime | None, end: datetime | None) -> Condition:
        conditions = []
        if start and not self.is_empty:
            conditions.append(self.watermark >= _bind_untyped(format_bound(start, self._example_value)))
        if end:
            conditions.append(self.watermark < _bind_untyped(format_bound(end, self._example_value)))
        return sa.and_(sa.true(), *conditions)

    def count_values(
        self, connection: sa.Connection, starts: Sequence[int], end: int
    ) -> Sequence[Sequence[Any]]:
        """Return `segment start, series, row count, value count of each column` from `starts[0]` to `end`."""
        cases: list[tuple[Condition, sa.ColumnElement[int]]] = [
            (self.build_range_condition(_convert_day(start), None), sa.literal_column(str(start)))
            for start in reversed(starts)
        ]
        names = [name for name in self.column_names if self.column_names.count(name) == 1]
        values: list[sa.Label[Any]] = [
            sa.column(name).label(f"value_{index}") for index, name in enumerate(names)
        ]
        rows = (
            sa.select(
                sa.case(*cases[:-1], else_=cases[-1][1]).label("segment"),
                self.series.label("series"),
                *values,
            )
            .select_from(self._subquery)
            .where(self.build_range_condition(_convert_day(starts[0]), _convert_day(end)))
            .subquery("segments")
        )
        key = (rows.c.segment, rows.c.series)
        counts = (sa.func.count(rows.c[value.name]) for value in values)
        return connection.execute(sa.select(*key, sa.func.count(), *counts).group_by(*key)).all()

    def iter_frames(self, connection: sa.Connection, condition: Condition) -> Iterator[pd.DataFrame]:
        statement = self._select_all.where(condition).order_by(self.watermark)
        for rows in connection.execute(statement.execution_options(yield_per=FETCH_ROW_COUNT)).partitions():
            yield pd.DataFrame.from_records(rows, columns=self.column_names, coerce_float=True)


def _convert_day(ordinal: int) -> datetime | None:
    """Return the start of a day in UTC, or None for the unbounded start 0."""
    return datetime.fromordinal(ordinal).replace(tzinfo=UTC) if ordinal else None


@dataclass(frozen=True)
class SqlReader:
    source: SqlSource
    parser: SourceParser
    project_directory: Path

    def read_batches(self, cursor: str | None, now: int) -> Iterator[SourceBatch]:
        state, now_time = SqlCursor.parse_text(cursor), datetime.fromtimestamp(now, UTC)
        overlap_start = state.watermark and state.watermark - timedelta(days=self.source.overlap_days)
        late_error = None
        connection_arguments = (self.source.url, self.project_directory, self.source.timeout)
        with open_transaction(*connection_arguments, must_exist=True) as connection:
            query = _SourceQuery(self.source, connection)
            if not (query.is_empty or query.has_write_time):  # a late row has a recent write time
                try:
                    # On a connection of its own, because an error aborts a transaction.
                    with open_transaction(*connection_arguments) as late_connection:
                        yield from self._read_late_rows(
                            query, late_connection, state, overlap_start, now_time
                        )
                except SwarmcastError as error:
                    late_error = DataError(f"cannot read the rows before the overlap: {error}")
            condition = query.build_range_condition(overlap_start, None) | query.watermark.is_(None)
            for frame in query.iter_frames(connection, condition):
                reading = self._parse_frame(frame, query)
                state.watermark = _advance_watermark(state.watermark, frame[query.watermark_name], now_time)
                yield SourceBatch(reading, state.format_text())
        yield SourceBatch(None, state.format_text())
        if late_error:
            raise late_error

    def _read_late_rows(
        self,
        query: _SourceQuery,
        connection: sa.Connection,
        state: SqlCursor,
        overlap_start: datetime | None,
        now: datetime,
    ) -> Iterator[SourceBatch]:
        """Yield the rows before `overlap_start` whose checksums have changed, and update `state`.

        Rows are counted before they are fetched, so one that arrives in between changes the next checksum.
        """
        today = max(now.toordinal(), state.counted_day)
        all_starts = list_segment_starts(today)
        state.checksums = merge_segments(state.checksums, all_starts)
        is_full_count = today > state.counted_day or state.row_count <= MAX_SMALL_TABLE_ROW_COUNT
        starts = [start for start in all_starts if is_full_count or start >= today - RECENT_DAY_COUNT]
        counts = query.count_values(connection, starts, today + 1)
        checksums = compute_checksums(counts)
        if not is_full_count and find_changed_groups(state.checksums, checksums, starts[0]):
            starts = all_starts  # the late rows may extend further back
            counts = query.count_values(connection, starts, today + 1)
            checksums = compute_checksums(counts)
        parse_errors = []
        for start, end in zip(starts, [*starts[1:], today + 1], strict=True):
            if overlap_start and start <= overlap_start.toordinal():
                groups = find_changed_groups(state.checksums, checksums, start)
                series = [
                    row[1] for row in counts if row[0] == start and compute_group_index(row[1]) in groups
                ]
                condition = query.build_range_condition(_convert_day(start), _convert_day(end))
                condition &= query.build_range_condition(None, overlap_start)
                if len(series) <= MAX_FILTER_SERIES_COUNT:
                    condition &= query.series.in_(list(map(_bind_untyped, series))) | query.series.is_(None)
                for frame in query.iter_frames(connection, condition) if series else ():
                    try:
                        yield SourceBatch(self._parse_frame(frame, query), state.format_text())
                    except DataError as error:
                        if len(frame) > MAX_SKIPPED_ROW_COUNT:
                            raise
                        parse_errors.append(error)
            state.checksums.pop(start, None)
            if start in checksums:
                state.checksums[start] = checksums[start]
        state.checksums = dict(sorted(state.checksums.items()))
        if starts == all_starts:
            state.counted_day, state.row_count = today, sum(row[2] for row in counts)
        if parse_errors:
            raise parse_errors[0]

    def _parse_frame(self, frame: pd.DataFrame, query: _SourceQuery) -> ParsedInput | None:
        return self.parser.parse_valid_rows(
            frame.drop(columns=query.watermark_name) if query.has_write_time else frame
        )


def _advance_watermark(watermark: datetime | None, values: pd.Series, now: datetime) -> datetime | None:
    """Return the latest of `watermark` and `values` up to `now`. A future one would skip unwritten rows."""
    times = (watermark, *map(parse_watermark, values.dropna().drop_duplicates().tolist()))
    return max((time for time in times if time and assume_utc(time) <= now), key=assume_utc, default=None)
