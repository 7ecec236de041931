"""Convert inputs that have column names: frames, Parquet and JSON."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import limits
from swarmcast_storage.reading.cells import (
    Cells,
    NoRowsError,
    ParseIssue,
    build_text_table,
    deduplicate_names,
    trim_text,
)

JSON_START = re.compile(rb'\s*(\{\s*["}]|(\[\s*){1,2}[{\]])')


def convert_frame(frame: Any) -> Cells:
    """Convert a pandas frame, or any input of `pyarrow.table`: Polars, DuckDB or a dict of columns."""
    if isinstance(frame, pd.Series | pd.DataFrame):
        names, columns = _convert_pandas_columns(frame)
    else:
        try:
            table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
        except TypeError, ValueError:
            data_type = type(frame).__name__
            raise DataError(
                f"give a file's path, or a pandas, Polars or Arrow frame; not a {data_type}"
            ) from None
        names, columns = table.column_names, table.columns
    row_count = len(columns[0]) if columns else 0
    limits.check_shape(row_count, len(columns))
    return Cells(
        pa.table(list(map(_normalize_column, columns)), deduplicate_names(names)),
        np.arange(1, row_count + 1),
        ("row",),
    )


def _convert_pandas_columns(data: pd.Series | pd.DataFrame) -> tuple[list[str], list[pa.ChunkedArray]]:
    frame = data.to_frame(data.name or "value") if isinstance(data, pd.Series) else data
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        index = frame.index.set_names([name or "index" for name in frame.index.names])
        is_index_redundant = set(index.names) <= set(frame.columns)
        frame = frame.set_axis(index).reset_index(drop=is_index_redundant, allow_duplicates=True)
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    return names, [_convert_pandas_column(column) for _, column in frame.items()]


def _convert_pandas_column(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype == object:  # may mix types, or times with different offsets
        return build_text_table([column.where(column.notna(), None)])[0]
    return pa.table([pa.array(column, from_pandas=True)], [""])[0]


def _normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return _normalize_column(
            pa.chunked_array(
                [chunk.dictionary.cast(pa.string()).take(chunk.indices) for chunk in column.chunks],
                pa.string(),
            )
        )
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_timestamp(data_type):
        return column
    try:
        return trim_text(
            (build_text_table([column.to_pylist()])[0] if pa.types.is_duration(data_type) else column).cast(
                pa.string()
            )
        )
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:
        return build_text_table([column.to_pylist()])[0]


def parse_parquet(data: bytes) -> Cells:
    from pyarrow.parquet import ParquetFile  # slow to import

    try:
        file = ParquetFile(pa.BufferReader(data))
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_limit(
            sum(group.total_byte_size for group in groups), 4 * limits.MAX_FILE_BYTES, "decompressed bytes"
        )
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"the Parquet file is truncated or damaged ({error})") from None
    # pandas stores periods, and an index with no name, in ways that only it reads back.
    needs_pandas = "__index_level_0__" in table.column_names or "pandas.period" in str(table.schema)
    return convert_frame(table.to_pandas() if needs_pandas else table)


def parse_json(text: bytes) -> Cells:
    """Parse JSON Lines, or a document that holds a list of records or an object of equal-length lists."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        return _parse_json_lines(text, error)
    records = _find_records(document)
    if isinstance(records, dict):
        return replace(convert_frame(pd.DataFrame(records, dtype=object)), line_labels=("record",))
    return replace(_convert_records([document] if records is None else records), line_labels=("record",))


def _find_records(node: Any) -> list[Any] | dict[str, Any] | None:
    """Return the longest table within `node`, or None."""
    if isinstance(node, list):
        if node and all(isinstance(item, list) for item in node):
            return _concatenate_histories(node)
        return node if all(isinstance(item, dict) for item in node) else None
    if not isinstance(node, dict):
        return None
    lists = {key: value for key, value in node.items() if isinstance(value, list)}
    tables = [table for table in map(_find_records, node.values()) if table is not None]
    if not tables and len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
        return lists
    return max(tables, key=len, default=None)


def _concatenate_histories(histories: list[list[Any]]) -> list[Any] | None:
    """Join lists of records. Home Assistant may write `entity_id` only in each list's first record."""
    if not all(isinstance(record, dict) for history in histories for record in history):
        return None
    return [
        {key: history[0][key] for key in history[0].keys() & {"entity_id"}} | record
        for history in histories
        for record in history
    ]


def _parse_json_lines(text: bytes, document_error: Exception) -> Cells:
    records, problems = {}, []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line).items())
        except ValueError, AttributeError, RecursionError:
            problems.append(ParseIssue(number, None, "not a JSON object"))
    if len(problems) > len(records):
        raise DataError(f"the JSON is truncated or invalid ({document_error})")
    cells = _convert_records(list(records.values()))
    return replace(cells, lines=np.array(list(records)), line_labels=("line",), issues=problems)


def _convert_records(records: list[dict[str, Any]]) -> Cells:
    flat = [_flatten_record(record) for record in records]
    names = list(dict.fromkeys(name for record in flat for name in record))
    if not names:
        raise NoRowsError("the JSON has no records")
    limits.check_shape(len(flat), len(names))
    table = build_text_table([record.get(name) for record in flat] for name in names)
    return convert_frame(table.rename_columns(names))


def _flatten_record(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            _flatten_record(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
