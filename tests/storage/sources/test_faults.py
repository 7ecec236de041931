"""Ingest under `kill -9` and with concurrent runs, in real processes."""

import subprocess
import sys

import pytest
from support.ingestion import (
    DAY,
    START,
    create_project,
    list_input_outcomes,
    list_row_versions,
    write_incoming_file,
)

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.sources import transaction

T1, T2 = START + DAY, START + 2 * DAY
FILES = {"a.csv": {0: 1, 1: 1}, "b.csv": {1: 2, 2: 1}, "c.csv": {2: 1, 3: 1}, "d.csv": {3: 2, 4: 1}}
FIRST_LOAD = [(0, 1), (1, 1), (1, 2), (2, 1), (3, 1), (3, 2), (4, 1)]
CHILD_SCRIPT = f"""
import os, pathlib, sys
from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast.pipeline.project import Project
from swarmcast_storage import reading, snapshot
from swarmcast_storage.sources import changes
from swarmcast_storage.sources import transaction

transaction.MAX_PENDING_ROW_COUNT = 4
commit, remaining = snapshot.Snapshot.commit, [*range(int(sys.argv[2]), -1, -1)]
snapshot.Snapshot.commit = lambda *args: commit(*args) if remaining.pop(0) else os.kill(os.getpid(), 9)
settings = {{"jobs": {{"load": {{}}}}, "sources": {{"incoming": {{"path": "incoming"}}}}}}
print(flush=True), input()
print(ingest_sources(Project.parse(pathlib.Path(sys.argv[1]), settings), {T1}).added)
"""


def start_child(project, commit_count):
    """Start a process that ingests when it reads a line, and is killed after `commit_count` commits."""
    command = [sys.executable, "-c", CHILD_SCRIPT, str(project.directory), str(commit_count)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def project_with_files(project, monkeypatch):
    monkeypatch.setattr(transaction, "MAX_PENDING_ROW_COUNT", 4)
    for name, values in FILES.items():
        write_incoming_file(project, name, values)
    return project


@pytest.mark.parametrize("commit_count", [1, 2, 3])
def test_ingest_after_kill_matches_uninterrupted_run(project_with_files, commit_count):
    child = start_child(project_with_files, commit_count)
    child.communicate("\n")
    assert child.returncode == -9
    ingest_sources(project_with_files, T1)
    assert list_row_versions(project_with_files) == [(*row, None) for row in FIRST_LOAD]
    write_incoming_file(project_with_files, "e.csv", {5: 1})
    ingest_sources(project_with_files, T2)
    assert list_row_versions(project_with_files)[-1] == (5, 1, T2)


def test_concurrent_ingests_add_each_row_once(project_with_files):
    children = [start_child(project_with_files, 99) for _ in range(3)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    assert sum(int(child.communicate()[0]) for child in children) == len(FIRST_LOAD)
    assert list_row_versions(project_with_files) == [(*row, None) for row in FIRST_LOAD]
    assert list_input_outcomes(project_with_files) == [(f"incoming/{name}", "ingested") for name in FILES]


def test_ingest_of_older_file_does_not_overwrite_newer_file(project, monkeypatch):
    stage = Snapshot.stage_rows

    def stage_after_concurrent_ingest(snapshot, rows):
        monkeypatch.undo()
        write_incoming_file(project, "a.csv", {0: 12})
        ingest_sources(create_project(project.directory, incoming={"path": "incoming"}), T1)
        return stage(snapshot, rows)

    write_incoming_file(project, "a.csv", {0: 1})
    monkeypatch.setattr(Snapshot, "stage_rows", stage_after_concurrent_ingest)
    assert ingest_sources(project, T1).added == 0
    assert list_row_versions(project) == [(0, 12, None)]
