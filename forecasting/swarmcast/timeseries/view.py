"""What a forecaster may see of one series at one origin."""

from dataclasses import dataclass, field

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.preprocessing.faults import FaultKind

MAX_SHORT_HORIZON_DAYS = 3


@dataclass(frozen=True)
class WindowSpec:
    """The shape of a job's windows, in local steps.

    A local step is a step on the local wall clock, so every day has the same number of them. The hour that is
    skipped in spring repeats the one before, and both passes through the repeated autumn hour share indices.
    """

    short_period: int  # the short period: a day of hours, a week of days, a year of weeks or months
    seasonal_period: int  # seasonal naive's lag: a week, or a year of weeks or months
    length: int  # steps that a model forecasts, from the first unknown one to the end of delivery
    lookback: int  # steps of history in one window
    steps_per_day: float

    @property
    def is_long_horizon(self) -> bool:
        """Whether steps are at most a day, and the horizon is over `MAX_SHORT_HORIZON_DAYS`."""
        return self.steps_per_day >= 1 and self.length > MAX_SHORT_HORIZON_DAYS * self.steps_per_day

    def wrap_indices(self, indices: Ints) -> Ints:
        """Map negative `slots`, which precede the series, into its first season."""
        return np.where(indices < 0, indices % self.seasonal_period, indices)


@dataclass(frozen=True)
class Calendar:
    """One value for each local step from the series' start to past the end of the horizon."""

    start: int  # the first step's index since 1970, which is unchanged when earlier history is added
    phase: Ints  # position within the short period
    weekday: Ints  # Monday is 0
    year: Floats  # position within the year, from 0 to 1
    # A working weekend day is -1 in the first and last columns, and has a midweek `weekday`.
    # A bridge day is from 0 to 1 in the same columns.
    holiday: Floats  # (slots, 4): a holiday, its eve, the day after one, one a week ago
    is_weekend_start: Bools  # a weekend day other than the last: Saturday in most regions
    is_weekend_end: Bools  # the last day of the region's weekend: Sunday in most

    def get_rest_day_flags(self, indices: Ints) -> list[Floats | Bools]:
        """Return whether each step falls on a holiday or the weekend's last day, and on its first day."""
        is_rest_day = np.maximum(self.is_weekend_end[indices], self.holiday[:, 0][indices])
        return [is_rest_day, self.is_weekend_start[indices]]


@dataclass(frozen=True)
class SuspectReadings:
    """What validation found in one variable. Times are interval starts in UTC seconds."""

    times: Ints
    fault_kinds: Ints  # a FaultKind for each of `times`
    unit_changes: dict[int, FaultKind]  # lasting changes of unit or sign, and register resets, by time


@dataclass(frozen=True)
class View:
    """The data known at one origin: the target's history, and covariates to the end of the horizon."""

    series: str
    origin: int
    window_spec: WindowSpec
    calendar: Calendar
    target: Floats  # (history,) finite: gaps and suspect readings are imputed
    is_observed: Bools  # (history,) where the target is a real reading that may be trained on
    future: Floats  # (history + length, future variables), finite
    past: (
        Floats  # (history, past variables), finite; each is shifted by its delay so as to end with the target
    )
    times: Ints  # the delivery intervals' starts, in UTC seconds
    leads: Ints  # for each of `times`, its index in a prediction
    stale_count: int  # steps at the end of the target that should be known, but are missing or suspect
    suspect_count: int  # readings of the target that validation excluded
    imputed_count: int  # steps of the target that were imputed, as missing or suspect
    missing_times: dict[str, Ints]  # future variables with the delivery times that lack an accepted value
    stopped_variables: tuple[str, ...] = ()  # past variables that lack their latest reading
    suspect_readings: dict[str, SuspectReadings] = field(default_factory=dict)  # by variable
    is_unsampled: bool = False  # the target never has a reading at any of `times`
    derived_variables: tuple[str, ...] = ()  # held values, encodings, bounds and flags: no measurements
    # The job's bounds at each lead, or NaN where it has none.
    lower_bounds: Floats | float = np.nan
    upper_bounds: Floats | float = np.nan

    @property
    def history_length(self) -> int:
        return len(self.target)

    @property
    def forecast_start_index(self) -> int:
        """The first unknown step's index since 1970."""
        return self.calendar.start + self.history_length

    def get_plausible_range(self) -> tuple[float, float]:
        """A forecast may pass the readings' range by as much again, but not zero if they never have.

        A series that has stood still for two seasons stays where it is.
        """
        if not np.ptp(self.target[-2 * self.window_spec.seasonal_period - 1 :]):
            return float(self.target[-1]), float(self.target[-1])
        readings = (
            self.target[self.is_observed] if self.imputed_count and self.is_observed.any() else self.target
        )
        low, high = float(readings.min()), float(readings.max())
        return max(2 * low - high, 0) if low >= 0 else 2 * low - high, 2 * high - low
