"""Select the `future` variables that a forecast from the end of the data can use."""

from collections.abc import Mapping

from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY
from swarmcast.timeseries.calendar import get_delivery_window
from swarmcast.timeseries.covariates import extends_past_last_row
from swarmcast.timeseries.observations import MIN_HOLD_SECONDS, Observations

# A variable is used if it covers either of these. Its remaining steps are imputed.
MIN_COVERED_SHARE = 0.75
MIN_COVERED_SECONDS = DAY


def select_future_variables(
    job: ResolvedJob, readings: Mapping[str, Observations], origin: int
) -> tuple[str, ...]:
    """Return those of `job.future` that have values far enough into the delivery window of `origin`."""
    return tuple(
        name
        for name in job.future
        if extends_past_last_row(job, name, readings)
        or (name in readings and _is_usable(job, readings[name], origin))
    )


def _is_usable(job: ResolvedJob, readings: Observations, origin: int) -> bool:
    start, end = get_delivery_window(job, origin)
    covered_seconds = min(MIN_COVERED_SHARE * (end - start), max(MIN_COVERED_SECONDS, job.step.seconds))
    required_time = start + covered_seconds - job.step.seconds
    if readings.times.max() < required_time:
        return bool(readings.times.max() + MIN_HOLD_SECONDS >= end and readings.is_reported_on_change)
    # A lone row far past the window has a mistyped date.
    later_times = readings.times[readings.times >= required_time]
    return len(later_times) > 1 or bool(later_times[0] < end + DAY) or readings.is_reported_on_change
