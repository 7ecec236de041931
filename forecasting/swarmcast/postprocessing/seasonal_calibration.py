"""Quantiles of long forecasts, whose errors depend on the lead, the time of day and the time of year."""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.postprocessing.calibration import find_idle_steps
from swarmcast.preprocessing.harmonics import DAYS_PER_YEAR

SEASON_BANDWIDTH_DAYS = 25
UNIFORM_KERNEL_WEIGHT = 0.1  # of the days at other times of year
LEAD_BANDWIDTH = 0.5  # in the logarithm of the lead
RECENT_DAYS, RECENT_EXPONENT = 60, 0.5  # intervals partly follow the errors of the latest days


def compute_seasonal_offsets(errors: Floats, days: Ints, levels: Sequence[float]) -> Floats:
    """Return offsets from the last origin's forecast, of shape (leads, steps of a day, levels).

    `errors` is `actual - forecast` of shape (origins, leads, steps of a day), NaN where unknown. `days` is
    the day index of each origin and lead.
    """
    is_known = np.isfinite(errors)
    magnitudes = np.abs(np.where(is_known, errors, 0))
    if not magnitudes.any():
        return np.zeros((*errors.shape[1:], len(levels)))
    log_leads = np.log1p(np.arange(errors.shape[1]))
    kernel = np.exp(-np.abs(log_leads[:, None] - log_leads) / LEAD_BANDWIDTH)
    lead_scales = (kernel @ magnitudes.sum(axis=(0, 2)) / (kernel @ is_known.sum(axis=(0, 2))))[:, None]
    scales = lead_scales * _estimate_seasonal_scales(magnitudes / lead_scales, is_known, days)
    is_scored = is_known & ~find_idle_steps(scales)
    scores = np.where(is_scored, errors, 0) / (scales + 1e-300)
    recency = np.exp((days - days[-1, 0]).clip(max=0) / RECENT_DAYS)[:, :, None] * is_scored
    volatility = np.average(np.abs(scores), weights=recency) / np.abs(scores[is_scored]).mean()
    radii = np.quantile(np.abs(scores[is_scored]), np.abs(2 * np.array(levels) - 1))
    shape = np.sign(np.array(levels) - 0.5) * radii
    return np.asarray(volatility**RECENT_EXPONENT * scales[-1, :, :, None] * shape)


def _estimate_seasonal_scales(magnitudes: Floats, is_known: Bools, days: Ints) -> Floats:
    """Return the mean of `magnitudes` at the same time of day and around the same time of year."""
    day_of_year, calendar_days = (days % DAYS_PER_YEAR).astype(int), np.arange(DAYS_PER_YEAR)
    distances = np.abs(calendar_days[:, None] - calendar_days)
    distances = np.minimum(distances, DAYS_PER_YEAR - distances)
    kernel = np.exp(-0.5 * (distances / SEASON_BANDWIDTH_DAYS) ** 2) + UNIFORM_KERNEL_WEIGHT
    totals, counts = np.zeros((2, len(calendar_days), magnitudes.shape[2]))
    np.add.at(totals, day_of_year, magnitudes)
    np.add.at(counts, day_of_year, is_known.astype(float))
    return np.asarray((kernel @ totals / (kernel @ counts + 1e-300))[day_of_year])
