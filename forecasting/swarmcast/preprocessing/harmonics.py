"""Fourier features of the time of year."""

import numpy as np

from swarmcast.arrays import Floats

DAYS_PER_YEAR = 365.2425


def build_yearly_harmonics(year_fractions: Floats, order: int) -> Floats:
    """Return the sine and cosine of each harmonic from 1 to `order`, of shape (rows, 2 * order)."""
    angles = 2 * np.pi * np.outer(year_fractions, np.arange(1, order + 1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(angles), -1)
