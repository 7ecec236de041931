"""A table of cells with each row's line number, parse diagnostics, and helpers for columns and names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import limits

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]

PART_STRIDE = 2**32  # concatenated sheets encode a line as part_index * PART_STRIDE + line
PADDING = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"


class NoRowsError(DataError):
    """The input is readable, but holds no values."""


@dataclass(frozen=True)
class ParseIssue:
    """A skipped cell or, if `column` is None, a skipped row."""

    line: int
    column: str | None
    message: str
    line_label: str = "line"

    def __str__(self) -> str:
        return (
            f"{self.line_label} {self.line}"
            + (f", column {self.column!r}" * bool(self.column))
            + f": {self.message}"
        )


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    issues: list[ParseIssue] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def format_warnings(self, max_count: int = 5) -> list[str]:
        """Return the notes and the first `max_count` problems as lines of text."""
        omitted_count = len(self.issues) - max_count
        return [
            *self.notes,
            *map(str, self.issues[:max_count]),
            *[f"and {omitted_count:,} more problems"] * (omitted_count > 0),
        ]


@dataclass(frozen=True)
class Cells(Diagnostics):
    """Each column holds trimmed text, labels, numbers or timestamps. Blank cells are null."""

    table: pa.Table
    lines: Ints
    line_labels: tuple[str, ...] = ("line",)  # per part, such as "sheet 'May', row"
    separator: str | None = None
    encoding: str | None = None
    has_header: bool = True
    declared_timezone: str | None = None  # from the rows above the header

    @cached_property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.table.column(name)

    def filter_rows(self, rows: Bools) -> Cells:
        return self if rows.all() else replace(self, table=self.table.filter(rows), lines=self.lines[rows])

    def format_location(self, row: int) -> str:
        part, line = divmod(int(self.lines[row]), PART_STRIDE)
        return f"{self.line_labels[part]} {line}"

    def quote_cells(self, row: int, names: Iterable[str]) -> str:
        """Return the row's cells in columns `names`, truncated, with control characters escaped."""
        text = " ".join(
            filter(None, (self[name].slice(row, 1).cast(pa.string())[0].as_py() for name in names))
        )
        return repr(text if len(text) <= 60 else text[:57] + "...")

    def report_rows(self, rows: Ints, names: Sequence[str], message: str, column: str | None = None) -> None:
        """Record a problem for each row. `{}` in the message stands for its cells in the named columns."""
        limits.check_limit(len(self.issues) + len(rows), limits.MAX_ISSUE_COUNT, "unreadable cells")
        for row in rows.tolist():
            part, line = divmod(int(self.lines[row]), PART_STRIDE)
            self.issues.append(
                ParseIssue(line, column, message.format(self.quote_cells(row, names)), self.line_labels[part])
            )


def format_cell(value: Any) -> str | None:
    """Format `value` as text that parses to the same value with either decimal mark."""
    if isinstance(value, float):
        text = repr(float(value)).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.234 could be parsed as 1234
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return None if value is None else str(value)


def trim_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim(text, PADDING)
    is_blank = pc.equal(text, "")
    return pc.if_else(is_blank, None, text) if pc.any(is_blank).as_py() else text


def build_text_table(columns: Iterable[Iterable[Any]]) -> pa.Table:
    texts = (pa.chunked_array([pa.array(map(format_cell, column), pa.string())]) for column in columns)
    return pa.table({str(index): trim_text(text) for index, text in enumerate(texts)})


def encode_distinct(column: pa.ChunkedArray | pa.Array) -> tuple[pa.Array, Ints]:
    """Return the distinct cells, including null, and each row's index into them."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.dictionary, np.asarray(encoded.indices)


def convert_to_floats(column: pa.ChunkedArray) -> Floats:
    """Convert a numeric column to one array, with NaN for null."""
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate([np.empty(0), *chunks], dtype=np.float64)


def sample_indices(count: int, max_count: int) -> Ints:
    """Return at most `max_count` indices below `count`. Golden-ratio strides avoid aliasing with periods."""
    if count <= max_count:
        return np.arange(count)
    return np.unique((np.arange(max_count) * 0.6180339887 % 1 * count).astype(np.int64))


def sample_cells(column: pa.ChunkedArray, max_count: int = 200) -> pa.Array:
    """Return about `max_count` non-null cells from throughout `column`, as text."""
    chunks = [chunk for chunk in column.chunks if chunk.null_count < len(chunk)]
    non_null_chunks = [
        chunks[index].drop_null() for index in sample_indices(len(chunks), 1 + max_count // 10)
    ]
    total = sum(map(len, non_null_chunks))
    selected = (
        chunk.take(sample_indices(len(chunk), -(-max_count * len(chunk) // total)))
        for chunk in non_null_chunks
    )
    return pa.chunked_array([cells.cast(pa.string()) for cells in selected], pa.string()).combine_chunks()


def match_cells(text: pa.Array, pattern: str) -> Bools:
    """Return which cells match `pattern` in full, ignoring case."""
    is_match = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(pc.fill_null(is_match, False))


def is_mostly_matching(column: pa.ChunkedArray, pattern: str) -> bool:
    text = sample_cells(column)
    return bool(2 * match_cells(text, pattern).sum() > len(text))


def normalize_name(name: str) -> str:
    """Normalize Unicode and whitespace, and remove control characters and a formula-escaping apostrophe."""
    printable = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]|^'(?=[=+\-@])", "", name)
    return " ".join(unicodedata.normalize("NFC", printable).split())


@lru_cache(limits.MAX_COLUMN_COUNT)
def normalize_words(name: str) -> str:
    """Return lower-case words: `HourEnding`, `HOUR_ENDING` and `Hour ending:` become `hour ending`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def deduplicate_names(names: Iterable[str | None]) -> list[str]:
    selected: dict[str, None] = {}
    for number, raw_name in enumerate(names, 1):
        name = normalize_name(raw_name or "") or f"column {number}"
        selected[f"{name} (column {number})" if name in selected else name] = None
    return list(selected)


def find_column(name: str, names: Sequence[str], item_type: str = "column") -> str:
    """Return the item of `names` that `name` selects, ignoring case and spacing, or by 1-based number."""
    if name in names:
        return name
    normalized_name = normalize_words(name).replace(" ", "")
    candidates = [
        candidate for candidate in names if normalize_words(candidate).replace(" ", "") == normalized_name
    ]
    if len(candidates) == 1:
        return candidates[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    raise DataError(f"no {item_type} is called {name!r}; there are {format_names(names)}")


def has_column(name: str, names: Sequence[str]) -> bool:
    """Return whether `find_column` finds `name`."""
    try:
        find_column(name, names)
    except DataError:
        return False
    return True


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    omitted_count = len(names) - max_count
    return ", ".join(map(repr, names[:max_count])) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
