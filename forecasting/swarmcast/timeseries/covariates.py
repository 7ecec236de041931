"""Covariates other than measurements at the job's step: held values, categories, events, bounds, flags."""

from collections.abc import Mapping
from enum import Enum, auto

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.errors import DataError
from swarmcast.event_calendar import EVENT_VARIABLE
from swarmcast.job import ResolvedJob
from swarmcast.timeseries.categories import is_categorical
from swarmcast.timeseries.columns import Column
from swarmcast.timeseries.held_values import may_be_held, resample_with_forward_fill, select_held_readings
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.time_axis import TimeAxis
from swarmcast_storage.category_codes import encode_category, is_category_code

UNSET_FLAG_LABELS = ("", "0", "no", "n", "false", "f", "off", "ok", "normal")


class VariableKind(Enum):
    MEASUREMENT = auto()
    PERIODIC = auto()  # has rows a day or more apart, which may be held
    CATEGORY = auto()
    EVENT = auto()
    BOUND = auto()
    CURTAILMENT = auto()


def classify_variable(job: ResolvedJob, variable: str, readings: Observations) -> VariableKind:
    """Return how the readings of `variable` become a column. Raises `DataError` if it must not be text."""
    if variable == EVENT_VARIABLE:
        return VariableKind.EVENT
    if variable == job.find_covariate(job.curtailed):
        return VariableKind.CURTAILMENT
    is_bound = variable in map(job.find_covariate, (job.lower_bound, job.upper_bound))
    if is_categorical(readings):
        if is_bound or variable == job.target:
            raise DataError(f"'{variable}' holds categories, but a target or a bound must hold numbers")
        return VariableKind.CATEGORY
    if is_bound:
        return VariableKind.BOUND
    is_periodic = variable != job.target and may_be_held(job, readings)
    return VariableKind.PERIODIC if is_periodic else VariableKind.MEASUREMENT


def extends_past_last_row(job: ResolvedJob, variable: str, readings: Mapping[str, Observations]) -> bool:
    """Return whether a `future` variable has values for a horizon in which it has few rows or none."""
    if variable == EVENT_VARIABLE or variable not in readings:
        return variable == EVENT_VARIABLE
    rows = readings[variable]
    if classify_variable(job, variable, rows) is VariableKind.BOUND:
        return True
    return (
        select_held_readings(job, *rows.get_latest_values(len(rows.times)), readings[job.target]) is not None
    )


def build_bound_column(readings: Observations, row_count: int, axis: TimeAxis, length: int) -> Column:
    """Hold each value until the next, for any time. A bound is not validated: it is zero in an outage."""
    steps = axis.step_indices[:length]
    times, values = readings.get_latest_values(row_count)
    if not len(times) or times[0] >= axis.edges[steps[-1] + 1]:
        return Column.from_values(np.zeros(length), np.zeros(length, dtype=bool))
    step_values, latest_rows = resample_with_forward_fill(times, values, axis.edges, steps)
    return Column.from_values(step_values, latest_rows >= 0)


def find_flagged_steps(readings: Observations, row_count: int, edges: Ints) -> Bools:
    """Return the steps that contain a row other than zero, a blank or one of `UNSET_FLAG_LABELS`."""
    times, values = readings.get_latest_values(row_count)
    unset_codes = [encode_category(label) for label in UNSET_FLAG_LABELS]
    is_set = np.where(is_category_code(values), ~np.isin(values, unset_codes), values != 0)
    return np.diff(times[is_set].searchsorted(edges)) > 0


def get_bound_values(
    job: ResolvedJob, bound: str | float | None, columns: Mapping[str, Column], start: int, length: int
) -> Floats:
    """Return `bound` at `length` local indices from `start`, or NaN where there is none."""
    column = columns.get(job.find_covariate(bound) or "")
    if column is None:
        return np.full(length, bound if isinstance(bound, float) else np.nan)
    indices = np.minimum(start + np.arange(length), len(column.values) - 1)
    return np.where(column.is_valid[indices], column.values[indices], np.nan)
