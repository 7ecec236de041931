"""Rebuild the end of a Delta log that a power failure left empty or truncated.

Data files are synced before the log entry that references them, so a damaged entry's rows are still in the
table's directory. The rebuilt entry adds each unreferenced data file that duplicates no row of the table. A
damaged compaction therefore becomes an empty commit, and maintenance repeats it.

Recovery takes no lock. No writer can open a damaged table, and an entry is replaced only if it is still
damaged after the data files were listed, so concurrent recoveries select the same files.
"""

import json
import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyarrow.fs import FileInfo, FileSelector

from swarmcast_storage.delta_log import (
    ACTION_COUNT_KEY,
    APPLICATION_ID,
    LOG_DIRECTORY,
    TABLE_PROPERTIES,
    LogAction,
    fsync_paths,
    get_entry_path,
    get_epoch_milliseconds,
    read_file,
    read_log_entry,
    serialize_file_statistics,
)
from swarmcast_storage.snapshot import LOW_MEMORY_SCAN_OPTIONS, Snapshot, TableLocation
from swarmcast_storage.tables import (
    DELIVERIES,
    HOLDS,
    INPUTS,
    OBSERVATIONS,
    RUNS,
    WITHDRAWALS,
    TableDefinition,
)

RECOVERY_OPERATION = "RECOVER"
MAX_STAGING_SECONDS = 3600  # a data file this much older than the preceding commit is an aborted writer's
_TABLES_WITH_REPEATED_KEYS = (INPUTS.name, DELIVERIES.name, RUNS.name)

logger = logging.getLogger(__name__)


def open_snapshot(table: TableDefinition, location: TableLocation) -> Snapshot:
    """Return the latest snapshot of `table`, first recovering the end of its log if that is damaged."""
    with suppress(DeltaError):  # raised again below, unless recovery removes the cause
        snapshot = Snapshot(table, location.load_delta_table(), location)
        actions = read_log_entry(location.filesystem, snapshot.delta.version())
        # deltalake accepts an empty entry, and another process may have rebuilt it since it was loaded.
        if actions and actions[0].get("commitInfo", {}).get("operation") != RECOVERY_OPERATION:
            return snapshot
    _recover_log(table, location)
    return Snapshot(table, location.load_delta_table(), location)


def _recover_log(table: TableDefinition, location: TableLocation) -> None:
    log_files = location.filesystem.get_file_info(FileSelector(LOG_DIRECTORY, allow_not_found=True))
    entry_names = [file.base_name.removesuffix(".json") for file in log_files if file.extension == "json"]
    checkpoint_version = _find_intact_checkpoint(location, log_files)
    damaged_versions = []
    for version in sorted((int(name) for name in entry_names if name.isdecimal()), reverse=True):
        if read_log_entry(location.filesystem, version):
            break
        damaged_versions.append(version)
    for version in reversed(damaged_versions):
        if version == 0:
            content, summary = _build_creation_entry(table), "it held no rows"
        elif version <= checkpoint_version:
            content, summary = _serialize_entry([]), "a checkpoint holds all its rows"
        else:
            previous = Snapshot(table, location.load_delta_table(version - 1), location)
            actions, summary = _rebuild_actions(previous)
            content = _serialize_entry(actions)
        if read_log_entry(location.filesystem, version) is None:
            _replace_entry(location, version, content)
            message = "Recovered the %s table: %s was empty or truncated, and has been rebuilt; %s"
            logger.warning(message, table.name, get_entry_path(version), summary)


def _find_intact_checkpoint(location: TableLocation, log_files: list[FileInfo]) -> int:
    """Return the version of the latest readable checkpoint, or -1, deleting the damaged ones after it."""
    paths = [file.path for file in log_files if file.path.endswith(".checkpoint.parquet")]
    for path in sorted(paths, reverse=True):
        try:
            pq.read_metadata(path, filesystem=location.filesystem)
        except FileNotFoundError:  # deleted by a concurrent recovery
            continue
        except pa.ArrowInvalid:
            for damaged_path in (f"{LOG_DIRECTORY}/_last_checkpoint", path):
                with suppress(FileNotFoundError):
                    location.filesystem.delete_file(damaged_path)
            logger.warning("Deleted the truncated checkpoint %s/%s; its log is replayed", location.uri, path)
        else:
            return int(Path(path).name.partition(".")[0])
    return -1


def _build_creation_entry(table: TableDefinition) -> bytes:
    with TemporaryDirectory() as directory:
        DeltaTable.create(directory, table.schema, configuration=TABLE_PROPERTIES)
        return Path(directory, get_entry_path(0)).read_bytes()


def _rebuild_actions(previous: Snapshot) -> tuple[list[LogAction], str]:
    """Return the actions of the damaged commit that followed `previous`, and a summary for the user."""
    table, files, now = previous.table, previous.list_files(), get_epoch_milliseconds()
    listing = previous.filesystem.get_file_info(FileSelector(""))
    is_present = pc.field("path").isin([file.path for file in listing])
    # Files are missing if the damaged commit replaced them and they were vacuumed since.
    missing_files = files.filter(~is_present)
    missing_row_count = pc.sum(missing_files["num_records"]).as_py() or 0
    committed_dataset = previous.build_file_dataset(files.filter(is_present))
    actions: list[LogAction] = []
    recovered_rows, append_count = table.schema.empty_table(), previous.append_count + 1
    for file in _list_unreferenced_files(previous, listing):
        try:
            rows = previous.build_file_dataset(pa.table({"path": [file.path]})).to_table(
                **LOW_MEMORY_SCAN_OPTIONS
            )
        except FileNotFoundError, pa.ArrowInvalid:  # an aborted writer's
            continue
        if table is OBSERVATIONS and not missing_row_count and _reuses_batch_number(rows, files):
            continue  # its writer lost a conflict, and retried with later batch numbers
        if not _has_duplicates(table, rows, committed_dataset, recovered_rows):
            recovered_rows = pa.concat_tables([recovered_rows, rows])
            add = {"path": file.path, "partitionValues": {}, "size": file.size, "modificationTime": now}
            statistics = serialize_file_statistics(rows, table.key)
            actions.append({"add": add | {"dataChange": True, "stats": statistics}})
    if not actions:
        return [], "no data file held rows that the table lacks"
    summary = f"{len(recovered_rows):,} rows were restored from {len(actions)} data file(s)"
    if len(recovered_rows) >= missing_row_count:
        removal = {"dataChange": True, "deletionTimestamp": now}
        actions += [{"remove": removal | {"path": path}} for path in missing_files["path"].to_pylist()]
    if len(recovered_rows) > missing_row_count:
        if table is HOLDS:  # the next row's `number` is the append count, which a backup's commit sets
            append_count = max(append_count, pc.max(recovered_rows["number"]).as_py() + 1)
        actions.append({"txn": {"appId": APPLICATION_ID, "version": append_count}})
    return actions, summary


def _list_unreferenced_files(previous: Snapshot, listing: list[FileInfo]) -> list[FileInfo]:
    """Return the data files that the damaged commit may have added, the most probable first."""
    filesystem, version = previous.filesystem, previous.delta.version()
    entry_prefix = read_file(filesystem, get_entry_path(version + 1))
    previous_mtime_ns = filesystem.get_file_info(get_entry_path(version)).mtime_ns or 0
    min_mtime_ns = previous_mtime_ns - MAX_STAGING_SECONDS * 10**9
    referenced_paths = set(previous.list_files()["path"].to_pylist())
    files = [file for file in listing if file.extension == "parquet" and file.path not in referenced_paths]
    named_paths = {file.path for file in files if file.path.encode() in entry_prefix}
    return sorted(
        (file for file in files if file.path in named_paths or file.mtime_ns >= min_mtime_ns),
        key=lambda file: (file.path in named_paths, file.mtime_ns, file.path),
        reverse=True,
    )


def _has_duplicates(
    table: TableDefinition, rows: pa.Table, committed_dataset: ds.Dataset, recovered_rows: pa.Table
) -> bool:
    """Return whether any of `rows` is in `committed_dataset` or in `recovered_rows`."""
    if table.name in _TABLES_WITH_REPEATED_KEYS:
        columns = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    else:
        columns = [*table.key, "undone"] if table is WITHDRAWALS else list(table.key)
    last_key = table.key[-1]
    committed_rows = committed_dataset.to_table(
        columns, pc.field(last_key).isin(rows[last_key]), **LOW_MEMORY_SCAN_OPTIONS
    )
    known_rows = pa.concat_tables([committed_rows, recovered_rows.select(columns)])
    all_rows = pa.concat_tables([known_rows, rows.select(columns)])
    all_count, known_count, file_count = (
        len(part.group_by(columns).aggregate([])) for part in (all_rows, known_rows, rows)
    )
    return all_count < known_count + file_count


def _reuses_batch_number(observations: pa.Table, committed_files: pa.Table) -> bool:
    first_batch = pc.min(observations["batch"]).as_py()
    return len(committed_files) > 0 and first_batch <= pc.max(committed_files["max.batch"]).as_py()


def _serialize_entry(actions: list[LogAction]) -> bytes:
    commit_info = {
        "timestamp": get_epoch_milliseconds(),
        "operation": RECOVERY_OPERATION,
        ACTION_COUNT_KEY: str(len(actions)),
    }
    return "\n".join(map(json.dumps, [{"commitInfo": commit_info}, *actions])).encode()


def _replace_entry(location: TableLocation, version: int, content: bytes) -> None:
    temporary_path, directory = f"{LOG_DIRECTORY}/.{uuid4().hex}.tmp", location.local_directory
    with location.filesystem.open_output_stream(temporary_path) as file:
        file.write(content)
    fsync_paths([directory / temporary_path] if directory else [])
    location.filesystem.move(temporary_path, get_entry_path(version))
    fsync_paths([directory / LOG_DIRECTORY] if directory else [])
