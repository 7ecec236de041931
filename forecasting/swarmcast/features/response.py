"""Inputs for learning the target's response to its `future` covariates, in one scale for all of time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.window_scaler import WindowScaler, has_spikes
from swarmcast.timeseries.view import View

SPIKY_ASINH_SCALE, LINEAR_ASINH_SCALE = 3.0, 30.0  # in mean absolute deviations
MIN_REST_DAY_Z_SCORE = 3.0
# The hours around a step over which each covariate is averaged: a weather run errs in timing.
NEIGHBOR_HOURS = ((1, 1), (-1, -1), (2, 4), (-4, -2), (-12, 12))
PERSISTENCE_HOURS = 4  # the time constant with which the last reading's weight decays
PROFILE_DAY_COUNT = 14
BASELINE_DAY_COUNT = 180
FEATURE_NAMES = (
    *("day waves", "year waves", "rest days", "lead", "persistence", "last value", "last day", "profile"),
    *("covariate values", "covariates at origin", "covariate neighbors"),
)


@dataclass(frozen=True)
class ResponseEncoding:
    """Encodes the target as its difference from a baseline: a covariate in the same unit, or the median."""

    baseline_index: int | None  # among the `future` covariates
    has_rest_days: bool  # whether the target is different on weekends and holidays, as generation is not
    asinh_scale: float

    @classmethod
    def from_view(cls, view: View) -> Self:
        """Choose the covariate that is nearest to the target, if it is nearer than the previous day is."""
        period = view.window_spec.short_period
        start = max(period, view.history_length - BASELINE_DAY_COUNT * period)
        target = view.target[start:]
        maes = np.abs(view.future[start : view.history_length] - target[:, None]).mean(axis=0)
        is_baseline = maes.min() < np.abs(target - view.target[start - period : -period]).mean()
        asinh_scale = SPIKY_ASINH_SCALE if has_spikes(view.target) else LINEAR_ASINH_SCALE
        return cls(int(maes.argmin()) if is_baseline else None, _differs_on_rest_days(view), asinh_scale)

    def encode_targets(self, view: View, scaler: WindowScaler, indices: Ints) -> Floats:
        return self._apply_asinh_scaling(view.target[indices], scaler) - self._encode_baseline(
            view, scaler, indices
        )

    def decode_outputs(self, outputs: Floats, view: View, scaler: WindowScaler, indices: Ints) -> Floats:
        encoded = np.clip(
            (outputs + self._encode_baseline(view, scaler, indices)) / self.asinh_scale, -30, 30
        )
        return np.asarray(
            scaler.median + scaler.mean_absolute_deviation * self.asinh_scale * np.sinh(encoded)
        )

    def build_features(self, view: View, scaler: WindowScaler, start_indices: Ints) -> Floats:
        """Return the inputs of each lead from `start_indices`, with shape (rows, length, features)."""
        spec, calendar = view.window_spec, view.calendar
        period, leads = spec.short_period, np.arange(spec.length)
        horizon = start_indices[:, None] + leads
        decay = np.exp(-leads / (PERSISTENCE_HOURS * period / 24))
        history_indices = spec.wrap_indices(
            start_indices[:, None] + np.arange(-PROFILE_DAY_COUNT * period, 0)
        )
        days = self.encode_targets(view, scaler, history_indices).reshape(-1, PROFILE_DAY_COUNT, period)
        profile = np.sort(days, axis=1)[:, [PROFILE_DAY_COUNT // 2, -1]][..., leads % period]
        angle, year_angle = 2 * np.pi * calendar.phase[horizon] / period, 2 * np.pi * calendar.year[horizon]
        columns = [
            *(wave(order * angle) for order in (1, 2) for wave in (np.sin, np.cos)),
            *(0.5 * scaler.has_yearly_features * wave(year_angle) for wave in (np.sin, np.cos)),
            *(self.has_rest_days * flag for flag in calendar.get_rest_day_flags(horizon)),
            leads / spec.length,
            decay,
            days[:, -1, -1:] * decay,
            days[:, -1].mean(axis=1, keepdims=True),
            profile[:, 0],
            profile[:, 1],
        ]
        covariates = _build_covariate_features(view, scaler, start_indices, decay)
        features = np.empty((*horizon.shape, len(columns) + covariates.shape[-1]), np.float32)
        for position, column in enumerate(columns):
            features[..., position] = column
        features[..., len(columns) :] = covariates
        return features

    def _encode_baseline(self, view: View, scaler: WindowScaler, indices: Ints) -> Floats | float:
        return (
            0.0
            if self.baseline_index is None
            else self._apply_asinh_scaling(view.future[indices, self.baseline_index], scaler)
        )

    def _apply_asinh_scaling(self, values: Floats, scaler: WindowScaler) -> Floats:
        scaled = (values - scaler.median) / (scaler.mean_absolute_deviation * self.asinh_scale)
        return np.arcsinh(scaled.astype(np.float32)) * self.asinh_scale


def _differs_on_rest_days(view: View) -> bool:
    """Return whether the daily mean rises or falls with the rest-day flag, by a sign test."""
    period = view.window_spec.short_period
    indices = np.arange(view.history_length % period, view.history_length).reshape(-1, period)
    changes = np.sign(np.diff(view.target[indices].mean(axis=1)))
    flag_changes = np.diff(np.add(*view.calendar.get_rest_day_flags(indices), dtype=float).mean(axis=1))
    return bool(abs(changes @ flag_changes) > MIN_REST_DAY_Z_SCORE * np.linalg.norm(flag_changes))


def _build_covariate_features(view: View, scaler: WindowScaler, start_indices: Ints, decay: Floats) -> Floats:
    """Return each covariate's value, its neighbouring means and its value at the origin."""
    spec = view.window_spec
    steps_per_hour = max(1, spec.short_period // 24)
    margin = steps_per_hour * max(max(map(abs, hours)) for hours in NEIGHBOR_HOURS)
    # A weather run ends with the horizon, so its last value is repeated.
    offsets = np.minimum(np.arange(-margin - 1, spec.length + margin), spec.length - 1)
    values = np.stack(
        scaler.standardize_future(view, spec.wrap_indices(start_indices[:, None] + offsets)), axis=-1
    )
    sums, current = values.cumsum(axis=1), values[:, margin + 1 : margin + 1 + spec.length]
    blocks = [current, values[:, margin, None] * decay[:, None]]
    for first_hour, last_hour in NEIGHBOR_HOURS:
        start, stop = margin + first_hour * steps_per_hour, margin + last_hour * steps_per_hour + 1
        total = sums[:, stop : stop + spec.length] - sums[:, start : start + spec.length]
        blocks.append(total / (stop - start) - current)
    return np.concatenate(blocks, axis=-1, dtype=np.float32)
