"""Robust scaling of a series and its covariates, whatever their level, volatility and spikes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.timeseries.view import View

MAD_TO_DEVIATION = 1.48
LOCAL_SCALE_WEIGHT = 0.8  # the fraction of a window's scale that comes from its own volatility
# Heavy-tailed prices are compressed, and load stays nearly linear. A normal distribution's tail is about 3.3.
TAIL_RATIO_RAMP, ASINH_SCALE_RAMP = (3.7, 4.5), (4, 1.3)
MIN_YEARLY_HISTORY_DAYS = 330
MAX_COVARIATE_Z_SCORE = 10
SPIKY_TAIL_RATIO = 12  # the absolute deviations' 99.9th percentile over their mean; 4 if normal


@dataclass(frozen=True)
class WindowScaler:
    """Scaling constants, fitted once at each search."""

    global_scale: float  # the target's robust deviation from its season's median
    asinh_scale: float  # in window scales
    median: float  # the target's overall median
    mean_absolute_deviation: float  # the target's mean absolute deviation from `median`
    has_yearly_features: bool  # whether the history is long enough for time-of-year features
    covariate_means: tuple[float, ...]  # of the future, then the past covariates
    covariate_multipliers: tuple[float, ...]  # inverse standard deviations
    # These are centred on their median, divided by their mean absolute deviation and compressed by asinh.
    spiky_covariate_indices: tuple[int, ...]

    @classmethod
    def from_view(cls, view: View) -> Self:
        """Fit the scaler to the history of `view`."""
        season = min(view.window_spec.seasonal_period, view.history_length)
        seasons = view.target[view.history_length % season :].reshape(-1, season)
        deviations = np.abs(seasons - np.median(seasons, axis=1, keepdims=True))
        median = float(np.median(view.target))
        mean_deviation = float(np.abs(view.target - median).mean()) or abs(median) * 1e-3 or 1.0
        scale = max(MAD_TO_DEVIATION * float(np.median(deviations)), float(deviations.mean()) / 2)
        scale = scale or mean_deviation
        tail_ratio = float(np.quantile(deviations, 0.999)) / scale
        # The horizon is left out, so that a small change to tomorrow's weather cannot redirect a search.
        statistics = [
            _fit_covariate(column) for column in (*view.future[: view.history_length].T, *view.past.T)
        ]
        return cls(
            scale,
            float(np.interp(tail_ratio, TAIL_RATIO_RAMP, ASINH_SCALE_RAMP)),
            median,
            mean_deviation,
            view.history_length / view.window_spec.steps_per_day >= MIN_YEARLY_HISTORY_DAYS,
            tuple(location for location, _, _ in statistics),
            tuple(multiplier for _, multiplier, _ in statistics),
            tuple(index for index, (_, _, is_spiky) in enumerate(statistics) if is_spiky),
        )

    def compute_scaling(self, history: Floats, season: int) -> Floats:
        """Return each window's location and scale (rows, 2) from `history`, its last two seasons."""
        location = compute_row_medians(history[:, -season:])
        deviation = MAD_TO_DEVIATION * compute_row_medians(np.abs(history - compute_row_medians(history)))
        return np.hstack(
            [location, LOCAL_SCALE_WEIGHT * deviation + (1 - LOCAL_SCALE_WEIGHT) * self.global_scale]
        )

    def encode(self, values: Floats, scaling: Floats) -> Floats:
        scaled = (values - scaling[..., :1]) / (scaling[..., 1:] * self.asinh_scale)
        return np.arcsinh(scaled.astype(np.float32)) * self.asinh_scale

    def decode(self, encoded: Floats, scaling: Floats) -> Floats:
        return np.asarray(
            scaling[..., :1]
            + scaling[..., 1:] * self.asinh_scale * np.sinh(np.clip(encoded / self.asinh_scale, -30, 30))
        )

    def decode_errors(self, encoded_targets: Floats, errors: Floats, scaling: Floats) -> Floats:
        """Convert `errors` (actual minus forecast) from encoded values to target units."""
        return self.decode(encoded_targets, scaling) - self.decode(encoded_targets - errors, scaling)

    def standardize_covariate(self, index: int, values: Floats) -> Floats:
        scaled = ((values - self.covariate_means[index]) * self.covariate_multipliers[index]).astype(
            np.float32
        )
        if index in self.spiky_covariate_indices:
            scaled = np.arcsinh(scaled)
        return np.maximum(np.minimum(scaled, MAX_COVARIATE_Z_SCORE), -MAX_COVARIATE_Z_SCORE)

    def standardize_future(self, view: View, indices: Ints) -> list[Floats]:
        """Return each `future` covariate at the step `indices`, standardized."""
        columns = enumerate(view.future.T)
        return [self.standardize_covariate(index, column[indices]) for index, column in columns]


def has_spikes(values: Floats) -> bool:
    """Return whether `values` have a heavy tail. A rare flag does not count."""
    deviations = np.abs(values - np.median(values))
    is_heavy_tailed = np.quantile(deviations, 0.999) > SPIKY_TAIL_RATIO * deviations.mean()
    return bool(is_heavy_tailed and len(np.unique(values)) > 2)


def _fit_covariate(values: Floats) -> tuple[float, float, bool]:
    """Return the location and multiplier that standardize `values`, and whether they have spikes."""
    if not np.ptp(values):
        return float(values.mean()), 0.0, False
    if has_spikes(values):
        median = float(np.median(values))
        return median, 1 / float(np.abs(values - median).mean()), True
    return float(values.mean()), 1 / float(values.std()), False


def compute_error_weights(encoded_targets: Floats, scaling: Floats) -> Floats:
    """Return weights that make an encoded error the geometric mean of itself and the decoded error."""
    return np.asarray(np.sqrt(scaling[..., 1:] * np.hypot(1, encoded_targets)))


def compute_row_medians(values: Floats) -> Floats:
    """Return each row's median, of shape (rows, 1). Sorting is several times faster than `np.median`."""
    ordered, size = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, size // 2, None] + ordered[:, (size - 1) // 2, None]) / 2
