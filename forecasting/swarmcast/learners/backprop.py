"""The four network models: random or swarm-optimized initial weights, optionally refined by a trainer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.errors import LimitError
from swarmcast.learner_options import LearnerOptions, TrainerOptions
from swarmcast.learners.fit_result import FitResult, require_validation, run_swarm
from swarmcast.learners.network import FittedNetwork, Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective
from swarmcast.learners.second_order import iterate_lm
from swarmcast.learners.training import (
    MAX_SMALL_NETWORK_WEIGHTS,
    check_lm_limits,
    select_trainer,
    train_network,
)
from swarmcast.swarm.search import DEFAULT_POPULATION, minimize

DEFAULT_HIDDEN_SIZES = (10,)
CANDIDATE_HIDDEN_SIZES = (5, 10, 15, 20, 30)
DEFAULT_SEARCH_ROWS = 2000
DEFAULT_LM_SEARCH_ROWS = 400  # when the fitness includes Levenberg-Marquardt steps
DEGWO_LM_STEPS = 2  # default of `fitness_steps` for a small degwo-bp network
MAX_SWARM_ENTRIES = 20_000_000  # population size times weight count
IPSO_DEFAULTS = {"iterations": 1000, "varying_factors": True}
IPSO_RANGE_FACTOR = 2  # the bounds must contain the final weights, not only the initial ones
FINETUNE_ROWS, FINETUNE_LEARNING_RATE = 224, 3e-4
IPSO_FINETUNE_RADIUS = 0.02  # maximum change of a weight in one fine-tune
IPSO_ITERATIONS_PER_PASS = 5
HIDDEN_UNIT_PENALTY = 0.002  # relative MSE reduction that a unit needs to remain in a searched topology


def fit_network(
    training_set: RegressionDataset,
    validation_set: RegressionDataset,
    options: LearnerOptions,
    rng: np.random.Generator,
) -> FitResult:
    """Fit `bp`, `pso-bp`, `degwo-bp` or `ipso-bp` on scaled data."""
    hidden = (
        _select_hidden_size(training_set, validation_set, options, rng)
        if options.hidden == ()
        else options.hidden or DEFAULT_HIDDEN_SIZES
    )
    network = Network(
        (training_set.x.shape[1], *hidden, training_set.y.shape[1]), options.activation or "tanh"
    )
    # With hundreds of inputs, weights of magnitude 1 would saturate every unit.
    weight_range = 1 if network.weight_count <= MAX_SMALL_NETWORK_WEIGHTS else network.sizes[0] ** -0.5
    weight_range = options.weight_range or (
        IPSO_RANGE_FACTOR * weight_range if options.model == "ipso-bp" else weight_range
    )
    weights: Floats = rng.uniform(-weight_range, weight_range, network.weight_count)
    weight_search = _WeightSearch(network, weight_range, training_set, validation_set, options, rng)
    if options.model == "ipso-bp":
        return weight_search.fit_without_trainer(weights)
    metadata: dict[str, Any] = {
        "hidden": list(hidden),
        "trainer": select_trainer(network, len(training_set), options),
    }
    if options.model != "bp":
        weights, search_metadata = weight_search.search_initial_weights(weights)
        metadata |= search_metadata
    training_result = train_network(network, weights, training_set, validation_set, options, rng)
    metadata["epochs"] = len(training_result.training_mse) - 1
    metadata["trainer_evaluations"] = training_result.evaluations
    metadata["learning"] = {"training": training_result.training_mse}
    if training_result.validation_mse:
        metadata["learning"]["validation"] = training_result.validation_mse
    return FitResult(FittedNetwork(network.sizes, network.activation, training_result.weights), metadata)


def finetune_network(
    fitted: FittedNetwork,
    training_set: RegressionDataset,
    options: LearnerOptions,
    rng: np.random.Generator,
    pass_count: int,
) -> FittedNetwork:
    """Update the weights of `fitted` with small steps on the latest rows and a random sample of all rows.

    Uses AdamW regardless of the original trainer, since training to convergence every day would overfit.
    `ipso-bp` remains gradient-free and searches within `IPSO_FINETUNE_RADIUS` of its weights.
    """
    network, weights = fitted.network, fitted.weights
    if options.model == "ipso-bp":
        objective = TrainingObjective.from_dataset(
            network, training_set.sample(options.search_rows or DEFAULT_SEARCH_ROWS, rng), dtype=np.float32
        )
        bounds = weights[:, None] + [-IPSO_FINETUNE_RADIUS, IPSO_FINETUNE_RADIUS]
        result = minimize(
            objective.compute_population_mse,
            bounds,
            seed=rng,
            batched=True,
            start=weights,
            iterations=IPSO_ITERATIONS_PER_PASS * pass_count,
        )
        return replace(fitted, weights=result.x)
    regularization = {name: getattr(options, name) for name in ("l2", "dropout", "input_noise", "clip")}
    finetune_options = TrainerOptions(
        trainer="adam", epochs=1, learning_rate=FINETUNE_LEARNING_RATE, training_goal=0, **regularization
    )
    for _ in range(pass_count):
        latest_indices = np.arange(len(training_set))[-max(FINETUNE_ROWS // 8, len(training_set) // 40) :]
        row_indices = np.append(
            latest_indices, rng.permutation(len(training_set))[: max(FINETUNE_ROWS, len(training_set) // 5)]
        )
        weights = train_network(
            network, weights, training_set[row_indices], training_set[:0], finetune_options, rng
        ).weights
    return replace(fitted, weights=weights)


def _select_hidden_size(
    training_set: RegressionDataset,
    validation_set: RegressionDataset,
    options: LearnerOptions,
    rng: np.random.Generator,
) -> tuple[int, ...]:
    """Return the size with the lowest validation MSE. With a trainer, the trials skip the swarm."""
    model = options.model if options.model == "ipso-bp" else "bp"

    def compute_validation_mse(unit_count: int) -> float:
        trial_options = options.model_copy(update={"model": model, "hidden": (unit_count,)})
        return fit_network(training_set, validation_set, trial_options, rng).compute_validation_mse(
            validation_set, "hidden=search"
        )

    return (min(CANDIDATE_HIDDEN_SIZES, key=compute_validation_mse),)


@dataclass(frozen=True)
class _WeightSearch:
    """A swarm search over all weights within +/- `weight_range`. Member 0 is the random initialization."""

    network: Network
    weight_range: float
    training_set: RegressionDataset
    validation_set: RegressionDataset
    options: LearnerOptions
    rng: np.random.Generator

    def search_initial_weights(self, initial_weights: Floats) -> tuple[Floats, dict[str, Any]]:
        """Return initial weights for a trainer, and the metadata of the search."""
        lm_steps = self.options.fitness_steps
        if lm_steps is None:
            is_small = self.network.weight_count <= MAX_SMALL_NETWORK_WEIGHTS
            lm_steps = DEGWO_LM_STEPS if self.options.model == "degwo-bp" and is_small else 0
        fitness = self._build_fitness(lm_steps)
        best_position, metadata = self._run_search(fitness, initial_weights, {})
        return fitness.apply_lm_steps(best_position), metadata

    def fit_without_trainer(self, initial_weights: Floats) -> FitResult:
        """Fit by swarm only. With `topology`, a particle has a gate per hidden unit, inactive if negative."""
        fitness, network = self._build_fitness(0), self.network

        def compute_gated_fitness(particles: Floats) -> Floats:
            weights, unit_masks = particles[:, : network.weight_count].copy(), self._get_unit_masks(particles)
            for layer, units in zip(network.split_layers(weights)[1:], unit_masks, strict=True):
                layer[..., :-1] *= units[:, None]
            return np.asarray(
                fitness(weights) * (1 + HIDDEN_UNIT_PENALTY) ** np.hstack(unit_masks).sum(axis=1)
            )

        if self.options.topology:
            best_position, metadata = self._run_search(
                compute_gated_fitness, np.pad(initial_weights, (0, sum(network.sizes[1:-1]))), IPSO_DEFAULTS
            )
            fitted = network.prune_units(
                best_position[: network.weight_count], self._get_unit_masks(best_position)
            )
        else:
            best_position, metadata = self._run_search(fitness, initial_weights, IPSO_DEFAULTS)
            fitted = FittedNetwork(network.sizes, network.activation, best_position)
        return FitResult(fitted, {"hidden": list(fitted.layer_sizes[1:-1]), **metadata})

    def _get_unit_masks(self, particles: Floats) -> list[Bools]:
        """Return the mask of active units for each hidden layer. The highest gate is always active."""
        layers = np.split(
            particles[..., self.network.weight_count :], np.cumsum(self.network.sizes[1:-2]), axis=-1
        )
        return [(gates >= 0) | (gates == gates.max(axis=-1, keepdims=True)) for gates in layers]

    def _build_fitness(self, lm_steps: int) -> WeightFitness:
        max_row_count = self.options.search_rows or (
            DEFAULT_LM_SEARCH_ROWS if lm_steps else DEFAULT_SEARCH_ROWS
        )
        sample = self.training_set.sample(max_row_count, self.rng)
        if lm_steps:
            check_lm_limits(self.network, len(sample), "use --fitness-steps 0")
        return WeightFitness(self.network, sample, self.validation_set, self.options, lm_steps)

    def _run_search(
        self, fitness: Callable[[Floats], Floats], initial_weights: Floats, defaults: dict[str, Any]
    ) -> tuple[Floats, dict[str, Any]]:
        population = self.options.population or DEFAULT_POPULATION
        if len(initial_weights) * population > MAX_SWARM_ENTRIES:
            raise LimitError(
                f"population ({population:,}) times weight count ({len(initial_weights):,}) exceeds "
                f"the limit of {MAX_SWARM_ENTRIES:,}; use fewer hidden units, a smaller population "
                "or --model bp"
            )
        bounds = np.tile([-self.weight_range, self.weight_range], (len(initial_weights), 1))
        return run_swarm(fitness, bounds, initial_weights, self.options, defaults, self.rng)


class WeightFitness:
    """Each particle's MSE, or MAE after `lm_steps` Levenberg-Marquardt steps, plus optional penalties."""

    def __init__(
        self,
        network: Network,
        training_set: RegressionDataset,
        validation_set: RegressionDataset,
        options: LearnerOptions,
        lm_steps: int = 0,
    ) -> None:
        dtype = np.float64 if lm_steps else np.float32
        self.objective = TrainingObjective.from_dataset(network, training_set, dtype=dtype)
        self.terms = [(1.0, self.objective)]
        if options.fitness_validation:
            require_validation(validation_set, "fitness_validation")
            validation_objective = TrainingObjective.from_dataset(network, validation_set, dtype=dtype)
            self.terms.append((options.fitness_validation, validation_objective))
        self.lm_steps, self.l2 = lm_steps, options.fitness_l2

    def __call__(self, population: Floats) -> Floats:
        if self.lm_steps:
            population = np.array([self.apply_lm_steps(weights) for weights in population])
        fitness = self.l2 * np.mean(population**2, axis=1) if self.l2 else np.zeros(len(population))
        for weight, objective in self.terms:
            errors = (
                np.abs(objective.compute_errors(population)).mean(axis=(1, 2))
                if self.lm_steps
                else objective.compute_population_mse(population)
            )
            fitness += weight * errors
        return fitness

    def apply_lm_steps(self, weights: Floats) -> Floats:
        return [weights, *islice(iterate_lm(self.objective, weights), self.lm_steps)][-1]
