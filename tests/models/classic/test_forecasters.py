"""The classic models as forecasters. The common contract is tested in tests/models/test_contract.py."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, parse_utc_seconds, simulate_load

import swarmcast
from swarmcast.errors import LimitError
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.features.windows import WindowFeatures
from swarmcast.learner_options import InputName
from swarmcast.learners.baselines import build_linear_model
from swarmcast.models.baselines import predict_seasonal_naive
from swarmcast.models.classic.regression import Regression
from swarmcast.models.classic.strategies import (
    CATEGORY_BY_GROUP,
    DifferencedStrategy,
    InputCategory,
    RecursiveStrategy,
    SeasonalCorrectionStrategy,
)
from swarmcast.models.registry import create_forecaster
from swarmcast.spans import DAY

FRAME = simulate_load(days=130, step="4h")
ORIGIN = parse_utc_seconds("2024-04-25")
SMALL_BUDGET = {"population": 6, "iterations": 5}
ALL_CATEGORIES = tuple(InputCategory)


def fit_forecaster(frame=FRAME, origin=ORIGIN, **options):
    history = build_history(frame, **{"target": "load", "future": "temperature"} | options)
    forecaster = create_forecaster(history.job)
    return history, forecaster, forecaster.optimize(history.build_view(origin), np.random.default_rng(0))


def get_members(model):
    return Regression.from_model(model).members


@pytest.mark.parametrize(
    "options",
    [
        {"model": "bp"},
        {"model": "pso-bp", **SMALL_BUDGET},
        {"model": "degwo-bp", **SMALL_BUDGET},
        {"model": "ipso-bp", "iterations": 100},
        {"model": "pso-lssvm", **SMALL_BUDGET},
        {"model": "linear"},
        {"model": "svr"},
        {"model": "bp", "strategy": "recursive"},
        {"model": "linear", "strategy": "recursive", "lookback": "2d"},
    ],
    ids=str,
)
def test_predict_beats_seasonal_naive(options):
    history, forecaster, model = fit_forecaster(**options)
    views = [history.build_view(ORIGIN + day * DAY) for day in range(14)]
    actual = np.array([history.get_actuals(view.times) for view in views])
    predicted = np.array([forecaster.predict(model, view).point for view in views])
    assert (
        np.abs(predicted - actual).mean()
        < 0.6 * np.abs([predict_seasonal_naive(view) for view in views] - actual).mean()
    )


@pytest.mark.parametrize(
    "options", [{"model": "pso-bp", **SMALL_BUDGET}, {"model": "ipso-bp", **SMALL_BUDGET}]
)
def test_finetune_continues_from_previous_weights_without_search(options):
    history, forecaster, model = fit_forecaster(**options)
    finetuned = forecaster.finetune(model, history.build_view(ORIGIN + DAY), np.random.default_rng(1))
    assert 0 < np.abs(get_members(finetuned)[0].weights - get_members(model)[0].weights).max() < 0.021
    assert finetuned.metadata["convergence"] == model.metadata["convergence"]
    assert forecaster.finetune(model, history.build_view(ORIGIN), np.random.default_rng(1)) is model


def test_finetune_refits_lssvm_with_tuned_parameters_and_records_error():
    history, forecaster, model = fit_forecaster(model="pso-lssvm", **SMALL_BUDGET)
    view = history.build_view(ORIGIN)
    finetuned = forecaster.finetune(model, history.build_view(ORIGIN + DAY), np.random.default_rng(1))
    (before,), (after,) = get_members(model), get_members(finetuned)
    assert (after.gamma, after.sigma2, len(after.support_vectors)) == (
        before.gamma,
        before.sigma2,
        len(before.support_vectors) + 1,
    )
    error = history.get_actuals(view.times) - forecaster.predict(model, view).point
    assert finetuned.arrays["errors"][-1] == pytest.approx(error, abs=1e-3)


def test_optimize_uses_adam_without_lm_steps_for_large_network():
    without_lm_steps = fit_forecaster(model="degwo-bp", fitness_steps=0, **SMALL_BUDGET)[2]
    assert fit_forecaster(model="degwo-bp", **SMALL_BUDGET)[2].metadata == without_lm_steps.metadata
    assert (without_lm_steps.metadata["trainer"], without_lm_steps.metadata["hidden"]) == ("adam", [10])
    with pytest.raises(LimitError, match="--trainer adam"):
        fit_forecaster(model="bp", trainer="lm", hidden=30)


@pytest.mark.parametrize(
    "options",
    [{"model": "linear"}, {"model": "linear", "strategy": "recursive"}, {"model": "ipso-bp", **SMALL_BUDGET}],
)
def test_predict_uses_weather_only_when_selected(options):
    def measure_temperature_effect(inputs):
        history, forecaster, model = fit_forecaster(inputs=inputs, **options)
        view = history.build_view(ORIGIN)
        colder = replace(view, future=view.future - 5)
        return np.abs(forecaster.predict(model, colder).point - forecaster.predict(model, view).point).max()

    assert (
        measure_temperature_effect("calendar,holidays,rolling") == 0 < measure_temperature_effect("weather")
    )


def test_input_categories_cover_feature_groups_and_option_values():
    view = build_history(FRAME, target="load").build_view(ORIGIN)
    groups = WindowFeatures(
        view, WindowScaler.from_view(view), np.array([view.history_length])
    ).build_feature_groups([])
    assert CATEGORY_BY_GROUP.keys() == groups.keys()
    assert set(InputCategory) == set(get_args(InputName))


def test_recursive_strategy_feeds_predictions_back():
    view = build_history(FRAME, target="load").build_view(ORIGIN)
    # 2 y[t-1] - y[t-2], in offsets from their mean, extrapolates a straight line.
    extrapolator = build_linear_model(np.array([[2.0], [-1.0]]), np.zeros(1))
    view = replace(view, target=np.arange(view.history_length, dtype=float))
    predicted = RecursiveStrategy((1, 2), ()).predict_horizons(
        extrapolator, view, np.array([50, view.history_length])
    )
    assert predicted == pytest.approx(np.array([[50], [view.history_length]]) + np.arange(6))


@pytest.mark.parametrize(
    "strategy", [SeasonalCorrectionStrategy(()), DifferencedStrategy((42,), ())], ids=["ipso-bp", "arima"]
)
def test_predict_horizons_with_zero_model_equals_seasonal_naive(strategy):
    view = build_history(FRAME, target="load", horizon="10d").build_view(ORIGIN)
    zero_model = build_linear_model(np.zeros((strategy.build_dataset(view, 5)[0].x.shape[1], 1)), np.zeros(1))
    assert strategy.predict_horizons(zero_model, view, np.array([view.history_length]))[0] == pytest.approx(
        predict_seasonal_naive(view)
    )


@pytest.mark.parametrize(
    "strategy",
    [SeasonalCorrectionStrategy(ALL_CATEGORIES), RecursiveStrategy((1, 6, 42), ALL_CATEGORIES)],
    ids=["correction", "recursive"],
)
def test_predict_horizons_ignores_values_after_start_index(strategy):
    view = build_history(FRAME, target="load", past="temperature", horizon="2d").build_view(ORIGIN)
    sum_model = build_linear_model(
        np.full((strategy.build_dataset(view, 5)[0].x.shape[1], 1), 0.01), np.zeros(1)
    )
    target, past = view.target.copy(), view.past.copy()
    target[300:], past[300:] = target[300:][::-1], 99
    changed = replace(view, target=target, past=past)
    assert np.array_equal(
        *(strategy.predict_horizons(sum_model, each_view, np.array([300])) for each_view in (view, changed))
    )


@pytest.mark.parametrize("options", [{"model": "linear"}, {"model": "pso-lssvm", **SMALL_BUDGET}])
def test_optimize_does_not_leak_overlapping_horizons(options):
    random_walk = FRAME.assign(load=1000 + np.random.default_rng(0).normal(size=len(FRAME)).cumsum())
    history, _, model = fit_forecaster(random_walk, every="4h", horizon="4d", **options)
    values = history.build_view(ORIGIN).target[-120:]
    assert (
        np.nanmean(np.abs(model.arrays["errors"][:, -1])) > 0.75 * np.abs(values[24:] - values[:-24]).mean()
    )


def test_optimize_caps_outliers_only_when_requested():
    def compute_errors(**overrides):
        history = build_history(
            FRAME, target="load", future="temperature", model="linear", strategy="recursive", **overrides
        )
        view = history.build_view(ORIGIN)
        # The spike is added to the view, since validation would exclude it from the observations.
        spiked = replace(view, target=np.where(np.arange(view.history_length) == 300, 5000, view.target))
        return create_forecaster(history.job).optimize(spiked, np.random.default_rng(0)).arrays["errors"]

    default_errors, capped_errors = compute_errors(), compute_errors(outliers="fences")
    assert np.nanmean(np.abs(capped_errors)) < 0.5 * np.nanmean(np.abs(default_errors))


@pytest.mark.parametrize(
    "model", ["bp", "pso-bp", "degwo-bp", "ipso-bp", "pso-lssvm", "linear", "svr", "arima"]
)
def test_predict_handles_28_monthly_rows_of_9_columns(model):
    rng, months = np.random.default_rng(0), pd.date_range("2021-01-01", periods=28, freq="MS")
    values = 100 + 10 * np.sin(np.arange(28) * np.pi / 6)[:, None] + rng.normal(size=(28, 9))
    frame = pd.DataFrame(values, columns=list("abcdefghy")).assign(time=months)
    history = build_history(
        frame.assign(time=months.tz_localize("UTC")),
        target="y",
        past=list("abcdefgh"),
        model=model,
        **SMALL_BUDGET if "-" in model else {},
    )
    forecaster, view = create_forecaster(history.job), history.build_view(history.end)
    fitted_models = [forecaster.optimize(view, rng) for _ in range(3)]
    assert not any("too little history" in model.metadata.get("note", "") for model in fitted_models)
    # After 5 iterations the weights of ipso-bp are nearly random, so the median of 3 fits is tested.
    points = np.median([forecaster.predict(model, view).point for model in fitted_models], axis=0)
    assert points == pytest.approx(np.full(12, 100), abs=16)


@pytest.mark.parametrize(("model", "days"), [("bp", 1), ("ipso-bp", 1), ("ipso-bp", 8), ("arima", 8)])
def test_optimize_returns_baseline_with_note_for_short_history(model, days):
    history, forecaster, fitted_model = fit_forecaster(
        origin=parse_utc_seconds("2024-01-01") + days * DAY, model=model
    )
    assert "too little history" in fitted_model.metadata["note"]
    updated_model = forecaster.finetune(
        fitted_model, history.build_view(parse_utc_seconds("2024-01-20")), np.random.default_rng(0)
    )
    assert "too little history" not in updated_model.metadata.get("note", "")


@pytest.mark.parametrize("model", ["bp", "pso-lssvm", "linear", "arima"])
def test_forecast_of_constant_series_is_constant(model):
    rows = swarmcast.forecast(
        FRAME[["time"]].assign(load=-7.0), model=model, **SMALL_BUDGET if "-" in model else {}
    )
    assert rows["forecast"].tolist() == pytest.approx([-7] * 6)
