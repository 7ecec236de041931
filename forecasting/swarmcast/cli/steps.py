"""Commands that run a project's steps."""

import signal
import time
from collections.abc import Iterable
from datetime import datetime
from threading import Event

import click

from swarmcast.cli.flags import workers_flag
from swarmcast.cli.output import show_progress
from swarmcast.cli.project_flags import format_project_time, job_flag, project_flag
from swarmcast.pipeline import steps, ticks
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.ticks import TickOutcome
from swarmcast.timestamps import parse_timestamp
from swarmcast_storage.zones import parse_timezone

at_flag = click.option("--at", metavar="TIME", help="Use this as the current time. Default: now.")


@click.command("run")
@project_flag
@at_flag
@click.option("--follow", is_flag=True, help="Run continuously, until Ctrl-C or SIGTERM.")
@workers_flag
def run_pipeline(project: Project, at: str | None, follow: bool, workers: int | None) -> None:
    """Ingest, then run optimize, finetune, publish, score and maintain where they are due.

    If a source, job, delivery or maintenance fails, the others still run, and the exit status is 1.
    """
    start = _parse_time(project, at, "at")
    if not follow:
        with show_progress("Forecasting") as on_progress:
            outcomes = list(ticks.run_project_tick(project, start if at else None, workers, on_progress))
        return report_outcomes(project, outcomes)
    clock_offset = start - time.time() if at else 0
    stop_event = _install_stop_handler()
    click.echo(f"Following {project.directory}. Stop with Ctrl-C.")
    for outcome in ticks.follow_project(project, stop_event, workers, lambda: time.time() + clock_offset):
        _print_outcome(project, outcome, f"{datetime.now(parse_timezone(project.timezone)):%H:%M:%S} ")
    return click.echo("Stopped.")


@click.command("replay")
@project_flag
@click.option("--start", required=True, metavar="TIME", help="The first origin, or a time before it.")
@click.option("--end", required=True, metavar="TIME", help="The end of the origins, exclusive.")
@workers_flag
def replay_history(project: Project, start: str, end: str, workers: int | None) -> None:
    """Run a tick at each origin from START to END, using only the data available at that origin."""
    time_range = _parse_time(project, start, "start"), _parse_time(project, end, "end")
    with show_progress("Replaying") as on_progress:
        outcomes = list(ticks.replay_origins(project, *time_range, workers, on_progress))
    report_outcomes(project, outcomes)


@click.command("ingest")
@project_flag
@at_flag
def ingest_sources(project: Project, at: str | None) -> None:
    """Read new data from the sources."""
    outcome = ticks.run_ingest(project, _parse_time(project, at, "at"))
    report_outcomes(project, [outcome])
    if outcome.stats["ingest"]["counts"]["rejected"]:
        raise click.exceptions.Exit(1)


@click.command("maintain")
@project_flag
@at_flag
def maintain_store(project: Project, at: str | None) -> None:
    """Prune old models' weights and compact the tables. This is safe while other commands run."""
    report_outcomes(project, [TickOutcome("", steps.maintain_store(project, _parse_time(project, at, "at")))])


def _build_step_command(step: str, help_text: str) -> click.Command:
    @click.command(step, help=help_text)
    @project_flag
    @job_flag
    @at_flag
    @workers_flag
    def run_step(
        project: Project, job: str | None, at: str | None, workers: int | None, force: bool = False
    ) -> None:
        now = _parse_time(project, at, "at")
        with show_progress(step.capitalize()) as on_progress:
            names = project.select_job_names(job)
            outcomes = [
                ticks.run_job(project, name, now, [step], workers, on_progress, forced=force)
                for name in names
            ]
        report_outcomes(project, outcomes)

    return run_step


optimize = _build_step_command("optimize", "Search for new models where that is due.")
optimize.params.append(click.Option(["--force"], is_flag=True, help="Search although it is not due."))
finetune = _build_step_command("finetune", "Train the models in service on new data, where that is due.")
publish = _build_step_command(
    "publish", "Publish and deliver the forecasts that are due, from the models in service."
)
score = _build_step_command("score", "Score forecasts whose actuals have arrived or been corrected.")


def report_outcomes(project: Project, outcomes: Iterable[TickOutcome]) -> None:
    """Print `outcomes`, and exit with status 1 if any has a failure."""
    outcomes = list(outcomes)
    if not sum(_print_outcome(project, outcome) for outcome in outcomes):
        click.echo("Nothing is due.")
    if any(outcome.has_failure for outcome in outcomes):
        raise click.exceptions.Exit(1)


def _print_outcome(project: Project, outcome: TickOutcome, prefix: str = "") -> bool:
    """Print the counts, warnings and error of `outcome`, and return whether it had any."""
    job_label = f"{outcome.job} " if outcome.job else ""
    origin_label = f"at {format_project_time(project, outcome.origin)} " if outcome.origin is not None else ""
    lines = []
    for step, step_stats in outcome.stats.items():
        if counts := ", ".join(
            f"{count:,} {name.replace('_', ': ')}" for name, count in step_stats["counts"].items() if count
        ):
            lines.append((f"{job_label}{origin_label}{step}: {counts}", False))
        lines += [(f"Warning: {job_label}{step}: {problem}", True) for problem in step_stats["problems"]]
    if outcome.error:
        lines.append((f"Error: {f'job {outcome.job}: ' if outcome.job else ''}{outcome.error}", True))
    for line, is_stderr in lines:
        click.echo(prefix + line, err=is_stderr)
    return bool(lines)


def _parse_time(project: Project, text: str | None, name: str) -> int:
    return int(time.time()) if text is None else parse_timestamp(text, parse_timezone(project.timezone), name)


def _install_stop_handler() -> Event:
    """Return an event that SIGINT or SIGTERM sets. A second signal terminates the process, also safely."""
    stop_event = Event()

    def request_stop(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        stop_event.set()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, request_stop)
    return stop_event
