"""Add observations to a project's store, from its sources, a history file or a frame."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from swarmcast.pipeline.project import Project, list_covariate_names
from swarmcast.timestamps import TimeInput, parse_timestamp
from swarmcast_storage.reading import NoRowsError, ParsedInput
from swarmcast_storage.sources.options import FileSource, Source
from swarmcast_storage.sources.parsing import SourceParser
from swarmcast_storage.sources.polling import poll_source
from swarmcast_storage.sources.transaction import IngestTransaction
from swarmcast_storage.store import Row, retry_transaction
from swarmcast_storage.tables import OBSERVATIONS
from swarmcast_storage.zones import parse_timezone

APPEND_SOURCE_NAME = "python"


@dataclass(frozen=True)
class IngestResult:
    """`problems` lists a rejected file once, and a failing source at every call."""

    added: int
    """The number of rows that were new to the store."""
    rejected: int
    failed: int
    problems: list[str]


def ingest_sources(project: Project, at: int, local_only: bool = False) -> IngestResult:
    """Poll each source at the Unix time `at`. Source errors are returned, and store errors raised."""
    records: list[Row] = []
    failures = []
    requires_timezone = project.timezone is not None
    for name, source in project.sources.items():
        if local_only and not (isinstance(source, FileSource) and not source.path.startswith("s3://")):
            continue
        poll = partial(
            poll_source,
            source=source,
            project_directory=project.directory,
            requires_timezone=requires_timezone,
        )
        if failure := _run_transaction(project, name, at, records, poll):
            failures.append(f"source {name}: {failure}")
    return _summarize_records(records, failures)


def append(
    project: Project | str | Path,
    frame: Any,
    *,
    name: str = "frame",
    at: TimeInput | int | None = None,
    bulk: bool = False,
    **options: Any,
) -> IngestResult:
    """Add a pandas, Polars or Arrow frame to a project's observations. `options` are reading options.

    Its rows are available from `at` (default: now). With `bulk`, or in an empty store, they are history.
    Rows that are already stored are skipped, and `swarmcast withdraw NAME` withdraws the others.
    """
    project = project if isinstance(project, Project) else Project.open(project)
    zones = {job.timezone for job in project.jobs.values()}
    source = Source.parse({"timezone": zones.pop() if len(zones) == 1 else None} | options)
    source = source.add_covariate_names(list_covariate_names(project.jobs))
    if not isinstance(at, int):
        at = int(time.time()) if at is None else parse_timestamp(at, parse_timezone(project.timezone), "at")
    parser = SourceParser(source, requires_timezone=project.timezone is not None)
    try:
        reading = parser.parse_content(frame)
    except NoRowsError:
        return _summarize_records([], [])
    if warning := parser.format_warning(reading):
        warnings.warn(warning, stacklevel=2)
    project.store.create()
    is_history = bulk or not project.store.open_snapshot(OBSERVATIONS).append_count
    return _store_observations(project, APPEND_SOURCE_NAME, name, reading, at, is_history, warning)


def load_history(project: Project, source: str, reading: ParsedInput, name: str) -> IngestResult:
    """Store the file `name` that was given to `init` as the first load of `source`."""
    return _store_observations(project, source, name, reading, int(time.time()), is_history=True)


def _store_observations(
    project: Project,
    source_name: str,
    name: str,
    reading: ParsedInput,
    now: int,
    is_history: bool,
    warning: str | None = None,
) -> IngestResult:
    def commit_observations(transaction: IngestTransaction) -> None:
        transaction.is_history = is_history
        transaction.add_observations(f"{source_name}/{name}", reading, is_reread=False, message=warning)
        transaction.commit()

    records: list[Row] = []
    _run_transaction(project, source_name, now, records, commit_observations)
    return _summarize_records(records, [])


def _run_transaction[T](
    project: Project, source_name: str, now: int, records: list[Row], body: Callable[[IngestTransaction], T]
) -> T:
    """Call `body` with a new transaction until it commits without a conflict."""
    return retry_transaction(lambda: body(IngestTransaction(project.store, source_name, now, records)))


def _summarize_records(records: list[Row], failures: list[str]) -> IngestResult:
    # A transaction that is retried after a conflict records its inputs again.
    messages = dict.fromkeys(
        f"{record['input']}{' is rejected' if record['outcome'] == 'rejected' else ''}: {record['message']}"
        for record in records
        if record.get("message") and record["outcome"] != "failed"
    )
    rejected_count = len({record["input"] for record in records if record["outcome"] == "rejected"})
    added_count = sum(record["added"] for record in records)
    return IngestResult(added_count, rejected_count, len(failures), [*messages, *failures])
