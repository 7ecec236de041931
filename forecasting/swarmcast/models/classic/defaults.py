"""Size-dependent defaults that keep a classic forecaster's training to seconds. Options override them."""

from typing import Any

import numpy as np

from swarmcast.job import ResolvedJob
from swarmcast.learner_options import OPTIONS_BY_MODEL, TrainerOptions, get_explicit_options
from swarmcast.learners.backprop import DEFAULT_LM_SEARCH_ROWS
from swarmcast.learners.network import Network
from swarmcast.learners.objective import RegressionDataset
from swarmcast.learners.training import MAX_SMALL_NETWORK_WEIGHTS

MAX_DIRECT_ROWS = {"pso-lssvm": 600, "svr": 400}  # other models use as many rows as `auto`
MAX_RECURSIVE_ROWS = {"pso-lssvm": 1000, "svr": 1000, "arima": 1000}
MAX_ROWS, MAX_INPUT_CELLS = 9000, 5_000_000
MIN_EARLY_STOPPING_ROWS = 100
LM_SEARCH_BUDGET = 3e10  # multiplications in all Levenberg-Marquardt steps of a search, about 3 s
LARGE_NETWORK_DEFAULTS = {"trainer": "adam", "learning_rate": 0.003, "epochs": 150}
INPUT_NOISE, MIN_ROWS_PER_WEIGHT = 0.3, 5  # with fewer rows per weight, input noise limits overfitting


def get_max_row_count(model: str, lag_count: int) -> int:
    """Return the maximum number of training rows. `lag_count` is 0 for the direct strategy."""
    return (MAX_RECURSIVE_ROWS if lag_count else MAX_DIRECT_ROWS).get(
        model, min(MAX_ROWS, MAX_INPUT_CELLS // max(1, lag_count))
    )


def apply_size_defaults(job: ResolvedJob, dataset: RegressionDataset) -> ResolvedJob:
    defaults: dict[str, Any] = {"scaling": "zscore"}
    if job.model == "linear":
        defaults["l2"] = dataset.x.shape[1] / len(dataset) / 10
    elif job.model == "ipso-bp":
        defaults |= {
            "hidden": (10,),
            "iterations": None if job.evaluations else 500,
            "search_rows": 4000,
            "weight_range": 1,
        }
    elif "trainer" in OPTIONS_BY_MODEL[job.model]:
        defaults |= _get_network_defaults(job, dataset)
    applied_defaults = {name: value for name, value in defaults.items() if getattr(job, name) is None}
    # The forecaster replaces outliers in the series itself, before it builds the dataset.
    return job.model_copy(update=applied_defaults | {"outliers": None})


def _get_network_defaults(job: ResolvedJob, dataset: RegressionDataset) -> dict[str, Any]:
    input_count, output_count = dataset.x.shape[1], dataset.y.shape[1]
    hidden = job.hidden or (int(np.clip(output_count, 10, 30)),)
    weight_count = Network((input_count, *hidden, output_count)).weight_count
    defaults: dict[str, Any] = {"hidden": hidden}
    trainer_options = get_explicit_options(job, TrainerOptions)
    if weight_count > MAX_SMALL_NETWORK_WEIGHTS:
        if trainer_options.get("trainer", "adam") == "adam" and "momentum" not in trainer_options:
            defaults |= LARGE_NETWORK_DEFAULTS | {"batch_size": int(np.clip(len(dataset) // 12, 8, 64))}
            defaults["input_noise"] = (
                INPUT_NOISE if len(dataset) < MIN_ROWS_PER_WEIGHT * weight_count else 0.0
            )
        return defaults
    if not trainer_options:
        defaults |= {"trainer": "br" if len(dataset) < MIN_EARLY_STOPPING_ROWS else "lm", "epochs": 100}
    if job.model == "degwo-bp" and job.fitness_steps != 0:
        defaults["search_rows"] = max(10, DEFAULT_LM_SEARCH_ROWS // output_count)
        max_evaluations = LM_SEARCH_BUDGET / (weight_count**2 * (DEFAULT_LM_SEARCH_ROWS + weight_count))
        defaults["evaluations"] = None if job.iterations else int(np.clip(max_evaluations, 90, 3000))
    return defaults
