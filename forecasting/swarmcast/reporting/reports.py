"""The reports of `forecast` and `backtest`."""

from collections.abc import Iterator

import pandas as pd

from swarmcast.evaluation.result import Result
from swarmcast.reporting import blocks, plots
from swarmcast.reporting.report import Block, KeyValueBlock, Report, Section, TableBlock, format_cell


def build_forecast_report(result: Result) -> Report:
    forecasts = result.forecasts.drop(columns="actual")
    names = forecasts["series"].unique()
    summary_values = {
        "Origin": forecasts["origin"].max(),
        "Model": ", ".join(result.models),
        "Series": len(names),
        "Steps": forecasts["time"].nunique(),
    }
    sections = [
        Section(
            "",
            [
                KeyValueBlock(summary_values),
                *result.notes,
                *blocks.build_truncation_notes(len(names), "first"),
            ],
        )
    ]
    for name in names[: blocks.MAX_PLOTTED_SERIES]:
        history = result.history[result.history["series"] == name].set_index("time")["actual"]
        charts: list[Block] = []
        for model, rows in _iter_model_rows(result, name):
            recent = history.tail(max(4 * len(rows), 48))
            charts.append(plots.plot_forecast(f"Forecast by {model}", rows, recent, result.job.target))
        sections.append(
            Section(name if len(names) > 1 else "", [*charts, *_iter_search_blocks(result, name)])
        )
    sections.append(
        Section(
            "",
            [
                blocks.build_table_block(forecasts, "Forecast values", collapsed=True),
                _build_settings_table(result),
            ],
        )
    )
    return Report(f"Forecast of {result.job.target}", blocks.format_job_description(result.job), sections)


def build_backtest_report(result: Result) -> Report:
    scores, by_series, origins = result.scores(), result.scores("series"), result.rows["origin"]
    first_model = result.models[0]
    ranked = by_series[by_series["model"] == first_model].sort_values("relative_mae", ascending=False)[
        "series"
    ]
    summary_values = {
        "Origins": f"{origins.nunique():,}, {origins.min():%Y-%m-%d} to {origins.max():%Y-%m-%d}",
        **blocks.summarize_scores(
            result.job, scores.set_index("model").loc[first_model], f" of {first_model}"
        ),
    }
    summary: list[Block] = [
        KeyValueBlock(summary_values),
        *result.notes,
        blocks.build_table_block(scores, "Scores"),
        *_build_error_charts(result),
    ]
    if len(tests := result.comparisons()):
        summary.append(
            blocks.build_table_block(
                tests, "Diebold-Mariano tests: a negative statistic favours the first model"
            )
        )
    if len(ranked) > 1:
        summary.append(blocks.build_table_block(by_series, "Scores by series", collapsed=True))
    sections = [Section("", [*summary, *blocks.build_truncation_notes(len(ranked), "worst")])]
    for name in ranked.head(blocks.MAX_PLOTTED_SERIES):
        title = name if len(ranked) > 1 else "Forecasts"
        sections.append(
            Section(title, [*_iter_forecast_charts(result, name), *_iter_search_blocks(result, name)])
        )
    versions_table = blocks.build_versions_table(
        result.versions.drop(columns=["failed", "cause"]), "Searches"
    )
    sections.append(Section("Retraining and settings", [versions_table, _build_settings_table(result)]))
    return Report(f"Backtest of {result.job.target}", blocks.format_job_description(result.job), sections)


def _build_error_charts(result: Result) -> list[Block]:
    by_lead, by_origin = (
        scores.pivot(index=key, columns="model", values="mae")[scores["model"].unique()]
        for key, scores in (("lead", result.scores("lead")), ("origin", result.scores("origin")))
    )
    return blocks.build_error_charts(result.job, by_lead, by_origin)


def _iter_forecast_charts(result: Result, series: str) -> Iterator[Block]:
    """Yield a chart per model of the latest non-overlapping forecasts."""
    for model, rows in _iter_model_rows(result, series):
        job = result.job
        stride = -(-job.horizon.seconds // job.every.seconds)
        latest = rows[rows["origin"].isin(rows["origin"].unique()[::-stride][:10])].drop_duplicates("time")
        actual = latest.set_index("time")["actual"]
        yield plots.plot_forecast(f"The last forecasts by {model}", latest, actual, job.target)


def _iter_model_rows(result: Result, series: str) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = result.rows[(result.rows["series"] == series) & result.rows["model"].isin(result.models)]
    yield from rows.groupby("model", sort=False)


def _iter_search_blocks(result: Result, series: str) -> Iterator[Block]:
    for model, by_series in result.facts.items():
        yield from blocks.build_model_blocks(
            by_series.get(series, {}), f" of {model}" * (len(result.models) > 1)
        )


def _build_settings_table(result: Result) -> TableBlock:
    settings = result.job.model_dump(mode="json", exclude_none=True)
    settings |= {"model": result.models, "data fingerprint": result.fingerprint}
    rows = [
        (name, ", ".join(map(str, value)) if isinstance(value, list) else format_cell(value))
        for name, value in settings.items()
        if value not in ([], {})
    ]
    return TableBlock(pd.DataFrame(rows, columns=["Setting", "Value"]), "Settings", collapsed=True)
