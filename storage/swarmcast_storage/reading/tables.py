"""Read a file as a table, without parsing times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.cell_types import CellType, classify_columns
from swarmcast_storage.reading.cells import Diagnostics, Ints, NoRowsError
from swarmcast_storage.reading.files import load_cells, prefix_errors
from swarmcast_storage.reading.numbers import parse_number_columns


@dataclass(frozen=True)
class ParsedTable(Diagnostics):
    """Numeric columns are float64, with a problem for each NaN. `lines` has each row's line number."""

    frame: pd.DataFrame
    line_numbers: Ints


def read_table(source: Any, options: ReadOptions | None = None) -> ParsedTable:
    """Read a path, `NamedBytes` or a frame. Of the options, `sheet`, `decimal` and `encoding` apply."""
    options = options or ReadOptions()
    with prefix_errors(source):
        cells = load_cells(source, options, join_sheets=False)
        if not len(cells):
            raise NoRowsError("the input has no numeric rows")
        cell_types = zip(cells.names, classify_columns(cells.table.columns), strict=True)
        numbers, _ = parse_number_columns(
            cells, [name for name, cell_type in cell_types if cell_type == CellType.NUMBER], options.decimal
        )
        reported = {(problem.line, problem.column) for problem in cells.issues}
        for name, values in numbers.items():
            rows = [
                row for row in np.flatnonzero(np.isnan(values)) if (cells.lines[row], name) not in reported
            ]
            cells.report_rows(np.array(rows, np.int64), (), "the value is missing", name)
    frame = pd.DataFrame(
        {name: numbers[name] if name in numbers else cells[name].to_pandas() for name in cells.names}
    )
    problems = sorted(cells.issues, key=lambda problem: problem.line)
    return ParsedTable(frame, np.asarray(cells.lines), issues=problems, notes=cells.notes)
