"""A view as a table with one row for each local day, and the regression features of those days."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.preprocessing.harmonics import DAYS_PER_YEAR, build_yearly_harmonics
from swarmcast.timeseries.view import View

MAX_HISTORY_DAYS = 5 * 365
HARMONIC_ORDER, WEEKEND_HARMONIC_ORDER = 8, 2
YEAR_END_CENTER_DAY, YEAR_END_RADIUS_DAYS = 361.5, 8
COVARIATE_KNOT_LEVELS = (0.15, 0.4, 0.6, 0.85)
# Ridge penalties, in days of evidence. That of harmonic k is HARMONIC_PENALTY * k**HARMONIC_PENALTY_EXPONENT.
HARMONIC_PENALTY, HARMONIC_PENALTY_EXPONENT = 0.4, 3.5
WEEKDAY_PENALTY, HOLIDAY_PENALTY, HOLIDAY_NEIGHBOR_PENALTY, INTERACTION_PENALTY = 0.1, 0.5, 5.0, 30.0
COVARIATE_PENALTY = 1.0


@dataclass(frozen=True)
class FeatureBlock:
    values: Floats  # (days, features), over the history and the horizon
    penalties: Floats  # (features,)

    def concatenate(self, other: FeatureBlock) -> FeatureBlock:
        return FeatureBlock(
            np.hstack([self.values, other.values]), np.append(self.penalties, other.penalties)
        )


@dataclass(frozen=True)
class DailyTable:
    """The complete days of a view whose step is a day or shorter, then the days that its horizon touches."""

    view: View
    indices: Ints  # (days, steps of a day): local indices

    @classmethod
    def from_view(cls, view: View) -> Self:
        width, end = round(view.window_spec.steps_per_day), view.history_length
        start = max(0, end - MAX_HISTORY_DAYS * width)
        start += -(view.calendar.start + start) % width
        return cls(view, np.arange(start, end + view.window_spec.length, width)[:, None] + np.arange(width))

    @property
    def history_day_count(self) -> int:
        return int(np.count_nonzero(self.indices[:, -1] < self.view.history_length))

    @property
    def targets(self) -> Floats:
        """Of shape (history days, steps of a day)."""
        return self.view.target[self.indices[: self.history_day_count]]

    @property
    def actuals(self) -> Floats:
        """`targets`, with NaN where they are imputed or excluded."""
        return np.where(self.view.is_observed[self.indices[: self.history_day_count]], self.targets, np.nan)

    def select_horizon(self, values: Floats) -> Floats:
        """Convert `values` from (days after the history, steps of a day, ...) to (length, ...)."""
        start = self.view.history_length - self.indices[self.history_day_count, 0]
        return values.reshape(-1, *values.shape[2:])[start : start + self.view.window_spec.length]

    def build_day_type_features(self) -> FeatureBlock:
        """Return the weekdays, holidays on working days, their neighbors, and the last week of the year."""
        calendar, indices = self.view.calendar, self.indices[:, 0]
        is_working_day = ~(calendar.is_weekend_start | calendar.is_weekend_end)[indices]
        distances = (calendar.year[indices] * DAYS_PER_YEAR - YEAR_END_CENTER_DAY) % DAYS_PER_YEAR
        year_end = np.maximum(0, 1 - np.minimum(distances, DAYS_PER_YEAR - distances) / YEAR_END_RADIUS_DAYS)
        events = np.column_stack([year_end, calendar.holiday[indices, :3]]) * is_working_day[:, None]
        return FeatureBlock(
            np.hstack([np.eye(7)[calendar.weekday[indices]], events]),
            np.repeat([WEEKDAY_PENALTY, HOLIDAY_PENALTY, HOLIDAY_NEIGHBOR_PENALTY], [7, 2, 2]),
        )

    def build_yearly_features(self) -> FeatureBlock:
        """Return harmonics of the time of year, and the products of the lowest with the weekend."""
        calendar, indices = self.view.calendar, self.indices[:, 0]
        harmonics = build_yearly_harmonics(calendar.year[indices], HARMONIC_ORDER)
        is_weekend = (calendar.is_weekend_start | calendar.is_weekend_end)[indices]
        interactions = harmonics[:, : 2 * WEEKEND_HARMONIC_ORDER] * (is_weekend - is_weekend.mean())[:, None]
        orders = np.arange(1, HARMONIC_ORDER + 1).repeat(2)
        return FeatureBlock(
            np.hstack([harmonics, interactions]),
            np.append(
                HARMONIC_PENALTY * orders**HARMONIC_PENALTY_EXPONENT,
                np.full(interactions.shape[1], INTERACTION_PENALTY),
            ),
        )

    def build_covariate_features(self) -> FeatureBlock:
        """Return linear splines of each `future` covariate's mean, on the day and on the day before."""
        future, day_count = self.view.future, self.history_day_count
        means = future[np.minimum(self.indices, len(future) - 1)].mean(axis=1)
        means = (means - means[:day_count].mean(axis=0)) / (means[:day_count].std(axis=0) + 1e-12)
        knots = np.quantile(means[:day_count], COVARIATE_KNOT_LEVELS, axis=0)
        splines = np.hstack([means, *(np.maximum(means - knot, 0) for knot in knots)])
        values = np.hstack([splines, np.vstack([splines[:1], splines[:-1]])])
        return FeatureBlock(values, np.full(values.shape[1], COVARIATE_PENALTY))
