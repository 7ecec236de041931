"""Forecasts from faulty and irregular readings, through the Python API."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

import swarmcast
from swarmcast.lifecycle.forecasts import build_model_forecast
from swarmcast.models.contract import Prediction

FRAME = simulate_load(41)
ORIGIN_ROW = 40 * 24
CORRUPTIONS = {
    "overflow": lambda run: 2.0**32 - 1,
    "sentinel": lambda run: -9999,
    "garbage": lambda run: 7.3e7,
    "watts": lambda run: run * 1000,
    "megawatts": lambda run: run / 1000,
    "sign": lambda run: -run,
    "zeros": lambda run: 0,
}
COVARIATE_CORRUPTIONS = {"kelvin": lambda run: run + 273.15, "sentinel": lambda run: -999}


def run_forecast(frame, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = swarmcast.forecast(frame, workers=1, **options)
    return rows, " ".join(str(warning.message) for warning in caught)


def forecast_load(frame, model="linear"):
    frame = frame.assign(load=frame["load"][:ORIGIN_ROW])
    return run_forecast(frame, target="load", future="temperature", model=model)


@cache
def forecast_clean_load(model):
    return forecast_load(FRAME, model)[0]


@settings(max_examples=40)
@given(
    st.sampled_from(
        [("load", name, each) for name, each in CORRUPTIONS.items()]
        + [("temperature", name, each) for name, each in COVARIATE_CORRUPTIONS.items()]
    ),
    st.integers(0, 400),
    st.integers(1, 48),
    st.sampled_from(["linear", "linear", "linear", "auto"]),
)
def test_forecast_of_corrupted_series_is_near_clean_or_labelled(corruption, age, length, model):
    column, _, transform = corruption
    stop = ORIGIN_ROW + 24 * (column == "temperature") - age
    values = FRAME[column].to_numpy(copy=True)
    values[stop - length : stop] = transform(values[stop - length : stop])
    rows, notes = forecast_load(FRAME.assign(**{column: values}), model)
    clean = forecast_clean_load(model)
    is_labelled = "Fallback" in notes
    assert np.abs(rows["forecast"] - clean["forecast"]).mean() < (15 if is_labelled else 3)  # of about 100
    width_ratio = (rows["q90"] - rows["q10"]).mean() / (clean["q90"] - clean["q10"]).mean()
    assert width_ratio < (10 if is_labelled else 2)
    assert f"'{column}'" in notes


def test_forecast_notes_time_and_kind_of_suspect_reading():
    _, notes = forecast_load(FRAME.assign(load=FRAME["load"].mask(FRAME.index == 500, 65535)))
    assert "The reading of 'load' at 2024-01-21 20:00 is suspect (sentinel)" in notes


@pytest.mark.parametrize(
    ("point", "half_width", "subject"),
    [(1e6, 1, "forecast"), (-50, 1, "forecast"), (100, 1e5, "prediction interval")],
)
def test_build_model_forecast_replaces_implausible_prediction(point, half_width, subject):
    history = build_history(FRAME, target="load")
    view = history.build_view(history.end)
    prediction = Prediction(
        np.full(24, point), point + np.tile(np.linspace(-half_width, half_width, 9), (24, 1))
    )
    forecast = build_model_forecast(history.job, view, prediction, "id")
    assert (forecast.model_id, forecast.fallback.kind) == (None, "model")
    assert f"the model's {subject} is implausible" in forecast.fallback.reason
    np.testing.assert_array_equal(forecast.point, FRAME["load"][-168:-144])


def test_forecast_is_zero_when_inverter_is_blank_at_night():
    hour = FRAME["time"].dt.hour
    frame = FRAME.assign(load=FRAME["load"] * np.sin((hour - 5.5) / 15 * np.pi))[hour.between(6, 20)]
    rows, notes = run_forecast(frame[["time", "load"]])
    is_night = ~rows["time"].dt.hour.between(6, 20)
    assert is_night.sum() == 9
    assert not rows.loc[is_night, ["forecast", "q10", "q90"]].to_numpy().any()
    assert rows.loc[~is_night, "forecast"].min() > 0
    assert "Fallback" not in notes


@pytest.mark.filterwarnings("error::UserWarning")
def test_backtest_omits_weekends_of_weekday_series():
    days = pd.bdate_range("2024-01-01", periods=120)
    frame = pd.DataFrame({"time": days, "price": 50.0 + days.day_of_week})
    rows = swarmcast.backtest(
        frame, "2024-05-06", "2024-05-20", model="seasonal-naive", every="1d", workers=1
    )
    assert set(rows["time"].dt.day_of_week) == {0, 1, 2, 3, 4}
    np.testing.assert_array_equal(rows["forecast"], rows["actual"])
