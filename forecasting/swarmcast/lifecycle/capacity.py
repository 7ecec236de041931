"""Learn the capacity at which a series saturates, such as a wind farm's rating or an inverter's limit.

Readings pile up at a capacity. They thin out toward the record of a load or a price, which is no limit.
"""

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.timeseries.view import View

WINDOW_DAYS = (7, 14, 28, 56, 112, 365)  # the shortest one that shows a plateau gives the capacity
MIN_DAY_COUNT = 3  # on which the capacity was reached
MIN_READING_COUNT = 6
MIN_READING_SHARE = 0.005
# Widths of bands below the maximum, as fractions of it.
PLATEAU_WIDTH, SHOULDER_WIDTH = 0.005, 0.025
SATURATION_WIDTH, UPPER_RANGE_WIDTH = 0.03, 0.3
MIN_PLATEAU_RATIO = 2.0  # of the readings on the plateau to those on the shoulder; a smooth peak has 0.8
MIN_SATURATION_DENSITY = 0.5  # relative to the rest of the upper range
MAX_IDLE_RATIO, MIN_IDLE_SHARE = 0.05, 0.02  # a generator spends this share of the time near zero
RECORD_AGE_DAYS, MAX_RECORD_GROWTH = 14, 0.01


def estimate_capacity(view: View) -> float | None:
    """Return the highest value that the target can currently reach, or None if the history shows no limit."""
    steps_per_day = view.window_spec.steps_per_day
    if steps_per_day < 1:
        return None
    start = max(0, view.history_length - round(WINDOW_DAYS[-1] * steps_per_day))
    indices = start + np.flatnonzero(view.is_observed[start:])
    values = view.target[indices]
    ages = ((view.history_length - 1 - indices) // steps_per_day).astype(np.int64)  # in days
    if not _is_generation(values):
        return None
    for day_count in WINDOW_DAYS:
        first = int(np.count_nonzero(ages >= day_count))
        if _has_plateau(values[first:], ages[first:]):
            return float(values[first:].max())
    return float(values.max()) if _is_saturating(values, ages) else None


def _is_generation(values: Floats) -> bool:
    """Return whether `values` are often near zero, and never far below it."""
    if not len(values) or (idle_limit := MAX_IDLE_RATIO * values.max()) <= 0:
        return False
    return bool(values.min() >= -idle_limit and np.mean(values <= idle_limit) >= MIN_IDLE_SHARE)


def _count_top_readings(values: Floats, ages: Ints, width: float) -> int:
    """Return the number of readings within `width` of the maximum, or 0 if they are too few for evidence."""
    is_top = values >= (1 - width) * values.max()
    count = int(np.count_nonzero(is_top))
    is_enough = count >= max(MIN_READING_COUNT, MIN_READING_SHARE * len(values))
    return count if is_enough and len(np.unique(ages[is_top])) >= MIN_DAY_COUNT else 0


def _has_plateau(values: Floats, ages: Ints) -> bool:
    """Return whether the readings are clipped at their maximum."""
    if not len(values) or values.max() <= 0:
        return False
    count = _count_top_readings(values, ages, PLATEAU_WIDTH)
    shoulder_count = np.count_nonzero(values >= (1 - SHOULDER_WIDTH) * values.max()) - count
    return bool(count and count >= MIN_PLATEAU_RATIO * shoulder_count)


def _is_saturating(values: Floats, ages: Ints) -> bool:
    """Return whether the readings stay dense up to a maximum that has stopped growing."""
    maximum, count = values.max(), _count_top_readings(values, ages, SATURATION_WIDTH)
    upper_count = np.count_nonzero(values >= (1 - UPPER_RANGE_WIDTH) * maximum) - count
    min_count = (
        MIN_SATURATION_DENSITY * upper_count * SATURATION_WIDTH / (UPPER_RANGE_WIDTH - SATURATION_WIDTH)
    )
    earlier_maximum = values[ages >= RECORD_AGE_DAYS].max(initial=0)
    return bool(count and count >= min_count and earlier_maximum >= (1 - MAX_RECORD_GROWTH) * maximum)
