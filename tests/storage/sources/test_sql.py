"""SQL sources, on a real PostgreSQL and on SQLite."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
import sqlalchemy as sa
from support.ingestion import (
    DAY,
    HOUR,
    START,
    create_project,
    dump_store_text,
    get_current_values,
    list_row_versions,
    read_stored_observations,
    write_incoming_file,
)

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.sources import sql_reader

T10, T11 = START + 10 * DAY, START + 11 * DAY


class MeterTable:
    def __init__(self, url):
        self.url, self.table = url, f"meters_{uuid4().hex}"
        columns = "meter text, read_at timestamptz, load numeric, written timestamptz"
        self.execute_sql(f"create table {self.table} ({columns})")

    def execute_sql(self, statement, **values):
        with sa.create_engine(self.url, poolclass=sa.NullPool).begin() as connection:
            connection.execute(sa.text(statement), values)

    def upsert_loads(self, values, written=None):
        """Set {hours after START: load}."""
        for hour, load in values.items():
            timestamps = (
                seconds and datetime.fromtimestamp(seconds, UTC).isoformat()
                for seconds in (START + hour * HOUR, written)
            )
            row = dict(zip(("at", "written"), timestamps, strict=True), load=load)
            self.execute_sql(f"delete from {self.table} where read_at = :at", **row)
            self.execute_sql(f"insert into {self.table} values ('a', :at, :load, :written)", **row)

    def build_source(self, columns="meter, read_at, load", **settings):
        query = f"select {columns} from {self.table}"
        return {"url": self.url, "query": query, "time": "read_at", "series": "meter"} | settings


@pytest.fixture
def postgres(postgres_url):
    return MeterTable(postgres_url)


@pytest.fixture
def sqlite(tmp_path):
    return MeterTable(f"sqlite:///{tmp_path}/meters.db")


def test_ingest_reads_corrections_within_overlap_only(tmp_path, postgres, sqlite):
    for meters in (postgres, sqlite):
        project = create_project(tmp_path / meters.table, meters=meters.build_source())
        meters.upsert_loads({0: 1.5, 200: 2, 239: 3, 240: None})
        ingest_sources(project, T10)
        meters.upsert_loads({0: 9, 200: 4, 210: 5, 240: 6})
        assert [ingest_sources(project, T11).added for _ in range(2)] == [3, 0]
        assert list_row_versions(project)[3:] == [(200, 4, T11), (210, 5, T11), (240, 6, T11)]
        assert get_current_values(project)[0] == 1.5


def test_ingest_finds_old_corrections_by_write_time(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(sql_reader, "FETCH_ROW_COUNT", 2)
    project = create_project(tmp_path, meters=postgres.build_source("*", watermark="WRITTEN"))
    postgres.upsert_loads({0: 1, 1: 1, 2: 1}, written=T10)
    ingest_sources(project, T10)
    postgres.upsert_loads({0: 7}, written=T11)
    postgres.upsert_loads({3: 8})
    ingest_sources(project, T11)
    assert list_row_versions(project) == [(0, 1, None), (1, 1, None), (2, 1, None), (0, 7, T11), (3, 8, T11)]
    assert {(row["series"], row["variable"]) for row in read_stored_observations(project)} == {("a", "load")}


def test_ingest_excludes_future_rows_from_watermark(tmp_path, postgres):
    project = create_project(tmp_path, meters=postgres.build_source())
    postgres.upsert_loads({239: 1, 600: 1})
    ingest_sources(project, T10)
    ingest_sources(project, T10 + 5 * DAY)  # the feed has stopped, and then catches up
    postgres.upsert_loads({241: 2})
    assert ingest_sources(project, T10 + 6 * DAY).added == 1


def test_ingest_keeps_file_correction_when_overlap_is_reread(tmp_path, postgres):
    project = create_project(tmp_path, meters=postgres.build_source(), fixes={"path": "incoming"})
    postgres.upsert_loads({239: 0})
    write_incoming_file(project, "fix.csv", "time,series,load\n2024-01-10T23:00Z,a,61\n")
    assert [ingest_sources(project, at).added for at in (T10, T11)] == [2, 0]
    assert get_current_values(project) == {239: 61}


def test_ingest_runs_query_verbatim_and_restarts_when_it_changes(tmp_path, postgres):
    postgres.upsert_loads({0: 1, 239: 1})
    ingest_sources(create_project(tmp_path, meters=postgres.build_source()), T10)
    query = f"select meter, read_at, load::int * 2 as twice from {postgres.table}"
    query += " where meter not like ' :x%' -- all"
    for ending in (";\n", ""):
        result = ingest_sources(
            create_project(tmp_path, meters=postgres.build_source(query=query + ending)), T11
        )
        assert (result.added, result.problems) == (2 if ending else 0, [])


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"query": "select * from nowhere"}, '"nowhere" does not exist'),
        ({"watermark": "changed"}, "no column is called 'changed'"),
        ({"watermark": "load"}, "must be a timestamp or a date"),
        ({"query": "select now() as read_at, pg_sleep(5)", "timeout": 0.2}, "statement timeout"),
        ({"url": "${UNSET_DATABASE}"}, "UNSET_DATABASE is not set"),
    ],
)
def test_ingest_reports_failing_query(tmp_path, postgres, settings, expected_message):
    postgres.upsert_loads({0: 1})
    [problem] = ingest_sources(
        create_project(tmp_path, meters=postgres.build_source(**settings)), T10
    ).problems
    assert expected_message in problem


@pytest.mark.parametrize("secret", ["hunter2", "p@ss/hunter2"])
@pytest.mark.parametrize("is_whole_url", [False, True])
def test_ingest_redacts_database_password(tmp_path, postgres, monkeypatch, secret, is_whole_url):
    database_url = sa.make_url(postgres.url)
    url = f"postgresql://nobody:%s@127.0.0.1:{database_url.port}/{database_url.database}"
    monkeypatch.setenv("SECRET", url % secret if is_whole_url else secret)
    project = create_project(
        tmp_path, meters=postgres.build_source(url="${SECRET}" if is_whole_url else url % "${SECRET}")
    )
    result = ingest_sources(project, T10)
    assert result.failed == 1
    assert "hunter2" not in str(result) + dump_store_text(project)
