"""The swarm search that tunes a member, starting from the previous result or the default position."""

from collections.abc import Callable

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.job import ResolvedJob
from swarmcast.learner_options import BudgetOptions, get_explicit_options
from swarmcast.swarm import OptimizationResult, minimize

POPULATION_SIZE = 12
SEARCH_RADIUS = 2.0  # the maximum change of a coordinate in one search
OFFSET_BOUNDS = (-4, 3)  # from the default position, over all searches
INITIAL_DEVIATION = 0.6  # of the first population
L2_PENALTY = 0.2  # toward the default position, divided by the sample size to limit overfitting
ELITE_FRACTION = 0.1  # the mean of this fraction of the evaluated positions varies less than the best one


def search_position(
    job: ResolvedJob,
    loss: Callable[[Floats], float],
    sample_size: float,
    evaluation_count: int,
    default_position: Floats,
    start_position: Floats | None,
    rng: np.random.Generator,
) -> tuple[Floats, OptimizationResult]:
    """Minimize the regularized `loss`. Return the mean of the best positions, and the optimizer's result.

    `sample_size` is the information in `loss`, as a number of origins of a typical price series.
    """
    trials: list[tuple[float, Floats]] = []

    def compute_fitness(position: Floats) -> float:
        penalty = L2_PENALTY / sample_size * float(np.square(position - default_position).sum())
        try:
            fitness = loss(position) * (1 + penalty)
        except np.linalg.LinAlgError:
            return np.nan
        if np.isfinite(fitness):
            trials.append((fitness, position))
        return fitness

    center = default_position if start_position is None else start_position
    limits = (default_position + offset for offset in OFFSET_BOUNDS)
    bounds = np.clip([center - SEARCH_RADIUS, center + SEARCH_RADIUS], *limits).T
    budget = {"population": POPULATION_SIZE, "evaluations": None if job.iterations else evaluation_count}
    budget |= get_explicit_options(job, BudgetOptions)
    population = center + rng.normal(0, INITIAL_DEVIATION, (job.population or POPULATION_SIZE, len(center)))
    population[0] = center
    result = minimize(compute_fitness, bounds, seed=rng, batched=False, start=population, **budget)
    elite = sorted(trials, key=lambda trial: trial[0])[: 1 + int(ELITE_FRACTION * len(trials))]
    return np.mean([position for _, position in elite], axis=0), result
