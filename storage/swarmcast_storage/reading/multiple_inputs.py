"""Read several files or frames as one table of observations."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.cells import format_names, has_column
from swarmcast_storage.reading.observations import ParsedInput, read_observations
from swarmcast_storage.sources.names import match_known_names


@dataclass(frozen=True)
class CombinedInputs:
    table: pa.Table  # in the order of the inputs, so a later input's value for the same time is a correction
    timezone: str | None
    warnings: list[str]


def read_inputs(sources: Sequence[Any], options: ReadOptions) -> CombinedInputs:
    """Read each of `sources`. An option that names columns applies to the inputs that have them."""
    if not sources:
        raise DataError("data is an empty list; give at least one file or frame")
    read_input = partial(read_observations, allow_missing_columns=len(sources) > 1)
    inputs = [read_input(source, options) for source in sources]
    # Times without a zone are local times of the first input that has one, preferably other than UTC.
    zones = sorted(filter(None, (each.timezone for each in inputs)), key=lambda zone: zone == "UTC")
    timezone = options.timezone or next(iter(zones), None)
    for index, (source, each) in enumerate(zip(sources, inputs, strict=True)):
        # With `wide`, a file of covariates still has a variable in each column.
        changes: dict[str, Any] = (
            {"wide": False} if len(inputs) > 1 and _is_wide_covariate_input(each) else {}
        )
        if timezone and not each.timezone:
            changes["timezone"] = timezone
        if changes:
            inputs[index] = read_input(source, options.model_copy(update=changes))
    _validate_column_options(inputs, options)
    if len(inputs) == 1:
        return CombinedInputs(inputs[0].table, inputs[0].timezone, inputs[0].format_warnings())
    variable_names: list[str] = []
    tables = [match_known_names(each.table, "variable", variable_names) for each in inputs]
    warnings = [
        f"{source if isinstance(source, str | os.PathLike) else f'frame {number}'}: {warning}"
        for number, (source, each) in enumerate(zip(sources, inputs, strict=True), 1)
        for warning in each.format_warnings()
    ]
    return CombinedInputs(pa.concat_tables(tables), timezone, warnings)


def _list_names(parsed: ParsedInput, option: str) -> list[str]:
    """Return what `option` may name: a column or, for `categorical`, a variable of a long table."""
    return (
        parsed.table["variable"].unique().to_pylist()
        if option == "categorical" and parsed.options.variable
        else list(parsed.roles)
    )


def _is_wide_covariate_input(parsed: ParsedInput) -> bool:
    options = parsed.options
    return options.wide and any(has_column(name, list(parsed.roles)) for name in options.covariate_names)


def _validate_column_options(inputs: list[ParsedInput], options: ReadOptions) -> None:
    """Raise `DataError` if an option names a column that no input has."""
    columns = list(dict.fromkeys(name for each in inputs for name in each.roles))
    for option, names in options.named_columns.items():
        for name in names:
            if not any(has_column(name, _list_names(each, option)) for each in inputs):
                raise DataError(f"{option}: no column is called {name!r}; there are {format_names(columns)}")
