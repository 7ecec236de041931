"""Commands that create a project, query it and copy its store."""

import shlex
import time
from pathlib import Path
from typing import Any

import click

from swarmcast.cli.flags import INPUT_PATH_TYPE, add_option_flags, parse_flag_group, workers_flag
from swarmcast.cli.output import print_frame, show_progress
from swarmcast.cli.project_flags import project_flag
from swarmcast.event_files import load_event_file
from swarmcast.pipeline.project import CONFIG_FILE_NAME, LiveJob, Project
from swarmcast.spans import DAY
from swarmcast_storage.read_options import ReadOptions

DIRECTORY_TYPE = click.Path(file_okay=False, path_type=Path)


@click.command("init")
@click.argument("directory", type=DIRECTORY_TYPE)
@click.argument("file", type=INPUT_PATH_TYPE, required=False)
@add_option_flags(LiveJob, ReadOptions)
def init_project(directory: Path, file: Path | None, **flag_values: Any) -> None:
    """Create a project in DIRECTORY with one job and a directory for incoming files. FILE is its history."""
    from swarmcast.pipeline.initialization import INCOMING_DIRECTORY, create_project
    from swarmcast.timeseries.working_days import describe_ambiguous_region

    job = parse_flag_group(LiveJob, load_event_file(flag_values))
    _, reading = create_project(directory, job, parse_flag_group(ReadOptions, flag_values), file)
    if region_note := describe_ambiguous_region(job.holidays):
        click.echo(f"Warning: {region_note}", err=True)
    if reading:
        for warning in reading.format_warnings():
            click.echo(f"Warning: {warning}", err=True)
        click.echo(f"Loaded {len(reading.table):,} observations from {file}.")
    click.echo(
        f"Wrote {directory / CONFIG_FILE_NAME}. Put new files in {directory / INCOMING_DIRECTORY}, then:"
    )
    click.echo(f"  swarmcast run --project {shlex.quote(str(directory))}")


@click.command("demo")
@click.argument("directory", type=DIRECTORY_TYPE, default="demo")
@workers_flag
def run_demo(directory: Path, workers: int | None) -> None:
    """Build a project on simulated data in DIRECTORY, replay its last weeks, and write a report."""
    from swarmcast.cli.steps import report_outcomes
    from swarmcast.pipeline import ticks
    from swarmcast.pipeline.demo import REPLAYED_DAYS, prepare_demo_project
    from swarmcast.pipeline.views import query_frame
    from swarmcast.server.pages import build_project_report
    from swarmcast_storage.writing import write_frame

    now = int(time.time())
    project = prepare_demo_project(directory, now)
    with show_progress("Replaying") as on_progress:
        outcomes = list(
            ticks.replay_origins(project, now - REPLAYED_DAYS * DAY, now + 1, workers, on_progress)
        )
    report_outcomes(project, outcomes)
    error_columns = (
        'sum(absolute) / sum(points) as "MAE", sum(naive) / sum(points) as "MAE of last week\'s values"'
    )
    print_frame(
        query_frame(project, f"select series, {error_columns} from scores group by 1 order by 1"),
        "Errors in MW",
    )
    forecasts_path, report_path = directory / "forecasts.csv", directory / "report.html"
    write_frame(query_frame(project, "select * from forecasts order by series, origin, time"), forecasts_path)
    build_project_report(project).write(report_path)
    click.echo(f"\nBrowse it with: swarmcast serve --project {shlex.quote(str(directory))}")
    click.echo(f"The forecasts are in {forecasts_path}, and the report is {report_path}")


@click.command("sql")
@click.argument("query")
@project_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print UTF-8 CSV at full precision.")
def query_store(query: str, project: Project, as_csv: bool) -> None:
    """Run read-only DuckDB SQL over the views observations, forecasts, scores, models, runs and health."""
    from swarmcast.pipeline.views import query_frame
    from swarmcast_storage.writing import format_csv

    frame = query_frame(project, query)
    if as_csv:
        click.echo(format_csv(frame).encode(), nl=False)
    else:
        print_frame(frame.astype(object).where(frame.notna(), None))


@click.command("backup")
@click.argument("destination")
@project_flag
def back_up_store(destination: str, project: Project) -> None:
    """Copy the store to a new directory or s3:// prefix. Other commands may run concurrently."""
    from swarmcast_storage.store import Store

    project.store.copy_to(copy := Store(destination))
    click.echo(f"Copied the store to {copy.url}. Keep a copy of {CONFIG_FILE_NAME} with it.")


@click.command("restore")
@click.argument("backup")
@project_flag
def restore_store(backup: str, project: Project) -> None:
    """Copy BACKUP to the project's store location, which must not contain a store."""
    from swarmcast_storage.store import Store

    Store(backup).copy_to(project.store)
    click.echo(f"Restored the store at {project.store.url}.")
