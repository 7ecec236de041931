"""Downsampling to about one point an hour, for members whose cost would grow with a finer step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.timeseries.view import WindowSpec

TARGET_POINTS_PER_DAY = 24
MAX_HORIZON_DAYS = 15


@dataclass(frozen=True)
class Downsampler:
    factor: int  # steps in a point
    points_per_day: int
    horizon_length: int  # complete points in the horizon

    @classmethod
    def from_layout(cls, layout: WindowSpec) -> Self | None:
        """Return None if the step exceeds 2 hours, or the horizon is under one point or over 15 days."""
        factor = find_downsampling_factor(layout.short_period, TARGET_POINTS_PER_DAY)
        is_horizon_supported = factor <= layout.length <= MAX_HORIZON_DAYS * layout.short_period
        if layout.steps_per_day < TARGET_POINTS_PER_DAY / 2 or not is_horizon_supported:
            return None
        return cls(factor, layout.short_period // factor, layout.length // factor)

    @property
    def horizon_days(self) -> int:
        """The horizon in days, rounded up."""
        return -(-self.horizon_length // self.points_per_day)

    def downsample_values(self, values: Floats | Bools) -> Floats:
        """Return the mean of each complete group of `factor` steps along the first axis."""
        complete = values[: len(values) // self.factor * self.factor]
        return np.asarray(complete.reshape(-1, self.factor, *values.shape[1:]).mean(axis=1, dtype=float))

    def upsample_forecast(self, points: Floats, reference: Floats) -> Floats:
        """Return `points` at full resolution, with the variation within each point from `reference`."""
        centers = np.arange(len(points)) * self.factor + (self.factor - 1) / 2
        differences = points - self.downsample_values(reference)
        return reference + np.interp(np.arange(len(reference)), centers, differences)


def find_downsampling_factor(count: int, min_count: int) -> int:
    """Return the largest divisor of `count` whose quotient is at least `min_count`, or else 1."""
    return next(factor for factor in range(max(1, count // min_count), 0, -1) if count % factor == 0)
