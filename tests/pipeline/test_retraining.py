"""Retraining after withdrawals, corrections and edits, and weights that cannot be read."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import fs
from support.projects import (
    NAIVE_MODEL_FLAGS,
    SHORT_SEARCH_FLAGS,
    SimulatedProject,
    get_day_start,
    simulate_panel,
)

from swarmcast.errors import StoreError
from swarmcast.pipeline import steps
from swarmcast.pipeline.plans import mark_last_attempt
from swarmcast_storage.snapshot import Snapshot

OUTAGE_MESSAGE = "AWS Error SERVICE_UNAVAILABLE (HTTP status 503)"


def list_causes(simulation, series="a"):
    where = f"series = '{series}' and start = 'cold'"
    return simulation.query_column(
        f"select cause from stored_models where {where} order by origin, cutoff, withdrawals"
    )


def double_load(data, series="a"):
    is_wrong = (data["series"] == series) & data["time"].between(get_day_start(-9), get_day_start(-4), "left")
    return data.assign(load=data["load"].mask(is_wrong, 2 * data["load"]))


def withdraw_doubled_period(simulation, series="a"):
    simulation.run_command(
        "withdraw",
        "--start",
        get_day_start(-9),
        "--end",
        get_day_start(-4),
        "--series",
        series,
        "--variable",
        "load",
    )


def run_forecast_tasks(simulation, day_index, prepare_plan=lambda plan: plan):
    """Make the calls of Airflow's forecast DAG, which has no optimize step."""
    at = int(get_day_start(day_index).timestamp())
    simulation.write_daily_file(day_index)
    steps.run_ingest(simulation.project, at)
    plan = prepare_plan(steps.plan_run(simulation.project, "load", at, steps.FORECAST_STEPS))
    return steps.finish_run(
        simulation.project,
        plan,
        [steps.execute_shard(simulation.project, plan, shard) for shard in plan["shards"]],
    )


@contextmanager
def fail_weights_requests(failure_count=np.inf):
    """Fail the first `failure_count` requests for files of the `weights` table, as S3 does with a 503."""
    requests, init_snapshot = [], Snapshot.__init__

    class FailingHandler(fs.FSSpecHandler):
        def open_input_file(self, path):
            requests.append(path)
            if len(requests) <= failure_count:
                raise OSError(OUTAGE_MESSAGE)
            return self.fs.open_input_file(path)

        open_input_stream = open_input_file

        def get_file_info(self, paths):
            return self.fs.get_file_info(paths)

        def open_output_stream(self, path, metadata):
            return self.fs.open_output_stream(path)

        def get_type_name(self):
            return "failing"

    def init_failing_snapshot(snapshot, table, *arguments):
        init_snapshot(snapshot, table, *arguments)
        if table.name == "weights":
            snapshot.filesystem = fs.PyFileSystem(FailingHandler(snapshot.filesystem))

    # A cached snapshot would bypass the failures.
    with (
        patch.object(Snapshot, "is_latest", return_value=False),
        patch.object(Snapshot, "__init__", init_failing_snapshot),
    ):
        yield
    failure_count = 0  # the last snapshot stays cached


def test_run_after_withdrawal_equals_model_that_never_saw_rows(tmp_path):
    data = double_load(simulate_panel("a"))
    simulation = SimulatedProject(tmp_path / "project", *SHORT_SEARCH_FLAGS, data=data).run_daily_ticks(0, 1)
    withdraw_doubled_period(simulation)
    simulation.run_daily_ticks(2, 3)
    assert list_causes(simulation) == ["first_model", "data_withdrawn"]
    data.loc[data["time"].between(get_day_start(-9), get_day_start(-4), "left"), "load"] = np.nan
    reference = SimulatedProject(
        tmp_path / "reference", *SHORT_SEARCH_FLAGS, data=data, history_until=4
    ).replay_days(2, 4)
    columns = "time, forecast, q10, q90"
    assert_frame_equal(
        simulation.query_forecasts(columns).tail(48).reset_index(drop=True),
        reference.query_forecasts(columns),
    )


def test_forecast_tasks_retrain_only_series_whose_rows_were_withdrawn(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=simulate_panel("a", "b")
    ).run_daily_ticks(0)
    withdraw_doubled_period(simulation)
    assert run_forecast_tasks(simulation, 1)["optimize"]["counts"] == {"promoted": 1}
    assert "optimize" not in run_forecast_tasks(simulation, 2)
    assert (list_causes(simulation), list_causes(simulation, "b")) == (
        ["first_model", "data_withdrawn"],
        ["first_model"],
    )


def test_run_retrains_after_undo_of_withdrawal_restores_correction(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=double_load(simulate_panel("a"))
    ).run_daily_ticks(0)
    simulation.data = simulate_panel("a")
    simulation.write_input_file(simulation.select_known_rows(0), "corrected")
    simulation.run_step(0, hours=1)
    simulation.run_command("withdraw", "corrected.csv")
    simulation.run_daily_ticks(1).run_command("withdraw", "--undo", 1)
    assert list_causes(simulation) == ["first_model"]
    assert list_causes(simulation.run_daily_ticks(2, 3)) == ["first_model", "data_corrected"]


def test_run_retrains_after_correction_with_backdated_availability(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=double_load(simulate_panel("a"))
    ).run_daily_ticks(0)
    simulation.data = simulate_panel("a")
    simulation.write_input_file(simulation.select_known_rows(0), "corrected")
    simulation.run_command("ingest", "--at", get_day_start(0).isoformat())  # the cutoff of the first search
    assert list_causes(simulation.run_daily_ticks(1, 2)) == ["first_model", "data_corrected"]


def test_run_refits_global_model_and_retrains_panel_after_withdrawal(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *SHORT_SEARCH_FLAGS, data=double_load(simulate_panel("a", "b"))
    ).run_daily_ticks(0)
    withdraw_doubled_period(simulation)
    run_forecast_tasks(simulation, 1)
    simulation.run_daily_ticks(2)
    assert list_causes(simulation, "b") == ["first_model", "global_model_invalid"]
    _, refitted_id = simulation.query_column("select id from stored_models where series = '' order by cutoff")
    query = f"select facts->>'$.pooled.id' from models where start = 'cold' and origin = '{get_day_start(1)}'"
    assert simulation.query_column(query) == [refitted_id] * 2


def test_optimize_force_trains_on_corrections_under_new_id(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project",
        *SHORT_SEARCH_FLAGS,
        "--finetune-every",
        "30d",
        data=double_load(simulate_panel("a")),
    ).run_daily_ticks(0)
    simulation.data = simulate_panel("a")
    simulation.write_input_file(simulation.select_known_rows(0), "corrected")
    simulation.run_step(0, hours=6)
    for _ in range(2):
        simulation.run_command("optimize", "--force", "--at", get_day_start(0, 7).isoformat())
    assert list_causes(simulation.run_daily_ticks(1)) == ["first_model", "data_corrected"]
    assert simulation.query_column("select count(distinct id) from weights") == [2]
    reference = SimulatedProject(
        tmp_path / "reference", *SHORT_SEARCH_FLAGS, "--finetune-every", "30d"
    ).run_daily_ticks(0, 1)
    columns = "time, forecast, q10, q90"
    assert_frame_equal(
        simulation.query_forecasts(columns).tail(24), reference.query_forecasts(columns).tail(24)
    )


@pytest.mark.parametrize("series", [["a"], ["a", "b"]], ids=["single", "panel"])
def test_forecast_tasks_after_edit_publish_same_forecast_as_run(tmp_path, series):
    simulations = [
        SimulatedProject(tmp_path / name, *SHORT_SEARCH_FLAGS, data=simulate_panel(*series)).run_daily_ticks(
            0
        )
        for name in ("airflow", "run")
    ]
    for simulation in simulations:
        simulation.edit_config("[jobs.load]", '[jobs.load]\nhorizon = "12h"')
    run_forecast_tasks(simulations[0], 1)
    assert list_causes(simulations[0]) == ["first_model", "job_edited"]
    assert simulations[0].query_forecasts()["fallback"].isna().all()
    assert_frame_equal(simulations[0].query_forecasts(), simulations[1].run_daily_ticks(1).query_forecasts())


def test_run_retries_failed_read_of_weights(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS).run_daily_ticks(0)
    with fail_weights_requests(failure_count=2):
        simulation.write_daily_file(1)
        simulation.run_command("ingest", "--at", get_day_start(1).isoformat())
        simulation.run_step(1, step="publish")
    assert simulation.query_column("select count(distinct model) from health") == [1]
    assert simulation.query_forecasts()["fallback"].isna().tolist() == [True] * 48


@pytest.mark.parametrize(("wait", "deadline_hours"), [("2h", 2), ("0", 1 / 6)])
def test_run_fails_on_unreadable_weights_until_deadline(tmp_path, wait, deadline_hours):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, "--wait", wait)
    simulation.edit_config(
        "[jobs.load]", '[maintain]\nevery = "50y"\n[jobs.load]'
    )  # it reads the weights too
    simulation.run_daily_ticks(0).write_daily_file(1)
    with fail_weights_requests():
        assert OUTAGE_MESSAGE in simulation.run_step(1, fails=True)
        simulation.run_step(1, hours=deadline_hours / 2, fails=True)
        assert simulation.query_column("select origin from health") == [get_day_start(0)]
        simulation.run_step(1, hours=deadline_hours)
    simulation.run_daily_ticks(2)
    fallbacks = simulation.query_frame("select fallback from health order by origin")["fallback"]
    assert fallbacks.isna().tolist() == [True, False, True]
    assert OUTAGE_MESSAGE in fallbacks[1]
    assert list_causes(simulation) == ["first_model"]


def test_forecast_task_falls_back_on_unreadable_weights_only_in_last_attempt(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS).run_daily_ticks(0)
    with fail_weights_requests():
        with pytest.raises(StoreError, match="503"):
            run_forecast_tasks(simulation, 1)
        stats = run_forecast_tasks(simulation, 1, mark_last_attempt)
    assert stats["publish"]["counts"] == {"published": 1, "fallback_model": 1}
