"""Prometheus metrics. All are read from the store, so a restart loses no count."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

import pandas as pd
from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from swarmcast.evaluation.metrics import get_interval_levels
from swarmcast.lifecycle.forecasts import FallbackKind
from swarmcast.monitoring import summaries
from swarmcast.monitoring.job_status import JobStatus, get_job_status
from swarmcast.monitoring.snapshot_cache import SnapshotCache
from swarmcast_storage.tables import INPUTS, RUNS

Sample = tuple[str, Mapping[str, str], Any]  # a name without the prefix, labels, and a value if it is defined

_SCORES = {  # name: (column of the scores, help)
    "mae": ("mae", "Mean absolute error, in the target's units"),
    "rmse": ("rmse", "Root mean squared error, in the target's units"),
    "mape": ("mape", "Mean absolute percentage error, absent if an actual is zero"),
    "smape": ("smape", "Symmetric mean absolute percentage error, from 0 to 200"),
    "bias": ("bias", "Mean of forecast less actual"),
    "pinball_loss": ("pinball", "Mean pinball loss over the published quantiles"),
    "coverage_ratio": ("coverage", "Share of actuals inside the prediction interval"),
    "relative_mae": ("relative_mae", "MAE divided by seasonal naive's"),
    "scored_points": ("points", "Points behind the scores with the same labels"),
}
_GAUGES = {
    **{name: f"{text}." for name, (_, text) in _SCORES.items()},
    **{f"job_{name}": f"{text}, over all of a job's series." for name, (_, text) in _SCORES.items()},
    "last_observation_timestamp_seconds": "End of the last reading used by the latest forecast.",
    "input_stale": "1 if the latest forecast was missing readings that were due.",
    "fallback_active": "1 if the latest forecast is a fallback, and otherwise absent.",
    "repaired_values": "Steps of the history that were imputed for the latest forecast.",
    "suspect_readings": "Recent readings that validation excluded from the latest forecast.",
    "drift_detected": "1 if recent errors have drifted from their reference level.",
    "model_age_seconds": "Time from the search behind the model in service to the latest tick.",
    "swarm_fitness": "Best fitness of the search behind the model in service.",
    "job_suspect_readings": "Recent suspect readings, over all of a job's series.",
    "series": "Series by status, including those that are not exported individually.",
    "last_tick_timestamp_seconds": "The clock of the latest tick, from which windows count back.",
    "next_forecast_due_timestamp_seconds": "When the next forecast is due, after any wait for inputs.",
    "resolution_seconds": "Length of one forecast interval.",
    "nominal_coverage_ratio": "Share of actuals that the prediction interval should contain.",
    "last_success_timestamp_seconds": "When the step last succeeded.",
    "step_failing": "1 if the latest run of the step failed, in whole or in part.",
    "step_last_duration_seconds": "How long the latest run of the step took.",
}
_COUNTERS = {
    "step_failures": "Runs of the step that failed.",
    "fallbacks": "Forecasts that were published as a fallback.",
    "challengers": "Re-optimised models, by whether they were promoted.",
    "rejected_files": "Versions of files that could not be read.",
}


class ProjectCollector(Collector):
    """Each job's aggregates, and its `max_series_count` worst series. Raises if the store is unreadable."""

    def __init__(self, cache: SnapshotCache, max_series_count: int) -> None:
        self.cache, self.max_series_count = cache, max_series_count

    def render_text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        duration = Metric("swarmcast_step_duration_seconds", "Time spent in the step.", "summary")
        families = {"step_duration_seconds_sum": duration, "step_duration_seconds_count": duration}
        families |= {name: Metric(f"swarmcast_{name}", text, "gauge") for name, text in _GAUGES.items()}
        for name, text in _COUNTERS.items():
            families[f"{name}_total"] = Metric(f"swarmcast_{name}", text, "counter")
        for name, labels, value in self._generate_samples():
            if not pd.isna(value):
                families[name].add_sample(f"swarmcast_{name}", dict(labels), float(value))
        return {family.name: family for family in families.values() if family.samples}.values()

    def _generate_samples(self) -> Iterator[Sample]:
        yield from _generate_pipeline_samples(self.cache)
        for job, job_config in self.cache.project.jobs.items():
            if not (job_status := get_job_status(self.cache, job)):
                # A job that has never published is overdue from the time when it was configured.
                due = job_config.wait.add_to_timestamp(self.cache.config_mtime, job_config.zone)
                yield "next_forecast_due_timestamp_seconds", {"forecast_job": job}, due
                continue
            worst_series = job_status.ranked_series.head(self.max_series_count)
            for name, labels, value in (
                *_generate_job_samples(job_status),
                *_generate_series_samples(job_status, worst_series),
            ):
                yield name, {"forecast_job": job, **labels}, value


def _generate_pipeline_samples(cache: SnapshotCache) -> Iterator[Sample]:
    project, runs = cache.project, cache.get_derived_value(RUNS, summaries.summarize_runs)
    for row in runs.steps:
        if row["job"] in ("", *project.jobs):
            labels = {"forecast_job": row["job"], "step": row["step"]}
            yield "last_success_timestamp_seconds", labels, row["succeeded"]
            yield "step_failing", labels, row["failing"]
            yield "step_failures_total", labels, row["failures"]
            yield "step_last_duration_seconds", labels, row["last_seconds"]
            yield "step_duration_seconds_sum", labels, row["seconds"]
            yield "step_duration_seconds_count", labels, row["runs"]
    # Counters start at zero, or `increase` would miss the first event.
    for job in project.jobs:
        for kind in get_args(FallbackKind):
            count = runs.counts.get((job, "publish", f"fallback_{kind}"), 0)
            yield "fallbacks_total", {"forecast_job": job, "reason": kind}, count
        for key, outcome in (("promoted", "promoted"), ("kept", "discarded"), ("failed", "failed")):
            count = runs.counts.get((job, "optimize", key), 0)
            yield "challengers_total", {"forecast_job": job, "outcome": outcome}, count
    rejections = (
        cache.get_derived_value(INPUTS, summaries.summarize_rejected_inputs)
        .groupby("source")["rejections"]
        .sum()
    )
    for source in project.sources:
        yield "rejected_files_total", {"source": source}, rejections.get(source, 0)


def _generate_job_samples(job_status: JobStatus) -> Iterator[Sample]:
    yield "last_tick_timestamp_seconds", {}, job_status.tick
    yield "next_forecast_due_timestamp_seconds", {}, job_status.next_due
    yield "resolution_seconds", {}, job_status.job.step.seconds
    if interval_levels := get_interval_levels(job_status.job.quantiles):
        yield "nominal_coverage_ratio", {}, round(interval_levels[1] - interval_levels[0], 9)
    for status, count in job_status.ranked_series["status"].value_counts(sort=False).items():
        yield "series", {"status": status}, count
    yield "job_suspect_readings", {}, job_status.health["recent_suspect"].sum()
    yield from _generate_score_samples("job_", job_status.compute_scores())


def _generate_series_samples(job_status: JobStatus, rows: pd.DataFrame) -> Iterator[Sample]:
    for row in rows.itertuples():
        labels = {"series": row.Index}
        yield "input_stale", labels, row.stale > 0
        yield "repaired_values", labels, row.repaired
        yield "suspect_readings", labels, row.recent_suspect
        yield "drift_detected", labels, pd.notna(row.drift)
        yield "swarm_fitness", labels, row.fitness
        if pd.notna(row.last_observation):
            yield "last_observation_timestamp_seconds", labels, row.last_observation.timestamp()
        if pd.notna(row.optimized_at):
            yield "model_age_seconds", labels, job_status.tick - row.optimized_at.timestamp()
        if pd.notna(row.fallback_kind):
            yield "fallback_active", labels | {"reason": row.fallback_kind}, 1
    yield from _generate_score_samples("", job_status.compute_scores(rows.index))


def _generate_score_samples(prefix: str, scores: pd.DataFrame) -> Iterator[Sample]:
    labels = scores.index.to_frame().to_dict("records")
    for name, (column, _) in _SCORES.items():
        for row_labels, value in zip(labels, scores[column].tolist(), strict=True):
            yield prefix + name, row_labels, value
