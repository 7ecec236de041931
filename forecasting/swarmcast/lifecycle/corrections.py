"""Whether the observations that a model was trained on have since been withdrawn or materially corrected."""

from collections.abc import Mapping

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.lifecycle.state import ModelVersion, SearchCause, SearchTrigger
from swarmcast.preprocessing.faults import MAX_FAULT_DAYS
from swarmcast.spans import DAY
from swarmcast.timeseries.history import History
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.view import View

MIN_TOLERANCE_FRACTION = 0.02  # of a variable's mean absolute value
MATERIAL_SEASON_COUNT = 2  # corrections are material if they weigh as much as this many seasons of tolerance


def detect_data_change(
    history: History,
    cutoff: int,
    training_origin: int,
    training_cutoff: int,
    training_readings: Mapping[str, Observations] | None = None,
) -> SearchTrigger | None:
    """Compare the data before `training_origin` as known at `training_cutoff` with the same at `cutoff`.

    `training_readings` are the readings of that time, if rows have since been withdrawn from `history` or
    added to it with an earlier `available_at`. Rows that only fill gaps are no change.
    """
    job, target_end = history.job, history.get_known_end(training_origin)
    season_seconds = history.window_spec.seasonal_period * job.step.seconds
    cutoff = max(cutoff, training_cutoff)
    for variable, readings in history.readings.items():
        end = target_end
        if variable in job.past:
            end = min(end, job.get_known_end(variable, training_origin))
        if training_readings is None:
            new_times = readings.times[
                readings.count_available_rows(training_cutoff) : readings.count_available_rows(cutoff)
            ]
            old_readings = readings if (new_times < end).any() else None
        else:
            old_readings = training_readings.get(variable)
        if old_readings is None:
            continue
        times, old_values = _select_latest_values(old_readings, training_cutoff, end)
        current_times, current_values = _select_latest_values(readings, cutoff, end)
        if withdrawn_count := np.count_nonzero(~np.isin(times, current_times)):
            description = f"{withdrawn_count:,} readings of '{variable}' were withdrawn"
            return SearchTrigger(SearchCause.DATA_WITHDRAWN, description, invalidates_model=True)
        new_values = current_values[current_times.searchsorted(times)]
        if corrected_count := count_material_corrections(times, old_values, new_values, season_seconds):
            description = f"{corrected_count:,} readings of '{variable}' were corrected"
            return SearchTrigger(SearchCause.DATA_CORRECTED, description, invalidates_model=True)
    return None


def count_material_corrections(
    times: Ints, old_values: Floats, new_values: Floats, season_seconds: int
) -> int:
    """Return how many values changed by more than the tolerance, or 0 if together they are immaterial.

    The changes are material if their sum of squares exceeds that of `MATERIAL_SEASON_COUNT` seasons of
    changes by the tolerance. One gross error is therefore material, and so is a long, moderate one.
    """
    changes = np.abs(new_values - old_values)
    if not changes.any():
        return 0
    # Either version may hold the wrong values, which inflate its tolerance.
    tolerance = min(_compute_tolerance(times, values, season_seconds) for values in (old_values, new_values))
    changes = changes[changes > tolerance]
    readings_per_season = season_seconds / np.median(np.diff(times)) if len(times) > 1 else 1
    limit = tolerance * np.sqrt(MATERIAL_SEASON_COUNT * readings_per_season)
    return len(changes) if np.hypot.reduce(changes) > limit else 0


def _compute_tolerance(times: Ints, values: Floats, season_seconds: int) -> float:
    """Return seasonal naive's MAE on `values`, or a fraction of their level if that is larger."""
    errors = np.abs(values - np.interp(times - season_seconds, times, values))
    has_previous_season = times - season_seconds >= times[0]
    naive_mae = (errors[has_previous_season] if has_previous_season.any() else errors).mean()
    return float(max(naive_mae, MIN_TOLERANCE_FRACTION * np.abs(values).mean()))


def _select_latest_values(readings: Observations, cutoff: int, end: int) -> tuple[Ints, Floats]:
    """Return the sorted times before `end` and the last finite value of each, as known at `cutoff`."""
    row_count = readings.count_available_rows(cutoff)
    times, indices = np.unique(readings.times[:row_count][::-1], return_index=True)
    values = readings.values[:row_count][::-1][indices]
    is_selected = (times < end) & np.isfinite(values)
    return times[is_selected], values[is_selected]


def detect_unit_change(history: History, view: View, serving: ModelVersion) -> SearchTrigger | None:
    """Return a trigger if validation has accepted a new unit of the target since `serving` was trained."""
    target = history.job.target
    suspects = view.suspect_readings.get(target)
    if not (suspects and suspects.unit_changes):
        return None
    change_time = max(suspects.unit_changes)
    if serving.origin > change_time + MAX_FAULT_DAYS * DAY:
        return None
    earlier = history.build_view(serving.origin, serving.data_version.cutoff).suspect_readings.get(target)
    if earlier and change_time in earlier.unit_changes:
        return None
    return SearchTrigger(
        SearchCause.UNIT_CHANGED, f"'{target}' changed its unit or sign", invalidates_model=True
    )
