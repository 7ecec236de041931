"""`forecast` and `backtest`: from files, with no project."""

from pathlib import Path
from typing import Any

import click

from swarmcast.cli.flags import (
    CLASSIC_EPILOG,
    INPUT_PATH_TYPE,
    OUTPUT_PATH_TYPE,
    add_option_flags,
    build_list_flag,
    report_flag,
    workers_flag,
)
from swarmcast.cli.output import HTML_SUFFIXES, check_outputs, show_progress
from swarmcast.job import Job
from swarmcast_storage.read_options import ReadOptions

_files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT_PATH_TYPE)
_out_flag = click.option(
    "--out", type=OUTPUT_PATH_TYPE, help="Write the forecasts to this .csv, .parquet or .xlsx file."
)


@click.command(epilog=CLASSIC_EPILOG)
@_files_argument
@_out_flag
@report_flag
@workers_flag
@add_option_flags(Job, ReadOptions, without=("optimize_every", "finetune_every"))
def forecast(
    files: tuple[Path, ...], out: Path | None, report: Path | None, workers: int | None, **options: Any
) -> None:
    """Forecast each series in the FILEs from the end of its target."""
    from swarmcast.api import run_forecast
    from swarmcast.cli import summaries
    from swarmcast_storage.writing import OUTPUT_EXTENSIONS, write_frame

    check_outputs(files, (out, OUTPUT_EXTENSIONS), (report, HTML_SUFFIXES))
    with show_progress("Forecasting") as report_progress:
        result = run_forecast(files, options, workers, report_progress)
    if out:
        write_frame(result.forecasts.drop(columns="actual"), out)
    if report:
        from swarmcast.reporting.reports import build_forecast_report

        build_forecast_report(result).write(report)
    summaries.print_forecast(result, show_steps=not out)
    summaries.print_paths_and_notes(result, out, report)


@click.command(epilog=CLASSIC_EPILOG)
@_files_argument
@click.option("--start", required=True, metavar="TIME", help="The first origin, such as 2024-01-01.")
@click.option("--end", metavar="TIME", help="Origins stop before this. Default: the end of the data.")
@_out_flag
@click.option(
    "--scores",
    type=OUTPUT_PATH_TYPE,
    help="Write the scores overall, by series and by lead time to this file.",
)
@report_flag
@workers_flag
@build_list_flag("--model", help="The forecasters to compare. Default: auto.")
@add_option_flags(Job, ReadOptions, without=("model",))
def backtest(
    files: tuple[Path, ...],
    start: str,
    end: str | None,
    out: Path | None,
    scores: Path | None,
    report: Path | None,
    workers: int | None,
    **options: Any,
) -> None:
    """Score rolling forecasts over the FILEs' history, retraining as a live job would.

    To compare models side by side, name several, each with its own optimiser if you like:
    --model auto,auto:none,pso-bp.
    """
    from swarmcast.api import run_backtest
    from swarmcast.cli import summaries
    from swarmcast_storage.writing import OUTPUT_EXTENSIONS, write_frame

    check_outputs(files, (out, OUTPUT_EXTENSIONS), (scores, OUTPUT_EXTENSIONS), (report, HTML_SUFFIXES))
    with show_progress("Backtesting") as report_progress:
        result = run_backtest(files, start, end, options, workers, report_progress)
    if out:
        write_frame(result.forecasts, out)
    if scores:
        write_frame(result.all_scores(), scores)
    if report:
        from swarmcast.reporting.reports import build_backtest_report

        build_backtest_report(result).write(report)
    summaries.print_backtest(result)
    summaries.print_paths_and_notes(result, out, scores, report)
