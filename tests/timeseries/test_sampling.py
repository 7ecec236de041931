"""Clock jitter, on-change sensors, 24-hourly rows, mixed steps and clock changes at midnight."""

from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, parse_utc_seconds, simulate_load

import swarmcast
from swarmcast.spans import Span
from swarmcast.timeseries.calendar import infer_step
from swarmcast.timeseries.sampling import is_reported_on_change

START = parse_utc_seconds("2024-01-01")


def build_frame(offsets, values):
    return pd.DataFrame(
        {"time": pd.to_datetime(START + np.array(offsets), unit="s", utc=True), "load": values}
    )


def simulate_heater(day_count, polling_seconds=None):
    """A heater that draws 2000 W from 06:30 to 08:15, and reports its changes or is polled while on."""
    rng, rows = np.random.default_rng(0), []
    for start in range(23_400, day_count * 86_400, 86_400):
        poll_times = range(start + polling_seconds, start + 6300, polling_seconds) if polling_seconds else []
        rows += [
            (start, 2000.0),
            *((time + rng.integers(5), 2000.0) for time in poll_times),
            (start + 6300, 0.0),
        ]
    return build_frame(*zip(*rows, strict=True))


@settings(max_examples=40)
@given(
    st.sampled_from(
        [(60, 8), (60, 25), (300, 30), (900, 1), (900, 45), (3600, 60), (10_800, 10), (86_400, 30)]
    ),
    st.sampled_from([None, "1d"]),
    st.sampled_from(["mean", "sum"]),
    st.integers(0, 1000),
)
def test_view_of_jittered_readings_equals_view_of_exact_ones(spacing_and_jitter, step, aggregate, seed):
    (spacing, jitter), rng = spacing_and_jitter, np.random.default_rng(seed)
    offsets = np.arange(0, max(3 * 86_400, 48 * spacing), spacing)
    values = rng.normal(100, 10, len(offsets))
    exact, jittered = (
        build_history(build_frame(times, values), step=step, aggregate=aggregate)
        for times in (offsets, offsets + rng.integers(-jitter, jitter + 1, len(offsets)))
    )
    assert (jittered.job, jittered.start, jittered.end) == (exact.job, exact.start, exact.end)
    np.testing.assert_array_equal(jittered.build_view(exact.end).target, exact.build_view(exact.end).target)


def test_view_of_jittered_monthly_readings_has_one_value_per_month():
    times = pd.date_range("2021-01-01", periods=30, freq="MS", tz="UTC")
    times += pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 30), unit="s")
    history = build_history(pd.DataFrame({"time": times, "load": np.arange(30.0)}))
    assert history.build_view(parse_utc_seconds("2023-07-01")).target.tolist() == list(range(30))


def test_resolve_job_finds_half_past_offset_despite_jitter():
    offsets = 1800 + 3600 * np.arange(100) + np.random.default_rng(0).integers(-9, 10, 100)
    history = build_history(build_frame(offsets, np.arange(100.0)))
    assert history.start == START + 1800
    assert history.build_view(history.end).target.tolist() == list(range(100))


@pytest.mark.parametrize(
    ("spacings", "expected"),
    [
        ([72], "5min"),
        ([55, 72, 60, 53], "1min"),
        ([901], "15min"),
        ([3601], "1h"),
        ([5400], "90min"),
        ([10], "10s"),
    ],
)
def test_infer_step_is_round(spacings, expected):
    assert infer_step(START + np.cumsum(spacings * 100), UTC) == Span.parse(expected)


@pytest.mark.parametrize(("polling_seconds", "step"), [(None, None), (None, "1h"), (60, "1h")])
def test_view_of_on_change_sensor_has_time_weighted_means(polling_seconds, step):
    history = build_history(simulate_heater(14, polling_seconds), step=step)
    view = history.build_view(parse_utc_seconds("2024-01-15"))
    assert view.target[-24:].tolist() == pytest.approx([0] * 6 + [1000, 2000, 500] + [0] * 15)
    assert view.stale_count == 0


def test_view_of_randomly_timed_readings_matches_per_second_mean():
    rng = np.random.default_rng(0)
    offsets = np.unique(np.append(0, rng.integers(0, 5 * 86_400, 200)))
    values = rng.normal(100, 30, len(offsets))
    expected = np.repeat(values, np.diff(offsets, append=5 * 86_400)).reshape(-1, 3600).mean(axis=1)
    view = build_history(build_frame(offsets, values)).build_view(parse_utc_seconds("2024-01-06"))
    np.testing.assert_allclose(view.target, expected)


@pytest.mark.parametrize("origin", ["2024-01-03 07:00", "2024-01-10 08:00", "2024-01-10 15:00"])
def test_view_of_on_change_sensor_ignores_later_readings(origin):
    frame = simulate_heater(14, polling_seconds=60)
    full_view, truncated_view = (
        build_history(rows, step="1h").build_view(parse_utc_seconds(origin))
        for rows in (frame, frame[frame["time"] < f"{origin}Z"])
    )
    np.testing.assert_array_equal(full_view.target, truncated_view.target)


def test_view_of_on_change_sensor_becomes_stale_after_hold_time():
    assert (
        build_history(simulate_heater(14)).build_view(parse_utc_seconds("2024-01-22 09:00")).stale_count == 24
    )


def test_backtest_does_not_score_state_held_past_end_of_data():
    rows = swarmcast.backtest(simulate_heater(14), "2024-01-14", model="seasonal-naive")
    assert rows["actual"].dropna().tolist() == [0] * 6 + [1000, 2000, 500]


@pytest.mark.parametrize("jitter", [0, 10])
@pytest.mark.parametrize("missing_share", [0.05, 0.3, 0.5])
def test_is_reported_on_change_is_false_for_meter_with_missing_readings(missing_share, jitter):
    rng = np.random.default_rng(0)
    times = 900 * np.flatnonzero(rng.random(2000) > missing_share)
    times += rng.integers(-jitter, jitter + 1, len(times))
    assert not is_reported_on_change(times, rng.normal(100, 2, len(times)).round())


@pytest.mark.parametrize(("start", "end"), [("2023-09-01", "2023-11-10"), ("2023-02-01", "2023-04-20")])
def test_view_assigns_24_hourly_rows_to_nearest_midnight(start, end):
    times = pd.date_range(start, end, freq="24h", tz="Etc/GMT-2")
    history = build_history(pd.DataFrame({"time": times, "load": 1.0 * times.day}), timezone="Europe/Madrid")
    assert history.start == parse_utc_seconds(start, "Europe/Madrid")
    assert history.build_view(history.end).target.tolist() == times.day.tolist()


@pytest.mark.parametrize("time_of_day", ["23:00", "23:59:59"])
def test_view_keeps_date_of_daily_rows_at_fixed_local_time(time_of_day):
    times = pd.date_range(f"2023-10-01 {time_of_day}", periods=60, tz="Europe/Madrid")
    history = build_history(pd.DataFrame({"time": times, "load": 1.0 * times.day}), timezone="Europe/Madrid")
    assert history.start == parse_utc_seconds("2023-10-01", "Europe/Madrid")
    assert history.build_view(history.end).target.tolist() == times.day.tolist()


def test_forecast_skips_and_names_series_with_longer_step():
    hourly = simulate_load(21)[["time", "load"]]
    panel = pd.concat([hourly.assign(series="hourly"), hourly[::24].assign(series="totals")])
    with pytest.warns(UserWarning, match="series 'totals' has a step of 1d, but the job's step is 1h"):
        forecast = swarmcast.forecast(panel, model="naive", workers=1)
    assert forecast["series"].tolist() == ["hourly"] * 24


@pytest.mark.parametrize(
    ("zone", "first_date", "row_count"),
    [
        ("America/Santiago", "2024-09-08", 23),
        ("America/Havana", "2024-11-03", 25),
        ("Asia/Beirut", "2024-03-31", 23),
    ],
)
def test_backtest_covers_local_days_from_clock_change_at_midnight(zone, first_date, row_count):
    frame = simulate_load(24, zone=zone, start=pd.Timestamp(first_date) - pd.Timedelta(days=21))
    rows = swarmcast.backtest(frame, first_date, target="load", timezone=zone, model="naive")
    assert rows.groupby("origin").size().tolist() == [row_count, 24, 24]
    assert rows["time"].tolist() == frame["time"].tail(row_count + 48).tolist()
