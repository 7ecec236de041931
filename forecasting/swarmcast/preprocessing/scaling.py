"""Per-column scaling, with parameters estimated from the training rows only."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Floats

MAD_TO_DEVIATION = 1.4826  # for normal data


@dataclass(frozen=True)
class Scaler:
    location: Floats
    scale: Floats

    @classmethod
    def fit(cls, rows: Floats, method: str) -> Self:
        low, high = rows.min(axis=0), rows.max(axis=0)
        if method == "0..1":
            location, scale = low, high - low
        elif method == "-1..1":
            location, scale = (low + high) / 2, (high - low) / 2
        elif method == "zscore":
            location, scale = rows.mean(axis=0), rows.std(axis=0)
        else:
            location = np.median(rows, axis=0)
            scale = MAD_TO_DEVIATION * np.median(np.abs(rows - location), axis=0)
            scale = np.where(scale > 0, scale, rows.std(axis=0))  # a sparse indicator has MAD 0
        return cls(location, np.where(high > low, scale, 0))

    def encode(self, rows: Floats) -> Floats:
        """Scale `rows`. A column that was constant in training is always mapped to 0."""
        return (rows - self.location) / np.where(self.scale > 0, self.scale, np.inf)

    def decode(self, scaled: Floats) -> Floats:
        return scaled * self.scale + self.location
