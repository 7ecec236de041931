"""Select the columns that identify each row's series and variable, and parse their labels."""

import unicodedata
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.cell_types import CellType
from swarmcast_storage.reading.cells import (
    Cells,
    Floats,
    Ints,
    encode_distinct,
    match_cells,
    normalize_name,
    normalize_words,
    sample_cells,
)
from swarmcast_storage.reading.numbers import parse_unformatted_numbers

MIN_IDENTIFIER = 1e9
MAX_QUANTITY = 1e14


class RowLabels(NamedTuple):
    """Sorted label names, and each row's index into them, or -1 if it has no label."""

    names: list[str]
    codes: Ints


def select_series_columns(cells: Cells, cell_types: dict[str, CellType], keys: list[Floats]) -> list[str]:
    """Return the column with a series header, and any others needed to make rows with equal `keys` unique."""
    texts = [name for name, cell_type in cell_types.items() if cell_type == CellType.TEXT]
    numbers = [name for name, cell_type in cell_types.items() if cell_type == CellType.NUMBER]
    codes = [
        name for name in (numbers if cells.has_header else numbers[:1]) if _may_be_identifier(cells, name)
    ]
    # North America and North Dakota are spelled like missing values.
    texts += [
        name
        for name in header_patterns.SERIES.select_matching(numbers)
        if match_cells(sample_cells(cells[name]), "n[acde]").any()
    ]
    named = header_patterns.SERIES.select_matching(texts + header_patterns.IDENTIFIER.select_matching(codes))
    selected = [
        name for name in named if normalize_words(name) != "id" or not _is_unique_column(cells, name)
    ][:1]
    candidates = [name for name in dict.fromkeys(named + texts + codes) if name not in selected]
    if not candidates:
        return selected
    rows = pd.DataFrame(
        dict(enumerate(keys)) | {name: encode_distinct(cells[name])[1] for name in selected + candidates}
    )
    rows = rows.dropna(subset=[0])
    key_columns = list(range(len(keys)))
    duplicate_count = rows.duplicated(key_columns + selected).sum()
    while candidates and duplicate_count > len(rows) / 5:  # fewer may be the repeated DST hour, or errors
        left = {name: rows.duplicated([*key_columns, *selected, name]).sum() for name in candidates}
        candidates = [
            name
            for name in candidates
            if left[name] < duplicate_count and not _is_unique_column(cells, name, 50)
        ]
        if candidates:
            selected.append(min(candidates, key=left.__getitem__))
            duplicate_count = left[selected[-1]]
    return selected


def _may_be_identifier(cells: Cells, name: str) -> bool:
    is_named = header_patterns.IDENTIFIER(name) or header_patterns.SERIES(name) or not cells.has_header
    return bool(
        is_named and match_cells(sample_cells(cells[name]), r"\d+").all()
    ) or _contains_long_identifiers(cells[name])


def _contains_long_identifiers(column: pa.ChunkedArray) -> bool:
    """Return whether `column` holds repeating integers of ten or more digits, such as meter numbers.

    Multiples of 1000 are quantities, such as a capacity in watts, unless they are too large to be one.
    """
    text = sample_cells(column)
    if not len(text) or not match_cells(text, r"\d{10,}|\d([.,]\d+)?e\+?\d\d?").all():
        return False
    numbers = np.array([float(cell.replace(",", ".")) for cell in text.to_pylist()])
    if not np.all((numbers >= MIN_IDENTIFIER) & (numbers % 1 == 0)):
        return False
    is_quantity = np.all(numbers % 1000 == 0) and numbers.max() < MAX_QUANTITY
    return not is_quantity and len(column.unique()) <= max(1, len(column) / 2)


def _is_unique_column(cells: Cells, name: str, min_row_count: int = 1) -> bool:
    return len(cells) > min_row_count and len(cells[name].unique()) == len(cells)


def is_metadata_column(cells: Cells, name: str) -> bool:
    """Return whether a numeric column holds identifiers, quality flags or row numbers."""
    if _contains_long_identifiers(cells[name]):
        return True
    if header_patterns.IDENTIFIER(name) or header_patterns.QUALITY_FLAG(name):
        return bool(match_cells(sample_cells(cells[name]), r"\d+").all())
    return header_patterns.ROW_NUMBER(name) and _is_increasing_sequence(
        parse_unformatted_numbers(cells[name])
    )


def _is_increasing_sequence(numbers: Floats) -> bool:
    return bool(np.all(numbers % 1 == 0) and np.sum(np.diff(numbers) <= 0) <= len(numbers) / 10)


def parse_labels(cells: Cells, columns: list[str], default: str, times: Floats) -> RowLabels:
    """Return each row's label, joining several `columns` with a slash."""
    if not columns:
        return RowLabels([default], np.broadcast_to(np.int64(0), len(cells)))
    return reduce(_combine_labels, (_parse_label_column(cells[column], times) for column in columns))


def _combine_labels(left: RowLabels, right: RowLabels) -> RowLabels:
    size, is_blank = len(right.names), (left.codes < 0) | (right.codes < 0)
    pairs, codes = np.unique(
        np.where(is_blank, 0, left.codes.astype(np.int64) * size + right.codes), return_inverse=True
    )
    names = [f"{left.names[pair // size]}/{right.names[pair % size]}" for pair in pairs]
    return RowLabels(names, np.where(is_blank, -1, codes))


def _parse_label_column(column: pa.ChunkedArray, times: Floats) -> RowLabels:
    text, codes = encode_distinct(column)
    spellings = [normalize_name(cell or "") for cell in text.cast(pa.string()).to_pylist()]
    if column.null_count > len(column) / 2:  # merged cells: only the first row has the label
        codes = codes[np.maximum.accumulate(np.where(column.is_null(), 0, np.arange(len(codes))))]
    spellings = _merge_spelling_variants(spellings, codes, times)
    names = sorted(set(spellings) - {""}) or [""]
    index = {name: number for number, name in enumerate(names) if name}
    numbers = np.array([index.get(name, -1) for name in spellings], np.min_scalar_type(-len(names)))
    return RowLabels(names, numbers[codes])


def _merge_spelling_variants(spellings: list[str], codes: Ints, times: Floats) -> list[str]:
    """Map variants such as `NORTH` and `north.` to the most frequent spelling, unless they share a time."""
    folded = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in spellings]
    if len(set(folded)) == len(set(spellings)):
        return spellings
    dominant_codes: dict[str, int] = {}
    for code in np.argsort(-np.bincount(codes, minlength=len(spellings)), kind="stable").tolist():
        first = dominant_codes.setdefault(folded[code], code)
        if first != code and not np.isin(times[codes == code], times[codes == first]).any():
            spellings[code] = spellings[first]
    return spellings
