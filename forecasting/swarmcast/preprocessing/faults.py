"""The kinds of faulty reading, each with the rule that recognises it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.preprocessing.candidates import Candidate

MAX_FAULT_DAYS = 56  # a longer run is a lasting change, even after it has ended
UNIT_CHANGE_DAYS = 7  # a run of zeros, or in another unit, that is still going on after this is lasting
LEVEL_SHIFT_DAYS = 2  # the same for a run that a real change of level could explain

OVERFLOW_RATIO = 200  # times the reference's largest magnitude: beyond any price spike
RUN_RATIO, SINGLE_READING_RATIO = 10, 3  # the same for a series without spikes
NEAR_ZERO_RATIO = 0.01  # of the median
MIN_BASE_RATIO = 0.1  # of the median: load seldom falls below it, while prices and solar output often do
MAX_ZERO_SHARE = 0.2  # of the reference: with more zeros, zero is one of the series' states
MIN_OUTAGE_DAYS = 0.9  # prices are near zero for most of some days, but seldom for all of one
MAX_INDICATOR_LEVELS = 10  # a variable with so few distinct values is a flag or a setting
MIN_DENSE_SHARE = 0.8

_ALL_NINES = [(10.0**digits - 1) / 10**decimals for digits in range(2, 13) for decimals in range(4)]
_INTEGER_LIMITS = [
    (2.0**bits - offset) / 10**decimals
    for bits in (15, 16, 24, 31, 32, 63, 64)
    for offset in (0, 1, 2)
    for decimals in range(4)
]
SENTINELS = np.array([value for value in (*_ALL_NINES, *_INTEGER_LIMITS) if value >= 99])


class FaultKind(IntEnum):
    NONE = 0
    SENTINEL = 1
    OUT_OF_RANGE = 2
    OTHER_UNIT = 3
    FLIPPED_SIGN = 4
    PLACEHOLDER_ZERO = 5
    REGISTER_DROP = 6
    STUCK_VALUE = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Conversion:
    """The affine map from readings in a faulty unit to the unit of the history."""

    scale: float
    offset: float = 0.0

    def apply(self, values: Floats) -> Floats:
        return values * self.scale + self.offset

    def invert(self, values: Floats) -> Floats:
        return (values - self.offset) / self.scale


@dataclass(frozen=True)
class Fault:
    """A run of readings from a candidate's `start` to `stop`."""

    kind: FaultKind
    stop: int
    mask: Bools | None = None  # the run's faulty readings, if not all of them
    conversion: Conversion | None = None
    is_lasting: bool = False  # the run is true, and `conversion` relates it to the history
    may_be_event: bool = True  # an indicator or a weekly recurrence would show that it is real


def detect_fault(candidate: Candidate) -> Fault | None:
    """Return the fault that begins at `candidate`, by the first rule that applies."""
    rules = (_detect_sentinel, _detect_register_drop, _detect_conversion, _detect_zeros, _detect_out_of_range)
    return next((fault for rule in rules if (fault := rule(candidate))), None)


def _find_fault_stop_index(candidate: Candidate, matches: Callable[[Floats], Bools], max_gap: int = 0) -> int:
    max_length = candidate.profile.count_steps(MAX_FAULT_DAYS) + 2 * max_gap + 2
    return candidate.find_run_stop(matches, max_length, max_gap)


def _is_lasting(candidate: Candidate, stop: int, ongoing_days: float, max_gap: int = 0) -> bool:
    """Return whether the run exceeds `ongoing_days` if it reaches the end of the data, or MAX_FAULT_DAYS."""
    is_ongoing = stop + max_gap >= len(candidate.values)
    return stop - candidate.start > candidate.profile.count_steps(
        ongoing_days if is_ongoing else MAX_FAULT_DAYS
    )


def _detect_sentinel(candidate: Candidate) -> Fault | None:
    value, (lower, upper) = candidate.value, candidate.bounds
    if lower <= value <= upper or not (np.abs(SENTINELS - abs(value)) <= 1e-7 * SENTINELS).any():
        return None
    return Fault(
        FaultKind.SENTINEL, _find_fault_stop_index(candidate, lambda run: run == value), may_be_event=False
    )


def _detect_register_drop(candidate: Candidate) -> Fault | None:
    """A register that returns to its count had a dropout. One that counts up from zero was reset."""
    previous = candidate.previous
    if not (0 <= candidate.value < 0.5 * previous and candidate.is_register):
        return None
    stop = _find_fault_stop_index(candidate, lambda run: run < previous)
    run = candidate.values[candidate.start : stop]
    changes = np.diff(run[~np.isnan(run)])
    if (changes > 0).sum() >= 2 and np.median(changes) <= candidate.max_step_change:
        offset = previous - candidate.value + float(np.median(np.diff(candidate.reference)))
        return Fault(FaultKind.REGISTER_DROP, stop, conversion=Conversion(1, offset), is_lasting=True)
    return Fault(FaultKind.REGISTER_DROP, stop, may_be_event=False)


def _list_conversions(candidate: Candidate) -> Iterator[tuple[Conversion, bool]]:
    """Yield each possible conversion, and whether a real change could look the same."""
    profile, low, high = candidate.profile, candidate.low, candidate.high
    for scale in (1e-3, 1e3, 1e-6, 1e6):
        yield Conversion(scale), False
    if profile.is_price or candidate.is_register:
        return
    if max(low, -high) >= -0.05 * candidate.magnitude:  # the reference has one sign
        yield Conversion(-1), False
    if not profile.is_target:  # kelvin and Fahrenheit to Celsius, and the reverse
        if low > -60 and high < 60:
            yield from ((Conversion(1, -273.15), False), (Conversion(1 / 1.8, -32 / 1.8), False))
        if low > -60 and high < 330:
            yield Conversion(1, 273.15), False
        if low > -40 and high < 130:
            yield Conversion(1.8, 32), False
    if candidate.is_regular:
        yield from ((Conversion(scale), True) for scale in (0.1, 10, 0.01, 100))


def _detect_conversion(candidate: Candidate) -> Fault | None:
    lower, upper = candidate.bounds
    if lower <= candidate.value <= upper or candidate.value == 0:
        return None
    for conversion, is_ambiguous in _list_conversions(candidate):
        converted = candidate.value * conversion.scale + conversion.offset
        if lower <= converted <= upper and (fault := _match_conversion(candidate, conversion, is_ambiguous)):
            return fault
    return None


def _match_conversion(candidate: Candidate, conversion: Conversion, is_ambiguous: bool) -> Fault | None:
    """Return the run of readings that are out of bounds, but continue the history once converted."""
    profile, is_metric_prefix = candidate.profile, not 1e-3 < abs(conversion.scale) < 1e3
    converted = candidate.value * conversion.scale + conversion.offset
    jump, residual = abs(candidate.value - candidate.previous), abs(converted - candidate.previous)
    is_continuous = np.isnan(jump) or residual <= min(0.3 * jump, 1.5 * candidate.max_step_change)
    is_generation = conversion.scale == -1 and (candidate.reference == 0).mean() > MAX_ZERO_SHARE
    if not (is_continuous or is_generation or is_metric_prefix):
        return None
    if conversion.scale >= 10 and not _is_abrupt_drop(candidate):
        return None

    def is_convertible(run: Floats) -> Bools:
        return ~candidate.is_in_bounds(run) & (run != 0) & candidate.is_in_bounds(conversion.apply(run))

    max_gap = profile.block_length
    stop = _find_fault_stop_index(candidate, is_convertible, max_gap)
    run = candidate.values[candidate.start : stop]
    mask = is_convertible(run)
    if not conversion.offset:
        active = np.abs(candidate.reference[candidate.reference != 0])
        level_ratio = np.abs(conversion.apply(run[mask])).mean() / active.mean() if len(active) else 0
        tolerance = 10 if is_metric_prefix and not profile.is_price else 3
        is_long_enough = candidate.is_regular or mask.sum() >= profile.block_length / 4
        if not (is_long_enough and 1 / tolerance < level_ratio < tolerance):
            return None
    is_informative = mask | (np.abs(run) > 0.02 * candidate.magnitude)
    is_dense = mask.sum() >= MIN_DENSE_SHARE * is_informative.sum()
    kind = FaultKind.FLIPPED_SIGN if conversion.scale == -1 else FaultKind.OTHER_UNIT
    if is_dense and _is_lasting(
        candidate, stop, LEVEL_SHIFT_DAYS if is_ambiguous else UNIT_CHANGE_DAYS, max_gap
    ):
        return Fault(kind, stop, conversion=None if is_ambiguous else conversion, is_lasting=True)
    is_signal = mask.sum() > 2 and np.ptp(run[mask]) > 0  # one repeated value may fit by chance
    return Fault(kind, stop, mask, conversion if is_signal else None, may_be_event=not is_metric_prefix)


def _is_abrupt_drop(candidate: Candidate) -> bool:
    """Return whether the series otherwise stays away from zero, and was at a typical level before."""
    level, previous = abs(candidate.median), abs(candidate.previous)
    magnitudes = candidate.reference * np.sign(candidate.median)
    active = magnitudes[np.abs(magnitudes) > NEAR_ZERO_RATIO * level]
    is_setting = not candidate.profile.is_target and len(np.unique(active)) <= MAX_INDICATOR_LEVELS
    if is_setting or len(active) <= (1 - MAX_ZERO_SHARE) * len(magnitudes):
        return False
    base, low_level = np.quantile(active, [0.002, 0.05])
    usual_level = 0.5 * level if candidate.profile.is_price else min(low_level, 0.5 * level)
    return bool(base >= MIN_BASE_RATIO * level and not previous < 0.8 * usual_level)


def _detect_zeros(candidate: Candidate) -> Fault | None:
    """Exact zeros or -1 for any time, or a day near zero, in a series that otherwise stays clear of zero."""
    limit, profile = NEAR_ZERO_RATIO * abs(candidate.median), candidate.profile
    if abs(candidate.value) > limit and candidate.value != -1:
        return None
    if not _is_abrupt_drop(candidate):
        return None
    stop = _find_fault_stop_index(candidate, lambda run: (np.abs(run) <= limit) | (run == -1))
    run = candidate.values[candidate.start : stop]
    is_exact = np.isin(run[~np.isnan(run)], (0, -1)).all()
    if not is_exact and len(run) < max(3, profile.count_steps(MIN_OUTAGE_DAYS)):
        return None
    return Fault(FaultKind.PLACEHOLDER_ZERO, stop, is_lasting=_is_lasting(candidate, stop, UNIT_CHANGE_DAYS))


def _detect_out_of_range(candidate: Candidate) -> Fault | None:
    magnitude, sign = candidate.magnitude, np.sign(candidate.value)
    ratio = abs(candidate.value) / magnitude if magnitude else 0
    if ratio > OVERFLOW_RATIO:
        limit = OVERFLOW_RATIO / 4
    elif ratio > SINGLE_READING_RATIO and candidate.is_regular:
        limit = SINGLE_READING_RATIO
    else:
        return None
    stop = _find_fault_stop_index(candidate, lambda run: sign * run > limit * magnitude)
    run = candidate.values[candidate.start : stop]
    # A covariate may announce a spike of a single step.
    if (len(run) > 1 or not candidate.profile.is_target) and np.nanmax(np.abs(run)) < RUN_RATIO * magnitude:
        return None
    is_signal = bool(np.nanmax(run) > np.nanmin(run))
    is_lasting = is_signal and len(run) > candidate.profile.count_steps(LEVEL_SHIFT_DAYS)
    return Fault(
        FaultKind.OUT_OF_RANGE, stop, is_lasting=is_lasting, may_be_event=is_signal or ratio < RUN_RATIO
    )
