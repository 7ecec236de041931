import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, simulate_load

import swarmcast

BERLIN = "Europe/Berlin"


@pytest.mark.parametrize(
    ("start", "day", "step", "row_count"),
    [
        ("2025-03-10", "2025-03-30", "1h", 23),
        ("2025-03-10", "2025-03-30", "15min", 92),
        ("2025-10-06", "2025-10-26", "1h", 25),
        ("2025-10-06", "2025-10-26", "15min", 100),
    ],
)
def test_backtest_has_each_interval_once_on_clock_change_day(start, day, step, row_count):
    frame = simulate_load(21, step, BERLIN, start)
    forecasts = swarmcast.backtest(frame, day, target="load", model="seasonal-naive")
    assert forecasts["time"].tolist() == frame["time"].tail(row_count).tolist()
    assert forecasts["actual"].tolist() == frame["load"].tail(row_count).tolist()
    assert forecasts["origin"].nunique() == 1


@pytest.mark.parametrize("model", ["auto", "seasonal-naive"])
@pytest.mark.parametrize(("first", "start"), [("2025-02-11", "2025-03-29"), ("2025-09-09", "2025-10-25")])
def test_backtest_keeps_local_peak_time_across_clock_change(model, first, start):
    frame = simulate_load(50, zone=BERLIN, start=first)
    frame["load"] += 150 * (frame["time"].dt.hour == 8)
    rows = swarmcast.backtest(frame, start, target="load", model=model)
    peaks = rows.loc[rows.groupby("origin")["forecast"].idxmax(), "time"]
    assert peaks.dt.hour.tolist() == [8] * 4


def test_calendar_marks_holiday_from_local_midnight():
    frame = simulate_load(3 * 365, zone=BERLIN, start="2021-07-01")
    history = build_history(frame, target="load", timezone=BERLIN, holidays="DE")
    view = history.build_view(history.end)
    holiday_flags = pd.Series(
        view.calendar.holiday[: view.history_length, 0],
        pd.date_range("2021-07", periods=view.history_length, freq="h"),
    )
    for year in (2022, 2023, 2024):
        new_year_flags = holiday_flags[f"{year - 1}-12-31 23:00" : f"{year}-01-02 00:00"]
        np.testing.assert_array_equal(new_year_flags, [0, *[1] * 24, 0])
