"""Analog forecasting: predict from what followed the past segments that best match the latest one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.arrays import Floats, Ints

ANALOG_COUNT = 3
TARGET_POINTS_PER_CYCLE = 24  # a finer cycle is subsampled to about this many points
IGNORED_OFFSET_FRACTION = 0.8  # of a constant offset's contribution to the squared distance


def predict_from_analogs(history: Floats, cycle: int, leads: Ints) -> tuple[Floats, Floats]:
    """Return the forecast (rows, leads) from `history` (rows, steps), and the best distance (rows, 1).

    Segments may lie at any lag, so periods that the calendar lacks are found too, such as a tide's.
    """
    stride = max(1, cycle // TARGET_POINTS_PER_CYCLE)
    width = max(3, cycle // stride)
    segments = sliding_window_view(history[:, (history.shape[1] - 1) % stride :: stride], width, axis=1)
    min_lag = max(1, width // 3)
    differences = segments[:, -1:] - segments[:, -1 - min_lag :: -1]
    offsets = np.einsum("rlp->rl", differences) / width
    mean_squares = np.einsum("rlp,rlp->rl", differences, differences) / width
    squared_distances = mean_squares - IGNORED_OFFSET_FRACTION * offsets**2 + 1e-6
    best = np.argsort(squared_distances, axis=1, kind="stable")[:, :ANALOG_COUNT]
    rows, lags = np.arange(len(history))[:, None], ((best + min_lag) * stride)[..., None]
    best_distances = squared_distances[rows, best]
    weights = np.square(best_distances[:, :1] / best_distances)
    continuations = history[rows[..., None], leads % lags - lags] + offsets[rows, best, None]
    forecast = (weights[:, None] @ continuations)[:, 0] / weights.sum(axis=1, keepdims=True)
    return forecast, np.sqrt(best_distances[:, :1])
