"""Load a file, archive or frame as one table. The format is detected from the content."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import limits
from swarmcast_storage.reading.cells import PART_STRIDE, Cells, NoRowsError, find_column, format_names
from swarmcast_storage.reading.delimited import decode_text, split_delimited
from swarmcast_storage.reading.entsoe import MARKET_DOCUMENT_START, parse_market_document
from swarmcast_storage.reading.fast_csv import read_regular_csv
from swarmcast_storage.reading.nem12 import NEM12_START, parse_nem12
from swarmcast_storage.reading.records import JSON_START, convert_frame, parse_json, parse_parquet
from swarmcast_storage.reading.stacked import find_tables
from swarmcast_storage.reading.truncation import drop_truncated_row
from swarmcast_storage.reading.workbooks import XLS_SIGNATURE, XLSX_WORKBOOK_MEMBER, read_workbook_tables
from swarmcast_storage.zones import parse_timezone

TABLE_EXTENSIONS = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".ndjson", ".gz", ".zip"}
MAX_ARCHIVE_DEPTH = 2  # archives within archives


class NamedBytes(NamedTuple):
    """A file's content, and its name for error messages."""

    name: str
    data: bytes


@contextmanager
def prefix_errors(source: Any) -> Iterator[None]:
    """Prefix the message of any `DataError` with the name of `source`."""
    try:
        yield
    except DataError as error:
        name = source if isinstance(source, str | os.PathLike) else "the frame"
        raise type(error)(f"{source.name if isinstance(source, NamedBytes) else name}: {error}") from None


def load_cells(source: Any, options: ReadOptions, join_sheets: bool) -> Cells:
    if not isinstance(source, NamedBytes | str | os.PathLike):
        return convert_frame(source)
    try:
        file = (
            pa.BufferReader(source.data)
            if isinstance(source, NamedBytes)
            else pa.OSFile(str(Path(source).expanduser()))
        )
    except OSError as error:
        raise DataError(f"the file cannot be opened ({error})") from None
    limits.check_limit(file.size(), limits.MAX_FILE_BYTES, "bytes")
    return _FileLoader(options, join_sheets, file.size()).load_file(file, options.sheet)


class _FileLoader:
    """Loads one file. Its nested archives share one limit on decompressed bytes."""

    def __init__(self, options: ReadOptions, join_sheets: bool, size: int) -> None:
        self.options, self.join_sheets = options, join_sheets
        self.max_decompressed_bytes, self.decompressed_bytes = limits.compute_max_decompressed_bytes(size), 0

    def load_file(self, file: pa.NativeFile, sheet: str | None, depth: int = 0) -> Cells:
        limits.check_limit(depth, MAX_ARCHIVE_DEPTH, "levels of nested archives")
        try:
            cells = read_regular_csv(file, self.options.decimal)
            return cells or self._parse_bytes(file.read_at(file.size(), 0), sheet, depth)
        except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"the file is truncated, damaged or locked ({error})") from None

    def _parse_bytes(self, data: bytes, sheet: str | None, depth: int) -> Cells:
        if data.startswith(b"\x1f\x8b"):
            return self.load_file(pa.BufferReader(self._decompress_gzip(data)), sheet, depth + 1)
        if data.startswith(b"PK\x03\x04"):
            return self._read_zip(data, sheet, depth)
        if data.startswith(XLS_SIGNATURE):
            return self._select_parts(read_workbook_tables(data, sheet), "sheet {!r}, row")
        if data.startswith(b"PAR1"):
            return parse_parquet(data)
        text, encoding = decode_text(data, self.options.encoding)
        cells = self._parse_text(text, sheet)
        if encoding and not self.options.encoding:
            cells.notes.append(f"the text is read as {encoding}; if names look garbled, give --encoding")
        return replace(cells, encoding=encoding)

    def _parse_text(self, text: bytes, sheet: str | None) -> Cells:
        if JSON_START.match(text):
            return parse_json(text)
        if MARKET_DOCUMENT_START.match(text):
            return parse_market_document(text, parse_timezone(self.options.timezone or "CET"))
        if NEM12_START.match(text):
            return parse_nem12(split_delimited(text))
        tables = {
            f"table {number}": drop_truncated_row(cells, text)
            for number, cells in enumerate(find_tables(split_delimited(text)), 1)
        }
        if sheet and len(tables) > 1:
            return tables[find_column(sheet, list(tables), "table")]
        return self._select_parts(tables, "{}, line")

    def _count_decompressed_bytes(self, size: int) -> None:
        self.decompressed_bytes += size
        limits.check_limit(
            self.decompressed_bytes, self.max_decompressed_bytes, "decompressed bytes for a file of its size"
        )

    def _decompress_gzip(self, data: bytes) -> bytes:
        with gzip.open(io.BytesIO(data)) as file:  # gzip does not declare its size, so measure it
            while block := file.read(2**22):
                self._count_decompressed_bytes(len(block))
        return gzip.decompress(data)

    def _read_zip(self, data: bytes, sheet: str | None, depth: int) -> Cells:
        archive = zipfile.ZipFile(io.BytesIO(data))
        self._count_decompressed_bytes(sum(member.file_size for member in archive.infolist()))
        if XLSX_WORKBOOK_MEMBER in archive.namelist():
            return self._select_parts(read_workbook_tables(data, sheet), "sheet {!r}, row")
        paths = {name: PurePosixPath(name) for name in sorted(archive.namelist()) if not name.endswith("/")}
        names = [name for name, path in paths.items() if not path.name.startswith((".", "~$"))]
        tables = [name for name in names if paths[name].suffix.lower() in TABLE_EXTENSIONS] or names
        if sheet and len(tables) > 1:
            tables, sheet = [find_column(sheet, names, "file")], None
        parts = {}
        for name in tables:
            with prefix_errors(name), archive.open(name) as file:  # read at most the declared size
                member = pa.BufferReader(file.read(archive.getinfo(name).file_size))
                parts[name] = self.load_file(member, sheet, depth + 1)
        return self._select_parts(parts, "{!r}, line")

    def _select_parts(self, parts: dict[str, Cells], line_label: str) -> Cells:
        """Return the first large part, concatenated with all parts that have the same columns."""
        if not parts:
            raise NoRowsError("the file is empty")
        # A table with a row per day has few rows but many cells.
        sizes = np.array([(len(cells), len(cells) * len(cells.names)) for cells in parts.values()])
        first_name = list(parts)[int((2 * sizes >= sizes.max(axis=0)).any(axis=1).argmax())]
        same_schema = [name for name, cells in parts.items() if cells.names == parts[first_name].names]
        selected = same_schema if self.join_sheets else [first_name]
        cells = (
            parts[first_name]
            if len(parts) == 1
            else _concatenate_parts({line_label.format(name): parts[name] for name in selected})
        )
        if skipped := [name for name in parts if name not in selected]:
            cells.notes.append(
                f"read {format_names(selected)} and not {format_names(skipped)}; choose with --sheet"
            )
        return cells


def _concatenate_parts(parts: dict[str, Cells]) -> Cells:
    part_cells = list(parts.values())
    tables = [cells.table for cells in part_cells]
    if any(table.schema != tables[0].schema for table in tables):
        tables = [table.cast(pa.schema(dict.fromkeys(part_cells[0].names, pa.string()))) for table in tables]
    return replace(
        part_cells[0],
        table=pa.concat_tables(tables),
        lines=np.concatenate(
            [cells.lines % PART_STRIDE + number * PART_STRIDE for number, cells in enumerate(part_cells)]
        ),
        line_labels=tuple(parts),
        issues=[
            replace(problem, line_label=line_label)
            for line_label, cells in parts.items()
            for problem in cells.issues
        ],
        notes=list(dict.fromkeys(note for cells in part_cells for note in cells.notes)),
    )
