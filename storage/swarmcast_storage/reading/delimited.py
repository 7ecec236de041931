"""Decode and split delimited text into cells, keeping titles, footers, ragged rows and line numbers."""

import csv
import io
import re
from collections import Counter
from itertools import filterfalse, islice, zip_longest

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import limits
from swarmcast_storage.reading.cell_types import CellType, classify_cells
from swarmcast_storage.reading.cells import Cells, Ints, NoRowsError, build_text_table, trim_text

UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
LEGACY_ENCODINGS = ["cp1252", "gb18030", "cp932"]
SEPARATORS = "\t;,|"
MAX_LINE_BYTES = 2**22
ENCODING_SAMPLE_LINE_COUNT = 10_000


def decode_text(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """Return `data` as UTF-8, and its original encoding unless that is a Unicode one."""
    words = _extract_non_ascii_words(data)
    detected = chardet.detect(
        words, include_encodings=UNICODE_ENCODINGS + LEGACY_ENCODINGS, max_bytes=len(words) + 1
    )["encoding"]
    name = (detected or encoding or "utf-8").lower()
    legacy = None if name in UNICODE_ENCODINGS else encoding or name
    try:
        return data.decode(legacy or name).encode(), legacy
    except UnicodeError:
        raise DataError(
            f"the content cannot be decoded as {legacy or name}; if it is text, give --encoding"
        ) from None


def _extract_non_ascii_words(data: bytes) -> bytes:
    """Return the input for chardet, whose language models are misled by a table's digits and repetition."""
    if data.isascii() or b"\0" in data:  # UTF-16 cannot be split on single bytes
        return data
    lines = islice(filterfalse(bytes.isascii, io.BytesIO(data)), ENCODING_SAMPLE_LINE_COUNT)
    words = re.split(rb"[\s,;]", b"".join(lines))
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def split_delimited(text: bytes) -> Cells:
    head = [line.decode(errors="ignore") for line in text[:MAX_LINE_BYTES].splitlines()[:300] if line.strip()]
    if not head:
        raise NoRowsError("the file is empty")
    if re.match(r"\s*(<[!?]|<html|<table|%PDF)|.*\0.\0", head[0], re.IGNORECASE):
        raise DataError("unsupported format (web page, XML, PDF or binary); save its table as CSV or xlsx")
    try:
        separator, column_count = _detect_dialect(head)
        if separator == " ":
            text = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", text)
        if f'{separator} "' in head[-1]:
            text = text.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        table, lines = _parse_rows(text, separator, column_count)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise DataError(
            f"the text cannot be split into cells; check for an unmatched quote mark ({error})"
        ) from None
    if b'"' in text:
        lines = lines + _count_preceding_line_breaks(table, separator)
    return Cells(
        pa.table(list(map(trim_text, table.columns)), table.column_names), lines, separator=separator
    )


def _detect_dialect(head: list[str]) -> tuple[str, int]:
    """Return the separator that yields most dates and numbers, and the most common cell count per row."""
    limits.check_limit(
        max(line.count(candidate) for line in head for candidate in SEPARATORS),
        limits.MAX_COLUMN_COUNT,
        "columns",
    )
    head = head[-max(3, 100_000 // max(map(len, head))) :]
    candidates = []
    for separator in [
        candidate for candidate in SEPARATORS + " " if any(candidate in line for line in head)
    ] + [";"]:
        rows = [
            next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)) for line in head
        ]
        cell_types = classify_cells(
            pa.array([cell.strip() for row in rows if len(row) > 1 for cell in row], pa.string())
        )
        value_count = np.isin(cell_types, (CellType.NUMBER, CellType.DATE, CellType.CLOCK)).sum()
        column_count = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        # Spaces also occur within cells, so they are the separator of last resort.
        rank = (column_count > 1, value_count > 0, separator != " ", value_count)
        candidates.append((rank if column_count > 1 or separator != " " else (), separator, column_count))
    return max(candidates, key=lambda entry: entry[0])[1:]


def _parse_rows(text: bytes, separator: str, column_count: int) -> tuple[pa.Table, Ints]:
    """Return the cells and line numbers. Arrow parses rows of `column_count` cells, and `csv` the others."""
    ragged_rows: dict[int, list[str]] = {}

    def collect_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows[row.number] = [row.text]
        return "skip"

    names = list(map(str, range(column_count)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text if text.endswith(b"\n") else text + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    lines = np.arange(1, len(table) + len(ragged_rows) + 1)
    if ragged_rows:
        rows = [
            next(csv.reader(row, delimiter=separator, skipinitialspace=True)) for row in ragged_rows.values()
        ]
        limits.check_shape(len(lines), max(map(len, rows)))
        table = pa.concat_tables([table, build_text_table(zip_longest(*rows))], promote_options="default")
        ragged_lines = np.array(list(ragged_rows))
        table = table.take(
            np.argsort(np.append(np.delete(lines, ragged_lines - 1), ragged_lines), kind="stable")
        )
    return table, lines


def _count_preceding_line_breaks(table: pa.Table, separator: str) -> Ints:
    """Return, for each row, the number of line breaks within quoted cells above it."""
    breaks = np.zeros(len(table), np.int64)
    for column in table.columns:
        counts = np.asarray(pc.fill_null(pc.count_substring(column, "\n"), 0))
        breaks += counts
        for row in np.flatnonzero(counts).tolist():
            if re.search(
                rf"\n(\d.*{re.escape(separator)}|.*{re.escape(separator)} ?-?\d)", column[row].as_py()
            ):
                raise DataError(f"a quote mark on line {row + 1 + breaks[:row].sum()} is not closed")
    return np.cumsum(breaks) - breaks
