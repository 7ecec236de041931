"""Readings that may be faulty, and the accepted history against which each is validated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.arrays import Bools, Floats

REFERENCE_BLOCKS = 28
WARMUP_BLOCKS = 7  # have too little history before them, and are compared with the first STARTUP_BLOCKS
STARTUP_BLOCKS = 14
MIN_BLOCK_LENGTH = 4
RANGE_MARGIN = 0.25  # of the reference range's width
MAX_REGULAR_TAIL_RATIO = 2.5  # the largest deviation from the median, over the 90th percentile


@dataclass(frozen=True)
class VariableProfile:
    """What validation knows of a variable apart from its values."""

    steps_per_day: float
    seasonal_period: int
    is_target: bool = True
    is_price: bool = False  # prices spike and change sign for real
    get_indicators: Callable[[], Sequence[Floats]] = tuple  # covariates that may flag an event, by step

    @property
    def block_length(self) -> int:
        """The steps in a day, or a few steps of coarser data."""
        return max(round(self.steps_per_day), MIN_BLOCK_LENGTH)

    def count_steps(self, days: float) -> int:
        """Return the steps in `days`, and at least two."""
        return max(2, round(days * self.steps_per_day))


def find_candidates(values: Floats, block_length: int) -> tuple[Bools, Bools]:
    """Return where `values` lie well outside a typical recent block's range, and where they are near zero.

    The range is a median over blocks, so a minority of faulty blocks does not move it.
    """
    starts = np.arange(0, len(values), block_length)
    low, high = (_compute_trailing_median(ufunc.reduceat(values, starts)) for ufunc in (np.fmin, np.fmax))
    lower, upper = 2 * low - high, 2 * high - low
    lower = np.where(
        low >= -0.05 * high, np.maximum(lower, np.minimum(4 * low, 0)), lower
    )  # a change of sign
    upper = np.where(high <= -0.05 * low, np.minimum(upper, np.maximum(4 * high, 0)), upper)
    near_zero = np.where(np.sign(low) == np.sign(high), 0.5 * np.minimum(np.abs(low), np.abs(high)), 0)
    lower, upper, near_zero = np.repeat([lower, upper, near_zero], block_length, axis=1)[:, : len(values)]
    is_small = np.abs(values) < near_zero
    return is_small | (values < lower) | (values > upper), is_small


def _compute_trailing_median(block_values: Floats) -> Floats:
    """Return for each block the median of the REFERENCE_BLOCKS before it that are not NaN."""
    padded = np.concatenate([np.full(REFERENCE_BLOCKS, np.nan), block_values])
    windows = np.sort(sliding_window_view(padded, REFERENCE_BLOCKS))
    medians: Floats = windows[np.arange(len(windows)), np.isfinite(windows).sum(axis=1) // 2]
    medians[:WARMUP_BLOCKS] = medians[min(STARTUP_BLOCKS, len(block_values))]
    return medians[:-1]


class Candidate:
    """The reading at index `start`, with statistics of the accepted readings that precede it."""

    def __init__(
        self, values: Floats, accepted: Floats, is_candidate: Bools, start: int, profile: VariableProfile
    ) -> None:
        self.values, self.start, self.profile = values, start, profile
        self.value = float(values[start])
        self.lookahead_stop = start + 1  # the result depends on no reading from this index on
        block_length = profile.block_length
        earlier = accepted[max(0, start - REFERENCE_BLOCKS * block_length) : start]
        self.reference = earlier[~np.isnan(earlier)]
        self.previous = float(self.reference[-1]) if len(self.reference) else np.nan
        if start < WARMUP_BLOCKS * block_length:
            later = slice(start, STARTUP_BLOCKS * block_length)
            is_ordinary = ~is_candidate[later] & ~np.isnan(values[later])
            self.reference = np.concatenate([self.reference, values[later][is_ordinary]])
        self.low = float(self.reference.min(initial=np.inf))
        self.high = float(self.reference.max(initial=-np.inf))
        self.magnitude = max(abs(self.low), abs(self.high))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The reference range with a margin, which keeps a range of one sign from reaching zero."""
        margin = RANGE_MARGIN * (self.high - self.low)
        lower, upper = self.low - margin, self.high + margin
        return (
            max(lower, 0.5 * self.low) if self.low >= 0 else lower,
            min(upper, 0.5 * self.high) if self.high <= 0 else upper,
        )

    @cached_property
    def median(self) -> float:
        return float(np.median(self.reference))

    @cached_property
    def max_step_change(self) -> float:
        return float(np.abs(np.diff(self.reference)).max())

    @cached_property
    def is_regular(self) -> bool:
        """Whether the reference has no spikes, as is typical of an aggregate load or a temperature."""
        deviations = np.abs(self.reference - self.median)
        is_light_tailed = deviations.max() <= MAX_REGULAR_TAIL_RATIO * np.quantile(deviations, 0.9)
        return bool(is_light_tailed and self.high > self.low and not self.profile.is_price)

    @cached_property
    def is_register(self) -> bool:
        """Whether the reference is a cumulative count."""
        changes = np.diff(self.reference)
        return bool(self.low >= 0 and changes.min() >= 0 and (changes > 0).mean() > 0.1)

    def is_in_bounds(self, values: Floats) -> Bools:
        return (values >= self.bounds[0]) & (values <= self.bounds[1])

    def find_run_stop(self, matches: Callable[[Floats], Bools], max_length: int, max_gap: int = 0) -> int:
        """Return the index after the last match of the run that begins at `start`.

        The run ends at `max_length`, or before more than `max_gap` readings in a row that do not match.
        Missing readings neither extend nor end it.
        """
        length = 2 * (max_gap + 2)
        while True:
            length = min(2 * length, max_length)
            window = self.values[self.start : self.start + length]
            present = np.flatnonzero(~np.isnan(window))
            ranks = np.union1d(np.flatnonzero(matches(window[present])), [0])
            ends = ranks[np.diff(ranks, append=len(present)) > max_gap + 1]
            if len(ends) or len(window) < length or length == max_length:
                break
        read_count = present[ends[0] + max_gap + 1] + 1 if len(ends) else length
        self.lookahead_stop = max(self.lookahead_stop, self.start + int(read_count))
        return self.start + int(present[ends[0] if len(ends) else ranks[-1]]) + 1
