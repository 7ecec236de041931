"""Fault injection into sources, models and processes. The subprocesses receive real signals."""

import copy
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.projects import (
    NAIVE_MODEL_FLAGS,
    SHORT_SEARCH_FLAGS,
    SimulatedProject,
    get_day_start,
    invoke_cli,
    simulate_panel,
)
from support.servers import run_process

from swarmcast.errors import StoreError
from swarmcast.pipeline import steps
from swarmcast_storage.store import build_arrow_table
from swarmcast_storage.tables import OBSERVATIONS

SWARMCAST = [sys.executable, "-c", "from swarmcast.cli.main import main; main()"]
FAILING_SECTIONS = {
    "source": '[sources.meters]\nurl = "${UNSET_METERS_URL}"\nquery = "select 1"\ntime = "time"\n',
    "delivery": '[deliveries.desk]\npath = "swarmcast.toml/outgoing"\n',
}
KILLED_AFTER_COMMIT_SCRIPT = """
import os, signal
from swarmcast.cli.main import main
from swarmcast_storage.snapshot import Snapshot

commit, progress = Snapshot.commit, []

def commit_once(self, staged):
    if progress:  # leaves staged files that no commit references
        os.kill(os.getpid(), signal.SIGKILL)
    commit(self, staged)
    progress.extend({self.table.name} - {"runs"})

Snapshot.commit = commit_once
main()
"""
PRELOADED_SCRIPT = """
import duckdb, scipy.linalg, swarmcast.cli.steps, swarmcast.models.auto
from swarmcast.cli.main import main

print(flush=True)
main()
"""


def clone_simulation(simulation, directory):
    clone = copy.copy(simulation)
    clone.directory = shutil.copytree(simulation.directory, directory)
    return clone


def build_run_arguments(simulation):
    return [
        "run",
        "--project",
        str(simulation.directory),
        "--at",
        get_day_start(6).isoformat(),
        "--workers",
        "1",
    ]


@pytest.fixture(scope="module")
def initial_simulation(tmp_path_factory):
    """A project with a file to ingest, five origins to catch up on, and a search due at the sixth."""
    directory = tmp_path_factory.mktemp("faults") / "initial"
    simulation = SimulatedProject(
        directory,
        *SHORT_SEARCH_FLAGS,
        "--optimize-every",
        "6d",
        data=simulate_panel("a", "b"),
        history_until=5,
    ).run_daily_ticks(0)
    simulation.write_daily_file(6)
    return simulation


@pytest.fixture(scope="module")
def reference_simulation(initial_simulation):
    simulation = clone_simulation(initial_simulation, initial_simulation.directory.with_name("reference"))
    simulation.run_step(6)
    return simulation


@pytest.fixture
def simulation(initial_simulation, tmp_path):
    return clone_simulation(initial_simulation, tmp_path / "project")


def assert_stores_equal(simulation, other):
    for view in ("forecasts", "models", "scores", "health"):
        query = f"select * from {view} order by all"
        assert_frame_equal(simulation.query_frame(query), other.query_frame(query), check_exact=True)
    count = "select count(*) from observations"
    assert simulation.query_column(count) == other.query_column(count)


def test_run_recovers_from_sigkill_between_any_two_commits(simulation, reference_simulation):
    kill_count = 0
    while code := subprocess.run(
        [sys.executable, "-c", KILLED_AFTER_COMMIT_SCRIPT, *build_run_arguments(simulation)], check=False
    ).returncode:
        assert code == -signal.SIGKILL
        assert set(simulation.query_column("select count(*) from forecasts group by series, origin")) == {24}
        simulation.run_command("maintain")
        kill_count += 1
    assert kill_count >= 7
    assert_stores_equal(simulation, reference_simulation)


def test_run_recovers_from_sigkill_at_random_times(simulation, reference_simulation):
    """Each run is killed later than the previous one, measured from the end of its imports."""
    rng, max_delay, kill_count = np.random.default_rng(0), 0.1, 0
    while True:
        with subprocess.Popen(
            [sys.executable, "-c", PRELOADED_SCRIPT, *build_run_arguments(simulation)], stdout=subprocess.PIPE
        ) as run:
            run.stdout.readline()
            time.sleep(max_delay * rng.uniform(0.5, 1))
            run.kill()
        if run.returncode != -signal.SIGKILL:
            break
        assert set(simulation.query_column("select count(*) from forecasts group by series, origin")) == {24}
        max_delay, kill_count = max_delay * 1.4, kill_count + 1
    assert (run.returncode, kill_count > 0) == (0, True)
    assert_stores_equal(simulation, reference_simulation)


def test_run_reports_full_disk_and_recovers(simulation, reference_simulation):
    for max_file_bytes in (500, 20_000):  # too small for any file, and too small for the weights
        result = subprocess.run(
            [*SWARMCAST, *build_run_arguments(simulation)],
            preexec_fn=lambda max_file_bytes=max_file_bytes: resource.setrlimit(
                resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
            ),
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 1
        assert "cannot write the" in result.stderr
        assert "Traceback" not in result.stderr
    simulation.run_step(6)
    assert_stores_equal(simulation, reference_simulation)


def test_concurrent_runs_and_maintain_match_single_run(simulation, reference_simulation):
    commands = [build_run_arguments(simulation)] * 3 + [["maintain", "--project", str(simulation.directory)]]
    processes = [subprocess.Popen([*SWARMCAST, *arguments]) for arguments in commands]
    assert [process.wait() for process in processes] == [0] * 4
    assert_stores_equal(simulation, reference_simulation)
    assert simulation.query_column("select sum(counts['published']) from runs") == [14]


def test_restore_then_run_matches_original(simulation, reference_simulation, tmp_path):
    simulation.run_command("backup", tmp_path / "backup")
    assert "already holds a store" in simulation.run_command("restore", tmp_path / "backup", fails=True)
    shutil.rmtree(simulation.directory / "store")
    simulation.run_command("restore", tmp_path / "backup")
    simulation.run_step(6)
    assert_stores_equal(simulation, reference_simulation)


def test_publish_falls_back_on_corrupt_weights_until_next_search(simulation):
    for file in simulation.directory.glob("store/weights/*.parquet"):
        file.write_bytes(b"damaged")
    simulation.run_step(1, step="publish")
    simulation.run_step(2)
    health = simulation.query_frame("select * from health where series = 'a' order by origin")
    assert "the stored model is damaged" in health["fallback"][1]
    assert pd.isna(health["fallback"][2])
    assert np.isfinite(simulation.query_forecasts("forecast, q10, q90").to_numpy()).all()


@pytest.mark.parametrize("fault", ["frozen", "stopped"])
def test_run_labels_and_counts_fallbacks_during_meter_outage(tmp_path, fault):
    data = simulate_panel("broken", "sound")
    faulty = (data["series"] == "broken") & data["time"].between(get_day_start(0), get_day_start(3), "left")
    data.loc[faulty, "load"] = 97.0 if fault == "frozen" else np.nan
    simulation = SimulatedProject(tmp_path / "project", *SHORT_SEARCH_FLAGS, data=data).run_daily_ticks(
        *range(5)
    )
    health = simulation.query_frame("select * from health order by series, origin")
    assert health["fallback_kind"].fillna("").tolist() == ["", "stale", "stale", "stale", ""] + [""] * 5
    assert "readings of 'load' are missing or suspect" in health["fallback"][3]
    values = simulation.query_forecasts("forecast, q10, q90").to_numpy()
    assert values.shape == (240, 3)
    assert np.isfinite(values).all()
    counters = [
        line
        for line in simulation.run_command("metrics").splitlines()
        if "fallbacks_total{" in line and "stale" in line
    ]
    assert [float(line.split()[-1]) for line in counters] == [3]


def test_run_names_missing_covariate_steps(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS).run_daily_ticks(0)
    simulation.write_input_file(simulation.select_known_rows(1, since=0).head(45), "short")
    simulation.run_step(1)
    reason = simulation.query_column("select fallback from health order by origin")[-1]
    assert "'temperature' is missing for 3 of 24 steps (2024-02-11 21:00 to 2024-02-11 23:00)" in reason


def test_run_isolates_failing_series(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=simulate_panel("bad", "good", "outliers")
    )
    # In the years 881 and 6325. A few such times are excluded, but a hundred exceed the step limit.
    outliers = [
        ("outliers", -(2**35)),
        ("outliers", 2**37),
        *(("bad", 3600 * hour - 2**35) for hour in range(100)),
    ]
    rows = ({"series": name, "variable": "load", "time": at, "value": 1, "batch": 1} for name, at in outliers)
    simulation.project.store.append_rows(OBSERVATIONS, build_arrow_table(OBSERVATIONS, rows))
    assert "series 'bad' would span" in simulation.run_step(0)
    assert simulation.query_column("select series from health order by 1") == ["good", "outliers"]


def test_run_follow_publishes_on_new_file_and_stops_on_sigterm(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, "--wait", "6h").run_daily_ticks(0)
    simulation.edit_config(
        "[sources", "".join(FAILING_SECTIONS.values()) + "[sources"
    )  # neither failure may stop it
    arguments = ["run", "--follow", "--project", simulation.directory, "--at", get_day_start(1).isoformat()]
    with run_process([*SWARMCAST, *arguments], stdout=subprocess.PIPE, text=True) as process:
        assert any("1 waiting" in line for line in process.stdout)
        simulation.write_daily_file(1)
        assert any("1 published" in line for line in process.stdout)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        assert process.stdout.read().endswith("Stopped.\n")
    assert simulation.query_column("select count(*) from health where fallback is null") == [2]


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        ("source", "run"),
        ("source", "replay"),
        ("delivery", "run"),
        ("delivery", "replay"),
        ("delivery", "publish"),
    ],
)
def test_command_publishes_then_exits_with_1_on_failure(tmp_path, fault, step):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS)
    simulation.edit_config("[sources", FAILING_SECTIONS[fault] + "[sources")
    times = (
        ("--start", get_day_start(0), "--end", get_day_start(1))
        if step == "replay"
        else ("--at", get_day_start(0))
    )
    result = invoke_cli(step, "--project", simulation.directory, *times, "--workers", 1, fails=True)
    assert result.exit_code == 1
    assert f"{fault} " in result.stderr
    assert len(simulation.query_forecasts()) == 24


def test_run_exits_with_0_on_rejected_file(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS)
    (simulation.directory / "incoming" / "notes.csv").write_text("no,times\nin,here\n")
    assert "notes.csv is rejected" in simulation.run_step(0)


@pytest.mark.parametrize("command", ["run", "replay"])
def test_command_prints_published_forecasts_when_maintenance_fails(tmp_path, monkeypatch, command):
    def raise_store_error(*_):
        raise StoreError("the disk is full")

    monkeypatch.setattr(steps, "run_maintenance", raise_store_error)
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS)
    start, end = get_day_start(0).isoformat(), get_day_start(1).isoformat()
    time_flags = ["--at", start] if command == "run" else ["--start", start, "--end", end]
    output = simulation.run_command(command, *time_flags, "--workers", 1, fails=True)
    assert "publish: 1 published" in output
    assert output.splitlines()[-1] == "Error: maintain: the disk is full"
