"""The yearly baseline: a climatology by time of year, day type and time of day, plus a local level.

It is stateless. Each candidate is a ridge regression on days, with or without the time of year, whose
residuals follow an exponentially weighted level. A rolling-origin backtest on the series' own history gives
the candidates' weights and the quantiles, so a series without a yearly pattern does not get one.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.daily_table import DailyTable, FeatureBlock
from swarmcast.models.contract import Prediction
from swarmcast.postprocessing.seasonal_calibration import compute_seasonal_offsets
from swarmcast.preprocessing.smoothing import compute_exponential_means
from swarmcast.timeseries.view import View

YEAR_DAYS, MIN_OBSERVED_DAYS = 365, 330
LEVEL_TIME_CONSTANTS = (3, 15, 100)  # days
ORIGIN_STRIDE_DAYS, MAX_ORIGIN_COUNT = 11, 80
MIN_TRAINING_DAYS = 60
MIN_CALIBRATION_ORIGIN_COUNT = 30  # origins in the first year count only to reach this number
WEIGHT_EXPONENT = 16  # a candidate with 4% more error gets about half the weight
PRIOR_SCORED_DAYS = 60  # with this many days past the first year, the exponent is halved
ERROR_TIME_CONSTANT = 700  # days
SHIFT_RAMP = (7, 11)  # distances between levels, over their median, at which a weight is 0 and 1
SHIFT_LEAD_DAYS = slice(3, 10)  # over which the levels are compared
MAX_ANOMALY_CORRELATION = 0.95


def has_yearly_history(view: View) -> bool:
    """Return whether `view` has steps of at most a day, and observations on about a year of days."""
    steps_per_day = view.window_spec.steps_per_day
    if steps_per_day < 1 or view.history_length < YEAR_DAYS * steps_per_day:
        return False
    return bool(np.isfinite(DailyTable.from_view(view).actuals).any(axis=1).sum() >= MIN_OBSERVED_DAYS)


def predict_yearly_baseline(view: View, levels: Sequence[float]) -> Prediction:
    """Return the forecast of a view that satisfies `has_yearly_history`."""
    table = DailyTable.from_view(view)
    day_count = table.history_day_count
    origins = np.arange(day_count, MIN_TRAINING_DAYS, -ORIGIN_STRIDE_DAYS)[:MAX_ORIGIN_COUNT][::-1]
    days = origins[:, None] + np.arange(len(table.indices) - day_count)
    features = table.build_day_type_features()
    if view.future.size:
        features = features.concatenate(table.build_covariate_features())
    forecasts = np.stack(
        [
            _backtest_regression(table, block, time_constant, days)
            for block in (features, features.concatenate(table.build_yearly_features()))
            for time_constant in LEVEL_TIME_CONSTANTS
        ]
    )
    actuals = np.pad(table.actuals, ((0, days.shape[1]), (0, 0)), constant_values=np.nan)[days]
    weights = _compute_candidate_weights(np.nansum(np.abs(actuals - forecasts), axis=3), days)
    combined = np.einsum("cl,cols->ols", weights, forecasts)
    combined = _follow_level_shifts(combined, fastest=forecasts[len(LEVEL_TIME_CONSTANTS)])
    first = min(int(origins.searchsorted(YEAR_DAYS)), max(0, len(origins) - MIN_CALIBRATION_ORIGIN_COUNT))
    offsets = compute_seasonal_offsets((actuals - combined)[first:], days[first:], levels)
    point = table.select_horizon(combined[-1])
    return Prediction(point, point[:, None] + table.select_horizon(offsets))


def _follow_level_shifts(combined: Floats, fastest: Floats) -> Floats:
    """Move `combined` to the `fastest` candidate at the origins where their levels differ unusually."""
    distances = np.abs((fastest - combined)[:, SHIFT_LEAD_DAYS].mean(axis=(1, 2)))
    weights = np.interp(distances / (np.median(distances) + 1e-300), SHIFT_RAMP, (0, 1))
    return np.asarray(combined + weights[:, None, None] * (fastest - combined))


def _backtest_regression(
    table: DailyTable, features: FeatureBlock, time_constant: float, days: Ints
) -> Floats:
    """Return forecasts (origins, leads, steps of a day) of `days` (origins, leads), out of sample."""
    targets, origins = table.targets, days[:, 0]
    inputs = features.values[: len(targets)]
    input_levels, target_levels = (  # row i is the level before day i
        np.vstack([values[:1], compute_exponential_means(values, time_constant)])
        for values in (inputs, targets)
    )
    input_anomalies, target_anomalies = inputs - input_levels[:-1], targets - target_levels[:-1]
    weighted = input_anomalies * np.isfinite(table.actuals).mean(axis=1, keepdims=True)
    segments = [slice(start, stop) for start, stop in pairwise([0, *origins])]
    grams, moments = (
        np.cumsum([weighted[rows].T @ values[rows] for rows in segments], axis=0)
        for values in (input_anomalies, target_anomalies)
    )
    coefficients = np.linalg.solve(grams + np.diag(features.penalties), moments)
    forecasts = (features.values[days] - input_levels[origins, None]) @ coefficients
    forecasts += target_levels[origins, None]

    # The last day's deviation from the level decays at the rate of the residuals' autocorrelation.
    residuals = target_anomalies - input_anomalies @ coefficients[-1]
    correlation = np.vdot(residuals[1:], residuals[:-1]) / (np.vdot(residuals, residuals) + 1e-300)
    decay = np.clip(correlation, 0, MAX_ANOMALY_CORRELATION) ** np.arange(1, days.shape[1] + 1)
    fitted = (inputs[origins - 1] - input_levels[origins])[:, None] @ coefficients
    deviations = (targets[origins - 1] - target_levels[origins])[:, None] - fitted
    return np.asarray(forecasts + decay[:, None] * deviations)


def _compute_candidate_weights(errors: Floats, days: Ints) -> Floats:
    """Return weights (candidates, leads) from absolute `errors` (candidates, origins, leads) at `days`."""
    day_count, leads = days[-1, 0], np.arange(1, days.shape[1] + 1)
    # The time of year can be judged only on days that have a counterpart a year earlier.
    relevance = (days >= YEAR_DAYS) * np.exp((days - day_count) / ERROR_TIME_CONSTANT)
    kernel = np.exp(-np.abs(np.log(leads[:, None] / leads))) / np.sqrt(leads[:, None])  # pools similar leads
    totals = (errors * relevance).sum(axis=1) @ kernel + 1e-300
    scored_days = max(0, day_count - YEAR_DAYS)
    weights = (totals.min(axis=0) / totals) ** (
        WEIGHT_EXPONENT * scored_days / (scored_days + PRIOR_SCORED_DAYS)
    )
    return np.asarray(weights / weights.sum(axis=0))
