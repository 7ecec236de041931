"""Holidays, weekends and working weekend days of a region."""

from datetime import date

import holidays
import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, simulate_load

import swarmcast
from swarmcast.errors import SettingsError
from swarmcast.timeseries.working_days import describe_ambiguous_region, list_holidays

DAYS = pd.date_range("2024-01-01", "2024-12-31")


def build_calendar(region):
    return build_history(simulate_load(len(DAYS), "1D"), target="load", holidays=region).axis.calendar


@pytest.mark.parametrize("region", ["DE", "US", "NO", "BE", "FR", "AU-VIC", "GB-ENG"])
def test_calendar_of_complete_region_has_its_holidays_and_weekdays(region):
    calendar, indices = build_calendar(region), np.arange(len(DAYS))
    is_holiday = np.isin(DAYS.date, list(holidays.country_holidays(*region.split("-"), years=2024)))
    np.testing.assert_array_equal(calendar.holiday[indices, 0], is_holiday)
    np.testing.assert_array_equal(calendar.weekday[indices], DAYS.day_of_week)
    expected_days_off = [is_holiday | (DAYS.day_of_week == 6), DAYS.day_of_week == 5]
    np.testing.assert_array_equal(calendar.get_rest_day_flags(indices), expected_days_off)
    assert describe_ambiguous_region(region) is None


@pytest.mark.parametrize("region", ["SA", "CN", "IL", "RU"])
def test_days_off_match_is_working_day(region):
    reference = holidays.country_holidays(region, years=[2024, 2025])
    is_day_off = np.any(build_calendar(region).get_rest_day_flags(np.arange(len(DAYS))), axis=0)
    assert is_day_off.tolist() == [not reference.is_working_day(day) for day in DAYS.date]


@pytest.mark.parametrize("region", ["DE-Augsburg", "de-augsburg"])
def test_list_holidays_matches_subdivision_in_any_case(region):
    assert date(2024, 8, 8) in list_holidays(region, 2024)


def test_list_holidays_of_country_includes_those_of_most_subdivisions():
    assert set(list_holidays("GB", 2024)) == set(list_holidays("GB-ENG", 2024))


def test_list_holidays_names_subdivisions_for_unknown_one():
    with pytest.raises(SettingsError, match="'GB-London'; use one of GB-ENG, GB-NIR, GB-SCT, GB-WLS"):
        list_holidays("GB-London", 2024)


def test_forecast_names_subdivisions_of_country_without_single_calendar():
    with pytest.warns(UserWarning, match="GB-ENG, GB-NIR, GB-SCT, GB-WLS"):
        assert len(swarmcast.forecast(simulate_load(14), target="load", holidays="GB", model="naive")) == 24


def test_forecast_of_working_sunday_is_near_weekday_level():
    times = pd.date_range("2024-01-01", "2024-09-28 23:00", freq="h")
    reference = holidays.country_holidays("CN", years=2024)
    load = np.array([100 if reference.is_working_day(day) else 60 for day in times.date])
    frame = pd.DataFrame({"time": times, "load": load + np.random.default_rng(0).normal(0, 1, len(times))})
    assert swarmcast.forecast(frame, holidays="CN")["forecast"].mean() > 90
