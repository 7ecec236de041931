"""The selection of related covariates, and their values in a view."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.coupled import (
    MARKET_OPTIONS,
    get_day_time,
    get_day_timestamp,
    resolve_panel,
    simulate_autoregression,
    simulate_market,
)

import swarmcast
from swarmcast.job import RelatedCovariate
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.related_series import MAX_SAMPLE_SERIES_COUNT, ReferencePanel
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.panel import add_shared_covariates
from swarmcast.timeseries.related import PanelHistory, add_related_covariates

ORIGIN = get_day_timestamp(80)
MARKET = simulate_market()
HUB_COVARIATES = {
    "hub/covariates": RelatedCovariate(series="hub", weights={"load": 1, "wind": -1}),
    "hub/price": RelatedCovariate(series="hub", weights={"price": 1}),
}


def select_covariates(frame, **options):
    job, panel = resolve_panel(frame, **MARKET_OPTIONS | options)
    return ReferencePanel.from_panel(job, panel).update_job(job, ORIGIN, ORIGIN)


def build_east_view(job, panel, origin=ORIGIN):
    job = add_related_covariates(job, HUB_COVARIATES)
    return PanelHistory("east", job, add_shared_covariates(panel, panel, job)["east"]).build_view(origin)


def select_hub_rows(frame, start_day, stop_day=1000):
    is_in_range = frame["time"].between(get_day_time(start_day), get_day_time(stop_day), inclusive="left")
    return (frame["series"] == "hub") & is_in_range


def test_update_job_selects_residual_load_of_hub():
    job = select_covariates(simulate_market(zones=("east", "hub", "north", "west")))
    assert job.future == ("load", "wind", "hub/covariates")
    weights = job.related["hub/covariates"].weights
    assert weights["wind"] / weights["load"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_update_job_selects_nothing_among_independent_series(seed):
    frame = simulate_market(zones=("hub", *"abcdefg"[: 1 + seed]), coupling=0, seed=seed)
    assert select_covariates(frame).related == {}


def test_update_job_selects_target_of_leading_series_with_its_delay():
    leader = 100 + 10 * simulate_autoregression(np.random.default_rng(1), 24 * 91)
    frame = MARKET.assign(price=np.concatenate([leader[:-24], leader[24:]]))
    job = select_covariates(frame, delay="2h")
    assert job.past == ("hub/price",)
    assert job.get_delay("hub/price").seconds == 7200


def test_update_job_uses_series_outside_only_series_and_skips_other_models():
    assert list(select_covariates(MARKET, only_series="east").related) == ["hub/covariates"]
    assert select_covariates(MARKET, model="bp").related == {}


def test_update_job_omits_categorical_variables_from_weighted_sum():
    frame = MARKET.assign(regime=np.where(MARKET["wind"] > 50, "windy", "calm"))
    job = select_covariates(frame, future="load,wind,regime", categorical="regime")
    assert list(job.related["hub/covariates"].weights) == ["load", "wind"]


def test_update_job_ignores_data_after_origin():
    scrambled = MARKET.copy()
    scrambled.loc[MARKET["time"] >= get_day_time(80), "price"] *= -3
    scrambled.loc[MARKET["time"] >= get_day_time(81), ["load", "wind"]] *= -3
    assert select_covariates(scrambled).related == select_covariates(MARKET).related != {}


def test_update_job_reads_bounded_sample():
    job, _ = resolve_panel(MARKET, **MARKET_OPTIONS)
    samples = []
    references = ReferencePanel(
        {f"meter{index}": 0 for index in range(10_000)}, lambda _, series: samples.append(series) or {}
    )
    references.update_job(job, ORIGIN, ORIGIN)
    assert list(map(len, samples)) == [MAX_SAMPLE_SERIES_COUNT]


def list_changes(frame, first_day, **options):
    job, panel = resolve_panel(frame, **MARKET_OPTIONS | options)
    references, first_origin = ReferencePanel.from_panel(job, panel), get_day_timestamp(first_day)
    schedule = JobSchedule(references.update_job(job, first_origin, first_origin), first_origin)
    cutoffs = {origin: origin for origin in map(get_day_timestamp, range(first_day, 90))}
    changes = references.iter_job_changes(schedule, first_origin, cutoffs)
    return [(origin, list(new_job.related)) for origin, new_job in changes]


def test_iter_job_changes_selects_once_when_short_history_has_grown():
    assert list_changes(MARKET, 10, optimize_every="20d") == [(get_day_timestamp(56), ["hub/covariates"])]


def test_iter_job_changes_drops_retired_reference_at_scheduled_search():
    frame = MARKET[~select_hub_rows(MARKET, 65)]
    assert list_changes(frame, 60, optimize_every="20d") == [(get_day_timestamp(80), [])]


@pytest.mark.parametrize("late_series", ["east", "hub"])
def test_build_view_aligns_series_with_different_starts(late_series):
    frame = MARKET[(MARKET["series"] != late_series) | (MARKET["time"] >= get_day_time(3.25))]
    view, hub = build_east_view(*resolve_panel(frame, **MARKET_OPTIONS)), MARKET[MARKET["series"] == "hub"]
    residual_load = (hub["load"] - hub["wind"]).to_numpy()
    np.testing.assert_allclose(view.future[-77 * 24 :, 2], residual_load[4 * 24 : 81 * 24])
    np.testing.assert_allclose(view.past[-76 * 24 :, 0], hub["price"][4 * 24 : 80 * 24])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(day_index=st.integers(20, 85), latency_hours=st.integers(-48, 48))
def test_build_view_ignores_reference_rows_after_cutoff(day_index, latency_hours):
    job, panel = resolve_panel(MARKET, **MARKET_OPTIONS)
    origin, views = get_day_timestamp(day_index), []
    for offset in (0, 25):
        hub = {}
        for name, readings in panel["hub"].items():
            available_at = readings.times + 3600 * latency_hours
            is_unknown = (available_at > origin) | ((readings.times >= origin) & (name == "price"))
            hub[name] = Observations(readings.times, readings.values + offset * is_unknown, available_at)
        views.append(build_east_view(job, {**panel, "hub": hub}, origin))
    np.testing.assert_array_equal(views[0].future, views[1].future)
    np.testing.assert_array_equal(views[0].past, views[1].past)


@pytest.mark.parametrize(
    ("start_day", "fault_value"),
    [(80, np.nan), (40, np.nan), (80, -9999.0)],
    ids=["late", "retired", "sentinel"],
)
def test_build_view_estimates_faulty_reference_from_own_variables(start_day, fault_value):
    east = MARKET[MARKET["series"] == "east"]
    hub = east.assign(series="hub", load=3 * east["load"], wind=3 * east["wind"])
    frame = pd.concat([east, hub], ignore_index=True)
    frame.loc[select_hub_rows(frame, start_day), ["load", "wind", "price"]] = fault_value
    view = build_east_view(*resolve_panel(frame, **MARKET_OPTIONS))
    np.testing.assert_allclose(view.future[-24:, 2], (hub["load"] - hub["wind"])[80 * 24 : 81 * 24], atol=2)
    assert (view.missing_times, view.stopped_variables, view.suspect_readings) == ({}, (), {})


def test_backtest_with_related_covariates_halves_error():
    options = {"series": "series", "population": 4, "iterations": 1, "workers": 1, **MARKET_OPTIONS}
    related, alone = (
        swarmcast.evaluate(frame, get_day_time(85), only_series="east", **options)
        for frame in (MARKET, MARKET[MARKET["series"] == "east"])
    )
    assert related.scores()["mae"][0] < alone.scores()["mae"][0] / 2
    assert related.notes == []


def test_forecast_uses_related_covariates():
    frame = MARKET.assign(price=MARKET["price"].where(MARKET["time"] < get_day_time(89)))
    options = {"series": "series", "population": 4, "iterations": 1, "workers": 1, **MARKET_OPTIONS}
    forecasts = swarmcast.forecast(frame, only_series="east", **options)
    # The hub's term has a standard deviation of 28.
    assert np.abs(forecasts["forecast"].to_numpy() - MARKET["price"][89 * 24 : 90 * 24]).mean() < 6
