"""Recovery of a Delta log whose last entries are empty or truncated."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmcast_storage.errors import StoreError
from swarmcast_storage.maintenance import compact_table, vacuum_table
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import CUTOFFS, OBSERVATIONS, RUNS

TRUNCATIONS = {
    "empty": lambda content: b"",
    "half": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "first line only": lambda content: content.splitlines(keepends=True)[0],
    "without last line": lambda content: content.rpartition(b"\n")[0],
}


def build_cutoffs(*origins, cutoff=0):
    return build_arrow_table(
        CUTOFFS, ({"job": "a", "origin": at, "attempt": 0, "cutoff": cutoff} for at in origins)
    )


def create_store(directory, commit_count):
    store = Store(directory)
    store.create()
    for origin in range(commit_count):
        store.append_rows(CUTOFFS, build_cutoffs(origin))
    return store


def list_entries(store, table=CUTOFFS):
    return sorted(Path(store.url, table.name, "_delta_log").glob("*.json"))


def truncate_file(path, truncation="half"):
    path.write_bytes(TRUNCATIONS[truncation](path.read_bytes()))


def read_origins(store):
    return [row["origin"] for row in store.read_records(CUTOFFS)]


@pytest.mark.parametrize("truncation", TRUNCATIONS)
@pytest.mark.parametrize("commit_count", [0, 1, 7, 8])  # version 7 has a checkpoint
def test_open_restores_rows_of_damaged_entry(tmp_path, caplog, commit_count, truncation):
    store = create_store(tmp_path, commit_count)
    truncate_file(entry := list_entries(store)[-1], truncation)
    assert read_origins(store) == list(range(commit_count))
    assert store.open_snapshot(CUTOFFS).append_count == commit_count
    store.append_rows(CUTOFFS, build_cutoffs(commit_count))
    assert len(DeltaTable(tmp_path / "cutoffs").file_uris()) == commit_count + 1
    (message,) = caplog.messages
    assert f"cutoffs table: _delta_log/{entry.name}" in message


@settings(max_examples=15)
@given(commit_count=st.integers(1, 10), is_compacted=st.booleans(), fraction=st.floats(0, 0.999))
def test_open_preserves_rows_for_any_truncation(tmp_path_factory, commit_count, is_compacted, fraction):
    store = create_store(tmp_path_factory.mktemp("store"), commit_count)
    if is_compacted:
        compact_table(store.open_snapshot(CUTOFFS))
    entry = list_entries(store)[-1]
    os.truncate(entry, int(entry.stat().st_size * fraction))
    assert read_origins(store) == list(range(commit_count))


@pytest.mark.parametrize("is_vacuumed", [False, True])
@pytest.mark.parametrize("truncation", ["empty", "without last line"])
def test_open_keeps_each_row_once_after_damaged_compaction(tmp_path, truncation, is_vacuumed):
    store = create_store(tmp_path, 8)
    assert compact_table(store.open_snapshot(CUTOFFS)) == 8
    if is_vacuumed:
        assert vacuum_table(store.open_snapshot(CUTOFFS), 0) == 8
    truncate_file(list_entries(store)[-1], truncation)
    assert (read_origins(store), store.open_snapshot(CUTOFFS).append_count) == (list(range(8)), 8)


@pytest.mark.parametrize("damaged_entry_count", [0, 1, 2])
def test_open_recovers_damaged_checkpoint_and_consecutive_entries(tmp_path, damaged_entry_count):
    store = create_store(tmp_path, 7)
    entries = list_entries(store)
    for path in [*entries[0].parent.glob("*checkpoint*"), *entries[len(entries) - damaged_entry_count :]]:
        truncate_file(path)
    os.utime(entries[-1])  # invalidates this thread's cached snapshot
    assert read_origins(store) == list(range(7))


def test_open_ignores_files_of_aborted_writers(tmp_path):
    store = create_store(tmp_path, 1)
    snapshot = store.open_snapshot(CUTOFFS)
    snapshot.stage_rows(build_cutoffs(0, 5, cutoff=99))  # lost a conflict over origin 0
    (old_file,) = snapshot.stage_rows(build_cutoffs(6))
    os.utime(tmp_path / "cutoffs" / old_file.path, (0, 0))
    (tmp_path / "cutoffs" / "incomplete.parquet").write_bytes(b"PAR1")
    store.append_rows(CUTOFFS, build_cutoffs(1))
    truncate_file(list_entries(store)[-1], "empty")
    assert [(row["origin"], row["cutoff"]) for row in store.read_records(CUTOFFS)] == [(0, 0), (1, 0)]


def test_open_ignores_observations_with_reused_batch_number(tmp_path):
    def build_observations(series, batch):
        return build_arrow_table(
            OBSERVATIONS, [{"series": series, "variable": "load", "time": 0, "batch": batch}]
        )

    store = create_store(tmp_path, 0)
    store.open_snapshot(OBSERVATIONS).stage_rows(build_observations("retried", 1))
    store.append_rows(OBSERVATIONS, build_observations("first", 1))
    store.append_rows(OBSERVATIONS, build_observations("retried", 2))
    truncate_file(list_entries(store, OBSERVATIONS)[-1], "empty")
    rows = store.read_records(OBSERVATIONS)
    assert [(row["series"], row["batch"]) for row in rows] == [("first", 1), ("retried", 2)]


def test_open_restores_rows_with_repeated_key(tmp_path):
    store = create_store(tmp_path, 0)
    for seconds in (1.0, 2.0):
        store.append_rows(
            RUNS, build_arrow_table(RUNS, [{"job": "", "step": "ingest", "finished": 0, "seconds": seconds}])
        )
    truncate_file(list_entries(store, RUNS)[-1], "empty")
    assert sorted(row["seconds"] for row in store.read_records(RUNS)) == [1.0, 2.0]


def test_open_reports_commit_whose_data_file_is_lost(tmp_path, caplog):
    store = create_store(tmp_path, 1)
    snapshot = store.open_snapshot(CUTOFFS)
    snapshot.commit(staged := snapshot.stage_rows(build_cutoffs(1)))
    (tmp_path / "cutoffs" / staged[0].path).unlink()
    truncate_file(list_entries(store)[-1])
    assert read_origins(store) == [0]
    assert "no data file held rows" in caplog.text


def test_open_raises_without_backtrace_for_damaged_earlier_entry(tmp_path):
    store = create_store(tmp_path, 3)
    truncate_file(list_entries(store)[1])
    os.utime(list_entries(store)[-1])
    with pytest.raises(StoreError, match=r"\Acannot read the cutoffs table[^\n]*\Z"):
        read_origins(store)


def test_concurrent_processes_recover_and_append_without_loss(tmp_path):
    store = create_store(tmp_path, 3)
    truncate_file(list_entries(store)[-1], "empty")
    script = (
        "import sys\n"
        "from swarmcast_storage.store import Store, build_arrow_table\n"
        "from swarmcast_storage.tables import CUTOFFS\n"
        "print(flush=True)\n"
        "rows = build_arrow_table(CUTOFFS, [dict(job='a', origin=int(input()), attempt=0)])\n"
        "Store(sys.argv[1]).append_rows(CUTOFFS, rows)"
    )
    command, pipe = [sys.executable, "-c", script, store.url], subprocess.PIPE
    processes = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for origin, process in enumerate(processes, start=3):
        process.stdin.write(b"%d\n" % origin)
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0] * 3
    assert (read_origins(store), store.open_snapshot(CUTOFFS).append_count) == (list(range(6)), 6)
