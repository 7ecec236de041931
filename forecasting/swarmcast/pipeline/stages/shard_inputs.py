"""What the ticks of one shard read from the store, with one read of each table."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.state import DataVersion, PublishedForecast
from swarmcast.pipeline.plans import ScheduledOrigin
from swarmcast.pipeline.repositories.forecasts import read_model_forecasts
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.lineage import Lineage, read_lineages
from swarmcast.pipeline.repositories.observations import ObservationReader
from swarmcast.pipeline.repositories.versions import list_series_trained_before_edit
from swarmcast.pipeline.repositories.weights import LoadedModels, load_models
from swarmcast.pipeline.stages.searches import GlobalModels
from swarmcast.timeseries.observations import Observations
from swarmcast_storage.store import Store


@dataclass(frozen=True)
class ShardInputs:
    lineages: dict[str, Lineage]  # each positioned before its series' first pending origin
    weights: LoadedModels
    global_models: GlobalModels
    published: dict[str, dict[int, PublishedForecast]]
    series_trained_before_edit: set[str]

    @classmethod
    def read(cls, store: Store, revision: Revision, pending: Mapping[str, list[ScheduledOrigin]]) -> Self:
        """Read the inputs for the `pending` origins of each series."""
        origins = {scheduled["origin"] for series_origins in pending.values() for scheduled in series_origins}
        lineages = read_lineages(store, revision, pending)
        for series, lineage in lineages.items():
            lineage.advance_to(pending[series][0]["origin"] - 1)
        last_origin = max(origins)
        records = [record for lineage in lineages.values() for record in lineage.list_candidates(last_origin)]
        evaluation_origins = set().union(*map(revision.schedule.list_evaluation_origins, origins))
        untrained_series = [series for series, lineage in lineages.items() if lineage.serving_id is None]
        return cls(
            lineages=lineages,
            weights=load_models(store, revision.name, records),
            global_models=GlobalModels(store, revision),
            published=read_model_forecasts(store, revision, pending, evaluation_origins),
            series_trained_before_edit=list_series_trained_before_edit(store, revision, untrained_series),
        )


class TrainingReadingsCache:
    """The readings that the models of a shard were trained on. Most share one data version."""

    def __init__(self, reader: ObservationReader, job: ResolvedJob, series: list[str]) -> None:
        self._has_changes = cache(partial(reader.has_retroactive_changes, job, series))
        self._read_panel = partial(reader.read_panel, job, series)
        self._readings: dict[DataVersion, Mapping[str, Mapping[str, Observations]]] = {}

    def load_readings(self, series: str, data_version: DataVersion) -> Mapping[str, Observations] | None:
        """Return the readings of `series` at `data_version`, or None if the current ones start with them."""
        if not self._has_changes(data_version):
            return None
        if data_version not in self._readings:
            self._readings = {data_version: self._read_panel(data_version)}  # one panel bounds the memory
        return self._readings[data_version].get(series, {})
