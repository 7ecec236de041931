"""A `View` contains the data available at its origin, and the index of each delivery time."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, parse_utc_seconds, simulate_load

from swarmcast.errors import SettingsError
from swarmcast.lifecycle.forecasts import build_model_forecast
from swarmcast.models.baselines import SeasonalNaiveForecaster
from swarmcast.models.contract import Model
from swarmcast.spans import Span
from swarmcast.timeseries.calendar import build_origin_grid

BERLIN = "Europe/Berlin"


def build_clock_frame(start, days, step):
    """Return a frame whose values are the local time in minutes, which identifies each row in a view."""
    frame = simulate_load(days, step, BERLIN, start)
    minutes = frame["time"].dt.tz_localize(None).astype("datetime64[s]").astype(int) / 60
    return frame.assign(load=minutes, temperature=minutes)


@pytest.mark.parametrize(("start", "day"), [("2025-03-20", "2025-03-30"), ("2025-10-16", "2025-10-26")])
def test_build_view_contains_only_ended_steps_during_dst_transition(start, day):
    frame = build_clock_frame(start, 14, "15min")
    options = {"every": "15min", "past": "temperature", "delay": "temperature=30min"}
    history = build_history(frame, target="load", timezone=BERLIN, **options)
    values = frame.set_index(frame["time"].map(pd.Timestamp.timestamp))["load"]
    for origin in range(parse_utc_seconds(day, BERLIN), parse_utc_seconds(f"{day} 05:00", BERLIN), 900):
        view = history.build_view(origin)
        assert view.times[0] == origin
        assert view.stale_count == 0
        assert view.target.max() <= values.loc[: origin - 900].max()
        assert view.past.max() <= values.loc[: origin - 2700].max()


@pytest.mark.parametrize("start", ["2025-03-20", "2025-10-16"])
def test_build_view_keeps_every_two_hour_reading_after_dst_transition(start):
    frame = build_clock_frame(start, 20, "2h")
    history = build_history(frame, target="load", timezone=BERLIN)
    assert history.build_view(history.end).target[-60:].tolist() == frame["load"].tail(60).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"horizon": "1mo"},
        {"every": "90min", "horizon": "6h"},
        {"every": "5h", "issue_at": "04:00", "days_ahead": 1},
        {"every": "24h", "issue_at": "11:00", "days_ahead": 1},
        {"issue_at": "11:20", "days_ahead": 2, "delay": "100min"},
        {"issue_at": "11:00", "days_ahead": 1, "delay": "-13h"},
    ],
    ids=str,
)
def test_build_view_maps_each_delivery_time_to_its_index(options):
    frame = build_clock_frame("2025-10-16", 100, "1h")
    history = build_history(frame, target="load", future="temperature", timezone=BERLIN, **options)
    origins = build_origin_grid(history.job, parse_utc_seconds("2025-10-20", BERLIN))
    for origin in origins.get_times_between(
        parse_utc_seconds("2025-12-01"), parse_utc_seconds("2025-12-07")
    ).tolist():
        view = history.build_view(origin)
        expected = frame.set_index("time")["temperature"][pd.to_datetime(view.times, unit="s", utc=True)]
        assert view.future[view.history_length + view.leads, 0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("delay", "last"), [("0", "10:00"), ("2h", "08:00"), ("1min", "09:00"), ("-13h", "23:00")]
)
def test_build_view_applies_delay_to_last_reading(delay, last):
    frame = build_clock_frame("2025-01-01", 14, "1h")
    options = {"issue_at": "11:00", "days_ahead": 1, "delay": f"load={delay},temperature=3h"}
    history = build_history(frame, target="load", past="temperature", timezone=BERLIN, **options)
    view = history.build_view(parse_utc_seconds("2025-01-10 11:00", BERLIN))
    assert view.target[-1] == parse_utc_seconds(f"2025-01-10 {last}") / 60
    assert view.past[-1, 0] == parse_utc_seconds("2025-01-10 07:00") / 60


@pytest.mark.parametrize(
    ("hours_apart", "missing_count", "is_stale"), [(1, 0, 0), (1, 1, 1), (24, 0, 0), (24, 1, 0), (24, 7, 1)]
)
def test_build_model_forecast_names_stale_past_variable_in_fallback(hours_apart, missing_count, is_stale):
    frame = simulate_load(20)
    frame["temperature"] = frame["temperature"][: 480 - missing_count * hours_apart : hours_apart]
    history = build_history(frame, target="load", past="temperature")
    view = history.build_view(history.end)
    forecast = build_model_forecast(
        history.job, view, SeasonalNaiveForecaster(history.job).predict(Model(), view), "a"
    )
    assert bool(forecast.fallback and "'temperature'" in forecast.fallback.reason) == is_stale


def test_build_view_includes_row_from_its_available_at():
    frame = simulate_load(10).assign(available_at=lambda rows: rows["time"] + pd.Timedelta(hours=1))
    correction = frame[99:100].assign(load=77.0, available_at=pd.Timestamp("2024-01-08", tz="UTC"))
    history = build_history(pd.concat([correction, frame]), target="load")
    origin, at = parse_utc_seconds("2024-01-07"), parse_utc_seconds("2024-01-08")
    assert history.build_view(origin, at - 1).target.tolist() == frame["load"][:144].tolist()
    assert history.build_view(origin, at).target.tolist() == [
        *frame["load"][:99],
        77,
        *frame["load"][100:144],
    ]


def test_build_view_keeps_excluded_periods_as_unobserved():
    frame = simulate_load(10, zone=BERLIN)
    periods = ["2024-01-02/2024-01-03", "2024-01-05", "2024-01-07T06:00/2024-01-07T08:00"]
    history = build_history(frame, target="load", timezone=BERLIN, exclude=periods)
    view = history.build_view(history.end)
    assert np.flatnonzero(~view.is_observed).tolist() == [*range(24, 72), *range(96, 120), 150, 151]
    assert (view.target.tolist(), view.imputed_count) == (frame["load"].tolist(), 0)


@pytest.mark.parametrize("period", ["March", "2024-01-05/2024-01-02"])
def test_build_history_rejects_invalid_excluded_period(period):
    with pytest.raises(SettingsError, match=period):
        build_history(simulate_load(2), target="load", exclude=period)


FAULTS = st.tuples(
    st.sampled_from(["gap", "stuck", "outage", "late", "hourly"]), st.integers(-120, 30), st.integers(1, 150)
)


def inject_faults(frame, origin_row, faults):
    """Apply `faults`, whose starts are relative to `origin_row`, so that many span the origin."""
    frame = frame.assign(available_at=pd.Series(pd.NaT, frame.index, "datetime64[us, UTC]"))
    for kind, start, row_count in faults:
        rows = frame.index[origin_row + start : origin_row + start + row_count]
        if kind == "gap":
            frame.loc[rows, ["load", "temperature"]] = np.nan
        elif kind == "hourly":
            frame.loc[rows[frame["time"][rows].dt.minute > 0], ["load", "temperature"]] = np.nan
        elif kind == "late":
            frame.loc[rows, "available_at"] = frame["time"][rows] + pd.Timedelta(hours=7)
        else:
            frame.loc[rows, "load"] = 90.0 if kind == "stuck" else 0.01 * np.sin(rows)
    return frame


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    start=st.sampled_from(["2025-03-16", "2025-10-12"]),
    step=st.sampled_from(["30min", "1h", "2h"]),
    aggregate=st.sampled_from(["mean", "sum"]),
    gaps=st.sampled_from(["auto", "forward", "linear", "seasonal"]),
    delay=st.sampled_from(["0", "90min", "1d"]),
    origin_row=st.integers(14 * 48 - 2, 14 * 48 + 12),  # the night of a clock change
    faults=st.lists(FAULTS, max_size=3),
)
def test_build_view_is_independent_of_data_after_origin(start, delay, origin_row, faults, **options):
    frame = inject_faults(simulate_load(19, "30min", BERLIN, start), origin_row, faults)
    origin = int(frame["time"][origin_row].timestamp())
    known_until = (Span.parse(delay) * -1).add_to_timestamp(origin, frame["time"].dt.tz)
    is_after_cutoff = frame["time"].map(pd.Timestamp.timestamp) >= known_until
    is_unknown = is_after_cutoff | (frame["available_at"] > frame["time"][origin_row])
    noise = np.random.default_rng(0).normal(0, 500, (len(frame), 2))
    scrambled = frame.copy()
    # Whether a reading is hourly or half-hourly shows only in the next row, so that one stays absent.
    for name, values in zip(["load", "temperature"], noise.T, strict=True):
        is_absent = frame[name].isna() & (is_after_cutoff.cumsum() == 1)
        scrambled.loc[is_unknown & ~is_absent, name] = values[is_unknown & ~is_absent]
    options |= {"target": "load", "past": "temperature", "timezone": BERLIN}
    options["delay"] = {"load": delay, "temperature": delay}
    original, perturbed = (
        asdict(build_history(rows, **options).build_view(origin)) for rows in (frame, scrambled)
    )
    np.testing.assert_equal(original | {"calendar": None}, perturbed | {"calendar": None})
    assert np.isfinite(original["target"]).all()
