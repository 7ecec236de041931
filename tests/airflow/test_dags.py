import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from swarmcast.errors import SettingsError
from swarmcast_dags import build_dags
from swarmcast_dags.tasks import get_run_time

CONFIG = """
[jobs.load]
every = "15min"
[jobs.day-ahead]
issue_at = "11:00"
timezone = "+10:00"
[maintain]
every = "2d"
"""


@pytest.fixture
def project_directory(tmp_path):
    (tmp_path / "my grid").mkdir()
    (tmp_path / "my grid/swarmcast.toml").write_text(CONFIG)
    return tmp_path / "my grid"


def test_build_dags_follows_configuration(project_directory):
    dags = build_dags(project_directory)
    names = ["ingest", "forecast.load", "forecast.day-ahead", "optimize", "maintain"]
    assert list(dags) == [f"swarmcast.my_grid.{name}" for name in names]
    assert dags["swarmcast.my_grid.maintain"].schedule == timedelta(days=2)


def test_build_dags_sets_retries_and_timeout_on_every_task(project_directory):
    for dag in build_dags(project_directory).values():
        dag.validate()
        assert all(task.retries and task.execution_timeout for task in dag.tasks)


def test_build_dags_limits_and_deprioritizes_searches(project_directory, monkeypatch):
    monkeypatch.setenv("SWARMCAST_SEARCH_SLOTS", "5")
    dags = build_dags(project_directory)
    optimize, forecast = dags["swarmcast.my_grid.optimize"], dags["swarmcast.my_grid.forecast.load"]
    assert (optimize.max_active_runs, optimize.max_active_tasks) == (1, 5)
    for job in ("load", "day-ahead"):
        search = optimize.get_task(f"{job}.search")
        assert search.priority_weight < min(task.priority_weight for task in forecast.tasks)


def test_build_dags_imports_no_numerical_library(project_directory):
    code = "import sys, swarmcast_dags; swarmcast_dags.build_dags(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, project_directory], text=True).split()
    assert "airflow.sdk" in modules
    assert not {"deltalake", "duckdb", "pandas", "scipy"} & set(modules)


def test_build_dags_explains_missing_project(monkeypatch):
    monkeypatch.delenv("SWARMCAST_PROJECT", raising=False)
    with pytest.raises(SettingsError, match="set SWARMCAST_PROJECT"):
        build_dags()


@pytest.mark.parametrize("run_type", ["scheduled", "manual", "asset_triggered", "backfill"])
def test_get_run_time_is_in_past_only_for_backfill(run_type, monkeypatch):
    run = SimpleNamespace(run_type=run_type, run_after=datetime.fromtimestamp(1000, UTC))
    monkeypatch.setattr(time, "time", lambda: 1900.5)
    assert get_run_time(run) == (1000 if run_type == "backfill" else 1900)


def test_get_run_time_is_not_before_run_after(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 998.0)
    assert (
        get_run_time(SimpleNamespace(run_type="scheduled", run_after=datetime.fromtimestamp(1000, UTC)))
        == 1000
    )
