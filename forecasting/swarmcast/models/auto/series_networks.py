"""The multi-output and per-step networks of one series: their inputs, targets and training settings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.datasets import WindowDataset
from swarmcast.features.windows import LAST_CYCLE_INDEX, REGRESSION_INDEX
from swarmcast.models.auto.hyperparameters import KernelHyperparameters
from swarmcast.models.auto.networks import NetworkConfig, NetworkEnsemble, TrainingExamples

MULTI_OUTPUT_CONFIG = NetworkConfig(
    layer_sizes=(32,),
    levels=(0.5,),
    network_count=3,
    batch_size=48,
    step_count=500,
    learning_rate=4e-3,
    finetune_steps_per_day=3,
    finetune_learning_rate=2e-4,
    input_noise=0.1,
    weight_decay=2.0,
    loss_smoothing_width=0.3,
)
STEP_CONFIG = NetworkConfig(
    layer_sizes=(48, 24),
    levels=(0.1, 0.5, 0.9),
    network_count=3,
    batch_size=128,
    step_count=1100,
    learning_rate=1e-2,
    finetune_steps_per_day=3,
    finetune_learning_rate=3e-4,
    input_noise=0.15,
    weight_decay=1.5,
    loss_smoothing_width=0.05,
)
MULTI_OUTPUT_FULL_ROW_COUNT = 300  # with fewer rows, these networks get less weight and fewer training steps
MULTI_OUTPUT_INPUT_DEVIATION = 0.5
STANDARDIZATION_ROW_COUNT = 200


def _compute_baseline(baseline_forecasts: Floats) -> Floats:
    """Return the mean of the last cycle and the rolling regressions, whose residuals the networks predict."""
    return (baseline_forecasts[..., LAST_CYCLE_INDEX, :] + baseline_forecasts[..., REGRESSION_INDEX, :]) / 2


@dataclass(frozen=True)
class MultiOutputNetworks:
    """Predict the whole horizon at once, from inputs that are scaled by the searched relevances."""

    networks: NetworkEnsemble
    input_multiplier: float

    @classmethod
    def fit(
        cls,
        dataset: WindowDataset,
        rows_per_day: float,
        hyperparameters: KernelHyperparameters,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> Self:
        row_count = dataset.labeled_row_count
        deviation = float(hyperparameters.scale_features(dataset.horizon_features[:row_count]).std())
        multiplier = MULTI_OUTPUT_INPUT_DEVIATION / (deviation or 1.0)
        examples = _build_multi_output_examples(dataset, rows_per_day, hyperparameters, multiplier)
        day_count = row_count / rows_per_day * min(1, row_count / MULTI_OUTPUT_FULL_ROW_COUNT)
        config = MULTI_OUTPUT_CONFIG.scale_to_history(day_count)
        return cls(NetworkEnsemble.fit(config, examples, noise_ratio, rng), multiplier)

    def finetune(
        self,
        dataset: WindowDataset,
        rows_per_day: float,
        hyperparameters: KernelHyperparameters,
        day_count: int,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> Self:
        examples = _build_multi_output_examples(dataset, rows_per_day, hyperparameters, self.input_multiplier)
        return replace(self, networks=self.networks.finetune(examples, day_count, noise_ratio, rng))

    def predict(self, dataset: WindowDataset, hyperparameters: KernelHyperparameters) -> Floats:
        """Return the encoded forecast for the last row of `dataset`."""
        correction = self.networks.predict(
            hyperparameters.scale_features(dataset.horizon_features[-1:]) * self.input_multiplier
        )[0, 0]
        return np.asarray(_compute_baseline(dataset.baseline_forecasts[-1]) + correction)


def _build_multi_output_examples(
    dataset: WindowDataset, rows_per_day: float, hyperparameters: KernelHyperparameters, multiplier: float
) -> TrainingExamples:
    def get_batch(indices: Ints) -> tuple[Floats, Floats, Floats]:
        inputs = hyperparameters.scale_features(dataset.horizon_features[indices]) * multiplier
        residuals = dataset.targets[indices] - _compute_baseline(dataset.baseline_forecasts[indices])
        return inputs, residuals, dataset.observed[indices]

    return TrainingExamples(dataset.labeled_row_count, rows_per_day, get_batch)


@dataclass(frozen=True)
class StepNetworks:
    """Predict the median and an 80% interval of each lead separately, with weights shared across leads."""

    networks: NetworkEnsemble
    feature_means: Floats
    feature_multipliers: Floats

    @classmethod
    def fit(
        cls,
        config: NetworkConfig,
        dataset: WindowDataset,
        rows_per_day: float,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> Self:
        features = dataset.step_features[: dataset.labeled_row_count]
        sample = features[:: max(1, len(features) // STANDARDIZATION_ROW_COUNT)].astype(np.float32)
        # Pareto scaling: dividing by the root of the deviation keeps low-variance features small.
        means, multipliers = sample.mean(axis=(0, 1)), 1 / (np.sqrt(sample.std(axis=(0, 1))) + 0.05)
        for column in np.flatnonzero(np.ptp(sample, axis=(0, 1)) == 0):
            # A constant feature, such as the time of year in a short history, has untrained weights.
            multipliers[column] = bool(np.ptp(features[:, :, column]))
        examples = _build_step_examples(dataset, rows_per_day, means, multipliers)
        return cls(NetworkEnsemble.fit(config, examples, noise_ratio, rng), means, multipliers)

    def finetune(
        self,
        dataset: WindowDataset,
        rows_per_day: float,
        day_count: int,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> Self:
        examples = _build_step_examples(dataset, rows_per_day, self.feature_means, self.feature_multipliers)
        return replace(self, networks=self.networks.finetune(examples, day_count, noise_ratio, rng))

    def predict(self, dataset: WindowDataset, rows: slice | Ints = slice(-1, None)) -> Floats:
        """Return the encoded forecast and its lower and upper half-width, of shape (3, rows, length)."""
        inputs = (dataset.step_features[rows] - self.feature_means) * self.feature_multipliers
        outputs = self.networks.predict(inputs.reshape(-1, inputs.shape[-1]))
        lower, median, upper = outputs[..., 0].T.reshape(3, *inputs.shape[:2])
        half_widths = compute_half_widths(lower, median, upper)
        return np.concatenate([[_compute_baseline(dataset.baseline_forecasts[rows]) + median], half_widths])


def compute_half_widths(lower: Floats, median: Floats, upper: Floats) -> Floats:
    """Return the lower and upper half-width, stacked, with a floor. The last axis is the lead."""
    widths = np.abs(upper - lower)
    min_half_widths = widths / 5 + widths.mean(axis=-1, keepdims=True) / 20 + 1e-4
    return np.asarray(np.maximum([median - lower, upper - median], min_half_widths))


def _build_step_examples(
    dataset: WindowDataset, rows_per_day: float, means: Floats, multipliers: Floats
) -> TrainingExamples:
    length = dataset.targets.shape[1]
    features = dataset.step_features.reshape(-1, len(means))

    def get_batch(indices: Ints) -> tuple[Floats, Floats, Floats]:
        rows, leads = np.divmod(indices, length)
        inputs = features.take(indices, axis=0) - means
        inputs *= multipliers
        baseline = _compute_baseline(dataset.baseline_forecasts[rows, :, leads, None])[..., 0]
        residuals = dataset.targets.take(indices) - baseline
        return inputs, residuals[..., None], dataset.observed.take(indices)[..., None]

    return TrainingExamples(dataset.labeled_row_count * length, rows_per_day * length, get_batch)
