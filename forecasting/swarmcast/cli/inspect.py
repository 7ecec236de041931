"""`swarmcast inspect`: show how a file is parsed, and the flags that reproduce that."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swarmcast.cli.flags import INPUT_PATH_TYPE, OUTPUT_PATH_TYPE, add_option_flags, parse_flag_group
from swarmcast.cli.output import check_outputs, print_table
from swarmcast_storage.read_options import ReadOptions

if TYPE_CHECKING:
    from swarmcast_storage.reading import ParsedInput

MAX_DISPLAYED_ROW_COUNT = 25


@click.command()
@click.argument("file", type=INPUT_PATH_TYPE)
@add_option_flags(ReadOptions)
@click.option(
    "--out", type=OUTPUT_PATH_TYPE, help="Write series, variable, time, value to a .csv, .parquet or .xlsx."
)
def inspect(file: Path, out: Path | None, **option_values: Any) -> None:
    """Show how FILE is parsed: its columns, zone, step, span, gaps, duplicates and suspect runs."""
    from swarmcast_storage.reading import read_observations
    from swarmcast_storage.writing import OUTPUT_EXTENSIONS, write_frame

    check_outputs([file], (out, OUTPUT_EXTENSIONS))
    parsed = read_observations(file, parse_flag_group(ReadOptions, option_values))
    if out:
        write_frame(parsed.to_frame(), out)
    _print_roles(parsed.roles)
    click.echo(f"\nZone: {parsed.timezone or 'none, so times are naive local times'}")
    if parsed.options.stamps == "end":
        click.echo("The file labels intervals by their ends. The times below are interval starts.")
    click.echo(f"Duplicates: {parsed.duplicate_count:,} repeated values dropped")
    _print_series(parsed)
    if lines := parsed.format_warnings(MAX_DISPLAYED_ROW_COUNT):
        click.secho("\nNotes and unreadable cells", bold=True)
        click.echo("\n".join(lines))
    click.secho("\nRead with these flags. Change any that is wrong; --help lists the others.", bold=True)
    click.echo(shlex.join(_format_flags(parsed.options)))


def _print_roles(roles: dict[str, str]) -> None:
    rows = []
    for role in dict.fromkeys(roles.values()):
        names = [name for name in roles if roles[name] == role]
        if role == "period of the day" or len(names) > MAX_DISPLAYED_ROW_COUNT:
            names = [f"{names[0]} ... {names[-1]} ({len(names):,} columns)"]
        rows += [(name, role) for name in names]
    print_table(("column", "role"), rows)


def _print_series(parsed: ParsedInput) -> None:
    from datetime import datetime

    from swarmcast.timeseries.columns import is_price_name
    from swarmcast.timeseries.panel import build_panel
    from swarmcast.timeseries.summary import summarize_variable
    from swarmcast_storage.zones import parse_timezone

    zone = parse_timezone(parsed.timezone)

    def format_local_time(instant: int) -> str:
        local = datetime.fromtimestamp(instant, zone)
        return (local if parsed.timezone else local.replace(tzinfo=None)).isoformat(" ", "minutes")

    rows, runs = [], []
    for series, variables in build_panel(parsed.table).items():
        for variable, observations in variables.items():
            summary = summarize_variable(observations, zone, is_price=is_price_name(variable))
            span = (
                summary.step,
                format_local_time(summary.first),
                format_local_time(summary.last),
                summary.count,
            )
            rows.append((series, variable, *span, len(summary.gaps), len(summary.suspects)))
            for run_type, intervals in (("suspect run", summary.suspects), ("gap", summary.gaps)):
                runs += [(series, variable, run_type, start, steps) for start, steps in intervals.tolist()]
    columns = ("series", "variable", "step", "first", "last", "values", "gaps", "suspect runs")
    rows = sorted(rows, key=lambda row: (-row[-1], -row[-2])) if len(rows) > MAX_DISPLAYED_ROW_COUNT else rows
    print_table(
        columns, rows[:MAX_DISPLAYED_ROW_COUNT], _format_title("Series", len(rows), "those with most faults")
    )
    if runs:
        longest = sorted(runs, key=lambda run: (run[2] == "gap", -run[4]))[:MAX_DISPLAYED_ROW_COUNT]
        print_table(
            ("series", "variable", "kind", "from", "steps"),
            [(*labels, format_local_time(start), steps) for *labels, start, steps in longest],
            _format_title("Suspect runs and gaps", len(runs), "the longest"),
        )


def _format_title(title: str, count: int, selection: str) -> str:
    return title + f" ({MAX_DISPLAYED_ROW_COUNT} of {count:,}: {selection})" * (
        count > MAX_DISPLAYED_ROW_COUNT
    )


def _format_flags(options: ReadOptions) -> list[str]:
    values = options.model_dump(exclude_defaults=True)
    texts = {name: ",".join(value) if isinstance(value, tuple) else value for name, value in values.items()}
    return [word for name, text in texts.items() for word in (f"--{name}", *[str(text)] * (text is not True))]
