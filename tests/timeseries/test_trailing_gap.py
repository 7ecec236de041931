"""A `future` covariate past its last reading."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmcast.timeseries.trailing_gap import impute_trailing_gap
from swarmcast.timeseries.view import WindowSpec

WINDOW_SPEC = WindowSpec(24, 168, 24, 168, 24.0)


def impute_after(values, known_count):
    """Hold the last of the first `known_count` values, and pass the rest as a trailing gap."""
    is_valid = np.arange(len(values)) < known_count
    return impute_trailing_gap(np.where(is_valid, values, values[known_count - 1]), is_valid, WINDOW_SPEC)


@pytest.mark.parametrize(("history_days", "yearly_amplitude"), [(60, 0), (800, 10)])
def test_impute_trailing_gap_decays_to_climatology(history_days, yearly_amplitude):
    days = np.arange((history_days + 60) * 24) / 24
    climatology = yearly_amplitude * np.sin(2 * np.pi * days / 365.25) + 3 * np.sin(2 * np.pi * days)
    weather = (
        climatology + np.random.default_rng(0).normal(0, 0.5, len(days)) + 5 * (days >= history_days - 2)
    )
    errors = (impute_after(weather, history_days * 24) - climatology)[history_days * 24 :]
    assert errors[24:48].mean() > 1
    assert np.abs(errors[14 * 24 :]).mean() < 0.7


def test_impute_trailing_gap_keeps_level_of_random_walk():
    prices = (np.arange(220) + np.random.default_rng(0).normal(0, 1, 220).cumsum()).repeat(24)
    assert impute_after(prices, 200 * 24)[203 * 24] == pytest.approx(prices[199 * 24], abs=3)


def test_impute_trailing_gap_keeps_flag_discrete():
    flags = 1.0 * (np.arange(60 * 24) // 24 % 5 == 0)
    assert set(impute_after(flags, 40 * 24)) == {0, 1}


@given(st.integers(1, 1000))
def test_impute_trailing_gap_changes_nothing_until_second_day(known_count):
    values = np.random.default_rng(known_count).normal(size=1100)
    imputed = impute_after(values, known_count)
    np.testing.assert_array_equal(imputed[:known_count], values[:known_count])
    np.testing.assert_array_equal(imputed[known_count : known_count + 24], values[known_count - 1])
    assert np.abs(imputed).max() <= np.abs(values[:known_count]).max()
