"""The forecaster interface, and its model and prediction types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from swarmcast.arrays import Floats
from swarmcast.errors import ModelError
from swarmcast.job import ResolvedJob
from swarmcast.timeseries.view import View

GLOBAL_MODEL_PREFIX = "panel."  # the key prefix of the global model's arrays within a series' model


@dataclass(frozen=True)
class ModelSignature:
    """What a model's weights assume of the code that evaluates them. It is stored with the model."""

    feature_version: int
    feature_names: Mapping[str, tuple[str, ...]]  # by input block, in column order
    constants: Mapping[str, float | tuple[float, ...]]

    def list_differences(self, current: ModelSignature) -> list[str]:
        """Return the recorded entries that `current` changes or lacks. Entries that it adds do not count."""
        if self.feature_version != current.feature_version:
            return [f"feature version {self.feature_version}, expected {current.feature_version}"]
        return [
            f"features '{block}'"
            for block, names in self.feature_names.items()
            if names != current.feature_names.get(block)
        ] + [
            f"{name} = {value}, expected {current.constants.get(name)}"
            for name, value in self.constants.items()
            if value != current.constants.get(name)
        ]


@dataclass(frozen=True)
class Model:
    """A forecaster's fitted state. It is immutable, and is stored without conversion.

    `metadata` is JSON. These keys, where present, are shown to users: `relevances` and `members` (name to
    weight), `convergence` (`best` and `mean` fitness by iteration), `fitness`, and `note` (a sentence, such
    as why a simpler method was used). A stored global model has its storage reference under `pooled`. A
    model with the same reference is stored without the global arrays, which loading restores.
    """

    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    signature: ModelSignature | None = None  # None if the model uses none of the built-in features

    @property
    def is_baseline(self) -> bool:
        """Whether this is a baseline model: it has no arrays of its own, and its note gives the reason."""
        return all(name.startswith(GLOBAL_MODEL_PREFIX) for name in self.arrays) and "note" in self.metadata


@dataclass(frozen=True)
class Prediction:
    """A forecast of a view's `layout.length` steps. `view.leads` indexes the delivery times in it."""

    point: Floats  # (length,)
    quantiles: Floats  # (length, levels of the job), never crossing

    def clip_values(self, low: float, high: float) -> Self:
        return type(self)(np.clip(self.point, low, high), np.clip(self.quantiles, low, high))


class Forecaster:
    """One method, for one series. An instance may cache, but its results depend on its arguments alone."""

    signature: ModelSignature | None = None  # of the models that it trains

    def __init__(self, job: ResolvedJob) -> None:
        self.job = job

    def describe_incompatibility(self, model: Model) -> str | None:
        """Return how the features or constants of `model` differ from this release's, if they do."""
        if model.signature is None or self.signature is None:
            return None
        differences = ", ".join(model.signature.list_differences(self.signature))
        return f"the model was trained by another release ({differences})" if differences else None

    def check_signature(self, model: Model) -> None:
        """Raise `ModelError` if `model` is incompatible with this release."""
        if description := self.describe_incompatibility(model):
            raise ModelError(description)

    def fit_global_model(self, views: Sequence[View], rng: np.random.Generator) -> Model | None:
        """Fit a global model across `views`, which `optimize` receives as `pooled`. The default has none."""
        return None

    def optimize(
        self, view: View, rng: np.random.Generator, previous: Model | None = None, pooled: Model | None = None
    ) -> Model:
        """Search and train from a cold start. Raises ModelError if nothing usable is found."""
        raise NotImplementedError

    def finetune(self, model: Model, view: View, rng: np.random.Generator) -> Model:
        """Update `model` with the observations that `view` adds. The default refits from a cold start."""
        return self.optimize(view, rng, model)

    def predict(self, model: Model, view: View) -> Prediction:
        raise NotImplementedError
