"""`forecast` and `backtest` take several files or frames."""

import pandas as pd
import pytest
from support.projects import invoke_cli
from support.simulated import simulate_load

import swarmcast
from swarmcast.errors import DataError

FRAME = simulate_load(21, zone="Europe/Berlin")
OPTIONS = {"target": "load", "future": "temperature", "model": "linear", "workers": 1}


def test_forecast_command_joins_files_by_time_and_variable(tmp_path):
    loads = FRAME[["time", "load"]][:-24]
    parts = [loads[:200], loads[200:].rename(columns={"load": "Load"}), FRAME[["time", "temperature"]]]
    paths = [tmp_path / f"{number}.parquet" for number in range(3)]
    for part, path in zip(parts, paths, strict=True):
        part.to_parquet(path)
    invoke_cli(
        "forecast",
        *paths,
        *(f"--{key}={value}" for key, value in OPTIONS.items()),
        "--out",
        tmp_path / "out.csv",
    )
    expected = swarmcast.forecast(FRAME.assign(load=loads["load"]), **OPTIONS)
    assert pd.read_csv(tmp_path / "out.csv")["forecast"].tolist() == pytest.approx(
        expected["forecast"].tolist()
    )


@pytest.mark.parametrize("layout", [{"series": "plant"}, {"wide": True}])
def test_backtest_shares_weather_frame_with_naive_times(layout):
    panel = pd.concat([FRAME.assign(plant=name) for name in "ab"])
    meters = panel.drop(columns="temperature")
    if "wide" in layout:
        meters = meters.pivot(index="time", columns="plant", values="load").reset_index()
    weather = FRAME[["temperature"]].assign(time=FRAME["time"].dt.tz_localize(None))
    options = OPTIONS | layout | {"target": "value" if "wide" in layout else "load"}
    rows = swarmcast.backtest([weather, meters], "2024-01-21", **options)
    expected = swarmcast.backtest(panel, "2024-01-21", series="plant", **OPTIONS)
    assert rows["forecast"].tolist() == pytest.approx(expected["forecast"].tolist())


def test_forecast_prefers_later_input():
    correction = FRAME[14 * 24 : 14 * 24 + 2].assign(load=[90.0, 91.0])
    forecast = swarmcast.forecast([FRAME, correction], target="load", model="seasonal-naive")
    assert forecast["forecast"][:2].tolist() == [90, 91]


def test_forecast_rejects_column_that_no_input_has():
    with pytest.raises(DataError, match="series: no column is called 'plant'"):
        swarmcast.forecast([FRAME, FRAME], target="load", series="plant")
