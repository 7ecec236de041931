"""Commands that show and restore model versions."""

from itertools import pairwise

import click

from swarmcast.cli.output import print_table
from swarmcast.cli.project_flags import format_project_time, job_flag, project_flag
from swarmcast.pipeline import rollback
from swarmcast.pipeline.project import Project
from swarmcast_storage.store import Row

series_flag = click.option("--series", metavar="NAME", help="Only this series. Default: all.")


class _DefaultListGroup(click.Group):
    """A group whose default subcommand is `list`, and whose flags may precede the subcommand's name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        command_indices = (
            index
            for index, (previous, argument) in enumerate(pairwise(["", *args]))
            if argument in self.commands and (not previous.startswith("--") or "=" in previous)
        )
        if (index := next(command_indices, None)) is not None:
            args = [args[index], *args[:index], *args[index + 1 :]]
        elif not set(args) & set(ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_DefaultListGroup)
def models() -> None:
    """List model versions (the default), roll back to an earlier one, or release it."""


@models.command("list")
@project_flag
@job_flag
@series_flag
@click.option("--all", "include_pruned", is_flag=True, help="Include the fine-tunes that have been pruned.")
def list_versions(project: Project, job: str | None, series: str | None, include_pruned: bool) -> None:
    """List versions, and why each was promoted or not."""
    columns = ["job", "series", "id", "origin", "start", "state", "reason"]
    rows = [
        [format_project_time(project, row[name]) if name == "origin" else row[name] for name in columns]
        for row in rollback.iter_versions(project, job, series, include_pruned)
    ]
    if rows:
        print_table(columns, rows)
    else:
        click.echo("There are no models yet; `swarmcast run` trains the first.")


@models.command("rollback")
@click.argument("version", required=False)
@project_flag
@job_flag
@series_flag
def roll_back_model(version: str | None, project: Project, job: str | None, series: str | None) -> None:
    """Put VERSION back in service, or else the version that the last search replaced.

    It is held, with no fine-tuning and no search, until `swarmcast models release`.
    """
    _print_confirmation(project, rollback.roll_back_versions(project, job, series, version), "is held")


@models.command("release")
@project_flag
@job_flag
@series_flag
def release_model(project: Project, job: str | None, series: str | None) -> None:
    """Let held versions be fine-tuned and challenged again."""
    _print_confirmation(project, rollback.release_versions(project, job, series), "is released")


def _print_confirmation(project: Project, rows: list[Row], status: str) -> None:
    for row in rows:
        origin_time = format_project_time(project, row["origin"])
        click.echo(f"{row['job']}, {row['series']}: {row['model']} {status} from {origin_time}")
