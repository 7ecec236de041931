"""Hours of the day or days of the week at which a variable never has a reading."""

import numpy as np

from swarmcast.arrays import Bools, Floats

MIN_PERIOD_COUNT, MAX_PERIOD_COUNT = 3, 7  # the periods that a pattern is inferred from
MIN_COMPLETENESS = 0.8  # of the other steps: in sparser data, gaps line up by chance
MAX_EDGE_RATIO = 0.25  # readings beside the unsampled steps, over the 90th percentile of all readings


def find_unsampled_steps(is_missing: Bools, periods: tuple[int, ...]) -> Bools:
    """Return the missing steps that were also missing at the same phase of the preceding periods."""
    is_unsampled = np.zeros(len(is_missing), dtype=bool)
    for period in periods:
        if period > 1 and len(is_missing) >= MIN_PERIOD_COUNT * period:
            is_unsampled |= _find_unsampled_phases(is_missing, period)
    return is_unsampled & is_missing


def _find_unsampled_phases(is_missing: Bools, period: int) -> Bools:
    row_count = -(-len(is_missing) // period)
    is_present = np.pad(~is_missing, (0, row_count * period - len(is_missing))).reshape(row_count, period)
    # Periods without any reading are outages, and show no pattern. The last period may be incomplete.
    used_rows = np.flatnonzero(is_present[: len(is_missing) // period].any(axis=1))
    totals = np.vstack([np.zeros(period, int), is_present[used_rows].cumsum(axis=0)])
    stops = np.minimum(
        np.maximum(used_rows.searchsorted(np.arange(row_count)), MIN_PERIOD_COUNT), len(used_rows)
    )
    starts = np.maximum(0, stops - MAX_PERIOD_COUNT)
    counts, period_counts = totals[stops] - totals[starts], stops - starts
    is_complete = counts.sum(axis=1) >= MIN_COMPLETENESS * period_counts * np.count_nonzero(counts, axis=1)
    has_pattern = is_complete & (period_counts >= MIN_PERIOD_COUNT)
    return np.asarray((counts == 0) & has_pattern[:, None]).ravel()[: len(is_missing)]


def tapers_to_zero(values: Floats, is_unsampled: Bools) -> bool:
    """Return whether readings fade out before unsampled steps, as those of a solar inverter do at dusk."""
    is_present = ~np.isnan(values)
    is_edge = is_present & (np.roll(is_unsampled, 1) | np.roll(is_unsampled, -1))
    if not is_edge.any():
        return False
    magnitudes = np.abs(values)
    return bool(np.median(magnitudes[is_edge]) < MAX_EDGE_RATIO * np.quantile(magnitudes[is_present], 0.9))
