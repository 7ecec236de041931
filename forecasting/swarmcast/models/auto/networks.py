"""Small ensembles of networks, trained by backpropagation and fine-tuned as rows become labeled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.learners.adamw import AdamW
from swarmcast.learners.batched_networks import BatchedNetworks, compute_pinball_gradient

SAMPLING_TIME_CONSTANT_DAYS = 1500  # of the exponential decay of a row's sampling probability
RECENT_BATCH_FRACTION, RECENT_DAY_COUNT = 0.2, 30  # the part of a fine-tuning batch from the latest days
WARMUP_STEP_COUNT = 20
FULL_TRAINING_DAYS = 700  # of history, for the full step count
MAX_FINETUNE_DAYS = 20


@dataclass(frozen=True)
class NetworkConfig:
    """Architecture and training settings. `input_noise` and `weight_decay` apply at noise ratio 1."""

    layer_sizes: tuple[int, ...]  # of the hidden layers
    levels: tuple[float, ...]  # quantile levels of the outputs
    network_count: int
    batch_size: int
    step_count: int  # of the optimizer
    learning_rate: float  # at its peak
    finetune_steps_per_day: int
    finetune_learning_rate: float
    input_noise: float  # a standard deviation
    weight_decay: float
    loss_smoothing_width: float  # of the pinball loss

    def scale_step_count(self, size_fraction: float) -> Self:
        """Reduce `step_count` for a dataset of `size_fraction` times the full size, to limit overfitting."""
        return replace(self, step_count=max(1, round(self.step_count * min(1, size_fraction**0.5))))

    def scale_to_history(self, day_count: float) -> Self:
        return self.scale_step_count(day_count / FULL_TRAINING_DAYS)

    def compute_learning_rate_schedule(self) -> Floats:
        steps = np.arange(1, self.step_count + 1)
        warmup, decay = np.minimum(steps / WARMUP_STEP_COUNT, 1), 1.5 * (1 - steps / self.step_count) + 0.05
        return self.learning_rate * np.minimum(warmup, decay)


@dataclass(frozen=True)
class TrainingExamples:
    """`count` examples in time order. `get_batch` maps indices to inputs, targets and loss weights."""

    count: int
    count_per_day: float
    get_batch: Callable[[Ints], tuple[Floats, Floats, Floats]]


@dataclass(frozen=True)
class NetworkEnsemble:
    """Networks of one configuration. Trained weights are float16, which halves the stored size."""

    config: NetworkConfig
    shape: tuple[int, int]  # input and output counts; each output is predicted at every quantile level
    weights: Floats
    second_moments: Floats  # AdamW's mean second moment in each layer, from which fine-tuning resumes

    @cached_property
    def _stack(self) -> BatchedNetworks:
        return BatchedNetworks(
            (self.shape[0], *self.config.layer_sizes, self.shape[1] * len(self.config.levels))
        )

    @cached_property
    def _float32_weights(self) -> Floats:
        return self.weights.astype(np.float32, copy=False)

    @classmethod
    def initialize(
        cls, config: NetworkConfig, input_count: int, output_count: int, rng: np.random.Generator
    ) -> Self:
        """Return networks with random float32 weights, which an optimizer may update in place."""
        empty = cls(config, (input_count, output_count), np.empty(0), np.empty(0))
        return replace(empty, weights=empty._stack.initialize_weights(config.network_count, rng))

    @classmethod
    def fit(
        cls, config: NetworkConfig, examples: TrainingExamples, noise_ratio: float, rng: np.random.Generator
    ) -> Self:
        inputs, targets, _ = examples.get_batch(np.zeros(1, int))
        networks = cls.initialize(config, inputs.shape[-1], targets.shape[-1], rng)
        learning_rates = config.compute_learning_rate_schedule()
        return networks._train(AdamW(networks.weights), examples, learning_rates, noise_ratio, 0, rng)

    def finetune(
        self, examples: TrainingExamples, day_count: int, noise_ratio: float, rng: np.random.Generator
    ) -> Self:
        step_count = self.config.finetune_steps_per_day * min(day_count, MAX_FINETUNE_DAYS)
        learning_rates = np.full(step_count, self.config.finetune_learning_rate)
        second_moments = np.repeat(self.second_moments, self._stack.block_sizes, axis=1)
        optimizer = AdamW(self._float32_weights.copy(), second_moments=second_moments)
        return self._train(optimizer, examples, learning_rates, noise_ratio, RECENT_BATCH_FRACTION, rng)

    def predict(self, inputs: Floats) -> Floats:
        """Return the networks' mean output, of shape (rows, levels, outputs)."""
        outputs = self.compute_activations(inputs)[-1].mean(axis=0)
        return np.asarray(outputs.reshape(len(inputs), len(self.config.levels), -1))

    def compute_activations(self, inputs: Floats) -> list[Floats]:
        return self._stack.forward(self._float32_weights, inputs)

    def compute_gradient(self, activations: list[Floats], output_gradient: Floats) -> Floats:
        return self._stack.compute_gradient(self._float32_weights, activations, output_gradient)

    def copy_optimizer_state(self, optimizer: AdamW) -> Self:
        """Return networks with the weights and second moments of `optimizer`, in their stored precision."""
        sizes = self._stack.block_sizes
        moments = np.add.reduceat(optimizer.second_moments, np.cumsum(sizes) - sizes, axis=1) / sizes
        return replace(
            self, weights=optimizer.weights.astype(np.float16), second_moments=moments.astype(np.float32)
        )

    def _train(
        self,
        optimizer: AdamW,
        examples: TrainingExamples,
        learning_rates: Floats,
        noise_ratio: float,
        recent_fraction: float,
        rng: np.random.Generator,
    ) -> Self:
        config, stack, weights = self.config, self._stack, optimizer.weights
        optimizer.weight_decay = config.weight_decay * noise_ratio**2
        levels = np.repeat(np.array(config.levels, np.float32), self.shape[1])
        noise = _get_noise_table(config.network_count * config.batch_size * self.shape[0])
        for learning_rate in learning_rates.tolist():
            indices = _sample_indices(examples, config, recent_fraction, rng)
            inputs, targets, loss_weights = examples.get_batch(indices)
            offset = rng.integers(len(noise) - inputs.size)
            inputs += noise[offset : offset + inputs.size].reshape(inputs.shape) * (
                config.input_noise * noise_ratio
            )
            activations = stack.forward(weights, inputs)
            output_gradient = compute_pinball_gradient(
                activations[-1] - targets, levels, config.loss_smoothing_width
            )
            output_gradient *= loss_weights
            optimizer.step(stack.compute_gradient(weights, activations, output_gradient), learning_rate)
        return self.copy_optimizer_state(optimizer)


def _sample_indices(
    examples: TrainingExamples, config: NetworkConfig, recent_fraction: float, rng: np.random.Generator
) -> Ints:
    """Return example indices of shape (networks, batch size). Later examples are more probable."""
    draws = rng.random((config.network_count, config.batch_size))
    time_constant = SAMPLING_TIME_CONSTANT_DAYS * examples.count_per_day
    ages = -time_constant * np.log1p(draws * np.expm1(-examples.count / time_constant))
    recent = slice(round(recent_fraction * config.batch_size))
    ages[:, recent] = draws[:, recent] ** 2 * min(RECENT_DAY_COUNT * examples.count_per_day, examples.count)
    return np.asarray(examples.count - 1 - ages.astype(int))


@cache
def _get_noise_table(size: int) -> Floats:
    """Return normal samples to slice input noise from. Sampling anew would cost more than a training step."""
    return np.random.default_rng(0).standard_normal(4 * size, np.float32)
