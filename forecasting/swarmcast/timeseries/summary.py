"""The step, span, gaps and suspect runs of one variable's readings, as `inspect` shows them."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from swarmcast.arrays import Bools, Ints
from swarmcast.preprocessing.candidates import VariableProfile
from swarmcast.preprocessing.runs import find_runs
from swarmcast.preprocessing.validation import validate_readings
from swarmcast.spans import DAY, Span
from swarmcast.timeseries.calendar import TimeGrid, infer_step
from swarmcast.timeseries.observations import Observations


@dataclass(frozen=True)
class VariableSummary:
    step: Span | None  # None for a single reading
    first: int
    last: int
    count: int
    gaps: Ints  # (runs, 2): the start time of each, and its number of steps
    suspects: Ints  # as `gaps`


def summarize_variable(readings: Observations, zone: tzinfo, *, is_price: bool = False) -> VariableSummary:
    """Summarize `readings` on their own inferred step."""
    first, last, count = int(readings.times.min()), int(readings.times.max()), len(readings.times)
    if first == last:
        return VariableSummary(
            None, first, last, count, np.empty((0, 2), np.int64), np.empty((0, 2), np.int64)
        )
    step = infer_step(readings.times, zone)
    grid = TimeGrid(step, zone, last)
    edges = grid.get_times(grid.floor_index(first), 2)
    values, _ = readings.resample_to_steps(edges, count, is_sum=False)

    def locate_runs(flags: Bools) -> Ints:
        starts, stops = find_runs(flags).T
        return np.column_stack([edges[starts], stops - starts])

    profile = VariableProfile(DAY / step.seconds, max(1, 7 * DAY // step.seconds), is_price=is_price)
    is_suspect = validate_readings(values, profile).fault_kinds > 0
    return VariableSummary(step, first, last, count, locate_runs(np.isnan(values)), locate_runs(is_suspect))
