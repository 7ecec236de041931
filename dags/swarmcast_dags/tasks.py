"""What the tasks call. Airflow parses DAGs often, so the pipeline is imported only when a task runs."""

import logging
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from swarmcast.errors import SwarmcastError
from swarmcast.pipeline.project import Project

if TYPE_CHECKING:
    from swarmcast.pipeline.plans import RunPlan

WATCH_TIMEOUT_SECONDS = 600
POLL_SECONDS = 1
FIRST_SEARCH_TIMEOUT_SECONDS = 900
SEARCH_NICENESS = 10  # a forecast on the same machine has priority
logger = logging.getLogger(__name__)


def poll_until_new_observations(project: Project, observations: Asset) -> None:
    """Ingest until the store has observations that no asset event has announced, whoever added them."""
    from swarmcast.pipeline import steps
    from swarmcast.pipeline.ticks import REMOTE_POLL_SECONDS

    context = get_current_context()
    last_events = context["inlet_events"][observations].ascending(False).limit(1)
    announced = [event.extra for event in last_events]
    deadline, next_remote_poll = time.monotonic() + WATCH_TIMEOUT_SECONDS, 0.0
    while (now := time.monotonic()) < deadline:
        _ingest_sources(project, local_only=now < next_remote_poll)
        if now >= next_remote_poll:
            next_remote_poll = now + REMOTE_POLL_SECONDS
        if {"writes": (write_count := steps.count_ingests(project))} not in announced:
            context["outlet_events"][observations].extra = {"writes": write_count}
            return
        time.sleep(POLL_SECONDS)
    raise AirflowSkipException("no new observations")


def plan_forecast(project: Project, job: str) -> list[list[str]]:
    from swarmcast.pipeline import steps

    dag_run = get_current_context()["dag_run"]
    _ingest_sources(project)
    if dag_run.run_type != "backfill":
        wait_for_first_search(project, job)
    return _push_plan(steps.plan_run(project, job, get_run_time(dag_run), steps.FORECAST_STEPS))


def wait_for_first_search(project: Project, job: str) -> None:
    """Delay a new job's first forecast, which would be a permanent fallback, but not past the next origin."""
    from swarmcast.pipeline import steps

    start = int(time.time())
    if steps.has_attempted_publish(project, job) or steps.has_finished_search(project, job, start):
        return
    try:
        next_origin = steps.find_next_origin(project, job, start)
    except SwarmcastError:  # planning raises the same error, and records it
        return
    deadline = min(next_origin, start + FIRST_SEARCH_TIMEOUT_SECONDS)
    logger.info("waiting up to %d s for the optimize DAG to train the job's first models", deadline - start)
    while time.time() < deadline and not steps.has_finished_search(project, job, start):
        time.sleep(POLL_SECONDS)


def plan_search(project: Project, job: str) -> list[list[str]]:
    from swarmcast.pipeline import steps

    if not steps.has_attempted_publish(project, job):  # its history may not be in the store yet
        _ingest_sources(project)
    return _push_plan(
        steps.plan_run(project, job, get_run_time(get_current_context()["dag_run"]), steps.SEARCH_STEPS)
    )


def get_run_time(dag_run: Any) -> int:
    """Return a backfill's own time, and otherwise the current time, so that a delayed run catches up.

    Asset-triggered and manual runs have no logical date, so this uses `run_after`.
    """
    run_after = int(dag_run.run_after.timestamp())
    return run_after if dag_run.run_type == "backfill" else max(run_after, int(time.time()))


def forecast_shard(project: Project, plan: RunPlan, shard: list[str]) -> Any:
    from swarmcast.pipeline import steps
    from swarmcast.pipeline.plans import mark_last_attempt

    task_instance = get_current_context()["ti"]
    is_last_attempt = task_instance.try_number > task_instance.max_tries
    return steps.execute_shard(project, mark_last_attempt(plan) if is_last_attempt else plan, shard)


def search_shard(project: Project, plan: RunPlan, shard: list[str]) -> Any:
    from swarmcast.pipeline import steps

    os.nice(SEARCH_NICENESS)
    return steps.execute_shard(project, plan, shard)


def finish_run(project: Project, plan: RunPlan, shard_stats: Any) -> None:
    """Record the run and deliver. A run that published nothing ends as skipped, which emits no event."""
    from swarmcast.pipeline import steps

    stats = steps.finish_run(project, plan, shard_stats or ())
    for step, step_stats in stats.items():
        _log_stats(step, step_stats)
    if failed_steps := steps.list_failed_steps(
        plan, stats
    ):  # a retry would count the run twice, and change nothing
        raise AirflowFailException(
            "; ".join(problem for step in failed_steps for problem in stats[step]["problems"])
        )
    if "publish" in plan["steps"] and not stats.get("publish", {"counts": {}})["counts"].get("published"):
        raise AirflowSkipException("no forecast was due")


def retry_deliveries(project: Project) -> None:
    from swarmcast.pipeline.stages.deliver import deliver_forecasts

    results = [deliver_forecasts(project, job, int(time.time())) for job in project.jobs]
    if problems := [problem for result in results for problem in result.problems]:
        raise AirflowFailException("; ".join(problems))


def maintain_store(project: Project) -> None:
    from swarmcast.pipeline import steps

    _log_stats("maintain", steps.maintain_store(project, int(time.time()))["maintain"])


def _ingest_sources(project: Project, local_only: bool = False) -> None:
    from swarmcast.pipeline import steps

    result = steps.run_ingest(project, int(time.time()), local_only)
    if result["added"] or result["problems"]:
        _log_stats("ingest", result)


def _push_plan(plan: RunPlan) -> list[list[str]]:
    """Push `plan` under its own XCom key and return its shards: Airflow maps only over a return value."""
    get_current_context()["ti"].xcom_push("plan", plan)
    return plan["shards"]


def _log_stats(step: str, step_stats: Mapping[str, Any]) -> None:
    logger.log(logging.WARNING if step_stats["problems"] else logging.INFO, "%s: %s", step, step_stats)
