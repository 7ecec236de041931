"""The `withdraw` command."""

import click

from swarmcast.cli.output import print_table
from swarmcast.cli.project_flags import format_project_time, project_flag
from swarmcast.pipeline.project import Project
from swarmcast.timestamps import parse_timestamp
from swarmcast_storage.zones import parse_timezone


@click.command("withdraw")
@click.argument("file", required=False)
@click.option("--start", metavar="TIME", help="The first time of the period.")
@click.option("--end", metavar="TIME", help="The end of the period, exclusive.")
@click.option("--series", metavar="NAME", help="Withdraw the period from this series alone.")
@click.option("--variable", metavar="NAME", help="Withdraw the period from this variable alone.")
@click.option("--reason", help="A note to keep with the withdrawal.")
@click.option("--undo", type=int, metavar="ID", help="Restore the observations that this withdrawal hides.")
@project_flag
def withdraw_observations(
    file: str | None,
    start: str | None,
    end: str | None,
    series: str | None,
    variable: str | None,
    reason: str | None,
    undo: int | None,
    project: Project,
) -> None:
    """Hide the observations of a wrong FILE or period. With neither, list the active withdrawals.

    Nothing is deleted, and published forecasts stay as they are.
    """
    from swarmcast.pipeline import withdraw

    has_period = any(option is not None for option in (start, end, series, variable))
    if (file is not None) + has_period + (undo is not None) > 1 or (has_period and not (start and end)):
        raise click.UsageError("give a FILE, or a period with --start and --end, or --undo")
    if undo is not None:
        withdraw.undo_withdrawal(project.store, undo)
        click.echo(f"Withdrawal {undo} is undone.")
    elif file is not None:
        _print_confirmation(*withdraw.withdraw_file(project.store, file, reason))
    elif start and end:
        zone = parse_timezone(project.timezone)
        time_range = parse_timestamp(start, zone, "--start"), parse_timestamp(end, zone, "--end")
        _print_confirmation(*withdraw.withdraw_period(project.store, *time_range, series, variable, reason))
    else:
        _print_withdrawals(project)


def _print_confirmation(withdrawal_id: int, row_count: int) -> None:
    click.echo(f"Withdrew {row_count:,} rows. `swarmcast withdraw --undo {withdrawal_id}` restores them.")


def _print_withdrawals(project: Project) -> None:
    from swarmcast.pipeline.repositories.withdrawals import list_active_withdrawals

    rows = []
    for record in list_active_withdrawals(project.store):
        at, start, end = (
            None if timestamp is None else format_project_time(project, timestamp)
            for timestamp in (record.at, record.start, record.end)
        )
        rows.append([record.id, at, record.input, start, end, record.series, record.variable, record.reason])
    if rows:
        print_table(["id", "at", "input", "start", "end", "series", "variable", "reason"], rows)
    else:
        click.echo("Nothing is withdrawn.")
