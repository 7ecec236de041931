"""Held prices, categories and events, in a live job and in a forecast from the end of the data."""

import numpy as np
import pandas as pd
import pytest
from support.projects import SHORT_SEARCH_FLAGS, SimulatedProject, get_day_start, simulate_panel
from support.simulated import simulate_load

import swarmcast
from swarmcast.api import run_forecast
from swarmcast.lifecycle.state import SearchCause


def test_run_publishes_with_text_covariate_held_price_and_bound(tmp_path):
    data = simulate_panel("a", days=4)
    time, is_reduced = data["time"].dt, np.repeat(np.arange(44) % 5 == 1, 24)
    data = data.assign(
        load=data["load"] - 40 * is_reduced,
        day_type=np.where(is_reduced, "Reduced", "Working"),
        gas=(30 + time.day / 10).where((time.hour == 0) & (time.day_of_week < 5)),
        comment="checked",
    )
    flags = "--future", "day_type,gas", "--wait", "2h", "--upper-bound", "105", *SHORT_SEARCH_FLAGS
    simulation = SimulatedProject(tmp_path / "project", *flags, data=data)
    simulation.edit_config('categorical = [\n    "day_type",\n]\n', "")  # the job's `future` suffices
    forecasts = simulation.run_daily_ticks(0, 1).query_forecasts()  # a Saturday, and a reduced Sunday
    actuals = data.set_index("time")["load"].clip(upper=105)[forecasts["time"]].to_numpy()
    assert len(forecasts) == 48
    assert forecasts["forecast"].max() == 105
    assert np.abs(forecasts["forecast"] - actuals)[24:].mean() < 8
    assert simulation.query_column("select count(*) from health where fallback is not null") == [0]
    assert "comment" not in simulation.query_column("select distinct variable from observations")


def test_run_keeps_models_after_event_is_added(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", "--model", "seasonal-naive")
    path = simulation.directory / "events.csv"
    path.write_text("start\n2024-01-10\n")
    simulation.edit_config("[jobs.load]", '[jobs.load]\nevents = "events.csv"')
    simulation.run_daily_ticks(0)
    path.write_text(f"start\n2024-01-10\n{get_day_start(1):%Y-%m-%d}\n")
    simulation.run_daily_ticks(1)
    assert len(simulation.project.jobs["load"].events) == 2
    assert simulation.query_models()["generation"].unique().tolist() == [0]


def test_forecast_keeps_held_price_and_events():
    frame = simulate_load(41)[["time", "load"]]  # ends on a Saturday
    time = frame["time"].dt
    frame["gas"] = (30 + time.day / 10).where((time.hour == 0) & (time.day_of_week < 5))
    options = {"target": "load", "future": "gas", "events": ["2024-01-10"], "model": "seasonal-naive"}
    assert run_forecast(frame, options, 1).notes == []


def test_backtest_learns_event_that_first_occurs_after_search():
    frame, days = simulate_load(62), ["2024-02-22", "2024-02-29"]
    frame["load"] -= 40 * frame["time"].dt.strftime("%Y-%m-%d").isin(days)
    options = {"target": "load", "future": "temperature", "population": 4, "iterations": 1}
    result = swarmcast.evaluate(frame, "2024-02-21", "2024-03-01", events=days, **options)
    rows = result.forecasts[result.forecasts["origin"] == pd.Timestamp(days[1], tz="UTC")]
    assert result.versions["cause"].tolist() == [SearchCause.FIRST_MODEL, SearchCause.NEW_CATEGORY]
    assert rows["forecast"].mean() == pytest.approx(rows["actual"].mean(), abs=15)
