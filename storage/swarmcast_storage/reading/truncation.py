"""Detect a last row that ends within a number, as in an interrupted download or a file being written."""

import csv
import re

import numpy as np

from swarmcast_storage.reading.cells import Cells

TAIL_BYTES = 2**16
REFERENCE_ROW_COUNT = 24
MIN_REFERENCE_ROW_COUNT = 5
MIN_MAGNITUDE_RATIO = 5  # each lost digit divides a number by 10


def is_last_row_truncated(tail: bytes, separator: str) -> bool:
    """Return whether the last line of `tail` ends in a number that has probably lost digits.

    Two of three signs must hold: no line terminator, fewer cells than each preceding row, and an integer
    that is far smaller than each preceding value in its column.
    """
    lines = tail.decode(errors="replace").splitlines()[1:][-REFERENCE_ROW_COUNT - 1 :]
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines if line]
    if len(rows) <= MIN_REFERENCE_ROW_COUNT or not re.fullmatch(r"-?\d[\d.,]*", rows[-1][-1]):
        return False
    *reference_rows, last_row = rows
    is_unterminated = not tail.endswith((b"\n", b"\r"))
    is_short = all(len(row) > len(last_row) for row in reference_rows)
    reference_cells = [row[len(last_row) - 1] for row in reference_rows if len(row) >= len(last_row)]
    return is_unterminated + is_short + _is_far_smaller(last_row[-1], reference_cells) >= 2


def _is_far_smaller(cell: str, reference_cells: list[str]) -> bool:
    integer_matches = [re.match(r"-?(\d+)", text) for text in reference_cells]
    magnitudes = [float(match[1]) for match in integer_matches if match]
    if len(magnitudes) < MIN_REFERENCE_ROW_COUNT or not re.fullmatch(r"-?[1-9]\d*", cell):
        return False
    return MIN_MAGNITUDE_RATIO * abs(float(cell)) < min(magnitudes)


def drop_truncated_row(cells: Cells, text: bytes) -> Cells:
    """Report and drop the last row of `cells` if it is the last line of `text` and is truncated."""
    if not len(cells) or not is_last_row_truncated(text[-TAIL_BYTES:], cells.separator or ","):
        return cells
    is_last_line = cells.lines == len(text.rstrip().splitlines())
    cells.report_rows(np.flatnonzero(is_last_line), cells.names, "the last row, {}, is truncated")
    return cells.filter_rows(~is_last_line)
