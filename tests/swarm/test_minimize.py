import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarmcast
from swarmcast.errors import ModelError, SettingsError
from swarmcast.swarm import minimize

OPTIMIZERS = ["pso", "gwo", "de", "degwo"]
BOUNDS = [(-5, 5)] * 3


def sphere(x):
    return (x**2).sum(axis=-1)


def rosenbrock(x):
    x = x + 1
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - np.exp(np.cos(2 * np.pi * x).mean(1))


def griewank(x):
    return 1 + sphere(x) / 4000 - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("function", "bound"), [(sphere, 100), (rosenbrock, 5), (rastrigin, 5.12), (ackley, 32), (griewank, 600)]
)
def test_minimize_beats_random_search_on_shifted_functions(optimizer, function, bound):
    shift = bound * np.random.default_rng(1).uniform(-0.6, 0.6, 10)

    def compute_median_fitness(name):
        options = {"optimizer": name, "evaluations": 4000, "batched": True}
        runs = (
            minimize(lambda x: function(x - shift), [(-bound, bound)] * 10, seed=seed, **options)
            for seed in range(5)
        )
        return np.median([result.fitness for result in runs])

    assert compute_median_fitness(optimizer) < 0.6 * compute_median_fitness("random")


@settings(max_examples=60)
@given(
    optimizer=st.sampled_from([*OPTIMIZERS, "random"]),
    population=st.integers(4, 12),
    budget=st.integers(1, 150),
    low=st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=4),
    width=st.floats(0, 1e3),
)
def test_minimize_spends_budget_within_bounds_and_returns_best_point(
    optimizer, population, budget, low, width
):
    evaluated, low = [], np.array(low)

    def objective(x):
        evaluated.append(x.copy())
        return sphere(x)

    result = minimize(
        objective,
        np.column_stack([low, low + width]),
        optimizer=optimizer,
        population=population,
        evaluations=budget,
    )
    points = np.array(evaluated)
    assert len(points) == result.evaluations == budget
    assert ((points >= low) & (points <= low + width)).all()
    assert result.fitness == sphere(result.x) == sphere(points).min() == result.best[-1]
    assert (np.diff(result.best) <= 0).all()
    assert result.mean[0] == pytest.approx(sphere(points[:population]).mean())


@pytest.mark.parametrize(("optimizer", "iterations", "asks"), [("pso", 100, 1), ("degwo", 80, 2)])
def test_minimize_uses_default_budget(optimizer, iterations, asks):
    result = minimize(sphere, BOUNDS, optimizer=optimizer, batched=True)
    assert (len(result.best), result.evaluations) == (iterations + 1, 30 + 30 * asks * iterations)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_minimize_depends_on_seed_but_not_batching(optimizer):
    def run_search(**options):
        return swarmcast.minimize(sphere, BOUNDS, optimizer=optimizer, iterations=5, **options).x.tolist()

    assert run_search(seed=1) == run_search(seed=1, batched=True) != run_search(seed=2)


def test_minimize_stops_at_goal():
    best = minimize(sphere, BOUNDS, goal=0.01).best
    assert best[-1] <= 0.01 < best[-2]


def test_minimize_stops_on_plateau():
    assert len(minimize(lambda x: 1.0, BOUNDS, plateau=3).best) == 4
    assert len(minimize(sphere, BOUNDS, plateau=30, batched=True).best) == 101


def test_minimize_stops_at_time_limit(monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr("swarmcast.swarm.search.monotonic", lambda: next(clock))
    assert len(minimize(sphere, BOUNDS, seconds=3).best) == 3


@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "random", "none"])
def test_minimize_evaluates_start_points(optimizer):
    result = minimize(lambda x: sphere(x - 2), BOUNDS, optimizer=optimizer, start=[[2, 2, 2]], iterations=1)
    assert result.best[0] == 0


def test_minimize_without_optimizer_evaluates_only_center():
    result = minimize(sphere, [(0, 4)], optimizer="none")
    assert (result.x.tolist(), result.evaluations) == ([2], 1)


@pytest.mark.parametrize("options", [*({"optimizer": name} for name in OPTIMIZERS), {"inertia": "adaptive"}])
def test_minimize_ranks_nan_worst_and_raises_if_all_nan(options):
    result = minimize(lambda x: np.where(x[:, 0] < 0, np.nan, sphere(x - 1)), BOUNDS, batched=True, **options)
    assert result.fitness < 0.01
    with pytest.raises(ModelError, match="no finite fitness"):
        minimize(lambda x: np.nan, BOUNDS, iterations=3, **options)


def test_minimize_allows_objective_to_modify_argument():
    def mutating_objective(x):
        value = sphere(x)
        x[:] = 99
        return value

    assert (
        minimize(mutating_objective, BOUNDS, batched=True).fitness
        == minimize(sphere, BOUNDS, batched=True).fitness
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(1, 0)]}, r"low <= high, got \[\(1, 0\)\]"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"bounds": [(0, 1, 2)]}, "pair"),
        ({"start": [[0, 0]]}, "3 numbers"),
        ({"optimizer": "gwo", "c1": 2}, "gwo cannot use c1"),
        ({"constriction": True, "c1": 1}, "> 4, not 3.05"),
        ({"iteration": 3}, "did you mean 'iterations'"),
        ({"objective": lambda x: x}, "numbers for 30 points"),
    ],
)
def test_minimize_rejects_invalid_arguments(options, message):
    with pytest.raises(SettingsError, match=message):
        minimize(**{"objective": sphere, "bounds": BOUNDS, **options})
