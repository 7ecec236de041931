"""Blocks that the pages of a project share with the reports of a forecast or a backtest."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from swarmcast.evaluation.metrics import get_interval_levels
from swarmcast.job import ResolvedJob
from swarmcast.reporting import plots
from swarmcast.reporting.report import Badge, Block, KeyValueBlock, TableBlock

MAX_PLOTTED_SERIES = 6  # maximum number of series with their own charts in a report
_MAX_UNSMOOTHED_ORIGINS = 100
STATUS_BADGES = {
    "missed": Badge("not published", "bad"),
    "stale": Badge("stale input", "bad"),
    "fallback": Badge("fallback", "warn"),
    "worse": Badge("worse than naive", "warn"),
    "drift": Badge("drift", "warn"),
    "ok": Badge("ok", "good"),
}
_HEADINGS = {
    "mae": "MAE",
    "mse": "MSE",
    "rmse": "RMSE",
    "mape": "MAPE %",
    "smape": "sMAPE %",
    "mase": "MASE",
    "relative_mae": "Relative MAE",
    "r2": "R²",
    "coverage": "Coverage %",
    "p_value": "p-value",
    "cpu_seconds": "CPU seconds",
}


def build_table_block(frame: pd.DataFrame, title: str = "", collapsed: bool = False) -> TableBlock:
    """Build a table block with readable headings, and with coverage as a percentage."""
    if "coverage" in frame:
        frame = frame.assign(coverage=100 * frame["coverage"])
    return TableBlock(frame.rename(columns=_format_heading), title, collapsed)


def _format_heading(name: str) -> str:
    if name in _HEADINGS or re.match(r"q\d", name):
        return _HEADINGS.get(name, name)
    first, *rest = name.split("_")
    return " ".join([_HEADINGS.get(first, first.capitalize()), *rest])


def build_truncation_notes(series_count: int, ordering: str) -> list[str]:
    return [f"Charts show the {ordering} {MAX_PLOTTED_SERIES} of {series_count:,} series."] * (
        series_count > MAX_PLOTTED_SERIES
    )


def format_job_description(job: ResolvedJob) -> str:
    zone = f"times in {job.timezone}" if job.timezone else "times as written"
    return f"{job.target} in steps of {job.step}, {job.horizon} ahead, every {job.every} · {zone}"


def summarize_scores(job: ResolvedJob, scores: pd.Series, period: str = "") -> dict[str, object]:
    """Return the MAE, relative MAE and interval coverage, by display label."""
    values = {f"MAE{period}": scores["mae"], "Relative to seasonal naive": scores["relative_mae"]}
    if interval_levels := get_interval_levels(job.quantiles):
        coverage = None if pd.isna(scores["coverage"]) else f"{scores['coverage']:.0%}"
        values[f"Coverage of the {interval_levels[1] - interval_levels[0]:.0%} interval"] = coverage
    return values


def build_error_charts(job: ResolvedJob, by_lead: pd.DataFrame, by_origin: pd.DataFrame) -> list[Block]:
    """Plot the MAE by lead and by origin. Each frame has one column per model."""
    regular_leads = by_lead.head(round(job.horizon.seconds / job.step.seconds))  # omit the extra DST hour
    window_size = -(-len(by_origin) // _MAX_UNSMOOTHED_ORIGINS)
    smoothed = by_origin.rolling(window_size, min_periods=1).mean().iloc[window_size - 1 :: window_size]
    return [
        plots.plot_lines(
            "Error by lead time", regular_leads.rename_axis(f"steps of {job.step} ahead"), "MAE"
        ),
        plots.plot_lines(
            "Error over time" + f", in groups of {window_size} origins" * (window_size > 1), smoothed, "MAE"
        ),
    ]


def build_versions_table(versions: pd.DataFrame, title: str) -> TableBlock:
    """Build a table of model versions, newest first, with their promotion status."""
    versions = versions.sort_values("origin", ascending=False, kind="stable")
    status_badges = versions["promoted"].map(
        {True: Badge("promoted", "good"), False: Badge("discarded", "warn")}
    )
    kinds = versions["start"].map({"cold": "search", "warm": "fine-tune"})
    formatted = versions.assign(start=kinds, promoted=status_badges)
    return build_table_block(formatted.rename(columns={"start": "kind", "promoted": "outcome"}), title)


def build_model_blocks(metadata: Mapping[str, Any], suffix: str = "") -> list[Block]:
    """Build blocks for the note, convergence, input relevances and member weights in `metadata`."""
    blocks: list[Block] = [metadata["note"]] if metadata.get("note") else []
    if metadata.get("convergence"):
        blocks.append(plots.plot_convergence(f"Swarm convergence{suffix}", metadata["convergence"]))
    if metadata.get("relevances"):
        blocks.append(plots.plot_bars(f"Input relevances{suffix}", metadata["relevances"], "relevance"))
    if metadata.get("members"):
        blocks.append(
            KeyValueBlock(
                {f"Weight of {name}": f"{weight:.0%}" for name, weight in metadata["members"].items()}
            )
        )
    return blocks
