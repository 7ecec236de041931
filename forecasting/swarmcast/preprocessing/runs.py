"""Runs of consecutive true values."""

import numpy as np

from swarmcast.arrays import Bools, Ints


def find_runs(flags: Bools) -> Ints:
    """Return the start and stop index of each run of True, with shape (runs, 2)."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
