"""Validate a variable's readings, in time order, against the readings accepted before them."""

from dataclasses import dataclass, field

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.preprocessing.candidates import (
    REFERENCE_BLOCKS,
    STARTUP_BLOCKS,
    Candidate,
    VariableProfile,
    find_candidates,
)
from swarmcast.preprocessing.events import is_real_event
from swarmcast.preprocessing.faults import NEAR_ZERO_RATIO, Fault, FaultKind, detect_fault
from swarmcast.preprocessing.runs import find_runs

MIN_REFERENCE_COUNT = 6  # accepted readings, without which nothing is validated
MIN_STUCK_STEPS = 6
MIN_STUCK_DAYS = 0.5
STUCK_RATIO = 3  # times the longest repeat in the reference


@dataclass(frozen=True)
class Validation:
    """The classification of each reading. All arrays have the length of the input."""

    accepted: Floats  # NaN where a reading is missing or suspect
    estimates: Floats  # a suspect reading converted to the history's unit, and otherwise NaN
    fault_kinds: Ints  # FaultKind values
    is_provisional: Bools  # where input that ended at this index could be classified differently
    unit_changes: dict[int, FaultKind] = field(default_factory=dict)  # by the first index in the new unit


def validate_readings(values: Floats, profile: VariableProfile) -> Validation:
    """Classify `values`, in which NaN is a missing reading.

    A lasting change of unit or sign, or a register's reset, is converted away. A target takes its latest
    unit, in which it is forecast. A covariate keeps its first, in which models have learned it.
    """
    present = np.flatnonzero(~np.isnan(values))
    length = int(present[-1]) + 1 if len(present) else 0
    is_provisional = np.arange(len(values)) < STARTUP_BLOCKS * profile.block_length
    estimates, kinds = np.full(len(values), np.nan), np.zeros(len(values), np.int64)
    values, validation = values.copy(), Validation(values.copy(), estimates, kinds, is_provisional)
    if length <= MIN_REFERENCE_COUNT:
        return validation
    scan_start: int | None = 0
    while scan_start is not None:
        scan_start = _scan_candidates(values[:length], scan_start, profile, validation)
    if profile.is_target:
        _mark_stuck_runs(values[:length], profile, validation)
    return validation


def _scan_candidates(
    values: Floats, first: int, profile: VariableProfile, validation: Validation
) -> int | None:
    """Record the faults from index `first` on. Stop at a lasting unit change, and return the next index."""
    is_candidate, is_small = find_candidates(values, profile.block_length)
    indices = first + np.flatnonzero(is_candidate[first:])
    lower, upper, bounds_expiry, resume_index = 0.0, 0.0, 0, 0
    for start, value in zip(indices.tolist(), values[indices].tolist(), strict=True):
        # A drop to zero is examined even within the bounds, which real shutdowns may have widened.
        is_near_zero = is_small[start] and (value == -1 or abs(value) <= NEAR_ZERO_RATIO * max(-lower, upper))
        is_drop = is_near_zero and not (start and abs(values[start - 1]) <= 2 * abs(value))
        if start < resume_index or (lower <= value <= upper and start < bounds_expiry and not is_drop):
            continue
        if validation.fault_kinds[start]:
            continue
        candidate = Candidate(values, validation.accepted, is_candidate, start, profile)
        if len(candidate.reference) < MIN_REFERENCE_COUNT:
            continue
        (lower, upper), bounds_expiry = candidate.bounds, start + 7 * profile.block_length
        fault = detect_fault(candidate) if is_drop or not lower <= value <= upper else None
        validation.is_provisional[start : candidate.lookahead_stop - 1] = True
        if fault is None:
            continue
        if fault.may_be_event and is_real_event(candidate, fault):
            resume_index, bounds_expiry = fault.stop, 0
        elif not fault.is_lasting:
            _mark_fault(values, start, fault, validation)
        elif fault.conversion:
            for array in (values, validation.accepted, validation.estimates):
                if profile.is_target:
                    array[:start] = fault.conversion.invert(array[:start])
                else:
                    array[start:] = fault.conversion.apply(array[start:])
            validation.is_provisional[:start] |= profile.is_target
            validation.unit_changes[start] = fault.kind
            return start + 1
    return None


def _mark_fault(values: Floats, start: int, fault: Fault, validation: Validation) -> None:
    indices = start + np.flatnonzero(
        ~np.isnan(values[start : fault.stop]) if fault.mask is None else fault.mask
    )
    validation.accepted[indices], validation.fault_kinds[indices] = np.nan, fault.kind
    validation.is_provisional[indices] = True
    if fault.conversion:
        validation.estimates[indices] = fault.conversion.apply(values[indices])


def _mark_stuck_runs(values: Floats, profile: VariableProfile, validation: Validation) -> None:
    """Mark all but the first reading of a repeat that is far longer than any in the reference."""
    accepted, no_candidates = validation.accepted, np.zeros(len(values), dtype=bool)
    min_length = max(MIN_STUCK_STEPS, round(MIN_STUCK_DAYS * profile.steps_per_day))
    reference_length = 2 * REFERENCE_BLOCKS * profile.block_length
    repeats = find_runs((accepted[1:] == accepted[:-1]) & (accepted[1:] != 0))
    for start, last in repeats[repeats[:, 1] - repeats[:, 0] + 1 >= min_length].tolist():
        earlier = accepted[max(0, start - reference_length) : start]
        earlier = earlier[~np.isnan(earlier)]
        longest_repeat = int(np.diff(find_runs(earlier[1:] == earlier[:-1])).max(initial=0)) + 1
        if len(earlier) < max(profile.count_steps(7), 3) or STUCK_RATIO * longest_repeat > last + 1 - start:
            continue
        fault = Fault(FaultKind.STUCK_VALUE, last + 1)
        validation.is_provisional[start : fault.stop] = True
        if not is_real_event(Candidate(values, accepted, no_candidates, start + 1, profile), fault):
            _mark_fault(values, start + 1, fault, validation)
