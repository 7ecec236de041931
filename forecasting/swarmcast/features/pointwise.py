"""Pointwise features: one row for each downsampled point, with its `future` covariates and calendar."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.downsampling import Downsampler
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.timeseries.view import View

SLOW_MEAN_HOURS, FAST_MEAN_HOURS = 20, 2.8  # time constants of the covariates' exponential moving averages
ANOMALY_THRESHOLD = 0.5  # in window scales
COMPOSITE_FIT_DAYS, COMPOSITE_RIDGE_PENALTY = 180, 0.01


def fit_composite_slopes(view: View, scaler: WindowScaler) -> Floats:
    """Return the linear combination of `future` covariates that best explains the target's daily changes.

    The composite has unit variance. For a price it approximates the residual load (load less renewables).
    """
    cycle = view.window_spec.short_period
    indices = np.arange(max(0, view.history_length - COMPOSITE_FIT_DAYS * cycle), view.history_length)
    covariates, target = np.column_stack(scaler.standardize_future(view, indices)), view.target[indices]
    target = scaler.encode(target, np.array([np.median(target), scaler.global_scale]))
    changes = covariates[cycle:] - covariates[:-cycle]
    gram = changes.T @ changes + COMPOSITE_RIDGE_PENALTY * len(changes) * np.eye(covariates.shape[1])
    slopes = np.linalg.solve(gram, changes.T @ (target[cycle:] - target[:-cycle]))
    return np.asarray(slopes / ((covariates @ slopes).std() + 1e-6))


@dataclass(frozen=True)
class PointwiseFeatures:
    scaling: Floats  # (2,): location and scale
    target: Floats  # (points,), encoded; arbitrary within the horizon
    observed: Floats  # (points,): the observed fraction of each point's steps
    anomaly_scores: Floats  # (points,): the excess distance from the values a day and a week earlier
    # (points, 3, covariates and composite): the value, its slow mean, and its distance from its fast mean
    covariates: Floats
    # (points, 8): sine and cosine of the time of day; Sunday or holiday; Saturday; the composite's daily
    # mean, its distances from the daily maximum and minimum, and its gradient
    context: Floats
    day_numbers: Ints  # (points,), in local time

    @classmethod
    def from_view(
        cls,
        view: View,
        scaler: WindowScaler,
        slopes: Floats,
        downsampler: Downsampler,
        end: int,
        offsets: Ints,
    ) -> Self:
        """Build the points at increasing `offsets` from the step `end`, scaled as a window ending there."""
        layout, calendar = view.window_spec, view.calendar
        day, week, factor = downsampler.points_per_day, 7 * downsampler.points_per_day, downsampler.factor
        max_lag = max(week - offsets[0], 2 * week)
        indices = end + np.arange(-max_lag * factor, (offsets[-1] + 1) * factor)
        day_numbers = (indices - end + calendar.phase[end])[::factor] // layout.short_period
        indices = np.minimum(layout.wrap_indices(indices), len(view.future) - 1)
        known_indices, points = np.minimum(indices, view.history_length - 1), offsets + max_lag

        scaling_indices = indices[: max_lag * factor][-2 * layout.seasonal_period :]
        scaling = scaler.compute_scaling(view.target[None, scaling_indices], layout.seasonal_period)[0]
        target = scaler.encode(downsampler.downsample_values(view.target[known_indices]), scaling)
        deviations = np.abs(target[points] - (target[points - day] + target[points - week]) / 2)

        values = downsampler.downsample_values(np.column_stack(scaler.standardize_future(view, indices)))
        values -= values[max_lag - 2 * week : max_lag].mean(axis=0)
        values = np.column_stack([values, values @ slopes])
        slow_means, fast_means = (
            _compute_moving_average(values, hours * day / 24) for hours in (SLOW_MEAN_HOURS, FAST_MEAN_HOURS)
        )

        point_indices = indices[points * factor]
        angles = 2 * np.pi * calendar.phase[point_indices] / layout.short_period
        calendar_features = np.sin(angles), np.cos(angles), *calendar.get_rest_day_flags(point_indices)
        daily_features = _build_daily_features(values[:, -1], day_numbers - day_numbers[0])
        return cls(
            scaling,
            target[points],
            downsampler.downsample_values(view.is_observed[known_indices])[points],
            np.maximum(deviations - ANOMALY_THRESHOLD, 0),
            np.stack([values, slow_means, values - fast_means], axis=1)[points],
            np.column_stack([*calendar_features, daily_features[points]]),
            day_numbers[points],
        )


def _compute_moving_average(values: Floats, time_constant: float) -> Floats:
    weights = np.exp(-np.arange(round(4 * time_constant)) / time_constant)
    return np.column_stack([np.convolve(x, weights / weights.sum())[: len(x)] for x in values.T])


def _build_daily_features(composite: Floats, day_numbers: Ints) -> Floats:
    counts = np.bincount(day_numbers)
    starts = np.cumsum(counts) - counts
    sums, maxima, minima = (
        ufunc.reduceat(composite, starts)[day_numbers] for ufunc in (np.add, np.maximum, np.minimum)
    )
    means = sums / counts[day_numbers]
    return np.column_stack([means, composite - maxima, composite - minima, np.gradient(composite)])
