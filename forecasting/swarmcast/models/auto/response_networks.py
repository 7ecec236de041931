"""Networks that map the `future` covariates to the target directly, as a power curve maps wind to output.

The other members scale each window by its own recent level, which hides a response that does not move.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.response import ResponseEncoding
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.models.auto.networks import NetworkConfig, NetworkEnsemble, TrainingExamples
from swarmcast.models.auto.series_networks import compute_half_widths
from swarmcast.timeseries.view import View

RESPONSE_CONFIG = NetworkConfig(
    layer_sizes=(48, 24),
    levels=(0.1, 0.5, 0.9),
    network_count=3,
    batch_size=128,
    step_count=1200,
    learning_rate=1e-2,
    finetune_steps_per_day=3,
    finetune_learning_rate=4e-4,
    input_noise=0.12,
    weight_decay=0.5,
    loss_smoothing_width=0.05,
)
TRIAL_CONFIG = replace(RESPONSE_CONFIG, network_count=1, step_count=500)
MAX_EXAMPLE_COUNT = 40_000
MIN_ROW_COUNT = 28
MAX_HOLDOUT_ROW_COUNT, HOLDOUT_SHARE = 90, 0.25
FINETUNE_RECENT_ROW_COUNT, FINETUNE_EARLIER_ROW_COUNT = 6, 18
CANDIDATE_WEIGHTS = np.linspace(0, 1, 11)
MIN_WEIGHT, MAX_WEIGHT = 0.3, 0.7
ENSEMBLE_WEIGHT_BONUS = 0.1  # the full ensemble on all rows is better than the trial


@dataclass(frozen=True)
class ResponseNetworks:
    networks: NetworkEnsemble
    encoding: ResponseEncoding
    half_width_multiplier: float

    @classmethod
    def fit(
        cls,
        view: View,
        scaler: WindowScaler,
        stride: int,
        lssvm_errors: Floats,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> tuple[Self, float] | None:
        """Return the networks and their prior weight, or None if a trial adds little to the LS-SVM.

        `lssvm_errors` are out of sample, in the target's units, at the latest labeled daily rows.
        """
        spec = view.window_spec
        daily_starts = _list_start_indices(view, spec.short_period)
        if len(daily_starts) < MIN_ROW_COUNT:
            return None
        holdout_count = min(len(lssvm_errors), MAX_HOLDOUT_ROW_COUNT, int(HOLDOUT_SHARE * len(daily_starts)))
        holdout_starts, starts = daily_starts[-holdout_count:], _list_start_indices(view, stride)
        encoding = ResponseEncoding.from_view(view)
        examples = _build_examples(view, scaler, encoding, starts, stride)
        trial_count = int(np.count_nonzero(starts + spec.length <= holdout_starts[0])) * spec.length
        if not trial_count:
            return None
        trial_networks = NetworkEnsemble.fit(
            TRIAL_CONFIG, replace(examples, count=trial_count), noise_ratio, rng
        )
        medians = cls(trial_networks, encoding, 1.0).predict(view, scaler, holdout_starts)[1]
        errors = view.target[holdout_starts[:, None] + np.arange(spec.length)] - medians
        weight = _find_best_weight(lssvm_errors[-holdout_count:], errors)
        if weight < MIN_WEIGHT:
            return None
        config = RESPONSE_CONFIG.scale_to_history(2 * len(daily_starts))
        networks = NetworkEnsemble.fit(config, examples, noise_ratio, rng)
        return cls(networks, encoding, 1.0), min(weight + ENSEMBLE_WEIGHT_BONUS, MAX_WEIGHT)

    def match_half_widths(
        self, view: View, scaler: WindowScaler, scaling: Floats, half_widths: Floats
    ) -> Self:
        """Scale the half-widths to the mean of `half_widths`, against which errors are standardized.

        `scaling` and `half_widths` belong to the latest labeled daily rows.
        """
        starts = _list_start_indices(view, view.window_spec.short_period)[-len(scaling) :]
        rows = slice(-len(starts), None)
        ratio = (
            half_widths[:, rows].mean() / self.predict_encoded(view, scaler, starts, scaling[rows])[1].mean()
        )
        return replace(self, half_width_multiplier=self.half_width_multiplier * float(ratio))

    def predict_encoded(
        self, view: View, scaler: WindowScaler, start_indices: Ints, scaling: Floats
    ) -> tuple[Floats, Floats]:
        """Return the median (rows, length) and half-widths (2, rows, length) in each window's `scaling`."""
        lower, median, upper = scaler.encode(self.predict(view, scaler, start_indices), scaling)
        return median, self.half_width_multiplier * compute_half_widths(lower, median, upper)

    def finetune(
        self,
        view: View,
        scaler: WindowScaler,
        stride: int,
        day_count: int,
        noise_ratio: float,
        rng: np.random.Generator,
    ) -> Self:
        """Train on the latest rows and a sample of earlier ones, at a cost independent of the history."""
        starts = _list_start_indices(view, stride)
        earlier = np.sort(rng.choice(starts, FINETUNE_EARLIER_ROW_COUNT * min(day_count, 10)))
        starts = np.concatenate([earlier, starts[-FINETUNE_RECENT_ROW_COUNT:]])
        examples = _build_examples(view, scaler, self.encoding, starts, stride)
        return replace(self, networks=self.networks.finetune(examples, day_count, noise_ratio, rng))

    def predict(self, view: View, scaler: WindowScaler, start_indices: Ints) -> Floats:
        """Return q10, the median and q90 in the target's units, with shape (3, rows, length)."""
        features = self.encoding.build_features(view, scaler, start_indices)
        outputs = self.networks.predict(features.reshape(-1, features.shape[-1]))[..., 0].T
        indices = start_indices[:, None] + np.arange(view.window_spec.length)
        return self.encoding.decode_outputs(outputs.reshape(3, *indices.shape), view, scaler, indices)


def _list_start_indices(view: View, stride: int) -> Ints:
    """Return the latest start indices, `stride` apart and ascending, whose horizons are over."""
    spec = view.window_spec
    last = view.history_length - -(-spec.length // stride) * stride
    return np.arange(last, spec.short_period - 1, -stride)[: max(100, MAX_EXAMPLE_COUNT // spec.length)][::-1]


def _build_examples(
    view: View, scaler: WindowScaler, encoding: ResponseEncoding, start_indices: Ints, stride: int
) -> TrainingExamples:
    spec = view.window_spec
    indices = (start_indices[:, None] + np.arange(spec.length)).ravel()
    features = encoding.build_features(view, scaler, start_indices).reshape(len(indices), -1)
    targets = encoding.encode_targets(view, scaler, indices)[:, None]
    loss_weights = view.is_observed[indices, None].astype(np.float32)

    def get_batch(batch: Ints) -> tuple[Floats, Floats, Floats]:
        return features.take(batch, axis=0), targets[batch], loss_weights[batch]

    return TrainingExamples(len(indices), spec.length * spec.short_period / stride, get_batch)


def _find_best_weight(errors: Floats, other_errors: Floats) -> float:
    """Return the weight of `other_errors` at which the blend's MAE is lowest. NaN errors are ignored."""
    blends = errors + CANDIDATE_WEIGHTS[:, None, None] * (other_errors - errors)
    return float(CANDIDATE_WEIGHTS[np.nansum(np.abs(blends), axis=(1, 2)).argmin()])
