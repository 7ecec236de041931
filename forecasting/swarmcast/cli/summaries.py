"""Print the summary tables of `forecast` and `backtest`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

import click
import pandas as pd

from swarmcast.cli.output import print_frame, print_table
from swarmcast.evaluation.metrics import get_interval_levels
from swarmcast.evaluation.result import Result
from swarmcast.evaluation.series_backtest import BASELINE_MODEL
from swarmcast.formatting import format_value
from swarmcast.lifecycle.forecasts import list_quantile_columns
from swarmcast.lifecycle.state import SearchCause

MAX_STEP_ROWS = 200
MAX_SERIES_ROWS = 10
MAX_LEAD_ROWS = 6
MAX_LISTED_WEIGHTS = 8
MAX_NOTE_COUNT = 10
SIGNIFICANCE_LEVEL = 0.05
SCORE_LABELS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE, %",
    "smape": "sMAPE, %",
    "mase": "MASE",
    "relative_mae": "MAE / seasonal naive's",
    "bias": "bias",
    "r2": "R2",
    "pinball": "pinball loss",
}


def print_forecast(result: Result, show_steps: bool) -> None:
    """Print each step of a single series if `show_steps`, and otherwise a summary of each series."""
    rows, job = result.rows, result.job
    click.echo(f"{_format_target(result)}: {_format_period(rows['time'])}, by {job.model}.")
    interval = list_quantile_columns(get_interval_levels(job.quantiles) or ())
    if show_steps and rows["series"].nunique() == 1:
        steps = rows.assign(time=rows["time"].dt.strftime("%a %Y-%m-%d %H:%M"))
        table, max_row_count = steps[["time", "forecast", *interval, "naive"]], MAX_STEP_ROWS
    else:
        aggregations = {"lowest": "min", "mean": "mean", "highest": "max"}
        by_series = rows.groupby("series")
        table = (
            by_series["forecast"].agg(**aggregations).assign(naive=by_series["naive"].mean()).reset_index()
        )
        table, max_row_count = table.rename(columns={"naive": f"{BASELINE_MODEL} mean"}), MAX_SERIES_ROWS
    title = (
        "Forecast"
        if len(table) <= max_row_count
        else f"Forecast: {max_row_count} of {len(table):,} rows; --out writes all"
    )
    print_frame(table.head(max_row_count).rename(columns={"naive": BASELINE_MODEL}), title)
    _print_explanations(result)


def print_backtest(result: Result) -> None:
    """Print the scores overall, by lead time and by series, and the significance tests."""
    rows, scores = result.rows, result.scores().set_index("model")
    click.echo(
        f"{_format_target(result)}, from origins at {_format_period(rows['origin'])}.\n"
        f"Origins: {rows['origin'].nunique():,}. Points scored: {scores['points'].max():,}. "
        f"Seed: {result.job.seed}. Data fingerprint: {result.fingerprint}."
    )
    table = [(label, *scores[name]) for name, label in SCORE_LABELS.items()]
    if interval := get_interval_levels(result.job.quantiles):
        table.append((f"coverage of {100 * interval[0]:g}-{interval[1]:.0%}, %", *100 * scores["coverage"]))
    print_table(["", *scores.index], table, "Scores")
    _print_leads(result)
    if rows["series"].nunique() > 1:
        _print_series(result)
    if len(tests := result.comparisons().dropna()):
        comparisons = [
            (model, other, _describe_comparison(z, p), p)
            for model, other, _, z, p in tests.to_numpy().tolist()
        ]
        print_table(["model", "against", "error is", "p-value"], comparisons, "Diebold-Mariano test")
    _print_explanations(result)


def print_paths_and_notes(result: Result, *output_paths: Path | None) -> None:
    """Print the files that were written, and the result's notes on standard error."""
    if paths := [str(path) for path in output_paths if path]:
        click.echo(f"\nWrote {', '.join(paths)}.")
    for note in result.notes[:MAX_NOTE_COUNT]:
        click.echo(f"Note: {note}", err=True)
    if len(result.notes) > MAX_NOTE_COUNT:
        click.echo(
            f"There are {len(result.notes) - MAX_NOTE_COUNT} more notes; --report lists all.", err=True
        )


def _format_target(result: Result) -> str:
    count = result.rows["series"].nunique()
    return f"'{result.job.target}'" + (f" in {count:,} series" if count > 1 else "")


def _format_period(times: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{time:%Y-%m-%d %H:%M}" for time in (times.min(), times.max())))


def _describe_comparison(statistic: float, p_value: float) -> str:
    if p_value >= SIGNIFICANCE_LEVEL:
        return "not significantly different"
    return "lower" if statistic < 0 else "higher"


def _print_leads(result: Result) -> None:
    scores = result.scores("lead")
    first, last = scores["lead"].min(), scores["lead"].max()
    width = -(-(last - first + 1) // MAX_LEAD_ROWS)
    starts = first + (scores["lead"] - first) // width * width
    sums = scores.assign(mae=scores["mae"] * scores["points"]).groupby([starts, "model"], sort=False)
    table = (sums["mae"].sum() / sums["points"].sum()).unstack(sort=False)
    labels = [f"{start}-{min(start + width - 1, last)}" if width > 1 else str(start) for start in table.index]
    print_frame(table.set_axis(labels).reset_index(names="steps ahead"), "MAE by lead time")


def _print_series(result: Result) -> None:
    scores = result.scores("series").set_index(["series", "model"])
    worst = scores["relative_mae"].xs(result.models[0], level="model").sort_values(ascending=False)
    table = scores["mae"].unstack(sort=False).loc[worst.index[:MAX_SERIES_ROWS]].reset_index()
    count_label = f"{MAX_SERIES_ROWS} of {len(worst):,}, " if len(worst) > MAX_SERIES_ROWS else ""
    print_frame(table, f"MAE by series ({count_label}worst against seasonal naive first)")


def _print_explanations(result: Result) -> None:
    for model in result.models:
        metadata = list(result.facts[model].values())
        if any(metadata) and (
            lines := [
                *_describe_weights(metadata),
                *_describe_searches(result, model, metadata),
                *_list_model_notes(metadata),
            ]
        ):
            click.secho(
                f"\nWhat {model} learned" + " (the mean over series)" * (len(metadata) > 1), bold=True
            )
            click.echo("\n".join(fill(line, 100, subsequent_indent="  ") for line in lines))


def _describe_weights(metadata: list[Mapping[str, Any]]) -> list[str]:
    lines = []
    for key, label in (("relevances", "Most relevant inputs"), ("members", "Members' weights")):
        rows = pd.DataFrame(
            [series_metadata[key] for series_metadata in metadata if series_metadata.get(key)]
        )
        weights = (rows.fillna(0) if key == "members" else rows).mean()  # an absent member has no weight
        if len(weights):
            largest = weights.sort_values(ascending=False, kind="stable").head(MAX_LISTED_WEIGHTS)
            lines.append(f"{label}: {', '.join(f'{name} {value:.2f}' for name, value in largest.items())}.")
    return lines


def _describe_searches(result: Result, model: str, metadata: list[Mapping[str, Any]]) -> list[str]:
    lines = []
    if curves := [
        series_metadata["convergence"]["best"]
        for series_metadata in metadata
        if series_metadata.get("convergence")
    ]:
        before, after = pd.DataFrame([(curve[0], curve[-1]) for curve in curves]).mean()
        lines.append(f"The swarm's best fitness went from {format_value(before)} to {format_value(after)}.")
    versions = result.versions[result.versions["model"] == model]
    is_search, is_rejected = versions["start"] == "cold", ~versions["promoted"]
    if len(versions) > len(metadata):
        rejected_count = (is_search & is_rejected).sum()
        drift_count = (versions["cause"] == SearchCause.DRIFT).sum()
        lines.append(
            f"Searches: {is_search.sum()} ({drift_count} for drift, {rejected_count} not promoted). "
            f"Fine-tunes discarded: {(~is_search).sum()}."
        )
    return lines


def _list_model_notes(metadata: list[Mapping[str, Any]]) -> list[str]:
    note_counts = Counter(
        series_metadata["note"] for series_metadata in metadata if series_metadata.get("note")
    ).most_common(3)
    return [f"{count} series: {note}" if len(metadata) > 1 else note for note, count in note_counts]
