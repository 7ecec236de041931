"""A project's Delta tables, in a local directory or under an S3 prefix.

Concurrency control is optimistic. A writer computes its rows from a snapshot, its commit fails if another
writer committed first, and it retries on a new snapshot. Concurrent and repeated runs therefore add no
duplicates, and a killed run leaves no partial commit.
"""

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from pyarrow import fs
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from swarmcast_storage.delta_log import TABLE_PROPERTIES, fsync_paths, read_file
from swarmcast_storage.errors import StoreError
from swarmcast_storage.migrations import STORE_FORMAT, select_added_columns
from swarmcast_storage.recovery import open_snapshot
from swarmcast_storage.s3 import (
    build_delta_options,
    check_conditional_writes,
    create_s3_filesystem,
    get_s3_endpoint,
)
from swarmcast_storage.snapshot import ConflictError, Snapshot, TableLocation, translate_store_errors
from swarmcast_storage.tables import TABLES, TIME, TableDefinition

Row = dict[str, Any]
"""A row as Python values, with times in UTC seconds."""

FORMAT_FILE = "format.json"
MAX_TRANSACTION_ATTEMPTS = 100
TRANSACTION_BACKOFF = wait_random_exponential(multiplier=0.02, max=1)  # seconds
_SNAPSHOT_CACHE = threading.local()  # each thread's latest snapshot, by table URI
_TIMESTAMP_SECONDS = pa.timestamp("s", "UTC")


class Store:
    """The tables of one project. Instances are thread-safe. `Snapshot` describes `filters`."""

    def __init__(self, location: str | Path) -> None:
        self.is_on_s3 = str(location).startswith("s3://")
        self.url = str(location).rstrip("/") if self.is_on_s3 else str(Path(location).resolve())
        self._stored_format: int | None = None  # None until it is read

    def exists(self) -> bool:
        with translate_store_errors(f"open the store {self.url}"):
            return bool(self._filesystem.get_file_info(FORMAT_FILE).is_file)

    def create(self) -> None:
        """Create the store, or complete an interrupted creation. An existing store is not modified."""
        if not self.exists():
            self._check_writable()
            for table in TABLES:
                self._create_table(table)
            self._write_format_file()

    def open_snapshot(self, table: TableDefinition) -> Snapshot:
        """Return the latest snapshot of `table`."""
        if self._stored_format is None:
            self._stored_format = self._read_format()
        # `is_latest` costs two metadata requests, far less than replaying the log.
        snapshots: dict[str, Snapshot] = vars(_SNAPSHOT_CACHE)
        uri = self._get_table_uri(table)
        if not ((snapshot := snapshots.get(uri)) and snapshot.is_latest()):
            snapshot = snapshots[uri] = self._load_snapshot(table)
        return snapshot

    def read_rows(
        self,
        table: TableDefinition,
        where: pc.Expression | None = None,
        columns: Sequence[str] | None = None,
        **filters: Any,
    ) -> pa.Table:
        return self.open_snapshot(table).read_rows(where, columns, **filters)

    def read_records(
        self, table: TableDefinition, columns: Sequence[str] | None = None, **filters: Any
    ) -> list[Row]:
        """Return the matching rows as dictionaries, sorted by the table's key."""
        rows = self.read_rows(table, None, columns and list(dict.fromkeys([*table.key, *columns])), **filters)
        return convert_to_records(rows.sort_by([(column, "ascending") for column in table.key]))

    def run_transaction(self, table: TableDefinition, build_rows: Callable[[Snapshot], pa.Table]) -> pa.Table:
        """Append and return `build_rows(snapshot)`, retrying on a new snapshot after a write conflict."""
        staged_rows, staged = None, []

        def attempt_commit() -> pa.Table:
            nonlocal staged_rows, staged
            snapshot = self.open_snapshot(table)
            if (rows := build_rows(snapshot)) is not staged_rows:
                staged_rows, staged = rows, snapshot.stage_rows(rows) if len(rows) else []
            if staged:
                snapshot.commit(staged)
            return rows

        return retry_transaction(attempt_commit)

    def append_rows(self, table: TableDefinition, rows: pa.Table) -> None:
        if len(rows):
            self.run_transaction(table, lambda _: rows)

    def insert_new_rows(self, table: TableDefinition, rows: pa.Table) -> pa.Table:
        """Append and return the rows whose keys are new. Of concurrent writers of one key, the first wins."""
        if not len(rows):
            return rows
        key = list(table.key)
        bounds = {column: tuple(pc.min_max(rows[column]).as_py().values()) for column in key}
        indexed_keys = rows.select(key).append_column("row_index", pa.array(range(len(rows))))

        def select_new_rows(snapshot: Snapshot) -> pa.Table:
            new_keys = indexed_keys.join(snapshot.read_rows(None, key, **bounds), key, join_type="left anti")
            return rows if len(new_keys) == len(rows) else rows.take(new_keys["row_index"])

        return self.run_transaction(table, select_new_rows)

    def copy_to(self, destination: Store) -> None:
        """Copy the store, which may be in use, to `destination`.

        Tables are opened in reverse write order, so every row that a copied row references is copied too.
        """
        if destination.exists():
            raise StoreError(f"{destination.url} already holds a store; move it, or choose another location")
        snapshots = [self.open_snapshot(table) for table in reversed(TABLES)]
        destination._check_writable()
        for snapshot in snapshots:
            table, files = snapshot.table, snapshot.list_files()
            with translate_store_errors(f"copy the {table.name} table"):
                # An interrupted copy may have left files.
                destination._filesystem.delete_dir_contents(table.name, missing_dir_ok=True)
                destination._create_table(table)
                copy, staged = destination._load_snapshot(table), []
                for index in range(len(files)):
                    staged += copy.stage_rows(snapshot.build_file_dataset(files.slice(index, 1)).to_table())
                copy.commit(staged, snapshot.append_count)
        destination._write_format_file()

    def _read_format(self) -> int:
        """Return the number in the format file. Raises `StoreError` if it exceeds `STORE_FORMAT`."""
        if not self.exists():
            raise StoreError(f"there is no store at {self.url}; `swarmcast run` creates one")
        with translate_store_errors(f"open the store {self.url}"):
            content = read_file(self._filesystem, FORMAT_FILE)
        try:
            stored_format = int(json.loads(content)["format"])
        except ValueError, KeyError, TypeError:
            raise StoreError(f"{self.url}/{FORMAT_FILE} is damaged; restore it from a backup") from None
        if stored_format > STORE_FORMAT:
            raise StoreError(
                f"the store {self.url} has format {stored_format}, and this release reads up to format "
                f"{STORE_FORMAT}; upgrade swarmcast"
            )
        return stored_format

    def _prepare_write(self) -> None:
        """Migrate a store of an earlier format. Reads never call this, so they leave it unmodified.

        Each step is idempotent and the format file is written last, so an interrupted migration is repeated.
        """
        self._check_writable()
        if self._stored_format in (None, STORE_FORMAT):
            return
        if self._read_format() < STORE_FORMAT:  # another process may have migrated it
            for table in TABLES:
                retry_transaction(partial(self._add_columns, table))
            self._write_format_file()
        self._stored_format = STORE_FORMAT

    def _add_columns(self, table: TableDefinition) -> None:
        delta = self._load_snapshot(table).delta
        with translate_store_errors(f"migrate the {table.name} table of {self.url}"):
            if columns := select_added_columns(table.schema, [field.name for field in delta.schema().fields]):
                delta.alter.add_columns(Schema.from_arrow(columns).fields)

    def _check_writable(self) -> None:
        if self.is_on_s3:
            check_conditional_writes(self.url, get_s3_endpoint())

    @cached_property
    def _filesystem(self) -> fs.FileSystem:
        if not self.is_on_s3:
            return fs.SubTreeFileSystem(Path(self.url).as_posix(), fs.LocalFileSystem())
        return fs.SubTreeFileSystem(self.url.removeprefix("s3://"), create_s3_filesystem())

    def _get_table_uri(self, table: TableDefinition) -> str:
        return f"{self.url}/{table.name}" if self.is_on_s3 else Path(self.url, table.name).as_uri()

    def _locate_table(self, table: TableDefinition) -> TableLocation:
        return TableLocation(
            uri=self._get_table_uri(table),
            delta_options=build_delta_options() if self.is_on_s3 else {},
            filesystem=fs.SubTreeFileSystem(table.name, self._filesystem),
            local_directory=None if self.is_on_s3 else Path(self.url, table.name),
            check_writable=self._prepare_write,
        )

    def _load_snapshot(self, table: TableDefinition) -> Snapshot:
        with translate_store_errors(f"read the {table.name} table of {self.url}"):
            return open_snapshot(table, self._locate_table(table))

    def _create_table(self, table: TableDefinition) -> None:
        with translate_store_errors(f"create the store {self.url}"):
            location = self._locate_table(table)
            if not self.is_on_s3:
                self._filesystem.create_dir(table.name)
            try:
                DeltaTable.create(
                    location.uri,
                    table.schema,
                    mode="ignore",
                    configuration=TABLE_PROPERTIES,
                    storage_options=location.delta_options,
                )
            except OSError, DeltaError:
                # A concurrent process may have created it.
                if not DeltaTable.is_deltatable(location.uri, location.delta_options):
                    raise

    def _write_format_file(self) -> None:
        """Write the format file atomically. Its presence marks the store as complete."""
        temporary_path = f"{FORMAT_FILE}.{uuid4().hex}"
        with translate_store_errors(f"write {self.url}/{FORMAT_FILE}"):
            with self._filesystem.open_output_stream(temporary_path) as file:
                file.write(json.dumps({"format": STORE_FORMAT}).encode())
            fsync_paths(() if self.is_on_s3 else Path(self.url).rglob("*"))
            self._filesystem.move(temporary_path, FORMAT_FILE)


def retry_transaction[T](transaction: Callable[[], T]) -> T:
    """Call `transaction` and return its result, retrying on `ConflictError` with exponential backoff.

    Re-raises `ConflictError` after `MAX_TRANSACTION_ATTEMPTS` attempts.
    """
    retrying = Retrying(
        retry=retry_if_exception_type(ConflictError),
        stop=stop_after_attempt(MAX_TRANSACTION_ATTEMPTS),
        wait=TRANSACTION_BACKOFF,
        reraise=True,
    )
    return retrying(transaction)


def build_arrow_table(table: TableDefinition, records: Iterable[Mapping[str, Any]]) -> pa.Table:
    """Convert `records`, with times in UTC seconds, to the schema of `table`. Omitted columns are null."""
    rows = pa.Table.from_pylist(list(records), _replace_time_type(table.schema, pa.int64()))
    return rows.cast(_replace_time_type(table.schema, _TIMESTAMP_SECONDS)).cast(table.schema)


def convert_to_records(rows: pa.Table) -> list[Row]:
    """Convert `rows` to dictionaries, with times in UTC seconds."""
    truncated_rows = rows.cast(_replace_time_type(rows.schema, _TIMESTAMP_SECONDS), safe=False)
    return list(truncated_rows.cast(_replace_time_type(rows.schema, pa.int64())).to_pylist())


def _replace_time_type(schema: pa.Schema, time_type: pa.DataType) -> pa.Schema:
    replacements = {TIME: time_type, pa.list_(TIME): pa.list_(time_type)}
    return pa.schema((field.name, replacements.get(field.type, field.type)) for field in schema)
