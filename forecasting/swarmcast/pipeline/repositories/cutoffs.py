"""The `cutoffs` table: the times at which ticks attempted to publish each origin."""

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.store import Row, Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import CUTOFFS


def read_cutoffs(store: Store, job: str, start: int, end: int) -> dict[int, list[int]]:
    """Return the cutoffs of each origin in [`start`, `end`], oldest first."""
    cutoffs: dict[int, list[int]] = {}
    for row in store.read_records(CUTOFFS, job=job, origin=(start, end)):
        cutoffs.setdefault(row["origin"], []).append(row["cutoff"])
    return cutoffs


def read_last_cutoff(store: Store) -> int | None:
    """Return the latest cutoff of any job."""
    row = _select_max_row(store.read_rows(CUTOFFS), "cutoff")
    return row["cutoff"] if row else None


def read_last_attempted_origin(store: Store, job: str) -> int | None:
    row = _select_max_row(store.read_rows(CUTOFFS, job=job), "origin")
    return row["origin"] if row else None


def record_cutoff(store: Store, job: str, origin: int, cutoff: int, batch: int, deadline: int) -> None:
    """Record the first cutoff of `origin`, or a later one if `batch` is new or `deadline` has just passed."""
    row = {"job": job, "origin": origin, "cutoff": cutoff, "batch": batch}

    def build_rows(snapshot: Snapshot) -> pa.Table:
        last = _select_max_row(snapshot.read_rows(job=job, origin=origin), "attempt")
        if last is None:
            return build_arrow_table(CUTOFFS, [row | {"attempt": 0}])
        has_changed = cutoff >= deadline or batch > last["batch"]
        is_new_attempt = has_changed and last["cutoff"] < deadline and last["cutoff"] <= cutoff
        return build_arrow_table(CUTOFFS, [row | {"attempt": last["attempt"] + 1}] if is_new_attempt else [])

    store.run_transaction(CUTOFFS, build_rows)


def _select_max_row(rows: pa.Table, column: str) -> Row | None:
    return next(iter(convert_to_records(rows.filter(pc.equal(rows[column], pc.max(rows[column]))))), None)
