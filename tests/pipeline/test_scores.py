import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from support.projects import NAIVE_MODEL_FLAGS, SimulatedProject, get_day_start, simulate_panel

import swarmcast


def query_first_day_score(simulation):
    origin = get_day_start(0)
    query = f"select sum(points)::int, sum(absolute) / sum(points) from scores where origin = '{origin}'"
    return simulation.query_frame(query).iloc[0].tolist()


def compute_expected_score(simulation, actual):
    errors = np.abs(simulation.query_forecasts()["forecast"].to_numpy()[:24] - np.asarray(actual))
    return [np.isfinite(errors).sum(), pytest.approx(np.nanmean(errors))]


def get_actuals(simulation):
    return simulation.data[simulation.data["time"].between(get_day_start(0), get_day_start(1), "left")][
        "load"
    ]


def test_correction_restates_score_but_not_forecast(tmp_path):
    data = simulate_panel("a")
    hour = data["time"] == get_day_start(0, 9)
    data.loc[hour, "load"] = 0.0
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, data=data).run_daily_ticks(
        *range(5)
    )
    published = simulation.query_forecasts()
    assert query_first_day_score(simulation) == compute_expected_score(simulation, get_actuals(simulation))

    data.loc[hour, "load"] = 61.12
    simulation.write_input_file(data[hour], "correction")
    assert "1 restated" in simulation.run_step(4, hours=0.1)
    time = get_day_start(0, 9)
    versions = f"select value from observations where time = '{time}' and variable = 'load' order by batch"
    assert simulation.query_column(versions) == [0, 61.12]
    assert query_first_day_score(simulation) == compute_expected_score(simulation, get_actuals(simulation))
    assert simulation.query_column("select band from scores where revision > 0") == ["7-12"]
    assert_frame_equal(simulation.query_forecasts(), published)


def test_score_uses_bulk_history_only_up_to_run_time(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, "--delay", "2h", history_until=5
    ).run_daily_ticks(0)
    assert simulation.query_frame("select * from scores").empty
    simulation.run_step(0, hours=9.5, step="score")
    assert query_first_day_score(simulation) == compute_expected_score(
        simulation, get_actuals(simulation).where(np.arange(24) < 7)
    )
    simulation.run_step(1, hours=2)
    simulation.run_step(0, hours=3)  # an earlier --at reverts no score
    assert query_first_day_score(simulation) == compute_expected_score(simulation, get_actuals(simulation))


def test_score_ignores_correction_until_available(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, history_until=5).run_daily_ticks(
        0
    )
    swarmcast.append(
        simulation.directory,
        simulation.data[simulation.data["time"] == get_day_start(0, 9)].assign(load=0.0),
        at=get_day_start(1, 6),
    )
    simulation.run_step(1, step="score")
    assert query_first_day_score(simulation) == compute_expected_score(simulation, get_actuals(simulation))
    simulation.run_step(1, hours=6, step="score")
    assert query_first_day_score(simulation) == compute_expected_score(
        simulation, get_actuals(simulation).mask(np.arange(24) == 9, 0)
    )


def test_score_excludes_withdrawn_actuals_until_undone(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS).run_daily_ticks(0, 1, 2, 3)
    simulation.run_command(
        "withdraw", "--start", get_day_start(0), "--end", get_day_start(0, 8), "--variable", "load"
    )
    simulation.run_step(3)
    assert query_first_day_score(simulation) == compute_expected_score(
        simulation, get_actuals(simulation).where(np.arange(24) >= 8)
    )
    simulation.run_command("withdraw", "--undo", simulation.query_column("select id from withdrawals")[0])
    simulation.run_step(3)
    assert query_first_day_score(simulation) == compute_expected_score(simulation, get_actuals(simulation))
