"""Read and write the files of a Delta table's log, below the level of deltalake."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import FileSystem

LOG_DIRECTORY = "_delta_log"
TABLE_PROPERTIES = {"delta.checkpointInterval": "8", "delta.logRetentionDuration": "interval 1 day"}
APPLICATION_ID = "swarmcast"
"""The Delta transaction identifier whose version counts a table's appends."""
ACTION_COUNT_KEY = "swarmcastActionCount"
"""The `commitInfo` key that makes a truncation between two lines detectable."""

type LogAction = dict[str, Any]


def get_entry_path(version: int) -> str:
    return f"{LOG_DIRECTORY}/{version:020}.json"


def read_file(filesystem: FileSystem, path: str) -> bytes:
    with filesystem.open_input_stream(path) as file:
        return bytes(file.read())


def read_log_entry(filesystem: FileSystem, version: int) -> list[LogAction] | None:
    """Return the actions of log entry `version`, or None if the entry is empty or truncated."""
    content = read_file(filesystem, get_entry_path(version))
    try:
        actions = [json.loads(line) for line in content.splitlines() if line]
    except ValueError:
        return None
    if not actions or (version == 0 and not any("metaData" in action for action in actions)):
        return None
    expected_count = int(actions[0].get("commitInfo", {}).get(ACTION_COUNT_KEY, 0))
    return actions if len(actions) > expected_count else None  # the count excludes commitInfo


def serialize_file_statistics(rows: pa.Table, key_columns: Iterable[str]) -> str:
    """Return the `stats` field of an add action: the row count, and the bounds of `key_columns`."""
    bounds = {column: pc.min_max(rows[column]).as_py() for column in key_columns}
    statistics = {
        "numRecords": len(rows),
        "minValues": {column: bound["min"] for column, bound in bounds.items()},
        "maxValues": {column: bound["max"] for column, bound in bounds.items()},
        "nullCount": {column: rows[column].null_count for column in bounds},
    }
    return json.dumps(statistics, default=datetime.isoformat)


def get_epoch_milliseconds() -> int:
    return time.time_ns() // 1_000_000


def fsync_paths(paths: Iterable[Path]) -> None:
    """Flush files and directories to durable storage. Does nothing on Windows."""
    for path in paths if os.name == "posix" else ():
        with suppress(FileNotFoundError):  # another writer's temporary file
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
