"""The rolling-origin backtest of one series, with the tick sequence of a live job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmcast.errors import DataError
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.context import TickContext
from swarmcast.lifecycle.forecasts import Forecast, list_quantile_columns, select_delivery_rows
from swarmcast.lifecycle.input_notes import describe_suspect_readings
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.state import DataVersion, ModelVersion, SeriesState, StartKind
from swarmcast.lifecycle.tick import run_tick
from swarmcast.models.baselines import SeasonalNaiveForecaster, compute_seasonal_mae
from swarmcast.models.contract import Model
from swarmcast.models.registry import create_forecaster
from swarmcast.parallel import ProgressCallback
from swarmcast.timeseries.history import History
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.related import PanelHistory

BASELINE_MODEL = "seasonal-naive"
REPORT_SEASON_COUNT = 2  # of history that a report shows before the first forecast

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class BacktestTask:
    """The backtest of one model on one series."""

    model: str  # as the user named it
    job: ResolvedJob
    series: str
    readings: Mapping[str, Observations]
    first_origin: int  # of the job
    origins: Sequence[int]
    global_models: Mapping[int, Model | None]  # by the origin of each scheduled search
    cutoff: int | None = None  # by default, each origin
    includes_baseline: bool = False  # whether to forecast with seasonal naive as well


@dataclass(frozen=True)
class BacktestOutput:
    rows: dict[str, Columns]  # by model
    history: Columns
    versions: list[dict[str, Any]]  # every search, and each discarded fine-tune
    metadata: Mapping[str, Any]  # the metadata of the last model in service
    mase_scale: float  # seasonal naive's MAE before the first origin: the denominator of MASE
    notes: list[str]  # on the suspect readings at the last origin


def backtest_series(task: BacktestTask, progress: ProgressCallback | None = None) -> BacktestOutput | None:
    """Run a tick at each of `task.origins`. Returns None if the series starts after the last one."""
    job, schedule = task.job, JobSchedule(task.job, task.first_origin)
    history, state = PanelHistory(task.series, job, task.readings), SeriesState()
    forecaster, baseline = create_forecaster(job), SeasonalNaiveForecaster(job)
    forecasts: dict[str, list[Forecast]] = {}
    versions, first_view = [], None

    def get_global_model(origin: int) -> Model | None:
        return task.global_models.get(schedule.find_last_search_origin(origin))

    for origin_count, origin in enumerate(task.origins, 1):
        data_version = DataVersion(origin if task.cutoff is None else task.cutoff)
        try:
            view = history.build_view(origin, data_version.cutoff)
        except DataError:
            continue
        first_view = first_view or view
        context = TickContext(
            history, schedule, view, data_version, lambda: forecaster, partial(get_global_model, origin)
        )
        result = run_tick(context, state)
        assert result.forecast
        state = result.state
        forecasts.setdefault(task.model, []).append(result.forecast)
        if task.includes_baseline:
            forecasts.setdefault(BASELINE_MODEL, []).append(
                select_delivery_rows(view, baseline.predict(Model(), view))
            )
        versions += [
            _summarize_version(version)
            for version in result.versions
            if version.start is StartKind.COLD or not version.promoted
        ]
        if progress:
            progress(origin_count, len(task.origins))
    if first_view is None:
        return None
    stop = history.grid.floor_index(first_view.origin)
    times = history.grid.get_times(
        max(0, stop - REPORT_SEASON_COUNT * history.window_spec.seasonal_period), stop
    )
    return BacktestOutput(
        rows={
            model: _build_columns(history, model_forecasts) for model, model_forecasts in forecasts.items()
        },
        history={"time": times, "actual": history.get_actuals(times)},
        versions=versions,
        metadata=state.model.metadata if state.model else {},
        mase_scale=compute_seasonal_mae(first_view),
        notes=describe_suspect_readings(job, view),
    )


def concatenate_outputs(outputs: Sequence[BacktestOutput]) -> BacktestOutput:
    """Join the outputs of one model and series in successive generations."""
    first = outputs[0]
    rows = {
        model: {name: np.concatenate([output.rows[model][name] for output in outputs]) for name in columns}
        for model, columns in first.rows.items()
    }
    versions = [version for output in outputs for version in output.versions]
    return replace(
        outputs[-1], rows=rows, versions=versions, history=first.history, mase_scale=first.mase_scale
    )


def _summarize_version(version: ModelVersion) -> dict[str, Any]:
    return {
        "origin": version.origin,
        "start": version.start.value,
        "promoted": version.promoted,
        "reason": version.reason,
        "failed": version.failed,
        "cause": version.cause.value if version.cause else None,
    }


def _build_columns(history: History, forecasts: list[Forecast]) -> Columns:
    def concatenate_field(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(forecast, name) for forecast in forecasts])

    step_counts, times = [len(forecast.times) for forecast in forecasts], concatenate_field("times")
    origins = np.repeat([forecast.origin for forecast in forecasts], step_counts)
    reasons = [forecast.fallback and forecast.fallback.reason for forecast in forecasts]
    return {
        "origin": origins,
        "time": times,
        "lead": np.rint((times - origins) / history.job.step.seconds).astype(int) + 1,
        "forecast": concatenate_field("point"),
        **dict(
            zip(list_quantile_columns(history.job.quantiles), concatenate_field("quantiles").T, strict=True)
        ),
        "actual": history.get_actuals(times),
        "naive": concatenate_field("naive"),
        "fallback": np.repeat(np.array(reasons, dtype=object), step_counts),
    }
