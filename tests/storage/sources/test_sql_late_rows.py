"""SQL sources with late rows, invalid rows, and every type of time column."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from support.ingestion import (
    DAY,
    START,
    count_values,
    create_project,
    get_current_values,
    store_released_cursor,
)

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.sources import sql_reader
from swarmcast_storage.sources.parsing import SourceParser
from swarmcast_storage.sources.sql_checksums import compute_checksums, list_segment_starts, merge_segments
from swarmcast_storage.tables import INPUTS


def format_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class DailyTable:
    """A table with one row for each meter and day, and a project that reads it."""

    def __init__(self, directory, url=None, time_type="text", convert_time=format_time, **settings):
        url = url or f"sqlite:///{directory}/meters.db"
        self.name, self.convert_time = f"daily_{uuid4().hex}", convert_time
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self.execute_sql(f"create table {self.name} (meter text, time {time_type}, load float, wind float)")
        source = {"url": url, "query": f"select * from {self.name}", "time": "time", "series": "meter"}
        self.project = create_project(directory, db=source | settings)

    def execute_sql(self, statement, parameters=None):
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), parameters)

    def insert_rows(self, rows):
        parameters = [dict(zip(("meter", "time", "load"), row, strict=True)) for row in rows]
        self.execute_sql(f"insert into {self.name} values (:meter, :time, :load, null)", parameters)

    def insert_days(self, meter, days, load=1.5):
        self.insert_rows((meter, self.convert_time(START + day * DAY), load) for day in days)

    def poll_at(self, day):
        return ingest_sources(self.project, START + day * DAY + 300)

    def count_rows(self, variable="load"):
        return {key[0]: count for key, count in count_values(self.project).items() if key[1] == variable}


@pytest.fixture
def fetched_row_counts(monkeypatch):
    counts, parse = [], SourceParser.parse_valid_rows
    monkeypatch.setattr(
        SourceParser, "parse_valid_rows", lambda self, rows: counts.append(len(rows)) or parse(self, rows)
    )
    return counts


TIME_COLUMNS = {
    "timestamptz": ("timestamptz", format_time),
    "timestamp": ("timestamp", lambda seconds: format_time(seconds)[:19]),
    "date": ("date", lambda seconds: format_time(seconds)[:10]),
    "text": ("text", format_time),
    "seconds": ("integer", int),
    "milliseconds": ("bigint", lambda seconds: seconds * 1000),
}


def check_late_rows(table):
    assert table.poll_at(0).problems == []
    table.insert_days("steady", range(40))
    table.insert_days("offline", range(30))
    table.insert_days("gap", [*range(5), *range(9, 40)])
    table.poll_at(39)
    late_days = {"steady": [40], "offline": range(30, 41), "gap": range(5, 9), "archive": range(10)}
    for meter, days in late_days.items():
        table.insert_days(meter, days)
    table.execute_sql(f"update {table.name} set wind = 3 where meter = 'steady'")
    assert table.poll_at(40).problems == []
    assert table.count_rows() == {"steady": 41, "offline": 41, "gap": 40, "archive": 10}
    assert table.count_rows("wind") == {"steady": 41}


@pytest.mark.parametrize("time_column", TIME_COLUMNS)
def test_ingest_reads_late_rows_from_postgres(tmp_path, postgres_url, time_column):
    check_late_rows(DailyTable(tmp_path, postgres_url, *TIME_COLUMNS[time_column]))


@pytest.mark.parametrize("time_column", ["text", "seconds"])
def test_ingest_reads_late_rows_from_sqlite(tmp_path, time_column):
    check_late_rows(DailyTable(tmp_path, None, *TIME_COLUMNS[time_column]))


def test_ingest_fetches_only_overlap_and_late_series(tmp_path, fetched_row_counts, monkeypatch):
    monkeypatch.setattr(sql_reader, "MAX_SMALL_TABLE_ROW_COUNT", 0)
    table = DailyTable(tmp_path)
    for meter in "abc":
        table.insert_days(meter, range(100))
    table.poll_at(99)
    write_count = table.project.store.open_snapshot(INPUTS).append_count
    fetched_row_counts.clear()
    table.poll_at(99)
    assert (fetched_row_counts, table.project.store.open_snapshot(INPUTS).append_count) == (
        [3 * 3],
        write_count,
    )
    table.insert_days("new", range(100))
    fetched_row_counts.clear()
    assert (table.poll_at(99).added, sum(fetched_row_counts)) == (100, 3 * 3 + 100)


def test_ingest_resumes_from_released_cursor(tmp_path):
    table = DailyTable(tmp_path)
    table.insert_days("steady", range(20))
    table.poll_at(19)
    store_released_cursor(table.project, "db", "2024-01-20T00:00:00+00:00")
    table.insert_days("late", range(5))
    assert (table.poll_at(20).added, table.count_rows()) == (5, {"steady": 20, "late": 5})


def test_ingest_skips_only_conflicting_rows(tmp_path):
    table = DailyTable(tmp_path)
    for meter in "abc":
        table.insert_days(meter, range(300))
    table.insert_days("a", range(1, 300), load=7)
    result = table.poll_at(300)
    assert (result.failed, table.count_rows()) == (0, {"a": 1, "b": 300, "c": 300})
    assert "'load' of 'a' at 2024-01-02" in result.problems[0]


def test_ingest_keeps_repeated_hour_beside_conflict(tmp_path):
    table = DailyTable(tmp_path, timezone="Europe/Berlin")
    loads = [(0, 1), (1, 2), (2, 3), (2, 4), (3, 5), (4, 6), (4, 7), (5, 8)]
    table.insert_rows(("a", f"2023-10-29 0{hour}:00", load) for hour, load in loads)
    table.poll_at(0)
    assert list(get_current_values(table.project).values()) == [1, 2, 3, 4, 5, 8]


@pytest.mark.parametrize("bad_time", ["n/a", "", "0024-01-05T00:00:00+00:00", "9024-01-05T00:00:00+00:00"])
def test_ingest_continues_after_invalid_time(tmp_path, bad_time):
    table = DailyTable(tmp_path)
    table.insert_days("a", range(10))
    table.poll_at(9)
    table.insert_rows([("a", bad_time, 1)])
    table.insert_days("b", range(12))
    assert table.poll_at(11).problems
    assert (table.poll_at(11).failed, table.count_rows()) == (0, {"a": 10, "b": 12})


def test_ingest_reports_missing_sqlite_file(tmp_path):
    project = create_project(tmp_path, db={"url": "sqlite:///typo.db", "query": "select 1", "time": "time"})
    assert "typo.db, which does not exist" in ingest_sources(project, START).problems[0]
    assert not (tmp_path / "typo.db").exists()


def test_cursor_size_is_bounded_for_many_series():
    starts = list_segment_starts(739_000)
    checksums = compute_checksums((start, series, 24, 24) for start in starts for series in range(10_000))
    assert len(sql_reader.SqlCursor(checksums=checksums).format_text()) < 6000


@given(st.lists(st.tuples(st.integers(0, 3000), st.sampled_from("abc"))), st.integers(0, 3000))
def test_merge_segments_matches_recount_on_later_day(rows, elapsed_days):
    def compute_on_day(today):
        starts = list_segment_starts(today)
        return compute_checksums(
            (max(s for s in starts if s <= 739_000 - age), name, 1) for age, name in rows
        )

    later_day = 739_000 + elapsed_days
    assert merge_segments(compute_on_day(739_000), list_segment_starts(later_day)) == compute_on_day(
        later_day
    )
