"""Compaction and vacuuming of a table. Both are safe beside concurrent writers, readers and maintenance."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import log

import pyarrow as pa

from swarmcast_storage.snapshot import (
    LOW_MEMORY_SCAN_OPTIONS,
    ROW_GROUPS_PER_FILE,
    ConflictError,
    Snapshot,
    translate_store_errors,
)

FAN_IN = 8  # files of one size tier that trigger a merge; bounds how often a row is rewritten
ORPHAN_RETENTION_HOURS = 24  # an unreferenced file that is younger may belong to a running writer


def compact_table(snapshot: Snapshot) -> int:
    """Merge small data files into sorted ones, and return the number of files merged."""
    if file_groups := list(_iter_merge_groups(snapshot)):
        files = pa.concat_tables(file_groups)
        # A conflict means that another process has merged them.
        with suppress(ConflictError), translate_store_errors(f"read the {snapshot.table.name} table"):
            merged_rows = (
                snapshot.build_file_dataset(group).to_table(**LOW_MEMORY_SCAN_OPTIONS)
                for group in file_groups
            )
            snapshot.replace_files(files, merged_rows)
            return len(files)
    return 0


def vacuum_table(snapshot: Snapshot, grace_hours: int) -> int:
    """Delete data files replaced at least `grace_hours` ago, orphaned files and expired log entries.

    Returns the number of data files deleted.
    """
    delta, deleted_count = snapshot.delta, 0
    with translate_store_errors(f"vacuum the {snapshot.table.name} table"):
        for hours, with_orphans in ((grace_hours, False), (max(grace_hours, ORPHAN_RETENTION_HOURS), True)):
            paths = delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=with_orphans)
            for file in snapshot.filesystem.get_file_info(paths):
                if file.is_file:
                    with suppress(FileNotFoundError):
                        snapshot.filesystem.delete_file(file.path)
                        deleted_count += 1
        delta.cleanup_metadata()
    return deleted_count


def _iter_merge_groups(snapshot: Snapshot) -> Iterator[pa.Table]:
    """Yield groups of files of similar size, each to be merged into one file."""
    files, max_file_rows = snapshot.list_files(), snapshot.table.group_rows * ROW_GROUPS_PER_FILE
    if len(files) < FAN_IN:
        return
    files = files.sort_by("modification_time")
    row_counts, indices_by_tier = files["num_records"].to_pylist(), defaultdict(list)
    for index, row_count in enumerate(row_counts):
        if row_count < max_file_rows / 2:
            indices_by_tier[int(log(max(row_count, 1), FAN_IN))].append(index)
    for indices in (indices for indices in indices_by_tier.values() if len(indices) >= FAN_IN):
        group_size = int(max_file_rows / max(row_counts[index] for index in indices))  # bounds the memory
        groups = (indices[start : start + group_size] for start in range(0, len(indices), group_size))
        yield from (files.take(group) for group in groups if len(group) > 1)
