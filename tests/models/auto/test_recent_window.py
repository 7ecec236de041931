"""The recent-window LS-SVM, on simulated prices whose supply curve offsets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

from swarmcast.features.downsampling import Downsampler
from swarmcast.features.pointwise import PointwiseFeatures, fit_composite_slopes
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.auto.recent_window import RecentKernelParameters, RecentWindowLSSVM
from swarmcast.models.auto.search import OFFSET_BOUNDS

OPTIONS = {"target": "price", "future": "load,wind", "population": 6, "iterations": 4}
DEFAULT_POSITION = np.log([*RecentKernelParameters(), 0.3, 0.3, 0.3])


def simulate_market(days=90, step="1h"):
    frame, rng = simulate_load(days, step), np.random.default_rng(3)
    clock = np.linspace(0, 3 * days, len(frame))
    wind = np.interp(clock, np.arange(3 * days + 1), rng.uniform(0, 60, 3 * days + 1))
    fuel = np.exp(np.interp(clock, np.arange(3 * days + 1), rng.normal(0, 0.02, 3 * days + 1).cumsum()))
    price = fuel * 40 * np.sinh((frame["load"] - wind - 50) / 45) + rng.normal(0, 2, len(frame))
    return frame.drop(columns="temperature").assign(wind=wind, price=price)


def build_last_view(frame, **options):
    history = build_history(frame, **OPTIONS | options)
    view = history.build_view(history.end - 86400)
    return history, view, WindowScaler.from_view(view)


def predict_member(view, scaler, position=DEFAULT_POSITION):
    machine = RecentWindowLSSVM(position, fit_composite_slopes(view, scaler))
    encoded = machine.predict(view, scaler, (10, 60), np.zeros(view.window_spec.length))
    season = view.window_spec.seasonal_period
    return scaler.decode(encoded, scaler.compute_scaling(view.target[None, -2 * season :], season)[0])


def test_fit_composite_slopes_recovers_residual_load():
    _, view, scaler = build_last_view(simulate_market())
    load, wind = fit_composite_slopes(view, scaler) * scaler.covariate_multipliers
    assert wind / load == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("step", ["15min", "1h", "2h"])
def test_predict_follows_supply_curve_at_any_step(step):
    history, view, scaler = build_last_view(simulate_market(step=step))
    actual = history.get_actuals(view.times)
    assert (
        abs(predict_member(view, scaler) - actual).mean()
        < 0.2 * abs(view.target[-len(actual) :] - actual).mean()
    )


def test_optimize_includes_member_only_with_future_covariates():
    def get_member_weights(**options):
        history, view, _ = build_last_view(simulate_market(), **options)
        return AutoForecaster(history.job).optimize(view, np.random.default_rng(0)).metadata["members"]

    assert get_member_weights()["recent-weeks machine"] > 0.2
    assert "recent-weeks machine" not in get_member_weights(future=())


def test_downsampler_rejects_horizon_under_one_hour():
    layouts = [
        build_last_view(simulate_market(30, "15min"), horizon=horizon)[1].window_spec
        for horizon in ("45min", "105min")
    ]
    assert [Downsampler.from_layout(layout) for layout in layouts] == [None, Downsampler(4, 24, 1)]


def test_fit_mae_ratio_ignores_noise_within_hour():
    frame = simulate_load(60, "15min", noise=4)
    history, view, scaler = build_last_view(frame, target="load", future="temperature")
    noise = np.random.default_rng(0).normal(size=(30, 96))
    ratios = [
        RecentWindowLSSVM.fit(history.job, view, scaler, reference_errors, None, np.random.default_rng(0))[1]
        for reference_errors in (np.full((30, 96), 3.0), 3 + 2 * noise + np.resize([9, -9], 96))
    ]
    assert ratios[1] == pytest.approx(ratios[0], rel=0.05)


def test_predict_downweights_imputed_readings():
    _, view, scaler = build_last_view(simulate_market())
    gap = abs(np.arange(view.history_length) - (view.history_length - 100)) < 6
    corrupted = replace(view, target=np.where(gap, view.target + 40, view.target))
    deviation = abs(predict_member(corrupted, scaler) - predict_member(view, scaler)).mean()
    assert (
        abs(
            predict_member(replace(corrupted, is_observed=~gap), scaler) - predict_member(view, scaler)
        ).mean()
        < deviation / 2
    )


def test_pointwise_features_match_resampled_readings_and_days():
    frame = simulate_market(40, "30min")
    _, view, scaler = build_last_view(frame)
    offsets = np.array([-100, -25, -24, -1])
    features = PointwiseFeatures.from_view(
        view,
        scaler,
        np.array([1.0, -1.0]),
        Downsampler.from_layout(view.window_spec),
        view.history_length,
        offsets,
    )
    hourly = frame.set_index("time")["price"].resample("1h").mean().iloc[:-24].iloc[offsets]
    np.testing.assert_allclose(scaler.decode(features.target, features.scaling), hourly, atol=1e-3)
    assert (
        np.diff(features.day_numbers).tolist() == np.diff(pd.DatetimeIndex(hourly.index).day_of_year).tolist()
    )


VIEW = build_last_view(simulate_market())[1:]


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from([*OFFSET_BOUNDS, 0]), min_size=len(DEFAULT_POSITION), max_size=len(DEFAULT_POSITION)
    )
)
def test_predict_is_finite_at_search_space_corners(offsets):
    assert np.isfinite(predict_member(*VIEW, DEFAULT_POSITION + offsets)).all()


@given(size=st.integers(1, 12), step_count=st.integers(12, 100), shift=st.floats(-5, 5))
def test_upsample_forecast_keeps_detail_and_takes_level(size, step_count, shift):
    downsampler, reference = (
        Downsampler(size, 24, step_count // size),
        np.random.default_rng(step_count).normal(size=step_count),
    )
    points = downsampler.downsample_values(reference)
    assert (len(points), points[0]) == (downsampler.horizon_length, pytest.approx(reference[:size].mean()))
    np.testing.assert_allclose(
        downsampler.upsample_forecast(points + shift, reference), reference + shift, atol=1e-9
    )
