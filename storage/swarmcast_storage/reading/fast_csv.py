"""Fast path for large, regular CSV files: infer the layout from the head, and parse the rest with Arrow."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import header_patterns
from swarmcast_storage.reading.cell_types import CellType, classify_cells
from swarmcast_storage.reading.cells import Cells, match_cells, sample_cells, trim_text
from swarmcast_storage.reading.delimited import split_delimited
from swarmcast_storage.reading.entsoe import MARKET_DOCUMENT_START
from swarmcast_storage.reading.layout import COMMENT, find_table
from swarmcast_storage.reading.nem12 import NEM12_START
from swarmcast_storage.reading.records import JSON_START
from swarmcast_storage.reading.truncation import TAIL_BYTES, is_last_row_truncated

HEAD_BYTES = 2**16  # bytes
MIN_FILE_BYTES = 2**22
# Spreadsheet errors such as #N/A are left to the general path, which notes them.
NULL_VALUES = [text for text in pyarrow.csv.ConvertOptions().null_values if not text.startswith("#")]
LABEL_TYPE = pa.dictionary(pa.int32(), pa.string())


def read_regular_csv(file: pa.NativeFile, decimal: str | None) -> Cells | None:
    """Return the cells, or None unless `file` is UTF-8 and each line below the header is a regular row."""
    head = file.read_at(min(HEAD_BYTES, file.size()), 0).rpartition(b"\n")[0]
    if file.size() < MIN_FILE_BYTES or head.count(b"\n") < 30 or b"\0" in head or JSON_START.match(head):
        return None
    if NEM12_START.match(head) or MARKET_DOCUMENT_START.match(head):
        return None
    with suppress(DataError, UnicodeError, pa.ArrowInvalid):
        cells = find_table(split_delimited(head.decode("utf-8-sig").encode()))
        if not len(cells) or cells.notes or cells.issues or cells.separator == " ":
            return None
        tail_size = min(TAIL_BYTES, file.size())
        if is_last_row_truncated(file.read_at(tail_size, file.size() - tail_size), cells.separator or ","):
            return None
        uses_decimal_point = cells.separator == "," and decimal != "comma"
        types = {
            name: _infer_arrow_type(name, sample_cells(cells[name], 2000), uses_decimal_point)
            for name in cells.names
        }
        first_line = int(cells.lines[0])
        table = pyarrow.csv.read_csv(
            file.get_stream(0, file.size()),
            pyarrow.csv.ReadOptions(column_names=cells.names, skip_rows=first_line - 1),
            pyarrow.csv.ParseOptions(delimiter=cells.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=NULL_VALUES),
        ).unify_dictionaries()
        labels = [column.chunk(0).dictionary for column in table.columns if column.type == LABEL_TYPE]
        texts = [trim_text(column) if column.type == pa.string() else column for column in table.columns]
        if all(column.type == pa.string() and column.null_count for column in texts):
            return None  # an empty row may separate two tables
        if not any(match_cells(dictionary, rf"{COMMENT}|.*\n.*").any() for dictionary in labels):
            lines = pd.RangeIndex(first_line, first_line + len(table))  # takes no memory
            return replace(cells, table=pa.table(texts, cells.names), lines=lines)
    return None


def _infer_arrow_type(name: str, text: pa.Array, uses_decimal_point: bool) -> pa.DataType:
    """Return a non-string type only where Arrow parses `text` exactly as the general path would."""

    def matches_all(pattern: str) -> bool:
        return bool(len(text) and match_cells(text, pattern).all())

    for suffix, zone in (("", None), ("Z", "UTC")):
        if matches_all(rf"\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?){'' if zone else '?'}{suffix}"):
            return pa.timestamp("s", zone)
    if len(text) and np.all(classify_cells(text) == CellType.TEXT):
        return LABEL_TYPE
    is_identifier = header_patterns.SERIES(name) or header_patterns.IDENTIFIER(name)
    if (
        uses_decimal_point
        and not is_identifier
        and matches_all(r"-?(0|[1-9]\d{0,8})(\.\d+)?(e[-+]?\d+)?|nan?|n/a|null")
    ):
        return pa.float64()
    return pa.string()
