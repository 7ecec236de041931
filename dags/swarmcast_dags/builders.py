"""The DAGs of one project.

ingest --(observations)--> forecast.JOB --(forecasts.JOB)--> optimize        maintain        redeliver
"""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, AssetAny, AssetOrTimeSchedule, CronTriggerTimetable, TaskGroup, task

from swarmcast.errors import SettingsError
from swarmcast.pipeline.project import Project
from swarmcast_dags import tasks
from swarmcast_dags.schedules import build_timetable

DEFAULT_TASK_ARGS = {
    "retries": 3,
    "retry_delay": timedelta(seconds=5),
    "retry_exponential_backoff": 2.0,
    "execution_timeout": timedelta(minutes=30),
}
LONG_TIMEOUT = timedelta(hours=6)
DEFAULT_SEARCH_SLOTS = 2


def build_dags(project_directory: str | Path | None = None) -> dict[str, DAG]:
    """Return by id the DAGs of the project in `project_directory`, or else in $SWARMCAST_PROJECT."""
    if not (project_directory := project_directory or os.environ.get("SWARMCAST_PROJECT")):
        raise SettingsError("set SWARMCAST_PROJECT to the project's directory, or pass it to build_dags()")
    project = Project.open(project_directory)
    dags = [
        _build_ingest_dag(project),
        *(_build_forecast_dag(project, job) for job in project.jobs),
        _build_optimize_dag(project),
    ]
    dags += [_build_maintain_dag(project), *([_build_redeliver_dag(project)] if project.deliveries else [])]
    return {dag.dag_id: dag for dag in dags}


def _build_id(project: Project, name: str) -> str:
    return ".".join(["swarmcast", re.sub(r"[^\w-]", "_", project.name), name])


def _create_dag(project: Project, name: str, description: str, schedule: Any, **options: Any) -> DAG:
    # Each run does all that is due, so concurrent runs and catch-up runs are redundant.
    options |= {
        "max_active_runs": 1,
        "catchup": False,
        "default_args": DEFAULT_TASK_ARGS,
        "tags": {"swarmcast"},
    }
    return DAG(_build_id(project, name), description=description, schedule=schedule, **options)


def _build_ingest_dag(project: Project) -> DAG:
    observations = Asset(_build_id(project, "observations"))
    # With no start date, the second continuous run would take the first one's logical date, and never start.
    start_date = datetime(2025, 1, 1, tzinfo=UTC)
    with _create_dag(
        project, "ingest", "Watch the sources for new data.", "@continuous", start_date=start_date
    ) as dag:

        @task(inlets=[observations], outlets=[observations])
        def watch() -> None:
            tasks.poll_until_new_observations(project, observations)

        watch()
    return dag


def _build_forecast_dag(project: Project, job: str) -> DAG:
    schedule = AssetOrTimeSchedule(
        assets=Asset(_build_id(project, "observations")),
        timetable=build_timetable(project.jobs[job]),
        batch_asset_events=True,
    )
    with _create_dag(project, f"forecast.{job}", "Fine-tune, publish, score and deliver.", schedule) as dag:

        @task
        def plan() -> Any:
            return tasks.plan_forecast(project, job)

        @task
        def forecast(plan: Any, shard: Any) -> Any:
            return tasks.forecast_shard(project, plan, shard)

        # Each mapped task would emit an event of its own, so the outlet is on the last one.
        _map_over_shards(project, plan(), forecast, outlets=[Asset(_build_id(project, f"forecasts.{job}"))])
    return dag


def _build_optimize_dag(project: Project) -> DAG:
    """One DAG for all jobs, so that its one limit keeps searches from filling the workers."""
    schedule = AssetOrTimeSchedule(
        assets=AssetAny(*(Asset(_build_id(project, f"forecasts.{job}")) for job in project.jobs)),
        timetable=CronTriggerTimetable("3/5 * * * *", timezone="UTC", run_immediately=True),
        batch_asset_events=True,
    )
    search_slot_count = int(os.environ.get("SWARMCAST_SEARCH_SLOTS", DEFAULT_SEARCH_SLOTS))
    with _create_dag(
        project, "optimize", "Search for models that are due.", schedule, max_active_tasks=search_slot_count
    ) as dag:

        @task(execution_timeout=LONG_TIMEOUT, priority_weight=0, weight_rule="absolute")
        def plan(job: str) -> Any:
            return tasks.plan_search(project, job)

        @task(execution_timeout=LONG_TIMEOUT, priority_weight=0, weight_rule="absolute")
        def search(plan: Any, shard: Any) -> Any:
            return tasks.search_shard(project, plan, shard)

        for job in project.jobs:
            with TaskGroup(job):
                _map_over_shards(project, plan(job), search)
    return dag


def _map_over_shards(project: Project, plan_output: Any, shard_task: Any, **finish_options: Any) -> None:
    # With nothing due there are no shards, and the mapped task is skipped.
    @task(trigger_rule="none_failed", **finish_options)
    def finish(plan: Any, shard_stats: Any) -> None:
        tasks.finish_run(project, plan, shard_stats)

    finish(plan_output["plan"], shard_task.partial(plan=plan_output["plan"]).expand(shard=plan_output))


def _build_maintain_dag(project: Project) -> DAG:
    every = timedelta(seconds=project.maintain.every.seconds)
    with _create_dag(project, "maintain", "Compact the store and prune old models.", every) as dag:

        @task(execution_timeout=LONG_TIMEOUT)
        def maintain() -> None:
            tasks.maintain_store(project)

        maintain()
    return dag


def _build_redeliver_dag(project: Project) -> DAG:
    with _create_dag(project, "redeliver", "Repeat the deliveries that failed.", "2/5 * * * *") as dag:

        @task
        def redeliver() -> None:
            tasks.retry_deliveries(project)

        redeliver()
    return dag
