"""Tell the user which inputs of a forecast were imputed, and which readings are suspect."""

from datetime import datetime

import numpy as np

from swarmcast.job import ResolvedJob
from swarmcast.preprocessing.faults import FaultKind
from swarmcast.preprocessing.runs import find_runs
from swarmcast.spans import DAY
from swarmcast.timeseries.view import View

MAX_LISTED_RUNS = 3
RECENT_ORIGIN_COUNT = 2  # a suspect reading is recent for this many origins, and at least this many days


def describe_imputed_inputs(job: ResolvedJob, view: View) -> list[str]:
    """Return a reason for each input that should be known at the origin, but is imputed."""
    faults = (
        [f"the last {view.stale_count} readings of '{job.target}' are missing or suspect"]
        if view.stale_count
        else []
    )
    faults += [
        _describe_missing_steps(job, view, variable) for variable in list_incomplete_variables(job, view)
    ]
    faults += [f"the latest readings of '{variable}' are missing" for variable in view.stopped_variables]
    reasons = [f"{fault} and repaired from earlier values" for fault in faults]
    if view.is_unsampled:
        reasons.append(f"'{job.target}' never has a reading at these times, so its last one is held")
    return reasons


def list_incomplete_variables(job: ResolvedJob, view: View) -> list[str]:
    """Return the `future` variables with missing steps, except those that `auto` fades to a climatology."""
    if job.model != "auto" or not view.window_spec.is_long_horizon:
        return [*view.missing_times]
    return [
        name
        for name, times in view.missing_times.items()
        if times[0] < view.times[0] + DAY or not np.array_equal(times, view.times[-len(times) :])
    ]


def describe_suspect_readings(job: ResolvedJob, view: View, since: float = -np.inf) -> list[str]:
    """Return a note for each variable and kind of fault in `view` from the time `since` on."""
    notes = []
    for variable, suspects in view.suspect_readings.items():
        is_selected = suspects.times >= since
        for kind in np.unique(suspects.fault_kinds[is_selected]).tolist():
            times = suspects.times[is_selected & (suspects.fault_kinds == kind)].tolist()
            first, last = _format_time(job, times[0]), _format_time(job, times[-1])
            subject = (
                f"The reading of '{variable}' at {first} is"
                if len(times) == 1
                else f"{len(times)} readings of '{variable}' from {first} to {last} are"
            )
            notes.append(f"{subject} suspect ({FaultKind(kind).label}) and excluded from the model's input.")
        notes += [
            f"'{variable}' has a lasting change ({kind.label}) at {_format_time(job, time)}, so its "
            f"{'earlier' if variable == job.target else 'later'} readings are converted for the model."
            for time, kind in suspects.unit_changes.items()
            if time >= since
        ]
    return notes


def summarize_recent_suspects(job: ResolvedJob, view: View) -> tuple[int, str | None]:
    """Return the number of recent suspect readings in all variables, and a note that names them."""
    since = job.get_known_end(job.target, view.origin) - RECENT_ORIGIN_COUNT * max(job.every.seconds, DAY)
    count = sum(int(np.count_nonzero(each.times >= since)) for each in view.suspect_readings.values())
    return count, " ".join(describe_suspect_readings(job, view, since)) or None


def _describe_missing_steps(job: ResolvedJob, view: View, variable: str) -> str:
    """Name the delivery intervals at which the `future` variable has no accepted value."""
    runs = find_runs(np.isin(view.times, view.missing_times[variable])).tolist()
    spans = [
        " to ".join(_format_time(job, view.times[index]) for index in sorted({start, stop - 1}))
        for start, stop in runs[:MAX_LISTED_RUNS]
    ]
    if len(runs) > MAX_LISTED_RUNS:
        spans.append("...")
    suspects = view.suspect_readings.get(variable)
    state = "missing or suspect" if suspects and np.isin(suspects.times, view.times).any() else "missing"
    step_counts = f"{len(view.missing_times[variable])} of {len(view.times)}"
    return f"'{variable}' is {state} for {step_counts} steps ({', '.join(spans)})"


def _format_time(job: ResolvedJob, time: int) -> str:
    return f"{datetime.fromtimestamp(time, job.zone):%Y-%m-%d %H:%M}"
