"""A panel's profile networks, which map four weeks of the target to the whole horizon."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.downsampling import Downsampler
from swarmcast.features.weekly_windows import PanelTrainingSet, WeeklyWindows
from swarmcast.models.auto.networks import NetworkConfig, NetworkEnsemble, TrainingExamples

PROFILE_CONFIG = NetworkConfig(
    layer_sizes=(128, 128, 128),
    levels=(0.5,),
    network_count=1,
    batch_size=256,
    step_count=5000,
    learning_rate=1.8e-3,
    finetune_steps_per_day=0,
    finetune_learning_rate=0.0,
    input_noise=0.0,
    weight_decay=0.1,
    loss_smoothing_width=0.01,
)


@dataclass(frozen=True)
class ProfileNetworks:
    """Two networks with different inputs, so that their errors are less correlated."""

    absolute: NetworkEnsemble  # takes the values
    relative: NetworkEnsemble  # takes their deviations from the median day

    @classmethod
    def fit(cls, training_set: PanelTrainingSet, rng: np.random.Generator) -> Self:
        def get_batch(is_relative: bool, indices: Ints) -> tuple[Floats, Floats, Floats]:
            windows, targets, loss_weights = training_set.get_batch(indices.ravel())
            inputs, baseline = _build_inputs(windows, training_set.downsampler, is_relative)
            return inputs, targets - baseline, loss_weights

        config, count = PROFILE_CONFIG.scale_step_count(training_set.size_fraction), len(training_set)
        variants = (
            TrainingExamples(count, count, partial(get_batch, is_relative)) for is_relative in (False, True)
        )
        return cls(*(NetworkEnsemble.fit(config, examples, 1.0, rng) for examples in variants))

    def predict(self, windows: WeeklyWindows, downsampler: Downsampler) -> Floats:
        """Return encoded forecasts of shape (rows, horizon length)."""
        forecasts = []
        for networks, is_relative in ((self.absolute, False), (self.relative, True)):
            inputs, baseline = _build_inputs(windows, downsampler, is_relative)
            forecasts.append(baseline + networks.predict(inputs)[:, 0])
        return np.asarray(np.mean(forecasts, axis=0))


def _build_inputs(
    windows: WeeklyWindows, downsampler: Downsampler, is_relative: bool
) -> tuple[Floats, Floats]:
    """Return the network inputs, and a baseline forecast: the mean of the median week and the median day."""
    days, flat_shape = windows.days, (len(windows.days), -1)
    previous_week, last_week = days[:, -14:-7], days[:, -7:]
    median_day = np.sort(last_week, axis=1)[:, 3:4]
    recent_days = last_week[:, [0, 1, 4, 5, 6]] if is_relative else last_week
    profiles = np.hstack([recent_days, windows.median_week, previous_week[:, [0, 1, 6]]])
    day_means = np.einsum("rdp->rd", days) / downsampler.points_per_day
    context = [median_day.reshape(flat_shape), windows.zero_distance]
    if is_relative:
        scale = np.abs(last_week - median_day).reshape(flat_shape).mean(axis=1, keepdims=True) + 0.04
        profiles = (profiles - median_day) / np.sqrt(scale / 2)[..., None]
        day_means, context = day_means / np.sqrt(scale), [*context, np.log(scale) + 1.3]
    leads = np.arange(downsampler.horizon_length)
    baseline = (windows.median_week + median_day).reshape(flat_shape).take(leads, axis=1, mode="wrap") / 2
    return np.hstack([profiles.reshape(flat_shape), 2 * day_means, *context]) / 2, baseline
