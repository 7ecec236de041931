"""Which origins a tick publishes, and step_names each may see."""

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

import swarmcast
from swarmcast.pipeline import steps
from swarmcast.pipeline.planning import split_into_shards


@pytest.fixture
def simulation(tmp_path):
    return SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS)


def get_timestamp(number, hours=0.0):
    return int(get_day_start(number, hours).timestamp())


def run_airflow_steps(simulation, at, step_names):
    plan = steps.plan_run(simulation.project, "load", at, step_names)
    return steps.finish_run(
        simulation.project,
        plan,
        [steps.execute_shard(simulation.project, plan, shard) for shard in plan["shards"]],
    )


def test_run_replay_and_backtest_give_same_forecasts(tmp_path):
    flags, data = (*SHORT_SEARCH_FLAGS, "--optimize-every", "4d"), simulate_panel("a", "b")
    live = SimulatedProject(tmp_path / "live", *flags, data=data).run_daily_ticks(*range(6))
    replayed = SimulatedProject(tmp_path / "replayed", *flags, data=data, history_until=9).replay_days(0, 6)
    assert_frame_equal(live.query_forecasts(), replayed.query_forecasts(), check_exact=True)
    assert_frame_equal(live.query_models(), replayed.query_models(), check_exact=True)
    assert live.query_column("select start from models where series = 'a' order by origin")[:5:4] == [
        "cold",
        "cold",
    ]
    options = {"population": 4, "iterations": 1, "optimize_every": "4d", "series": "series", "workers": 1}
    backtested = swarmcast.backtest(
        data, get_day_start(0), get_day_start(6), target="load", future="temperature", **options
    )
    np.testing.assert_allclose(live.query_forecasts()["forecast"], backtested["forecast"], rtol=1e-6)


def test_run_after_origin_uses_file_ingested_in_same_tick(simulation):
    simulation.run_daily_ticks(0).write_daily_file(1)
    simulation.run_step(1, hours=5 / 60)
    row = simulation.query_frame("select * from health order by origin").iloc[-1]
    assert (row["origin"], row["cutoff"], row["last_observation"]) == (
        get_day_start(1),
        get_day_start(1, 5 / 60),
        get_day_start(1),
    )
    assert pd.isna(row["fallback"])
    assert not row["late"]


def test_publish_is_idempotent_across_retry_backfill_and_replay(simulation):
    simulation.run_daily_ticks(0, 1)
    first = simulation.query_forecasts()
    simulation.write_input_file(simulation.select_known_rows(1, since=-10).assign(load=1.0), "rewritten")
    simulation.run_step(1, hours=9)
    simulation.run_step(1, hours=9, step="publish")
    run_airflow_steps(simulation, get_timestamp(1), steps.FORECAST_STEPS)
    simulation.run_daily_ticks(2).run_step(1)
    simulation.replay_days(0, 2)
    assert_frame_equal(simulation.query_forecasts().head(48), first)
    assert simulation.query_column("select count(*) from forecasts group by origin") == [24, 24, 24]


def test_retry_reuses_recorded_cutoff(simulation):
    simulation.run_daily_ticks(0)
    steps.plan_run(
        simulation.project, "load", get_timestamp(1, 1), steps.FORECAST_STEPS
    )  # the process is then killed
    simulation.write_daily_file(1)
    simulation.run_step(1, hours=2)
    row = simulation.query_frame("select * from health order by origin").iloc[-1]
    assert (row["cutoff"], row["fallback_kind"]) == (get_day_start(1, 1), "stale")


def test_catch_up_uses_data_of_each_origin_and_is_late(simulation):
    simulation.run_daily_ticks(0)
    for number in (1, 2, 3):
        simulation.write_daily_file(number)
    simulation.run_step(3, hours=1)
    health = simulation.query_frame("select * from health order by origin")
    assert health["late"].tolist() == [False, True, True, False]
    assert health["cutoff"].tolist() == [
        get_day_start(0),
        get_day_start(1),
        get_day_start(2),
        get_day_start(3, 1),
    ]
    assert health["stale"].tolist() == [0, 24, 48, 0]


def test_backfill_is_late_and_leaves_later_forecasts_unchanged(tmp_path):
    reference, backfilled = (
        SimulatedProject(tmp_path / name, *SHORT_SEARCH_FLAGS).run_daily_ticks(0, 1)
        for name in ("reference", "backfilled")
    )
    backfilled.write_daily_file(2)
    backfilled.run_step(-3, hours=6)
    assert backfilled.query_frame("select origin, cutoff, late from health order by 1").iloc[0].tolist() == [
        get_day_start(-3)
    ] * 2 + [True]
    assert backfilled.query_column("select max(available_at) from observations")[0] > get_day_start(1)
    assert backfilled.query_column(
        f"select sum(points) from scores where origin = '{get_day_start(-3)}'"
    ) == [24]
    assert_frame_equal(
        backfilled.run_daily_ticks(2).query_forecasts().tail(72).reset_index(drop=True),
        reference.run_daily_ticks(2).query_forecasts(),
    )


def test_run_publishes_each_series_on_arrival_or_falls_back_at_deadline(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project",
        *NAIVE_MODEL_FLAGS,
        "--wait",
        "2h",
        data=simulate_panel("early", "later", "never"),
    ).run_daily_ticks(0)
    rows = simulation.select_known_rows(1, since=0)
    simulation.write_input_file(rows[rows["series"] == "early"], "early")
    assert "2 waiting" in simulation.run_step(1)
    simulation.run_step(1, hours=0.5)
    simulation.write_input_file(rows[rows["series"] == "later"], "later")
    assert "1 waiting" in simulation.run_step(1, hours=1)
    simulation.run_step(1, hours=2)
    health = simulation.query_frame(
        f"select * from health where origin = '{get_day_start(1)}' order by series"
    )
    assert health["cutoff"].tolist() == [get_day_start(1), get_day_start(1, 1), get_day_start(1, 2)]
    assert health["fallback"].notna().tolist() == [False, False, True]
    assert not health["late"].any()


def test_run_waits_for_past_variable_allowing_for_its_delay(tmp_path):
    flags = *NAIVE_MODEL_FLAGS, "--wait", "2h", "--past", "wind", "--delay", "wind=3h"
    simulation = SimulatedProject(
        tmp_path / "project", *flags, data=simulate_panel("a").assign(wind=lambda rows: rows["load"] / 9)
    )
    rows = simulation.select_known_rows(2, since=0)
    simulation.run_step(0)
    simulation.write_input_file(
        rows.assign(wind=rows["wind"].where(rows["time"] < get_day_start(2, -4))), "short"
    )
    assert "1 waiting" in simulation.run_step(2)
    simulation.write_input_file(
        rows.assign(wind=rows["wind"].where(rows["time"] < get_day_start(2, -3))), "enough"
    )
    assert "1 published" in simulation.run_step(2, hours=1)


@pytest.mark.parametrize(
    ("series", "reading_count", "workers", "sizes"),
    [(5, 9, 2, [5]), (15, 9, 8, [7, 8]), (250, 9, 2, [62, 63, 62, 63]), (4, 400_000, 1, [1] * 4)],
)
def test_split_into_shards_is_even_and_bounds_reading_count(series, reading_count, workers, sizes):
    names = [f"{number:03}" for number in range(series)]
    shards = split_into_shards(names, series * reading_count, 100, workers)
    assert list(map(len, shards)) == sizes
    assert [name for shard in shards for name in shard] == names


def test_run_handles_new_retired_and_returning_series(tmp_path):
    data = simulate_panel("new", "quiet", "steady")
    data = data[(data["series"] != "new") | (data["time"] >= get_day_start(1))]
    data = data[
        (data["series"] != "quiet") | ~data["time"].between(get_day_start(0), get_day_start(4), "left")
    ]
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, "--retire-after", "2d", data=data
    ).run_daily_ticks(*range(6))
    published = (
        simulation.query_frame("select series, origin from health").groupby("series")["origin"].agg(sorted)
    )
    assert published["new"] == [get_day_start(number) for number in (2, 3, 4, 5)]
    assert published["quiet"] == [get_day_start(number) for number in (0, 1, 2, 5)]
    assert len(published["steady"]) == 6


def test_edit_of_horizon_starts_new_model_but_edit_of_schedule_does_not(simulation):
    before = simulation.run_daily_ticks(0).query_forecasts()
    simulation.edit_config("[jobs.load]", '[jobs.load]\noptimize_every = "30d"')
    simulation.run_daily_ticks(1).edit_config(
        "[jobs.load]", '[jobs.load]\nhorizon = "6h"\nquantiles = [0.05, 0.5]'
    )
    simulation.run_daily_ticks(2, 3)
    models = simulation.query_models()
    assert models["start"].tolist() == ["cold", "warm", "cold", "warm"]
    assert models["parent"].isna().tolist() == [True, False, True, False]
    assert_frame_equal(simulation.query_forecasts()[before.columns].head(24), before)
    assert simulation.query_column("select count(q5) from forecasts group by origin order by origin") == [
        0,
        0,
        6,
        6,
    ]
    assert simulation.query_column("select sum(points) from scores group by origin order by origin") == [
        24,
        24,
        6,
    ]


def test_run_isolates_jobs_with_different_schedules(simulation):
    jobs = """
        [jobs.broken]
        target = "price"
        [jobs.intraday]
        target = "load"
        model = "naive"
        every = "6h"
        horizon = "3h"
        [jobs.load]"""
    simulation.edit_config("[jobs.load]", jobs)
    assert "job broken: no variable is called 'price'" in simulation.run_step(0, fails=True)
    simulation.run_step(0, hours=13, fails=True)
    sizes = simulation.query_frame(
        "select job, count(*) as n from forecasts group by job, origin order by job, origin"
    )
    assert sizes.to_numpy().tolist() == [["intraday", 3]] * 3 + [["load", 24]]
    assert simulation.query_column("select distinct job from runs where outcome = 'failed'") == ["broken"]


def test_run_shares_one_weather_file_between_series(tmp_path):
    data = simulate_panel("a", "b", "default")
    shared = data["series"] == "default"
    data = data.assign(load=data["load"].mask(shared), temperature=data["temperature"].where(shared))
    health = (
        SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, data=data)
        .run_daily_ticks(0)
        .query_frame("select * from health order by series")
    )
    assert health["series"].tolist() == ["a", "b"]
    assert health["fallback"].isna().all()


def test_run_refuses_time_far_from_data_without_side_effects(simulation):
    assert "no series has recent readings" in simulation.run_step(4000, fails=True)
    assert simulation.run_daily_ticks(0, 1).query_column("select late from health") == [False, False]


def test_replay_is_independent_of_shards_and_workers(tmp_path):
    data = simulate_panel("a", "b", "c")
    unsharded, sharded = (
        SimulatedProject(tmp_path / name, *SHORT_SEARCH_FLAGS, data=data, history_until=3)
        for name in ("unsharded", "sharded")
    )
    sharded.edit_config("[jobs.load]", "shard_size = 1\n[jobs.load]")
    assert_frame_equal(
        unsharded.replay_days(0, 2).query_forecasts(),
        sharded.replay_days(0, 2, workers=2).query_forecasts(),
        check_exact=True,
    )


def test_late_search_serves_from_next_origin(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *SHORT_SEARCH_FLAGS, "--optimize-every", "1d"
    ).run_daily_ticks(0)
    simulation.write_daily_file(1)
    steps.run_ingest(simulation.project, get_timestamp(1))
    run_airflow_steps(simulation, get_timestamp(1), steps.FORECAST_STEPS)
    assert run_airflow_steps(simulation, get_timestamp(1, 1), steps.SEARCH_STEPS)["optimize"]["counts"] == {
        "promoted": 1
    }
    assert steps.plan_run(simulation.project, "load", get_timestamp(1, 2), steps.SEARCH_STEPS)["shards"] == []
    simulation.write_daily_file(2)
    steps.run_ingest(simulation.project, get_timestamp(2))
    run_airflow_steps(simulation, get_timestamp(2), steps.FORECAST_STEPS)
    assert steps.plan_run(simulation.project, "load", get_timestamp(2), steps.FORECAST_STEPS)["shards"] == []
    _, _, late, tuned = simulation.query_models().to_dict("records")
    assert (late["start"], late["trained"], late["origin"]) == ("cold", get_day_start(1), get_day_start(2))
    assert tuned["parent"] == late["id"]
    assert simulation.query_column("select model from health order by origin")[-1] == tuned["id"]


def test_concurrent_finetune_does_not_restore_replaced_model(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, "--optimize-every", "1d"
    ).run_daily_ticks(0)
    simulation.write_daily_file(1)
    simulation.run_command("ingest", "--at", get_day_start(1))
    for step in ("finetune", "optimize", "publish"):
        simulation.run_step(1, step=step)
    searched = simulation.query_column("select id from models where start = 'cold' order by origin")
    assert simulation.query_column("select model from health order by origin") == searched


def test_monthly_job_forecasts_from_month_starts(tmp_path):
    months = pd.date_range("2015-01-01", "2023-12-01", freq="MS")
    pd.DataFrame({"time": months, "load": months.month + 100.0}).to_csv(tmp_path / "m.csv", index=False)
    invoke_cli("init", tmp_path / "p", tmp_path / "m.csv", *NAIVE_MODEL_FLAGS, "--horizon", "2mo")
    invoke_cli("run", "--project", tmp_path / "p", "--at", "2024-01-17")
    text = invoke_cli(
        "sql", "--project", tmp_path / "p", "--csv", "select origin, time, forecast from forecasts"
    )
    rows = [line.split(",") for line in text.output.splitlines()[1:]]
    assert [(row[0][:10], row[1][:10], float(row[2])) for row in rows] == [
        ("2024-01-01", "2024-01-01", 101),
        ("2024-01-01", "2024-02-01", 102),
    ]
