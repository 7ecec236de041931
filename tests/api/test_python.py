import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.simulated import simulate_load

import swarmcast

FRAME = simulate_load(days=21, zone="Europe/Berlin")
DECILES = [f"q{level}" for level in range(10, 100, 10)]


def run_forecast(frame, **options):
    return swarmcast.forecast(frame, **{"target": "load", "model": "seasonal-naive", "workers": 1} | options)


def truncate_column(column, end):
    return FRAME.assign(**{column: FRAME[column].where(FRAME["time"] < end)})


def test_forecast_shares_covariates_of_default_series():
    frame = truncate_column("load", "2024-01-21")
    options = {"model": "linear", "future": "temperature"}
    own_weather_panel = pd.concat(frame.assign(series=name) for name in "ab")
    shared_weather_panel = pd.concat(
        [own_weather_panel.drop(columns="temperature"), frame.drop(columns="load").assign(series="default")]
    )
    pd.testing.assert_frame_equal(
        run_forecast(shared_weather_panel, **options), run_forecast(own_weather_panel, **options)
    )


def test_forecast_warns_of_unused_future_column():
    with pytest.warns(UserWarning, match="add --future temperature"):
        run_forecast(truncate_column("load", "2024-01-21"), model="linear")


@pytest.mark.parametrize("value", ["9", 9, "9:00"])
def test_forecast_parses_issue_at_formats(value):
    assert run_forecast(FRAME, issue_at=value, days_ahead=1)["origin"][0].hour == 9


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda f: f.set_index("time")])
def test_forecast_accepts_any_frame_and_keeps_zone(convert):
    original = FRAME.copy()
    rows = run_forecast(convert(FRAME))
    assert list(rows) == ["series", "origin", "time", "forecast", *DECILES]
    assert rows["time"].tolist() == list(
        pd.date_range("2024-01-22", periods=24, freq="h", tz="Europe/Berlin")
    )
    assert str(rows["time"].dt.tz) == "Europe/Berlin"
    assert rows["forecast"].tolist() == FRAME["load"][-168:-144].tolist()
    pd.testing.assert_frame_equal(FRAME, original)


def test_forecast_reads_nixtla_columns_and_starts_at_each_series_end():
    frame = pd.DataFrame({"ds": FRAME["time"].dt.tz_localize(None), "y": FRAME["load"]})
    panel = pd.concat([frame.assign(unique_id="a"), frame.head(-5).assign(unique_id="b")])
    rows = swarmcast.forecast(panel, workers=1)
    assert rows.groupby("series")["time"].min().astype(str).to_dict() == {
        "a": "2024-01-22 00:00:00",
        "b": "2024-01-21 19:00:00",
    }
    assert np.isfinite(rows[DECILES]).all(axis=None)


def test_forecast_names_quantile_columns():
    assert list(run_forecast(FRAME, quantiles=[0.975, 0.025, 0.07]))[4:] == ["q2.5", "q7", "q97.5"]


def test_forecast_drops_future_variable_that_ends_early():
    frame = simulate_load(days=45)
    with pytest.warns(UserWarning, match="'temperature' ends before the horizon does, so it is not used"):
        rows = run_forecast(frame, future="temperature", model="auto")
    pd.testing.assert_frame_equal(rows, run_forecast(frame, model="auto"))


def test_forecast_warns_of_missing_covariate_steps():
    frame = truncate_column("load", "2024-01-21").head(-3)
    with pytest.warns(
        UserWarning, match=r"3 of 24 steps \(2024-01-21 21:00 to 2024-01-21 23:00\) and repaired"
    ):
        assert len(run_forecast(frame, future="temperature")) == 24


@pytest.mark.parametrize(
    ("end", "delay"), [("2024-01-20 09:00", "2h"), ("2024-01-21", "-13h"), ("2024-01-21", "0")]
)
def test_forecast_day_ahead_covers_first_unknown_day(end, delay):
    rows = run_forecast(truncate_column("load", end), issue_at="11:00", days_ahead=1, delay=delay)
    assert set(rows["origin"].dt.strftime("%d %H:%M")) == {"20 11:00"}
    assert rows["time"].tolist() == FRAME["time"].tail(24).tolist()


def test_forecast_equals_backtest_from_same_origin():
    options = {"target": "load", "future": "temperature", "model": "auto"}
    rows = swarmcast.backtest(FRAME, pd.Timestamp("2024-01-21"), **options).drop(columns="actual")
    pd.testing.assert_frame_equal(run_forecast(truncate_column("load", "2024-01-21"), **options), rows)


def test_forecast_rejects_several_models():
    with pytest.raises(swarmcast.SwarmcastError, match="takes one"):
        run_forecast(FRAME, model="naive,auto")


def test_help_imports_no_numerical_library():
    script = """
import sys
from swarmcast.cli.main import swarmcast
for arguments in (["--help"], ["forecast", "--help"]):
    swarmcast(arguments, standalone_mode=False)
assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
"""
    assert b"--horizon" in subprocess.check_output([sys.executable, "-c", script])
