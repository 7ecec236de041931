"""A daily covariate holds until its next value, and is labelled only when its feed has stopped."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

EASTER_HOLIDAYS = ["2024-03-29", "2024-04-01"]


def build_fuel_frame(step="1h", is_repeated=False, last_date="2024-12-31"):
    """The price on a trading day is 30 plus a tenth of the day of the year."""
    frame = simulate_load(120, step, zone="Europe/Berlin").drop(columns="temperature")
    time, dates = frame["time"].dt, frame["time"].dt.strftime("%Y-%m-%d")
    is_traded = (time.day_of_week < 5) & ~dates.isin(EASTER_HOLIDAYS) & (dates <= last_date)
    return frame.assign(gas=(30 + time.day_of_year / 10).where(is_traded & ((time.hour == 0) | is_repeated)))


def build_view(frame, origin, **options):
    history = build_history(frame, target="load", timezone="Europe/Berlin", **options)
    return history.build_view(parse_utc_seconds(origin, "Europe/Berlin"))


@pytest.mark.parametrize(("step", "is_repeated"), [("1h", False), ("1h", True), ("1D", False)])
@pytest.mark.parametrize("origin", ["2024-03-29", "2024-03-31", "2024-04-02"])
def test_build_view_holds_price_over_easter(step, is_repeated, origin):
    frame = build_fuel_frame(step, is_repeated, last_date="2024-03-28")
    view = build_view(frame, origin, future="gas", horizon="14d")
    assert not view.missing_times
    assert view.future[view.history_length :, 0] == pytest.approx(38.8)


def test_build_view_fills_history_forward():
    frame = build_fuel_frame()
    view = build_view(frame, "2024-03-20", future="gas")
    assert view.future[:, 0] == pytest.approx(frame["gas"].ffill()[: len(view.future)].to_numpy())


@pytest.mark.parametrize("role", ["future", "past"])
@pytest.mark.parametrize(("origin", "is_stopped"), [("2024-03-11", False), ("2024-03-15", True)])
def test_build_view_labels_stopped_feed(role, origin, is_stopped):
    view = build_view(build_fuel_frame(last_date="2024-03-05"), origin, **{role: "gas"})
    assert [*view.missing_times, *view.stopped_variables] == ["gas"] * is_stopped


def test_build_view_hides_past_price_until_its_day_ends():
    frame = build_fuel_frame()
    assert build_view(frame, "2024-03-06 11:00", past="gas").past[-1, 0] == pytest.approx(36.5)
    assert build_view(frame, "2024-03-07", past="gas").past[-1, 0] == pytest.approx(36.6)


def test_build_view_hides_price_published_after_cutoff():
    frame = build_fuel_frame()
    frame["available_at"] = frame["time"].dt.tz_convert("UTC") + pd.to_timedelta(
        18 * frame["gas"].notna(), "h"
    )
    view = build_view(frame, "2024-03-06", future="gas")
    assert view.future[view.history_length :, 0] == pytest.approx(36.5)


def test_build_view_replaces_sentinel_price_with_previous_one():
    frame = build_fuel_frame()
    frame.loc[frame["time"] == "2024-03-06", "gas"] = -9999
    view = build_view(frame, "2024-03-07", future="gas")
    assert view.future[view.history_length - 1, 0] == pytest.approx(36.5)
    assert len(view.suspect_readings["gas"].times) == 1


def test_build_view_labels_missing_temperature_of_daily_job():
    frame = simulate_load(60, "1D", zone="Europe/Berlin")
    frame.loc[50:, "temperature"] = np.nan
    assert list(build_view(frame, "2024-02-20", future="temperature").missing_times) == ["temperature"]


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0), (30, 75)])
def test_build_view_keeps_rare_daily_value(usual, rare):
    frame = simulate_load(60, zone="Europe/Berlin")
    frame["flag"] = pd.Series(np.where(frame["time"].dt.day_of_year == 51, rare, usual))[::24]
    view = build_view(frame, "2024-02-20", future="flag")
    assert (view.future[view.history_length :, 0] == rare).all()
