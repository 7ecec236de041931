"""Find the records and the pagination fields of a JSON response."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import jmespath

from swarmcast_storage.errors import DataError


def search_path(document: Any, path: str) -> Any:
    """Return the value at a dotted `path`, such as `series.0.data` or `@odata.nextLink`, or None."""
    return jmespath.search(_translate_path(path), document)


@cache
def _translate_path(path: str) -> str:
    """Translate `path` to JMESPath. A dot may be part of a key, and a number is an index or a key."""
    parts = [part for part in path.split(".") if part]
    alternatives = []
    for length in range(1, len(parts) + 1):
        key, remainder = ".".join(parts[:length]), _translate_path(".".join(parts[length:]))
        alternatives.append(f"{json.dumps(key)} | {remainder}")
        if key.isdecimal():
            alternatives.append(f"[{int(key)}] | {remainder}")
    return f"not_null({', '.join(alternatives)})" if alternatives else "@"


def iter_scalar_fields(document: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each scalar in `document` that is not within a list."""
    for key, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, dict):
            yield from iter_scalar_fields(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value


def extract_records(document: Any, path: str) -> list[dict[str, Any]]:
    """Return the rows at `path`, which is a list of objects, a list of lists, or an object of columns."""
    rows = search_path(document, path)
    if isinstance(rows, dict) and all(map(_is_column, rows.values())):
        if len({len(column) for column in rows.values()}) > 1:
            raise DataError(f"the columns at records = '{path}' differ in length")
        return [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
    if isinstance(rows, list) and all(isinstance(row, dict | list | None) for row in rows):
        return [
            row if isinstance(row, dict) else {str(number): cell for number, cell in enumerate(row, 1)}
            for row in rows
            if row is not None
        ]
    keys = f"; it has the keys {', '.join(document)}" if isinstance(document, dict) else ""
    raise DataError(f"the response has no rows at records = '{path}'{keys}")


def _is_column(cells: Any) -> bool:
    return isinstance(cells, list) and not any(isinstance(cell, dict | list) for cell in cells)
