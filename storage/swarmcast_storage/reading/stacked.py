"""Split delimited text that holds several time series tables, one below another."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from swarmcast_storage.reading.cell_types import CellType
from swarmcast_storage.reading.cells import Cells, Ints, match_cells
from swarmcast_storage.reading.layout import COMMENT, classify_rows, find_table

MAX_HEADER_COUNT = 1000
CONTEXT_ROW_COUNT = 5  # rows on each side of a header that are searched for data


def find_tables(cells: Cells) -> list[Cells]:
    """Return each table in `cells`. A time zone declared above the first table applies to all."""
    bounds = [0, *_find_table_starts(cells), len(cells)]
    tables = [
        find_table(
            replace(cells, table=cells.table[start:stop], lines=cells.lines[start:stop], notes=[], issues=[])
        )
        for start, stop in pairwise(bounds)
    ]
    default_timezone = tables[0].declared_timezone
    return [replace(table, declared_timezone=table.declared_timezone or default_timezone) for table in tables]


def _find_table_starts(cells: Cells) -> list[int]:
    """Return the index of each new header that has dated rows above and below it.

    The header must follow an empty row or start like an earlier header, so that one corrupt row is not
    taken for a header.
    """
    starts: list[int] = []
    headers: set[tuple[str | None, ...]] = set()
    for row in _find_text_rows(cells)[:MAX_HEADER_COUNT].tolist():
        header = tuple(column[row].as_py() for column in cells.table.columns)
        if header in headers:
            continue
        first_row = max(row - CONTEXT_ROW_COUNT, *starts[-1:], 0)
        cell_types = classify_rows(cells, np.arange(first_row, min(len(cells), row + CONTEXT_ROW_COUNT)))
        is_data = (cell_types == CellType.DATE).any(axis=1) & (cell_types == CellType.NUMBER).any(axis=1)
        offset = row - first_row
        is_separated = (cell_types[:offset] == CellType.BLANK).all(axis=1).any()
        is_header = is_separated or any(header[0] == earlier[0] for earlier in headers)
        if is_header and is_data[:offset].sum() >= 2 and is_data[offset:].any():
            starts.append(row)
        headers.add(header)
    return starts


def _find_text_rows(cells: Cells) -> Ints:
    """Return the indices of rows that have several cells, none of which starts like a number or date."""
    rows = np.arange(len(cells))
    for column in reversed(cells.table.columns):  # values are usually last, and eliminate most rows at once
        is_number = pc.match_substring_regex(column.take(rows), r"^[-+]?\d")
        rows = rows[~np.asarray(pc.fill_null(is_number, False))]
    table = cells.table.take(rows)
    filled_counts = sum(np.asarray(pc.is_valid(column), np.int64) for column in table.columns)
    return np.asarray(rows[(filled_counts >= 2) & ~match_cells(table.column(0), COMMENT)])
