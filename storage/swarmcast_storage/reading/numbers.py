"""Parse formatted numbers: 1,234.5, 1.234,5, 1 234,5, (12.5), 12.5- or 12.5 MW."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.cell_types import (
    CURRENCY,
    DASHES,
    MISSING,
    SPREADSHEET_ERROR,
    UNIT,
    normalize_text,
)
from swarmcast_storage.reading.cells import (
    Bools,
    Cells,
    Floats,
    Ints,
    convert_to_floats,
    encode_distinct,
    format_names,
    match_cells,
    sample_cells,
)

MISSING_SENTINELS = (-999, -999.9, -9999, -9999.9, -99999, -999999)
_EXPONENT = r"(?:e[-+]?\d+)?"
NUMBER_PATTERNS = {
    "point": rf"-?(?:(?:[1-9]\d{{0,2}}(?:,\d\d)*(?:,\d{{3}})+|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    "comma": rf"-?(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d*)?|,\d+){_EXPONENT}",
}
_REWRITES = [
    ("^'", ""),
    (f"[{DASHES}]", "-"),
    (rf"^([-+(]?) ?(?:{CURRENCY}) ?", r"\1"),
    (r"^\((.*)\)$|^(.*\d)-$|^- (.*)$", r"-\1\2\3"),
    ("[ '\u2019](\\d{3})", r"\1"),
    (r"^\+", ""),
    ("^true$", "1"),
    ("^false$", "0"),
]


def parse_number_columns(
    cells: Cells, names: Sequence[str], decimal: str | None
) -> tuple[dict[str, Floats], str | None]:
    """Return the columns `names`, with NaN for missing and invalid cells, and the inferred decimal mark."""
    texts = [name for name in names if pa.types.is_string(cells[name].type)]
    samples = {
        name: _strip_formatting(sample_cells(cells[name], max(200, 5000 // len(texts))))
        for name in texts[:100]
    }
    marks_by_column = {name: _detect_decimal_marks(cells) for name, cells in samples.items()}
    file_marks = set[str]().union(*marks_by_column.values())
    default_mark = decimal or (min(file_marks) if len(file_marks) == 1 else None)
    columns = {}
    for name in names:
        mark = min(marks_by_column[name]) if len(marks_by_column.get(name, ())) == 1 else default_mark
        if not mark and name in samples:
            mark = default_mark = _resolve_ambiguous_mark(cells, name, samples[name])
        values = _parse_number_column(cells, name, mark or "point")
        values[np.isinf(values)] = np.nan
        _mask_sentinel_values(cells, name, values)
        columns[name] = values
    return columns, default_mark


def parse_unformatted_numbers(column: pa.ChunkedArray) -> Floats:
    """Parse numbers without units or thousands separators, such as serial dates. Other cells become NaN."""
    try:
        numbers = np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        text, codes = encode_distinct(column)
        text = pc.replace_substring_regex(
            pc.replace_substring(normalize_text(text), ",", "."), "[年月日]$", ""
        )
        numbers = np.asarray(pc.if_else(match_cells(text, r"\d*\.?\d+"), text, None).cast(pa.float64()))[
            codes
        ]
    return np.where(np.abs(numbers) < 1e19, numbers, np.nan)


def _strip_formatting(text: pa.Array) -> pa.Array:
    """Remove units, currencies and spaces, leaving digits, separators and a leading minus."""
    text = pc.replace_substring_regex(normalize_text(text), rf"([\d)-]) ?(?:{UNIT})$", r"\1")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _detect_decimal_marks(text: pa.Array) -> set[str]:
    """Return the decimal marks that more than a tenth of the unambiguous cells require."""
    point, comma = (match_cells(text, number_pattern) for number_pattern in NUMBER_PATTERNS.values())
    counts = {"point": (point & ~comma).sum(), "comma": (comma & ~point).sum()}
    if not any(counts.values()) and match_cells(text, r"-?\d{3}").any():
        # In a column that also has 987, 2.500 means 2500.
        counts = {
            "point": match_cells(text, r".*,\d\d0").sum(),
            "comma": match_cells(text, r".*\.\d\d0").sum(),
        }
    return {mark for mark, count in counts.items() if 10 * count > sum(counts.values())}


def _resolve_ambiguous_mark(cells: Cells, name: str, text: pa.Array) -> str | None:
    """Resolve marks that all precede three digits from the file's dialect, or raise `DataError`."""
    if not (marked := match_cells(text, r"-?[1-9]\d{0,2}[.,]\d{3}")).any():
        return None
    example = text[int(marked.argmax())].as_py()
    has_dotted_dates = bool(re.search(r"\d\.\d\d?\.\d\d", cells.quote_cells(0, cells.names[:4])))
    if "," in example and cells.separator == ";" and has_dotted_dates:
        return "comma"
    if "." in example and cells.separator != ";" and not (has_dotted_dates and cells.separator == "\t"):
        return None
    row = max(0, pc.index(pc.match_substring(cells[name], example), True).as_py())
    raise DataError(
        f"{cells.format_location(row)}, column {name!r}: {example!r} has an ambiguous separator; "
        "give --decimal point or --decimal comma"
    )


def _mask_sentinel_values(cells: Cells, name: str, values: Floats) -> None:
    """Set sentinels such as -9999 to NaN in place, unless other values are within a factor of 10."""
    low_rows = np.flatnonzero(values < MISSING_SENTINELS[0] / 10)
    is_sentinel = np.isin(values[low_rows], MISSING_SENTINELS)
    rows = low_rows[is_sentinel & (values[low_rows] < 10 * values[low_rows[~is_sentinel]].min(initial=0))]
    if len(rows):
        cells.notes.append(
            f"{cells.format_location(rows[0])}, column {name!r}: {values[rows[0]]:g} is read as a "
            "missing value" + f", as in {len(rows) - 1:,} more rows" * (len(rows) > 1)
        )
        values[rows] = np.nan


def _parse_number_column(cells: Cells, name: str, mark: str) -> Floats:
    column = cells[name]
    if mark == "point" or not pa.types.is_string(column.type):
        with suppress(pa.ArrowInvalid):
            return convert_to_floats(column.cast(pa.float64(), safe=False))
    distinct_cells, codes = encode_distinct(column)
    values = np.full(len(distinct_cells), np.nan)
    is_simple = match_cells(distinct_cells, r"-?\d+(\.\d+)?" if mark == "point" else r"-?\d+(,\d+)?")
    values[is_simple] = pc.replace_substring(distinct_cells.filter(is_simple), ",", ".").cast(pa.float64())
    rest = pc.fill_null(distinct_cells.filter(~is_simple), "")
    values[~is_simple] = np.where(
        _has_expected_unit(rest, name, len(distinct_cells)),
        _parse_formatted_numbers(_strip_formatting(rest), mark),
        np.nan,
    )
    unreadable = np.isnan(values)
    unreadable[~is_simple] &= ~match_cells(normalize_text(rest), MISSING)
    cells.report_rows(np.flatnonzero(unreadable[codes]), [name], "{} is not a number", name)
    _record_spreadsheet_errors(
        cells, name, np.flatnonzero(match_cells(distinct_cells, SPREADSHEET_ERROR)[codes])
    )
    return np.asarray(values[codes])


def _record_spreadsheet_errors(cells: Cells, name: str, rows: Ints) -> None:
    if len(rows):
        errors = cells[name].take(rows).unique().to_pylist()
        cells.notes.append(
            f"{cells.format_location(rows[0])}, column {name!r}: spreadsheet errors "
            f"({format_names(errors)}) are read as missing values in {len(rows):,} of {len(cells):,} rows"
        )


def _parse_formatted_numbers(text: pa.Array, mark: str) -> Floats:
    """Parse `text` with the decimal `mark`, or with the other mark where only that is valid."""
    as_point = pc.replace_substring(text, ",", "")
    as_comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    point, comma = (match_cells(text, number_pattern) for number_pattern in NUMBER_PATTERNS.values())
    normalized = pc.if_else(point & (~comma | (mark == "point")), as_point, pc.if_else(comma, as_comma, None))
    return np.asarray(normalized.cast(pa.float64()))


def _has_expected_unit(text: pa.Array, name: str, distinct_count: int) -> Bools:
    """Return which cells have no unit, or one that is in the header `name` or in most cells."""
    unit_matches = pc.extract_regex(normalize_text(text), rf"[\d)-] ?(?P<unit>{UNIT})$")
    units, codes = encode_distinct(pc.struct_field(unit_matches, "unit"))
    counts, words = np.bincount(codes), re.split(r"[\s_()\[\],]", name.lower())
    is_expected = [
        not unit or unit in words or 2 * counts[index] > distinct_count
        for index, unit in enumerate(units.to_pylist())
    ]
    return np.asarray(np.array(is_expected, bool)[codes])
