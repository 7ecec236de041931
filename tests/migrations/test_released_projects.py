"""Projects that the released commits wrote (see `generate_fixtures.py`): a panel of two, after two ticks."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from support.projects import invoke_cli

from swarmcast.models.auto import AutoForecaster, ensemble, panel
from swarmcast.pipeline import steps
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.views import query_frame
from swarmcast_storage.migrations import STORE_FORMAT
from swarmcast_storage.store import Store, build_arrow_table
from swarmcast_storage.tables import CUTOFFS, MODELS, TABLES

ORIGINS = pd.date_range("2024-04-27", periods=5, tz="UTC")  # the release ticked at the first two
QUANTILE_COLUMNS = [f"q{level}" for level in range(10, 100, 10)]


def unpack_project(commit, directory):
    shutil.unpack_archive(Path(__file__).with_name("fixtures") / f"{commit}-project.zip", directory)
    return directory / "grid"


@pytest.fixture
def directory(tmp_path):
    return unpack_project("6c7a880", tmp_path)


def copy_input_file(directory, day_index):
    shutil.copy(directory.parent / f"{ORIGINS[day_index]:%Y-%m-%d}.csv", directory / "incoming")


def run_tick(directory, day_index):
    copy_input_file(directory, day_index)
    invoke_cli("run", "--project", directory, "--at", ORIGINS[day_index].isoformat(), "--workers", 1)


def run_forecast_tasks(directory, day_index):
    """Make the calls of Airflow's forecast DAG, which has no optimize step."""
    project, at = Project.open(directory), int(ORIGINS[day_index].timestamp())
    copy_input_file(directory, day_index)
    steps.run_ingest(project, at)
    plan = steps.plan_run(project, "load", at, steps.FORECAST_STEPS)
    steps.finish_run(project, plan, [steps.execute_shard(project, plan, shard) for shard in plan["shards"]])


def run_query(directory, query):
    return query_frame(Project.open(directory), query)


def read_files(directory):
    return {path: path.read_bytes() for path in (directory / "store").rglob("*") if path.is_file()}


def read_format(directory):
    return json.loads((directory / "store" / "format.json").read_text())["format"]


def assert_migrated(directory):
    assert read_format(directory) == STORE_FORMAT
    for table in TABLES:
        fields = DeltaTable(directory / "store" / table.name).schema().fields
        assert sorted(field.name for field in fields) == sorted(table.schema.names)


def assert_model_forecasts(directory, origin_count):
    forecasts = run_query(directory, "select fallback from forecasts")
    assert len(forecasts) == origin_count * 2 * 24
    assert forecasts["fallback"].isna().all()


def increment_feature_version(monkeypatch):
    signature = replace(ensemble.SIGNATURE, feature_version=ensemble.SIGNATURE.feature_version + 1)
    monkeypatch.setattr(ensemble, "SIGNATURE", signature)
    monkeypatch.setattr(AutoForecaster, "signature", signature)
    monkeypatch.setattr(panel, "PANEL_CONFIG", replace(panel.PANEL_CONFIG, step_count=500))  # for speed


# 6c7a880 changed the intervals of existing panel models, which `test_released_models.py` compares.
@pytest.mark.parametrize(
    ("commit", "columns"), [("4c292a9", ["forecast"]), ("6c7a880", ["forecast", *QUANTILE_COLUMNS])]
)
def test_run_migrates_store_and_continues_stored_models(commit, columns, tmp_path):
    directory = unpack_project(commit, tmp_path)
    run_tick(directory, 2)
    assert_migrated(directory)
    assert_model_forecasts(directory, 3)
    starts = run_query(directory, "select start from models where series = 'a' order by origin")
    assert starts["start"].tolist() == ["cold", "warm", "warm"]
    actual = run_query(directory, "select * from forecasts order by origin, series, time")
    expected = pd.read_csv(tmp_path / "expected.csv")
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=1e-3)


def test_read_only_commands_leave_store_unmodified(directory, tmp_path):
    files = read_files(directory)
    for arguments in (
        ["sql", "select * from health"],
        ["models"],
        ["backup", tmp_path / "backup"],
    ):
        invoke_cli(*arguments, "--project", directory)
    assert read_files(directory) == files
    assert read_format(directory) == 1


def test_first_write_to_table_with_new_columns_succeeds(directory):
    invoke_cli(
        "withdraw", "--project", directory, "--series", "a", "--start", ORIGINS[0], "--end", ORIGINS[1]
    )
    assert_migrated(directory)
    assert run_query(directory, "select number from withdrawals")["number"].tolist() == [0]


@pytest.mark.parametrize("table_name", ["withdrawals", "forecasts", "runs"])
def test_interrupted_migration_is_repeated(directory, table_name, monkeypatch):
    add_columns, rows = Store._add_columns, build_arrow_table(CUTOFFS, [{"job": "other", "origin": 0}])
    forecasts = run_query(directory, "select * from forecasts order by all")

    def add_columns_then_exit(store, table):
        add_columns(store, table)
        if table.name == table_name:
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(Store, "_add_columns", add_columns_then_exit)
        with pytest.raises(SystemExit):
            Store(directory / "store").append_rows(CUTOFFS, rows)
    assert read_format(directory) == 1
    Store(directory / "store").append_rows(CUTOFFS, rows)
    assert_migrated(directory)
    pd.testing.assert_frame_equal(run_query(directory, "select * from forecasts order by all"), forecasts)


def test_concurrent_writers_migrate_once(directory):
    def append_row(index):
        rows = build_arrow_table(CUTOFFS, [{"job": "other", "origin": index}])
        Store(directory / "store").append_rows(CUTOFFS, rows)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(append_row, range(4)))
    assert_migrated(directory)
    assert len(run_query(directory, "select * from cutoffs where job = 'other'")) == 4


@pytest.mark.parametrize("run_day", [run_tick, run_forecast_tasks])
def test_earlier_feature_version_is_retrained_once_before_serving(directory, run_day, monkeypatch):
    increment_feature_version(monkeypatch)
    run_day(directory, 2)
    run_day(directory, 3)
    assert_model_forecasts(directory, 4)
    original, replacement = sorted(
        Store(directory / "store").read_records(MODELS, series=""), key=lambda row: bool(row["parent"])
    )
    assert replacement["parent"] == original["id"]
    columns = "start, cause, facts->>'$.pooled.id' as global_id"
    versions = run_query(directory, f"select {columns} from models where series = 'a' order by origin")
    assert versions["start"].tolist() == ["cold", "warm", "cold", "warm"]
    assert versions.loc[2, ["cause", "global_id"]].tolist() == ["features_changed", replacement["id"]]


def test_pin_passes_to_version_retrained_on_same_period(directory, monkeypatch):
    invoke_cli("models", "rollback", "--project", directory)
    increment_feature_version(monkeypatch)
    search_origins, optimize = [], AutoForecaster.optimize

    def record_origin(forecaster, view, *arguments):
        search_origins.append(view.origin)
        return optimize(forecaster, view, *arguments)

    monkeypatch.setattr(AutoForecaster, "optimize", record_origin)
    run_tick(directory, 2)
    run_tick(directory, 3)
    assert_model_forecasts(directory, 4)
    assert search_origins == [ORIGINS[0].timestamp()] * 2
    served = run_query(directory, "select model from health where series = 'a' order by origin")["model"]
    assert served[2] == served[3] != served[0]
    assert "held" in invoke_cli("models", "--project", directory).output


def test_frozen_backfill_retrains_earlier_feature_version(directory, monkeypatch):
    for day_index in (2, 3):
        copy_input_file(directory, day_index)
    # The fine-tune at day 3 freezes its parent for day 2, which has no forecast yet.
    invoke_cli("ingest", "--project", directory, "--at", ORIGINS[2].isoformat())
    invoke_cli("finetune", "--project", directory, "--at", ORIGINS[3].isoformat(), "--workers", 1)
    assert len(run_query(directory, f"select * from models where origin = '{ORIGINS[2]}'")) == 0
    increment_feature_version(monkeypatch)
    invoke_cli("replay", "--project", directory, "--start", ORIGINS[2], "--end", ORIGINS[4], "--workers", 1)
    assert_model_forecasts(directory, 4)
