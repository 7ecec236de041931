"""Text covariates and calendars of events, from the input to the view."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import parse_utc_seconds, simulate_load

import swarmcast
from swarmcast.errors import DataError, SettingsError
from swarmcast.event_files import load_event_file
from swarmcast.job import Job
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import build_panel, resolve_job
from swarmcast_storage.category_codes import encode_category, is_category_code
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import read_observations

EFFECTS = {"Working": 0, "Reduced": -40, "Overtime": 25}
DAY_TYPES = np.random.default_rng(0).choice(list(EFFECTS), 70, p=[0.6, 0.2, 0.2])


def simulate_day_types(labels=DAY_TYPES, effects=EFFECTS):
    frame = simulate_load(len(labels)).assign(day_type=np.repeat(labels, 24))
    frame["load"] += frame["day_type"].map(effects)
    return frame


def build_view(frame, day_index, series="default", read_options=None, **options):
    job = Job.parse(load_event_file({"target": "load", **options}))
    read_options = ReadOptions.parse(read_options or {}).add_covariate_names(job.variables[1:])
    panel = build_panel(read_observations(frame, read_options).table)
    history = History(series, resolve_job(job, panel), panel[series])
    return history.build_view(history.start + round(day_index * 86_400))


def get_daily_effects(view):
    effects = view.future[:, -1].reshape(-1, 24).mean(axis=1)
    return effects - effects[0]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text())
def test_encode_category_ignores_padding_and_stays_in_code_range(text):
    assert encode_category(f" {text}\t") == encode_category(text)
    assert is_category_code(np.array([encode_category(text), -9999, 1e15])).tolist() == [True, False, False]


def test_read_observations_ignores_text_that_no_job_names():
    assert set(read_observations(simulate_day_types()).table["variable"].to_pylist()) == {
        "load",
        "temperature",
    }


@pytest.mark.parametrize(
    "layout", ["every row", "midnight rows", "blank if working", "numeric codes", "long"]
)
def test_build_view_encodes_category_as_its_effect(layout):
    frame, read_options = simulate_day_types(), {}
    if layout == "midnight rows":
        frame["day_type"] = frame["day_type"][::24]
    elif layout == "blank if working":
        frame["day_type"] = frame["day_type"].replace("Working", "")
    elif layout == "long":
        frame = frame.melt("time")
    elif layout == "numeric codes":
        frame["day_type"] = frame["day_type"].map({"Working": 1, "Reduced": 2, "Overtime": 3})
        read_options = {"categorical": "day_type"}
    view = build_view(frame, 69, read_options=read_options, future="temperature,day_type")
    expected = np.array([EFFECTS[label] for label in DAY_TYPES])
    assert not view.missing_times
    assert get_daily_effects(view) == pytest.approx(expected - expected[0], abs=2.5)


def test_build_view_learns_new_category_only_after_its_first_day():
    labels = DAY_TYPES.astype(object)
    labels[[50, 60]] = "Strike"
    frame = simulate_day_types(labels, EFFECTS | {"Strike": -60})
    first, second = (build_view(frame, day, future="temperature,day_type") for day in (50, 60))
    assert not first.missing_times
    assert not first.future[-24:, -1].any()
    assert get_daily_effects(second)[-1] + EFFECTS[labels[0]] == pytest.approx(-60, abs=10)


def test_build_view_ignores_target_and_categories_after_horizon():
    frame = simulate_day_types()
    scrambled = frame.copy()
    scrambled.loc[40 * 24 :, "load"] *= 3
    scrambled.loc[41 * 24 :, "day_type"] = ""
    views = [build_view(rows, 40, future="day_type") for rows in (frame, scrambled)]
    assert np.array_equal(views[0].future, views[1].future)


def test_build_view_labels_category_left_blank_in_horizon():
    frame = simulate_day_types()
    frame.loc[69 * 24 :, "day_type"] = None
    assert len(build_view(frame, 69, future="day_type").missing_times["day_type"]) == 24


def test_build_view_applies_event_to_its_series_only(tmp_path):
    frame = simulate_load(70)
    frame.loc[frame["time"].dt.strftime("%m-%d").isin(["01-17", "02-06", "02-07"]), "load"] -= 40
    path = tmp_path / "events.csv"
    path.write_text(
        "start,end,name,series\n2024-01-17,,stop,a\n2024-02-06,2024-02-07,Stop,a\n2024-03-01,,stop,a\n"
    )
    panel = pd.concat([frame.assign(series=name) for name in "ab"])
    own, other = (build_view(panel, 60, name, future="temperature", events=path) for name in "ab")
    assert own.origin == parse_utc_seconds("2024-03-01")
    assert get_daily_effects(own)[-2:] == pytest.approx([0, -40], abs=4)
    assert not other.future[:, -1].any()


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ("absent.csv", "cannot read absent.csv"),
        ([{"start": "5/8/24"}], r"row 1: start \('5/8/24'\)"),
        (
            ["2024-01-01", {"start": "2024-02-02", "end": "2024-01-01"}],
            r"row 2: end \(2024-01-01\) must be later",
        ),
        ([{"start": "2024-01-01", "site": "a"}], "unknown setting 'site'"),
    ],
)
def test_job_rejects_invalid_events(events, message):
    with pytest.raises(SettingsError, match=message):
        Job.parse(load_event_file({"events": events}))


def test_job_reads_events_from_frame():
    frame = pd.DataFrame(
        {"start": pd.to_datetime(["2024-01-02 00:00", "2024-01-05 18:00"]), "series": [7, 8]}
    )
    job = Job.parse({"events": frame})
    assert [event.series for event in job.events] == ["7", "8"]
    assert [np.diff(event.get_period(job.zone))[0] / 3600 for event in job.events] == [24, 6]


def test_forecast_rejects_categorical_target():
    with pytest.raises(DataError, match="'day_type' holds categories"):
        swarmcast.forecast(simulate_day_types(), target="day_type", categorical="day_type")


def test_build_view_hides_past_daily_category_until_its_day_ends():
    frame = simulate_day_types()
    frame["day_type"] = frame["day_type"][::24]
    changed = frame.copy()
    changed.loc[60 * 24, "day_type"] = "Reduced" if DAY_TYPES[60] == "Working" else "Working"
    views = [build_view(rows, 60.5, past="day_type", every="1h") for rows in (frame, changed)]
    assert views[0].past.any()
    assert np.array_equal(views[0].past, views[1].past)
