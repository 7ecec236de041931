"""Find the table among titles, header rows, units, comments, empty rows and footers."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.cell_types import CellType, classify_cells, find_dominant_type
from swarmcast_storage.reading.cells import (
    Bools,
    Cells,
    Ints,
    NoRowsError,
    deduplicate_names,
    match_cells,
    sample_indices,
)
from swarmcast_storage.reading.header_rows import find_header, find_key_column
from swarmcast_storage.reading.preamble import find_declared_timezone

MIN_FILL_RATIO = 0.02  # a column with fewer non-blank cells is unused
COMMENT = r"(?s)(# |#$|##|//|\\\\|```).*"
_TOTALS = re.compile(
    r"(grand )?totals?\b|sum(me)?\b|average|mean\b|gesamt|合计|总计|合計|平均", re.IGNORECASE
)


def find_table(cells: Cells) -> Cells:
    """Name the columns and keep the data rows. Other rows below the header get a note or a problem."""
    validity_masks = [column.is_valid() for column in cells.table.columns]
    if not validity_masks or not len(cells := cells.filter_rows(np.asarray(reduce(pc.or_, validity_masks)))):
        raise NoRowsError("the file is empty")
    head_types = classify_rows(cells, np.arange(_get_margin_row_count(cells)))
    body_types = _infer_body_types(
        np.vstack(
            [head_types, classify_rows(cells, sample_indices(len(cells), _get_margin_row_count(cells)))]
        )
    )
    start = _find_first_data_row(head_types, body_types)
    leading_rows = [
        [cell or "" for cell in row] for row in zip(*cells.table[:start].to_pydict().values(), strict=True)
    ]
    header, names = find_header(leading_rows, head_types[:start], body_types, cells.lines)
    is_data = np.arange(len(cells)) >= start
    if header is not None:  # a first row with a mistyped date is not part of the header
        is_data[header + 1 : start] = (head_types[header + 1 : start] == CellType.NUMBER).any(axis=1)
    cells = replace(
        cells,
        table=cells.table.rename_columns(deduplicate_names(names)),
        has_header=header is not None,
        declared_timezone=find_declared_timezone(leading_rows[:header]),
    )
    cells = cells.filter_rows(is_data & ~_find_non_data_rows(cells, is_data, body_types))
    return _drop_empty_columns(cells, names)


def _get_margin_row_count(cells: Cells) -> int:
    """Return how many rows at each end are searched for titles and footers."""
    return min(len(cells), 300 if cells.table.num_columns < 500 else 30)


def classify_rows(cells: Cells, rows: Ints) -> Ints:
    """Return the cell types of `rows`, with shape (rows, columns)."""
    columns = [chunk for column in cells.table.take(rows).columns for chunk in column.chunks]
    return classify_cells(pa.concat_arrays(columns)).reshape(-1, len(rows)).T


def _infer_body_types(cell_types: Ints) -> Ints:
    """Return each column's type in the rows that have values. Unused columns are `BLANK`."""
    filled_counts = (cell_types != CellType.BLANK).sum(axis=1)
    has_value = np.isin(cell_types, (CellType.NUMBER, CellType.DATE)).any(axis=1)
    if not has_value.any():
        is_blank = cell_types[filled_counts.argmax()] == CellType.BLANK
        return np.asarray(np.where(is_blank, CellType.BLANK, CellType.NUMBER))
    rows = cell_types[
        has_value & (filled_counts >= min(2, np.quantile(filled_counts[has_value], 0.9, method="higher")))
    ]
    has_date = (rows == CellType.DATE).any(axis=1)
    if has_date.mean() >= 0.5 or (has_date[-1] and len(rows) < 40):
        rows = rows[has_date]
    fill_ratios = (rows != CellType.BLANK).mean(axis=0)
    # The first quarter of the rows may be titles.
    column_types = np.array([find_dominant_type(column[len(column) // 4 :]) for column in rows.T])
    # With merged cells, only each day's first row has the date.
    is_merged = (rows[0] == CellType.DATE) & (fill_ratios < 0.5) & (CellType.DATE not in column_types)
    column_types = np.where(fill_ratios > MIN_FILL_RATIO, column_types, CellType.BLANK)
    return np.where(is_merged, CellType.DATE, column_types)


def _find_first_data_row(head_types: Ints, body_types: Ints) -> int:
    key_column = find_key_column(body_types)
    is_typed = np.isin(body_types, (CellType.NUMBER, CellType.DATE, CellType.CLOCK))
    match_counts = ((head_types == body_types) & is_typed).sum(axis=1)
    mismatch_counts = ((head_types != body_types) & (head_types > CellType.MISSING) & is_typed).sum(axis=1)
    has_key = head_types[:, key_column] == body_types[key_column]
    if body_types[key_column] == CellType.NUMBER:
        has_key |= (head_types[:, key_column] <= CellType.MISSING) & (mismatch_counts == 0)
    filled_counts = (head_types != CellType.BLANK).sum(axis=1)
    has_number = ((head_types == body_types) & (body_types == CellType.NUMBER)).any(axis=1)
    is_data = (
        has_key
        & has_number
        & (match_counts > mismatch_counts)
        & (filled_counts >= min(2, int(np.count_nonzero(body_types))))
    )
    is_data[: _count_metadata_rows(head_types, is_data)] = False
    start = int(
        np.argmax(
            is_data if is_data.any() else np.append(head_types[:, key_column] == body_types[key_column], True)
        )
    )
    while start and head_types[start - 1, key_column] == CellType.DATE == body_types[key_column]:
        start -= 1  # leading rows without values
    return start


def _count_metadata_rows(head_types: Ints, is_data: Bools) -> int:
    """Return how many rows belong to a leading one-row table that a header of another width follows."""
    first_row = int(is_data.argmax())
    if not is_data[first_row + 2 :].any():
        return 0
    width, next_width = np.count_nonzero(head_types[first_row : first_row + 2], axis=1)
    is_header_next = np.sum(head_types[first_row + 1] == CellType.TEXT) == next_width >= 2
    return first_row + 1 if is_header_next and width != next_width else 0


def _find_non_data_rows(cells: Cells, is_data: Bools, body_types: Ints) -> Bools:
    """Return a mask of comments, repeated headers, and trailing text or totals."""
    key_column = find_key_column(body_types)
    first_column, key = cells.table.column(0), cells.names[key_column]
    skipped = np.array(pc.fill_null(pc.equal(cells[key], key), False))
    skipped |= match_cells(first_column, COMMENT)
    rows = np.arange(len(cells) - _get_margin_row_count(cells), len(cells))
    for row, cell_types in zip(rows[::-1].tolist(), classify_rows(cells, rows)[::-1], strict=True):
        label = first_column[row].as_py() or ""
        lacks_values = not (
            (cell_types == body_types) & (body_types != CellType.TEXT) & (body_types != CellType.BLANK)
        ).any()
        lacks_date = body_types[key_column] == CellType.DATE and cell_types[key_column] != CellType.DATE
        is_text = CellType.TEXT in cell_types or (
            label and np.count_nonzero(cell_types) == 1 < np.count_nonzero(body_types)
        )
        is_total = _TOTALS.match(label) and (lacks_date or CellType.DATE not in body_types)
        if not (is_total or (is_text and not label[:1].isdigit() and (lacks_values or lacks_date))):
            break
        skipped[row] = True
    if skipped_rows := np.flatnonzero(skipped & is_data).tolist():
        remainder_text = f", and {len(skipped_rows) - 1:,} more" * (len(skipped_rows) > 1)
        example = cells.quote_cells(skipped_rows[0], cells.names[:3])
        cells.notes.append(f"{cells.format_location(skipped_rows[0])} is not data: {example}{remainder_text}")
    return skipped


def _drop_empty_columns(cells: Cells, names: list[str]) -> Cells:
    """Drop unnamed empty columns. In delimited text, report rows with numbers beyond the last header."""
    if cells.has_header and cells.separator:
        last = max(index for index, name in enumerate(names) if name or not index)
        shifted = np.zeros(len(cells), bool)
        for column in cells.table.columns[last + 1 :]:
            shifted |= match_cells(column, r".*\d.*")
        if shifted.sum() > max(1, len(cells) / 10):
            raise DataError(
                f"{cells.format_location(int(shifted.argmax()))} and others have more cells than the "
                "header has names; name every column, and quote numbers that contain the separator"
            )
        cells.report_rows(np.flatnonzero(shifted), cells.names, "{} has more cells than the header has names")
        cells = cells.filter_rows(~shifted)
    columns = zip(names, cells.table.columns, strict=True)
    kept = [index for index, (name, column) in enumerate(columns) if name or column.null_count < len(cells)]
    return replace(cells, table=cells.table.select(kept))
