"""Isolate the rows that make a query result or an HTTP response invalid, and parse the others."""

import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import (
    NamedBytes,
    NoRowsError,
    ParsedInput,
    ParseIssue,
    find_column,
    read_observations,
)
from swarmcast_storage.zones import parse_timezone

MAX_PARSE_COUNT = 2000
MAX_LEADING_FAILURE_COUNT = 127  # if none of the first subsets parses, the settings or the columns are wrong
MAX_INVALID_FRACTION = 0.5
MAX_DUPLICATE_COUNT = 16  # more rows with one key indicate that a key column is not configured
TIME_DIGITS = re.compile(rb"(\d\D*){4}")  # matches any line with a timestamp
_OBSERVATION_KEY = ["series", "variable", "time", "available_at"]

type RowIndices = NDArray[np.int64]


def read_valid_rows(content: pd.DataFrame | NamedBytes, options: ReadOptions) -> ParsedInput | None:
    """Bisect invalid `content` until each subset parses or is one row. Return None if most rows fail."""
    row_count, select_rows = _build_row_selector(content)
    if row_count < 2:
        return None
    subsets = deque(_separate_duplicates(content, options) or np.array_split(np.arange(row_count), 2))
    readings: list[ParsedInput] = []
    problems: list[ParseIssue] = []
    parse_count = 0
    while subsets:
        parse_count += 1
        if parse_count > (MAX_PARSE_COUNT if readings else MAX_LEADING_FAILURE_COUNT):
            return None
        indices = subsets.popleft()
        try:
            # The largest valid subset determines the layout, which a few rows may leave ambiguous.
            readings.append(
                read_observations(select_rows(indices), readings[0].options if readings else options)
            )
        except NoRowsError:
            continue
        except DataError as error:
            if len(indices) > 1:
                subsets += np.array_split(indices, 2)
            else:
                problems.append(ParseIssue(int(indices[0]) + 1, None, f"skipped ({error})", "row"))
    if not readings or len(problems) > MAX_INVALID_FRACTION * row_count:
        return None
    return _merge_readings(readings, problems)


def _build_row_selector(content: pd.DataFrame | NamedBytes) -> tuple[int, Callable[[RowIndices], Any]]:
    """Return the number of rows in `content`, and a function that selects some. Binary formats have none."""
    if isinstance(content, pd.DataFrame):
        return len(content), lambda indices: content.iloc[indices]
    name, data = content
    try:
        records = _find_longest_list(json.loads(data))
    except ValueError:
        lines = [] if b"\0" in data or data.lstrip().startswith(b"[") else data.splitlines()
        row_starts = (index for index, line in enumerate(lines) if index and TIME_DIGITS.search(line))
        header = lines[: next(row_starts, len(lines))]
        rows = np.array(lines[len(header) :], object)
        return len(rows), lambda indices: NamedBytes(name, b"\n".join([*header, *rows[indices], b""]))
    return len(records), lambda indices: NamedBytes(name, json.dumps([records[i] for i in indices]).encode())


def _find_longest_list(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return max(map(_find_longest_list, node.values()), key=len, default=[])
    return node if isinstance(node, list) and all(isinstance(item, dict) for item in node) else []


def _separate_duplicates(content: pd.DataFrame | NamedBytes, options: ReadOptions) -> list[RowIndices]:
    """Return the first row of each key, the second, and so on, or nothing if a frame has no duplicate keys.

    Bisection alone would take several parses for each duplicate.
    """
    if not isinstance(content, pd.DataFrame) or not options.time or not content.columns.is_unique:
        return []
    key_options = (*options.time, *options.series, options.variable, options.issued)
    key = [find_column(name, list(content.columns)) for name in key_options if name]
    if not options.series:
        key += [name for name in content.select_dtypes(exclude="number") if name not in key]
    occurrences = (
        content[key].astype(str).groupby(key, dropna=False, sort=False).cumcount().to_numpy(copy=True)
    )
    if occurrences.max() >= MAX_DUPLICATE_COUNT:
        return []
    zone, times = parse_timezone(options.timezone), content[key[0]]
    repeated_times = [time for time in times[occurrences > 0].unique() if _is_repeated_local_time(time, zone)]
    occurrences[times.isin(repeated_times).to_numpy()] //= 2
    subsets = [np.flatnonzero(occurrences == number) for number in range(occurrences.max() + 1)]
    return subsets if len(subsets) > 1 else []


def _is_repeated_local_time(value: Any, zone: tzinfo) -> bool:
    """Return whether `value` has no offset, and occurs twice in `zone` because the clocks go back."""
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        return False
    return not time.tzinfo and zone.utcoffset(time) != zone.utcoffset(time.replace(fold=1))


def _merge_readings(readings: list[ParsedInput], problems: list[ParseIssue]) -> ParsedInput | None:
    """Concatenate `readings`, without the keys that have conflicting values. Return None if most do."""
    table = pa.concat_tables([reading.table for reading in readings])
    frame = table.to_pandas().drop_duplicates()
    is_conflict = frame.duplicated(_OBSERVATION_KEY, keep=False)
    conflicts, valid_rows = frame[is_conflict].drop_duplicates(_OBSERVATION_KEY), frame[~is_conflict]
    if len(conflicts) > MAX_INVALID_FRACTION * (len(conflicts) + len(valid_rows)):
        return None
    for number, row in enumerate(conflicts.to_dict("records"), 1):
        message = (
            f"skipped {row['variable']!r} of {row['series']!r} at {row['time']}, which has several values."
        )
        problems.append(ParseIssue(number, None, message, "conflict"))
    problems += [problem for reading in readings for problem in reading.issues]
    return replace(readings[0], table=table.take(valid_rows.index.to_numpy()), issues=problems, notes=[])
