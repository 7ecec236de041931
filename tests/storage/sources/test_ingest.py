"""What ingest adds to the store, and when each row becomes available."""

import shutil
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ingestion import (
    DAY,
    HOUR,
    START,
    create_project,
    format_csv,
    get_current_values,
    list_row_versions,
    read_stored_observations,
    write_incoming_file,
)

import swarmcast
from swarmcast.errors import DataError
from swarmcast.pipeline.stages.ingest import ingest_sources, load_history
from swarmcast_storage.reading import NamedBytes, read_observations
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.tables import OBSERVATIONS

T1, T2, T3 = (START + days * DAY for days in (1, 2, 3))


def test_ingest_stores_first_load_as_history(project):
    ingest_sources(project, START)  # an empty directory is no first load
    write_incoming_file(project, "a.csv", {0: 1, 1: 2})
    write_incoming_file(project, "b.csv", {2: 3})
    ingest_sources(project, T1)
    write_incoming_file(project, "c.csv", {3: 4})
    assert ingest_sources(project, T2).added == 1
    assert list_row_versions(project) == [(0, 1, None), (1, 2, None), (2, 3, None), (3, 4, T2)]


def test_load_history_counts_as_first_load(project):
    history = read_observations(NamedBytes("history.csv", format_csv({0: 1}).encode()))
    load_history(project, "incoming", history, "history.csv")
    write_incoming_file(project, "a.csv", {0: 1, 1: 2})
    ingest_sources(project, T1)
    assert list_row_versions(project) == [(0, 1, None), (1, 2, T1)]


def test_ingest_skips_duplicates_and_blank_cells(project):
    write_incoming_file(project, "a.csv", {0: 1, 1: 2, 2: ""})
    write_incoming_file(project, "b.csv", {1: 2, 2: 3, 3: ""})
    assert ingest_sources(project, T1).added == 3
    write_incoming_file(project, "c.csv", {0: "", 1: 2, 2: 3, 3: 4})
    assert [ingest_sources(project, T2).added, ingest_sources(project, T3).added] == [1, 0]
    assert list_row_versions(project) == [(0, 1, None), (1, 2, None), (2, 3, None), (3, 4, T2)]


def test_ingest_appends_corrections_as_new_rows(project):
    for at, values in [(T1, {0: "0.00"}), (T2, {0: 61.12}), (T3, {0: 0})]:
        write_incoming_file(project, f"{at}.csv", values)
        ingest_sources(project, at)
    assert list_row_versions(project) == [(0, 0, None), (0, 61.12, T2), (0, 0, T3)]


def test_ingest_never_dates_correction_before_original(project):
    for name, at, values in [("a", T1, {9: 9}), ("b", T3, {0: 1}), ("c", T2, {0: 2})]:
        write_incoming_file(project, f"{name}.csv", values)
        ingest_sources(project, at)
    assert list_row_versions(project)[1:] == [(0, 1, T3), (0, 2, T3)]


def test_ingest_does_not_backdate_corrections_in_first_load(project):
    swarmcast.append(project, pd.DataFrame({"time": ["2024-01-01 00:00"], "load": [1.0]}))
    write_incoming_file(project, "a.csv", {0: 5, 1: 2})
    ingest_sources(project, T1)
    assert list_row_versions(project) == [(0, 1, None), (0, 5, T1), (1, 2, None)]


def test_ingest_keeps_correction_when_file_grows_or_is_copied(project):
    original = write_incoming_file(project, "month.csv", {0: 0})
    ingest_sources(project, T1)
    write_incoming_file(project, "fix.csv", {0: 61.12})
    ingest_sources(project, T2)
    shutil.copy(original, original.with_name("month (1).csv"))
    assert ingest_sources(project, T2).added == 0
    for last in (1, 2):
        write_incoming_file(project, "month.csv", {hour: hour for hour in range(last + 1)})
        ingest_sources(project, T3)
    assert get_current_values(project) == {0: 61.12, 1: 1, 2: 2}
    write_incoming_file(project, "month.csv", {0: 70, 1: 1, 2: 2})
    ingest_sources(project, T3)
    assert get_current_values(project)[0] == 70


def test_ingest_stores_each_issue_time_once(tmp_path):
    project = create_project(tmp_path, weather={"path": "incoming", "time": "time", "issued": "issued"})
    for name, vintages in [("a", {18: 9}), ("b", {6: 5, 12: 9}), ("c", {6: 5, 18: 9}), ("d", {6: 4})]:
        lines = [f"2024-01-02 12:00,2024-01-01 {hour:02}:00,{value}\n" for hour, value in vintages.items()]
        write_incoming_file(project, f"{name}.csv", "time,issued,temperature\n" + "".join(lines))
        ingest_sources(project, T3)
    actual = sorted(
        ((available_at - START) / HOUR, value) for _, value, available_at in list_row_versions(project)
    )
    assert actual == [(6, 4), (6, 5), (12, 9), (18, 9)]


def test_ingest_matches_headers_regardless_of_case(tmp_path):
    project = create_project(
        tmp_path, loads={"path": "incoming/a*"}, zones={"path": "incoming/z*", "wide": True}
    )
    for hour, name in enumerate(["Net load", " NET LOAD "]):
        write_incoming_file(project, f"a{hour}.csv", format_csv({hour: 1}, f"time,{name}"))
        write_incoming_file(project, f"z{hour}.csv", format_csv({hour: "1,2"}, f"time,{name},South"))
        ingest_sources(project, T1)
    names = {(row["series"], row["variable"]) for row in read_stored_observations(project)}
    assert names == {("default", "Net load"), ("Net load", "value"), ("South", "value")}


def test_ingest_renames_series_and_variables(tmp_path):
    project = create_project(
        tmp_path, meter={"path": "incoming", "rename": {"default": "Berlin", "mw": "load"}}
    )
    write_incoming_file(project, "a.csv", format_csv({0: 1}, "time,MW"))
    ingest_sources(project, T1)
    assert [(row["series"], row["variable"]) for row in read_stored_observations(project)] == [
        ("Berlin", "load")
    ]


def test_ingest_reads_naive_times_in_job_timezone(tmp_path):
    project = create_project(tmp_path, {"timezone": "Europe/Berlin"}, meter={"path": "incoming"})
    write_incoming_file(project, "a.csv", {1: 5})
    ingest_sources(project, T1)
    swarmcast.append(
        project, pd.DataFrame({"time": ["2024-01-01 02:00"], "load": [6]}), at="2024-01-03 01:00"
    )
    assert list_row_versions(project) == [(0, 5, None), (1, 6, T2)]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_append_deduplicates_and_corrects_frames(project, convert):
    frame = pd.DataFrame({"unique_id": "a", "ds": pd.date_range("2024-01-01", periods=2, freq="h"), "y": 1.0})
    frames = [frame, frame, frame.assign(y=[1.0, 2.0]), frame]
    assert [swarmcast.append(project, convert(rows), at=T1).added for rows in frames] == [2, 0, 1, 1]
    with pytest.raises(DataError):
        swarmcast.append(project, pd.DataFrame({"name": ["x"], "note": ["y"]}))
    assert list_row_versions(project) == [(0, 1, None), (1, 1, None), (1, 2, T1), (1, 1, T1)]


def test_ingest_reads_only_stored_rows_near_new_ones(project, monkeypatch):
    times = pd.date_range("2023-01-01", "2024-01-01", freq="h")
    swarmcast.append(project, pd.DataFrame({"time": times, "load": 1.0}))
    row_counts, read = [], Snapshot.read_rows

    def count_rows(snapshot, *args, **filters):
        rows = read(snapshot, *args, **filters)
        row_counts.append(len(rows) if snapshot.table is OBSERVATIONS else 0)
        return rows

    monkeypatch.setattr(Snapshot, "read_rows", count_rows)
    write_incoming_file(project, "a.csv", format_csv({0: 1, 1: 2}) + "2023-01-05 00:00,7\n")
    assert ingest_sources(project, T1).added == 2
    assert sum(row_counts) == 2


FILES = st.dictionaries(st.integers(0, 3), st.integers(1, 3), min_size=1)


@settings(max_examples=12)
@given(st.lists(st.lists(FILES, min_size=1, max_size=3), min_size=1, max_size=3))
def test_ingest_matches_dictionary_model(ticks):
    with TemporaryDirectory() as directory:
        project, expected = create_project(Path(directory), incoming={"path": "incoming"}), {}
        for tick, files in enumerate(ticks):
            for number, values in enumerate(files):
                write_incoming_file(
                    project, f"{tick}-{number}.csv", format_csv(values) + "\n" * (3 * tick + number)
                )  # no copies
                expected |= values
            ingest_sources(project, T1 + tick)
            assert get_current_values(project) == expected
        row_versions = list_row_versions(project)
        for hour in expected:
            values = [value for row_hour, value, _ in row_versions if row_hour == hour]
            assert all(previous != current for previous, current in pairwise(values))
