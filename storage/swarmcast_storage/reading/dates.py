"""Parse calendar dates to seconds since 1970, inferring the order of day, month and year."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.cell_types import MONTHS
from swarmcast_storage.reading.cells import Floats

DAY = 86_400
# Formats of a date's parts with spaces between them, where `m3` stands for the name of March.
UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y%m%d", "%d m%m %Y", "%d m%m %y", "m%m %d %Y", "m%m %d %y", "%Y m%m %d")
MONTH_FORMATS = ("%Y %m", "%m %Y", "m%m %Y", "m%m %y", "%Y m%m")
FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


def convert_to_seconds(timestamps: pd.Series | pd.DatetimeIndex) -> Floats:
    """Convert naive timestamps to seconds since 1970, with NaN for NaT."""
    return np.asarray((np.asarray(timestamps) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def has_non_midnight_times(seconds: Floats) -> bool:
    """Return whether any time is not midnight. Checks the first rows first, which usually suffices."""
    return any(np.any(part % DAY > 0) for part in (seconds[:1000], seconds))


def parse_dates(text: pa.Array, order: str | None) -> tuple[Floats, str | None]:
    """Parse distinct lower-case dates. Return seconds (NaN if invalid) and the date order, if one applies."""
    parts = _tokenize_dates(text)
    days = _parse_with_formats(parts, UNAMBIGUOUS_FORMATS + MONTH_FORMATS)
    days_by_order = {name: _parse_with_formats(parts, formats) for name, formats in FORMATS_BY_ORDER.items()}
    needs_order = np.isnan(days) & np.isfinite(np.stack([*days_by_order.values()])).any(axis=0)
    if not needs_order.any():
        return days, order
    date_texts, days_by_order = (
        text.filter(needs_order),
        {name: parsed_days[needs_order] for name, parsed_days in days_by_order.items()},
    )
    selected_order = order or _infer_date_order(date_texts, days_by_order)
    is_invalid = np.isnan(days_by_order[selected_order or "dmy"])
    fits_other_order = np.isfinite(days_by_order["dmy" if selected_order == "mdy" else "mdy"])
    # An isolated date in the other order is reported as an invalid row.
    if (
        is_invalid.mean() > 0.1
        or 5 * (is_invalid & fits_other_order).sum() > (~is_invalid & ~fits_other_order).sum()
    ):
        example = date_texts[int(is_invalid.argmax())].as_py()
        advice = "correct --dates" if order else "the dates mix two orders, so write them all in one"
        raise DataError(f"{example!r} is not a valid date in the order {selected_order}; {advice}")
    _reject_partial_conversion(days, days_by_order[selected_order or "dmy"])
    days[needs_order] = days_by_order[selected_order or "dmy"]
    return days, selected_order


def combine_date_parts(year: Floats, month: Floats, day: Floats) -> Floats:
    codes, packed = pd.factorize(np.where(year < 100, year + 2000, year) * 10_000 + month * 100 + day)
    days = _parse_with_formats(pd.Series([f"{number:.0f}" for number in packed], dtype=object), ("%Y%m%d",))
    return np.asarray(np.where((month <= 12) & (day <= 31), np.append(days, np.nan)[codes], np.nan))


def _tokenize_dates(text: pa.Array) -> pd.Series:
    text = pc.replace_substring_regex(text, r"(\d)(?:(?:st|nd|rd|th)\b|m(\d))", r"\1 \2")
    for number, start in enumerate(MONTHS, 1):
        text = pc.replace_substring_regex(text, f"(?:{start})[a-zéû]*", f" m{number} ")
    return pc.utf8_trim(pc.replace_substring_regex(text, r"[^\dm]+", " "), " ").to_pandas()


def _parse_with_formats(parts: pd.Series, formats: tuple[str, ...]) -> Floats:
    days = np.full(len(parts), np.nan)
    for date_format in formats:
        if (is_unparsed := np.isnan(days)).any():
            days[is_unparsed] = convert_to_seconds(
                pd.to_datetime(parts[is_unparsed], format=date_format, errors="coerce")
            )
    return days


def _infer_date_order(date_texts: pa.Array, days_by_order: dict[str, Floats]) -> str | None:
    """Return the order that parses most dates, or None if all orders agree, as on 1 January."""
    counts = {name: np.isfinite(days).sum() for name, days in days_by_order.items()}
    best_orders = [name for name, count in counts.items() if count == max(counts.values())]
    time_spans = {
        name: np.nanmax(days_by_order[name]) - np.nanmin(days_by_order[name]) for name in best_orders
    }
    # 24/01/05 to 24/01/31 is a month with the year first, and not 26 years with the day first.
    if "ymd" in best_orders and all(
        2 * time_spans["ymd"] < time_spans[name] for name in best_orders if name != "ymd"
    ):
        return "ymd"
    best_orders = [name for name in best_orders if name != "ymd"]
    if len(best_orders) == 1:
        return best_orders[0]
    if np.any(np.isnan(days_by_order["dmy"]) != np.isnan(days_by_order["mdy"])):
        return best_orders[0]  # mixed orders, which the caller rejects
    differing = np.abs(days_by_order["dmy"] - days_by_order["mdy"]) > 0
    if differing.any():
        example = date_texts[int(differing.argmax())].as_py()
        raise DataError(f"dates such as {example!r} are ambiguous; give --dates dmy or --dates mdy")
    return None


def _reject_partial_conversion(unambiguous_days: Floats, needs_order: Floats) -> None:
    """Raise `DataError` if a spreadsheet with the other date order converted only days 1 to 12."""
    converted, unconverted = (
        pd.to_datetime(days[np.isfinite(days)], unit="s").day for days in (unambiguous_days, needs_order)
    )
    if converted.nunique() > 0 and len(converted) > 1 and converted.max() <= 12 < unconverted.min():
        raise DataError(
            "a spreadsheet has converted only the dates up to the 12th, so their day and month are swapped; "
            "use the file as it was before it was opened there"
        )
