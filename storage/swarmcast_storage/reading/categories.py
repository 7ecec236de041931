"""Select the columns that hold categories, and convert their cells to codes."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.category_codes import BLANK_CODE, encode_category
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.cell_types import CellType, classify_cells, find_dominant_type
from swarmcast_storage.reading.cells import Cells, Floats, encode_distinct, normalize_words


def select_categorical_names(
    names: Iterable[str], get_cells: Callable[[str], pa.ChunkedArray], options: ReadOptions
) -> list[str]:
    """Return those of `names` that `options.categorical` lists, or that are covariates and hold text."""
    declared_names, covariate_names = (
        set(map(normalize_words, group)) for group in (options.categorical, options.covariate_names)
    )
    return [
        name
        for name in names
        if normalize_words(name) in declared_names
        or (normalize_words(name) in covariate_names and _contains_text(get_cells(name)))
    ]


def parse_category_column(column: pa.ChunkedArray) -> Floats:
    """Return each cell's code. A marker of a missing value, such as `none` or `-`, is the same as a blank."""
    distinct_cells, indices = encode_distinct(column)
    text = distinct_cells.cast(pa.string())
    codes = np.array([encode_category(cell or "") for cell in text.to_pylist()])
    return np.where(classify_cells(text) <= CellType.MISSING, BLANK_CODE, codes)[indices]


def extract_category_rows(
    cells: Cells, variable_column: str, value_column: str, options: ReadOptions
) -> tuple[Cells, Floats, list[str]]:
    """Split the categorical variables from a long table.

    Returns `cells` without their values, each row's code or NaN, and their names.
    """
    labels, values = cells[variable_column].cast(pa.string()), cells[value_column]
    names = select_categorical_names(
        filter(None, pc.unique(labels).to_pylist()),
        lambda name: values.filter(pc.equal(labels, name)),
        options,
    )
    codes = np.full(len(cells), np.nan)
    if not names:
        return cells, codes, names
    is_category = pc.is_in(labels, pa.array(names))
    codes[np.asarray(is_category)] = parse_category_column(values.filter(is_category))
    numbers = pc.if_else(is_category, None, values)
    table = cells.table.set_column(cells.names.index(value_column), value_column, numbers)
    return replace(cells, table=table), codes, names


def _contains_text(column: pa.ChunkedArray) -> bool:
    """Classify every distinct cell, because a sample may miss the few rows that name an event."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return False
    return find_dominant_type(classify_cells(encode_distinct(column)[0].cast(pa.string()))) == CellType.TEXT
