"""The global model of a panel."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

from swarmcast.features.asinh_transform import AsinhTransform
from swarmcast.features.datasets import WindowCache
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.auto.panel import PanelNetworks

FAST_OPTIONS = {"target": "load", "population": 6, "iterations": 3}


def build_panel(frames, **options):
    """Return the job, and each series' view and actuals at its last origin."""
    histories = [build_history(frame, **FAST_OPTIONS | options) for frame in frames]
    views = [history.build_view(history.end - 86400) for history in histories]
    actuals = [history.get_actuals(view.times) for history, view in zip(histories, views, strict=True)]
    return histories[0].job, views, np.array(actuals)


def fit_and_predict(job, views, global_model):
    rng = np.random.default_rng(0)
    models = [AutoForecaster(job).optimize(view, rng, None, global_model) for view in views]
    return models, [
        AutoForecaster(job).predict(model, view) for model, view in zip(models, views, strict=True)
    ]


@pytest.mark.parametrize("future", ["temperature", ()])
def test_global_model_improves_short_series_and_keeps_coverage(future):
    frames = [simulate_load(27, seed=seed) for seed in range(10)]
    job, views, _ = build_panel([frame[: 22 * 24] for frame in frames], future=future)
    models, _ = fit_and_predict(
        job, views, AutoForecaster(job).fit_global_model(views, np.random.default_rng(0))
    )
    local_models, _ = fit_and_predict(job, views, None)
    errors, is_covered = [], []
    for day_count in range(22, 28):  # a series' errors within one day are nearly a single sample
        _, views, actuals = build_panel([frame[: day_count * 24] for frame in frames], future=future)
        for model, local_model, view, actual in zip(models, local_models, views, actuals, strict=True):
            prediction, local = (AutoForecaster(job).predict(each, view) for each in (model, local_model))
            errors.append([abs(prediction.point - actual).mean(), abs(local.point - actual).mean()])
            is_covered.append(
                (prediction.quantiles[:, 0] <= actual) & (actual <= prediction.quantiles[:, -1])
            )
    mae, local_mae = np.mean(errors, axis=0)
    assert mae < local_mae
    assert 0.65 < np.mean(is_covered) < 0.95
    assert ("similar-day networks" in models[0].metadata["members"]) == (not future)


def test_global_model_handles_edge_case_series_at_15_minute_step():
    frame = simulate_load(23, "15min", noise=3)
    load = frame["load"]
    loads = [load * 1e9, load - 1e4, load - 100, np.maximum(load - 110, 0), load.mask(frame.index % 90 < 9)]
    job, views, actuals = build_panel([frame.assign(load=values) for values in loads])
    _, predictions = fit_and_predict(
        job, views, AutoForecaster(job).fit_global_model(views, np.random.default_rng(0))
    )
    for view, prediction, actual in zip(views, predictions, actuals, strict=True):
        assert np.nanmean(abs(prediction.point - actual)) < 0.8 * view.target.std()
        assert (np.diff(prediction.quantiles) >= 0).all()


def test_fit_panel_detects_overfitting_on_holdout():
    noise = np.random.default_rng(0).normal(size=(2, 25 * 24))
    job, views, _ = build_panel(
        [simulate_load(25).assign(load=values) for values in noise], future="temperature"
    )
    plan = SamplingPlan.from_job(job, views[0].window_spec)
    networks = PanelNetworks.fit_panel(views, plan, ["temperature"], np.random.default_rng(0))
    networks = replace(networks, day_count=10_000)
    assert not networks.is_calibrated
    assert (
        networks.compute_prior_weights(18)["panel networks"]
        < 0.7 * replace(networks, interval_scale_factor=1).compute_prior_weights(18)["panel networks"]
    )


@pytest.fixture(scope="module")
def large_panel():
    """A large panel's job, the views and actuals of its series of 12 days, and its global model."""
    frames = [simulate_load(days, seed=seed) for seed, days in enumerate([13] * 6 + [70] * 10)]
    job, views, actuals = build_panel(frames, future="temperature")
    return job, views[:6], actuals[:6], AutoForecaster(job).fit_global_model(views, np.random.default_rng(0))


def test_optimize_uses_large_panel_for_short_history(large_panel):
    job, views, actuals, global_model = large_panel
    models, predictions = fit_and_predict(job, views, global_model)
    assert not any("note" in model.metadata for model in models)
    baseline_models, local_predictions = fit_and_predict(job, views, None)
    assert all("too little history" in model.metadata["note"] for model in baseline_models)
    errors = [
        abs([result.point for result in run] - actuals).mean() for run in (predictions, local_predictions)
    ]
    assert errors[0] < errors[1]
    low, high = np.array([result.quantiles[:, [0, -1]] for result in predictions]).transpose(2, 0, 1)
    assert 0.7 < ((low <= actuals) & (actuals <= high)).mean() < 0.97


def test_optimize_returns_baseline_model_for_newly_connected_meter(large_panel):
    job, views, actuals, global_model = large_panel
    view = replace(views[0], target=views[0].target * (np.arange(views[0].history_length)[::-1] < 48))
    (model,), (prediction,) = fit_and_predict(job, [view], global_model)
    assert "too little history" in model.metadata["note"]
    assert abs(prediction.point - actuals[0]).mean() < actuals[0].mean() / 3


def test_predict_ignores_feature_that_was_constant_in_training():
    job, views, _ = build_panel([simulate_load(12, seed=seed) for seed in range(2)], future="temperature")
    networks = PanelNetworks.fit_panel(
        views, SamplingPlan.from_job(job, views[0].window_spec), ["x"], np.random.default_rng(0)
    )
    scaler = WindowScaler.from_view(views[0])
    predictions = [
        networks.predict(WindowCache(units, ["x"]).build_latest_window(views[0]))
        for units in (scaler, replace(scaler, has_yearly_features=True))
    ]
    np.testing.assert_array_equal(*predictions)


VIEW = build_panel([simulate_load(9)])[1][0]


@given(st.lists(st.floats(-1e12, 1e12, allow_subnormal=False), min_size=1, max_size=20), st.booleans())
def test_invert_values_restores_target(values, positive):
    target = abs(np.array(values)) if positive else np.array(values)
    transform = AsinhTransform(replace(VIEW, target=target))
    np.testing.assert_allclose(
        transform.invert_values(transform.transformed_view.target), target, rtol=1e-9, atol=1e-200
    )
