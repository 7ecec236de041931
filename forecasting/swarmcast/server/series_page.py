"""The page of one series: its forecasts, their errors, the gaps in its data and its models."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from swarmcast.evaluation.metrics import compute_error_terms, compute_scores
from swarmcast.evaluation.series_backtest import BASELINE_MODEL
from swarmcast.monitoring.job_status import ALL_LEADS, JobStatus
from swarmcast.pipeline.repositories.observations import read_observation_rows
from swarmcast.preprocessing.runs import find_runs
from swarmcast.reporting import blocks, plots
from swarmcast.reporting.report import Badge, Block, KeyValueBlock, Section
from swarmcast.spans import DAY
from swarmcast.timeseries.calendar import get_delivery_window
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import build_panel, convert_to_seconds
from swarmcast_storage.tables import HOLDS, MODELS

SCORED_ORIGIN_COUNT = 100  # in the error charts
PLOTTED_ORIGIN_COUNT = 8
CONTEXT_HORIZON_COUNT = 3  # horizons of actuals plotted before a forecast
LISTED_FINETUNE_COUNT = 3


def build_series_sections(job_status: JobStatus, series: str, origins: Sequence[int]) -> list[Section]:
    """Build the sections for the forecast from the last of `origins`, and the history up to it."""
    job, origin = job_status.job, origins[-1]
    rows = job_status.read_forecast_rows(pd.Series({series: origin})).dropna(axis="columns", how="all")
    past_forecasts = _read_past_forecasts(job_status, series, origins[-SCORED_ORIGIN_COUNT:])
    start, end = get_delivery_window(job, origin)
    context_start = start - max(CONTEXT_HORIZON_COUNT * (end - start), 24 * job.step.seconds)
    history_start = min(context_start, origin - 28 * DAY, origins[-SCORED_ORIGIN_COUNT:][0])
    actual = _read_actuals(job_status, series, history_start, end)
    title = f"Forecast issued {rows['origin'].iloc[0]:%a %d %b %Y, %H:%M}"
    forecast: list[Block] = [
        _build_summary(job_status, series),
        *(f"This forecast is a fallback: {reason}." for reason in rows.get("fallback", pd.Series()).head(1)),
        *["This forecast was published late, by a catch-up or a backfill."] * bool(rows["late"].any()),
        plots.plot_forecast(
            title, rows, actual[job_status.convert_epoch_seconds(context_start) :], job.target
        ),
    ]
    values = rows.filter(regex=r"^(time|forecast|q\d.*)$").assign(actual=rows["time"].map(actual))
    last_expected_time = job.get_known_end(job.target, origin) - job.step.seconds
    return [
        Section("", [*forecast, blocks.build_table_block(values, "Forecast values", collapsed=True)]),
        Section("Accuracy", _build_accuracy_blocks(job_status, series, past_forecasts, actual)),
        Section(
            "Data",
            _build_gap_blocks(
                actual[: job_status.convert_epoch_seconds(last_expected_time)], job.step.seconds
            ),
        ),
        Section(
            "Model",
            _build_model_history(job_status, series, rows["model"].iloc[0] if "model" in rows else None),
        ),
    ]


def _build_summary(job_status: JobStatus, series: str) -> KeyValueBlock:
    if series not in job_status.ranked_series.index:
        return KeyValueBlock({"Status": Badge("retired")})
    status_row = job_status.ranked_series.loc[series]
    scores = blocks.summarize_scores(job_status.job, status_row, f", last {job_status.ranking_window}")
    last_observation = job_status.convert_to_local_time(status_row["last_observation"])
    return KeyValueBlock(
        {
            "Status": blocks.STATUS_BADGES[status_row["status"]],
            **scores,
            "Last observation used": last_observation,
        }
    )


def _read_past_forecasts(job_status: JobStatus, series: str, origins: Sequence[int]) -> pd.DataFrame:
    """Return the point forecasts, with one row per origin and time."""
    stored = job_status.read_forecast_columns(
        ["origin", "times", "point", "naive"], [series], (origins[0], origins[-1])
    )
    stored = stored.sort_by("origin").combine_chunks()
    columns = {
        "origin": job_status.convert_epoch_seconds(
            convert_to_seconds(stored["origin"].take(pc.list_parent_indices(stored["times"])))
        ),
        "time": job_status.convert_epoch_seconds(convert_to_seconds(pc.list_flatten(stored["times"]))),
        "forecast": pc.list_flatten(stored["point"]).to_numpy(),
        "naive": pc.list_flatten(stored["naive"]).to_numpy(),
    }
    return pd.DataFrame(columns)


def _read_actuals(job_status: JobStatus, series: str, start: int, end: int) -> pd.Series:
    """Return the target on the job's steps, from its first observation in [start, end). Gaps are NaN."""
    rows = read_observation_rows(
        job_status.cache.project.store, series=series, variable=job_status.job.target, time=(start, end)
    )
    if not len(rows):
        return pd.Series(index=job_status.convert_epoch_seconds([]), dtype=float)
    history = History(series, job_status.job, build_panel(rows)[series])
    times = history.grid.get_times_between(max(start, history.start), end)
    return pd.Series(history.get_actuals(times), job_status.convert_epoch_seconds(times))


def _build_accuracy_blocks(
    job_status: JobStatus, series: str, past_forecasts: pd.DataFrame, actual: pd.Series
) -> list[Block]:
    actual_values, point = (
        actual.reindex(past_forecasts["time"]).to_numpy(),
        past_forecasts["forecast"].to_numpy(),
    )
    if np.isnan(actual_values).all():
        return ["No actuals have arrived for these forecasts yet."]
    terms = pd.DataFrame(
        compute_error_terms(actual_values, point, np.empty(0), (), past_forecasts["naive"].to_numpy())
    )
    leads = past_forecasts.groupby("origin").cumcount() + 1
    scored = past_forecasts["origin"][~np.isnan(actual_values)].unique()
    spacing = max(1, job_status.job.horizon.seconds // job_status.job.every.seconds // 4)
    plotted = past_forecasts[past_forecasts["origin"].isin(scored[::-spacing][:PLOTTED_ORIGIN_COUNT])]
    return [
        plots.plot_forecast_history(
            "Earlier forecasts", plotted, actual[plotted["time"].min() :], job_status.job.target
        ),
        *blocks.build_error_charts(
            job_status.job,
            *(
                _compute_maes(job_status, terms, group_keys)
                for group_keys in (leads, past_forecasts["origin"])
            ),
        ),
        *_build_rolling_scores(job_status, series),
    ]


def _build_rolling_scores(job_status: JobStatus, series: str) -> list[Block]:
    scores = job_status.compute_scores(pd.Index([series]))
    keys = [
        key for window in job_status.window_starts if (key := (series, window, ALL_LEADS)) in scores.index
    ]
    rows = scores.loc[keys].droplevel(["series", "lead"]).reset_index()
    return [blocks.build_table_block(rows, "Rolling scores")] if keys else []


def _compute_maes(job_status: JobStatus, terms: pd.DataFrame, group_keys: pd.Series) -> pd.DataFrame:
    sums = terms.groupby(group_keys).sum()
    naive = compute_scores(sums.assign(absolute=sums["naive"]))["mae"]
    return pd.DataFrame({job_status.job.model: compute_scores(sums)["mae"], BASELINE_MODEL: naive}).dropna()


def _build_gap_blocks(actual: pd.Series, step: int) -> list[Block]:
    if actual.empty:
        return ["There are no recent observations."]
    missing = actual.isna()
    first, stop = find_runs(missing.to_numpy())[::-1].T
    if not len(first):
        return [f"None of the {len(actual):,} observations since {actual.index[0]:%d %b %Y} is missing."]
    gaps = pd.DataFrame({"first": actual.index[first], "last": actual.index[stop - 1], "steps": stop - first})
    missing_fractions = missing.resample("D").mean() if step < DAY else missing
    return [
        plots.plot_missing_data("Missing observations", 100 * missing_fractions, max(1, step / DAY)),
        blocks.build_table_block(gaps, "Gaps, newest first", collapsed=True),
    ]


def _build_model_history(job_status: JobStatus, series: str, model_id: str | None) -> list[Block]:
    columns = ["origin", "start", "promoted", "reason", "id", "parent", "facts"]
    stored = (
        job_status.cache.get_snapshot(MODELS)
        .read_rows(None, columns, job=job_status.name, series=series)
        .to_pandas()
    )
    versions = stored.assign(origin=job_status.convert_to_local_time(stored["origin"])).sort_values(
        ["origin", "start"]
    )
    old_finetunes = versions.index[versions["promoted"] & (versions["start"] == "warm")][
        :-LISTED_FINETUNE_COUNT
    ]
    listed_versions = versions.drop(index=old_finetunes, columns=["parent", "facts"])
    pins = (
        job_status.cache.get_snapshot(HOLDS)
        .read_rows(job=job_status.name, series=series)
        .sort_by("number")
        .to_pylist()
    )
    return [
        *(f"Pinned to version {pin['model']} by a rollback." for pin in pins[-1:] if pin["held"]),
        *blocks.build_model_blocks(_get_search_metadata(versions.set_index("id"), model_id)),
        blocks.build_versions_table(listed_versions, "Model history")
        if len(listed_versions)
        else "No model has been trained yet.",
    ]


def _get_search_metadata(versions: pd.DataFrame, model_id: str | None) -> dict[str, object]:
    """Return the metadata of the search that version `model_id` descends from."""
    while model_id in versions.index and versions.at[model_id, "start"] == "warm":
        model_id = versions.at[model_id, "parent"]
    return dict(json.loads(versions.at[model_id, "facts"])) if model_id in versions.index else {}
