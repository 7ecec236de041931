"""A project whose latest origin is waiting for a file right now, and a real Airflow that runs it."""

import time
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import psutil
import sqlalchemy
from local_airflow import LocalAirflow
from support.servers import wait_until
from support.simulated import simulate_load

from swarmcast.pipeline import ticks
from swarmcast.pipeline.project import CONFIG_FILE_NAME, Project
from swarmcast.pipeline.views import query_frame
from swarmcast.spans import DAY, Span

TASK_TIMEOUT_SECONDS = 240  # allows for a machine that runs other tests as well


@dataclass
class WaitingProject:
    project: Project
    origin: int
    pending_rows: pd.DataFrame

    def write_pending_file(self):
        self.pending_rows.to_csv(self.project.directory / "latest.tmp", index=False)
        (self.project.directory / "latest.tmp").rename(self.project.directory / "incoming/latest.csv")

    def query_forecasts(self, job="load"):
        where = f"job = '{job}' and epoch(origin) = {self.origin}"
        return query_frame(self.project, f"select * from forecasts where {where} order by series, time")


def create_waiting_project(directory, series=1, days=45, step="1h", every="1d", top_level_toml=""):
    """Create a project whose job `load` ran one origin ago. `top_level_toml` precedes its section."""
    origin = int(time.time()) // Span.parse(step).seconds * Span.parse(step).seconds
    previous, start = origin - Span.parse(every).seconds, pd.Timestamp(origin - days * DAY, unit="s")
    frames = [simulate_load(days, step, start=start, seed=n).assign(series=f"s{n}") for n in range(series)]
    rows = pd.concat(frames).drop(columns="temperature")
    is_known = rows["time"] < pd.Timestamp(previous, unit="s", tz="UTC")
    (directory / "incoming").mkdir(parents=True)
    rows[is_known].to_csv(directory / "incoming/history.csv", index=False)
    job = f'every = "{every}"\nwait = "{every}"\nhorizon = "24h"\nissue_at = "{start:%H:%M}"'
    job += "\npopulation = 4\niterations = 1"  # a short search
    source = 'path = "incoming"\nseries = "series"\ntimezone = "UTC"'
    (directory / CONFIG_FILE_NAME).write_text(
        f"{top_level_toml}\n[jobs.load]\n{job}\n[sources.incoming]\n{source}\n"
    )
    project = Project.open(directory)
    assert not [
        outcome.error for outcome in ticks.run_project_tick(project, previous, workers=1) if outcome.error
    ]
    assert query_frame(project, "select fallback from health")["fallback"].isna().all()
    return WaitingProject(project, origin, rows[~is_known])


class InspectableAirflow(LocalAirflow):
    def query_tasks(self, dag, task, state):
        """Return the latest tries in `state`, from Airflow's own database."""
        sqlite = f"sqlite:///{self.home}/airflow.db"
        url = self.settings.get("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", sqlite)
        select = sqlalchemy.text(
            "select run_id, pid, try_number, region_index as shard from task_instance "
            "where working_set and dag_id like :dag and task_id like :task and state = :state"
        )
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as database:
            return database.execute(select, {"dag": f"%.{dag}", "task": task, "state": state}).all()

    def wait_for_task(self, dag, task, state, predicate=lambda row: True):
        def find_tasks():
            assert not self.query_tasks("%", "%", "failed"), f"see the logs in {self.home}"
            return [row for row in self.query_tasks(dag, task, state) if predicate(row)]

        return wait_until(
            find_tasks, f"{dag}.{task} to be {state}; see {self.home}", TASK_TIMEOUT_SECONDS, interval=0.25
        )

    def wait_until_idle(self):
        """Wait until the first runs have ended, and only the `watch` task is running."""
        self.wait_for_task("forecast.load", "finish", "skipped", lambda row: row.run_id.startswith("asset"))
        self.wait_for_task("ingest", "watch", "running")

    def list_listen_addresses(self):
        sockets = [socket for process in self.list_processes() for socket in _list_sockets(process)]
        return {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"}


def _list_sockets(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


@contextmanager
def run_airflow(home, project, settings=None):
    airflow = InspectableAirflow(home, project.directory, settings or {})
    try:
        airflow.start()
        yield airflow
    finally:
        airflow.stop()
