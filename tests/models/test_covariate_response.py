"""The response to covariates that a new meter borrows from its panel."""

from dataclasses import replace

import numpy as np
import pytest
from support.simulated import build_history, simulate_load

from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.auto import AutoForecaster
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.covariate_response import CovariateResponse

LEVELS = (0.1, 0.9)


def build_view(frame, **options):
    """Return the job, the view of the last day and its actuals."""
    history = build_history(frame, **{"target": "load", "future": "temperature"} | options)
    view = history.build_view(history.end - 86400)
    return history.job, view, history.get_actuals(view.times)


def simulate_meter(days, seed, scale=1.0, heating=1.0):
    frame = simulate_load(days, seed=seed)
    load = frame["load"] + (heating - 1) * 2 * np.maximum(0, 14 - frame["temperature"])
    return frame.assign(load=scale * load)


PANEL_VIEWS = [build_view(simulate_meter(40, seed, 10.0**seed))[1] for seed in range(3)]


@pytest.mark.parametrize(
    ("scale", "heating", "max_mae"), [(1e-3, 1, 1.5), (1e4, 1, 1.5), (1, 0, 1.5), (1, 2, 2)]
)
def test_predict_effects_adapts_to_size_and_sensitivity_of_new_meter(scale, heating, max_mae):
    response, maes = CovariateResponse.fit_panel(PANEL_VIEWS), []
    for seed in range(10, 16):
        _, view, actuals = build_view(simulate_meter(8, seed, scale, heating))
        point = predict_baseline_ensemble(view, LEVELS, response.predict_effects(view)).point
        maes.append(np.abs(point - actuals).mean() / scale)
    assert np.mean(maes) < max_mae  # the noise alone gives seasonal naive an MAE of 1.13


def test_fit_panel_returns_none_without_varying_covariate():
    frame = simulate_meter(40, 0)
    assert CovariateResponse.fit_panel([build_view(frame, future=())[1]]) is None
    assert CovariateResponse.fit_panel([build_view(frame.assign(temperature=3.0))[1]]) is None


def test_optimize_lends_stored_response_to_new_meter():
    rng, maes = np.random.default_rng(0), []
    auto = AutoForecaster(build_view(simulate_meter(8, 0))[0])
    global_model = auto.fit_global_model(PANEL_VIEWS, rng)
    stored = replace(global_model, metadata={**global_model.metadata, "pooled": {"id": "0"}})
    for seed in range(10, 14):
        _, view, actuals = build_view(simulate_meter(8, seed))
        models = (auto.optimize(view, rng, None, each) for each in (stored, None))
        predictions = (auto.predict(deserialize_model(serialize_model(model)), view) for model in models)
        maes.append([np.abs(prediction.point - actuals).mean() for prediction in predictions])
    borrowed_mae, own_mae = np.mean(maes, axis=0)
    assert borrowed_mae < 0.5 * own_mae
