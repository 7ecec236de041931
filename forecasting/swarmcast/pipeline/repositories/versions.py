"""The `models` and `holds` tables: model versions, and the pins that rollbacks put on them."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.lifecycle.state import DataVersion, ModelVersion, SearchCause, StartKind
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.store import Row, Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import HOLDS, MODELS

GLOBAL_SERIES = ""  # the series name under which a job's global models are stored


@dataclass(frozen=True)
class VersionRecord:
    """A row of `models`. The field names are its columns."""

    series: str
    id: str
    origin: int  # the first origin that it may serve
    trained: int  # where its training data ends; before `origin` if the search ended after publication
    start: StartKind
    parent: str | None
    promoted: bool
    reason: str
    evidence: str | None  # JSON
    cause: SearchCause | None
    cutoff: int | None
    batch: int | None
    withdrawals: int | None
    facts: str | None = None  # JSON; written for searches, and not read back

    @classmethod
    def from_version(cls, series: str, version: ModelVersion) -> Self:
        is_search = version.start is StartKind.COLD
        return cls(
            series=series,
            id=version.id,
            origin=version.origin,
            trained=version.origin,
            start=version.start,
            parent=version.parent,
            promoted=version.promoted,
            reason=version.reason,
            evidence=json.dumps(version.evidence) if version.evidence else None,
            cause=version.cause,
            cutoff=version.data_version.cutoff,
            batch=version.data_version.batch,
            withdrawals=version.data_version.withdrawal_count,
            facts=json.dumps(version.model.metadata) if version.model and is_search else None,
        )

    def to_version(self) -> ModelVersion:
        """Return the version without its weights."""
        return ModelVersion(
            self.id,
            self.trained,
            self.data_version,
            self.start,
            self.parent,
            self.promoted,
            self.failed,
            cause=self.cause,
        )

    @property
    def data_version(self) -> DataVersion:
        return DataVersion(self.trained if self.cutoff is None else self.cutoff, self.batch, self.withdrawals)

    @property
    def data_order(self) -> tuple[int, int, int]:
        """A sort key that puts versions trained on later data last."""
        return self.data_version.cutoff, self.batch or 0, self.withdrawals or 0

    @property
    def failed(self) -> bool:
        return not self.promoted and self.evidence is None


@dataclass(frozen=True)
class PinRecord:
    """A row of `holds`: from `origin` on, the version `model` is pinned, or released if not `held`."""

    job: str
    series: str
    origin: int
    model: str
    held: bool


_VERSION_COLUMNS = [field.name for field in fields(VersionRecord) if field.name != "facts"]
_PIN_COLUMNS = [field.name for field in fields(PinRecord)]


def read_versions(store: Store, revision: Revision, series: Collection[str]) -> list[VersionRecord]:
    """Return the versions of `series` in the revision's generation, by series and origin."""
    rows = store.read_records(MODELS, _VERSION_COLUMNS, **_build_filters(revision), series=set(series))
    return list(map(_parse_version, rows))


def insert_versions(
    store: Store, revision: Revision, records: Sequence[VersionRecord]
) -> list[VersionRecord]:
    """Store `records`, and return those that were not stored already."""
    rows = build_arrow_table(MODELS, (_build_filters(revision) | vars(record) for record in records))
    return list(map(_parse_version, convert_to_records(store.insert_new_rows(MODELS, rows))))


def list_trained_series(store: Store, revision: Revision) -> set[str]:
    """Return the series that have a version in the revision's generation."""
    return _read_series(store, **_build_filters(revision))


def list_series_trained_before_edit(store: Store, revision: Revision, series: Collection[str]) -> set[str]:
    """Return those of `series` that had a model in an earlier generation of the job."""
    if not revision.generation or not series:
        return set()
    generations = (0, revision.generation - 1)
    return _read_series(store, job=revision.name, generation=generations, series=set(series), promoted=True)


def read_last_search_origins(store: Store, revision: Revision) -> dict[str, int]:
    """Return the origin of each series' last search."""
    searches = store.read_rows(MODELS, None, ["series", "trained"], **_build_filters(revision), start="cold")
    rows = convert_to_records(searches.group_by("series").aggregate([("trained", "max")]))
    return {row["series"]: row["trained_max"] for row in rows}


def read_pins(store: Store, revision: Revision, series: Collection[str]) -> list[PinRecord]:
    """Return the pins and releases of `series`, each series' oldest first."""
    return list(map(_parse_pin, store.read_records(HOLDS, **_build_filters(revision), series=set(series))))


def append_pins(store: Store, revision: Revision, records: Sequence[PinRecord]) -> None:
    shared_columns = _build_filters(revision) | {"at": int(time.time())}

    def build_rows(snapshot: Snapshot) -> pa.Table:
        return build_arrow_table(
            HOLDS, (shared_columns | vars(pin) | {"number": snapshot.append_count} for pin in records)
        )

    store.run_transaction(HOLDS, build_rows)


def _build_filters(revision: Revision) -> Row:
    return {"job": revision.name, "generation": revision.generation}


def _read_series(store: Store, **filters: Any) -> set[str]:
    names = pc.unique(store.read_rows(MODELS, None, ["series"], **filters)["series"])
    return set(names.to_pylist()) - {GLOBAL_SERIES}


def _parse_version(row: Mapping[str, Any]) -> VersionRecord:
    enums: Row = {"start": StartKind(row["start"]), "cause": row["cause"] and SearchCause(row["cause"])}
    return VersionRecord(**{name: row[name] for name in _VERSION_COLUMNS} | enums)


def _parse_pin(row: Mapping[str, Any]) -> PinRecord:
    return PinRecord(**{name: row[name] for name in _PIN_COLUMNS})
