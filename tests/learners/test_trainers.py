"""Each trainer, compared with a closed form, a manually computed step or another library."""

from itertools import islice

import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.linear_model import BayesianRidge, Ridge

from swarmcast.errors import LimitError, ModelError, SettingsError
from swarmcast.learner_options import TrainerOptions
from swarmcast.learners.first_order import FirstOrderTrainer
from swarmcast.learners.network import Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective
from swarmcast.learners.second_order import iterate_scg
from swarmcast.learners.training import select_trainer, train_network

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
LINEAR_DATA = RegressionDataset(X, X @ [[1.0], [-2.0], [0.5]] + 3 + RNG.normal(size=(120, 1)))
TANH_DATA = RegressionDataset(X, np.tanh(X @ [[1.0], [-1.0], [0.5]]) + 0.1 * RNG.normal(size=(120, 1)))
DESIGN, LINEAR_NETWORK = np.column_stack([X, np.ones(120)]), Network((3, 1))
LEAST_SQUARES = np.linalg.lstsq(DESIGN, LINEAR_DATA.y[:, 0])[0]


def run_trainer(network=LINEAR_NETWORK, training_set=LINEAR_DATA, validation_set=LINEAR_DATA[:0], **options):
    initial_weights = np.random.default_rng(1).uniform(-1, 1, network.weight_count)
    return train_network(
        network,
        initial_weights,
        training_set,
        validation_set,
        TrainerOptions.parse(options),
        np.random.default_rng(2),
    )


def compute_exact_gradient(weights):
    return 2 * DESIGN.T @ (DESIGN @ weights - LINEAR_DATA.y[:, 0]) / 120


@pytest.mark.parametrize(
    ("trainer", "options", "tolerance"),
    [
        ("gd", {"epochs": 2000}, 1e-6),
        ("lm", {}, 1e-6),
        ("scg", {}, 1e-6),
        ("adam", {"learning_rate": 0.1}, 0.03),
    ],
)
def test_train_network_reaches_least_squares_solution(trainer, options, tolerance):
    assert run_trainer(trainer=trainer, **options).weights == pytest.approx(LEAST_SQUARES, abs=tolerance)


@pytest.mark.parametrize("trainer", ["gd", "lm", "scg"])
def test_train_network_with_l2_matches_ridge(trainer):
    ridge = Ridge(alpha=0.5 * 120, fit_intercept=False).fit(DESIGN, LINEAR_DATA.y[:, 0])
    assert run_trainer(trainer=trainer, l2=0.5).weights == pytest.approx(ridge.coef_, abs=1e-4)


def test_br_matches_bayesian_ridge():
    expected = BayesianRidge(fit_intercept=False, tol=1e-10).fit(DESIGN[:12], LINEAR_DATA.y[:12, 0]).coef_
    assert run_trainer(training_set=LINEAR_DATA[:12], trainer="br").weights == pytest.approx(
        expected, abs=1e-3
    )
    assert run_trainer(training_set=LINEAR_DATA[:12], trainer="lm").weights != pytest.approx(
        expected, abs=1e-2
    )


@pytest.mark.parametrize("trainer", ["lm", "scg"])
def test_train_network_reaches_minpack_minimum(trainer):
    def compute_residuals(w):
        return w[4] * np.tanh(DESIGN @ w[:4]) + w[5] - TANH_DATA.y[:, 0]

    minpack = least_squares(compute_residuals, np.full(6, 0.3), method="lm")
    result = run_trainer(Network((3, 1, 1)), TANH_DATA, trainer=trainer)
    assert result.training_mse[-1] == pytest.approx(2 * minpack.cost / 120, rel=1e-5)


def test_scg_solves_quadratic_in_weight_count_steps():
    *_, weights = islice(
        iterate_scg(TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA), np.zeros(4)), 4
    )
    assert weights == pytest.approx(LEAST_SQUARES, abs=1e-4)


def test_gd_defaults_to_500_epochs_at_rate_0_01():
    weights = np.random.default_rng(1).uniform(-1, 1, 4)
    for _ in range(500):
        weights = weights - 0.01 * compute_exact_gradient(weights)
    assert run_trainer(trainer="gd").weights == pytest.approx(weights)


def test_gdx_reaches_least_squares_loss():
    min_mse = TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA).compute_mse(LEAST_SQUARES)
    assert min(run_trainer(trainer="gdx").training_mse) == pytest.approx(min_mse, rel=1e-4)


def test_gdx_applies_momentum_and_increases_rate():
    first, second = islice(
        FirstOrderTrainer(RNG, 2).iterate_gdx(
            TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA), np.zeros(4)
        ),
        2,
    )
    assert first == pytest.approx(-0.1 * 0.01 * compute_exact_gradient(np.zeros(4)))
    assert second - first == pytest.approx(0.9 * first - 0.1 * 0.0105 * compute_exact_gradient(first))


def test_gdx_reverts_step_that_increases_loss():
    # The loss along the gradient is a parabola, which returns to its initial value at `neutral_step`.
    gradient = compute_exact_gradient(np.zeros(4))
    neutral_step = gradient @ gradient / np.mean((DESIGN @ gradient) ** 2)
    rate = 1.2 * neutral_step / 0.1  # the first step overshoots; 0.7 times that step does not
    first, second = islice(
        FirstOrderTrainer(RNG, 2, learning_rate=rate).iterate_gdx(
            TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA), np.zeros(4)
        ),
        2,
    )
    assert not first.any()
    assert second == pytest.approx(-0.1 * rate * 0.7 * gradient)


def test_adam_first_step_is_decay_plus_signed_rate():
    first = next(
        FirstOrderTrainer(RNG, 5, batch_size=120).iterate_adam(
            TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA), np.full(4, 9.0)
        )
    )
    assert first == pytest.approx(
        9 * (1 - 0.01 * 0.01) - 0.01 * np.sign(compute_exact_gradient(np.full(4, 9.0)))
    )


def test_compute_gradient_clipping_preserves_direction():
    gradient = FirstOrderTrainer(RNG, 1, clip=0.1).compute_gradient(
        TrainingObjective.from_dataset(LINEAR_NETWORK, LINEAR_DATA), np.zeros(4)
    )
    assert gradient == pytest.approx(
        0.1 * compute_exact_gradient(np.zeros(4)) / np.linalg.norm(compute_exact_gradient(np.zeros(4)))
    )


def test_input_noise_acts_as_ridge_penalty():
    expected = Ridge(alpha=120).fit(X, LINEAR_DATA.y[:, 0]).coef_
    assert run_trainer(trainer="gd", input_noise=1).weights[:3] == pytest.approx(expected, abs=0.05)


def test_dropout_adds_mask_variance():
    # For y = v (w x) with x = 1 and target 0, the mean gradient in v is 2 v w^2 / (1 - dropout).
    objective = TrainingObjective.from_dataset(
        Network((1, 1, 1), "linear"), RegressionDataset(np.ones((50_000, 1)), np.zeros((50_000, 1)))
    )
    gradient = FirstOrderTrainer(RNG, 1, dropout=0.75).compute_gradient(objective, np.array([1.0, 0, 1, 0]))
    assert gradient[2] == pytest.approx(8, rel=0.03)


def test_early_stopping_restores_best_weights():
    network, validation_set = Network((3, 20, 1)), TANH_DATA[60:]
    result = run_trainer(network, TANH_DATA[:60], validation_set, patience=3, training_goal=0)
    assert np.argmin(result.validation_mse) == len(result.validation_mse) - 4
    assert TrainingObjective.from_dataset(network, validation_set).compute_mse(result.weights) == min(
        result.validation_mse
    )


def test_train_network_stops_at_goal():
    losses = run_trainer(Network((3, 20, 1)), TANH_DATA[:20]).training_mse
    assert losses[-1] <= 1e-5 < losses[-2]


def test_train_network_raises_on_divergence():
    with pytest.raises(ModelError, match="lower learning_rate"):
        run_trainer(trainer="gd", learning_rate=100)


@pytest.mark.parametrize(
    ("sizes", "row_count", "options", "expected"),
    [
        ((5, 10, 1), 1000, {}, "lm"),
        ((100, 10, 1), 1000, {}, "adam"),
        ((5, 10, 1), 2_000_000, {}, "adam"),
        ((5, 10, 1), 1000, {"dropout": 0.1}, "adam"),
        ((5, 10, 1), 1000, {"momentum": 0.5}, "gdx"),
    ],
)
def test_select_trainer_depends_on_size_and_options(sizes, row_count, options, expected):
    assert select_trainer(Network(sizes), row_count, TrainerOptions.parse(options)) == expected


def test_select_trainer_rejects_incompatible_options():
    with pytest.raises(SettingsError, match="cannot use momentum"):
        run_trainer(momentum=0.5, batch_size=8)


@pytest.mark.parametrize(("sizes", "row_count"), [((100, 20, 1), 50), ((5, 10, 2), 500_001)])
def test_select_trainer_rejects_lm_above_limits(sizes, row_count):
    with pytest.raises(LimitError, match="--trainer adam"):
        select_trainer(Network(sizes), row_count, TrainerOptions(trainer="lm"))
