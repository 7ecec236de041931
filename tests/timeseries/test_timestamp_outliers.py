"""A mistyped date does not move a forecast's origin, and a meter that resumes after a gap does."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

import swarmcast

FRAME = simulate_load(60)[["time", "load"]]  # January and February 2024


def append_rows(start, row_count=1, **columns):
    times = pd.date_range(start, periods=row_count, freq="h", tz="UTC")
    return pd.concat([FRAME, pd.DataFrame({"time": times, "load": 7.0, **columns})], ignore_index=True)


@pytest.mark.parametrize("date", ["1970-01-01", "2023-12-10", "2024-03-10", "2024-12-02", "2099-01-01"])
def test_forecast_ignores_and_names_mistyped_date(date):
    with pytest.warns(UserWarning, match=date) as warnings:
        forecast = swarmcast.forecast(append_rows(date), model="seasonal-naive")
    assert f"Ignored 1 reading dated far from the rest of series 'default': {date}" in str(
        warnings[-1].message
    )
    pd.testing.assert_frame_equal(forecast, swarmcast.forecast(FRAME, model="seasonal-naive"))


@pytest.mark.parametrize("row_count", [2, 24])
@pytest.mark.parametrize("wrong_date", ["2024-12-02", "2025-02-12", "2023-02-12"])
def test_time_axis_excludes_rows_moved_from_gap(wrong_date, row_count):
    frame = append_rows(wrong_date, row_count).drop(range(42 * 24, 42 * 24 + row_count))  # from 12 February
    history = build_history(frame)
    assert (history.start, history.end) == (parse_utc_seconds("2024-01-01"), parse_utc_seconds("2024-03-01"))
    assert history.axis.outlier_times.tolist() == [
        parse_utc_seconds(wrong_date) + 3600 * n for n in range(row_count)
    ]


@pytest.mark.parametrize("row_count", [2, 24])
@pytest.mark.parametrize("date", ["2024-04-15", "2026-01-01"])
def test_time_axis_keeps_readings_that_resume_after_gap(date, row_count):
    history = build_history(append_rows(date, row_count))
    assert (history.end, len(history.axis.outlier_times)) == (parse_utc_seconds(date) + 3600 * row_count, 0)


@pytest.mark.parametrize(
    ("row_count", "available_at", "expected_end"),
    [(1, "2024-06-01 01:00", "2024-06-01 01:00"), (24, "2024-03-01", "2024-03-01")],
)
def test_time_axis_decides_by_arrival_time(row_count, available_at, expected_end):
    frame = append_rows("2024-06-01", row_count, available_at=pd.Timestamp(available_at, tz="UTC"))
    assert build_history(frame).end == parse_utc_seconds(expected_end)


def test_view_uses_isolated_reading_once_origin_passes_it():
    history = build_history(append_rows("2027-01-01"))
    assert history.get_actuals(np.array([parse_utc_seconds("2027-01-01")])).tolist() == [7]
    assert history.build_view(parse_utc_seconds("2027-01-01 01:00")).target[-1] == 7
