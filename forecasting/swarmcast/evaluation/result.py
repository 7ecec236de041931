"""The result of a forecast or a backtest, and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from swarmcast.errors import DataError
from swarmcast.evaluation.metrics import compute_error_terms, compute_r_squared, compute_scores
from swarmcast.evaluation.series_backtest import BacktestOutput, BacktestTask, Columns
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.forecasts import list_quantile_columns
from swarmcast.lifecycle.significance import compute_diebold_mariano
from swarmcast.timeseries.job_calendar import build_window_spec

MAX_SERIES_NOTE_COUNT = 8


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Times are in the job's zone. A backtest's `rows` and scores always include seasonal naive's."""

    job: ResolvedJob
    models: list[str]  # those that were requested
    rows: pd.DataFrame  # model, series, origin, time, lead, forecast, q.., actual, naive, fallback
    versions: pd.DataFrame  # model, series, origin, start, promoted, reason, failed, cause
    facts: Mapping[str, Mapping[str, Mapping[str, Any]]]  # by model and series: the metadata of `Model`
    history: pd.DataFrame  # series, time, actual: the last seasons before the first origin
    scales: Mapping[str, float]  # by series: the denominator of MASE
    notes: list[str]  # warnings about the data and the forecasts
    fingerprint: str  # of the observations that the job uses

    @property
    def forecasts(self) -> pd.DataFrame:
        """The rows as they are written to a file. With several models, `model` is a column."""
        columns = [
            "series",
            "origin",
            "time",
            "forecast",
            *list_quantile_columns(self.job.quantiles),
            "actual",
        ]
        requested_rows = self.rows[self.rows["model"].isin(self.models)].reset_index(drop=True)
        return requested_rows[["model", *columns] if len(self.models) > 1 else columns]

    def scores(self, by: Literal["series", "lead", "origin"] | None = None) -> pd.DataFrame:
        """Each model's scores: overall, or for each series, origin or lead time in steps."""
        keys = [self.rows[key] for key in ([by, "model"] if by else ["model"])]
        sums = self._error_terms.groupby(keys, sort=False).sum()
        scores = compute_scores(sums)
        total_squares = self.rows["actual"].groupby(keys, sort=False).var(ddof=0) * sums["points"]
        scores.insert(5, "mase", sums["scaled"] / sums["scalable"].where(sums["scalable"] > 0))
        scores.insert(8, "r2", compute_r_squared(sums["squared"], total_squares))
        table = scores.reset_index()
        return table.sort_values(by, kind="stable", ignore_index=True) if by else table

    def all_scores(self) -> pd.DataFrame:
        """The scores overall, by series and by lead in one table. `series` and `lead` are empty for "all"."""
        table = pd.concat([self.scores(), self.scores("series"), self.scores("lead")], ignore_index=True)
        keys = ["model", "series", "lead"]
        return table.astype({"lead": "Int64"})[[*keys, *table.columns.drop(keys)]]

    def comparisons(self) -> pd.DataFrame:
        """A two-sided Diebold-Mariano test of each pair's absolute errors. Below zero, `model` is the better.

        Each series has equal weight, whatever its scale.
        """
        rows, terms = self.rows, self._error_terms
        naive_maes = terms["naive"].groupby(rows["series"]).transform("mean")
        parts = pd.DataFrame(
            {"loss": terms["absolute"] / naive_maes.where(naive_maes > 0, 1), "points": terms["points"]}
        )
        sums = parts.groupby([rows["origin"], rows["model"]]).sum()
        losses = (sums["loss"] / sums["points"]).unstack().dropna()
        overlap = -(-build_window_spec(self.job).length * self.job.step.seconds // self.job.every.seconds)
        tests = []
        for model, other in combinations(rows["model"].unique(), 2):
            differences = (losses[model] - losses[other]).to_numpy()
            sign = np.sign(differences.sum()) or 1.0
            statistic, one_sided_p = compute_diebold_mariano(sign * differences, overlap)
            tests.append((model, other, len(losses), sign * statistic, 2 * one_sided_p))
        return pd.DataFrame(tests, columns=["model", "against", "origins", "statistic", "p_value"])

    @cached_property
    def _error_terms(self) -> pd.DataFrame:
        actual, forecast, naive = (self.rows[name].to_numpy() for name in ("actual", "forecast", "naive"))
        quantiles = self.rows[list_quantile_columns(self.job.quantiles)].to_numpy()
        terms = compute_error_terms(actual, forecast, quantiles, self.job.quantiles, naive)
        scale = self.rows["series"].map(self.scales).to_numpy(float)
        scaled = terms["absolute"] / np.where(scale > 0, scale, np.inf)
        return pd.DataFrame(terms | {"scaled": scaled, "scalable": terms["points"] * (scale > 0)})


def build_result(
    tasks: Sequence[BacktestTask], outputs: Sequence[BacktestOutput | None], notes: list[str]
) -> Result:
    """Combine each task's output, which is None for a series that had no data at any origin."""
    job = tasks[0].job
    completed = [(task, output) for task, output in zip(tasks, outputs, strict=True) if output]
    if not completed:
        raise DataError(f"no observation of '{job.target}' was available at any origin")
    outputs_by_series = {task.series: output for task, output in completed}
    if skipped_series := sorted({task.series for task in tasks} - set(outputs_by_series)):
        notes = [
            *notes,
            f"Skipped {len(skipped_series)} series, such as '{skipped_series[0]}': no values at any origin.",
        ]
    models = list(dict.fromkeys(task.model for task in tasks))
    parts = [
        ({"model": model, "series": task.series}, columns)
        for task, output in completed
        for model, columns in output.rows.items()
    ]
    rows = _concatenate_columns(job, sorted(parts, key=lambda part: part[0]["model"] not in models))
    versions = [
        {"model": task.model, "series": task.series, **version}
        for task, output in completed
        for version in output.versions
    ]
    suspect_notes = merge_series_notes({name: output.notes for name, output in outputs_by_series.items()})
    return Result(
        job=job,
        models=models,
        rows=rows,
        versions=_localize_times(job, pd.DataFrame(versions)),
        facts={
            model: {task.series: output.metadata for task, output in completed if task.model == model}
            for model in models
        },
        history=_concatenate_columns(
            job, [({"series": name}, output.history) for name, output in outputs_by_series.items()]
        ),
        scales={name: output.mase_scale for name, output in outputs_by_series.items()},
        notes=[*notes, *_describe_failed_searches(versions), *_describe_fallbacks(rows), *suspect_notes],
        fingerprint=_compute_fingerprint(tasks),
    )


def merge_series_notes(notes_by_series: Mapping[str, Sequence[str]]) -> list[str]:
    """Return up to `MAX_SERIES_NOTE_COUNT` notes, taken from each series in turn, and a count of the rest."""
    ranked_notes = sorted(
        (rank, series, note) for series, notes in notes_by_series.items() for rank, note in enumerate(notes)
    )
    merged_notes = [
        f"Series '{series}': {note}" if len(notes_by_series) > 1 else note
        for _, series, note in ranked_notes[:MAX_SERIES_NOTE_COUNT]
    ]
    if omitted_series := [series for _, series, _ in ranked_notes[MAX_SERIES_NOTE_COUNT:]]:
        merged_notes.append(
            f"{len(omitted_series):,} more notes on suspect readings, in {len(set(omitted_series)):,} series "
            f"such as '{omitted_series[0]}', are omitted."
        )
    return merged_notes


def _concatenate_columns(job: ResolvedJob, parts: list[tuple[dict[str, str], Columns]]) -> pd.DataFrame:
    """Build one frame from each part's labels and columns."""
    row_counts = [len(columns["time"]) for _, columns in parts]
    labels = {key: pd.Index([names[key] for names, _ in parts]).repeat(row_counts) for key in parts[0][0]}
    values = {key: np.concatenate([columns[key] for _, columns in parts]) for key in parts[0][1]}
    return _localize_times(job, pd.DataFrame(labels | values))


def _localize_times(job: ResolvedJob, frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.columns.intersection(["origin", "time"]):
        times = pd.to_datetime(frame[name], unit="s").dt.as_unit("us")
        frame[name] = times.dt.tz_localize("UTC").dt.tz_convert(job.zone) if job.timezone else times
    return frame


def _describe_failed_searches(versions: list[dict[str, Any]]) -> list[str]:
    failed = [version for version in versions if version["failed"] and version["start"] == "cold"]
    return [
        f"{len(failed)} searches failed. The first was {version['model']}'s for '{version['series']}': "
        f"{version['reason']}."
        for version in failed[:1]
    ]


def _describe_fallbacks(rows: pd.DataFrame) -> list[str]:
    notes = []
    for model, model_rows in rows.dropna(subset="fallback").groupby("model", sort=False):
        first, count = model_rows.iloc[0], len(model_rows.drop_duplicates(["series", "origin"]))
        notes.append(
            f"Fallback in {count} of {model}'s forecasts, first for '{first['series']}' at "
            f"{first['origin']:%Y-%m-%d %H:%M}: {first['fallback']}."
        )
    return notes


def _compute_fingerprint(tasks: Sequence[BacktestTask]) -> str:
    digest = blake2b(digest_size=8)
    for name, task in {task.series: task for task in tasks}.items():
        digest.update(name.encode())
        for readings in filter(None, map(task.readings.get, task.job.variables)):
            for array in (readings.times, readings.values, readings.available_at):
                digest.update(array.tobytes())
    return digest.hexdigest()
