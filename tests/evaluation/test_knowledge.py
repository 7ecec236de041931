"""A forecast of the default model depends on what was known at its origin, and on nothing else."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import simulate_load

import swarmcast

FRAME = simulate_load(days=50)
TIME = FRAME["time"]


def run_backtest(frame, start="2024-02-15", end="2024-02-16", **options):
    return swarmcast.backtest(frame, start, end, target="load", **options).drop(columns="actual")


def scramble_columns(frame, **start_times):
    noise = np.random.default_rng(0).normal(0, 500, len(frame))
    return frame.assign(
        **{name: frame[name].mask(frame["time"] >= at, noise) for name, at in start_times.items()}
    )


def assert_frames_identical(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("every", ["1d", "6h"])
def test_backtest_ignores_data_after_origin(every):
    options = {"future": "temperature", "every": every, "optimize_every": "4d"}
    bounds = "2024-02-11", "2024-02-15T00:01"
    scrambled_frame = scramble_columns(FRAME, load="2024-02-15", temperature="2024-02-16")
    assert_frames_identical(
        run_backtest(scrambled_frame, *bounds, **options), run_backtest(FRAME, *bounds, **options)
    )


def test_backtest_does_not_leak_through_past_variable():
    frame = FRAME.assign(copy=FRAME["load"])
    assert_frames_identical(
        run_backtest(scramble_columns(frame, copy="2024-02-15"), past="copy"),
        run_backtest(frame, past="copy"),
    )


def test_backtest_ignores_weather_issued_after_origin():
    def backtest_with_weather_runs(*runs):
        noon = pd.Timestamp("2024-02-16 12:00Z")
        rows = pd.DataFrame([(noon, value, pd.Timestamp(at)) for value, at in runs])
        rows.columns = ["time", "temperature", "available_at"]
        frame = pd.concat([FRAME.assign(temperature=FRAME["temperature"].mask(noon == TIME)), rows])
        return run_backtest(frame, future="temperature", issue_at="11:00", days_ahead=1)

    early, late = (5.0, "2024-02-15 06:00Z"), (9.0, "2024-02-15 18:00Z")
    expected = backtest_with_weather_runs(early)
    assert_frames_identical(backtest_with_weather_runs(early, late), expected)
    assert not backtest_with_weather_runs((9.0, early[1])).equals(expected)


@pytest.mark.parametrize(
    ("delay", "known_until"), [("2h", "2024-02-15 09:00Z"), ("-13h", "2024-02-16 00:00Z")]
)
def test_backtest_day_ahead_respects_delay(delay, known_until):
    options = {"issue_at": "11:00", "days_ahead": 1, "delay": delay}
    expected, history_end = run_backtest(FRAME, **options), pd.Timestamp(known_until)
    assert set(expected["origin"]) == {pd.Timestamp("2024-02-15 11:00Z")}
    assert expected["time"].tolist() == list(pd.date_range("2024-02-16", periods=24, freq="h", tz="UTC"))
    assert_frames_identical(run_backtest(scramble_columns(FRAME, load=history_end), **options), expected)
    assert not run_backtest(
        scramble_columns(FRAME, load=history_end - pd.Timedelta(hours=1)), **options
    ).equals(expected)


def test_backtest_tolerates_one_missing_training_value():
    forecasts_with_gap = run_backtest(
        FRAME.assign(load=FRAME["load"].mask(TIME == "2024-02-10 08:00Z")), future="temperature"
    )
    assert forecasts_with_gap.notna().all(axis=None)
    assert (
        forecasts_with_gap["forecast"] - run_backtest(FRAME, future="temperature")["forecast"]
    ).abs().mean() < 1.5
