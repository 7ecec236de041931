"""Write frames atomically as CSV, Parquet or xlsx, escaping text that would be a formula."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swarmcast_storage.errors import LimitError, SettingsError
from swarmcast_storage.zones import format_utc_offset

OUTPUT_EXTENSIONS = (".csv", ".parquet", ".xlsx")
MAX_SHEET_ROW_COUNT, MAX_SHEET_COLUMN_COUNT = 1_048_575, 16_384
FORMULA_START = r"\s*[=+\-@]"


def check_writable(path: Path, extensions: tuple[str, ...] = OUTPUT_EXTENSIONS) -> None:
    """Raise `SettingsError` if `path` is not writable or has none of `extensions`."""
    if path.suffix.lower() not in extensions:
        raise SettingsError(f"cannot write {path}: its name must end in {' or '.join(extensions)}")
    if path.is_dir():
        raise SettingsError(f"cannot write {path}: it is a directory")
    if not path.parent.is_dir():
        raise SettingsError(f"cannot write {path}: there is no directory {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise SettingsError(f"cannot write {path}: the directory {path.parent} is read-only")


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary binary file that atomically replaces `path` on success."""
    temporary_path = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        temporary_path.unlink(missing_ok=True)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index, in the format of the extension of `path`."""
    check_writable(path)
    if path.suffix.lower() == ".xlsx":
        write_workbook({path.stem: frame}, path)
        return
    with open_atomic_writer(path) as file:
        if path.suffix.lower() == ".csv":
            _write_csv(frame, file)
        else:
            frame.to_parquet(file, index=False)


def format_csv(frame: pd.DataFrame) -> str:
    _write_csv(frame, buffer := io.BytesIO())
    return buffer.getvalue().decode()


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """Write a sheet per frame. Excel has no time zones, so zone-aware times become ISO 8601 text."""
    from openpyxl import Workbook  # slow to import

    check_writable(path, (".xlsx",))
    if any(
        len(frame) > MAX_SHEET_ROW_COUNT or frame.shape[1] > MAX_SHEET_COLUMN_COUNT
        for frame in sheets.values()
    ):
        raise LimitError(
            f"a sheet holds {MAX_SHEET_ROW_COUNT:,} rows of {MAX_SHEET_COLUMN_COUNT:,} columns at most; "
            "write .csv or .parquet"
        )
    workbook = Workbook(write_only=True)
    for name, frame in sheets.items():
        sheet = workbook.create_sheet(re.sub(r"[\\/*?:\[\]'\x00-\x1f]", "_", name)[:31])
        sheet.freeze_panes = "A2"
        columns = [_convert_sheet_column(column) for _, column in frame.items()]
        sheet.append([_build_sheet_cell(sheet, str(label)) for label in frame.columns])
        for row in zip(*columns, strict=True):
            sheet.append([_build_sheet_cell(sheet, value) for value in row])
    with open_atomic_writer(path) as file:
        workbook.save(file)


def format_iso_times(times: pd.Series) -> pa.Array:
    """Format `times` as ISO 8601 to the second, with the offset if they are zone-aware."""
    codes, distinct = pd.factorize(times)
    local_times = distinct.tz_localize(None)
    text = pa.array(np.datetime_as_string(local_times.to_numpy(), unit="s"), pa.string())
    if distinct.tz is not None:
        offset_codes, offsets = pd.factorize(
            (local_times - distinct.tz_convert(None)) // pd.Timedelta(minutes=1)
        )
        offset_texts = list(map(format_utc_offset, offsets))
        text = pc.binary_join_element_wise(text, pa.array(offset_texts, pa.string()).take(offset_codes), "")
    return text.take(pa.array(codes, mask=codes < 0))


def _write_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_escape_formula(str(label)) for label in frame.columns)
    file.write(header.getvalue().encode())
    columns = [_convert_csv_column(column) for _, column in frame.items()]
    texts = (pc.unique(column) for column in columns if pa.types.is_string(column.type))
    # Arrow quotes all text or none of it.
    needs_quotes = any(pc.any(pc.match_substring_regex(text, '[",;\t\r\n]')).as_py() for text in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def _convert_csv_column(column: pd.Series) -> pa.Array:
    if pd.api.types.is_datetime64_any_dtype(column):
        return format_iso_times(column)
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    codes, distinct = pd.factorize(column.map(str, na_action="ignore") if column.dtype == object else column)
    text = pa.array([_escape_formula(str(value)) for value in distinct], pa.string())
    return text.take(pa.array(codes, mask=codes < 0))


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_number = re.fullmatch(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?", text)
    return "'" + text if re.match(FORMULA_START, text) and not is_number else text


def _convert_sheet_column(column: pd.Series) -> list[Any]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return list(format_iso_times(column).to_pylist())
    return list(column.astype(object).where(column.notna(), None))


def _build_sheet_cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str | list | tuple | dict):
        return value
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
    cell.data_type = "s"  # openpyxl takes text that starts with = for a formula
    return cell
