"""Scaling, outliers, options and the models built from them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import median_abs_deviation
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from swarmcast.errors import LimitError, SettingsError
from swarmcast.job import Job
from swarmcast.learner_options import OPTIONS_BY_MODEL, LearnerOptions
from swarmcast.learners.backprop import WeightFitness
from swarmcast.learners.network import Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective
from swarmcast.learners.training import train_network
from swarmcast.models.archive import deserialize_model, serialize_model
from swarmcast.models.classic.regression import Regression, fit_regression
from swarmcast.preprocessing.outliers import replace_outliers
from swarmcast.preprocessing.scaling import Scaler

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (160, 2))
DATASET = RegressionDataset(X, np.sin(4 * X[:, :1]) * X[:, 1:] + 0.05 * RNG.normal(size=(160, 1)))
TRAINING_SET, VALIDATION_SET = DATASET[:120], DATASET[120:]
MODELS = [name for name in OPTIONS_BY_MODEL if name != "auto"]
SCALINGS = ["0..1", "-1..1", "zscore", "robust"]


def fit_model(model="bp", dataset=TRAINING_SET, **overrides):
    budget = {"iterations": 3} if "iterations" in OPTIONS_BY_MODEL[model] else {}
    options = LearnerOptions.parse({"model": model} | budget | overrides)
    return fit_regression(dataset, VALIDATION_SET, options, np.random.default_rng(options.seed))


def compute_validation_mse(regression):
    return np.mean((regression.predict(VALIDATION_SET.x) - VALIDATION_SET.y) ** 2)


def test_scaler_matches_other_libraries():
    expected = [
        MinMaxScaler().fit_transform(X),
        MinMaxScaler((-1, 1)).fit_transform(X),
        StandardScaler().fit_transform(X),
        (X - np.median(X, axis=0)) / median_abs_deviation(X, scale="normal"),
    ]
    for method, expected_values in zip(SCALINGS, expected, strict=True):
        assert Scaler.fit(X, method).encode(X) == pytest.approx(expected_values, abs=1e-5)


@settings(max_examples=50)
@given(arrays(float, (6, 2), elements=st.integers(-(10**9), 10**9)), st.sampled_from(SCALINGS))
def test_scaler_decode_inverts_encode(rows, method):
    scaler = Scaler.fit(rows, method)
    assert scaler.decode(scaler.encode(rows)) == pytest.approx(rows, abs=1e-5)


@pytest.mark.parametrize("rule", ["sigma", "fences", "forest"])
def test_replace_outliers_caps_or_replaces_and_keeps_indicators(rule):
    rows = np.column_stack([np.append(np.linspace(0, 1, 99), 50), np.eye(100)[0]])
    limit = {"sigma": rows[:, 0].mean() + 3 * rows[:, 0].std(), "fences": 1.5 * 99 / 98, "forest": 1}[rule]
    capped, replaced = replace_outliers(rows, rule), replace_outliers(rows, rule, 0.5)
    assert capped[-1, 0] == pytest.approx(limit)
    assert replaced[-1, 0] == np.median(rows[:, 0])
    assert np.array_equal(capped[:-1], rows[:-1])
    assert rows[-1, 0] == 50


def test_fit_regression_caps_outliers_only_when_requested():
    spiked = RegressionDataset(TRAINING_SET.x, np.vstack([[1000], TRAINING_SET.y[1:]]))
    assert fit_model("linear", spiked).predict(TRAINING_SET.x).mean() == pytest.approx(spiked.y.mean())
    assert compute_validation_mse(
        fit_model("linear", spiked, outliers="fences")
    ) < 1.1 * compute_validation_mse(fit_model("linear"))


@pytest.mark.parametrize("model", MODELS)
def test_fit_regression_is_deterministic_and_survives_serialization(model):
    before = TRAINING_SET.x.copy(), TRAINING_SET.y.copy()
    first, second = fit_model(model), fit_model(model)
    loaded = Regression.from_model(deserialize_model(serialize_model(second.to_model())))
    assert np.array_equal(first.predict(VALIDATION_SET.x), loaded.predict(VALIDATION_SET.x))
    assert np.array_equal(before[0], TRAINING_SET.x)
    assert np.array_equal(before[1], TRAINING_SET.y)


@pytest.mark.parametrize("model", ["pso-bp", "degwo-bp", "ipso-bp", "pso-lssvm"])
def test_fit_regression_combines_any_optimizer_with_any_learner(model):
    results = [
        fit_model(model, optimizer=name, population=5).metadata
        for name in ("pso", "gwo", "de", "degwo", "random", "none")
    ]
    assert [metadata["evaluations"] for metadata in results] == [20, 20, 20, 35, 20, 1]
    assert len({tuple(metadata["convergence"]["mean"]) for metadata in results}) == 6
    assert all(metadata["fitness"] <= results[-1]["fitness"] for metadata in results)


def test_fit_network_trains_from_best_swarm_weights():
    regression = fit_model("pso-bp", epochs=0)
    assert np.abs(regression.members[0].weights).max() <= 1
    assert regression.metadata["learning"]["training"] == pytest.approx(
        [regression.metadata["fitness"]], rel=1e-5
    )


def test_weight_fitness_is_mae_after_two_lm_steps():
    network, options = Network((2, 4, 1)), LearnerOptions(trainer="lm", epochs=2)
    initial_weights = RNG.uniform(-1, 1, network.weight_count)
    trained_weights = train_network(
        network, initial_weights, TRAINING_SET, VALIDATION_SET[:0], options, RNG
    ).weights
    expected = np.abs(
        TrainingObjective.from_dataset(network, TRAINING_SET).compute_errors(trained_weights)
    ).mean()
    assert WeightFitness(network, TRAINING_SET, VALIDATION_SET, options, lm_steps=2)(
        initial_weights[None]
    ) == pytest.approx([expected])


def test_degwo_bp_defaults_to_two_fitness_steps():
    assert fit_model("degwo-bp").metadata == fit_model("degwo-bp", fitness_steps=2).metadata
    assert fit_model("degwo-bp", fitness_steps=0).metadata == fit_model("pso-bp", optimizer="degwo").metadata


def test_weight_fitness_adds_validation_and_l2_terms():
    network, weights = Network((2, 4, 1)), RNG.uniform(-1, 1, 17)
    fitness = WeightFitness(
        network, TRAINING_SET, VALIDATION_SET, LearnerOptions(fitness_validation=2, fitness_l2=3)
    )
    training_mse, validation_mse = (
        TrainingObjective.from_dataset(network, rows).compute_mse(weights)
        for rows in (TRAINING_SET, VALIDATION_SET)
    )
    assert fitness(weights[None]) == pytest.approx(
        [training_mse + 2 * validation_mse + 3 * np.mean(weights**2)], rel=1e-5
    )


def test_ipso_bp_learns_without_gradients(monkeypatch):
    monkeypatch.delattr("swarmcast.learners.network.ForwardPass._backpropagate")
    assert compute_validation_mse(fit_model("ipso-bp", iterations=1000)) < 0.8 * compute_validation_mse(
        fit_model("linear")
    )


@pytest.mark.parametrize("hidden", ["20", "8,6"])
def test_ipso_bp_prunes_hidden_units(hidden):
    regression = fit_model("ipso-bp", hidden=hidden, topology=True, iterations=100)
    units, scaled = sum(regression.metadata["hidden"]), regression.scale_dataset(TRAINING_SET)
    assert units < sum(map(int, hidden.split(",")))
    mse = np.mean((regression.members[0].predict(scaled.x) - scaled.y) ** 2)
    assert regression.metadata["fitness"] == pytest.approx(mse * 1.002**units, rel=1e-4)


def test_fit_network_selects_hidden_size_on_validation_set(monkeypatch):
    monkeypatch.setattr("swarmcast.learners.backprop.CANDIDATE_HIDDEN_SIZES", (1, 10, 2))
    assert fit_model("pso-bp", hidden="search").metadata["hidden"] == [10]


@pytest.mark.parametrize("weighted", [False, True])
def test_regression_averages_runs_equally_or_by_validation_error(weighted):
    regression = fit_model(runs=3, epochs=3, weighted=weighted)
    predictions = [
        regression.output_scaler.decode(member.predict(regression.input_scaler.encode(VALIDATION_SET.x)))
        for member in regression.members
    ]
    weights = [
        1 / np.mean((prediction - VALIDATION_SET.y) ** 2) if weighted else 1 for prediction in predictions
    ]
    assert not np.allclose(predictions[0], predictions[1])
    assert regression.predict(VALIDATION_SET.x) == pytest.approx(
        np.average(predictions, axis=0, weights=weights)
    )


def test_fit_network_rejects_oversized_swarm():
    with pytest.raises(LimitError, match="--model bp"):
        fit_model("pso-bp", hidden="1000,1000")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "auto", "hidden": 5}, "model auto cannot use hidden"),
        ({"model": "bp", "optimizer": "gwo"}, "model bp cannot use optimizer"),
        ({"model": "ipso-bp", "trainer": "lm"}, "model ipso-bp cannot use trainer"),
        ({"model": "degwo-bp", "c1": 2}, "optimizer degwo cannot use c1"),
        ({"model": "bp", "trainer": "lm", "dropout": 0.1}, "trainer lm cannot use dropout"),
        ({"model": "pso-lssvm", "degree": 2}, "kernel rbf cannot use degree"),
        ({"model": "pso-bp", "constriction": True, "speed_limit": 0.2}, "cannot use speed_limit"),
        ({"model": "bp", "outlier_quantile": 0.9}, "needs outliers"),
        ({"model": "bp", "hidden": "3,3,3"}, "hidden"),
    ],
)
def test_job_rejects_unsupported_option(options, message):
    with pytest.raises(SettingsError, match=message):
        Job.parse(options)


def test_parse_for_models_assigns_supported_options():
    bp_options, gwo_options = LearnerOptions.parse_for_models(
        ["bp", "pso-bp:gwo"], {"hidden": "7", "population": 8}
    )
    assert (bp_options.hidden, bp_options.population) == ((7,), None)
    assert (gwo_options.hidden, gwo_options.population, gwo_options.optimizer) == ((7,), 8, "gwo")
    with pytest.raises(SettingsError, match="cannot use kernel"):
        LearnerOptions.parse_for_models(["bp", "pso-bp"], {"kernel": "linear"})


def test_options_by_model_covers_every_option():
    options = LearnerOptions.model_fields.keys() - {"model", "seed"} | {"lookback"}  # a job option
    assert set().union(*OPTIONS_BY_MODEL.values()) == options
