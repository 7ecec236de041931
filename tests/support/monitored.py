"""Small projects to monitor, and clients for their CLI, metrics and web server."""

import io
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support.projects import invoke_cli
from support.servers import HOST, find_free_port, run_process
from support.simulated import simulate_load

from swarmcast.cli.main import swarmcast
from swarmcast.pipeline.project import Project
from swarmcast.server.app import create_app

DASHBOARDS = Path(__file__).parents[2] / "dashboards"
ZONE = "Europe/Berlin"
SPECIAL_CHARACTER_NAME = '=<img src=x onerror="alert(1)"> a/b?c&d \\ 负荷 $x$'
SERIES_NAMES = ("north", "south", SPECIAL_CHARACTER_NAME)
TOKEN = "a-token-for-the-tests"


def run_cli(*arguments):
    """Run a command that must succeed, and return its standard output."""
    return invoke_cli(*arguments).stdout


def simulate_load_panel(names=SERIES_NAMES, days=60, start="2024-02-10", zone=ZONE, **options):
    frames = [
        simulate_load(days, zone=zone, start=start, seed=seed, **options).assign(series=name)
        for seed, name in enumerate(names)
    ]
    return pd.concat(frames, ignore_index=True).drop(columns="temperature")


def init_project(directory, frame, *flags, model="seasonal-naive", zone=ZONE):
    """Create a project with the single job `load`, and return its directory."""
    frame.to_csv(directory / "history.csv", index=False)
    flags = [*flags, "--target", "load", "--model", model, *(["--timezone", zone] if zone else [])]
    run_cli("init", directory / "project", directory / "history.csv", *flags)
    return directory / "project"


def run_tick(project, at):
    return CliRunner().invoke(
        swarmcast, ["run", "--project", str(project), "--at", str(at), "--workers", "1"]
    )


def replay_origins(project, start, end):
    run_cli("replay", "--project", project, "--start", start, "--end", end, "--workers", 1)


def query_csv(project, query):
    return pd.read_csv(io.StringIO(run_cli("sql", "--project", project, "--csv", query)))


def create_client(project, token=None):
    return TestClient(
        create_app(Project.open(project), token, max_series_count=50), base_url="http://localhost"
    )


def parse_samples(text):
    """Return a function that selects sample values by metric name and labels."""
    parsed_samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def get_values(name, **labels):
        matches = (sample for sample in parsed_samples if sample.name == f"swarmcast_{name}")
        return [sample.value for sample in matches if labels.items() <= sample.labels.items()]

    return get_values


def read_metrics(project, *flags):
    return parse_samples(run_cli("metrics", "--project", project, *flags))


@contextmanager
def serve_project(project, token=""):
    """Run `swarmcast serve`, and yield its address."""
    port = find_free_port()
    command = [Path(sys.executable).with_name("swarmcast"), "serve", "--project", project, "--port", port]
    with run_process(command, port=port, env={"SWARMCAST_TOKEN": token}):
        yield f"{HOST}:{port}"


@pytest.fixture(scope="session")
def observations():
    """`south` has a gap of five hours and a zero. Clocks go forward on 31 March."""
    frame = simulate_load_panel()
    south = frame["series"] == "south"
    frame.loc[south & (frame["time"] == pd.Timestamp("2024-04-03 12:00", tz=ZONE)), "load"] = 0.0
    gap = frame["time"].between(*(pd.Timestamp(f"2024-04-02 {hour}:00", tz=ZONE) for hour in (10, 14)))
    return frame[~(south & gap)]


@pytest.fixture(scope="session")
def replayed_project(tmp_path_factory, observations):
    """Forecasts by `auto` from each midnight of 27 March to 6 April. No test may change it."""
    project = init_project(tmp_path_factory.mktemp("replayed"), observations, model="auto")
    replay_origins(project, "2024-03-27", "2024-04-06T00:01")
    return project
