"""Infer the role of each non-time column: series, variable, issue time, value or category."""

from dataclasses import dataclass

import numpy as np

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.categories import select_categorical_names
from swarmcast_storage.reading.cell_types import CellType
from swarmcast_storage.reading.cells import (
    Cells,
    Floats,
    encode_distinct,
    find_column,
    format_names,
    is_mostly_matching,
    sample_cells,
)
from swarmcast_storage.reading.labels import is_metadata_column, select_series_columns
from swarmcast_storage.reading.times import RowTimes


@dataclass(frozen=True)
class ColumnRoles:
    series: list[str]
    variable: list[str]  # at most one column, like `issued`
    issued: list[str]
    values: list[str]
    categories: list[str]


def compute_row_time_keys(times: RowTimes) -> Floats:
    """Return a key for each row that is equal for rows with the same time."""
    seconds = times.timestamps.seconds + times.periods.starts if times.periods else times.timestamps.seconds
    return seconds[:: times.timestamps_per_row]


def infer_column_roles(
    cells: Cells, cell_types: dict[str, CellType], times: RowTimes, options: ReadOptions
) -> ColumnRoles:
    series, variable, issued = (
        [find_column(name, cells.names) for name in names if name]
        for names in (options.series, [options.variable], [options.issued])
    )
    assigned = {*times.columns, *times.period_columns, times.zone_column, *series, *variable, *issued}
    unassigned = {name: cell_type for name, cell_type in cell_types.items() if name not in assigned}
    categories = (
        [] if times.period_columns else select_categorical_names(unassigned, cells.__getitem__, options)
    )
    unassigned = {name: cell_type for name, cell_type in unassigned.items() if name not in categories}

    def select_columns(expected_type: CellType) -> list[str]:
        return [
            name
            for name, cell_type in unassigned.items()
            if cell_type == expected_type and name not in series
        ]

    issued = issued or header_patterns.ISSUED.select_matching(select_columns(CellType.DATE))[:1]
    variable = variable or header_patterns.VARIABLE.select_matching(select_columns(CellType.TEXT))[:1]
    if not series and not options.wide:
        keys = [
            compute_row_time_keys(times),
            *(encode_distinct(cells[name])[1].astype(np.float64) for name in variable + issued),
        ]
        usable = {name: cell_type for name, cell_type in unassigned.items() if name not in variable}
        has_spare_column = times.period_columns or len(usable) + len(categories) > 1
        series = select_series_columns(cells, usable, keys) if has_spare_column else []
    values = list(times.period_columns) or [
        name for name in select_columns(CellType.NUMBER) if not is_metadata_column(cells, name)
    ]
    if not (values := values or select_columns(CellType.NUMBER)) and not categories:
        raise DataError(f"no column holds numbers besides the time; there are {format_names(cells.names)}")
    for name in select_columns(CellType.TEXT):
        if name not in variable and is_mostly_matching(cells[name], r"-?\d[\d.,]*\D{0,6}"):
            example = sample_cells(cells[name])[0].as_py()
            cells.notes.append(f"column {name!r} is ignored: cells such as {example!r} are not numbers")
    return ColumnRoles(series, variable, issued, values, categories)


def describe_column_roles(
    cells: Cells, times: RowTimes, roles: ColumnRoles, empty_columns: set[str]
) -> dict[str, str]:
    """Return each column's role, in file order."""
    groups = {
        "period of the day" if times.period_columns else "value": roles.values,
        "empty": empty_columns,
        "category": roles.categories,
        "time": times.columns,
        "zone or summer-time flag": [times.zone_column],
        "series": roles.series,
        "variable": roles.variable,
        "issue time": roles.issued,
    }
    role_by_column = {name: role for role, names in groups.items() for name in names}
    return {name: role_by_column.get(name, "ignored") for name in cells.names}
