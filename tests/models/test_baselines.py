import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, simulate_load

from swarmcast.models.baselines import NaiveForecaster, SeasonalNaiveForecaster
from swarmcast.models.contract import Model
from swarmcast.postprocessing.calibration import compute_conformal_radius


def predict_at_end(forecaster_type, frame, **options):
    history = build_history(frame, target="load", **options)
    return forecaster_type(history.job).predict(Model(), history.build_view(history.end))


@pytest.mark.parametrize(("hours", "period"), [(400, 168), (100, 24), (10, 1)])
def test_seasonal_naive_repeats_longest_period_in_history(hours, period):
    frame = simulate_load(days=20).head(hours)
    expected = np.resize(frame["load"].tail(period), 336)
    np.testing.assert_array_equal(
        predict_at_end(SeasonalNaiveForecaster, frame, horizon="14d").point, expected
    )


def test_naive_interval_grows_with_root_of_lead_on_random_walk():
    walk = np.random.default_rng(0).normal(size=2400).cumsum()
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=2400, freq="h", tz="UTC"), "load": walk})
    prediction = predict_at_end(NaiveForecaster, frame)
    assert set(prediction.point) == {walk[-1]}
    radius = prediction.quantiles[:, -1] - prediction.point
    np.testing.assert_allclose(radius, 1.2816 * np.sqrt(np.arange(1, 25)), rtol=0.35)


def test_compute_conformal_radius_attains_nominal_coverage():
    errors = np.arange(1.0, 12)
    is_covered = [error <= compute_conformal_radius(errors[errors != error], 0.8) for error in errors]
    assert sum(is_covered) == 9  # the fewest of 11 that make 80%
