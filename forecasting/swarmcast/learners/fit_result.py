"""The result of fitting a learner, and the swarm search that the learners share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.errors import SettingsError
from swarmcast.learner_options import (
    LearnerOptions,
    SwarmOptions,
    find_unsupported_options,
    get_default_optimizer,
    get_explicit_options,
)
from swarmcast.learners.objective import RegressionDataset
from swarmcast.swarm import minimize


class Predictor(Protocol):
    def predict(self, rows: Floats) -> Floats:
        """Map shape (rows, inputs) to shape (rows, outputs)."""


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON: selected settings, curves and counts

    def compute_validation_mse(self, validation_set: RegressionDataset, option_name: str) -> float:
        require_validation(validation_set, option_name)
        return float(np.mean((self.predictor.predict(validation_set.x) - validation_set.y) ** 2))


def require_validation(validation_set: RegressionDataset, option_name: str) -> None:
    if not len(validation_set):
        raise SettingsError(f"{option_name} needs validation rows, and there are none")


def run_swarm(
    fitness: Callable[[Floats], Floats],
    bounds: Floats,
    start: Floats | None,
    options: LearnerOptions,
    defaults: Mapping[str, Any],
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, Any]]:
    """Return the best position and the search metadata. `options` override the model's `defaults`."""
    optimizer = options.optimizer or get_default_optimizer(options.model)
    ignored_names = find_unsupported_options("optimizer", optimizer, defaults)
    if options.evaluations or options.iterations:  # an explicit budget disables the default stop criteria
        ignored_names |= {"iterations", "plateau"}
    if options.constriction:
        ignored_names |= {"c1", "c2"}
    settings = {name: defaults[name] for name in defaults.keys() - ignored_names} | get_explicit_options(
        options, SwarmOptions
    )
    result = minimize(
        fitness, bounds, seed=rng, batched=True, start=start, **settings | {"optimizer": optimizer}
    )
    curves = {
        name: [value if np.isfinite(value) else None for value in getattr(result, name).tolist()]
        for name in ("best", "mean")
    }
    return result.x, {"fitness": result.fitness, "evaluations": result.evaluations, "convergence": curves}
