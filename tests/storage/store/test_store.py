import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers import run_s3_server

from swarmcast_storage.errors import StoreError
from swarmcast_storage.maintenance import compact_table, vacuum_table
from swarmcast_storage.migrations import STORE_FORMAT
from swarmcast_storage.snapshot import ConflictError
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import CUTOFFS


def build_cutoffs(job, origins, cutoff=0):
    return build_arrow_table(
        CUTOFFS, ({"job": job, "origin": at, "attempt": 0, "cutoff": cutoff} for at in origins)
    )


def read_cutoffs(store, **filters):
    return [(row["job"], row["origin"], row["cutoff"]) for row in store.read_records(CUTOFFS, **filters)]


def create_store(location):
    store = Store(location)
    store.create()
    return store


@pytest.fixture
def store(tmp_path):
    return create_store(tmp_path / "Störe 100%20 #1")


names = st.sampled_from(["", "a", "a'b", "B", "é", "日本", "z" * 80])
batches = st.lists(st.tuples(names, st.sets(st.integers(-3, 6), min_size=1)), max_size=12)


@settings(max_examples=12)
@given(batches, names, st.integers(-3, 6), st.sets(names))
def test_insert_compaction_and_filters_match_dictionary_model(tmp_path_factory, batches, job, low, jobs):
    store, first_values = create_store(tmp_path_factory.mktemp("store")), {}
    for number, (name, origins) in enumerate(batches):
        new = store.insert_new_rows(CUTOFFS, build_cutoffs(name, origins, number))
        assert len(new) == sum((name, at) not in first_values for at in origins)
        first_values = {(name, at): number for at in origins} | first_values
    compact_table(store.open_snapshot(CUTOFFS))
    expected = sorted((*key, number) for key, number in first_values.items())
    assert read_cutoffs(store) == expected
    assert read_cutoffs(store, job=job, origin=(low, None)) == [
        r for r in expected if r[0] == job and r[1] >= low
    ]
    assert read_cutoffs(store, job=jobs, origin=(None, low)) == [
        r for r in expected if r[0] in jobs and r[1] <= low
    ]


def test_compact_table_merges_each_size_tier(store):
    for number in range(16):
        store.append_rows(CUTOFFS, build_cutoffs(str(number), range(1 if number % 2 else 10)))
    before = read_cutoffs(store)
    assert compact_table(store.open_snapshot(CUTOFFS)) == 16
    assert sorted(store.open_snapshot(CUTOFFS).list_files()["num_records"].to_pylist()) == [8, 80]
    assert read_cutoffs(store) == before


def test_commit_syncs_data_file_before_log_entry(store, monkeypatch):
    table_directory, synced = Path(store.url, "cutoffs"), {}
    entry = table_directory / "_delta_log" / f"{1:020}.json"
    monkeypatch.setattr(os, "fsync", lambda file: synced.update({os.fstat(file).st_ino: entry.exists()}))
    store.append_rows(CUTOFFS, build_cutoffs("a", [0]))
    paths = *table_directory.glob("*.parquet"), table_directory, entry, entry.parent
    assert [synced[path.stat().st_ino] for path in paths] == [False, False, True, True]


def test_commit_rejects_stale_snapshot(store):
    stale = store.open_snapshot(CUTOFFS)
    store.append_rows(CUTOFFS, build_cutoffs("quick", [1]))
    with pytest.raises(ConflictError):
        stale.commit(stale.stage_rows(build_cutoffs("slow", [1])))
    assert read_cutoffs(store) == [("quick", 1, 0)]


def run_concurrent_writers(store, batch_count):
    """Run writers of the same keys beside compactors, and assert that a reader sees only whole batches."""

    def insert_batches(writer):
        return sum(
            len(store.insert_new_rows(CUTOFFS, build_cutoffs(str(job), range(5), writer)))
            for job in range(batch_count)
        )

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(insert_batches, writer) for writer in range(3)]
        while not all(writer.done() for writer in writers):
            list(pool.map(lambda _: compact_table(store.open_snapshot(CUTOFFS)), range(2)))
            rows = read_cutoffs(store)
            assert len(rows) == 5 * len({job for job, *_ in rows})
    assert sum(writer.result() for writer in writers) == 5 * batch_count
    assert [row[:2] for row in read_cutoffs(store)] == sorted(
        (str(job), at) for job in range(batch_count) for at in range(5)
    )


def test_insert_keeps_keys_unique_under_concurrent_compaction(store):
    run_concurrent_writers(store, 20)


def test_store_sends_log_and_data_files_to_same_s3_endpoint(s3_bucket, s3_env, monkeypatch):
    with run_s3_server() as other:
        monkeypatch.setenv("AWS_ENDPOINT_URL", other["AWS_ENDPOINT_URL"])
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3_env["AWS_ENDPOINT_URL"])
        create_store(s3_bucket).append_rows(CUTOFFS, build_cutoffs("a", [1]))
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_env["AWS_ENDPOINT_URL"])
    assert read_cutoffs(Store(s3_bucket)) == [("a", 1, 0)]


def test_store_supports_concurrency_and_copy_on_s3(s3_bucket, tmp_path):
    store = create_store(f"{s3_bucket}/deep/store")
    run_concurrent_writers(store, 9)
    compact_table(store.open_snapshot(CUTOFFS))
    assert vacuum_table(store.open_snapshot(CUTOFFS), 0) >= 8
    store.copy_to(copy := Store(tmp_path / "copy"))
    assert read_cutoffs(copy) == read_cutoffs(store)
    assert copy.open_snapshot(CUTOFFS).append_count == 9


def test_copy_to_preserves_append_count_of_empty_table(store, tmp_path):
    store.copy_to(copy := Store(tmp_path / "copy"))
    assert copy.open_snapshot(CUTOFFS).append_count == 0
    copy.append_rows(CUTOFFS, build_cutoffs("a", [0]))
    assert copy.open_snapshot(CUTOFFS).append_count == 1


def test_vacuum_table_respects_grace_period_and_orphan_retention(store, tmp_path):
    for number in range(8):
        store.append_rows(CUTOFFS, build_cutoffs("a", [number]))
    reader, writer = store.open_snapshot(CUTOFFS), store.open_snapshot(CUTOFFS)
    pending, (orphan,) = (
        writer.stage_rows(build_cutoffs("b", [0])),
        writer.stage_rows(build_cutoffs("c", [0])),
    )
    os.utime(f"{store.url}/cutoffs/{orphan.path}", (0, 0))
    assert compact_table(store.open_snapshot(CUTOFFS)) == 8
    assert vacuum_table(store.open_snapshot(CUTOFFS), 1) == 1
    assert len(reader.read_rows()) == 8
    assert vacuum_table(store.open_snapshot(CUTOFFS), 0) == 8
    writer.commit(pending)
    assert len(read_cutoffs(store)) == 9


def test_deltalake_reads_tables_using_file_statistics(tmp_path):
    store = create_store(tmp_path)
    store.append_rows(CUTOFFS, build_cutoffs("a", [0, 3600]))
    store.append_rows(CUTOFFS, build_cutoffs("b", [7200]))
    scanned = DeltaTable(tmp_path / "cutoffs").scan(["job"], "origin >= '1970-01-01T01:00:00Z'").read_all()
    assert sorted(pa.table(scanned)["job"].to_pylist()) == ["a", "b"]


def test_open_rejects_newer_format_without_writing(tmp_path):
    create_store(tmp_path)
    (tmp_path / "format.json").write_text(json.dumps({"format": STORE_FORMAT + 1}))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(StoreError, match=f"has format {STORE_FORMAT + 1}.*upgrade swarmcast"):
        create_store(tmp_path).append_rows(CUTOFFS, build_cutoffs("a", [0]))
    assert sorted(tmp_path.rglob("*")) == before


def test_read_raises_store_error_for_missing_store_or_corrupt_file(tmp_path):
    with pytest.raises(StoreError, match="there is no store"):
        read_cutoffs(Store(tmp_path))
    create_store(tmp_path).append_rows(CUTOFFS, build_cutoffs("a", [0]))
    next(tmp_path.glob("cutoffs/*.parquet")).write_bytes(b"half")
    with pytest.raises(StoreError, match="cannot read the cutoffs table"):
        read_cutoffs(Store(tmp_path))
