"""Read a file or frame as observations: `series, variable, time, value, available_at`."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.assembly import OBSERVATION_SCHEMA, ObservationBuilder
from swarmcast_storage.reading.categories import extract_category_rows, parse_category_column
from swarmcast_storage.reading.cell_types import classify_columns
from swarmcast_storage.reading.cells import Cells, Diagnostics, NoRowsError, has_column
from swarmcast_storage.reading.files import load_cells, prefix_errors
from swarmcast_storage.reading.numbers import parse_number_columns
from swarmcast_storage.reading.roles import ColumnRoles, describe_column_roles, infer_column_roles
from swarmcast_storage.reading.timeline import build_timeline
from swarmcast_storage.reading.times import RowTimes, parse_row_times
from swarmcast_storage.zones import parse_timezone


@dataclass(frozen=True)
class ParsedInput(Diagnostics):
    """Parsed observations. Passing `options` parses a later file of the same layout identically."""

    table: pa.Table
    options: ReadOptions
    roles: dict[str, str]
    duplicate_count: int  # count of dropped duplicate values

    @property
    def timezone(self) -> str | None:
        """The zone's name, or None for naive times, which `table` stores as UTC."""
        return self.options.timezone

    def to_frame(self) -> pd.DataFrame:
        """Return the observations in local time, with `available_at` only if the file has issue times."""
        frame = (self.table if self.options.issued else self.table.drop_columns("available_at")).to_pandas()
        for name in frame.select_dtypes("datetimetz"):
            frame[name] = frame[name].dt.tz_convert(parse_timezone(self.timezone) if self.timezone else None)
        return frame


def read_observations(
    source: Any, options: ReadOptions | None = None, *, allow_missing_columns: bool = False
) -> ParsedInput:
    """Read a path, `NamedBytes`, or a pandas, Polars or Arrow frame.

    With `allow_missing_columns`, an option that names a column which `source` lacks is inferred instead.
    """
    options = options or ReadOptions()
    with prefix_errors(source):
        cells = load_cells(source, options, join_sheets=True)
        if not len(cells):
            raise _build_no_values_error(cells)
        if allow_missing_columns:
            options = _reset_missing_column_options(options, cells)
        cell_types = dict(zip(cells.names, classify_columns(cells.table.columns), strict=True))
        times = parse_row_times(cells, cell_types, options)
        return _build_parsed_input(
            cells, times, infer_column_roles(cells, cell_types, times, options), options
        )


def _reset_missing_column_options(options: ReadOptions, cells: Cells) -> ReadOptions:
    defaults = {
        option: ReadOptions.model_fields[option].default
        for option, names in options.named_columns.items()
        if option != "categorical" and not all(has_column(name, cells.names) for name in names)
    }
    return options.model_copy(update=defaults)


def _build_no_values_error(cells: Cells) -> DataError:
    return (
        DataError(f"no value can be read; {cells.issues[0]}")
        if cells.issues
        else NoRowsError("the input has no values")
    )


def _build_parsed_input(
    cells: Cells, times: RowTimes, roles: ColumnRoles, options: ReadOptions
) -> ParsedInput:
    category_names: list[str] = []
    if roles.variable and len(roles.values) == 1 and (options.categorical or options.covariate_names):
        cells, codes, category_names = extract_category_rows(
            cells, roles.variable[0], roles.values[0], options
        )
    columns, decimal = parse_number_columns(cells, roles.values, options.decimal)
    if category_names:
        columns = {name: np.where(np.isnan(codes), values, codes) for name, values in columns.items()}
    role_descriptions = describe_column_roles(
        cells, times, roles, {name for name in columns if np.isnan(columns[name]).all()}
    )
    if times.period_columns:
        columns = {"value": np.column_stack(list(columns.values())).ravel()}
    columns |= {name: parse_category_column(cells[name]) for name in roles.categories}
    builder = ObservationBuilder(cells, times, roles)
    has_value = builder.drop_unlabeled_rows(reduce(np.logical_or, map(np.isfinite, columns.values())))
    if not has_value.any():
        raise _build_no_values_error(cells)
    timeline = build_timeline(cells, times, builder.groups, has_value, options)
    inferred_options = {
        "time": tuple(times.columns),
        "series": tuple(roles.series),
        "variable": next(iter(roles.variable), None),
        "issued": next(iter(roles.issued), None),
        "categorical": tuple(dict.fromkeys([*options.categorical, *roles.categories, *category_names])),
        "decimal": decimal,
        "encoding": options.encoding or cells.encoding,
    }
    options = options.model_copy(update=inferred_options | timeline.inferred_options)
    table = pa.Table.from_batches(builder.iter_batches(columns, timeline.utc, options), OBSERVATION_SCHEMA)
    if not len(table):
        raise _build_no_values_error(cells)
    problems = sorted(cells.issues, key=lambda problem: (problem.line_label, problem.line))
    return ParsedInput(
        table, options, role_descriptions, builder.duplicate_count, issues=problems, notes=cells.notes
    )
