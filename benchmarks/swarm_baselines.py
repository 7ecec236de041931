"""pyswarms and mealpy on a network's weights, as their tutorials do it: one float64 pass for each particle.

It imports nothing of swarmcast, since mealpy needs an older numpy and so runs in an environment of its own.
"""

import contextlib
import json
import sys
import tempfile
import time

import numpy as np

HIDDEN_UNITS, DEFAULT_POPULATION, ITERATIONS, ACCELERATION, MAX_SPEED = 10, 30, 100, 1.5, 0.2


def compute_mse(weights, x, y):
    hidden_layer = weights[: HIDDEN_UNITS * (x.shape[1] + 1)].reshape(HIDDEN_UNITS, -1)
    hidden = np.tanh(x @ hidden_layer[:, :-1].T + hidden_layer[:, -1])
    return np.mean((hidden @ weights[hidden_layer.size : -1] + weights[-1] - y) ** 2)


def prepare_pyswarms(x, y, weight_count, seed):
    # pyswarms writes a log file wherever it is imported.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        from pyswarms.single import GlobalBestPSO

        np.random.seed(seed)  # noqa: NPY002  it draws from the global generator
        swarm = GlobalBestPSO(
            DEFAULT_POPULATION,
            weight_count,
            {"c1": ACCELERATION, "c2": ACCELERATION, "w": 0.9},
            bounds=(-np.ones(weight_count), np.ones(weight_count)),
            oh_strategy={"w": "lin_variation"},
            bh_strategy="nearest",
            velocity_clamp=(-MAX_SPEED, MAX_SPEED),
        )
    return lambda: swarm.optimize(
        lambda rows: np.array([compute_mse(row, x, y) for row in rows]), ITERATIONS, verbose=False
    )[1]


def prepare_mealpy(x, y, weight_count, seed):
    from mealpy import PSO, FloatVar

    problem = {
        "obj_func": lambda row: compute_mse(row, x, y),
        "bounds": FloatVar([-1] * weight_count, [1] * weight_count),
        "log_to": None,
    }
    swarm = PSO.LDW_PSO(
        ITERATIONS, DEFAULT_POPULATION, c1=ACCELERATION, c2=ACCELERATION, w_min=0.4, w_max=0.9
    )
    return lambda: swarm.solve(problem, seed=seed).solution


def measure_search(prepare, x, y, seed_count):
    """Return the median CPU seconds and MSE of a search, excluding imports and setup."""
    runs = []
    for seed in range(seed_count):
        search = prepare(x, y, HIDDEN_UNITS * (x.shape[1] + 2) + 1, seed)
        start_time = time.process_time()
        weights = search()
        runs.append((time.process_time() - start_time, compute_mse(weights, x, y)))
    return np.median(runs, axis=0).tolist()


if __name__ == "__main__":
    x, y, seed_count = json.load(sys.stdin)
    print(json.dumps(measure_search(prepare_mealpy, np.array(x), np.array(y), seed_count)))
