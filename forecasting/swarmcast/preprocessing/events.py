"""Evidence that a run of unusual readings is a real event, and not a fault."""

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.preprocessing.candidates import REFERENCE_BLOCKS, STARTUP_BLOCKS, Candidate
from swarmcast.preprocessing.faults import MAX_INDICATOR_LEVELS, Fault, FaultKind

MIN_AGREEMENT = 0.75  # the share of steps at which a recurrence or an indicator must agree with the run
MIN_EARLIER_BURSTS = 2


def is_real_event(candidate: Candidate, fault: Fault) -> bool:
    """Return whether the run recurs weekly, resembles earlier bursts or is flagged by a covariate."""
    run = candidate.values[candidate.start : fault.stop]
    level = float(np.nanmedian(run if fault.mask is None else run[fault.mask]))
    return (
        _recurs_seasonally(candidate, fault.stop, level)
        or (fault.kind is FaultKind.OUT_OF_RANGE and _resembles_earlier_bursts(candidate, level))
        or any(_is_flagged(candidate, fault.stop, level, each) for each in candidate.profile.get_indicators())
    )


def _is_near_level(candidate: Candidate, values: Floats, level: float) -> Bools:
    return np.abs(values - level) <= 0.25 * abs(level - candidate.median)


def _recurs_seasonally(candidate: Candidate, stop: int, level: float) -> bool:
    """Compare with the two seasons before the run, or in the first season with the one after it."""
    start, period = candidate.start, candidate.profile.seasonal_period
    if stop - start >= period:
        return False
    if start >= period:
        runs = [candidate.values[start - lag : stop - lag] for lag in (period, 2 * period) if lag <= start]
    else:
        runs = [
            candidate.values[: STARTUP_BLOCKS * candidate.profile.block_length][
                start + period : stop + period
            ]
        ]
    return all(len(run) and _is_near_level(candidate, run, level).mean() >= MIN_AGREEMENT for run in runs)


def _resembles_earlier_bursts(candidate: Candidate, level: float) -> bool:
    """A machine that is mostly on standby works in bursts of several readings at a similar level."""
    start = candidate.start
    earlier = candidate.values[max(0, start - REFERENCE_BLOCKS * candidate.profile.block_length) : start]
    is_similar = _is_near_level(candidate, earlier, level)
    is_burst = is_similar[1:] & is_similar[:-1] & (earlier[1:] != earlier[:-1])
    return int(np.count_nonzero(np.diff(is_burst, prepend=False) & is_burst)) >= MIN_EARLIER_BURSTS


def _is_flagged(candidate: Candidate, stop: int, level: float, indicator: Floats) -> bool:
    """Return whether `indicator` holds one value over the run, at which the series is mostly at `level`."""
    first = max(0, candidate.start - 4 * REFERENCE_BLOCKS * candidate.profile.block_length)
    values, indicator = candidate.values[first:stop], indicator[first:stop]
    during_run = indicator[candidate.start - first :]
    is_same_state = indicator == during_run[len(during_run) // 2]
    return bool(
        is_same_state[candidate.start - first :].mean() >= MIN_AGREEMENT
        and len(np.unique(indicator)) <= MAX_INDICATOR_LEVELS
        and _is_near_level(candidate, values[is_same_state & ~np.isnan(values)], level).mean()
        >= MIN_AGREEMENT
    )
