"""The `scores` table: error sums of each forecast, by range of horizon steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from swarmcast.evaluation.metrics import ERROR_TERM_NAMES
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.store import Row, Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import COUNT, SCORES

_INTEGER_TERMS = {name for name in ERROR_TERM_NAMES if SCORES.schema.field(name).type == COUNT}


@dataclass(frozen=True)
class ScoreRecord:
    series: str
    origin: int
    step_range: str  # one-based and inclusive, such as 7-12; stored as `band`
    error_sums: Mapping[str, float]  # by `ERROR_TERM_NAMES`


def save_scores(store: Store, job: str, at: int, batch: int, records: Sequence[ScoreRecord]) -> list[int]:
    """Store the `records` that are new or changed, as computed at the time `at` from batches up to `batch`.

    Returns the new revision number of each forecast whose scores changed, which is 0 for a first scoring.
    """
    if not records:
        return []
    rows = [{"job": job, "at": at, "batch": batch} | _build_row(record) for record in records]
    inserted = store.run_transaction(SCORES, lambda snapshot: _select_changed_rows(snapshot, job, rows))
    revisions = inserted.group_by(["series", "origin"]).aggregate([("revision", "max")])
    return list(revisions["revision_max"].to_pylist())


def _build_row(record: ScoreRecord) -> Row:
    sums = {
        name: int(total) if name in _INTEGER_TERMS else total for name, total in record.error_sums.items()
    }
    return {"series": record.series, "origin": record.origin, "band": record.step_range, **sums}


def _select_changed_rows(snapshot: Snapshot, job: str, scores: Sequence[Row]) -> pa.Table:
    """Return the `scores` that differ from the stored ones, unless those were computed from later data."""
    stored = snapshot.read_rows(
        job=job, series={row["series"] for row in scores}, origin={row["origin"] for row in scores}
    )
    latest_rows = {
        (row["series"], row["origin"], row["band"]): row
        for row in convert_to_records(stored.sort_by("revision"))
    }
    changed_rows = []
    for row in scores:
        previous = latest_rows.get((row["series"], row["origin"], row["band"]))
        if previous is None:
            if row["points"] > 0:
                changed_rows.append(row | {"revision": 0})
            continue
        is_newer = (previous["batch"], previous["at"]) <= (row["batch"], row["at"])
        if is_newer and any(previous[name] != row[name] for name in ERROR_TERM_NAMES):
            changed_rows.append(row | {"revision": previous["revision"] + 1})
    return build_arrow_table(SCORES, changed_rows)
