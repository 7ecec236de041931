"""SERIES/VARIABLE names and `only_series`."""

import numpy as np
import pytest
from support.coupled import get_day_time, get_day_timestamp, resolve_panel, simulate_market

import swarmcast
from swarmcast.errors import DataError, SettingsError
from swarmcast.spans import Span
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import add_shared_covariates

MARKET = simulate_market(day_count=20)


def select_values(series, variable):
    return MARKET.loc[MARKET["series"] == series, variable].to_numpy()


def build_east_view(frame, **options):
    job, panel = resolve_panel(frame, target="price", **options)
    readings = add_shared_covariates(panel, panel, job)["east"]
    return History("east", job, readings).build_view(get_day_timestamp(19))


def test_qualified_future_variable_has_values_of_named_series():
    view = build_east_view(MARKET, future="load,HUB / Load")
    expected = np.column_stack([select_values("east", "load"), select_values("hub", "load")])
    np.testing.assert_allclose(view.future, expected)


def test_qualified_past_variable_inherits_delay():
    view = build_east_view(MARKET, past="hub/price", delay="5h")
    np.testing.assert_allclose(view.past[:, 0], select_values("hub", "price")[: 19 * 24 - 5])
    job, _ = resolve_panel(MARKET, target="price", past="hub/price", delay="price=5h,hub/price=7h")
    assert job.get_delay("hub/price") == Span.parse("7h")


def test_resolve_job_prefers_variable_whose_name_has_slash():
    view = build_east_view(MARKET.rename(columns={"wind": "hub/load"}), future="hub/load")
    np.testing.assert_allclose(view.future[:, 0], select_values("east", "wind"))


def test_resolve_job_splits_name_with_slashes_in_series_and_variable():
    frame = MARKET.rename(columns={"wind": "wind m/s"}).replace({"series": {"hub": "DE/LU"}})
    view = build_east_view(frame, future="DE/LU/wind m/s")
    np.testing.assert_allclose(view.future[:, 0], select_values("hub", "wind"))


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        (
            {"future": "west/load"},
            DataError,
            "no variable is called 'west/load' and no series is called 'west'",
        ),
        ({"future": "hub/sun"}, DataError, "series 'hub' has no variable called 'sun'"),
        ({"future": "hub/price"}, SettingsError, "'hub/price' is the target of series 'hub'"),
        ({"only_series": "west"}, DataError, "only_series: no series called 'west'"),
    ],
)
def test_resolve_job_rejects_invalid_series_name(options, error_type, message):
    with pytest.raises(error_type, match=message):
        resolve_panel(MARKET, target="price", **options)


def test_backtest_with_only_series_omits_other_series():
    options = {"series": "series", "target": "price", "model": "seasonal-naive", "workers": 1}
    result = swarmcast.evaluate(MARKET, get_day_time(19), future="hub/price", only_series="EAST", **options)
    assert result.forecasts["series"].tolist() == ["east"] * 24
    assert result.notes == []
