"""Features of lookback windows.

A window's start index is its first step with an unknown target. No feature uses data unknown at that step.
"""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features import names
from swarmcast.features.analogs import predict_from_analogs
from swarmcast.features.rolling_regression import predict_rolling_regression
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.timeseries.view import View

FINE_BIN_COUNT, COARSE_BIN_COUNT = 24, 12  # maximum columns of a primary and of a secondary feature group
REMOVED_MEAN_FRACTION = 0.4
MAX_REGRESSION_SAMPLES = 400
LAST_CYCLE_INDEX, SEASONAL_NAIVE_INDEX, REGRESSION_INDEX = 0, 1, -1  # in `names.BASELINES`
WEEKDAY_ONE_HOT = np.eye(7, dtype=np.float32)


class WindowFeatures:
    """Float32 features at increasing `start_indices`. Each window encodes the target with its own scaling."""

    def __init__(self, view: View, scaler: WindowScaler, start_indices: Ints) -> None:
        layout = view.window_spec
        self.view, self.scaler, self.start_indices = view, scaler, start_indices
        self.cycle, self.season, self.leads = (
            layout.short_period,
            layout.seasonal_period,
            np.arange(layout.length),
        )
        self.cycle_count = -(-layout.lookback // layout.short_period)
        self.max_lag = max(
            2 * layout.seasonal_period, 3 * layout.short_period, 4, self.cycle_count * layout.short_period
        )
        indices = self._get_indices(np.arange(-self.max_lag, layout.length))
        history_indices, self.horizon_indices = indices[:, : self.max_lag], indices[:, self.max_lag :]
        history = view.target[history_indices]
        self.scaling = scaler.compute_scaling(
            history[:, -2 * layout.seasonal_period :], layout.seasonal_period
        )
        self.target = scaler.encode(history, self.scaling)
        self.future = scaler.standardize_future(view, indices)
        self.past = [
            scaler.standardize_covariate(index, column[history_indices])
            for index, column in enumerate(view.past.T, len(self.future))
        ]

    def _get_indices(self, offsets: Ints) -> Ints:
        """Return the step indices (rows, offsets) at `offsets` from each start index."""
        indices = self.start_indices[:, None] + offsets
        return self.view.window_spec.wrap_indices(indices) if indices[0].min() < 0 else indices

    def encode_lags(self, offsets: Ints) -> Floats:
        """Return the encoded target (rows, offsets) at negative `offsets` from each start index."""
        return self.scaler.encode(self.view.target[self._get_indices(offsets)], self.scaling)

    def _get_lag(self, values: Floats, period: int, count: int = 1) -> Floats:
        """Return, for each lead, the value at the same phase of the `count`-th last complete period."""
        return values[:, self.max_lag - period * count + self.leads % period]

    @cached_property
    def _lookback_cycles(self) -> Floats:
        """The target, of shape (rows, cycle_count, cycle)."""
        return self.target[:, -self.cycle_count * self.cycle :].reshape(-1, self.cycle_count, self.cycle)

    @cached_property
    def _regressions(self) -> list[tuple[Floats, Floats]]:
        """The forecast and the last cycle's residuals, for a short and for a long rolling regression."""
        view, cycle, calendar = self.view, self.cycle, self.view.calendar
        short_span = 10 * cycle if view.window_spec.steps_per_day > 1 else max(2 * cycle, 28)
        regressions: list[tuple[Floats, Floats]] = []
        for span in (short_span, 5 * short_span):
            offsets = np.linspace(-span, -1, min(span, MAX_REGRESSION_SAMPLES)).round().astype(int)
            indices = self._get_indices(np.concatenate([offsets, np.arange(-cycle, len(self.leads))]))
            columns = self.scaler.standardize_future(view, indices)
            columns += [flag / 2 for flag in calendar.get_rest_day_flags(indices)]
            columns += list((_get_fourier_terms(cycle, 3) / 2).take(calendar.phase[indices], axis=1))
            weights = np.exp(2 * offsets / span, dtype=np.float32) * (self.start_indices[:, None] >= -offsets)
            targets = self.scaler.encode(view.target[indices[:, : len(offsets)]], self.scaling)
            inputs = np.stack(columns, axis=1, dtype=np.float32)
            fitted = predict_rolling_regression(inputs, targets, weights / weights.sum(axis=1, keepdims=True))
            regressions.append((fitted[:, cycle:], self.target[:, -cycle:] - fitted[:, :cycle]))
        return regressions

    @cached_property
    def _level_features(self) -> Floats:
        """What the scaling removes: the window's level, its volatility and its distance from zero."""
        location, scale, scaler = self.scaling[:, :1], self.scaling[:, 1:], self.scaler
        level, zero_distance = (
            np.arcsinh((location - scaler.median) / scaler.mean_absolute_deviation),
            np.arcsinh(location / scale),
        )
        return np.hstack([level, np.log(scale / scaler.global_scale), zero_distance], dtype=np.float32)

    @cached_property
    def _analog_forecast_and_distance(self) -> tuple[Floats, Floats]:
        history = self.target[:, -max(2 * self.season, 3 * self.cycle, 4) :]
        return predict_from_analogs(history, self.cycle, self.leads)

    @cached_property
    def _seasonal_median(self) -> Floats:
        """The median of the last four seasons at each lead."""
        offsets = (self.leads % self.season - self.season * np.arange(1, 5)[:, None]).ravel()
        values = self.encode_lags(offsets)
        return np.asarray(np.sort(values.reshape(len(values), 4, -1), axis=1)[:, 1:3].mean(axis=1))

    @cached_property
    def baseline_forecasts(self) -> Floats:
        """The forecasts that the members correct, of shape (rows, 6, length)."""
        return np.stack(select_columns(self._baselines, names.BASELINES), axis=1)

    @cached_property
    def _baselines(self) -> dict[str, Floats]:
        return {
            "cycle_lag_1": self._get_lag(self.target, self.cycle),
            "season_lag_1": self._get_lag(self.target, self.season),
            "seasonal_median": self._seasonal_median,
            "mean_cycle": self._lookback_cycles.mean(axis=1)[:, self.leads % self.cycle],
            "analog_forecast": self._analog_forecast_and_distance[0],
            "mean_regression": (self._regressions[0][0] + self._regressions[1][0]) / 2,
        }

    def build_feature_groups(self, covariate_names: Sequence[str]) -> dict[str, Floats]:
        """Return the named feature groups that describe a whole horizon, each of shape (rows, columns)."""
        y, cycle, calendar, start = self.target, self.cycle, self.view.calendar, self.max_lag
        midpoints = self.horizon_indices[:, min(len(self.leads), cycle) // 2]
        groups = {
            "last values": y[:, -2:],
            "last cycle": _bin_columns(y[:, -cycle:], FINE_BIN_COUNT),
            "2 cycles back": _bin_columns(y[:, -2 * cycle : -cycle]),
            "3 cycles back": _bin_columns(y[:, -3 * cycle : -2 * cycle]),
            "last season": _bin_columns(self.baseline_forecasts[:, SEASONAL_NAIVE_INDEX]),
            "mean cycle": _bin_columns(self._lookback_cycles.mean(axis=1)),
            "weekday": WEEKDAY_ONE_HOT[calendar.weekday[midpoints]],
            "holidays": calendar.holiday[midpoints],
            "time of year": _encode_phase(calendar.year[midpoints]).T * self.scaler.has_yearly_features,
            "time of cycle": _get_fourier_terms(cycle, 2)[:, calendar.phase[midpoints]].T,
            "level": self._level_features,
        }
        for label, (forecast, residuals) in zip(("short fit", "long fit"), self._regressions, strict=True):
            groups[label] = _bin_columns(forecast, FINE_BIN_COUNT)
            groups[f"{label}'s errors"] = _bin_columns(residuals)
        groups = {name: groups[name] for name in names.HORIZON_TARGET}
        for covariate_name, x in zip(covariate_names, [*self.future, *self.past], strict=True):
            season_mean = x[:, start - self.season : start].mean(axis=1, keepdims=True)
            if x.shape[1] > start:
                group_names: tuple[str, ...] = names.HORIZON_FUTURE
                covariate_groups = {
                    "values": _bin_columns(x[:, start:]),
                    "change": _bin_columns(x[:, start:] - self._get_lag(x, cycle)),
                    "against usual": _bin_columns(x[:, start:] - season_mean, FINE_BIN_COUNT),
                }
            else:
                group_names = names.HORIZON_PAST
                covariate_groups = {
                    "last values": x[:, -2:] - season_mean,
                    "last cycle": _bin_columns(x[:, -cycle:]),
                }
            groups |= {f"{covariate_name}: {name}": covariate_groups[name] for name in group_names}
        return groups

    def build_step_features(self) -> Floats:
        """Return one feature vector for each lead, of shape (rows, length, features)."""
        columns = self._list_target_columns()
        for x in self.future:
            columns += select_columns(self._build_future_features(x), names.STEP_FUTURE)
        for x in self.past:
            columns += select_columns(self._build_past_features(x), names.STEP_PAST)
        for block in select_columns(self._build_calendar_features(), names.STEP_CALENDAR):
            columns.extend(block)
        features = np.empty((len(columns), *self.horizon_indices.shape), np.float32)
        for index, column in enumerate(columns):
            features[index] = column
        return features.transpose(1, 2, 0)

    @cached_property
    def _lead_decay(self) -> Floats:
        return np.exp(-self.leads / max(1, self.cycle / 6))

    def _list_target_columns(self) -> list[Floats]:
        y, cycle, season, phase = self.target, self.cycle, self.season, self.leads % self.cycle
        last, previous = y[:, -cycle:], y[:, -2 * cycle : -cycle]
        order_statistics = np.sort(self._lookback_cycles, axis=1)
        level, log_scale, zero_distance = self._level_features.T[..., None]
        features = self._baselines | {
            "analog_distance": self._analog_forecast_and_distance[1],
            "cycle_lag_2": previous[:, phase],
            "cycle_lag_3": self._get_lag(y, cycle, 3),
            "season_lag_2": self._get_lag(y, season, 2),
            "previous_phase": last[:, phase - 1],
            "next_phase": last[:, (phase + 1) % cycle],
            "last_value": y[:, -1:],
            "last_difference": y[:, -1:] - y[:, -2:-1],
            "last_value_cycle_lag": previous[:, -1:],
            "last_value_season_lag": y[:, -season - 1 : -season],
            "decayed_cycle_difference": (y[:, -1:] - previous[:, -1:]) * self._lead_decay,
            "last_quarter_cycle_mean": _average_rows(y[:, -cycle // 4 :]),
            "last_cycle_mean": _average_rows(last),
            "previous_cycle_mean": _average_rows(previous),
            "cycle_difference_mae": _average_rows(np.abs(last - previous)),
            "last_cycle_max": last.max(axis=1, keepdims=True),
            "last_cycle_min": last.min(axis=1, keepdims=True),
            "phase_min": order_statistics[:, 0, phase],
            "phase_median": order_statistics[:, self.cycle_count // 2, phase],
            "phase_max": order_statistics[:, -1, phase],
            "level": level,
            "log_scale": log_scale,
            "zero_distance": zero_distance,
        }
        for prefix, (forecast, residuals) in zip(("short_fit", "long_fit"), self._regressions, strict=True):
            features |= {
                prefix: forecast,
                f"{prefix}_mean": _average_rows(forecast),
                f"{prefix}_residual": residuals[:, phase],
                f"{prefix}_mean_residual": _average_rows(residuals),
                f"{prefix}_last_residual": residuals[:, -1:],
                f"{prefix}_decayed_residual": residuals[:, -1:] * self._lead_decay,
            }
        return select_columns(features, names.STEP_TARGET)

    def _build_future_features(self, x: Floats) -> dict[str, Floats]:
        start, cycle, length = self.max_lag, self.cycle, len(self.leads)
        next_leads = np.minimum(self.leads + max(1, cycle // 24), length - 1)
        values, sums = x[:, start:], np.cumsum(x[:, start - cycle :], axis=1)
        short_mean, cycle_mean = (
            (sums[:, -length:] - sums[:, -length - width : -width]) / width
            for width in (max(1, cycle // 8), cycle)
        )
        return {
            "value": values,
            "cycle_difference": values - self._get_lag(x, cycle),
            "season_difference": values - self._get_lag(x, self.season),
            "minus_season_mean": values - _average_rows(x[:, start - self.season : start]),
            "minus_last_value": values - x[:, start - 1 : start],
            "minus_horizon_mean": values - _average_rows(values),
            "minus_horizon_max": values - values.max(axis=1, keepdims=True),
            "next_difference": values[:, next_leads] - values,
            "minus_short_mean": values - short_mean,
            "minus_cycle_mean": values - cycle_mean,
            "mean_difference": _average_rows(values) - _average_rows(x[:, start - cycle : start]),
        }

    def _build_past_features(self, x: Floats) -> dict[str, Floats]:
        return {
            "last_value": x[:, -1:],
            "decayed_last_value": x[:, -1:] * self._lead_decay,
            "cycle_lag_1": self._get_lag(x, self.cycle),
            "last_cycle_mean": _average_rows(x[:, -self.cycle :]),
        }

    def _build_calendar_features(self) -> dict[str, Floats]:
        """Return blocks whose first axis holds the columns."""
        calendar, indices = self.view.calendar, self.horizon_indices
        return {
            "cycle_harmonics": _get_fourier_terms(self.cycle, 4)[:, calendar.phase[indices]],
            "time_of_year": _encode_phase(calendar.year[indices]) * self.scaler.has_yearly_features,
            "weekday": WEEKDAY_ONE_HOT[:, calendar.weekday[indices]],
            "holidays": calendar.holiday[indices].transpose(2, 0, 1),
            "lead_decay": self._lead_decay[None],
            "lead_fraction": self.leads[None] / len(self.leads),
        }


def select_columns(features: Mapping[str, Floats], feature_names: Sequence[str]) -> list[Floats]:
    return [features[name] for name in feature_names]


def _average_rows(values: Floats) -> Floats:
    """Return each row's mean, of shape (rows, 1)."""
    return np.asarray(np.add.reduce(values, axis=1, keepdims=True) / values.shape[1])


def _bin_columns(values: Floats, bin_count: int = COARSE_BIN_COUNT) -> Floats:
    """Average adjacent columns into at most `bin_count`, so a fine step or long horizon adds no features.

    Part of the row mean is removed, because the level that all columns share would dominate their shape.
    """
    values = values - REMOVED_MEAN_FRACTION * _average_rows(values)
    if values.shape[1] <= bin_count:
        return values
    edges = np.arange(bin_count + 1) * values.shape[1] // bin_count
    widths = (edges[1:] - edges[:-1]).astype(np.float32)
    return np.asarray(np.add.reduceat(values, edges[:-1], axis=1) / widths)


def _encode_phase(period_fractions: Floats) -> Floats:
    """Return the sine and cosine of `period_fractions`, stacked on a new first axis."""
    angles = (2 * np.pi * period_fractions).astype(np.float32)
    return np.array([np.sin(angles), np.cos(angles)])


@cache
def _get_fourier_terms(cycle: int, order_count: int) -> Floats:
    """Return the first harmonics of the cycle, of shape (2 * order_count, cycle)."""
    return np.vstack([_encode_phase(np.arange(cycle) * order / cycle) for order in range(1, order_count + 1)])
