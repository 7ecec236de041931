"""One variable on a series' local indices: validated, and with its gaps imputed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.preprocessing.candidates import STARTUP_BLOCKS, VariableProfile
from swarmcast.preprocessing.faults import FaultKind
from swarmcast.preprocessing.imputation import impute_gaps
from swarmcast.preprocessing.unsampled import MIN_PERIOD_COUNT, find_unsampled_steps, tapers_to_zero
from swarmcast.preprocessing.validation import validate_readings
from swarmcast.timeseries.trailing_gap import impute_trailing_gap
from swarmcast.timeseries.view import WindowSpec

_PRICE_NAME = re.compile(  # German and Scandinavian compounds end in their word for price
    r"price|(preise?|prijs|pris)(en|er)?\b|[€$£]|/[mk]wh"
    r"|\b(prix|precio|pre[zç]z?o|lmp|spp|rrp|eur|usd|gbp)\b"
)


def is_price_name(variable: str) -> bool:
    """Return whether `variable` is named like a price, whose spikes and negative values are real."""
    return bool(_PRICE_NAME.search(re.sub(r"[_\d]", " ", variable.casefold())))


@dataclass(frozen=True)
class Column:
    """Each array has one value for each local index."""

    values: Floats  # finite
    is_valid: Bools  # an accepted reading, or a step at which the variable is never sampled
    is_undefined: Bools  # never sampled, and not zero either: the last reading is held
    fault_kinds: Ints
    is_provisional: Bools  # a column that ended at this index could differ before it
    unit_changes: dict[int, FaultKind]
    is_derived: bool = False  # held values, an encoding, a bound or a flag

    @classmethod
    def from_values(
        cls,
        values: Floats,
        is_valid: Bools,
        fault_kinds: Ints | None = None,
        unit_changes: dict[int, FaultKind] | None = None,
    ) -> Self:
        """Return a column of final `values`, which is built for one length and is not truncated."""
        no_steps = np.zeros(len(values), dtype=bool)
        fault_kinds = np.zeros(len(values), np.int64) if fault_kinds is None else fault_kinds
        return cls(values, is_valid, no_steps, fault_kinds, no_steps, unit_changes or {}, is_derived=True)

    def truncate(self, length: int) -> Column:
        return Column(
            self.values[:length],
            self.is_valid[:length],
            self.is_undefined[:length],
            self.fault_kinds[:length],
            self.is_provisional[:length],
            {index: kind for index, kind in self.unit_changes.items() if index < length},
        )


def build_column(
    raw_values: Floats,
    variable: str,
    job: ResolvedJob,
    layout: WindowSpec,
    get_indicators: Callable[[], Sequence[Floats]],
    is_curtailed: Bools | None = None,
) -> Column:
    """Validate `raw_values`, in which NaN is a missing reading, and impute what is missing or suspect.

    A curtailed reading is imputed too, and is a lower bound on the imputed value.
    """
    is_target, is_missing = variable == job.target, np.isnan(raw_values)
    profile = VariableProfile(
        layout.steps_per_day, layout.seasonal_period, is_target, is_price_name(variable), get_indicators
    )
    validation = validate_readings(
        raw_values if is_curtailed is None else np.where(is_curtailed, np.nan, raw_values), profile
    )
    values, is_provisional = validation.accepted, validation.is_provisional
    periods = layout.short_period, layout.seasonal_period
    is_undefined = np.zeros(len(values), dtype=bool)
    if not (is_target and job.gaps == "forward") and _has_periodic_gaps(is_missing, layout.seasonal_period):
        is_provisional[: MIN_PERIOD_COUNT * layout.seasonal_period] = True
        is_unsampled = find_unsampled_steps(is_missing, periods)
        # Only the first periods decide, so that later readings never change earlier values.
        head = slice(int(is_unsampled.argmax()) + STARTUP_BLOCKS * profile.block_length)
        is_provisional[int(is_unsampled.argmax()) : head.stop] = True
        if layout.steps_per_day > 1 and tapers_to_zero(values[head], is_unsampled[head]):
            values[is_unsampled] = 0
        else:
            is_undefined = is_unsampled
            values[is_undefined] = impute_gaps(values, "forward", *periods)[is_undefined]
    is_valid = ~np.isnan(values)
    filled = impute_gaps(np.where(is_valid, values, validation.estimates), job.gaps, *periods)
    if is_curtailed is not None:
        filled = np.where(is_curtailed, np.fmax(filled, raw_values), filled)
    if variable in job.future:
        filled = impute_trailing_gap(filled, is_valid, layout)
    return Column(
        filled,
        is_valid,
        is_undefined,
        validation.fault_kinds,
        is_provisional | ~is_valid,
        validation.unit_changes,
    )


def _has_periodic_gaps(is_missing: Bools, period: int) -> bool:
    """Return whether any gap before the last reading repeats after `period`, or a seventh of it."""
    is_missing = is_missing[: len(is_missing) - int(is_missing[::-1].argmin())]
    return any((is_missing[lag:] & is_missing[:-lag]).any() for lag in (period, max(1, period // 7)))
