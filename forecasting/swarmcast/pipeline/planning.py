"""Decide what a job has to do at a tick: which origins, at which cutoffs, in which shards of series."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from math import ceil

from swarmcast.errors import DataError
from swarmcast.lifecycle.related_series import ReferencePanel
from swarmcast.pipeline.plans import RunPlan, ScheduledOrigin
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.cutoffs import (
    read_cutoffs,
    read_last_attempted_origin,
    read_last_cutoff,
    record_cutoff,
)
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.observations import ObservationReader, summarize_observations
from swarmcast.pipeline.repositories.run_stats import find_last_success
from swarmcast.pipeline.stages.related_series import review_related_covariates, select_for_new_generation
from swarmcast.pipeline.stages.searches import find_series_due_for_search, update_global_models
from swarmcast_storage.store import Row, Store, convert_to_records

MAX_SHARD_COUNT = 1024  # the limit of Airflow's task mapping
MIN_SHARD_SERIES_COUNT = 10  # fewer do not justify starting a process
MAX_SHARD_READING_COUNT = 500_000  # of the target; bounds the memory of a process
RETRY_WINDOW_SECONDS = 600  # how long a job without `wait` retries weights that cannot be read


def build_plan(
    project: Project,
    job_name: str,
    at: int,
    steps: Sequence[str],
    *,
    workers: int = 1,
    forced: bool = False,
    since: int | None = None,
) -> RunPlan:
    """Plan `steps` at the time `at`. With `since`, replay each origin from then on as if ticking at it."""
    store = project.store
    revision = jobs.resolve_revision(store, job_name, project.jobs[job_name], at if since is None else since)
    origin, last_scoring = revision.get_origin_at(at), find_last_success(store, job_name, "score")
    reader = ObservationReader(store)
    plan = RunPlan(
        job=job_name,
        revision=revision.number,
        steps=list(steps),
        at=max(at, last_scoring["at"]) if last_scoring else at,  # a backfill must not revert scores
        origins=[],
        shards=[],
        active_count=0,
        batch=reader.batch,
        withdrawals=reader.withdrawal_count,
        last_scoring=last_scoring,
        is_forced=forced,
    )
    if since is None and _is_up_to_date(store, revision, plan, origin):
        return plan
    summaries = convert_to_records(
        summarize_observations(store, variable=revision.job.target).sort_by("series")
    )
    references = ReferencePanel({row["series"]: row["first"] for row in summaries}, reader.read_panel)
    summaries = [row for row in summaries if revision.job.includes_series(row["series"])]
    active_series = _find_active_series(project, revision, summaries, origin, require_any=since is None)
    revision = select_for_new_generation(store, revision, references, at if since is None else since)
    revision = jobs.save_revision(store, revision)
    if since is not None:
        plan["origins"] = _schedule_replay(store, revision, since, at)
    elif set(steps) != {"score"}:
        plan["origins"] = _schedule_origins(project, revision, plan, at)
    first_cutoffs = {scheduled["origin"]: scheduled["cutoffs"][0] for scheduled in plan["origins"]}
    revision = review_related_covariates(store, revision, references, first_cutoffs)
    plan["revision"] = revision.number
    if last_scoring and last_scoring["withdrawals"] != plan["withdrawals"]:
        plan["last_scoring"] = None
    series = [row["series"] for row in summaries]
    shards = split_into_shards(series, sum(row["rows"] for row in summaries), project.shard_size, workers)
    last_cutoffs = {scheduled["origin"]: scheduled["cutoffs"][-1] for scheduled in plan["origins"]}
    revisions = jobs.read_revisions(store, job_name)[: revision.number + 1]
    for serving_revision, origins in jobs.group_by_revision(revisions, last_cutoffs):
        cutoffs = {served_origin: last_cutoffs[served_origin] for served_origin in origins}
        update_global_models(store, serving_revision, series, cutoffs, may_search="optimize" in steps)
    if set(steps) == {"optimize"} and not forced:
        due_series = find_series_due_for_search(store, revision, active_series, origin)
        shards = [shard for shard in shards if due_series.intersection(shard)]
    plan["shards"], plan["active_count"] = [[shard[0], shard[-1]] for shard in shards], len(active_series)
    return plan


def split_into_shards(
    series: list[str], reading_count: int, shard_size: int, workers: int
) -> list[list[str]]:
    """Split sorted `series` into even, contiguous ranges, because the store's files are sorted by name."""
    min_shard_count = max(ceil(len(series) / shard_size), ceil(reading_count / MAX_SHARD_READING_COUNT))
    busy_workers = min(workers, max(min_shard_count, ceil(len(series) / MIN_SHARD_SERIES_COUNT)))
    shard_count = min(ceil(min_shard_count / busy_workers) * busy_workers, len(series), MAX_SHARD_COUNT)
    bounds = (len(series) * index // shard_count for index in range(shard_count + 1))
    return [series[start:stop] for start, stop in pairwise(bounds)]


def compute_ingest_time(store: Store, at: int) -> int:
    """Return the `available_at` of rows ingested at `at`: in a backfill, after every recorded cutoff."""
    last_cutoff = read_last_cutoff(store)
    return last_cutoff + 1 if last_cutoff is not None and last_cutoff > at else at


def _is_up_to_date(store: Store, revision: Revision, plan: RunPlan, origin: int) -> bool:
    """Return whether `origin` is published, and no reading has arrived or ended since the last scoring."""
    scoring, step_seconds = plan["last_scoring"], revision.job.step.seconds
    if (
        "score" not in plan["steps"]
        or not scoring
        or scoring["at"] // step_seconds != plan["at"] // step_seconds
    ):
        return False
    is_unchanged = (scoring["batch"], scoring["withdrawals"]) == (plan["batch"], plan["withdrawals"])
    return is_unchanged and find_last_success(store, revision.name, "publish", origin=origin) is not None


def _find_active_series(
    project: Project, revision: Revision, summaries: list[Row], origin: int, require_any: bool
) -> set[str]:
    """Return the series that have started before `origin` and have not retired."""
    job, live_job = revision.job, project.jobs[revision.name]
    if not summaries:
        raise DataError(f"there are no observations of '{job.target}'")
    active_series = {
        row["series"]
        for row in summaries
        if row["first"] < origin and not live_job.is_retired(job, row["last"] + job.step.seconds, origin)
    }
    if require_any and not active_series:
        timestamps = origin, min(row["first"] for row in summaries), max(row["last"] for row in summaries)
        origin_time, first_time, last_time = (
            f"{datetime.fromtimestamp(timestamp, job.zone):%Y-%m-%d %H:%M}" for timestamp in timestamps
        )
        raise DataError(
            f"no series has recent readings at {origin_time}: '{job.target}' runs from {first_time} to "
            f"{last_time}; add newer data, or use `run --at` or `replay` for that period"
        )
    return active_series


def _find_last_started_origin(store: Store, job_name: str) -> int | None:
    """Return the latest origin that any tick has published or attempted to publish."""
    run = find_last_success(store, job_name, "publish", "origin")
    origins = read_last_attempted_origin(store, job_name), run["origin"] if run else None
    return max((origin for origin in origins if origin is not None), default=None)


def _schedule_origins(project: Project, revision: Revision, plan: RunPlan, at: int) -> list[ScheduledOrigin]:
    """Return the origins missed since the last complete publication, then the latest origin."""
    store, job_name, origin = project.store, revision.name, revision.get_origin_at(at)
    last_started_origin = _find_last_started_origin(store, job_name)
    is_backfill = last_started_origin is not None and origin < last_started_origin
    deadline = project.jobs[job_name].wait.add_to_timestamp(origin, revision.job.zone)
    last_run = find_last_success(store, job_name, "publish", "origin", origin=(None, origin))
    start = last_run["origin"] + 1 if last_run else revision.first_origin
    is_publishing = "publish" in plan["steps"]
    if is_publishing and not is_backfill and start <= origin:
        record_cutoff(store, job_name, origin, at, plan["batch"], deadline)
    missed_origins = (
        revision.schedule.origins.get_times_between(start, origin).tolist() if is_publishing else []
    )
    recorded = read_cutoffs(store, job_name, min([*missed_origins, origin]), origin)
    # Only publishing records a cutoff, so that an early search does not exclude the files that follow it.
    cutoffs = recorded.get(origin, [origin if is_publishing or is_backfill else at])
    if plan["is_forced"] and not is_backfill:
        cutoffs = [max(at, cutoffs[-1])]
    retry_deadline = deadline if deadline > origin else cutoffs[0] + RETRY_WINDOW_SECONDS
    is_overdue = not is_backfill and at >= retry_deadline
    return [
        *(
            ScheduledOrigin(
                origin=missed_origin,
                cutoffs=recorded.get(missed_origin, [missed_origin]),
                is_final=True,
                is_late=True,
                is_overdue=is_overdue or missed_origin in recorded,
            )
            for missed_origin in missed_origins
        ),
        ScheduledOrigin(
            origin=origin,
            cutoffs=cutoffs,
            is_final=is_backfill or start > origin or cutoffs[-1] >= deadline,
            is_late=is_backfill,
            is_overdue=is_overdue,
        ),
    ]


def _schedule_replay(store: Store, revision: Revision, since: int, at: int) -> list[ScheduledOrigin]:
    last_started_origin = _find_last_started_origin(store, revision.name)
    recorded = read_cutoffs(store, revision.name, since, at)
    return [
        ScheduledOrigin(
            origin=origin,
            cutoffs=recorded.get(origin, [origin]),
            is_final=True,
            is_late=last_started_origin is not None and origin < last_started_origin,
            is_overdue=False,
        )
        for origin in revision.schedule.origins.get_times_between(since, at + 1).tolist()
    ]
