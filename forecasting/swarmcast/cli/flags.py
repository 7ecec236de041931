"""Command-line flags, generated from the option classes that TOML and Python use too."""

from collections.abc import Callable, Collection, Iterator, Mapping
from inspect import get_annotations
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from swarmcast_storage.options import Options

type Callback = Callable[..., Any]

INPUT_PATH_TYPE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_PATH_TYPE = click.Path(dir_okay=False, path_type=Path)

workers_flag = click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="Processes to use. Default: one for each core."
)
report_flag = click.option("--report", type=OUTPUT_PATH_TYPE, help="Write a report to this HTML file.")

CLASSIC_EPILOG = (
    "The classic models also take the swarm, network and trainer flags of `swarmcast fit --help`."
)


def add_option_flags(
    *groups: type[Options], without: Collection[str] = (), classic: bool = False
) -> Callable[[Callback], Callback]:
    """Add a flag for each field of `groups`. The command receives strings, or None, to pass to `pick`.

    The options of the classic models are always accepted, but the help lists them only if `classic` is set.
    """
    # A group's own fields come before its inherited ones.
    fields = {
        name: group.model_fields[name]
        for group in groups
        for base in group.__mro__
        for name in get_annotations(base)
        if name in group.model_fields
    }

    def decorate(command: Callback) -> Callback:
        for name, field in reversed(fields.items()):
            if name not in without:
                hidden = field.json_schema_extra == {"classic": True} and not classic
                command = _build_flag(name, field, hidden)(command)
        return command

    return decorate


def build_list_flag(*names: str, **settings: Any) -> Callable[[Callback], Callback]:
    """Return a repeatable option: `--future a --future b` is equivalent to `--future a,b`."""
    return click.option(
        *names, multiple=True, callback=lambda _, __, parts: ",".join(parts) if parts else None, **settings
    )


def parse_flag_group[Group: Options](group: type[Group], flag_values: Mapping[str, Any]) -> Group:
    """Validate the flags that are fields of `group`, and return them as an instance of it."""
    return group.parse({name: flag_values[name] for name in group.model_fields if name in flag_values})


def _build_flag(name: str, field: FieldInfo, hidden: bool) -> Callable[[Callback], Callback]:
    flag_name, help_text, default = name.replace("_", "-"), field.description or "", field.default
    leaf_types = list(_iter_leaf_types(field.annotation))
    if leaf_types[0] is bool:
        declaration = f"--{flag_name}" if default is False else f"--{flag_name}/--no-{flag_name}"
        return click.option(declaration, name, is_flag=True, default=None, help=help_text, hidden=hidden)
    if not field.is_required() and default not in (None, (), {}):
        help_text += f" Default: {','.join(map(str, default)) if isinstance(default, tuple) else default}."
    choices = [
        str(choice)
        for leaf_type in leaf_types
        if get_origin(leaf_type) is Literal
        for choice in get_args(leaf_type)
    ]
    metavar = "|".join(choices) or {int: "N", float: "X"}.get(leaf_types[0], "TEXT")
    option = build_list_flag if get_origin(field.annotation) in (tuple, dict) else click.option
    return option(f"--{flag_name}", name, metavar=metavar, help=help_text, hidden=hidden)


def _iter_leaf_types(annotation: Any) -> Iterator[Any]:
    """Yield the scalar types and literals inside a union, container or annotated type."""
    if get_origin(annotation) in (None, Literal):
        yield annotation
    else:
        for inner in get_args(annotation):
            yield from _iter_leaf_types(inner)
