"""Run a project's steps on this machine: one tick, a replay of history, or continuously."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from threading import Event
from typing import Any

from swarmcast.errors import DataError, SettingsError, SwarmcastError
from swarmcast.parallel import ProgressCallback, map_in_parallel
from swarmcast.pipeline import steps
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.run_stats import (
    RunStats,
    StepStats,
    find_last_success,
    format_error,
    merge_run_stats,
)
from swarmcast_storage.zones import parse_timezone

ALL_STEPS = (*steps.SEARCH_STEPS, *steps.FORECAST_STEPS)
REPLAY_BATCH_ORIGIN_COUNT = 28
LOCAL_POLL_SECONDS = 0.25  # for local directories
REMOTE_POLL_SECONDS = 30  # seconds; for other sources, the configuration and failed steps
STORE_FAILURE_BACKOFF_SECONDS = 3


@dataclass(frozen=True)
class TickOutcome:
    """The result of one job, or of a project-wide step if `job` is empty."""

    job: str
    stats: RunStats = field(default_factory=dict)
    origin: int | None = None
    error: str | None = None

    @property
    def has_failure(self) -> bool:
        """Whether the job, a source or a delivery failed. A rejected file is not a failure."""
        source_failed = "ingest" in self.stats and self.stats["ingest"]["counts"]["failed"]
        delivery_failed = "deliver" in self.stats and self.stats["deliver"]["problems"]
        return bool(self.error or source_failed or delivery_failed)


def run_ingest(project: Project, at: int, local_only: bool = False) -> TickOutcome:
    counts = steps.run_ingest(project, at, local_only)
    problems = counts.pop("problems")
    return TickOutcome("", {"ingest": StepStats(seconds=0.0, counts=counts, problems=problems)})


def run_job(
    project: Project,
    job: str,
    at: int,
    step_names: Sequence[str] = ALL_STEPS,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
    **plan_options: Any,
) -> TickOutcome:
    """Plan `step_names`, run the shards on a process pool, and record the result. Errors are returned."""
    try:
        plan = steps.plan_run(
            project, job, at, step_names, workers=workers or os.process_cpu_count() or 1, **plan_options
        )
        shard_stats = []
        for run_stats in map_in_parallel(
            partial(steps.execute_shard, project, plan), plan["shards"], workers
        ):
            shard_stats.append(run_stats)
            if progress:
                progress(len(shard_stats), len(plan["shards"]))
        run_stats = steps.finish_run(project, plan, shard_stats)
    except Exception as error:  # one job's failure must not stop the other jobs
        return TickOutcome(job, error=format_error(error))
    error_text = (
        "no series could be forecast" if "publish" in steps.list_failed_steps(plan, run_stats) else None
    )
    return TickOutcome(job, run_stats, plan["origins"][-1]["origin"] if plan["origins"] else None, error_text)


def run_project_tick(
    project: Project,
    at: int | None = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[TickOutcome]:
    """Ingest, then run the steps that are due at time `at`, which defaults to now."""
    yield run_ingest(project, int(time.time()) if at is None else at)
    # Read the clock again, so that the cutoff includes rows that a concurrent, later run ingested first.
    yield from _run_due_steps(project, int(time.time()) if at is None else at, workers, progress)


def replay_origins(
    project: Project,
    start: int,
    end: int,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[TickOutcome]:
    """Produce the results of a tick at each origin in [`start`, `end`), batching reads and commits."""
    zone = parse_timezone(project.timezone)
    start_time, end_time = (datetime.fromtimestamp(bound, zone).isoformat() for bound in (start, end))
    if end <= start:
        raise SettingsError(f"end ({end_time}) must be later than start ({start_time})")
    yield run_ingest(project, start)
    origins = {}
    for name, job in project.jobs.items():
        revision = jobs.resolve_revision(project.store, name, job, start, upcoming=True)
        origins[name] = revision.schedule.origins.get_times_between(start, end).tolist()
    if not any(origins.values()):
        raise DataError(f"no origin falls between start ({start_time}) and end ({end_time})")
    total_count, completed_count = sum(map(len, origins.values())), 0
    maintenance_outcomes: list[TickOutcome] = []  # of the latest attempt
    for name, all_origins in origins.items():
        outcomes = []
        for offset in range(0, len(all_origins), REPLAY_BATCH_ORIGIN_COUNT):
            batch_origins = all_origins[offset : offset + REPLAY_BATCH_ORIGIN_COUNT]
            outcomes.append(
                run_job(project, name, batch_origins[-1], ALL_STEPS, workers, since=batch_origins[0])
            )
            if outcomes[-1].error:
                break
            maintenance_outcomes = list(_maintain_if_due(project, batch_origins[-1])) or maintenance_outcomes
            if progress:
                progress(completed_count := completed_count + len(batch_origins), total_count)
        if outcomes:
            run_stats = merge_run_stats(outcome.stats for outcome in outcomes)
            yield TickOutcome(name, run_stats, outcomes[-1].origin, outcomes[-1].error)
    yield from (outcome for outcome in maintenance_outcomes if outcome.error)


def follow_project(
    project: Project, stop_event: Event, workers: int | None = None, clock: Callable[[], float] = time.time
) -> Iterator[TickOutcome]:
    """Run a tick at each origin and deadline, and whenever data arrives, until `stop_event` is set."""
    next_tick_time, last_append_count = 0, None
    while not stop_event.is_set():
        now = int(clock())
        try:
            if is_scheduled := now >= next_tick_time:
                next_tick_time = now + REMOTE_POLL_SECONDS
                try:
                    project = Project.open(project.directory)
                except SettingsError as error:
                    yield TickOutcome("", error=f"{error}; the last valid configuration stays in use")
            yield run_ingest(project, now, local_only=not is_scheduled)
            append_count, now = steps.count_ingests(project), int(clock())
            if is_scheduled or (append_count != last_append_count and now < next_tick_time):
                yield from _run_due_steps(project, now, workers)
                last_append_count, next_tick_time = (
                    append_count,
                    min([next_tick_time, *_iter_next_event_times(project, now)]),
                )
        except (SwarmcastError, OSError) as error:
            yield TickOutcome("", error=str(error))
            time.sleep(STORE_FAILURE_BACKOFF_SECONDS)
        time.sleep(LOCAL_POLL_SECONDS)  # not `stop_event.wait`, whose lock a signal handler could deadlock on


def _run_due_steps(
    project: Project, at: int, workers: int | None, progress: ProgressCallback | None = None
) -> Iterator[TickOutcome]:
    for job in project.jobs:
        yield run_job(project, job, at, ALL_STEPS, workers, progress)
    yield from _maintain_if_due(project, at)


def _iter_next_event_times(project: Project, now: int) -> Iterator[int]:
    for name, job in project.jobs.items():
        if revision := jobs.read_current_revision(project.store, name):
            yield revision.get_origin_after(now)
            if (deadline := job.wait.add_to_timestamp(revision.get_origin_at(now), job.zone)) > now:
                yield deadline


def _maintain_if_due(project: Project, at: int) -> Iterator[TickOutcome]:
    """Run maintenance once per period. An error is yielded, so that other outcomes are still reported."""
    period_seconds = project.maintain.every.seconds
    try:
        last_run = find_last_success(project.store, "", "maintain")
        if last_run and last_run["at"] // period_seconds >= at // period_seconds:
            return
        outcome = TickOutcome("", steps.maintain_store(project, at))
    except Exception as error:
        outcome = TickOutcome("", error=f"maintain: {format_error(error)}")
    yield outcome
