"""The versions and forecasts that the ticks of one shard produce, buffered and committed in batches."""

from dataclasses import replace

from swarmcast.lifecycle.state import ModelVersion, SearchCause, StartKind
from swarmcast.lifecycle.tick import TickStep
from swarmcast.pipeline.plans import RunPlan
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories.forecasts import ForecastRecord, insert_forecasts, read_published_origins
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.lineage import PendingVersion, save_versions, select_retained_ids
from swarmcast.pipeline.repositories.run_stats import RunStats, StepStats, increment_counts, measure_duration
from swarmcast.pipeline.repositories.versions import VersionRecord

MAX_PENDING_FORECAST_COUNT = 20_000
MAX_PENDING_SEARCH_COUNT = 20  # in a run without the optimize step, whose task has a short timeout


class ShardOutputs:
    """Only the rows that a commit actually inserts are counted in `stats`."""

    def __init__(
        self, project: Project, revision: Revision, plan: RunPlan, stats: RunStats, main_stats: StepStats
    ) -> None:
        self._project, self._revision, self._plan = project, revision, plan
        self._stats, self._main_stats = stats, main_stats
        self._versions: dict[str, list[PendingVersion]] = {}  # by series
        self._forecasts: list[ForecastRecord] = []
        self._search_count = 0

    def add_version(self, series: str, version: ModelVersion) -> VersionRecord:
        """Buffer `version`, and drop the weights of fine-tunes that `maintain` would prune at once."""
        versions = [*self._versions.get(series, ()), PendingVersion.from_version(series, version)]
        rows = [vars(pending.record) for pending in versions if pending.model]
        retained_ids = select_retained_ids(rows, self._project.maintain.keep_models)
        for index, pending in enumerate(versions):
            if pending.record.start is StartKind.WARM and pending.record.id not in retained_ids:
                versions[index] = replace(pending, model=None)
        self._versions[series] = versions
        self._search_count += version.start is StartKind.COLD
        return versions[-1].record

    def add_forecast(self, record: ForecastRecord) -> None:
        self._forecasts.append(record)

    @property
    def is_commit_due(self) -> bool:
        if len(self._forecasts) >= MAX_PENDING_FORECAST_COUNT:
            return True
        return TickStep.OPTIMIZE not in self._plan["steps"] and self._search_count >= MAX_PENDING_SEARCH_COUNT

    def commit(self) -> None:
        """Store the versions, then the forecasts that refer to them."""
        store = self._project.store
        with measure_duration(self._main_stats):
            if self._versions and set(self._plan["steps"]) == {TickStep.OPTIMIZE}:
                self._defer_late_searches()
            versions = [pending for series_versions in self._versions.values() for pending in series_versions]
            for version_record in save_versions(store, self._revision, versions):
                self._count_version(version_record)
            for record in insert_forecasts(store, self._forecasts):
                fallback_counters = [f"fallback_{record.fallback_kind}"] if record.fallback_kind else []
                increment_counts(self._main_stats, ["published", *["late"] * record.late, *fallback_counters])
            self._versions, self._forecasts, self._search_count = {}, [], 0

    def _defer_late_searches(self) -> None:
        """A search that ends after its origin's forecast was published serves from the next origin."""
        start = self._plan["origins"][0]["origin"]
        published = read_published_origins(self._project.store, self._revision.name, self._versions, start)
        for series, origins in published.items():
            next_origin = self._revision.get_origin_after(max(origins))
            self._versions[series] = [
                replace(pending, record=replace(pending.record, origin=next_origin))
                for pending in self._versions[series]
            ]

    def _count_version(self, record: VersionRecord) -> None:
        is_search = record.start is StartKind.COLD
        step_stats = self._stats[TickStep.OPTIMIZE if is_search else TickStep.FINETUNE]
        is_failed_search = is_search and record.failed
        outcome = "promoted" if record.promoted else "failed" if is_failed_search else "kept"
        increment_counts(step_stats, [outcome, "drift"] if record.cause is SearchCause.DRIFT else [outcome])
        if is_failed_search:
            step_stats["problems"].append(f"series '{record.series}': {record.reason}")
