"""Trainer selection and the training loop, with its epoch limit, goal and early stopping."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.errors import LimitError, ModelError
from swarmcast.learner_options import (
    TrainerOptions,
    find_unsupported_options,
    get_explicit_options,
    reject_unsupported_options,
)
from swarmcast.learners import second_order
from swarmcast.learners.first_order import FirstOrderTrainer
from swarmcast.learners.network import Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective

MAX_SMALL_NETWORK_WEIGHTS = 500
MAX_LM_WEIGHTS, MAX_LM_RESIDUALS = 2_000, 1_000_000
DEFAULT_EPOCHS = {"gd": 500, "gdx": 1000, "lm": 1000, "br": 1000, "scg": 1000, "adam": 200}
EARLY_STOPPING_EPOCHS = {"gd": 100, "gdx": 100, "lm": 30, "br": 0, "scg": 100, "adam": 30}
DEFAULT_TRAINING_GOAL = 1e-5


@dataclass(frozen=True)
class TrainingResult:
    weights: Floats
    training_mse: list[float]  # initially and after each epoch
    validation_mse: list[float]  # the same, or empty without early stopping
    evaluations: int  # number of loss and derivative evaluations on all rows


def select_trainer(network: Network, row_count: int, options: TrainerOptions) -> str:
    """Return `options.trainer`, or the default for this size among trainers that support `options`."""
    residual_count = row_count * network.sizes[-1]
    is_small = network.weight_count <= MAX_SMALL_NETWORK_WEIGHTS and residual_count <= MAX_LM_RESIDUALS
    explicit_options = get_explicit_options(options, TrainerOptions)
    candidates = ("lm", "adam", "gdx") if is_small else ("adam", "gdx")
    default_trainer = min(
        candidates, key=lambda name: len(find_unsupported_options("trainer", name, explicit_options))
    )
    trainer = options.trainer or default_trainer
    reject_unsupported_options(
        find_unsupported_options("trainer", trainer, explicit_options), f"the trainer {trainer}"
    )
    if trainer in ("lm", "br"):
        check_lm_limits(network, row_count, "use --trainer adam or scg")
    return trainer


def check_lm_limits(network: Network, row_count: int, suggestion: str) -> None:
    residual_count = row_count * network.sizes[-1]
    if network.weight_count > MAX_LM_WEIGHTS or residual_count > MAX_LM_RESIDUALS:
        raise LimitError(
            f"Levenberg-Marquardt supports up to {MAX_LM_WEIGHTS:,} weights and {MAX_LM_RESIDUALS:,} "
            f"rows times outputs, not {network.weight_count:,} and {residual_count:,}; {suggestion}"
        )


def train_network(
    network: Network,
    weights: Floats,
    training_set: RegressionDataset,
    validation_set: RegressionDataset,
    options: TrainerOptions,
    rng: np.random.Generator,
) -> TrainingResult:
    """Train from `weights`. With early stopping, the result has the weights of lowest validation MSE."""
    trainer = select_trainer(network, len(training_set), options)
    dtype = np.float32 if trainer == "adam" else np.float64
    objective, validation_objective = (
        TrainingObjective.from_dataset(network, dataset, options.l2 or 0, dtype)
        for dataset in (training_set, validation_set)
    )
    epochs = DEFAULT_EPOCHS[trainer] if options.epochs is None else options.epochs
    early_stopping_epochs = EARLY_STOPPING_EPOCHS[trainer] if options.patience is None else options.patience
    if not len(validation_set):
        early_stopping_epochs = 0
    goal = DEFAULT_TRAINING_GOAL if options.training_goal is None else options.training_goal
    best_weights = weights = weights.astype(dtype)
    iterates = _iterate_epochs(trainer, objective, weights, epochs, options, rng)
    training_mse, validation_mse, best_epoch = [], [], 0
    with np.errstate(over="ignore", invalid="ignore"):
        for epoch, epoch_weights in enumerate(chain([weights], islice(iterates, epochs))):
            training_mse.append(objective.compute_mse(epoch_weights))
            if not np.isfinite(training_mse[-1]):
                raise ModelError(f"{trainer} diverged in epoch {epoch}; lower learning_rate or set clip")
            if early_stopping_epochs:
                validation_mse.append(validation_objective.compute_mse(epoch_weights))
            if not early_stopping_epochs or validation_mse[-1] <= validation_mse[best_epoch]:
                best_weights, best_epoch = epoch_weights, epoch
            if training_mse[-1] <= goal or epoch - best_epoch >= early_stopping_epochs > 0:
                break
    return TrainingResult(best_weights, training_mse, validation_mse, objective.evaluations)


def _iterate_epochs(
    trainer: str,
    objective: TrainingObjective,
    weights: Floats,
    epochs: int,
    options: TrainerOptions,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    settings = get_explicit_options(options, TrainerOptions)
    first_order_settings = {
        name: settings[name] for name in find_unsupported_options("trainer", "lm", settings)
    }
    first_order = FirstOrderTrainer(rng, epochs, **first_order_settings)
    trainers: dict[str, Callable[[TrainingObjective, Floats], Iterator[Floats]]] = {
        "gd": first_order.iterate_gd,
        "gdx": first_order.iterate_gdx,
        "adam": first_order.iterate_adam,
        "lm": second_order.iterate_lm,
        "br": second_order.iterate_br,
        "scg": second_order.iterate_scg,
    }
    return trainers[trainer](objective, weights)
