"""Test common claims about the classic methods over many seeds, and print Markdown tables.

uv run python benchmarks/folklore.py [--seeds 30] [networks] [wolves] [ipso]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.classic.regression import fit_regression
from swarmcast.parallel import limit_blas_threads
from swarmcast.swarm import minimize

GOAL, MAX_EPOCHS = 1e-5, 10_000
FUNCTIONS = {
    "Sphere": (100, lambda x: (x**2).sum(1)),
    "Rosenbrock": (5, lambda x: (100 * (x[:, 1:] + 1 - (x[:, :-1] + 1) ** 2) ** 2 + x[:, :-1] ** 2).sum(1)),
    "Rastrigin": (5.12, lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "Ackley": (
        32,
        lambda x: (
            20 + np.e - 20 * np.exp(-0.2 * (x**2).mean(1) ** 0.5) - np.exp(np.cos(2 * np.pi * x).mean(1))
        ),
    ),
    "Griewank": (600, lambda x: 1 + (x**2).sum(1) / 4000 - np.cos(x / np.arange(1, 11) ** 0.5).prod(1)),
}


def generate_friedman_data(row_count):
    """Return Friedman's first function with unit-variance noise and five inputs on very different scales."""
    rng = np.random.default_rng(0)
    u = rng.random((row_count, 5))
    y = 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]
    return RegressionDataset(u * [1e-3, 1, 50, 1e3, 1e6], (y + rng.normal(size=row_count))[:, None])


def print_table(title, rows):
    table = pd.DataFrame(rows)
    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print(f"\n{title}\n")
    for line in lines:
        cells = (
            cell if isinstance(cell, str) else f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}"
            for cell in line
        )
        print("|", " | ".join(cells), "|", flush=True)


def run_seeds(settings, rows, validation, test, seed_count):
    options, runs = LearnerOptions.parse(settings), []
    for seed in range(seed_count):
        start_time = time.process_time()
        fitted = fit_regression(rows, validation, options, np.random.default_rng(seed))
        seconds, rmse = (
            time.process_time() - start_time,
            np.mean((fitted.predict(test.x) - test.y) ** 2) ** 0.5,
        )
        metadata = {"evaluations": 0, "epochs": 0, "trainer_evaluations": 0} | fitted.metadata
        runs.append({"rmse": rmse, "seconds": seconds, **metadata})
    return pd.DataFrame(runs)


def compare_initializations(seed_count):
    """Do swarm starts give lower error and less spread than plain backpropagation?"""
    rows, table = generate_friedman_data(5400), []
    budget = {"evaluations": 3000}
    candidates = {
        "bp": {"model": "bp"},
        "pso-bp": {"model": "pso-bp", **budget},
        "pso-bp, random": {"model": "pso-bp", "optimizer": "random", **budget},
        "degwo-bp": {"model": "degwo-bp", **budget},
        "degwo-bp, gwo": {"model": "degwo-bp", "optimizer": "gwo", **budget},
    }
    trials = [(name, "lm", settings) for name, settings in candidates.items()]
    trials += [("bp, 5 runs averaged", "lm", {"model": "bp", "runs": 5})]
    trials += [(name, "gd", candidates[name]) for name in ("bp", "pso-bp")]
    baseline_rmse = {}
    for name, trainer, settings in trials:
        runs = run_seeds(settings | {"trainer": trainer}, rows[:300], rows[300:400], rows[400:], seed_count)
        difference = runs["rmse"] - baseline_rmse.setdefault(trainer, runs["rmse"])
        run_count = settings.get("runs", 1)
        table.append(
            {
                "Model": name,
                "Trainer": trainer,
                "Test RMSE": f"{runs['rmse'].mean():.3f}",
                "Deviation": f"{runs['rmse'].std():.3f}",
                "p against bp": f"{wilcoxon(difference).pvalue:.1g}" if difference.any() else "",
                "Swarm evaluations": runs["evaluations"].mean(),
                "Epochs": run_count * runs["epochs"].mean(),
                "Trainer evaluations": run_count * runs["trainer_evaluations"].mean(),
                "CPU s": f"{runs['seconds'].mean():.2f}",
            }
        )
    print_table("Networks on 300 training rows; the noise allows an RMSE of 1", table)


def minimize_shifted_function(name, seed, options):
    bound, function = FUNCTIONS[name]
    shift = bound * np.random.default_rng([seed, 1]).uniform(-0.6, 0.6, 10)
    return minimize(
        lambda x: function(x - shift), [(-bound, bound)] * 10, seed=seed, batched=True, **options
    ).fitness


def compare_degwo_with_gwo(seed_count):
    """Does DEGWO beat GWO, at equal evaluations and at equal iterations?"""
    trials = {
        name: {"optimizer": name, "evaluations": 4830} for name in ("degwo", "gwo", "de", "pso", "random")
    }
    trials["gwo, 80 iterations"] = {"optimizer": "gwo", "iterations": 80}
    table = []
    for name in FUNCTIONS:
        best = {
            label: [minimize_shifted_function(name, seed, trial) for seed in range(seed_count)]
            for label, trial in trials.items()
        }
        p_value = {"p, degwo against gwo": f"{wilcoxon(best['degwo'], best['gwo']).pvalue:.1g}"}
        table.append(
            {"Function": name} | {label: np.median(values) for label, values in best.items()} | p_value
        )
    print_table("Median best value in 10 dimensions, after 4,830 evaluations (80 iterations of degwo)", table)


def compare_ipso_with_gradients(seed_count):
    """Does improved PSO reach a training MSE of 1e-5 in under a third of gradient descent's iterations?"""
    line = np.linspace(-1, 1, 20)[:, None]
    problems = {
        "XOR": RegressionDataset(
            np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
        ),
        "Sine, 20 points": RegressionDataset(line, np.sin(np.pi * line)),
    }
    trials = {"ipso-bp": {"model": "ipso-bp", "goal": GOAL}}
    trials |= {name: {"model": "bp", "trainer": name, "epochs": MAX_EPOCHS} for name in ("gd", "gdx", "lm")}
    table = []
    for problem, rows in problems.items():
        for name, settings in trials.items():
            runs = run_seeds(settings | {"hidden": 5}, rows, rows[:0], rows, seed_count)
            curves = (
                runs["convergence"].str["best"] if name == "ipso-bp" else runs["learning"].str["training"]
            )
            table.append(
                {
                    "Problem": problem,
                    "Method": name,
                    "Seeds at 1e-5": f"{(curves.str[-1] <= GOAL).sum()} of {seed_count}",
                    "Iterations": curves.str.len().median() - 1,
                    "Evaluations": (runs["evaluations"] + runs["trainer_evaluations"]).median(),
                    "Final MSE": f"{curves.str[-1].median():.1e}",
                }
            )
    print_table(
        "Medians for 5 hidden units; ipso-bp stops after 1,000 iterations and the trainers after 10,000",
        table,
    )


if __name__ == "__main__":
    claims = {
        "networks": compare_initializations,
        "wolves": compare_degwo_with_gwo,
        "ipso": compare_ipso_with_gradients,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="*", default=list(claims))
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_args()
    with limit_blas_threads():
        for claim in arguments.claims:
            claims[claim](arguments.seeds)
