"""Naive forecasts: the reference for every score, and the last fallback."""

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.models.contract import Forecaster, Model, Prediction
from swarmcast.postprocessing.calibration import compute_quantile_offsets
from swarmcast.timeseries.view import View

MAX_ERROR_ORIGIN_COUNT = 56  # earlier forecasts, one cycle apart, whose errors give the quantiles


def select_seasonal_period(view: View) -> int:
    """Return the longest of the season, the cycle and 1 that fits in the history."""
    return next(
        period
        for period in (view.window_spec.seasonal_period, view.window_spec.short_period, 1)
        if period <= view.history_length
    )


def predict_seasonal_naive(view: View) -> Floats:
    """Return, for each lead, the latest known value at the same phase of the season."""
    period = select_seasonal_period(view)
    return view.target[view.history_length - period + np.arange(view.window_spec.length) % period]


def compute_seasonal_mae(view: View, step_count: int | None = None) -> float:
    """Return seasonal naive's in-sample MAE over the last `step_count` steps, or the whole history."""
    period = select_seasonal_period(view)
    target = view.target[-step_count - period :] if step_count else view.target
    return float(np.abs(target[period:] - target[:-period]).sum() / max(1, len(target) - period))


class SeasonalNaiveForecaster(Forecaster):
    """Repeats the last season. It has no parameters, so its model is empty."""

    def get_period(self, view: View) -> int:
        return select_seasonal_period(view)

    def optimize(
        self, view: View, rng: np.random.Generator, previous: Model | None = None, pooled: Model | None = None
    ) -> Model:
        return Model()

    def predict(self, model: Model, view: View) -> Prediction:
        period, leads = self.get_period(view), np.arange(view.window_spec.length)
        stride = (
            view.window_spec.short_period
            if view.history_length >= period + 8 * view.window_spec.short_period
            else 1
        )
        starts = np.arange(view.history_length, period - 1, -stride)[: MAX_ERROR_ORIGIN_COUNT + 1, None]
        forecasts = view.target[starts - period + leads % period]
        indices = np.minimum(starts + leads, view.history_length - 1)
        is_observed = (starts + leads < view.history_length) & view.is_observed[indices]
        errors = np.where(is_observed, view.target[indices] - forecasts, np.nan)
        return Prediction(
            forecasts[0], forecasts[0][:, None] + compute_quantile_offsets(errors, self.job.quantiles)
        )


class NaiveForecaster(SeasonalNaiveForecaster):
    """Repeats the last value."""

    def get_period(self, view: View) -> int:
        return 1
