"""Impute the gaps in a series. A gap's values depend only on earlier values and the reading that ends it."""

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.preprocessing.runs import find_runs

AVERAGED_PERIOD_COUNT = 4
MAX_INTERPOLATED_STEPS = 2  # of the method `auto`: a line is as accurate as anything over so few


def impute_gaps(values: Floats, method: str, short_period: int, seasonal_period: int) -> Floats:
    """Return `values` with each NaN imputed by the job's `gaps` method, or zeros if all are NaN."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return np.zeros_like(values)
    if not is_missing.any():
        return values
    present = np.flatnonzero(~is_missing)
    if method == "forward":
        return values[np.maximum.accumulate(np.where(is_missing, present[0], np.arange(len(values))))]
    imputed: Floats = np.interp(np.arange(len(values)), present, values[present])
    if method == "linear":
        return imputed
    for start, stop in find_runs(is_missing).tolist():
        if method == "seasonal":
            _impute_seasonal_mean(imputed, start, stop, short_period)
        elif stop - start > MAX_INTERPOLATED_STEPS or stop == len(values):
            period = seasonal_period if start > seasonal_period else short_period
            _impute_last_period(imputed, start, stop, period, seasonal_period)
    return imputed


def _impute_seasonal_mean(values: Floats, start: int, stop: int, period: int) -> None:
    if period_count := min(AVERAGED_PERIOD_COUNT, start // period):
        profile = values[start - period_count * period : start].reshape(period_count, period).mean(axis=0)
        values[start:stop] = np.resize(profile, stop - start)


def _impute_last_period(values: Floats, start: int, stop: int, period: int, decay_steps: int) -> None:
    """Repeat the last `period` values, offset to meet the readings on either side of the gap."""
    if start <= period:
        return
    length = stop - start
    pattern = np.resize(values[start - period : start], length + 1)
    pattern += (values[start - 1] - values[start - 1 - period]) * np.exp(-np.arange(length + 1) / decay_steps)
    if stop < len(values):
        pattern += (values[stop] - pattern[-1]) * np.linspace(0, 1, length + 2)[1:]
    values[start:stop] = pattern[:-1]
