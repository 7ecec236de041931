"""Deliveries to a directory and to a SQL table send each forecast exactly once."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import pandas as pd
import pytest
import sqlalchemy as sa
from support.ingestion import DAY, HOUR, create_project, dump_store_text

from swarmcast.errors import StoreError
from swarmcast.pipeline.stages.deliver import deliver_forecasts
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import DELIVERIES, FORECASTS

ORIGIN = 1_761_436_800  # 02:00 on 26 October 2025 in Berlin, an hour before it is 02:00 again
BERLIN = {"timezone": "Europe/Berlin"}


def publish_forecasts(project, series, origin=ORIGIN, levels=(0.1, 0.9), job="load", point=(-1.0, 2.0)):
    """Store two-step forecasts whose quantiles are `point` plus the level."""
    values = {
        "job": job,
        "origin": origin,
        "times": [origin, origin + HOUR],
        "point": point,
        "late": False,
    }
    values |= {"levels": levels, "quantiles": [[value + level for level in levels] for value in point]}
    project.store.append_rows(
        FORECASTS, build_arrow_table(FORECASTS, [values | {"series": name} for name in series])
    )


def read_directory(project, suffix="csv"):
    readers = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "xlsx": partial(pd.read_excel, engine="openpyxl"),
    }
    return pd.concat(map(readers[suffix], sorted(project.directory.glob(f"out/load/*.{suffix}"))))


@pytest.fixture(params=["directory", "sqlite", "postgres"])
def destination(request, tmp_path):
    """A project with one delivery, and a function that reads the delivered rows."""
    if request.param == "directory":
        project = create_project(tmp_path, BERLIN, {"out": {"path": "out"}})
        return project, lambda: read_directory(project)
    url = (
        f"sqlite:///{tmp_path}/out.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_url")
    )
    table = f'Bids "{uuid4().hex}"; --'
    project = create_project(tmp_path, BERLIN, {"out": {"url": url, "table": table}})
    return project, lambda: pd.read_sql_table(table, sa.create_engine(url, poolclass=sa.NullPool))


def get_keys(frame):
    origins, times = (
        pd.to_datetime(frame[name], utc=True).map(pd.Timestamp.timestamp) for name in ("origin", "time")
    )
    return sorted(zip(frame["series"], origins, times, strict=True))


def build_expected_keys(*forecasts):
    return sorted((series, origin, origin + lead) for series, origin in forecasts for lead in (0, HOUR))


def test_deliver_sends_late_series_and_backfills_once(destination):
    project, read_delivered = destination
    assert deliver_forecasts(project, "load", ORIGIN).rows == 0
    publish_forecasts(project, ["a", "o'b"])
    publish_forecasts(project, ["x"], job="other")
    assert [deliver_forecasts(project, "load", ORIGIN).rows for _ in range(2)] == [2, 0]
    publish_forecasts(project, ["c"])
    publish_forecasts(project, ["a"], ORIGIN + DAY)
    assert deliver_forecasts(project, "load", ORIGIN).rows == 2
    publish_forecasts(project, ["a"], ORIGIN - DAY)
    assert [deliver_forecasts(project, "load", ORIGIN).rows for _ in range(2)] == [1, 0]
    later = [("c", ORIGIN), ("a", ORIGIN + DAY), ("a", ORIGIN - DAY)]
    assert get_keys(read_delivered()) == build_expected_keys(("a", ORIGIN), ("o'b", ORIGIN), *later)


def test_deliver_adds_columns_for_new_quantile_levels(destination):
    project, read_delivered = destination
    publish_forecasts(project, ["a"])
    deliver_forecasts(project, "load", ORIGIN)
    publish_forecasts(project, ["b"], levels=[0.025])
    assert deliver_forecasts(project, "load", ORIGIN).problems == []
    rows = read_delivered().sort_values(["series", "forecast"]).fillna({"q2.5": 0, "q90": 0})
    assert rows["q90"].tolist() == pytest.approx([-0.1, 2.9, 0, 0])
    assert rows["q2.5"].tolist() == pytest.approx([0, 0, -0.975, 2.025])


def test_deliver_is_idempotent_after_crash_before_record(destination, monkeypatch):
    def crash(*_):
        raise StoreError("the disk is full")

    project, read_delivered = destination
    publish_forecasts(project, ["a"])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "append_rows", crash)
        with pytest.raises(StoreError):
            deliver_forecasts(project, "load", ORIGIN)
    assert deliver_forecasts(project, "load", ORIGIN).problems == []
    assert get_keys(read_delivered()) == build_expected_keys(("a", ORIGIN))


def test_deliver_sends_no_duplicates_when_concurrent(destination):
    project, read_delivered = destination
    publish_forecasts(project, ["a", "b"])
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: deliver_forecasts(project, "load", ORIGIN), range(3)))
    assert any(result.rows == 2 for result in results)
    assert get_keys(read_delivered()) == build_expected_keys(("a", ORIGIN), ("b", ORIGIN))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_deliver_writes_file_once_in_job_timezone(tmp_path, suffix):
    project = create_project(tmp_path, BERLIN, {"out": {"path": "out", "format": suffix}})
    publish_forecasts(project, ["a"])
    deliver_forecasts(project, "load", ORIGIN)
    rows = read_directory(project, suffix)
    assert " ".join(rows) == "job series origin time forecast q10 q90 model fallback late"
    assert [pd.Timestamp(time).strftime("%H%z") for time in rows["time"]] == ["02+0200", "02+0100"]
    assert rows["forecast"].tolist() == [-1, 2]
    (tmp_path / f"out/load/20251026T000000Z.{suffix}").unlink()  # its reader has collected it
    deliver_forecasts(project, "load", ORIGIN)
    assert not list(tmp_path.glob("out/load/*"))


def test_deliver_retries_failure_without_blocking_other_deliveries(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", "hunter2")
    project = create_project(tmp_path, BERLIN, {"broken": {"path": "${OUT}"}, "out": {"path": "out"}})
    (tmp_path / "hunter2").touch()
    publish_forecasts(project, ["a"])
    results = [deliver_forecasts(project, "load", ORIGIN + seconds) for seconds in (0, 2)]
    assert [(result.rows, len(result.problems)) for result in results] == [(1, 1), (0, 1)]
    assert sum(bool(record["error"]) for record in project.store.read_records(DELIVERIES)) == 1
    assert "hunter2" not in str(results) + dump_store_text(project)
    (tmp_path / "hunter2").unlink()
    assert deliver_forecasts(project, "load", ORIGIN + 4).rows == 1
    assert len(list(tmp_path.glob("hunter2/load/*.csv"))) == 1


def test_deliver_overwrites_or_reports_each_difference_after_restore(destination, tmp_path, caplog):
    project, read_delivered = destination
    project.store.copy_to(backup := Store(tmp_path / "backup"))
    publish_forecasts(project, ["changed", "same"])
    deliver_forecasts(project, "load", ORIGIN)
    shutil.rmtree(project.store.url)
    backup.copy_to(project.store)
    publish_forecasts(project, ["changed"], point=(-1.0, 4.5))
    publish_forecasts(project, ["new", "same"])

    assert deliver_forecasts(project, "load", ORIGIN + DAY).problems == []

    forecasts = read_delivered().sort_values(["series", "forecast"])["forecast"].tolist()
    errors = [record["error"] for record in project.store.read_records(DELIVERIES) if record["error"]]
    if hasattr(project.deliveries["out"], "path"):
        assert (forecasts, errors) == ([-1, 4.5, -1, 2, -1, 2], [])
    else:
        assert forecasts == [-1, 2] * 3
        assert errors == [
            "series 'changed' keeps the values of an earlier delivery: "
            "1 row(s) differ in forecast, q10, q90 (forecast by up to 2.5)"
        ]
        assert f"origin 2025-10-26T02:00:00+02:00: {errors[0]}" in caplog.text
    assert deliver_forecasts(project, "load", ORIGIN + DAY).rows == 0
