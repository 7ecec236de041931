"""A panel's similar-day networks: attention over past days, and a correction of their weighted mean."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.downsampling import Downsampler
from swarmcast.features.past_days import PastDayFeatures
from swarmcast.features.weekly_windows import PanelTrainingSet, WeeklyWindows
from swarmcast.learners.adamw import AdamW
from swarmcast.learners.batched_networks import compute_pinball_gradient
from swarmcast.models.auto.networks import NetworkConfig, NetworkEnsemble

CORRECTOR_CONFIG = NetworkConfig(
    layer_sizes=(160, 160),
    levels=(0.5,),
    network_count=1,
    batch_size=128,
    step_count=8000,
    learning_rate=2e-3,
    finetune_steps_per_day=0,
    finetune_learning_rate=0.0,
    input_noise=0.0,
    weight_decay=0.03,
    loss_smoothing_width=0.01,
)
ATTENTION_LAYER_SIZES = (48, 32, 32)
MEDIAN_LEVEL = np.array(CORRECTOR_CONFIG.levels, np.float32)
ATTENTION_BIAS = 3.0  # in logits


@dataclass(frozen=True)
class SimilarDayNetworks:
    attention: NetworkEnsemble  # predicts the logits
    corrector: NetworkEnsemble

    @classmethod
    def fit(cls, training_set: PanelTrainingSet, rng: np.random.Generator) -> Self:
        config, downsampler = (
            CORRECTOR_CONFIG.scale_step_count(training_set.size_fraction),
            training_set.downsampler,
        )
        features = PastDayFeatures(training_set.get_batch(np.zeros(1, int))[0], downsampler.horizon_days)
        attention = NetworkEnsemble.initialize(
            replace(config, layer_sizes=ATTENTION_LAYER_SIZES),
            features.build_attention_inputs().shape[1],
            2 * downsampler.horizon_days,
            rng,
        )
        input_count = features.build_correction_inputs(features.median_forecast).shape[1]
        coefficient_count = features.build_correction_basis(features.median_forecast)[0, :, :, 0].size
        corrector = NetworkEnsemble.initialize(
            config, input_count, downsampler.horizon_length + coefficient_count, rng
        )
        optimizers = [AdamW(network.weights, config.weight_decay) for network in (attention, corrector)]
        for learning_rate in config.compute_learning_rate_schedule().tolist():
            indices = rng.integers(len(training_set), size=config.batch_size)
            windows, targets, loss_weights = training_set.get_batch(indices)
            forward = SimilarDayForwardPass(cls(attention, corrector), windows, downsampler)
            output_gradient = loss_weights * compute_pinball_gradient(
                forward.forecast - targets, MEDIAN_LEVEL, config.loss_smoothing_width
            )
            for optimizer, gradient in zip(
                optimizers, forward.compute_gradients(output_gradient), strict=True
            ):
                optimizer.step(gradient, learning_rate)
        return cls(
            attention.copy_optimizer_state(optimizers[0]), corrector.copy_optimizer_state(optimizers[1])
        )

    def predict(self, windows: WeeklyWindows, downsampler: Downsampler) -> Floats:
        """Return encoded forecasts of shape (rows, horizon length)."""
        return SimilarDayForwardPass(self, windows, downsampler).forecast


class SimilarDayForwardPass:
    """A forecast, with the intermediate values that backpropagation needs."""

    def __init__(
        self, networks: SimilarDayNetworks, windows: WeeklyWindows, downsampler: Downsampler
    ) -> None:
        horizon_days, length = downsampler.horizon_days, downsampler.horizon_length
        self.networks, self.features = networks, PastDayFeatures(windows, horizon_days)
        row_count, day_count, _ = windows.days.shape
        self.attention_activations = networks.attention.compute_activations(
            self.features.build_attention_inputs()
        )
        logits = self.attention_activations[-1].reshape(row_count, day_count, -1).transpose(0, 2, 1)
        logits = logits + _get_attention_biases(horizon_days, day_count)
        self.weights = np.exp(logits - logits.max(axis=2, keepdims=True))  # (rows, 2 * horizon_days, days)
        self.weights /= self.weights.sum(axis=2, keepdims=True)
        mean = (self.weights[:, :horizon_days] + self.weights[:, horizon_days:]) @ windows.days / 2
        self.basis = self.features.build_correction_basis(mean)
        self.corrector_activations = networks.corrector.compute_activations(
            self.features.build_correction_inputs(mean)
        )
        offsets, coefficients = np.split(self.corrector_activations[-1][0], [length], axis=1)
        corrected = mean + (coefficients.reshape(row_count, horizon_days, 1, -1) @ self.basis)[:, :, 0]
        self.forecast: Floats = (
            corrected.reshape(row_count, -1)[:, :length] + offsets * self.features.correction_scale
        )

    def compute_gradients(self, output_gradient: Floats) -> tuple[Floats, Floats]:
        """Return the attention network's gradient, with the correction held constant, and the corrector's."""
        row_count, horizon_days, _, day_length = self.basis.shape
        day_gradient = np.zeros((row_count, horizon_days, day_length), output_gradient.dtype)
        day_gradient.reshape(row_count, -1)[:, : output_gradient.shape[1]] = output_gradient
        coefficient_gradient = (self.basis @ day_gradient[..., None]).reshape(row_count, -1)
        corrector_gradient = np.hstack(
            [output_gradient * self.features.correction_scale, coefficient_gradient]
        )
        weight_gradient = np.tile(day_gradient @ self.features.windows.days.mT / 2, (1, 2, 1))
        mean_gradient = (self.weights * weight_gradient).sum(axis=2, keepdims=True)
        logit_gradient = (self.weights * (weight_gradient - mean_gradient)).mT.reshape(
            1, -1, 2 * horizon_days
        )
        return (
            self.networks.attention.compute_gradient(self.attention_activations, logit_gradient),
            self.networks.corrector.compute_gradient(self.corrector_activations, corrector_gradient[None]),
        )


@cache
def _get_attention_biases(horizon_days: int, day_count: int) -> Floats:
    """Each forecast day has two attention heads: one biased toward its weekday, one toward the last day."""
    days = np.arange(day_count)
    is_same_weekday = days % 7 == np.arange(horizon_days)[:, None] % 7
    is_last_day = np.tile(days == day_count - 1, (horizon_days, 1))
    return ATTENTION_BIAS * np.vstack([is_same_weekday, is_last_day], dtype=np.float32)
