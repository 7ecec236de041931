"""The contract of every registered forecaster."""

import json
from copy import deepcopy
from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.registry import FORECASTERS, create_forecaster
from swarmcast.spans import DAY

# Six steps a day keep the networks budget_options.
FRAME = simulate_load(days=75, step="4h")
ORIGIN = parse_utc_seconds("2024-03-10")


def create_rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module", params=FORECASTERS)
def fitted(request):
    budget_options = (
        {"population": 4, "iterations": 2} if "pso" in request.param or "gwo" in request.param else {}
    )
    history = build_history(FRAME, target="load", future="temperature", model=request.param, **budget_options)
    forecaster, today, tomorrow = (
        create_forecaster(history.job),
        *map(history.build_view, (ORIGIN, ORIGIN + DAY)),
    )
    original_views = deepcopy((today, tomorrow))
    model = forecaster.optimize(today, create_rng())
    stored = serialize_model(model)
    tuned = forecaster.finetune(model, tomorrow, create_rng())
    prediction = forecaster.predict(tuned, tomorrow)
    return SimpleNamespace(**locals(), job=history.job)


def assert_predictions_close(prediction, expected):
    """Compare up to rounding, because a forecaster may extend rows that it has cached."""
    np.testing.assert_allclose(np.column_stack(astuple(prediction)), np.column_stack(astuple(expected)), 1e-6)


def test_predict_returns_complete_finite_sorted_quantiles(fitted):
    point, quantiles = astuple(fitted.prediction)
    assert (point.shape, quantiles.shape) == ((6,), (6, 9))
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert (quantiles[:, -1] > quantiles[:, 0]).all()


def test_predict_returns_target_units(fitted):
    actual = fitted.history.get_actuals(fitted.tomorrow.times)
    assert np.abs(fitted.prediction.point - actual).mean() < 2 * FRAME["load"].std()


def test_optimize_is_deterministic_for_seed(fitted):
    assert (
        serialize_model(create_forecaster(fitted.job).optimize(fitted.today, create_rng())) == fitted.stored
    )


def test_loaded_model_predicts_and_finetunes_identically(fitted):
    loaded = deserialize_model(serialize_model(fitted.tuned))
    assert_predictions_close(
        create_forecaster(fitted.job).predict(loaded, fitted.tomorrow), fitted.prediction
    )
    tuned = create_forecaster(fitted.job).finetune(
        deserialize_model(fitted.stored), fitted.tomorrow, create_rng()
    )
    assert_predictions_close(create_forecaster(fitted.job).predict(tuned, fitted.tomorrow), fitted.prediction)


@pytest.mark.parametrize("fitted", ["auto"], indirect=True)
def test_finetune_without_new_data_changes_nothing(fitted):
    forecaster = create_forecaster(fitted.job)
    tuned = forecaster.finetune(deserialize_model(fitted.stored), fitted.today, create_rng())
    assert_predictions_close(
        forecaster.predict(tuned, fitted.today), fitted.forecaster.predict(fitted.model, fitted.today)
    )


def test_predict_is_independent_of_previous_calls(fitted):
    expected = create_forecaster(fitted.job).predict(fitted.model, fitted.today)
    assert_predictions_close(fitted.forecaster.predict(fitted.model, fitted.today), expected)


def test_forecaster_does_not_mutate_views_or_models(fitted):
    for view, before in zip((fitted.today, fitted.tomorrow), fitted.original_views, strict=True):
        np.testing.assert_equal(astuple(view), astuple(before))
    assert serialize_model(fitted.model) == fitted.stored


def test_model_facts_are_strict_json(fitted):
    assert json.loads(json.dumps(fitted.tuned.metadata, allow_nan=False)) == fitted.tuned.metadata
