"""Prune the weights of model versions that can no longer serve. Their records stay in `models`."""

from contextlib import suppress
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.errors import StoreError
from swarmcast.pipeline.repositories.lineage import select_retained_ids
from swarmcast.pipeline.repositories.run_stats import find_last_success
from swarmcast.pipeline.repositories.versions import GLOBAL_SERIES
from swarmcast_storage.snapshot import ConflictError, Snapshot, translate_store_errors
from swarmcast_storage.store import Store
from swarmcast_storage.tables import HOLDS, JOBS, MODELS, WEIGHTS


def prune_weights(store: Store, keep_count: int) -> int:
    """Remove obsolete weights and unreadable files, and return the number of versions pruned."""
    snapshot = store.open_snapshot(WEIGHTS)
    files = snapshot.list_files()
    ids_by_file = [_read_model_ids(snapshot, files.slice(index, 1)) for index in range(len(files))]
    obsolete_ids = _find_obsolete_ids(store, set().union(*filter(None, ids_by_file)), keep_count)
    stale_indices = [index for index, ids in enumerate(ids_by_file) if ids is None or ids & obsolete_ids]
    retained_rows = (
        snapshot.build_file_dataset(files.slice(index, 1)).to_table(filter=pc.field("id").isin(retained_ids))
        for index in stale_indices
        if (retained_ids := (ids_by_file[index] or set()) - obsolete_ids)
    )
    # A conflict means that another process has pruned them.
    with suppress(ConflictError), translate_store_errors("read the weights table"):
        if stale_indices:
            snapshot.replace_files(files.take(stale_indices), retained_rows)
        return len(obsolete_ids)
    return 0


def _read_model_ids(snapshot: Snapshot, file: pa.Table) -> set[str] | None:
    """Return the model ids in a weights file, or None if the file is missing or corrupt."""
    try:
        with translate_store_errors("read the weights table"):
            return set(snapshot.build_file_dataset(file).to_table(["id"])["id"].to_pylist())
    except StoreError as error:
        if isinstance(error.__cause__, FileNotFoundError | pa.ArrowInvalid):
            return None
        raise


def _find_obsolete_ids(store: Store, stored_ids: set[str], keep_count: int) -> set[str]:
    """Return the prunable `stored_ids`. A version with no record or no published origin is never prunable."""
    candidate_ids, retained_ids = set(), set()
    for job, generation in {row["job"]: row["generation"] for row in store.read_records(JOBS)}.items():
        last_publish = find_last_success(store, job, "publish", "origin")
        if not last_publish:
            continue
        rows = store.read_records(
            MODELS, ["start", "parent"], job=job, id=stored_ids, origin=(None, last_publish["origin"])
        )
        candidate_ids |= {row["id"] for row in rows if row["generation"] <= generation}
        current_rows = [row for row in rows if row["generation"] == generation]
        for _, versions in groupby(current_rows, itemgetter("series")):
            retained_ids |= select_retained_ids(list(versions), keep_count)
        retained_ids |= {row["id"] for row in current_rows if row["series"] == GLOBAL_SERIES}
        pins = store.read_records(HOLDS, job=job, generation=generation)
        retained_ids |= set({row["series"]: row["model"] for row in pins}.values())
    return candidate_ids - retained_ids
