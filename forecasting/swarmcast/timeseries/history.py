"""One series' observations, and the view of them that was available at any origin and cutoff."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.errors import DataError
from swarmcast.job import ResolvedJob
from swarmcast.preprocessing.target_encoding import encode_categories
from swarmcast.timeseries.bridge_days import apply_bridge_days
from swarmcast.timeseries.calendar import get_delivery_window
from swarmcast.timeseries.categories import compute_event_codes, drop_category_codes, resample_categories
from swarmcast.timeseries.columns import Column, build_column
from swarmcast.timeseries.covariates import (
    VariableKind,
    build_bound_column,
    classify_variable,
    find_flagged_steps,
    get_bound_values,
)
from swarmcast.timeseries.held_values import build_held_column, select_held_readings
from swarmcast.timeseries.job_calendar import build_window_spec
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.time_axis import TimeAxis
from swarmcast.timeseries.view import SuspectReadings, View

NO_OBSERVATIONS = Observations(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


@dataclass
class _CacheEntry:
    """One variable as known from the first rows of its readings."""

    row_counts: tuple[int, ...]  # of the variable, then of the covariates on which its validation depends
    step_values: Floats  # unvalidated, as forecasts are scored against them
    is_shared: Bools  # the steps that have a share of a longer reading
    columns: dict[int, Column] = field(default_factory=dict)  # by length: the whole one, and one shorter


class History:
    """Turns readings into views. Successive views of the same readings share their arrays."""

    def __init__(self, series: str, job: ResolvedJob, readings: Mapping[str, Observations]) -> None:
        self.series, self.job, self.window_spec = series, job, build_window_spec(job)
        self.readings = {name: readings.get(name, NO_OBSERVATIONS) for name in job.variables}
        if not len(self.readings[job.target].times):
            raise DataError(f"series '{series}' has no observations of '{job.target}'")
        self._kinds = {name: classify_variable(job, name, rows) for name, rows in self.readings.items()}
        self._curtailment_name = job.find_covariate(job.curtailed)
        for name, kind in self._kinds.items():
            if kind not in (VariableKind.CATEGORY, VariableKind.CURTAILMENT):
                self.readings[name] = drop_category_codes(self.readings[name])
        self.axis = TimeAxis(series, job, self.readings[job.target])
        self.grid, self.outlier_times = self.axis.grid, self.axis.outlier_times
        self._cache: dict[str, _CacheEntry] = {}
        self._indicator_names = [
            *job.future,
            *(name for name in job.past if name not in job.delay or name == self._curtailment_name),
        ]

    @property
    def categorical_names(self) -> list[str]:
        """The covariates that views hold as target encodings."""
        kinds = VariableKind.CATEGORY, VariableKind.EVENT
        return [name for name, kind in self._kinds.items() if kind in kinds]

    @property
    def start(self) -> int:
        """The start of the target's first interval."""
        return self.grid.anchor

    @property
    def end(self) -> int:
        """The end of the target's last interval, unless too few of that one's readings are there."""
        last = self.axis.last_step
        is_complete = not last or np.isfinite(self.get_actuals(self.grid.get_times(last, last + 1)))[0]
        return self.grid.get_time(last + int(is_complete))

    def get_known_end(self, origin: int) -> int:
        """Return the end of the target's last interval that may be known at `origin`."""
        return self.grid.get_time(self._count_known_steps(self.job.target, origin))

    def get_actuals(self, times: Ints, cutoff: int | None = None, *, validated: bool = False) -> Floats:
        """Return the target at the interval starts `times` as known at `cutoff`, or NaN where it is missing.

        With `validated`, a reading that is suspect or curtailed at `cutoff` is NaN too.
        """
        axis, target = self.axis, self.job.target
        if len(self.outlier_times) and times.max(initial=self.start) >= axis.edges[-1]:
            self._extend_axis(self.grid.ceil_index(int(times.max())))
        step_values = self._get_entry(target, cutoff).step_values
        steps = np.minimum(axis.edges.searchsorted(times), len(step_values) - 1)
        is_present = axis.edges[steps] == times
        if validated:
            known_steps = len(step_values) if cutoff is None else self._count_known_steps(target, cutoff)
            length = int(axis.local_indices[np.clip(known_steps, 0, len(step_values) - 1)])
            fault_kinds = np.append(self._get_column(target, length, cutoff).fault_kinds, 0)
            is_present &= fault_kinds[np.minimum(axis.local_indices[steps], length)] == 0
            is_present &= ~self._find_curtailed_steps(cutoff)[steps]
        return np.where(is_present, step_values[steps], np.nan)

    def build_view(self, origin: int, cutoff: int | None = None) -> View:
        """Return what the job knows at `origin` from the rows available at `cutoff` (default: `origin`)."""
        job, layout, axis = self.job, self.window_spec, self.axis
        cutoff = origin if cutoff is None else cutoff
        first_step, stop_step = map(self.grid.ceil_index, get_delivery_window(job, origin))
        if stop_step + layout.length + layout.seasonal_period >= len(axis.edges):
            self._extend_axis(stop_step)
        known_steps = min(first_step, self._count_known_steps(job.target, origin))
        length = int(axis.local_indices[known_steps]) if known_steps > 0 else 0
        target = self._get_column(job.target, length, cutoff)
        if not target.is_valid.any():
            raise DataError(f"series '{self.series}' has no observation of '{job.target}' before the origin")

        steps = np.arange(first_step, stop_step) if first_step >= 0 else np.arange(0)
        is_undefined = self._predict_undefined(target, axis.local_indices[steps])
        steps = steps if is_undefined.all() else steps[~is_undefined]
        times, indices = axis.edges[steps], axis.local_indices[steps]
        columns = {job.target: target}
        is_observed = target.is_valid & axis.is_included[:length]
        is_current = target.is_valid | self._find_curtailed_steps(cutoff)[axis.step_indices[:length]]
        get_covariate = partial(self._get_covariate, origin, cutoff, target.values, is_observed)

        future, missing = np.empty((length + layout.length, len(job.future)), order="F"), {}
        stop = min(int(indices.max(initial=length - 1)) + 1, len(future))
        for position, name in enumerate(job.future):
            column = columns[name] = get_covariate(name, stop)
            future[:stop, position], future[stop:, position] = column.values, column.values[-1]
            if not (is_valid := column.is_valid[np.minimum(indices, stop - 1)]).all():
                missing[name] = times[~is_valid]

        past, stopped = np.empty((length, len(job.past)), order="F"), []
        for position, name in enumerate(job.past):
            step_count = max(1, min(known_steps, self._count_known_steps(name, origin)))
            # When the clocks go back, an earlier step may have a later local index.
            delay = max(0, length - int(axis.local_indices[step_count]))
            column = columns[name] = get_covariate(name, length - delay)
            past[:delay, position], past[delay:, position] = column.values[0], column.values
            latest = slice(-max(1, round(self.readings[name].spacing / job.step.seconds)), None)
            is_due = ~column.is_undefined[latest]
            if not column.is_valid[latest][is_due].any() and (is_due.any() or not len(is_due)):
                stopped.append(name)

        return View(
            series=self.series,
            origin=origin,
            window_spec=layout,
            calendar=apply_bridge_days(job, axis.calendar, target.values, is_observed, layout),
            target=target.values,
            is_observed=is_observed,
            future=future,
            past=past,
            times=times,
            leads=np.clip(indices - length, 0, layout.length - 1),
            stale_count=int(is_current[::-1].argmax()),
            suspect_count=int(np.count_nonzero(target.fault_kinds)),
            imputed_count=length - int(np.count_nonzero(target.is_valid)),
            missing_times=missing,
            stopped_variables=tuple(stopped),
            suspect_readings={
                name: suspects
                for name, column in columns.items()
                if (suspects := self._build_suspect_readings(column))
            },
            is_unsampled=bool(len(steps) and is_undefined.all()),
            derived_variables=tuple(name for name, column in columns.items() if column.is_derived),
            lower_bounds=get_bound_values(job, job.lower_bound, columns, length, layout.length),
            upper_bounds=get_bound_values(job, job.upper_bound, columns, length, layout.length),
        )

    def _get_covariate(
        self, origin: int, cutoff: int, target: Floats, is_observed: Bools, variable: str, length: int
    ) -> Column:
        """Return the first `length` local indices of a covariate, by the method for its kind."""
        job, axis, kind, readings = self.job, self.axis, self._kinds[variable], self.readings[variable]
        if kind is VariableKind.MEASUREMENT or not length:
            return self._get_column(variable, length, cutoff)
        row_count, steps = readings.count_available_rows(cutoff), axis.step_indices[:length]
        step_count = int(steps[-1]) + 1
        if kind is VariableKind.BOUND:
            return build_bound_column(readings, row_count, axis, length)
        if kind is VariableKind.PERIODIC:
            times, values = readings.get_latest_values(row_count)
            stop = times.searchsorted(axis.edges[step_count])
            times, values = times[:stop], values[:stop]
            if not (held := select_held_readings(job, times, values, self.readings[job.target])):
                return self._get_column(variable, length, cutoff)
            return build_held_column(variable, *held, axis, length, job.get_known_end(variable, origin))
        values = self._resample_variable(variable, row_count, step_count)[0][steps]
        if kind is VariableKind.CURTAILMENT:
            return Column.from_values(values, np.ones(length, dtype=bool))
        known_length, spec = min(length, len(target)), self.window_spec
        measurements = [
            self._get_column(name, known_length, cutoff).values
            for name in job.future
            if self._kinds[name] in (VariableKind.MEASUREMENT, VariableKind.PERIODIC)
        ]
        periods = max(1, round(spec.steps_per_day)), spec.seasonal_period
        effects = encode_categories(
            values,
            target[:known_length],
            is_observed[:known_length],
            measurements,
            axis.calendar.phase,
            periods,
        )
        return Column.from_values(effects, ~np.isnan(values))

    def _find_curtailed_steps(self, cutoff: int | None) -> Bools:
        if self._curtailment_name is None:
            return np.zeros(len(self.axis.edges) - 1, dtype=bool)
        return self._get_entry(self._curtailment_name, cutoff).step_values > 0

    def _build_suspect_readings(self, column: Column) -> SuspectReadings | None:
        if not (column.unit_changes or column.fault_kinds.any()):
            return None
        indices, axis = np.flatnonzero(column.fault_kinds), self.axis
        changes = {
            int(axis.edges[axis.step_indices[index]]): kind for index, kind in column.unit_changes.items()
        }
        return SuspectReadings(axis.edges[axis.step_indices[indices]], column.fault_kinds[indices], changes)

    def _predict_undefined(self, target: Column, indices: Ints) -> Bools:
        """Return which of the local `indices` repeat a step of the last season that is never sampled."""
        period, length = self.window_spec.seasonal_period, len(target.values)
        if length < period:
            return np.zeros(len(indices), dtype=bool)
        return target.is_undefined[length - period + (indices - length) % period]

    def _count_known_steps(self, variable: str, origin: int) -> int:
        """Return how many steps had ended by `origin`, after the delay of `variable`."""
        return self.grid.floor_index(self.job.get_known_end(variable, origin))

    def _get_column(self, variable: str, length: int, cutoff: int | None) -> Column:
        """Return the first `length` local indices of `variable`, independent of any later reading."""
        entry, full_length = self._get_entry(variable, cutoff), len(self.axis.step_indices)
        if full_length not in entry.columns:
            entry.columns[full_length] = self._build_column(variable, entry.step_values, full_length, cutoff)
        column = entry.columns[full_length]
        last_step = int(self.axis.step_indices[length - 1])
        # A reading that is longer than a step is known only once the last of its steps is over.
        is_partial = variable not in self.job.future and entry.is_shared[last_step]
        if not length or not (is_partial or column.is_provisional[length - 1]):
            return column.truncate(length)
        if length not in entry.columns:
            step_values = entry.step_values
            if is_partial:
                step_values, _ = self._resample_variable(variable, entry.row_counts[0], last_step + 1)
            entry.columns = {
                full_length: column,
                length: self._build_column(variable, step_values, length, cutoff),
            }
        return entry.columns[length]

    def _get_entry(self, variable: str, cutoff: int | None) -> _CacheEntry:
        names = [variable, *(self._indicator_names if variable == self.job.target else ())]
        readings = [self.readings[name] for name in names]
        row_counts = tuple(
            len(each.times) if cutoff is None else each.count_available_rows(cutoff) for each in readings
        )
        entry = self._cache.get(variable)
        if entry is None or entry.row_counts != row_counts:
            arrays = self._resample_variable(variable, row_counts[0], len(self.axis.edges) - 1)
            entry = self._cache[variable] = _CacheEntry(row_counts, *arrays)
        return entry

    def _resample_variable(self, variable: str, row_count: int, step_count: int) -> tuple[Floats, Bools]:
        readings, edges = self.readings[variable], self.axis.edges[: step_count + 1]
        match self._kinds[variable]:
            case VariableKind.CATEGORY:
                step_values = resample_categories(
                    readings, row_count, edges, is_past=variable in self.job.past
                )
            case VariableKind.EVENT:
                step_values = compute_event_codes(self.job, self.series, edges)
            case VariableKind.CURTAILMENT:
                step_values = find_flagged_steps(readings, row_count, edges).astype(np.float64)
            case _:
                is_summed = self.job.aggregate == "sum" and variable == self.job.target
                return readings.resample_to_steps(edges, row_count, is_summed)
        return step_values, np.zeros(step_count, dtype=bool)

    def _build_column(self, variable: str, step_values: Floats, length: int, cutoff: int | None) -> Column:
        steps, is_target = self.axis.step_indices[:length], variable == self.job.target
        get_indicators = partial(self._list_indicators, cutoff) if is_target else tuple
        is_curtailed = (
            self._find_curtailed_steps(cutoff)[steps] if is_target and self._curtailment_name else None
        )
        return build_column(
            step_values[steps], variable, self.job, self.window_spec, get_indicators, is_curtailed
        )

    def _list_indicators(self, cutoff: int | None) -> list[Floats]:
        """Return the holiday flag and the covariates. A flag that is left blank counts as zero."""
        covariates = (self._get_entry(name, cutoff).step_values for name in self._indicator_names)
        return [
            self.axis.calendar.holiday[:, 0],
            *(np.nan_to_num(values[self.axis.step_indices]) for values in covariates),
        ]

    def _extend_axis(self, step_count: int) -> None:
        self.axis.extend_steps(step_count)
        self._cache.clear()
