"""Impute a `future` covariate past its last reading, as a weather forecast that ends before the horizon."""

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.preprocessing.harmonics import DAYS_PER_YEAR, build_yearly_harmonics
from swarmcast.timeseries.view import WindowSpec

MAX_HISTORY_DAYS = 4 * 365
MIN_HISTORY_DAYS = 7
RECENT_DAYS = 28  # the climatology of a history under a year is their mean
HARMONIC_ORDER = 2
WEEKDAY_PENALTY = 4  # in days: weather has no weekly pattern, but a load forecast does
MAX_DISCRETE_VALUE_COUNT = 12  # a flag or a category code has no meaningful mean


def impute_trailing_gap(values: Floats, is_valid: Bools, window_spec: WindowSpec) -> Floats:
    """Return `values`, whose steps after the last valid one decay to the covariate's climatology.

    The first day of the gap keeps its imputed values, and the second is a linear transition.
    """
    start, width = len(values) - int(is_valid[::-1].argmax()), int(window_spec.steps_per_day)
    day_count = min(MAX_HISTORY_DAYS, start // width) if width else 0
    if day_count < MIN_HISTORY_DAYS or len(values) - start <= width:
        return values
    history = values[start - day_count * width : start].reshape(day_count, width)
    if len(np.unique(history)) <= min(MAX_DISCRETE_VALUE_COUNT, history.size // 3):
        return values
    steps = np.arange(len(values) - start)
    forecast = _predict_days(history, -(-len(steps) // width)).ravel()[: len(steps)]
    forecast = np.clip(forecast, history.min(), history.max())
    weights = np.clip((steps + 1) / width - 1, 0, 1)
    return np.concatenate([values[:start], values[start:] + weights * (forecast - values[start:])])


def _predict_days(history: Floats, day_count: int) -> Floats:
    """Return the climatology of the next `day_count` days, plus an AR(1) forecast of the anomaly."""
    days = np.arange(-len(history), day_count)
    has_year = len(history) >= 365
    harmonics = build_yearly_harmonics(days / DAYS_PER_YEAR, HARMONIC_ORDER if has_year else 0)
    features = np.column_stack([np.eye(7)[days % 7], np.ones(len(days)), harmonics])
    rows = slice(0 if has_year else max(0, len(history) - RECENT_DAYS), len(history))
    penalties = np.diag(WEEKDAY_PENALTY * (np.arange(features.shape[1]) < 7))
    gram = features[rows].T @ features[rows] + penalties
    climatology = features @ np.linalg.solve(gram, features[rows].T @ history[rows])
    anomalies = (history - climatology[: len(history)]).mean(axis=1)
    correlation = anomalies[1:] @ anomalies[:-1] / (anomalies @ anomalies + 1e-300)
    decay = max(0, correlation) ** np.arange(1, day_count + 1)
    return np.asarray(climatology[len(history) :] + anomalies[-1] * decay[:, None])
