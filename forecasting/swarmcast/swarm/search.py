"""The optimisation loop that all optimisers share."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmcast.arrays import Floats
from swarmcast.errors import ModelError, SettingsError
from swarmcast.learner_options import (
    DeOptions,
    PsoOptions,
    SwarmOptions,
    find_unsupported_options,
    get_explicit_options,
    reject_unsupported_options,
)
from swarmcast.swarm.de import DifferentialEvolution
from swarmcast.swarm.degwo import HybridDEGWO
from swarmcast.swarm.gwo import GreyWolfOptimizer
from swarmcast.swarm.pso import ParticleSwarm
from swarmcast.swarm.rule import Box, Rule

RULES: dict[str, type[Rule]] = {
    "pso": ParticleSwarm,
    "gwo": GreyWolfOptimizer,
    "de": DifferentialEvolution,
    "degwo": HybridDEGWO,
    "random": Rule,
    "none": Rule,
}
DEFAULT_POPULATION = 30
MIN_RELATIVE_IMPROVEMENT = 1e-4  # a smaller improvement counts as a plateau


@dataclass(frozen=True)
class OptimizationResult:
    """The best point found. Entry 0 of each curve is the first population's, and entry i iteration i's."""

    x: Floats
    fitness: float
    best: Floats  # the best fitness so far
    mean: Floats  # the mean of the finite fitnesses among the iteration's candidates
    evaluations: int


def minimize(
    objective: Callable[[Floats], Any],
    bounds: ArrayLike,
    *,
    seed: int | np.random.Generator = 0,
    batched: bool = False,
    start: ArrayLike | None = None,
    **options: Any,
) -> OptimizationResult:
    """Search a box, given as a (low, high) pair for each dimension, for the lowest value of `objective`.

    The objective takes a point and returns a number or, if `batched`, takes a matrix with a point in each row
    and returns a number for each. NaN counts as worst. The rows of `start` are the first initial members.
    `options` are those of `SwarmOptions`, such as `optimizer`, `population` and `iterations`. `evaluations`
    without `iterations` runs any optimiser for exactly that many, with its schedules scaled to match.
    """
    swarm_options, box, rng = SwarmOptions.parse(options), _parse_bounds(bounds), np.random.default_rng(seed)
    optimizer = swarm_options.optimizer or "pso"
    rule_class, settings = RULES[optimizer], get_explicit_options(swarm_options, PsoOptions, DeOptions)
    reject_unsupported_options(
        find_unsupported_options("optimizer", optimizer, settings), f"the optimizer {optimizer}"
    )
    start_points = _parse_start(start, box)
    if optimizer == "none":
        x, iterations = start_points[:1] if len(start_points) else (box.low + box.high)[None] / 2, 0
    else:
        x = box.sample(rng, swarm_options.population or DEFAULT_POPULATION)
        x[: len(start_points)] = start_points[: len(x)]
        iterations = _compute_iteration_count(swarm_options, rule_class, len(x))

    evaluator = _ObjectiveEvaluator(objective, batched, swarm_options)
    rule = rule_class(box, rng, x, evaluator.evaluate_population(x), **settings)
    evaluator.record_iteration()
    for iteration in range(iterations):
        if evaluator.should_stop():
            break
        for _ in range(rule.asks):
            x = rule.ask(iteration / max(1, iterations - 1))
            rule.tell(x, evaluator.evaluate_population(x))
        evaluator.record_iteration()
    return evaluator.build_result()


def _parse_bounds(bounds: ArrayLike) -> Box:
    try:
        low, high = np.array(bounds, dtype=float, ndmin=2).T
    except TypeError, ValueError:
        raise SettingsError(
            f"bounds: expected a (low, high) pair of numbers for each dimension, got {reprlib.repr(bounds)}"
        ) from None
    if low.ndim != 1 or not len(low) or not np.all(np.isfinite(high - low) & (low <= high)):
        raise SettingsError(f"bounds: each pair must be finite with low <= high, got {reprlib.repr(bounds)}")
    return Box(low.copy(), high.copy())


def _parse_start(start: ArrayLike | None, box: Box) -> Floats:
    rows = np.empty((0, len(box.low))) if start is None else np.array(start, dtype=float, ndmin=2)
    if rows.shape[1:] != box.low.shape or np.isnan(rows).any():
        raise SettingsError(
            f"start: each row needs {len(box.low)} numbers, one per dimension, got {reprlib.repr(start)}"
        )
    return box.clip(rows)


def _compute_iteration_count(options: SwarmOptions, rule_class: type[Rule], member_count: int) -> int:
    if options.evaluations is None:
        return options.iterations or rule_class.iterations
    max_iterations = math.ceil((options.evaluations - member_count) / (member_count * rule_class.asks))
    return min(options.iterations or max_iterations, max_iterations)


class _ObjectiveEvaluator:
    """Calls the objective within the evaluation budget, and records the best point and the curves."""

    def __init__(self, objective: Callable[[Floats], Any], batched: bool, options: SwarmOptions) -> None:
        self.objective, self.batched, self.options = objective, batched, options
        self.deadline = monotonic() + (options.seconds or math.inf)
        self.x: Floats | None = None
        self.fitness, self.evaluations = math.inf, 0
        self.best: list[float] = []
        self.mean: list[float] = []
        self.iteration_fitnesses: list[float] = []

    def evaluate_population(self, x: Floats) -> Floats:
        """Return each row's fitness, with infinity for NaN and for rows beyond the evaluation budget."""
        fitness = np.full(len(x), np.inf)
        point_count = (
            min(len(x), self.options.evaluations - self.evaluations) if self.options.evaluations else len(x)
        )
        if point_count:
            points = x[:point_count].copy()  # the objective may modify its argument
            values = self.objective(points) if self.batched else [self.objective(point) for point in points]
            if np.size(values) != point_count:
                raise SettingsError(
                    f"the objective returned {np.size(values)} numbers for {point_count} points"
                )
            np.fmin(np.ravel(values), np.inf, out=fitness[:point_count])
        self.evaluations += point_count
        self.iteration_fitnesses += fitness[np.isfinite(fitness)].tolist()
        if fitness[best_index := fitness.argmin()] < self.fitness:
            self.x, self.fitness = x[best_index].copy(), float(fitness[best_index])
        return fitness

    def record_iteration(self) -> None:
        self.best.append(self.fitness)
        self.mean.append(
            sum(self.iteration_fitnesses) / len(self.iteration_fitnesses)
            if self.iteration_fitnesses
            else math.inf
        )
        self.iteration_fitnesses = []

    def should_stop(self) -> bool:
        goal, plateau = self.options.goal, self.options.plateau
        if plateau and len(self.best) > plateau:
            improvement = self.best[-1 - plateau] - self.fitness
            if improvement <= MIN_RELATIVE_IMPROVEMENT * abs(self.fitness):
                return True
        return (goal is not None and self.fitness <= goal) or monotonic() >= self.deadline

    def build_result(self) -> OptimizationResult:
        if self.x is None:
            raise ModelError(f"the search found no finite fitness in {self.evaluations} evaluations")
        return OptimizationResult(
            self.x, self.fitness, np.array(self.best), np.array(self.mean), self.evaluations
        )
