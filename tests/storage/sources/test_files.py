"""Which files of a directory, a glob or an S3 prefix are read, and how invalid ones are handled."""

import os

import boto3
import pytest
from support.ingestion import (
    DAY,
    START,
    create_project,
    format_csv,
    get_current_values,
    list_input_outcomes,
    list_row_versions,
    write_incoming_file,
)

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.sources import listing
from swarmcast_storage.tables import INPUTS

T1, T2 = START + DAY, START + 2 * DAY


@pytest.fixture
def opened_names(monkeypatch):
    names, open_file = [], listing.SourceFile.read_bytes
    monkeypatch.setattr(
        listing.SourceFile, "read_bytes", lambda file: names.append(file.name) or open_file(file)
    )
    return names


def test_ingest_opens_only_new_files_and_writes_nothing_when_idle(project, opened_names):
    for hour in range(5):
        write_incoming_file(project, f"old/{hour}.csv", {hour: 1})
    write_incoming_file(project, "bad.csv", "no,times\nat,all\n")
    ingest_sources(project, T1)
    write_incoming_file(project, "new.csv", {9: 1})
    opened_names.clear()
    ingest_sources(project, T2)
    writes = project.store.open_snapshot(INPUTS).append_count
    ingest_sources(project, T2)
    assert opened_names == ["new.csv"]
    assert project.store.open_snapshot(INPUTS).append_count == writes


def test_ingest_corrects_row_truncated_during_write(project):
    content = format_csv({0: 1234, 1: 5678})
    write_incoming_file(project, "a.csv", content[:-3])
    ingest_sources(project, T1)
    write_incoming_file(project, "a.csv", content)
    ingest_sources(project, T2)
    assert list_row_versions(project) == [(0, 1234, None), (1, 56, None), (1, 5678, T2)]


def test_ingest_detects_change_with_same_size_and_mtime(project):
    path = write_incoming_file(project, "a.csv", {0: 1})
    ingest_sources(project, T1)
    mtime_ns = path.stat().st_mtime_ns
    path.write_text(format_csv({0: 2}))
    os.utime(path, ns=(mtime_ns, mtime_ns))
    ingest_sources(project, T2)
    assert get_current_values(project) == {0: 2}


def test_ingest_ignores_temporary_and_lock_files(project):
    names = [
        "~$a.xlsx",
        ".~lock.a.csv#",
        ".a.csv.x1",
        "a.csv.part",
        "a.TMP",
        "a.csv~",
        "a.crdownload",
        "Thumbs.db",
    ]
    for name in [*names, ".git/a.csv"]:
        write_incoming_file(project, name, {0: 1})
    write_incoming_file(project, "empty.csv", "")
    assert ingest_sources(project, T1).problems == []
    assert list_input_outcomes(project) == []


def test_ingest_reports_invalid_file_once_and_retries_on_change(project):
    text = format_csv({0: 1}) + "2024-01-01 00:00,2\n"
    bad = write_incoming_file(project, "bad.csv", text)
    write_incoming_file(project, "good.csv", {1: 1})
    result = ingest_sources(project, T1)
    assert (result.added, result.rejected, bad.read_text()) == (1, 1, text)
    assert "incoming/bad.csv is rejected" in result.problems[0]
    bad.touch()
    assert ingest_sources(project, T1).rejected == 0
    write_incoming_file(project, "bad.csv", {0: 2})
    assert ingest_sources(project, T2).added == 1
    assert [outcome for name, outcome in list_input_outcomes(project) if "bad" in name] == [
        "rejected",
        "ingested",
    ]


def test_ingest_retries_invalid_file_when_settings_change(project):
    write_incoming_file(project, "a.csv", "time,load\n01/02/2024 00:00,1\n01/02/2024 01:00,2\n")
    assert ingest_sources(project, T1).rejected == 1
    ingest_sources(create_project(project.directory, incoming={"path": "incoming", "dates": "mdy"}), T1)
    assert get_current_values(project) == {24: 1, 25: 2}


def test_ingest_records_removal_of_invalid_file(project):
    bad = write_incoming_file(project, "bad.csv", "no,times\nat,all\n")
    ingest_sources(project, T1)
    bad.unlink()
    ingest_sources(project, T1)
    ingest_sources(project, T2)
    assert list_input_outcomes(project) == [("incoming/bad.csv", "rejected"), ("incoming/bad.csv", "removed")]


def test_ingest_retries_unreadable_file_at_every_poll(project, monkeypatch):
    write_incoming_file(project, "a.csv", {0: 1})
    with monkeypatch.context() as patch:
        patch.setattr(listing.SourceFile, "read_bytes", lambda file: os.read(-1, 1))
        assert [ingest_sources(project, T1).rejected for _ in range(2)] == [1, 0]
    assert ingest_sources(project, T2).added == 1


def test_ingest_reports_line_of_invalid_row(project):
    write_incoming_file(
        project,
        "a.csv",
        format_csv(dict.fromkeys(range(20), 1)).replace("2024-01-01 05:00", "2024-01-41 05:00"),
    )
    result = ingest_sources(project, T1)
    assert (result.added, result.rejected) == (19, 0)
    assert "line 7" in result.problems[0]


def test_ingest_continues_after_missing_directory(tmp_path):
    project = create_project(tmp_path, gone={"path": "nowhere"}, here={"path": "incoming"})
    write_incoming_file(project, "a.csv", {0: 1})
    results = [ingest_sources(project, T1), ingest_sources(project, T2)]
    assert [(result.added, result.failed) for result in results] == [(1, 1), (0, 1)]
    assert "nowhere is missing" in results[1].problems[0]
    (tmp_path / "nowhere").mkdir()
    ingest_sources(project, T2)
    assert [outcome for name, outcome in list_input_outcomes(project) if name == "gone"] == [
        "failed",
        "unchanged",
    ]


@pytest.mark.parametrize(
    ("path", "hours"),
    [("incoming/*.csv", {0}), ("incoming/**/*.csv", {0, 2}), ("incoming/b.txt", {1}), ("incoming/[x]", {2})],
)
def test_ingest_selects_files_by_path(tmp_path, path, hours):
    project = create_project(tmp_path / "odd [name]", files={"path": path})
    for hour, name in enumerate(["a.csv", "b.txt", "[x]/c.csv"]):
        write_incoming_file(project, name, {hour: 1})
    ingest_sources(project, T1)
    assert set(get_current_values(project)) == hours


@pytest.mark.parametrize("prefix", ["meters", "meters/", "meters/day", "meters/day*.csv"])
def test_ingest_reads_s3_prefix_like_directory(tmp_path, s3_bucket, opened_names, monkeypatch, prefix):
    def put_object(key, values):
        client.put_object(Bucket=s3_bucket.removeprefix("s3://"), Key=key, Body=format_csv(values))

    client = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    project = create_project(tmp_path, meters={"path": f"{s3_bucket}/{prefix}"})
    assert ingest_sources(project, T1).problems == []
    for key in ("meters/day 1.csv", "meters/day-2.csv.tmp", "meters-old/day-3.csv"):
        put_object(key, {len(key): 1})
    assert ingest_sources(project, T1, local_only=True).added == 0
    ingest_sources(project, T1)
    put_object("meters/day 1.csv", {16: 2})  # of the same size, and perhaps within the same second
    monkeypatch.setattr(listing, "S3_TIME_RESOLUTION_SECONDS", -9)
    ingest_sources(project, T2)
    opened_names.clear()
    ingest_sources(project, T2)
    assert (list_row_versions(project), opened_names) == ([(16, 1, None), (16, 2, T2)], [])


def test_ingest_reports_missing_bucket(tmp_path, s3_bucket):
    [problem] = ingest_sources(create_project(tmp_path, meters={"path": f"{s3_bucket}-not/x"}), T1).problems
    assert "does not exist" in problem


@pytest.mark.parametrize(("name", "path"), [("a", "incoming"), ("a", "./incoming/*.csv"), ("drop", "drop")])
def test_ingest_treats_undeployed_directory_as_empty(tmp_path, name, path):
    assert ingest_sources(create_project(tmp_path, **{name: {"path": path}}), T1).problems == []


@pytest.mark.parametrize("prefix", ["meters", "meters/", "meters/*.csv"])
def test_ingest_reads_only_keys_under_s3_prefix(tmp_path, s3_bucket, prefix):
    client, bucket = boto3.client("s3"), s3_bucket.removeprefix("s3://")
    project = create_project(tmp_path, meters={"path": f"{s3_bucket}/{prefix}"})
    for key in ("meters-test/a.csv", "meters_old/a.csv"):
        client.put_object(Bucket=bucket, Key=key, Body=format_csv({0: 1}))
    assert (ingest_sources(project, T1).problems, get_current_values(project)) == ([], {})
    for hour, key in enumerate(["meters//a.csv", "meters/2024//b.csv"], 1):
        client.put_object(Bucket=bucket, Key=key, Body=format_csv({hour: 2}))
    assert (ingest_sources(project, T1).problems, get_current_values(project)) == ([], {1: 2, 2: 2})


def test_ingest_accepts_credentials_scoped_to_prefix(tmp_path, s3_bucket, start_server, monkeypatch):
    def respond(query):
        if not query:
            return format_csv({0: 1})
        if not query.get("prefix", "").startswith("meters/"):
            return 403, {}, "<Error><Code>AccessDenied</Code></Error>"
        return f"<ListBucketResult>{contents}</ListBucketResult>"

    monkeypatch.setenv("AWS_ENDPOINT_URL", start_server(respond).url)  # serves GET only, so HeadBucket fails
    project, contents = create_project(tmp_path, meters={"path": "s3://bucket/meters"}), ""
    assert ingest_sources(project, T1).problems == []
    fields = "<Key>meters/a.csv</Key><Size>9</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
    contents = f"<Contents>{fields}</Contents>"
    assert (ingest_sources(project, T1).problems, get_current_values(project)) == ([], {0: 1})
