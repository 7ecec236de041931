"""Group a table of observations by series and variable, and resolve a job's defaults against it."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.arrays import Ints
from swarmcast.errors import DataError, SettingsError
from swarmcast.job import Job, ResolvedJob, SeriesVariable
from swarmcast.spans import DAY, HOUR, Span
from swarmcast.timeseries.calendar import convert_to_local_seconds, infer_offset, infer_step
from swarmcast.timeseries.observations import ALWAYS_AVAILABLE, Observations

Panel = Mapping[str, Mapping[str, Observations]]
"""Readings by series, then by variable."""

SHARED_SERIES = (
    "default"  # the series of a file that names none, such as one weather forecast for a whole panel
)
DEFAULT_TARGET_NAMES = ("y", "value", "target")
MAX_LISTED_NAMES = 12


def convert_to_seconds(timestamps: pa.ChunkedArray, missing: int = ALWAYS_AVAILABLE) -> Ints:
    """Convert a timestamp column to UTC seconds, with `missing` for null."""
    seconds = timestamps.cast(pa.timestamp("s", timestamps.type.tz), safe=False).cast(pa.int64())
    return np.asarray(pc.fill_null(seconds, missing))


def build_panel(observations: pa.Table) -> Panel:
    """Group `series, variable, time, value, available_at`. Ties in `available_at` keep their order."""
    series, variables = (
        pc.dictionary_encode(observations[name]).combine_chunks() for name in ("series", "variable")
    )
    series_names, variable_names = series.dictionary.to_pylist(), variables.dictionary.to_pylist()
    group_ids = np.asarray(series.indices, np.int64) * len(variable_names) + np.asarray(variables.indices)
    times, available_at = (
        convert_to_seconds(observations["time"]),
        convert_to_seconds(observations["available_at"]),
    )
    values = np.asarray(observations["value"], np.float64)
    order = np.lexsort((available_at, group_ids))
    panel: dict[str, dict[str, Observations]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1) if len(order) else []:
        series_index, variable_index = divmod(int(group_ids[rows[0]]), len(variable_names))
        readings = Observations(times[rows], values[rows], available_at[rows])
        panel.setdefault(series_names[series_index], {})[variable_names[variable_index]] = readings
    return dict(sorted(panel.items()))


def resolve_job(job: Job, panel: Panel) -> ResolvedJob:
    """Match the job's variable names to those in `panel`, and infer its target and step if they are unset."""
    names = list(dict.fromkeys(name for variables in panel.values() for name in variables))
    if not names:
        raise DataError("there are no observations")
    matches = {name: _match_covariate(name, names, panel) for name in (*job.future, *job.past)}
    covariate_names = {
        name: match if isinstance(match, str) else f"{match.series}/{match.variable}"
        for name, match in matches.items()
    }
    qualified = {
        covariate_names[name]: match for name, match in matches.items() if not isinstance(match, str)
    }
    roles = {role: tuple(covariate_names[name] for name in getattr(job, role)) for role in ("future", "past")}
    candidates = [name for name in names if name not in (*roles["future"], *roles["past"])]
    default_targets = [name for name in candidates if name.casefold() in DEFAULT_TARGET_NAMES]
    if not job.target and len(candidates) != 1 and len(default_targets) != 1:
        raise DataError(f"set --target to the variable to forecast; the data has {_format_names(names)}")
    target = _match_variable(job.target, names) if job.target else (default_targets or candidates)[0]
    delay = {_match_variable(name or target, [*names, *qualified]): span for name, span in job.delay.items()}
    for name, source in qualified.items():  # another series' variable is known no earlier than a series' own
        if name in roles["past"] and source.variable in delay:
            delay.setdefault(name, delay[source.variable])
    only_series = tuple(sorted({_match_target_series(name, target, panel) for name in job.only_series}))
    longest_readings = max(
        (panel[series][target] for series in only_series or panel if target in panel[series]),
        key=lambda readings: len(readings.times),
    )
    step = job.step or _infer_target_step(longest_readings, job)
    matched_job = job.model_copy(update={**roles, "delay": delay, "only_series": only_series})
    offset = infer_offset(longest_readings.times, job.zone, step)
    resolved_job = matched_job.resolve_defaults(target, step, offset).model_copy(
        update={"qualified": qualified}
    )
    _validate_qualified_variables(resolved_job)
    return resolved_job


def add_shared_covariates(panel: Panel, shared: Panel, job: ResolvedJob) -> Panel:
    """Add to each series of `panel` the job's variables that come from other series, which `shared` holds.

    These are the covariates of `SHARED_SERIES` that it lacks, and those of `list_external_variables`.
    """
    covariates = {
        name: rows for name, rows in shared.get(SHARED_SERIES, {}).items() if name in job.variables[1:]
    }
    external = {
        key: readings
        for key, source in list_external_variables(job).items()
        if (readings := shared.get(source.series, {}).get(source.variable, covariates.get(source.variable)))
    }
    return {series: {**covariates, **variables, **external} for series, variables in panel.items()}


def list_external_variables(job: ResolvedJob) -> dict[str, SeriesVariable]:
    """Return the variables of particular series that every series reads, by their key in its readings."""
    return job.qualified | {
        format_reference_key(covariate.series, variable): SeriesVariable(
            series=covariate.series, variable=variable
        )
        for covariate in job.related.values()
        for variable in (job.target, *covariate.weights)  # the target defines the time axis
    }


def format_reference_key(series: str, variable: str) -> str:
    return f"{variable} of series {series}"


def find_named_series(job: Job, series: Collection[str]) -> set[str]:
    """Return those of `series` that `job` may name, in `only_series` or as SERIES/VARIABLE."""
    prefixes = (prefix for name in (*job.future, *job.past) for prefix in _list_series_prefixes(name))
    return {match for name in (*job.only_series, *prefixes) for match in _find_matches(name, series)}


def _list_series_prefixes(name: str) -> list[str]:
    """Return each text before a slash in `name`: the series that `name` may refer to."""
    return [name[:index].strip() for index, character in enumerate(name) if character == "/"]


def _match_covariate(name: str, names: list[str], panel: Panel) -> str | SeriesVariable:
    """Return the variable `name`, or else the variable of one series that `name` gives as SERIES/VARIABLE."""
    if _find_matches(name, names) or "/" not in name:
        return _match_variable(name, names)
    sources = [
        (series, name.split("/", prefix.count("/") + 1)[-1].strip())
        for prefix in _list_series_prefixes(name)
        for series in _find_matches(prefix, panel)
    ]
    if not sources:
        raise DataError(
            f"no variable is called '{name}' and no series is called '{_list_series_prefixes(name)[0]}'; "
            f"the data has the variables {_format_names(names)}"
        )
    matches = [
        SeriesVariable(series=series, variable=match)
        for series, variable in sources
        for match in _find_matches(variable, panel[series])
    ]
    if len(matches) > 1:
        descriptions = (f"'{match.variable}' of series '{match.series}'" for match in matches)
        raise DataError(f"'{name}' is ambiguous: it may be {' or '.join(descriptions)}")
    if not matches:
        series, variable = sources[0]
        raise DataError(
            f"series '{series}' has no variable called '{variable}'; it has {_format_names(panel[series])}"
        )
    return matches[0]


def _match_target_series(name: str, target: str, panel: Panel) -> str:
    matches = _find_matches(name, panel)
    if len(matches) != 1 or target not in panel[matches[0]]:
        raise DataError(f"only_series: no series called '{name}' has observations of '{target}'")
    return matches[0]


def _validate_qualified_variables(job: ResolvedJob) -> None:
    for name, source in job.qualified.items():
        if name in job.future and source.variable == job.target and job.includes_series(source.series):
            raise SettingsError(
                f"future: '{name}' is the target of series '{source.series}', which this job forecasts; "
                "name it in past, or exclude that series with only_series"
            )


def _infer_target_step(readings: Observations, job: Job) -> Span:
    step = infer_step(readings.times, job.zone)
    if step.seconds <= HOUR or job.aggregate == "sum" or not readings.is_reported_on_change:
        return step
    # The time between changes of state says nothing of the resolution at which they happen.
    return Span(HOUR) if np.ptp(convert_to_local_seconds(readings.times, job.zone) % DAY) else Span(1, "d")


def _find_matches(name: str, names: Collection[str]) -> list[str]:
    """Return the items of `names` that equal `name`, exactly or else apart from case and spacing."""
    if name in names:
        return [name]
    return [candidate for candidate in names if candidate.casefold().split() == name.casefold().split()]


def _match_variable(name: str, names: list[str]) -> str:
    if len(matches := _find_matches(name, names)) == 1:
        return matches[0]
    raise DataError(f"no variable is called '{name}'; the data has {_format_names(names)}")


def _format_names(names: Iterable[str]) -> str:
    quoted_names = [f"'{name}'" for name in names]
    omitted_count = len(quoted_names) - MAX_LISTED_NAMES
    return ", ".join(quoted_names[:MAX_LISTED_NAMES]) + f" and {omitted_count} more" * (omitted_count > 0)
