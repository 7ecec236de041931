"""Regression with any classic model: outlier treatment, scaling, the learner and averaging of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.errors import SettingsError
from swarmcast.learner_options import OPTIONS_BY_MODEL, LearnerOptions
from swarmcast.learners.backprop import finetune_network, fit_network
from swarmcast.learners.baselines import build_lag_model, fit_arima, fit_linear, fit_svr
from swarmcast.learners.fit_result import FitResult, Predictor
from swarmcast.learners.kernels import KernelMachine
from swarmcast.learners.lssvm import fit_lssvm, solve_lssvm
from swarmcast.learners.network import FittedNetwork
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.contract import Model
from swarmcast.models.serialization import deserialize_state, serialize_state
from swarmcast.preprocessing.outliers import replace_outliers
from swarmcast.preprocessing.scaling import Scaler

LAG_MODELS = ("naive", "seasonal-naive", "arima")
"""Models whose inputs are lags of the target, oldest first. The first is one seasonal period earlier."""

COMPONENT_CLASSES: dict[str, type[Any]] = {
    component_class.__name__: component_class for component_class in (Scaler, FittedNetwork, KernelMachine)
}


@dataclass(frozen=True)
class Regression:
    input_scaler: Scaler
    output_scaler: Scaler
    members: Sequence[Predictor]  # one for each run
    member_weights: Floats  # sum to 1
    metadata: dict[str, Any]  # of the first run

    def predict(self, rows: Floats) -> Floats:
        """Map shape (rows, inputs) to shape (rows, outputs)."""
        x = self.input_scaler.encode(rows)
        return self.output_scaler.decode(
            np.tensordot(self.member_weights, [member.predict(x) for member in self.members], 1)
        )

    def scale_dataset(self, dataset: RegressionDataset) -> RegressionDataset:
        return RegressionDataset(self.input_scaler.encode(dataset.x), self.output_scaler.encode(dataset.y))

    def finetune(
        self, dataset: RegressionDataset, options: LearnerOptions, rng: np.random.Generator, pass_count: int
    ) -> Self:
        """Update on `dataset` without a new search: networks are fine-tuned, and other models refitted."""
        scaled_dataset = self.scale_dataset(dataset)

        def update_member(member: Predictor) -> Predictor:
            if isinstance(member, FittedNetwork) and "hidden" in OPTIONS_BY_MODEL[options.model]:
                return finetune_network(member, scaled_dataset, options, rng, pass_count)
            if isinstance(member, KernelMachine) and options.model == "pso-lssvm":
                return _refit_compact_lssvm(scaled_dataset, member)
            return _fit_learner(scaled_dataset, scaled_dataset[:0], options, rng, 0).predictor

        return replace(self, members=[update_member(member) for member in self.members])

    def to_model(self) -> Model:
        """Serialize to arrays and JSON."""
        arrays, components = {"shares": self.member_weights}, []
        for index, component in enumerate([self.input_scaler, self.output_scaler, *self.members]):
            component_arrays, component_metadata = serialize_state(component, f"{index}.")
            arrays |= component_arrays
            components.append({"kind": type(component).__name__, **component_metadata})
        return Model(arrays, {**self.metadata, "parts": components})

    @classmethod
    def from_model(cls, model: Model) -> Self:
        metadata = dict(model.metadata)
        input_scaler, output_scaler, *members = (
            _deserialize_component(model, index, **component)
            for index, component in enumerate(metadata.pop("parts"))
        )
        return cls(input_scaler, output_scaler, members, model.arrays["shares"], metadata)


def _deserialize_component(model: Model, index: int, /, kind: str, **json_values: Any) -> Any:
    return deserialize_state(COMPONENT_CLASSES[kind], model.arrays, json_values, f"{index}.")


def _refit_compact_lssvm(dataset: RegressionDataset, tuned: KernelMachine) -> KernelMachine:
    """Refit with the inputs rounded to half precision, since every model version stores them."""
    support = np.clip(dataset.x, -6e4, 6e4).astype(np.float16)
    rounded = RegressionDataset(support.astype(float), dataset.y)
    return replace(
        solve_lssvm(rounded, tuned.kernel, tuned.gamma, tuned.sigma2, tuned.degree), support_vectors=support
    )


def check_classic_model(model: str) -> None:
    if model not in OPTIONS_BY_MODEL or model == "auto":
        choices = ", ".join(name for name in OPTIONS_BY_MODEL if name != "auto")
        raise SettingsError(f"model: '{model}' cannot fit a table; choose from {choices}")


def needs_validation(options: LearnerOptions) -> bool:
    """Return whether early stopping, model selection or the fitness would use a validation set."""
    early_stopping = options.trainer != "br" if options.patience is None else options.patience
    stops_early = "patience" in OPTIONS_BY_MODEL[options.model] and early_stopping
    return bool(stops_early or options.weighted or options.fitness_validation or options.hidden == ())


def fit_regression(
    training_set: RegressionDataset,
    validation_set: RegressionDataset,
    options: LearnerOptions,
    rng: np.random.Generator,
    overlap: int = 0,
) -> Regression:
    """Fit on `training_set`, using `validation_set` only for early stopping and model selection.

    `overlap` is the number of rows that a horizon spans, or 0 for rows without a time order.
    """
    check_classic_model(options.model)
    if options.outliers:
        training_set = RegressionDataset(
            *(
                replace_outliers(data, options.outliers, options.outlier_quantile)
                for data in (training_set.x, training_set.y)
            )
        )
    if options.model in LAG_MODELS:
        input_scaler = output_scaler = Scaler(np.zeros(1), np.ones(1))
    else:
        input_scaler, output_scaler = (
            Scaler.fit(data, options.scaling or "-1..1") for data in (training_set.x, training_set.y)
        )
    training_set, validation_set = (
        RegressionDataset(input_scaler.encode(data.x), output_scaler.encode(data.y))
        for data in (training_set, validation_set)
    )
    runs = [
        _fit_learner(training_set, validation_set, options, rng, overlap) for _ in range(options.runs or 1)
    ]
    member_weights = np.array(
        [
            1 / (run.compute_validation_mse(validation_set, "weighted") + 1e-12) if options.weighted else 1.0
            for run in runs
        ]
    )
    return Regression(
        input_scaler,
        output_scaler,
        [run.predictor for run in runs],
        member_weights / member_weights.sum(),
        runs[0].metadata,
    )


def _fit_learner(
    training_set: RegressionDataset,
    validation_set: RegressionDataset,
    options: LearnerOptions,
    rng: np.random.Generator,
    overlap: int,
) -> FitResult:
    lag_count = training_set.x.shape[1]
    match options.model:
        case "pso-lssvm":
            return fit_lssvm(training_set, options, rng, overlap)
        case "svr":
            return FitResult(fit_svr(training_set, options))
        case "linear":
            return FitResult(fit_linear(training_set, options.l2 or 0.0))
        case "arima":
            return FitResult(fit_arima(training_set.y[:, 0], options.order, lag_count))
        case "naive" | "seasonal-naive":
            return FitResult(build_lag_model(lag_count, 1 if options.model == "naive" else lag_count))
    return fit_network(training_set, validation_set, options, rng)
