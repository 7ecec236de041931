"""The classic methods beside pyswarms, mealpy and a tuned KernelRidge, in CPU seconds of one thread.

uv run --group benchmarks python benchmarks/classic_speed.py [pso] [lssvm] [lm]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time

import numpy as np
import swarm_baselines
from folklore import generate_friedman_data

from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.lssvm import DEFAULT_GAMMA_RANGE, DEFAULT_SIGMA2_RANGE
from swarmcast.learners.network import Network
from swarmcast.learners.objective import RegressionDataset, TrainingObjective
from swarmcast.models.classic.regression import fit_regression
from swarmcast.parallel import limit_blas_threads
from swarmcast.preprocessing.scaling import Scaler
from swarmcast.swarm import minimize


def scale_dataset(dataset):
    return RegressionDataset(*(Scaler.fit(part, "-1..1").encode(part) for part in (dataset.x, dataset.y)))


def prepare_swarmcast(x, y, weight_count, seed):
    objective = TrainingObjective.from_dataset(
        Network((x.shape[1], swarm_baselines.HIDDEN_UNITS, 1)),
        RegressionDataset(x, y[:, None]),
        dtype=np.float32,
    )
    return lambda: (
        minimize(objective.compute_population_mse, [(-1, 1)] * weight_count, batched=True, seed=seed).x
    )


def benchmark_pso(args):
    dataset = scale_dataset(generate_friedman_data(args.pso_rows))
    task = dataset.x, dataset.y[:, 0], 15
    mealpy = subprocess.run(
        [
            "uv",
            "run",
            "--no-project",
            "--isolated",
            "--python",
            "3.11",
            "--with",
            "mealpy==3.0.3",
            swarm_baselines.__file__,
        ],
        input=json.dumps(task, default=np.ndarray.tolist),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    results = {
        "swarmcast": swarm_baselines.measure_search(prepare_swarmcast, *task),
        "pyswarms": swarm_baselines.measure_search(swarm_baselines.prepare_pyswarms, *task),
        "mealpy": json.loads(mealpy.stdout),
    }
    print(
        f"PSO over a 5-10-1 network on {len(dataset):,} rows, "
        "30 particles, 100 iterations, median of 15 seeds"
    )
    for name, (seconds, mse) in results.items():
        print(f"  {name:10} {seconds:.3f} s  x{seconds / results['swarmcast'][0]:.1f}  MSE {mse:.4f}")


def benchmark_lssvm(args):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import cross_val_score

    dataset = scale_dataset(generate_friedman_data(args.lssvm_rows + 5000))
    training_set, test_set = dataset[: args.lssvm_rows], dataset[args.lssvm_rows :]

    def build_kernel_ridge(point):
        return KernelRidge(alpha=10 ** -point[0], kernel="rbf", gamma=0.5 * 10 ** -point[1])

    def compute_cv_mse(point):
        return -cross_val_score(
            build_kernel_ridge(point), training_set.x, training_set.y, cv=5, scoring="neg_mean_squared_error"
        ).mean()

    def tune_kernel_ridge():
        result = minimize(
            compute_cv_mse,
            np.log10([DEFAULT_GAMMA_RANGE, DEFAULT_SIGMA2_RANGE]),
            population=20,
            iterations=args.baseline_iterations,
        )
        return build_kernel_ridge(result.x).fit(training_set.x, training_set.y)

    def tune_lssvm():
        return fit_regression(
            training_set, training_set[:0], LearnerOptions(model="pso-lssvm"), np.random.default_rng(0)
        )

    print(
        f"Tuning on {len(training_set):,} rows; "
        f"baseline: 20 particles, {args.baseline_iterations} iterations, 5 folds"
    )
    times = []
    for name, tune in (("pso-lssvm", tune_lssvm), ("KernelRidge", tune_kernel_ridge)):
        start_time = time.process_time()
        rmse = np.sqrt(np.mean((tune().predict(test_set.x) - test_set.y) ** 2))
        times.append(time.process_time() - start_time)
        print(f"  {name:12} {times[-1]:.1f} s  x{times[-1] / times[0]:.1f}  test RMSE {rmse:.5f}")


def benchmark_lm(args):
    dataset, start_time = generate_friedman_data(args.lm_rows), time.process_time()
    options = LearnerOptions(model="bp", trainer="lm", hidden=(30,), epochs=20)
    fit_regression(dataset, dataset[:0], options, np.random.default_rng(0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"20 epochs of Levenberg-Marquardt, 211 weights, {len(dataset):,} rows")
    print(f"  {time.process_time() - start_time:.1f} s, peak memory of the process {peak:.0f} MB")


if __name__ == "__main__":
    parts = {
        "lm": benchmark_lm,
        "pso": benchmark_pso,
        "lssvm": benchmark_lssvm,
    }  # lm first, so that the peak memory is its own
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--pso-rows", type=int, default=1400)
    parser.add_argument("--lssvm-rows", type=int, default=1500)
    parser.add_argument(
        "--baseline-iterations", type=int, default=10, help="published scripts typically use 100"
    )
    parser.add_argument("--lm-rows", type=int, default=100_000)
    arguments = parser.parse_args()
    with limit_blas_threads():
        for name in sorted(arguments.parts, key=list(parts).index):
            parts[name](arguments)
