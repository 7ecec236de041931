"""Strategies that convert a series to a regression dataset, and predictions to a forecast.

A start index is the first unknown step of a window. Every strategy forecasts from many start indices at
once, so that the same code computes the live forecast and the errors of earlier ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.datasets import WindowCache
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.windows import WindowFeatures
from swarmcast.learners.baselines import ARIMA_LAG_COUNT
from swarmcast.learners.fit_result import Predictor
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.baselines import select_seasonal_period
from swarmcast.timeseries.view import View

MIN_OBSERVED_FRACTION = 0.75  # of a training row's horizon


class InputCategory(StrEnum):
    """The values of the `inputs` option."""

    LAGS = "lags"
    CALENDAR = "calendar"
    HOLIDAYS = "holidays"
    WEATHER = "weather"
    ROLLING = "rolling"
    FIT = "fit"


# Every feature group of the target and the calendar. All other groups belong to covariates.
CATEGORY_BY_GROUP = {
    "last values": InputCategory.LAGS,
    "last cycle": InputCategory.LAGS,
    "2 cycles back": InputCategory.LAGS,
    "3 cycles back": InputCategory.LAGS,
    "last season": InputCategory.LAGS,
    "weekday": InputCategory.CALENDAR,
    "time of year": InputCategory.CALENDAR,
    "time of cycle": InputCategory.CALENDAR,
    "holidays": InputCategory.HOLIDAYS,
    "mean cycle": InputCategory.ROLLING,
    "level": InputCategory.ROLLING,
    "short fit": InputCategory.FIT,
    "short fit's errors": InputCategory.FIT,
    "long fit": InputCategory.FIT,
    "long fit's errors": InputCategory.FIT,
}


class ForecastStrategy(Protocol):
    def build_dataset(self, view: View, max_row_count: int) -> tuple[RegressionDataset, Ints]:
        """Return up to `max_row_count` rows in time order, and the start index of each."""

    def predict_horizons(self, model: Predictor, view: View, start_indices: Ints) -> Floats:
        """Return forecasts of shape (start indices, length), in the target's units."""


@dataclass(frozen=True)
class DirectStrategy:
    """Maps the feature windows of `auto` to the entire horizon at once."""

    cache: WindowCache
    plan: SamplingPlan
    input_categories: Collection[InputCategory]

    def build_dataset(self, view: View, max_row_count: int) -> tuple[RegressionDataset, Ints]:
        stride = self.plan.network_stride
        windows, last_index = (
            self.plan.get_network_dataset(self.cache, view),
            self.plan.get_last_start_index(view),
        )
        usable_indices = np.flatnonzero(windows.observed.mean(axis=1) >= MIN_OBSERVED_FRACTION)[
            -max_row_count:
        ]
        column_mask = np.repeat(
            list(map(self._is_group_selected, windows.group_widths)), list(windows.group_widths.values())
        )
        dataset = RegressionDataset(
            windows.horizon_features[usable_indices][:, column_mask].astype(float),
            windows.targets[usable_indices].astype(float),
        )
        return dataset, last_index - stride * (len(windows.horizon_features) - 1 - usable_indices)

    def predict_horizons(self, model: Predictor, view: View, start_indices: Ints) -> Floats:
        windows = WindowFeatures(view, self.cache.scaler, start_indices)
        groups = [
            block
            for name, block in windows.build_feature_groups(self.cache.covariate_names).items()
            if self._is_group_selected(name)
        ]
        return self.cache.scaler.decode(model.predict(np.hstack(groups)), windows.scaling)

    def _is_group_selected(self, group_name: str) -> bool:
        return CATEGORY_BY_GROUP.get(group_name, InputCategory.WEATHER) in self.input_categories


@dataclass(frozen=True)
class RecursiveStrategy:
    """Predicts one step from the values at `lags`, and feeds it back for each step of the horizon."""

    lags: Sequence[int]
    input_categories: Collection[InputCategory]

    @property
    def max_lag(self) -> int:
        return max(self.lags)

    def build_dataset(self, view: View, max_row_count: int) -> tuple[RegressionDataset, Ints]:
        indices = (self.lags[-1] + np.flatnonzero(view.is_observed[self.lags[-1] :]))[-max_row_count:]
        x, offset = self._build_inputs(view, self._get_lag_windows(view, indices), indices)
        return RegressionDataset(x, view.target[indices, None] - offset), indices

    def predict_horizons(self, model: Predictor, view: View, start_indices: Ints) -> Floats:
        path = np.pad(self._get_lag_windows(view, start_indices), ((0, 0), (0, view.window_spec.length)))
        low, high = view.get_plausible_range()
        for lead in range(view.window_spec.length):
            x, offset = self._build_inputs(view, path[:, lead : lead + self.max_lag], start_indices + lead)
            path[:, self.max_lag + lead] = np.clip(offset + model.predict(x), low, high)[:, 0]
        return path[:, self.max_lag :]

    def _get_lag_windows(self, view: View, indices: Ints) -> Floats:
        return view.target[_wrap_negative_indices(view, indices[:, None] + np.arange(-self.max_lag, 0))]

    def _build_inputs(self, view: View, lag_windows: Floats, indices: Ints) -> tuple[Floats, Floats]:
        """Return the inputs at `indices`, and the offset to add to the output: the window's mean."""
        offset, calendar = lag_windows.mean(axis=1, keepdims=True), view.calendar
        columns = [lag_windows[:, np.negative(self.lags)] - offset]
        if InputCategory.ROLLING in self.input_categories:
            recent = lag_windows[:, -view.window_spec.short_period :]
            columns += [
                offset,
                lag_windows.std(axis=1),
                recent.mean(axis=1) - offset[:, 0],
                recent.std(axis=1),
            ]
        if InputCategory.CALENDAR in self.input_categories:
            phases = np.column_stack(
                [calendar.phase[indices] / view.window_spec.short_period, calendar.year[indices]]
            )
            columns += [np.sin(2 * np.pi * phases), np.cos(2 * np.pi * phases)]
            if view.window_spec.steps_per_day >= 1:
                columns.append(np.eye(7)[calendar.weekday[indices]])
        if InputCategory.HOLIDAYS in self.input_categories:
            columns.append(calendar.holiday[indices])
        if InputCategory.WEATHER in self.input_categories:
            # A past covariate is lagged by the horizon, so that it is known at every lead.
            columns += [view.future[indices], view.past[np.maximum(0, indices - view.window_spec.length)]]
        return np.column_stack(columns), offset


class DifferencedStrategy(RecursiveStrategy):
    """For ARIMA: the inputs are the latest seasonal differences. `lags` holds only the seasonal period."""

    @property
    def max_lag(self) -> int:
        return self.lags[0] + ARIMA_LAG_COUNT

    def _build_inputs(self, view: View, lag_windows: Floats, indices: Ints) -> tuple[Floats, Floats]:
        return lag_windows[:, -ARIMA_LAG_COUNT:] - lag_windows[:, :ARIMA_LAG_COUNT], lag_windows[
            :, [ARIMA_LAG_COUNT]
        ]


@dataclass(frozen=True)
class SeasonalCorrectionStrategy:
    """One small model for all leads, which corrects seasonal naive from a few lags."""

    input_categories: Collection[InputCategory]

    def build_dataset(self, view: View, max_row_count: int) -> tuple[RegressionDataset, Ints]:
        """Return one row for each of the latest steps, with leads that cycle through the horizon."""
        season = view.window_spec.seasonal_period
        indices = (season + np.flatnonzero(view.is_observed[season:]))[-max_row_count:]
        absolute_indices = view.calendar.start + indices
        leads = np.minimum(
            (absolute_indices + absolute_indices // view.window_spec.short_period) % view.window_spec.length,
            indices - season,
        )
        x, offset = self._build_inputs(view, indices - leads, leads)
        return RegressionDataset(x, view.target[indices, None] - offset), indices

    def predict_horizons(self, model: Predictor, view: View, start_indices: Ints) -> Floats:
        leads = np.arange(view.window_spec.length)
        x, offset = self._build_inputs(
            view, np.repeat(start_indices, len(leads)), np.tile(leads, len(start_indices))
        )
        return (offset + model.predict(x)).reshape(len(start_indices), -1)

    def _build_inputs(self, view: View, start_indices: Ints, leads: Ints) -> tuple[Floats, Floats]:
        y, cycle, season, target_indices = (
            view.target,
            view.window_spec.short_period,
            view.window_spec.seasonal_period,
            start_indices + leads,
        )
        season_indices, cycle_indices = (
            start_indices - season + leads % season,
            start_indices - cycle + leads % cycle,
        )

        def compute_seasonal_difference(values: Floats, indices: Ints) -> Floats:
            """Return the difference from one seasonal period earlier."""
            return values[indices] - values[_wrap_negative_indices(view, indices - season)]

        decayed_difference = compute_seasonal_difference(y, start_indices - 1) * np.exp(-leads / cycle)
        columns = [
            compute_seasonal_difference(y, cycle_indices),
            compute_seasonal_difference(y, season_indices),
            y[cycle_indices] - y[season_indices],
            decayed_difference,
        ]
        if InputCategory.HOLIDAYS in self.input_categories:
            columns.append(compute_seasonal_difference(view.calendar.holiday[:, 0], target_indices))
        if InputCategory.WEATHER in self.input_categories:
            columns += [
                view.future[target_indices],
                view.future[season_indices],
                compute_seasonal_difference(view.past, start_indices - 1),
            ]
        return np.column_stack(columns), y[season_indices, None]


def _wrap_negative_indices(view: View, indices: Ints) -> Ints:
    """Map indices before the start of the series into its first seasonal period."""
    return np.where(indices < 0, indices % select_seasonal_period(view), indices)
