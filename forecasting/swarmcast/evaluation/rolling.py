"""Plan a backtest, or a forecast from the end of the data, and run it over a panel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np

from swarmcast.arrays import Ints
from swarmcast.errors import DataError, LimitError, SettingsError
from swarmcast.evaluation.covariate_coverage import select_future_variables
from swarmcast.evaluation.result import Result, build_result
from swarmcast.evaluation.series_backtest import (
    BASELINE_MODEL,
    BacktestOutput,
    BacktestTask,
    backtest_series,
    concatenate_outputs,
)
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.global_model import fit_global_model, sample_global_series
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.related_series import ReferencePanel
from swarmcast.models.contract import Model
from swarmcast.parallel import ProgressCallback, map_in_parallel
from swarmcast.spans import DAY, MIDNIGHT, Span
from swarmcast.timeseries.calendar import TimeGrid, build_origin_grid, get_delivery_window
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import Panel, add_shared_covariates
from swarmcast.timeseries.related import add_related_covariates

MAX_ROW_COUNT = 50_000_000  # of forecasts in one backtest, which holds them in memory
MAX_LISTED_TIMES = 3


@dataclass(frozen=True)
class _SeriesExtent:
    grid: TimeGrid  # anchored at the start of the target's first interval
    end: int  # of the target's last interval


def backtest_panel(
    jobs: Mapping[str, ResolvedJob],
    panel: Panel,
    start: int,
    end: int | None = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Forecast from each origin in [start, end) with each of `jobs`, which differ only in their model."""
    job = next(iter(jobs.values()))
    if end is not None and end <= start:
        raise SettingsError(
            f"end ({_format_time(job, end)}) must be later than start ({_format_time(job, start)})"
        )
    extents, notes = _compute_extents(job, panel)
    if job.step.seconds > DAY:  # weeks and months are forecast from their starts
        grid = next(iter(extents.values())).grid
        start = grid.get_time(grid.ceil_index(start))
    origin_grid = build_origin_grid(job, start)
    first_origin = origin_grid.get_time(origin_grid.ceil_index(start))
    origins = {series: _list_origins(job, first_origin, extent, end) for series, extent in extents.items()}
    if not any(origins.values()):
        data_start = _format_time(job, min(extent.grid.anchor for extent in extents.values()))
        data_end = _format_time(job, max(extent.end for extent in extents.values()))
        raise DataError(
            f"no origin from {_format_time(job, start)} on has history before it and actuals after it; "
            f"'{job.target}' runs from {data_start} to {data_end}"
        )
    row_count = len(jobs) * sum(map(len, origins.values())) * job.horizon.seconds // job.step.seconds
    if row_count > MAX_ROW_COUNT:
        raise LimitError(
            f"{row_count:,} forecast rows exceed the limit of {MAX_ROW_COUNT:,}; backtest a shorter period"
        )
    all_origins, references = sorted(set().union(*origins.values())), ReferencePanel.from_panel(job, panel)
    tasks = []
    for model, model_job in jobs.items():
        adds_baseline = BASELINE_MODEL not in jobs and model_job is job
        for schedule, stop in _list_generations(references, model_job, first_origin, all_origins):
            served_origins = {
                series: [origin for origin in series_origins if schedule.first_origin <= origin < stop]
                for series, series_origins in origins.items()
            }
            tasks += _build_tasks(model, schedule, panel, served_origins, adds_baseline, workers)
    tasks, outputs = _join_generations(tasks, _run_tasks(tasks, workers, progress))
    for task, output in zip(tasks, outputs, strict=True):
        if output and task.readings[job.target].is_reported_on_change:
            for columns in output.rows.values():  # a state held past the end of the data is no actual
                columns["actual"][columns["time"] >= extents[task.series].end] = np.nan
    return build_result(tasks, outputs, notes)


def forecast_panel(
    job: ResolvedJob, panel: Panel, workers: int | None = None, progress: ProgressCallback | None = None
) -> Result:
    """Forecast each series from the end of its target."""
    extents, notes = _compute_extents(job, panel)
    origins = {series: _get_next_origin(job, extent.end) for series, extent in extents.items()}
    series_by_covariates: dict[tuple[str, ...], list[str]] = {}
    for series, origin in origins.items():
        covariates = select_future_variables(job, panel[series], origin)
        series_by_covariates.setdefault(covariates, []).append(series)
    tasks, references = [], ReferencePanel.from_panel(job, panel)
    for covariates, series_names in series_by_covariates.items():
        scope = f" in {len(series_names)} series" if len(extents) > 1 else ""
        notes += [
            f"The future variable '{name}' ends before the horizon does{scope}, so it is not used."
            for name in job.future
            if name not in covariates
        ]
        last_origin = max(origins[series] for series in series_names)
        group_job = references.update_job(
            job.model_copy(update={"future": covariates}), last_origin, last_origin
        )
        group_panel = add_shared_covariates(
            {series: panel[series] for series in series_names}, panel, group_job
        )
        global_models = _fit_global_models(group_job, group_panel, last_origin, [last_origin], workers)
        for series, readings in group_panel.items():
            origin = origins[series]
            cutoff = max(origin, int(readings[job.target].available_at[-1]))
            models_by_origin = {origin: global_models.get(last_origin)}
            tasks.append(
                BacktestTask(
                    job.model, group_job, series, readings, origin, [origin], models_by_origin, cutoff
                )
            )
    tasks.sort(key=lambda task: task.series)
    result = build_result(tasks, _run_tasks(tasks, workers, progress), notes)
    return replace(result, job=add_related_covariates(job, result.job.related))


def _list_generations(
    references: ReferencePanel, job: ResolvedJob, first_origin: int, origins: list[int]
) -> list[tuple[JobSchedule, int]]:
    """Return each generation's schedule and end. As in a live job, new related covariates start one."""
    schedules = [JobSchedule(references.update_job(job, first_origin, first_origin), first_origin)]
    changes = references.iter_job_changes(schedules[0], first_origin, {origin: origin for origin in origins})
    schedules += [JobSchedule(new_job, origin) for origin, new_job in changes]
    stops = [*(schedule.first_origin for schedule in schedules[1:]), origins[-1] + 1]
    return list(zip(schedules, stops, strict=True))


def _build_tasks(
    model: str,
    schedule: JobSchedule,
    panel: Panel,
    origins: Mapping[str, list[int]],
    includes_baseline: bool,
    workers: int | None,
) -> list[BacktestTask]:
    """Return a task for each series of `origins`, in the generation that has `schedule`."""
    job, first_origin = schedule.job, schedule.first_origin
    panel = add_shared_covariates({series: panel[series] for series in origins}, panel, job)
    search_origins = sorted(set(map(schedule.find_last_search_origin, set().union(*origins.values()))))
    global_models = _fit_global_models(job, panel, first_origin, search_origins, workers)
    return [
        BacktestTask(
            model,
            job,
            series,
            readings,
            first_origin,
            origins[series],
            global_models,
            includes_baseline=includes_baseline,
        )
        for series, readings in panel.items()
    ]


def _join_generations(
    tasks: list[BacktestTask], outputs: list[BacktestOutput | None]
) -> tuple[list[BacktestTask], list[BacktestOutput | None]]:
    """Return the last task and the whole output of each model and series."""
    last_tasks = {(task.model, task.series): task for task in tasks}
    parts: dict[tuple[str, str], list[BacktestOutput]] = {key: [] for key in last_tasks}
    for task, output in zip(tasks, outputs, strict=True):
        if output:
            parts[task.model, task.series].append(output)
    return list(last_tasks.values()), [concatenate_outputs(part) if part else None for part in parts.values()]


def _compute_extents(job: ResolvedJob, panel: Panel) -> tuple[dict[str, _SeriesExtent], list[str]]:
    """Return the extent of each usable series, and notes on mistyped dates and on the other series."""
    extents, errors, notes = {}, [], []
    source_series = {source.series for source in job.qualified.values()}
    for series, readings in panel.items():
        if not job.includes_series(series) or (series in source_series and job.target not in readings):
            continue
        try:
            history = History(series, job, readings)
            extents[series] = _SeriesExtent(history.grid, history.end)
            if len(history.axis.outlier_times):
                notes.append(_describe_timestamp_outliers(job, series, history.axis.outlier_times))
        except DataError as error:
            errors.append(error)
    if not extents:
        raise errors[0]
    return extents, notes + [f"Skipped: {error}." for error in errors]


def _describe_timestamp_outliers(job: ResolvedJob, series: str, times: Ints) -> str:
    local_times = [_format_time(job, timestamp) for timestamp in times.tolist()]
    first_time_by_date = {text.split()[0]: text for text in reversed(local_times)}
    examples = sorted(first_time_by_date.values())[:MAX_LISTED_TIMES]
    return (
        f"Ignored {len(times)} reading{'s' * (len(times) > 1)} dated far from the rest of series '{series}': "
        f"{', '.join(examples)}{' and others' * (len(times) > len(examples))}. Check for a mistyped date."
    )


def _list_origins(job: ResolvedJob, first_origin: int, extent: _SeriesExtent, end: int | None) -> list[int]:
    """Return one series' origins before `end`, or by default those that have actuals to score."""
    origin_grid = TimeGrid(job.every, job.zone, first_origin, job.issue_at)
    start, stop = max(first_origin, extent.grid.anchor + 1), min(extent.end + 1, end or extent.end)
    origins: list[int] = origin_grid.get_times_between(start, stop).tolist()
    while end is None and origins and get_delivery_window(job, origins[-1])[0] >= extent.end:
        origins.pop()
    return origins


def _get_next_origin(job: ResolvedJob, data_end: int) -> int:
    """Return when the target's last value became known, or the matching `issue_at` if the job has one."""
    known_at = job.get_delay(job.target).add_to_timestamp(data_end, job.zone)
    if not job.days_ahead and job.issue_at == MIDNIGHT:
        return max(data_end, known_at)
    origin_grid = build_origin_grid(job, known_at)
    if job.every.seconds > DAY:  # with no first origin to count from, every day is a candidate
        origin_grid = replace(origin_grid, step=Span(1, "d"))
    index = origin_grid.floor_index(known_at)
    while (
        sum(get_delivery_window(job, origin_grid.get_time(index))) / 2 <= data_end
    ):  # half of it is already known
        index += 1
    return origin_grid.get_time(index)


def _fit_global_models(
    job: ResolvedJob, panel: Panel, first_origin: int, search_origins: list[int], workers: int | None
) -> Mapping[int, Model | None]:
    """Return the panel's global model for each of `search_origins`, if the job's forecaster has one."""
    sample = {series: panel[series] for series in sample_global_series(job, panel)}
    if not sample:
        return {}
    models = map_in_parallel(partial(fit_global_model, job, first_origin, sample), search_origins, workers)
    return dict(zip(search_origins, models, strict=True))


def _run_tasks(
    tasks: list[BacktestTask], workers: int | None, progress: ProgressCallback | None
) -> list[BacktestOutput | None]:
    """Run `tasks`, reporting progress by task, or by origin if there is only one."""
    is_single_task = len(tasks) == 1
    outputs = []
    for output in map_in_parallel(
        partial(backtest_series, progress=progress if is_single_task else None), tasks, workers
    ):
        outputs.append(output)
        if progress and not is_single_task:
            progress(len(outputs), len(tasks))
    return outputs


def _format_time(job: ResolvedJob, timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp, job.zone):%Y-%m-%d %H:%M}"
