import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

from swarmcast.timeseries.working_days import list_holidays

BRIDGE_DAYS = ["2023-05-19", "2023-10-02", "2024-05-10", "2024-10-04"]


def build_german_history(bridge_effect):
    frame = simulate_load(650, start="2023-01-01")
    dates = frame["time"].dt.strftime("%Y-%m-%d")
    holidays = [str(day) for year in (2023, 2024) for day in list_holidays("DE", year)]
    frame["load"] -= 2 * (14 - frame["temperature"]).clip(lower=0)
    frame["load"] -= 40 * dates.isin(holidays) + bridge_effect * dates.isin(BRIDGE_DAYS)
    return build_history(frame[["time", "load"]], holidays="DE")


@pytest.mark.parametrize("bridge_effect", [0, 20, 40])
def test_apply_bridge_days_learns_fraction_of_holiday(bridge_effect):
    view = build_german_history(bridge_effect).build_view(parse_utc_seconds("2024-10-04"))
    assert view.calendar.holiday[view.history_length + view.leads, 0] == pytest.approx(
        bridge_effect / 40, abs=0.05
    )


def test_apply_bridge_days_keeps_weights_of_earlier_views():
    history = build_german_history(20)
    earlier, later = (history.build_view(parse_utc_seconds(day)) for day in ("2024-05-10", "2024-10-10"))
    stop = len(earlier.future)
    assert earlier.calendar.holiday[stop - 1, 0] > 0
    assert (earlier.calendar.holiday[:stop] == later.calendar.holiday[:stop]).all()
