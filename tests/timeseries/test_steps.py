"""Readings of any spacing become one value for each of a job's steps."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

import swarmcast

BERLIN = "Europe/Berlin"


def build_frame(times, values=None):
    times = pd.DatetimeIndex(times)
    times = times if times.tz else times.tz_localize("UTC")
    return pd.DataFrame({"time": times, "load": 1.0 + np.arange(len(times)) if values is None else values})


def get_latest_view(history):
    return history.build_view(history.end)


def format_times(times, zone="UTC"):
    return [f"{time:%Y-%m-%d %H:%M}" for time in pd.to_datetime(times, unit="s", utc=True).tz_convert(zone)]


HOURLY = build_frame(pd.date_range("2024-01-01", periods=48, freq="h"))
HOURLY_THEN_QUARTER_HOURLY = pd.concat(
    [HOURLY, build_frame(pd.date_range("2024-01-03", periods=4, freq="15min"), [10, 20, 30, 40])]
)


@pytest.mark.parametrize(("aggregate", "expected_last"), [("mean", 25), ("sum", 100)])
def test_view_aggregates_quarter_hours_after_resolution_change(aggregate, expected_last):
    view = get_latest_view(build_history(HOURLY_THEN_QUARTER_HOURLY, step="1h", aggregate=aggregate))
    assert view.target.tolist() == [*range(1, 49), expected_last]


@pytest.mark.parametrize(("aggregate", "divisor"), [("mean", 1), ("sum", 4)])
def test_view_upsamples_hourly_readings_to_quarter_hours(aggregate, divisor):
    view = get_latest_view(build_history(HOURLY_THEN_QUARTER_HOURLY, step="15min", aggregate=aggregate))
    assert view.target.tolist() == [*np.repeat(HOURLY["load"] / divisor, 4), 10, 20, 30, 40]
    assert view.is_observed.all()


def test_view_excludes_hourly_reading_until_hour_ends():
    view = build_history(HOURLY, step="15min", gaps="forward").build_view(
        parse_utc_seconds("2024-01-02 10:15")
    )
    assert (view.target[-2:].tolist(), view.stale_count) == ([34, 34], 1)


@pytest.mark.parametrize(
    ("freq", "step", "expected_sums"),
    [
        ("D", "1mo", [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]),
        ("MS", "3mo", [3] * 4),
        ("MS", "1y", [12]),
    ],
)
def test_view_sums_days_and_months_of_unequal_length(freq, step, expected_sums):
    frame = build_frame(pd.date_range("2024-01-01", "2024-12-31", freq=freq, tz=BERLIN), 1.0)
    assert (
        get_latest_view(build_history(frame, step=step, aggregate="sum", timezone=BERLIN)).target.tolist()
        == expected_sums
    )


@pytest.mark.parametrize(
    ("missing_rows", "observed"), [([21], True), ([21, 23], False), ([20, 21, 22], False)]
)
def test_view_scales_sum_for_missing_readings(missing_rows, observed):
    frame = build_frame(pd.date_range("2024-01-01", periods=40, freq="15min"), 1.0).drop(missing_rows)
    view = get_latest_view(build_history(frame, step="1h", aggregate="sum"))
    assert view.target.tolist() == [4] * 10
    assert view.is_observed.tolist() == [*[True] * 5, observed, *[True] * 4]


def test_forecast_treats_partial_day_as_gap():
    frame = simulate_load(30)[["time", "load"]]
    forecast = swarmcast.forecast(frame[20:-20], step="1d", model="naive")
    assert forecast["time"].iloc[0] == pd.Timestamp("2024-01-30", tz="UTC")
    assert forecast["forecast"].iloc[0] == pytest.approx(frame["load"][-48:-24].mean())
    assert not get_latest_view(build_history(frame[20:], step="1d")).is_observed[0]


@pytest.mark.parametrize(
    ("freq", "first", "step", "expected_dates"),
    [
        ("D", "2024-03-01", "1d", ["2024-03-31", "2024-04-01"]),
        ("W-WED", "2024-01-03", "1w", ["2024-07-31", "2024-08-07"]),
        ("MS", "2021-01-01", "1mo", ["2023-07-01", "2023-08-01"]),
        ("ME", "2021-01-31", "1mo", ["2023-07-01", "2023-08-01"]),
        ("QS", "2010-01-01", "3mo", ["2017-07-01", "2017-10-01"]),
        ("QE", "2010-03-31", "3mo", ["2017-07-01", "2017-10-01"]),
    ],
)
def test_view_aligns_long_steps_to_local_calendar(freq, first, step, expected_dates):
    history = build_history(
        build_frame(pd.date_range(first, periods=30, freq=freq, tz=BERLIN)), timezone=BERLIN
    )
    view = get_latest_view(history)
    assert str(history.job.step) == step
    assert view.target.tolist() == list(range(1, 31))
    assert format_times(view.times[:2], BERLIN) == [f"{day} 00:00" for day in expected_dates]
    assert view.leads.tolist() == list(range(len(view.times)))


@pytest.mark.parametrize(("first", "zone"), [("2024-01-01 00:30Z", "UTC"), ("2024-01-01 00:00Z", "+05:30")])
def test_backtest_keeps_half_past_timestamps(first, zone):
    frame = build_frame(pd.date_range(first, periods=300, freq="h"))
    rows = swarmcast.backtest(frame, "2024-01-10", "2024-01-11", timezone=zone, model="seasonal-naive")
    assert rows["actual"].tolist() == frame.set_index("time")["load"][rows["time"]].tolist()
    assert (rows["actual"] - rows["forecast"]).tolist() == [168] * 24
    history = build_history(frame, timezone=zone)
    assert (
        history.build_view(history.start + 100 * 3600 - 1800).target[-1] == 99
    )  # the 100th hour has not ended


@pytest.mark.parametrize("start", ["2024-03-20", "2024-04-10"])
def test_backtest_keeps_three_hourly_utc_timestamps_in_other_zone(start):
    frame = build_frame(pd.date_range("2024-03-01", "2024-04-12", freq="3h"))
    rows = swarmcast.backtest(frame, start, timezone=BERLIN, model="seasonal-naive")[:8]
    assert rows["actual"].tolist() == frame.set_index("time")["load"][rows["time"]].tolist()
    assert (rows["actual"] - rows["forecast"]).tolist() == [56] * 8
