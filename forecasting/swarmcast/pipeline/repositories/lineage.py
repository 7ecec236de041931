"""Which of a series' stored versions is in service at an origin."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from swarmcast.lifecycle.state import ModelVersion, SearchCause, SeriesState, StartKind
from swarmcast.models.contract import Model
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.versions import (
    PinRecord,
    VersionRecord,
    insert_versions,
    read_pins,
    read_versions,
)
from swarmcast.pipeline.repositories.weights import insert_weights
from swarmcast_storage.store import Store

RETAINED_SEARCH_COUNT = 2


@dataclass(frozen=True)
class PendingVersion:
    """A new version that is not stored yet."""

    record: VersionRecord
    model: Model | None  # None if its weights are not to be stored

    @classmethod
    def from_version(cls, series: str, version: ModelVersion) -> Self:
        return cls(VersionRecord.from_version(series, version), version.model if version.promoted else None)


def save_versions(
    store: Store, revision: Revision, versions: Sequence[PendingVersion]
) -> list[VersionRecord]:
    """Store the weights, then the records that refer to them. Returns the records that were new."""
    insert_weights(
        store, revision.name, ((pending.record, pending.model) for pending in versions if pending.model)
    )
    return insert_versions(store, revision, [pending.record for pending in versions])


def select_retained_ids(promoted_rows: Sequence[Mapping[str, Any]], newest_count: int) -> set[str]:
    """Return the ids whose weights are retained: the newest versions, the last searches and their parents.

    `promoted_rows` are one series' rows of `models`, oldest first.
    """
    searches = [row for row in promoted_rows if row["start"] == StartKind.COLD][-RETAINED_SEARCH_COUNT:]
    retained_ids = {row["id"] for row in (*promoted_rows[-newest_count:], *searches)}
    return retained_ids | {row["parent"] for row in searches}


class Lineage:
    """A cursor over one series' versions, pins and releases, in the order in which they took effect."""

    def __init__(self, versions: Sequence[VersionRecord], pins: Sequence[PinRecord]) -> None:
        self.records = {record.id: record for record in versions}
        self.state, self.is_pinned = SeriesState(), False
        self._searches = [record for record in versions if record.start is StartKind.COLD]
        events: list[PinRecord | VersionRecord] = [*pins, *versions]
        self._pending_events = deque(sorted(events, key=_get_sort_key))

    def advance_to(
        self, origin: int, stored_ids: Collection[str] | None = None, *, include_deferred: bool = False
    ) -> None:
        """Apply the events up to `origin`, and with `include_deferred` the searches deferred from it.

        A fine-tune at `origin` that is not among `stored_ids` is skipped, so that it is repeated: a run
        through many origins stores the weights of only the last few.
        """
        while self._pending_events and _is_effective(self._pending_events[0], origin, include_deferred):
            event = self._pending_events.popleft()
            if isinstance(event, PinRecord):
                version = self.records[event.model].to_version()
                self.is_pinned = event.held
                self.state = replace(self.state, serving=version, last_training_origin=version.origin)
            elif self._is_applicable(event) and not _is_missing_weights(event, origin, stored_ids):
                self.state = self.state.apply_version(event.to_version())
        # A deferred search counts for the schedule before it serves.
        if searches := [record for record in self._searches if record.trained <= origin]:
            last_search = max(searches, key=lambda record: (record.trained, record.data_order))
            self.state = replace(self.state, last_search=last_search.to_version())

    def build_state(self, models: Mapping[str, Model]) -> SeriesState:
        """Return the state, with the weights of the version in service if `models` has them."""
        serving = self.state.serving
        if serving and serving.model is None:
            return replace(self.state, serving=replace(serving, model=models.get(serving.id)))
        return self.state

    def add_version(self, record: VersionRecord, version: ModelVersion) -> None:
        """Apply a version that has just been trained."""
        self.records[record.id], self.state = record, self.state.apply_version(version)
        if record.start is StartKind.COLD:
            self._searches.append(record)

    def list_candidates(self, last_origin: int) -> list[VersionRecord]:
        """Return the promoted versions that may serve from the cursor to `last_origin`."""
        version_ids = [
            event.model if isinstance(event, PinRecord) else event.id
            for event in self._pending_events
            if _is_effective(event, last_origin, include_deferred=True)
        ]
        records = [self.records[version_id] for version_id in (*version_ids, self.serving_id) if version_id]
        return [record for record in records if record.promoted]

    @property
    def serving_id(self) -> str | None:
        return self.state.serving.id if self.state.serving else None

    @property
    def is_frozen(self) -> bool:
        """Whether training is disabled: by a pin, or in a backfill by later fine-tunes of this version."""
        promoted = (
            event for event in self._pending_events if isinstance(event, VersionRecord) and event.promoted
        )
        successor = next(promoted, None)
        return self.is_pinned or (
            successor is not None and (successor.start, successor.parent) == (StartKind.WARM, self.serving_id)
        )

    def find_ancestor_search(self, version_id: str) -> VersionRecord:
        """Return the search that this version descends from through fine-tunes."""
        record = self.records[version_id]
        while record.start is StartKind.WARM and record.parent:
            record = self.records[record.parent]
        return record

    def _is_applicable(self, record: VersionRecord) -> bool:
        """A fine-tune that ran concurrently with a search or rollback must not restore the replaced model.

        A pin passes to the version that replaces the pinned one after a change of features.
        """
        if self.is_pinned:
            return record.cause is SearchCause.FEATURES_CHANGED and record.parent == self.serving_id
        return record.start is StartKind.COLD or record.parent == self.serving_id


def read_lineages(store: Store, revision: Revision, series: Iterable[str]) -> dict[str, Lineage]:
    events: dict[str, tuple[list[VersionRecord], list[PinRecord]]] = {name: ([], []) for name in series}
    for record in read_versions(store, revision, events):
        events[record.series][0].append(record)
    for pin in read_pins(store, revision, events):
        events[pin.series][1].append(pin)
    return {name: Lineage(versions, pins) for name, (versions, pins) in events.items()}


def _get_sort_key(event: PinRecord | VersionRecord) -> tuple[int, ...]:
    """Order one origin's events: searches deferred from the previous one, pins, searches, fine-tunes."""
    if isinstance(event, PinRecord):
        return event.origin, event.origin, 0
    rank, is_upgrade = 1 if event.start is StartKind.COLD else 2, event.cause is SearchCause.FEATURES_CHANGED
    return event.origin, event.trained, rank, *event.data_order, is_upgrade


def _is_effective(event: PinRecord | VersionRecord, origin: int, include_deferred: bool) -> bool:
    return (
        event.trained if include_deferred and isinstance(event, VersionRecord) else event.origin
    ) <= origin


def _is_missing_weights(record: VersionRecord, origin: int, stored_ids: Collection[str] | None) -> bool:
    is_current_finetune = record.origin == origin and record.start is StartKind.WARM and record.promoted
    return is_current_finetune and stored_ids is not None and record.id not in stored_ids
