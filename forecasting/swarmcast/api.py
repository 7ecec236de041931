"""Forecast and backtest a frame or a file, with no project. The command line calls the same code.

`data` is a pandas, Polars or Arrow frame, a path, or a list of them.
Keywords are the command line's flags, with `_` for `-`.
"""

import shlex
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from swarmcast.errors import SettingsError
from swarmcast.evaluation import rolling
from swarmcast.evaluation.result import Result
from swarmcast.event_files import load_event_file
from swarmcast.job import Job, ResolvedJob
from swarmcast.models.classic.regression import LAG_MODELS
from swarmcast.models.registry import validate_model_name
from swarmcast.parallel import ProgressCallback
from swarmcast.timeseries.panel import SHARED_SERIES, Panel, add_shared_covariates, build_panel, resolve_job
from swarmcast.timeseries.working_days import describe_ambiguous_region
from swarmcast.timestamps import TimeInput, parse_timestamp
from swarmcast_storage.options import split_commas
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.multiple_inputs import read_inputs


def forecast(data: Any, *, workers: int | None = None, **options: Any) -> pd.DataFrame:
    """Forecast each series from the end of its target. Rows are `series, origin, time, forecast, q10...`."""
    return _emit_warnings(run_forecast(data, options, workers)).forecasts.drop(columns="actual")


def backtest(
    data: Any, start: TimeInput, end: TimeInput | None = None, *, workers: int | None = None, **options: Any
) -> pd.DataFrame:
    """Forecast from each origin in [start, end), retraining as a live job would. Rows add the `actual`."""
    return _emit_warnings(run_backtest(data, start, end, options, workers)).forecasts


def evaluate(
    data: Any, start: TimeInput, end: TimeInput | None = None, *, workers: int | None = None, **options: Any
) -> Result:
    """Run the same backtest, and keep its scores, significance tests, model versions and explanations."""
    return _emit_warnings(run_backtest(data, start, end, options, workers))


def run_forecast(
    data: Any, options: Mapping[str, Any], workers: int | None, progress: ProgressCallback | None = None
) -> Result:
    """Run `forecast` and return its `Result`, without emitting the notes as warnings."""
    if len(_parse_model_names(options)) > 1:
        raise SettingsError(
            f"model: a forecast takes one model, not {options['model']!r}; compare several in a backtest"
        )
    (job,), panel, notes = _load_inputs(data, options)
    result = rolling.forecast_panel(job, panel, workers, progress)
    return replace(result, notes=notes + _describe_unused_covariates(job, panel) + result.notes)


def run_backtest(
    data: Any,
    start: TimeInput,
    end: TimeInput | None,
    options: Mapping[str, Any],
    workers: int | None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Run `evaluate`, without emitting the notes as warnings."""
    jobs, panel, notes = _load_inputs(data, options)
    zone = jobs[0].zone
    bounds = parse_timestamp(start, zone, "start"), None if end is None else parse_timestamp(end, zone, "end")
    result = rolling.backtest_panel(
        dict(zip(_parse_model_names(options), jobs, strict=True)), panel, *bounds, workers, progress
    )
    return replace(result, notes=notes + result.notes)


def _parse_model_names(options: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(map(str.lower, split_commas(options.get("model") or "") or ["auto"])))


def _load_inputs(data: Any, options: Mapping[str, Any]) -> tuple[list[ResolvedJob], Panel, list[str]]:
    """Validate `options`, read `data`, and return a job for each model, the panel and any notes."""
    read_options = {key: value for key, value in options.items() if key in ReadOptions.model_fields}
    job_options = {key: value for key, value in options.items() if key not in read_options}
    for model in _parse_model_names(options):
        validate_model_name(model.partition(":")[0])
    jobs = Job.parse_for_models(_parse_model_names(options), load_event_file(job_options))
    sources = data if isinstance(data, list | tuple) else [data]
    covariate_names = (*jobs[0].future, *jobs[0].past)
    parsed_input = read_inputs(sources, ReadOptions.parse(read_options).add_covariate_names(covariate_names))
    panel = build_panel(parsed_input.table)
    resolved_jobs = [
        resolve_job(job.model_copy(update={"timezone": parsed_input.timezone}), panel) for job in jobs
    ]
    job = resolved_jobs[0]
    target_panel = {
        name: variables
        for name, variables in panel.items()
        if name != SHARED_SERIES or job.target in variables
    }
    notes = [*parsed_input.warnings, *filter(None, [describe_ambiguous_region(job.holidays)])]
    return resolved_jobs, add_shared_covariates(target_panel, panel, job), notes


def _describe_unused_covariates(job: ResolvedJob, panel: Panel) -> list[str]:
    """Return a note on columns that extend past the target, which are probably future variables."""
    end_times = {name: readings.times.max() for name, readings in next(iter(panel.values())).items()}
    unused_names = [
        name for name in end_times if job.target in end_times and end_times[name] > end_times[job.target]
    ]
    note = (
        f"Columns that extend past the target are unused; add --future {shlex.quote(','.join(unused_names))}"
    )
    return [note] if unused_names and not (job.future or job.past or job.model in LAG_MODELS) else []


def _emit_warnings(result: Result) -> Result:
    for note in result.notes:
        warnings.warn(note, stacklevel=3)
    return result
