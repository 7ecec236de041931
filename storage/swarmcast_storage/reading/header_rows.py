"""Select the header among the rows above the data, and derive the column names."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from swarmcast_storage.reading.cell_types import UNIT, CellType
from swarmcast_storage.reading.cells import Ints

MAX_HEADER_ROW_COUNT = 8
_UNITS = re.compile(
    rf"{UNIT}|[\[(].*[\])]|-|units?:?|einheit|单位|単位|utc|local|[ymdhs:/. -]{{5,}}", re.IGNORECASE
)


def find_key_column(body_types: Ints) -> int:
    """Return the index of the column that identifies data rows: the first of dates, or else of numbers."""
    return int(np.argmax(body_types == (CellType.DATE if CellType.DATE in body_types else CellType.NUMBER)))


def find_header(
    leading_rows: list[list[str]], cell_types: Ints, body_types: Ints, lines: Ints
) -> tuple[int | None, list[str]]:
    """Return the header's index in `leading_rows`, or None if there is no header, and the column names.

    The header is the row with most distinct names, other than units and subheaders. Ties go to the lowest.
    """
    candidates = _find_candidate_rows(cell_types, body_types, lines)
    if not candidates:
        return None, [""] * len(body_types)
    used_columns = np.flatnonzero(body_types)

    def rank_row(row: int) -> tuple[bool, int, bool, int]:
        names = {leading_rows[row][column] for column in used_columns} - {""}
        has_text = CellType.TEXT in cell_types[row, used_columns]
        return not _is_auxiliary_row(leading_rows, row, candidates, body_types), len(names), has_text, row

    last_row = candidates[-1]
    adjacent_rows = [row for row in candidates if lines[last_row] - lines[row] == last_row - row]
    header = max(
        adjacent_rows if any(rank_row(row)[0] for row in adjacent_rows) else candidates, key=rank_row
    )
    sparse_rows = [row for row in range(last_row + 1, len(leading_rows)) if not leading_rows[row][0]]
    other_rows = [
        (leading_rows[row], row < header)
        for row in adjacent_rows + sparse_rows
        if row != header
        and CellType.NUMBER not in cell_types[row]
        and (row > header or any(leading_rows[row][1:]))
    ]
    return header, _complete_column_names(leading_rows[header], other_rows, body_types)


def _find_candidate_rows(cell_types: Ints, body_types: Ints, lines: Ints) -> list[int]:
    """Return the lowest row that names most columns or all numeric ones, with the rows just above it."""
    used_columns = np.flatnonzero(body_types)
    rows: list[int] = []
    for row in reversed(range(len(cell_types))):
        if len(rows) > 1 and (lines[rows[0]] - lines[row] > 1 or len(rows) == MAX_HEADER_ROW_COUNT):
            break
        is_named = cell_types[row] != CellType.BLANK
        names_most_columns = 2 * is_named[used_columns].sum() > len(used_columns)
        if rows or names_most_columns or is_named[body_types == CellType.NUMBER].all():
            rows.insert(0, row)
    return rows


def _is_auxiliary_row(rows: list[list[str]], row: int, candidates: list[int], body_types: Ints) -> bool:
    """Return whether `row` holds units, or qualifies some of the columns that a row above it names."""
    cells, used_columns, key_column = rows[row], np.flatnonzero(body_types), find_key_column(body_types)
    key = cells[key_column]
    if all(_UNITS.fullmatch(cells[column]) for column in used_columns if cells[column]):
        return True
    if key:
        return key.lower().startswith("unit") or (row > 0 and key == rows[row - 1][key_column])
    is_partial = not all(cells[column] for column in np.flatnonzero(body_types == CellType.NUMBER))
    upper_rows = [rows[index] for index in candidates if index < row]
    return is_partial and any(all(upper[column] for column in used_columns) for upper in upper_rows)


def _complete_column_names(
    names: list[str], other_rows: list[tuple[list[str], bool]], body_types: Ints
) -> list[str]:
    """Complete blank and duplicate `names` from other header rows. A name above may span columns."""
    names = [re.sub(r"^#+ +|^#(?=[^\W\d])", "", names[0]), *names[1:]]
    for other_row, is_above_header in reversed(other_rows):
        groups = (
            pd.Series(other_row).replace("", None).ffill().fillna("").tolist()
            if is_above_header
            else other_row
        )
        duplicate_names = {name for name, count in Counter(names).items() if count > 1}
        for column, name in enumerate(names):
            if not name and body_types[column]:
                names[column] = other_row[column]
            elif name and (name in duplicate_names or other_row[column].upper() == "UTC"):
                names[column] = f"{groups[column]} {name}".strip()
    return names
