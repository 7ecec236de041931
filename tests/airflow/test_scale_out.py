"""CeleryExecutor on 127.0.0.1, with PostgreSQL, Redis, the store on S3 and two workers."""

import shutil

import pandas as pd
import psutil
import pytest
from support.live import WaitingProject, create_waiting_project, run_airflow
from support.servers import kill_process_tree, run_postgres_server, run_redis_server

from swarmcast.pipeline import ticks
from swarmcast.pipeline.project import CONFIG_FILE_NAME, Project

SERIES_COUNT, SHARD_SIZE = 6, 2


@pytest.fixture
def celery_settings():
    with run_postgres_server() as database, run_redis_server() as broker:
        yield {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__CELERY__WORKER_CONCURRENCY": "3",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
        }


def start_worker(airflow, name):
    arguments = [
        "--skip-serve-logs",
        "--celery-hostname",
        f"{name}@%h",
        "--pid",
        f"{airflow.home}/{name}.pid",
    ]
    return airflow.spawn(name, "celery", "worker", *arguments).pid


def copy_to_local_store(live, directory):
    """Return a copy of the project and its model versions, with a local store."""
    shutil.copytree(live.project.directory, directory)
    (directory / CONFIG_FILE_NAME).write_text(
        (directory / CONFIG_FILE_NAME).read_text().replace(live.project.store_location, "store")
    )
    local_copy = Project.open(directory)
    live.project.store.copy_to(local_copy.store)
    return WaitingProject(local_copy, live.origin, live.pending_rows)


@pytest.mark.needs("postgres", "redis-server")
def test_celery_forecasts_equal_single_process_after_worker_is_killed(tmp_path, s3_bucket, celery_settings):
    top_level_toml = f'store = "{s3_bucket}/store"\nshard_size = {SHARD_SIZE}'
    live = create_waiting_project(tmp_path / "cluster", SERIES_COUNT, top_level_toml=top_level_toml)
    local_copy = copy_to_local_store(live, tmp_path / "local_copy")

    with run_airflow(tmp_path / "airflow", live.project, celery_settings) as airflow:
        workers = {start_worker(airflow, name) for name in ("first", "second")}
        airflow.wait_until_idle()
        earlier = {row.run_id for row in airflow.query_tasks("forecast.load", "plan", "success")}
        live.write_pending_file()

        def has_started(row):  # Airflow waits ten minutes for a task that a dead worker took and never began
            return row.run_id not in earlier and not airflow.query_tasks(
                "forecast.load", "forecast", "queued"
            )

        killed_task = airflow.wait_for_task("forecast.load", "forecast", "running", has_started)[-1]
        [worker] = workers & {parent.pid for parent in psutil.Process(killed_task.pid).parents()}
        kill_process_tree(worker)
        print(f"\nKilled the worker that was running shard {killed_task.shard}.")

        airflow.wait_for_task("forecast.load", "finish", "success")
        succeeded = airflow.query_tasks("forecast.load", "forecast", "success")
        tries = {row.shard: row.try_number for row in succeeded if row.run_id == killed_task.run_id}
        assert len(tries) == SERIES_COUNT // SHARD_SIZE
        assert tries[killed_task.shard] > 1
        assert airflow.list_listen_addresses() == {"127.0.0.1"}

    local_copy.write_pending_file()
    list(ticks.run_project_tick(local_copy.project, local_copy.origin, workers=1))
    distributed, single_process = (
        project.query_forecasts().drop(columns="cutoff") for project in (live, local_copy)
    )
    assert len(distributed) == SERIES_COUNT * 24
    assert distributed["fallback"].isna().all()
    pd.testing.assert_frame_equal(distributed, single_process, check_exact=True)
    print(f"Tries by shard: {tries}. All {len(distributed)} rows equal those of one process, bit for bit.")
