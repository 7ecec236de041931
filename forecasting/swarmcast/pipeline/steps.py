"""The steps of a project, as the CLI and Airflow's tasks call them.

Arguments and results are JSON, and times are UTC seconds. Any call may be killed, repeated or run twice at
once. A job's steps are three calls: `plan_run`, then `execute_shard` for each shard in any process,
then `finish_run`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from swarmcast.parallel import limit_blas_threads
from swarmcast.pipeline.planning import build_plan, compute_ingest_time
from swarmcast.pipeline.plans import RunPlan
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories import jobs, run_stats
from swarmcast.pipeline.repositories.cutoffs import read_last_attempted_origin
from swarmcast.pipeline.repositories.observations import count_observation_writes
from swarmcast.pipeline.repositories.run_stats import RunStats
from swarmcast.pipeline.stages.deliver import deliver_forecasts
from swarmcast.pipeline.stages.ingest import ingest_sources as read_sources
from swarmcast.pipeline.stages.maintenance import run_maintenance
from swarmcast.pipeline.stages.shard import run_shard

SEARCH_STEPS = ("optimize",)
FORECAST_STEPS = ("finetune", "publish", "score")
HEARTBEAT_SECONDS = 300  # between records of an ingest that finds nothing


def run_ingest(project: Project, at: int, local_only: bool = False) -> dict[str, Any]:
    """Read new rows. Returns the rows `added`, files `rejected`, sources `failed`, and `problems`."""
    store, stats = project.store, run_stats.create_run_stats(["ingest"])
    store.create()
    with run_stats.record_failures(store, "", at, ["ingest"]), run_stats.measure_duration(stats["ingest"]):
        result = read_sources(project, compute_ingest_time(store, at), local_only)
    counts = {"added": result.added, "rejected": result.rejected, "failed": result.failed}
    stats["ingest"].update({"counts": counts, "problems": result.problems[: run_stats.MAX_RECORDED_PROBLEMS]})
    is_idle = not (result.added or result.problems)
    if not (
        is_idle
        and (local_only or run_stats.find_last_success(store, "", "ingest", at=(at - HEARTBEAT_SECONDS, at)))
    ):
        run_stats.record_run(store, "", at, stats, failed=["ingest"] * bool(result.failed))
    return {**counts, "problems": result.problems}


def plan_run(project: Project, job: str, at: int, steps: Sequence[str], **options: Any) -> RunPlan:
    """Plan `steps`; the plan has no `shards` if nothing is due. Ingest first, as this records the cutoff."""
    project.store.create()
    with run_stats.record_failures(project.store, job, at, steps):
        run_plan = build_plan(project, job, at, steps, **options)
    pa.default_memory_pool().release_unused()  # this process may now be idle while its workers run
    return run_plan


def execute_shard(project: Project, plan: RunPlan, shard: list[str]) -> RunStats:
    """Run the plan on one shard, and record the failure if it raises."""
    with (
        run_stats.record_failures(project.store, plan["job"], plan["at"], plan["steps"]),
        limit_blas_threads(),
    ):
        return run_shard(project, plan, shard)


def finish_run(project: Project, plan: RunPlan, shard_stats: Iterable[RunStats]) -> RunStats:
    """Once every shard has succeeded, record the steps and deliver the undelivered forecasts."""
    store, job, at, stats = project.store, plan["job"], plan["at"], run_stats.merge_run_stats(shard_stats)
    if stats:
        counts = stats["publish"]["counts"] if "publish" in stats else {}
        # The next tick starts after the last origin that is complete.
        complete_origins = plan["origins"][:-1] if counts.get("waiting") else plan["origins"]
        watermarks = {"origin": complete_origins[-1]["origin"] if complete_origins else None}
        watermarks |= {"batch": plan["batch"], "withdrawals": plan["withdrawals"]}
        run_stats.record_run(store, job, at, stats, list_failed_steps(plan, stats), **watermarks)
    if project.deliveries and "publish" in plan["steps"]:
        delivery_stats = run_stats.create_run_stats(["deliver"])
        with run_stats.measure_duration(delivery_stats["deliver"]):
            result = deliver_forecasts(project, job, at)
        if result.rows or result.problems:
            delivery_stats["deliver"].update(
                {"counts": {"delivered": result.rows}, "problems": result.problems}
            )
            run_stats.record_run(store, job, at, delivery_stats, failed=["deliver"] * bool(result.problems))
            stats |= delivery_stats
    return stats


def maintain_store(project: Project, at: int) -> RunStats:
    """Prune weights and compact the tables."""
    stats = run_stats.create_run_stats(["maintain"])
    with (
        run_stats.record_failures(project.store, "", at, ["maintain"]),
        run_stats.measure_duration(stats["maintain"]),
    ):
        run_maintenance(project, stats["maintain"])
    run_stats.record_run(project.store, "", at, stats)
    return stats


def list_failed_steps(plan: RunPlan, stats: RunStats) -> list[str]:
    """Return the steps that failed: optimize if any series did, and publish if all did."""
    thresholds = {"optimize": 1, "publish": max(1, plan["active_count"])}
    return [
        step
        for step in stats
        if step in thresholds and stats[step]["counts"].get("failed", 0) >= thresholds[step]
    ]


def count_ingests(project: Project) -> int:
    """Return how many commits have added observations."""
    return count_observation_writes(project.store)


def find_next_origin(project: Project, job: str, at: int) -> int:
    """Return the job's first origin after `at`."""
    return jobs.resolve_revision(project.store, job, project.jobs[job], at).get_origin_after(at)


def has_attempted_publish(project: Project, job: str) -> bool:
    return read_last_attempted_origin(project.store, job) is not None


def has_finished_search(project: Project, job: str, failed_since: int) -> bool:
    """Return whether a search of `job` has ever completed, or has failed at or after `failed_since`."""
    return run_stats.has_search_ended(project.store, job, failed_since)
