"""One version of one Delta table: reads, and commits based on that version.

This module writes the Parquet files and leaves only the log to deltalake, whose compactor does not preserve
the sort order. Sorted files let a shard read its own series and skip the others.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from operator import and_
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction
from pyarrow.fs import FileSystem

from swarmcast_storage.delta_log import (
    ACTION_COUNT_KEY,
    APPLICATION_ID,
    LOG_DIRECTORY,
    fsync_paths,
    get_entry_path,
    get_epoch_milliseconds,
    serialize_file_statistics,
)
from swarmcast_storage.errors import StoreError
from swarmcast_storage.tables import TIME, TableDefinition

ROW_GROUPS_PER_FILE = 64
MAX_COMMIT_RETRIES = 100
LOW_MEMORY_SCAN_OPTIONS: dict[str, Any] = {"use_threads": False, "batch_readahead": 2}
"""Low-memory scan options. With threads, Arrow decodes far ahead of its filter, in six times the memory."""
_FIRST_NATIVE_FRAME = "\n   0: "  # deltalake appends a backtrace to its messages if RUST_BACKTRACE is set


class ConflictError(StoreError):
    """Another process committed to the table after this snapshot was read."""


@contextmanager
def translate_store_errors(action: str) -> Iterator[None]:
    """Translate I/O, Delta and Arrow errors into a `StoreError` that reads "cannot `action`"."""
    try:
        yield
    except (OSError, DeltaError, pa.ArrowInvalid) as error:
        error_type = ConflictError if isinstance(error, CommitFailedError) else StoreError
        raise error_type(f"cannot {action}: {str(error).partition(_FIRST_NATIVE_FRAME)[0]}") from error


def convert_to_timestamp(seconds: int) -> pa.Scalar:
    """Convert UTC seconds to a scalar of the stored timestamp type."""
    return pa.scalar(int(seconds) * 1_000_000, TIME)


@dataclass(frozen=True)
class TableLocation:
    """The storage of one table, as deltalake and pyarrow address it."""

    uri: str
    delta_options: dict[str, str]
    filesystem: FileSystem
    """Rooted at the table's directory."""
    local_directory: Path | None
    """None on S3."""
    check_writable: Callable[[], None]
    """Raises `StoreError` if the storage cannot commit atomically."""

    def load_delta_table(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.uri, version, storage_options=self.delta_options)


class Snapshot:
    """An immutable version of a table.

    `filters` map a column to a value, a set of values, or an inclusive (low, high) pair, where None is
    unbounded. A time is UTC seconds or a datetime. Files whose statistics exclude a filter are not opened.
    """

    def __init__(self, table: TableDefinition, delta: DeltaTable, location: TableLocation) -> None:
        self.table, self.delta, self.filesystem, self._location = table, delta, location.filesystem, location
        self._entry_path = get_entry_path(delta.version())
        self._next_entry_path = get_entry_path(delta.version() + 1)
        self._entry_info = self.filesystem.get_file_info(self._entry_path)

    def is_latest(self) -> bool:
        """Return whether the log still ends with this snapshot's entry, unmodified."""
        with translate_store_errors(f"read the {self.table.name} table"):
            entry, next_entry = self.filesystem.get_file_info([self._entry_path, self._next_entry_path])
        is_unmodified = (entry.mtime_ns, entry.size) == (self._entry_info.mtime_ns, self._entry_info.size)
        return bool(entry.is_file and is_unmodified and not next_entry.is_file)

    @cached_property
    def append_count(self) -> int:
        """The number of commits that appended rows. Compaction and backups preserve it."""
        with translate_store_errors(f"read the {self.table.name} table"):
            return self.delta.transaction_version(APPLICATION_ID) or 0

    @cached_property
    def _add_actions(self) -> pa.Table:
        with translate_store_errors(f"read the {self.table.name} table"):
            return pa.table(self.delta.get_add_actions(flatten=True))

    def list_files(self, **filters: Any) -> pa.Table:
        """Return `path`, `size_bytes`, `num_records`, `min.KEY` and `max.KEY` of files that may match."""
        files = self._add_actions
        for column in filters.keys() & set(self.table.key) if len(files) else ():
            low, high = self._get_bounds(column, filters[column])
            if low is not None:
                files = files.filter(pc.fill_null(pc.greater_equal(files[f"max.{column}"], low), True))
            if high is not None:
                files = files.filter(pc.fill_null(pc.less_equal(files[f"min.{column}"], high), True))
        return files

    def build_dataset(self, **filters: Any) -> ds.Dataset:
        """Return the matching rows as a lazy dataset, for DuckDB or for a scan in batches."""
        dataset = self.build_file_dataset(self.list_files(**filters))
        predicates = [
            predicate
            for column, condition in filters.items()
            for predicate in self._iter_predicates(column, condition)
        ]
        return dataset.filter(reduce(and_, predicates)) if predicates else dataset

    def build_file_dataset(self, files: pa.Table) -> ds.Dataset:
        """Return a lazy dataset over the data files in the `path` column of `files`."""
        paths, schema = files["path"].to_pylist(), self.table.schema
        return ds.FileSystemDataset.from_paths(paths, schema, ds.ParquetFileFormat(), self.filesystem)

    def read_rows(
        self, where: pc.Expression | None = None, columns: Sequence[str] | None = None, **filters: Any
    ) -> pa.Table:
        """Return the matching rows, in unspecified order."""
        with translate_store_errors(f"read the {self.table.name} table"):
            return self.build_dataset(**filters).to_table(
                columns and list(columns), where, **LOW_MEMORY_SCAN_OPTIONS
            )

    def stage_rows(self, rows: pa.Table) -> list[AddAction]:
        """Write `rows` to new data files, which are invisible to readers until they are committed."""
        self._location.check_writable()
        schema, sort_keys = self.table.schema, [(column, "ascending") for column in self.table.key]
        rows = rows.select(schema.names).cast(schema).sort_by(sort_keys)
        rows_per_file = self.table.group_rows * ROW_GROUPS_PER_FILE
        offsets = range(0, len(rows), rows_per_file)
        with translate_store_errors(f"write the {self.table.name} table"):
            return [self._write_file(rows.slice(offset, rows_per_file)) for offset in offsets]

    def commit(self, staged: Sequence[AddAction], append_count: int | None = None) -> None:
        """Commit `staged` atomically. Raises `ConflictError` if rows were appended after this snapshot."""
        append_count = self.append_count + 1 if append_count is None else append_count
        self._commit_actions([*staged], [Transaction(APPLICATION_ID, append_count)])

    def replace_files(self, files: pa.Table, replacements: Iterable[pa.Table]) -> None:
        """Replace `files` with `replacements`, which hold some or all of their rows.

        Concurrent appends do not conflict with this commit, but a second call on the same snapshot does.
        """
        staged, dropped_row_count = [], pc.sum(files["num_records"]).as_py()
        for rows in replacements:
            staged += self.stage_rows(rows)
            dropped_row_count -= len(rows)
        is_data_change = dropped_row_count != 0
        for action in staged:
            action.data_change = is_data_change
        now = get_epoch_milliseconds()
        removals = [RemoveAction(path, is_data_change, now) for path in files["path"].to_pylist()]
        self._commit_actions([*staged, *removals], [])

    def _commit_actions(
        self, actions: list[AddAction | RemoveAction], transactions: list[Transaction]
    ) -> None:
        self._location.check_writable()
        properties = CommitProperties(
            custom_metadata={ACTION_COUNT_KEY: str(len(actions) + len(transactions))},
            max_commit_retries=MAX_COMMIT_RETRIES,
            app_transactions=transactions,
        )
        directory = self._location.local_directory
        with translate_store_errors(f"write the {self.table.name} table"):
            if directory:
                data_files = [directory / action.path for action in actions if isinstance(action, AddAction)]
                fsync_paths([*data_files, directory])
            self.delta.create_write_transaction(
                actions, "append", self.table.schema, commit_properties=properties
            )
            if directory:  # later entries, their checkpoints, and _last_checkpoint
                log_directory, entry_name = directory / LOG_DIRECTORY, Path(self._entry_path).name
                newer_files = [path for path in log_directory.iterdir() if path.name > entry_name]
                fsync_paths([*newer_files, log_directory])

    def _write_file(self, rows: pa.Table) -> AddAction:
        path = f"{uuid4().hex}.parquet"
        with self.filesystem.open_output_stream(path) as file:
            pq.write_table(
                rows,
                file,
                self.table.group_rows,
                compression="zstd",
                use_dictionary=[field.name for field in rows.schema if field.type in (pa.string(), TIME)],
                write_statistics=list(self.table.key),
                store_schema=False,
            )
            size_bytes = file.tell()
        statistics = serialize_file_statistics(rows, self.table.key)
        return AddAction(path, size_bytes, {}, get_epoch_milliseconds(), True, statistics)

    def _get_bounds(self, column: str, condition: Any) -> list[pa.Scalar | None]:
        if isinstance(condition, set | frozenset):
            condition = min(condition, default=None), max(condition, default=None)
        bounds = condition if isinstance(condition, tuple) else (condition, condition)
        return [None if bound is None else self._convert_to_scalar(column, bound) for bound in bounds]

    def _iter_predicates(self, column: str, condition: Any) -> Iterator[pc.Expression]:
        low, high = self._get_bounds(column, condition)
        if low is not None:
            yield pc.field(column) >= low
        if high is not None:
            yield pc.field(column) <= high
        if isinstance(condition, set | frozenset):
            values = [self._convert_to_scalar(column, value) for value in condition]
            yield pc.field(column).isin(pa.array(values, self.table.schema.field(column).type))

    def _convert_to_scalar(self, column: str, value: Any) -> pa.Scalar:
        column_type = self.table.schema.field(column).type
        is_seconds = column_type == TIME and not isinstance(value, datetime)
        return convert_to_timestamp(value) if is_seconds else pa.scalar(value, column_type)
