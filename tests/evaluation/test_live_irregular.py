"""A live job handles irregular timestamps as `forecast` does."""

import numpy as np
import pandas as pd
import pytest
from support.projects import NAIVE_MODEL_FLAGS, SimulatedProject, get_day_start, simulate_panel


def test_run_publishes_exact_steps_from_jittered_readings(tmp_path):
    exact = simulate_panel("a")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-20, 21, len(exact)), unit="s")
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=exact.assign(time=exact["time"] + jitter)
    ).run_daily_ticks(0)
    expected = exact[exact["time"].between(get_day_start(-7), get_day_start(-7, 23))]
    forecasts = simulation.query_forecasts()
    assert forecasts["time"].tolist() == list(pd.date_range(get_day_start(0), periods=24, freq="h"))
    assert forecasts["forecast"].tolist() == pytest.approx(expected["load"].tolist())


def test_run_holds_state_of_on_change_sensor(tmp_path):
    times = [get_day_start(number, hour) for number in range(-20, 1) for hour in (6.5, 8.25)]
    data = pd.DataFrame({"time": times, "load": [2000, 0] * 21, "temperature": [5, 9] * 21, "series": "a"})
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, data=data).run_daily_ticks(0)
    assert simulation.query_forecasts()["forecast"].tolist() == [0] * 6 + [1000, 2000, 500] + [0] * 15
    assert simulation.query_column("select count(*) from health where fallback is null") == [1]
