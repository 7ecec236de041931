"""Classify cells as dates, clock times, numbers or text. Patterns are valid in both `re` and Arrow."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.reading.cells import Ints, encode_distinct, match_cells, sample_cells

_APOSTROPHES = "'\u2019"
DASHES = "\u2013\u2014\u2212"
MISSING = (
    rf"|[-{DASHES}.?*/\\_]+|n[./]? ?[adevc]\.?|-?nan|nat|<na>|\(?null\)?|\\n|nil|none|missing|no ?data"
    r"|unknown|not available|unavailable|k\.? ?a\.?|s/d|#.+|[-+]?inf(inity)?|欠測|缺失|无"
)
SPREADSHEET_ERROR = r"#(?:n/a|nv|[a-z/_0]+[!?])"
CURRENCY = r"[$€£¥₹]|eur|usd|gbp|aud|cad|chf|[nsd][oek]k|pln|czk|jpy|cny|ct"
UNIT = (
    rf"(?:[kmgt]?(?:wh?|varh?)|[km]va?|{CURRENCY}|%|°[cf]?|deg ?[cf]|hz|hpa|mm|kg|km|m)(?: ?/ ?[a-z]+[23]?)?"
)
NUMBER = (
    rf"'?[-+{DASHES}(]? ?(?:{CURRENCY})? ?[-+]?[.,]?\d[\d.,{_APOSTROPHES} ]*(?:e[-+]?\d+)?[-)]? ?(?:{UNIT})?"
    "|true|false"
)

# How each month's name starts in English, German, French, Spanish, Italian, Dutch and Portuguese.
MONTHS = (
    "jan|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu",
    "jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[ckut]t", "nov", "d[eéi][czs]",
)  # fmt: skip
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-zéû]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_WEEKDAY = r"(?:[a-zé]{2,10}\.?,? )??"
DATE = "|".join(
    [
        r"\d{4} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?[日일.]?",
        rf"\d\d?(?:[-/]\d\d?[-/]|\. ?\d\d?\. ?){_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
        r"(?:19|20)\d\d[01]\d[0-3]\d",
        rf"(?:\d{{4}}(?:[-/.年m]\d\d?月?|[- ]{_MONTH})|\d\d?[-/.]\d{{4}}|{_MONTH}[-/ ]?{_YEAR})$",
    ]
)
DATE_AND_REST = rf"^{_WEEKDAY}(?P<date>{DATE})(?P<rest>.*)$"
CLOCK = rf"\d\d?[:h]\d\d.*|\d\d?(?:[.:]\d\d)? ?[-{DASHES}~] ?\d\d?(?:[.:]\d\d)?|\d\d? ?[ap]m"


class CellType(IntEnum):
    BLANK = 0
    MISSING = 1
    NUMBER = 2
    DATE = 3
    CLOCK = 4
    TEXT = 5


def normalize_text(text: pa.Array) -> pa.Array:
    """Return `text` in lower case and NFKC form, with repeated whitespace collapsed."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(text, "NFKC")), r"\s{2,}", " ")


_PATTERNS = {
    CellType.MISSING: MISSING,
    CellType.DATE: rf"(?!\d+\.?\d*$){_WEEKDAY}(?:{DATE})(?:(?:[ tz,_:+-]|\d\d?[:时時]).*)?",
    CellType.NUMBER: NUMBER,
    CellType.CLOCK: CLOCK,
}


def classify_cells(text: pa.Array) -> Ints:
    cells, codes = encode_distinct(text)
    cell_types = np.full(len(cells), int(CellType.NUMBER))
    is_not_plain_number = ~match_cells(cells, r"-?\d+([.,]\d+)?")
    cell_types[is_not_plain_number] = [
        _classify_cell(cell) for cell in normalize_text(cells.filter(is_not_plain_number)).to_pylist()
    ]
    return np.asarray(cell_types[codes])


def _classify_cell(cell: str | None) -> CellType:
    if cell is None:
        return CellType.BLANK
    matching_types = (
        cell_type
        for cell_type, pattern in _PATTERNS.items()
        if len(cell) < 100 and re.fullmatch(pattern, cell)
    )
    return next(matching_types, CellType.TEXT)


def find_dominant_type(cell_types: Ints) -> CellType:
    """Return the most frequent non-missing type, or `NUMBER` if all cells are missing."""
    counts = np.bincount(cell_types, minlength=len(CellType))
    return CellType(CellType.NUMBER + int(counts[CellType.NUMBER :].argmax()))


def classify_columns(columns: Sequence[pa.ChunkedArray]) -> list[CellType]:
    """Return each column's type. Distinct cells count once, so an unknown missing marker cannot dominate."""
    max_count = 200 if len(columns) < 500 else 20
    samples = [pc.unique(sample_cells(column, max_count)) for column in columns]
    cell_types = classify_cells(pa.concat_arrays([pa.array([], pa.string()), *samples]))
    return list(
        map(find_dominant_type, np.split(cell_types, np.cumsum([len(cells) for cells in samples]))[:-1])
    )
