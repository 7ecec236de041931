"""The job-wide parts of searching: which series are due, and the global models that searches start from."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

from swarmcast.errors import DataError, StoreError
from swarmcast.lifecycle.corrections import detect_data_change
from swarmcast.lifecycle.global_model import find_training_origin, fit_global_model, sample_global_series
from swarmcast.lifecycle.seeding import compute_stable_hash
from swarmcast.lifecycle.state import DataVersion, ModelVersion, StartKind
from swarmcast.models.archive import serialize_model
from swarmcast.models.contract import Model
from swarmcast.models.registry import create_forecaster
from swarmcast.parallel import limit_blas_threads
from swarmcast.pipeline.repositories.forecasts import read_search_due_origins
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.lineage import PendingVersion, save_versions
from swarmcast.pipeline.repositories.observations import ObservationReader
from swarmcast.pipeline.repositories.run_stats import find_last_success
from swarmcast.pipeline.repositories.versions import (
    GLOBAL_SERIES,
    VersionRecord,
    list_trained_series,
    read_last_search_origins,
    read_versions,
)
from swarmcast.pipeline.repositories.weights import get_weights_key, load_models
from swarmcast.timeseries.panel import Panel
from swarmcast.timeseries.related import PanelHistory, RelatedColumns
from swarmcast_storage.store import Store

# Refitting a global model retrains every series of the job, which a few series among hundreds do not justify.
MIN_CHANGED_SERIES_FRACTION = 0.05


def find_series_due_for_search(store: Store, revision: Revision, series: set[str], origin: int) -> set[str]:
    """Return those of `series` that are due by the schedule, or were found due by their last forecast."""
    search_origins = read_last_search_origins(store, revision)
    due_origins = read_search_due_origins(store, revision.name, revision.get_origin_at(origin - 1), origin)
    scheduled_origin = revision.schedule.find_last_search_origin(origin)
    return {
        name
        for name in series
        if name not in search_origins
        or search_origins[name] < scheduled_origin <= origin
        or search_origins[name] < due_origins.get(name, search_origins[name])
    }


class GlobalModels:
    """A job's stored global models. One with a parent replaces it after a change of data or features."""

    def __init__(self, store: Store, revision: Revision) -> None:
        self._store, self._revision = store, revision
        records = read_versions(store, revision, [GLOBAL_SERIES])
        self._records = sorted(
            records, key=lambda record: (record.origin, record.data_order, bool(record.parent))
        )
        self._models: dict[str, Model | None] = {}

    def find_record(self, origin: int, cutoff: int) -> VersionRecord | None:
        """Return the global model for searches at `origin` and `cutoff`."""
        return next(reversed(self._list_records(origin, cutoff)), None)

    def list_invalid_ids(self, origin: int, cutoff: int) -> set[str]:
        """Return the ids of the global models that precede the last refit."""
        records = self._list_records(origin, cutoff)
        refit_index = max((index for index, record in enumerate(records) if record.parent), default=0)
        return {record.id for record in records[:refit_index]}

    def load_model(self, origin: int, cutoff: int) -> Model | None:
        """Return the model of `find_record`, or None if it is lost. Raises `StoreError` if I/O fails."""
        record = self.find_record(origin, cutoff)
        if record is None or not record.promoted:
            return None
        if record.id not in self._models:
            loaded = load_models(self._store, self._revision.name, [record])
            if read_error := loaded.read_errors.get(record.id):
                raise StoreError(read_error)
            model = loaded.models.get(record.id)
            self._models[record.id] = model and replace(
                model, metadata={**model.metadata, "pooled": get_weights_key(record)}
            )
        return self._models[record.id]

    def is_incompatible(self, origin: int, cutoff: int) -> bool:
        """Return whether the model of `find_record` has the features of another release."""
        try:
            model = self.load_model(origin, cutoff)
        except StoreError:  # the shards that need it report the failure
            return False
        return bool(model and create_forecaster(self._revision.job).describe_incompatibility(model))

    def _list_records(self, origin: int, cutoff: int) -> list[VersionRecord]:
        """Omit those of later searches and later refits: a backfill must not learn from later data."""
        return [
            record
            for record in self._records
            if record.origin <= origin and (record.parent is None or record.data_version.cutoff <= cutoff)
        ]


def update_global_models(
    store: Store, revision: Revision, series: Collection[str], cutoffs: Mapping[int, int], may_search: bool
) -> None:
    """Fit and store the global models that ticks need, given their `cutoffs` by origin.

    Without `may_search`, only those that replace an invalid model are fitted: after an edit, an upgrade or a
    data change.
    """
    sample = sample_global_series(revision.job, series)
    if not sample:
        return
    trainer, global_models = _GlobalModelTrainer(store, revision, sample), GlobalModels(store, revision)
    for origin, cutoff in cutoffs.items():
        if origin < revision.first_origin:
            continue
        search_origin, record = (
            revision.schedule.find_last_search_origin(origin),
            global_models.find_record(origin, cutoff),
        )
        if record is None:
            parent_id, is_due = None, may_search or revision.generation > 0
        elif global_models.is_incompatible(origin, cutoff) or trainer.has_data_changed(record, cutoff):
            parent_id, is_due = record.id, True
        else:
            parent_id, is_due = None, may_search and record.origin < search_origin
        if is_due:
            training_cutoff = max(cutoff, record.data_version.cutoff) if record else cutoff
            save_versions(store, revision, [trainer.fit_version(search_origin, training_cutoff, parent_id)])
            global_models = GlobalModels(store, revision)


class _GlobalModelTrainer:
    """Reads the observations of the sampled series at most once per data version."""

    def __init__(self, store: Store, revision: Revision, sample: list[str]) -> None:
        self._store, self._revision, self._job, self._sample = store, revision, revision.job, sample
        self._reader = ObservationReader(store)
        self._training_panels: dict[str, Panel | None] = {}

    def fit_version(self, search_origin: int, cutoff: int, parent_id: str | None) -> PendingVersion:
        with limit_blas_threads():
            model = fit_global_model(
                self._job, self._revision.first_origin, self._panel, search_origin, cutoff
            )
        model_hash = model and sha256(serialize_model(model)).hexdigest()
        version_hash = compute_stable_hash(self._job.model_dump_json(), search_origin, parent_id, model_hash)
        version = ModelVersion(
            id=f"{version_hash:016x}",
            origin=search_origin,
            data_version=self._reader.get_data_version(cutoff),
            start=StartKind.COLD,
            parent=parent_id,
            promoted=model is not None,
            model=model,
            reason="global model",
        )
        return PendingVersion.from_version(GLOBAL_SERIES, version)

    def has_data_changed(self, record: VersionRecord, cutoff: int) -> bool:
        """Return whether enough of the series that `record` was fitted on were withdrawn or corrected."""
        training_origin = find_training_origin(self._revision.schedule, record.origin)
        if record.id not in self._training_panels:
            self._training_panels[record.id] = self._read_training_panel(record, training_origin)
        training_panel, training_cutoff = self._training_panels[record.id], record.data_version.cutoff
        if not training_panel:
            return False
        changed_count, related_columns = 0, RelatedColumns(self._job, next(iter(self._panel.values()), {}))
        for series, training_readings in training_panel.items():
            if self._job.target not in self._panel.get(series, {}):
                changed_count += self._job.target in training_readings
                continue
            with suppress(DataError):  # the global model skipped this series too
                history = PanelHistory(series, self._job, self._panel[series], related_columns)
                change = detect_data_change(
                    history, cutoff, training_origin, training_cutoff, training_readings
                )
                changed_count += change is not None
        return changed_count >= MIN_CHANGED_SERIES_FRACTION * len(training_panel)

    def _read_training_panel(self, record: VersionRecord, training_origin: int) -> Panel | None:
        """Return the readings that `record` was fitted on, or None if no change needs checking."""
        reader, checked = self._reader, record.data_version
        # Each publication has checked the rows that were available at its origin.
        run = find_last_success(self._store, self._revision.name, "publish", "origin")
        if run and run["origin"] > checked.cutoff:
            checked = DataVersion(run["origin"], run["batch"], run["withdrawals"])
        if not (
            reader.has_new_withdrawals(checked)
            or reader.has_new_rows(self._job, self._sample, checked, training_origin)
        ):
            return None
        # Unlike the current sample, this one includes series whose rows have all been withdrawn.
        series = sample_global_series(
            self._job, {*self._sample, *list_trained_series(self._store, self._revision)}
        )
        return reader.read_panel(self._job, series, record.data_version)

    @cached_property
    def _panel(self) -> Panel:
        return self._reader.read_panel(self._job, self._sample)
