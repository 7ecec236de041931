"""Features of each past day of a window: how anomalous it was, and how similar to the latest days."""

from functools import cache

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.analogs import predict_from_analogs
from swarmcast.features.weekly_windows import WEEK_COUNT, WeeklyWindows

RECENT_DAY_COUNT = 14
ANALOG_DAY_COUNT = 2
MIN_NOISE_SCALE = 0.003  # in window scales


class PastDayFeatures:
    """Inputs of the similar-day networks, for a forecast of the `horizon_days` after each window."""

    def __init__(self, windows: WeeklyWindows, horizon_days: int) -> None:
        days, median_week = windows.days, windows.median_week
        row_count, _, day_length = days.shape
        self.windows = windows
        self.median_forecast = median_week.take(np.arange(horizon_days), axis=1, mode="wrap")
        weeks = days.reshape(row_count, WEEK_COUNT, 7, day_length)
        self.residuals = (weeks - median_week[:, None]).reshape(days.shape)
        self.differences = days - np.roll(days, 1, axis=1)
        self.day_means = _average_last_axis(days)
        self.residual_maes = _average_last_axis(abs(self.residuals))
        self.difference_maes = _average_last_axis(abs(self.differences))
        # Shape (rows, 1): the recent MAEs of the median week and the previous day, and their harmonic mean.
        recent = slice(-RECENT_DAY_COUNT, None)
        self.weekly_mae = _average_last_axis(self.residual_maes[:, recent])[:, None] + MIN_NOISE_SCALE
        self.daily_mae = 0.6 * _average_last_axis(self.difference_maes[:, recent])[:, None] + MIN_NOISE_SCALE
        self.noise_scale = 2 / (1 / self.weekly_mae + 1 / self.daily_mae)
        self.correction_scale = 1.3 * self.noise_scale**0.7
        analog_forecast, self.analog_distance = predict_from_analogs(
            days[:, -ANALOG_DAY_COUNT:].reshape(row_count, -1),
            day_length,
            np.arange(horizon_days * day_length),
        )
        self.analog_forecast = analog_forecast.reshape(row_count, horizon_days, day_length)
        self.day_features = self._build_day_features()
        self.window_features = self._build_window_features()

    def _build_day_features(self) -> Floats:
        """Return (features, rows, days): mainly each day's distance from the latest and the median days."""
        days, median_week = self.windows.days, self.windows.median_week
        centered = days - self.day_means[..., None]
        mean_day = median_week.mean(axis=1, keepdims=True)
        references = np.concatenate(
            [days[:, -2:], median_week[:, -1:], mean_day, self.median_forecast[:, :7]], axis=1
        )
        references -= _average_last_axis(references)[..., None]
        variances = _average_last_axis(centered**2)
        variance_sums = variances[:, None] + _average_last_axis(references**2)[..., None]
        distances = np.sqrt(np.abs(variance_sums - references @ centered.mT * (2 / days.shape[2])))
        distances = distances.transpose(1, 0, 2)
        # How similar each day's predecessors are to the last day.
        predecessor_distances = [np.roll(distances[1], lag, axis=1) for lag in (1, 2)]
        magnitudes = np.array([*distances, *predecessor_distances, self.residual_maes, self.difference_maes])
        signed = np.array(
            [
                _average_last_axis(self.residuals),
                _average_last_axis(self.residuals[..., -days.shape[2] // 6 :]),
                self.day_means - self.day_means[:, -1:],
                (np.sqrt(variances) - 0.85) / 2,
            ]
        )
        log_magnitudes = np.log(magnitudes / self.noise_scale + 0.3)
        return np.vstack(
            [log_magnitudes, np.arcsinh(signed / self.correction_scale), [self.windows.observed]]
        )

    def _build_window_features(self) -> Floats:
        """Return (rows, features): the mean and the last day's features, and the series' noise statistics."""
        windows, features = self.windows, self.day_features
        residuals = self.residuals[:, -RECENT_DAY_COUNT:].reshape(len(self.noise_scale), -1)
        roughness = _average_last_axis(np.abs(np.diff(residuals)))[:, None] / self.weekly_mae + 0.05
        analog_ratio = (self.analog_distance + MIN_NOISE_SCALE) / (
            self.difference_maes[:, -1:] + MIN_NOISE_SCALE
        )
        mae_ratio = self.weekly_mae / self.daily_mae
        statistics = np.log([7 * self.noise_scale, windows.scale + 1e-3, mae_ratio, roughness, analog_ratio])
        return np.vstack(
            [_average_last_axis(features), features[..., -1], statistics[..., 0], windows.zero_distance.T - 2]
        ).T

    def build_attention_inputs(self) -> Floats:
        """Return (rows * days, features): each day's features, its position, and the window's features."""
        feature_count, row_count, day_count = self.day_features.shape
        positions = _get_position_features(day_count)
        input_count = feature_count + len(positions) + self.window_features.shape[1]
        inputs = np.empty((input_count, row_count, day_count), np.float32)
        day_part, position_part, window_part = np.split(
            inputs, [feature_count, feature_count + len(positions)]
        )
        day_part[:], position_part[:] = self.day_features, positions[:, None]
        window_part[:] = self.window_features.T[..., None]
        return inputs.reshape(len(inputs), -1).T

    def build_correction_inputs(self, forecast: Floats) -> Floats:
        """Return the inputs (rows, features) for correcting `forecast` (rows, horizon days, day length)."""
        row_count = len(forecast)
        deviations = np.hstack(
            [
                self.residuals[:, -2:].reshape(row_count, -1),
                self.windows.days[:, -1] - forecast[:, 0],
                self.differences[:, -1],
                self.day_means[:, -RECENT_DAY_COUNT:] - self.day_means[:, -1:],
            ]
        )
        scaled = np.arcsinh(deviations * (0.7 / self.correction_scale))
        return np.hstack([forecast[:, :2].reshape(row_count, -1) / 2, scaled, self.window_features])

    def build_correction_basis(self, forecast: Floats) -> Floats:
        """Return (rows, horizon days, basis vectors, day length), whose coefficients a network predicts.

        The vectors rescale `forecast`, smooth it, move it toward a baseline or continue a recent residual.
        """
        baselines = self.analog_forecast, self.windows.days[:, -1:], self.median_forecast
        basis = [
            self.correction_scale[..., None] * (forecast - _average_last_axis(forecast)[..., None]),
            (np.roll(forecast, 1, axis=2) + np.roll(forecast, -1, axis=2) - 2 * forecast) / 4,
            *(0.3 * (baseline - forecast) for baseline in baselines),
            0.3 * self.residuals[:, -1:],
            0.5 * self.residuals[:, -7:].mean(axis=1, keepdims=True),
        ]
        return np.stack(np.broadcast_arrays(*basis), axis=2)


def _average_last_axis(values: Floats) -> Floats:
    """On a short axis, a matrix product is several times faster than `np.mean`."""
    size = values.shape[-1]
    return (values.reshape(-1, size) @ np.full(size, 1 / size, np.float32)).reshape(values.shape[:-1])


@cache
def _get_position_features(day_count: int) -> Floats:
    ages = np.arange(day_count, 0, -1)
    return np.array(
        [*(ages % 7 == np.arange(7)[:, None]), ages == 2, np.log(ages) - 2.5, ages / day_count, 1 / ages]
    )
