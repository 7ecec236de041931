"""Infer how a variable was sampled: its nominal spacing, clock jitter, and reporting on change."""

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.spans import DAY, HOUR

ROUND_SPACINGS = np.array(
    [1, 2, 5, 10, 15, 20, 30]
    + [60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)]
)
MAX_JITTER_SECONDS = 120
REGULAR_SHARE = 0.9  # of the readings: a pattern that this many follow is the series' own
MIN_MODE_SHARE = 0.2  # of the spacings, for an exact one
MIN_NEAR_SHARE = 0.5  # of the spacings, within half a step of a round one
SPACING_TOLERANCE = 0.1  # relative to the nominal spacing
MIN_POLLED_SHARE = 0.75  # of the spacings, within the tolerance of a multiple of a round one
MIN_READINGS_PER_STEP = 4  # in the inferred step of readings that have no round spacing

MIN_EVENT_COUNT = 8
IRREGULAR_SPACING_RATIO = 1.5  # between successive spacings
MIN_POLLING_SECONDS = 300  # spacings with a common divisor this large come from a polled meter
MIN_STATE_MATCH_PROBABILITY = 0.1  # that two random readings are equal, in a variable with few states
DRIFT_WINDOW_LENGTH = 16  # spacings
IDLE_SPACING_RATIO = 5  # relative to the median spacing
MIN_IDLE_PERIOD_COUNT = 3
MIN_IDLE_TIME_SHARE = 0.25
MAX_IDLE_RATIO = 0.25  # of the idle value to the reading before it
MAX_POLLED_IDLE_RATIO = 0.01


def compute_mode(values: Ints | Floats) -> tuple[int, float]:
    """Return the most frequent of these whole numbers, the smallest in a tie, and its share of them."""
    unique_values, counts = np.unique(values, return_counts=True)
    return int(unique_values[counts.argmax()]), float(counts.max() / len(values))


def estimate_spacing(spacings: Ints) -> int:
    """Return the round spacing, in seconds, of readings with these positive `spacings`."""
    mode, share = compute_mode(spacings)
    is_round = mode % 300 == 0 if mode >= HOUR else 60 % mode == 0 or mode % 30 == DAY % mode == 0
    if is_round and np.mean(spacings % mode == 0) >= 0.5 and share >= MIN_MODE_SHARE:
        return mode
    median = float(np.quantile(spacings, 0.5, method="lower"))
    if median >= DAY - HOUR:
        return int(median)
    # With lost readings the median is a multiple of the spacing, and the lower quartile is not.
    for estimate in (float(np.quantile(spacings, 0.25)), median):
        spacing = _round_spacing(estimate)
        nearby_spacings = spacings[np.abs(spacings - spacing) <= spacing / 2]
        is_centered = len(nearby_spacings) and abs(nearby_spacings.mean() / spacing - 1) <= SPACING_TOLERANCE
        if is_centered and len(nearby_spacings) >= MIN_NEAR_SHARE * len(spacings):
            return spacing
    min_step = max(median, min(HOUR, MIN_READINGS_PER_STEP * median))
    return int(ROUND_SPACINGS[ROUND_SPACINGS.searchsorted(min_step)])


def may_need_alignment(times: Ints) -> bool:
    """Return whether `compute_alignment_shifts` can move any of the sorted `times`. This check is cheaper."""
    return len(times) > 1 and (_has_jitter(times) or _is_24_hourly(times))


def compute_alignment_shifts(times: Ints, seconds_to_boundary: Ints) -> Ints:
    """Return the seconds to add to each of the sorted `times` that is just before the step it belongs to.

    `seconds_to_boundary` is the distance to the next step's start, or 0 on one. Clock jitter makes a reading
    seconds early. A daily reading at a fixed UTC time, midnight in summer, is an hour early in winter.
    """
    if _has_jitter(times):
        shifts = np.where(seconds_to_boundary <= _estimate_max_lead(times), seconds_to_boundary, 0)
    else:
        shifts = np.zeros_like(times)
    if _is_24_hourly(times):
        is_early = np.abs(seconds_to_boundary - HOUR) <= MAX_JITTER_SECONDS
        boundaries = times + seconds_to_boundary
        is_early &= np.isin((boundaries - HOUR) % DAY, boundaries[seconds_to_boundary == shifts] % DAY)
        shifts = np.where(is_early, seconds_to_boundary, shifts)
    return shifts


def is_reported_on_change(times: Ints, values: Floats) -> bool:
    """Return whether the sensor reports only when its value changes. `times` are sorted and unique.

    Lost readings of a regular meter also leave uneven spacings, so each test needs further evidence.
    """
    spacings = np.diff(times)
    if np.count_nonzero(spacings[1:] != spacings[:-1]) < MIN_EVENT_COUNT - 2:
        return False
    ratios = spacings[1:] / spacings[:-1]
    is_irregular = np.mean(np.maximum(ratios, 1 / ratios) > IRREGULAR_SPACING_RATIO) > 0.5
    if is_irregular and (not _is_polled(spacings) or _omits_repeated_states(values)):
        return True
    return _has_gaps_when_idle(spacings, values)


def _round_spacing(seconds: float) -> int:
    return int(ROUND_SPACINGS[np.abs(np.log(ROUND_SPACINGS / seconds)).argmin()])


def _estimate_max_lead(times: Ints) -> float:
    """Return how many seconds early a reading may be, given the spacing and the mean lag of `times`."""
    spacing = _round_spacing(float(np.median(np.diff(times))))
    if spacing > 2 * MAX_JITTER_SECONDS:
        return MAX_JITTER_SECONDS
    mean_angle = float(np.angle(np.exp(2j * np.pi * (times % spacing) / spacing).mean()))
    return spacing / 2 - max(0.0, mean_angle / (2 * np.pi) * spacing)


def _has_jitter(times: Ints) -> bool:
    """Return whether `times` neither share one second of the minute nor have one exact spacing."""
    seconds = times % 60
    if not seconds.any():
        return False
    is_exact = np.bincount(seconds).max() >= REGULAR_SHARE * len(times) and np.median(seconds) > 0
    spacing, share = compute_mode(np.diff(times))
    has_exact_spacing = share >= REGULAR_SHARE and (spacing < 60 or spacing % 60 == 30)
    return not (is_exact or has_exact_spacing)


def _is_24_hourly(times: Ints) -> bool:
    if times[-1] - times[0] < REGULAR_SHARE * DAY * (len(times) - 1):
        return False
    deviations = (np.diff(times) + DAY // 2) % DAY - DAY // 2
    return bool(np.mean(np.abs(deviations) <= 2 * MAX_JITTER_SECONDS) >= REGULAR_SHARE)


def _is_polled(spacings: Ints) -> bool:
    """Return whether `spacings` are multiples of one polling interval, apart from jitter."""
    if np.gcd.reduce(spacings) >= MIN_POLLING_SECONDS:
        return True
    # Jitter does not accumulate over successive spacings, as the randomness of events does.
    median_interval = _round_spacing(float(np.median(spacings)))
    drifts = np.convolve(spacings - median_interval, np.ones(DRIFT_WINDOW_LENGTH), mode="valid")
    if np.mean(np.abs(drifts) < median_interval) >= MIN_POLLED_SHARE:
        return True
    interval = _round_spacing(float(np.quantile(spacings, 0.25)))
    deviations = (spacings + interval // 2) % interval - interval // 2
    return bool(np.mean(np.abs(deviations) <= SPACING_TOLERANCE * interval) >= MIN_POLLED_SHARE)


def _omits_repeated_states(values: Floats) -> bool:
    """Return whether a variable with few states never has the same one twice in succession."""
    state_shares = np.unique(values, return_counts=True)[1] / len(values)
    match_probability = float(state_shares @ state_shares)
    is_discrete = match_probability >= max(MIN_STATE_MATCH_PROBABILITY, 2 / len(values))
    return is_discrete and not np.any(values[1:] == values[:-1])


def _has_gaps_when_idle(spacings: Ints, values: Floats) -> bool:
    """Return whether long silences recur, and each starts with a drop of the value towards zero."""
    last_indices = np.flatnonzero(spacings[1:] > IDLE_SPACING_RATIO * np.median(spacings)) + 1
    if len(last_indices) < MIN_IDLE_PERIOD_COUNT:
        return False
    if spacings[last_indices].sum() < MIN_IDLE_TIME_SHARE * spacings.sum():
        return False
    # A polled inverter's last reading of the day is low as well, and must not be held overnight.
    max_ratio = MAX_POLLED_IDLE_RATIO if np.gcd.reduce(spacings) >= MIN_POLLING_SECONDS else MAX_IDLE_RATIO
    is_idle = np.abs(values[last_indices]) < max_ratio * np.abs(values[last_indices - 1])
    return bool(is_idle.mean() >= REGULAR_SHARE)
