"""Terminal output and output paths. Users' text is never interpreted as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import click

from swarmcast.errors import SettingsError
from swarmcast.formatting import format_value

HTML_SUFFIXES = (".html", ".htm")
UNWRAPPED_WIDTH = 10_000  # columns, for output to a pipe or file


def check_outputs(input_paths: Sequence[Path], *outputs: tuple[Path | None, tuple[str, ...]]) -> None:
    """Reject unwritable or repeated paths early. Each of `outputs` is a path and its allowed suffixes."""
    from swarmcast_storage.writing import check_writable

    used_paths = {path.resolve() for path in input_paths}
    for path, suffixes in outputs:
        if path:
            check_writable(path, suffixes)
            if path.resolve() in used_paths:
                raise SettingsError(f"cannot write {path}: this command already reads or writes that file")
            used_paths.add(path.resolve())


def print_table(columns: Iterable[Any], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Print `rows` as a table, with numeric columns right-aligned. Cells wrap and are never truncated."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        is_numeric = any(isinstance(row[index], Real) for row in rows)
        table.add_column(str(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(format_value, row))
    if title:
        click.secho(f"\n{title}", bold=True)
    width = None if sys.stdout.isatty() else UNWRAPPED_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_frame(frame: Any, title: str | None = None) -> None:
    """Print a pandas frame, without its index."""
    print_table(frame.columns, frame.itertuples(index=False), title)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for (completed, total), which draws a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total)
