"""The work of one shard of series: read once, run each series' ticks at the plan's origins, and commit."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from swarmcast.errors import DataError, LimitError, SettingsError, StoreError
from swarmcast.lifecycle.context import CachingPredictor, TickContext
from swarmcast.lifecycle.drift import detect_drift
from swarmcast.lifecycle.forecasts import Forecast
from swarmcast.lifecycle.input_notes import list_incomplete_variables, summarize_recent_suspects
from swarmcast.lifecycle.schedule import find_search_trigger
from swarmcast.lifecycle.state import SeriesState
from swarmcast.lifecycle.tick import TickStep, run_tick
from swarmcast.models.registry import create_forecaster
from swarmcast.pipeline.plans import RunPlan, ScheduledOrigin
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.forecasts import ForecastRecord, read_published_origins
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.lineage import Lineage
from swarmcast.pipeline.repositories.observations import ObservationReader
from swarmcast.pipeline.repositories.run_stats import (
    RunStats,
    StepStats,
    create_run_stats,
    format_error,
    increment_counts,
    measure_duration,
)
from swarmcast.pipeline.stages.scoring import score_shard
from swarmcast.pipeline.stages.shard_inputs import ShardInputs, TrainingReadingsCache
from swarmcast.pipeline.stages.shard_outputs import ShardOutputs
from swarmcast.timeseries.calendar import get_delivery_window
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import Panel
from swarmcast.timeseries.related import PanelHistory, RelatedColumns
from swarmcast.timeseries.view import View


def run_shard(project: Project, plan: RunPlan, shard: list[str]) -> RunStats:
    """Run the plan's steps for the series from `shard[0]` to `shard[1]`, and return their statistics."""
    store, stats = project.store, create_run_stats(plan["steps"])
    revisions = jobs.read_revisions(store, plan["job"])[: plan["revision"] + 1]
    job = revisions[-1].job
    with measure_duration(_get_main_stats(plan, stats)):
        variables = {*job.variables, *(revision.job.target for revision in revisions)}
        # Later rows cannot matter, and a timestamp far in the future would extend the series to its limit.
        max_time = get_delivery_window(job, plan["at"])[1] + job.horizon.seconds
        reader = ObservationReader(store)
        rows = reader.read_rows(
            series=_build_series_filter(revisions, shard), variable=variables, time=(None, max_time)
        )
        panel = reader.build_panel(job, rows, time=(None, max_time))
    scheduled_origins = {scheduled["origin"]: scheduled for scheduled in plan["origins"]}
    for revision, origins in jobs.group_by_revision(revisions, scheduled_origins):
        revision_panel = (
            panel if revision.job is job else reader.build_panel(revision.job, rows, time=(None, max_time))
        )
        revision_plan: RunPlan = {**plan, "origins": [scheduled_origins[origin] for origin in origins]}
        _ShardRunner(project, revision, revision_plan, reader, revision_panel, stats).run()
    if "score" in stats or (
        "publish" in stats and any(scheduled["is_late"] for scheduled in plan["origins"])
    ):
        scoring_stats = stats["score" if "score" in stats else "publish"]
        with measure_duration(scoring_stats):
            increment_counts(scoring_stats, score_shard(store, revisions, plan, shard, rows, panel))
    return stats


def _build_series_filter(revisions: list[Revision], shard: list[str]) -> tuple[str, ...] | set[str]:
    """Return the range of `shard`, or only the series in it that any of `revisions` has forecast."""
    if not all(revision.job.only_series for revision in revisions):
        return tuple(shard)
    return {
        name for revision in revisions for name in revision.job.only_series if shard[0] <= name <= shard[1]
    }


def _get_main_stats(plan: RunPlan, stats: RunStats) -> StepStats:
    """Return the statistics of the step to which shared work is attributed."""
    return stats["publish" if "publish" in plan["steps"] else plan["steps"][0]]


class _ShardRunner:
    """Idempotent: what an earlier or concurrent run has stored is never replaced."""

    def __init__(
        self,
        project: Project,
        revision: Revision,
        plan: RunPlan,
        reader: ObservationReader,
        panel: Panel,
        stats: RunStats,
    ) -> None:
        self.project, self.store, self.revision, self.job = project, project.store, revision, revision.job
        self.plan, self.reader, self.stats, self.main_stats = (
            plan,
            reader,
            stats,
            _get_main_stats(plan, stats),
        )
        self.panel = {
            series: readings
            for series, readings in panel.items()
            if self.job.target in readings and self.job.includes_series(series)
        }
        self.is_search_only = set(plan["steps"]) == {TickStep.OPTIMIZE}
        self.training_readings = TrainingReadingsCache(reader, self.job, list(self.panel))
        self.outputs = ShardOutputs(project, revision, plan, stats, self.main_stats)

    def run(self) -> None:
        """Raises `StoreError`, after committing the other series, if a series must be retried."""
        with measure_duration(self.main_stats):
            pending_origins = self._list_pending_origins()
            if not pending_origins:
                return
            inputs = ShardInputs.read(self.store, self.revision, pending_origins)
            related_columns = RelatedColumns(self.job, next(iter(self.panel.values())))
        store_error = None
        for series, origins in pending_origins.items():
            try:
                self._run_series(series, origins, inputs, related_columns)
            except SettingsError:
                raise
            except StoreError as error:
                store_error = error
            except Exception as error:  # a series that fails must not affect the others
                increment_counts(self.main_stats, ["failed"])
                self.main_stats["problems"].append(f"series '{series}': {format_error(error)}")
            if self.outputs.is_commit_due:
                self.outputs.commit()
        self.outputs.commit()
        if store_error:
            raise store_error

    def _list_pending_origins(self) -> dict[str, list[ScheduledOrigin]]:
        # Only a search-only run has work at an origin that is published.
        start = self.plan["origins"][0]["origin"]
        published = (
            {}
            if self.is_search_only
            else read_published_origins(self.store, self.revision.name, self.panel, start)
        )
        pending_origins = {
            series: [item for item in self.plan["origins"] if item["origin"] not in published.get(series, ())]
            for series in self.panel
        }
        return {series: origins for series, origins in pending_origins.items() if origins}

    def _run_series(
        self,
        series: str,
        origins: list[ScheduledOrigin],
        inputs: ShardInputs,
        related_columns: RelatedColumns,
    ) -> None:
        lineage, published = inputs.lineages[series], inputs.published.get(series, {})
        stored_ids = inputs.weights.models.keys() | inputs.weights.read_errors.keys()
        with measure_duration(self.main_stats):
            history = PanelHistory(series, self.job, self.panel[series], related_columns)
        for scheduled, view, cutoff, last_observation in self._iter_ready_views(history, origins):
            lineage.advance_to(view.origin, stored_ids, include_deferred=self.is_search_only)
            context = self._build_context(history, view, cutoff, inputs)
            if context.load_error and not (
                scheduled["is_overdue"] and TickStep.PUBLISH in self.plan["steps"]
            ):
                raise StoreError(context.load_error)
            state = replace(lineage.build_state(inputs.weights.models), published=published)
            result = run_tick(context, state, self.plan["steps"], self._measure_step_duration)
            for version in result.versions:
                lineage.add_version(self.outputs.add_version(series, version), version)
            published = dict(result.state.published)
            if result.forecast:
                with measure_duration(self.main_stats):
                    record = self._build_record(
                        context, result.state, lineage, result.forecast, scheduled, last_observation
                    )
                self.outputs.add_forecast(record)

    def _iter_ready_views(
        self, history: History, origins: list[ScheduledOrigin]
    ) -> Iterator[tuple[ScheduledOrigin, View, int, int]]:
        """Yield each origin that is ready, with its view, its cutoff and the end of its last reading."""
        for scheduled in origins:
            with measure_duration(self.main_stats):
                last_observation = self._find_last_observation(history, scheduled)
                selection = None if last_observation is None else self._select_view(history, scheduled)
            if selection and last_observation is not None:
                yield scheduled, *selection, last_observation

    def _find_last_observation(self, history: History, scheduled: ScheduledOrigin) -> int | None:
        """Return the end of the last known reading, or None if the series has not started or has retired."""
        origin, readings = scheduled["origin"], history.readings[self.job.target]
        times = readings.times[: readings.count_available_rows(scheduled["cutoffs"][-1])]
        times = times[times < self.job.get_known_end(self.job.target, origin)]
        if not times.size:
            return None
        end = history.grid.get_time(history.grid.floor_index(int(times.max())) + 1)
        return None if self.project.jobs[self.revision.name].is_retired(self.job, end, origin) else end

    def _select_view(self, history: History, scheduled: ScheduledOrigin) -> tuple[View, int] | None:
        """Return the view at the first cutoff with complete inputs, or None while they are awaited."""
        selection = None
        for cutoff in scheduled["cutoffs"]:
            try:
                view = history.build_view(scheduled["origin"], cutoff)
            except LimitError:
                raise
            except DataError:
                continue
            selection = view, cutoff
            if not (
                view.stale_count or list_incomplete_variables(history.job, view) or view.stopped_variables
            ):
                return selection
        if scheduled["is_final"]:
            return selection
        increment_counts(self.main_stats, ["waiting"])
        return None

    def _build_context(self, history: History, view: View, cutoff: int, inputs: ShardInputs) -> TickContext:
        lineage = inputs.lineages[view.series]
        load_error = inputs.weights.read_errors.get(lineage.serving_id or "")
        # The global model is shared, so it follows the last cutoff of the origin, and not the series' own.
        last_cutoff = next(
            item["cutoffs"][-1] for item in self.plan["origins"] if item["origin"] == view.origin
        )
        return TickContext(
            history=history,
            schedule=self.revision.schedule,
            view=view,
            data_version=self.reader.get_data_version(cutoff),
            get_forecaster=partial(create_forecaster, self.job),
            get_global_model=partial(inputs.global_models.load_model, view.origin, last_cutoff),
            load_readings=partial(self.training_readings.load_readings, view.series),
            invalid_global_model_ids=inputs.global_models.list_invalid_ids(view.origin, last_cutoff),
            has_model_before_edit=view.series in inputs.series_trained_before_edit,
            is_search_forced=self.plan["is_forced"],
            is_frozen=lineage.is_frozen or load_error is not None,
            load_error=load_error,
        )

    def _measure_step_duration(self, step: TickStep) -> AbstractContextManager[None]:
        if step not in self.stats:  # the search that replaces an invalidated model
            self.stats |= create_run_stats([step.value])
        return measure_duration(self.stats[step])

    def _build_record(
        self,
        context: TickContext,
        state: SeriesState,
        lineage: Lineage,
        forecast: Forecast,
        scheduled: ScheduledOrigin,
        last_observation: int,
    ) -> ForecastRecord:
        view, model_id, fallback = context.view, forecast.model_id, forecast.fallback
        may_search = not (lineage.is_pinned or context.load_error)
        trigger = may_search and find_search_trigger(
            context, state, CachingPredictor(context.get_forecaster())
        )
        recent_suspect_count, suspect_note = summarize_recent_suspects(self.job, view)
        return ForecastRecord(
            job=self.revision.name,
            generation=self.revision.generation,
            origin=forecast.origin,
            series=view.series,
            end=get_delivery_window(self.job, forecast.origin)[1],
            times=forecast.times,
            point=forecast.point,
            levels=self.job.quantiles,
            quantiles=list(forecast.quantiles),
            naive=forecast.naive.astype(np.float64),
            cutoff=context.cutoff,
            late=scheduled["is_late"],
            model=model_id,
            fallback=fallback.reason if fallback else None,
            fallback_kind=fallback.kind if fallback else None,
            last_observation=last_observation,
            stale=view.stale_count,
            suspect=view.suspect_count,
            recent_suspect=recent_suspect_count,
            suspect_note=suspect_note,
            repaired=view.imputed_count,
            drift=detect_drift(context, state),
            optimized_at=lineage.find_ancestor_search(model_id).trained if model_id else None,
            fitness=state.model.metadata.get("fitness") if model_id and state.model else None,
            search_due=bool(trigger),
        )
