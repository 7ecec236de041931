"""Windows of four weeks of the target alone, cheap enough to take at every hour of every series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.arrays import Floats, Ints
from swarmcast.features.asinh_transform import compute_window_weights
from swarmcast.features.downsampling import Downsampler
from swarmcast.features.synthetic import generate_synthetic_series
from swarmcast.timeseries.view import View

WEEK_COUNT = 4
MAX_POINTS_PER_SERIES = 9000
MAX_ENCODED_VALUE = 6  # in window scales
MAX_SYNTHETIC_SERIES = 5000
SYNTHETIC_WINDOW_FRACTION = 0.65


@dataclass(frozen=True)
class WeeklyWindows:
    """A batch of windows, each standardized by its last week."""

    days: Floats  # (rows, WEEK_COUNT * 7, points per day)
    observed: Floats  # (rows, WEEK_COUNT * 7): 1 where a day's last point is observed
    location: Floats  # (rows, 1)
    scale: Floats  # (rows, 1)

    @classmethod
    def from_points(cls, points: Floats, observed: Floats, day_length: int) -> Self:
        location = points[:, -7 * day_length :].mean(axis=1, keepdims=True)
        encoded = points - location
        scale = 1.25 * np.abs(encoded[:, -7 * day_length :]).mean(axis=1, keepdims=True) + 1e-6
        encoded /= scale
        np.clip(encoded, -MAX_ENCODED_VALUE, MAX_ENCODED_VALUE, out=encoded)
        days = encoded.reshape(len(points), -1, day_length)
        return cls(days, observed[:, day_length - 1 :: day_length], location, scale)

    @classmethod
    def from_view(cls, view: View, downsampler: Downsampler) -> Self:
        """Build the single window that ends at the origin of `view`."""
        day_length = downsampler.points_per_day
        padded = _pad_series(*_downsample_history(view, downsampler), day_length)
        points, observed = padded[:, None, -WEEK_COUNT * 7 * day_length :]
        return cls.from_points(points, observed, day_length)

    @cached_property
    def median_week(self) -> Floats:
        """Shape (rows, 7, points per day)."""
        first, second, third, last = np.split(self.days, WEEK_COUNT, axis=1)
        lower = np.maximum(np.minimum(first, second), np.minimum(third, last))
        return np.asarray((lower + np.minimum(np.maximum(first, second), np.maximum(third, last))) / 2)

    @property
    def zero_distance(self) -> Floats:
        """The compressed distance of `location` from zero, of shape (rows, 1)."""
        return np.asarray(np.arcsinh(self.location / self.scale))

    def decode(self, encoded: Floats) -> Floats:
        return np.asarray(self.location + self.scale * encoded)


class PanelTrainingSet:
    """Training windows from a panel's series and from synthetic ones.

    A panel's series share their weather, so a few weeks contain few events, which networks overfit.
    `size_fraction` is the panel's size relative to one that needs the full training budget.
    """

    def __init__(
        self, views: Sequence[View], downsampler: Downsampler, size_fraction: float, rng: np.random.Generator
    ) -> None:
        day_length = downsampler.points_per_day
        self.size_fraction = min(1, size_fraction)
        self.downsampler, self.lookback = downsampler, WEEK_COUNT * 7 * day_length
        real = [_downsample_history(view, downsampler) for view in views]
        synthetic_count = max(len(views), round(MAX_SYNTHETIC_SERIES * self.size_fraction**0.5))
        synthetic = generate_synthetic_series(
            [points for points, _ in real], day_length, synthetic_count, rng
        )
        pairs = [*real, *((points, np.ones_like(points)) for points in synthetic)]
        series = [_pad_series(points, observed, day_length) for points, observed in pairs]
        width = self.lookback + downsampler.horizon_length
        edges = np.cumsum([0, *(padded.shape[1] for padded in series)])
        starts = [np.arange(start, stop - width + 1) for start, stop in pairwise(edges)]
        real_starts, synthetic_starts = (
            np.concatenate(starts[: len(real)]),
            np.concatenate(starts[len(real) :]),
        )
        real_count = round(len(synthetic_starts) * (1 / SYNTHETIC_WINDOW_FRACTION - 1))
        self._starts = np.append(synthetic_starts, rng.choice(real_starts, real_count))
        self._points, self._observed = sliding_window_view(np.hstack(series), width, axis=1)

    def __len__(self) -> int:
        return len(self._starts)

    def get_batch(self, indices: Ints) -> tuple[WeeklyWindows, Floats, Floats]:
        """Return the windows at `indices`, their targets and the targets' loss weights."""
        points, observed = self._points[self._starts[indices]], self._observed[self._starts[indices]]
        history, horizon = slice(self.lookback), slice(self.lookback, None)
        day_length = self.downsampler.points_per_day
        windows = WeeklyWindows.from_points(points[:, history], observed[:, history], day_length)
        targets = (points[:, horizon] - windows.location) / windows.scale
        weights = observed[:, horizon] * compute_window_weights(windows.scale)
        return windows, np.clip(targets, -MAX_ENCODED_VALUE, MAX_ENCODED_VALUE), weights


def _downsample_history(view: View, downsampler: Downsampler) -> tuple[Floats, Floats]:
    """Return the latest points of the target, and the observed fraction of each."""
    start = -min(view.history_length // downsampler.factor, MAX_POINTS_PER_SERIES) * downsampler.factor
    return downsampler.downsample_values(view.target[start:]), downsampler.downsample_values(
        view.is_observed[start:]
    )


def _pad_series(points: Floats, observed: Floats, day_length: int) -> Floats:
    """Stack `points` and `observed`, left-padded with unobserved copies of the first week."""
    padding = np.resize(points[: 7 * day_length], (WEEK_COUNT - 1) * 7 * day_length)
    return np.hstack([[padding, np.zeros_like(padding)], [points, observed]], dtype=np.float32)
