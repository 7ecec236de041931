"""Parse the XML market documents (IEC 62325) of ENTSO-E's Transparency Platform."""

import re
from datetime import tzinfo
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import limits
from swarmcast_storage.reading.cells import Cells, NoRowsError
from swarmcast_storage.reading.records import convert_frame

MARKET_DOCUMENT_START = re.compile(rb"\s*<.{0,2000}_MarketDocument", re.DOTALL)
VARIABLE_BLOCK_CURVE = "A03"  # a point holds until the next position that is listed
NO_DATA_REASON = "No matching data"
_RESOLUTION = re.compile(r"P(T?)([1-9]\d{0,3})([DHMWY])")
_CLOCK_UNITS = {"H": "hours", "M": "minutes"}
_CALENDAR_UNITS = {"D": "days", "W": "weeks", "M": "months", "Y": "years"}
_SERIES_TAG = re.compile(r".*(_Domain\.mRID|Resource\.mRID|psrType|flowDirection\.direction)")
_VALUE_TAG = re.compile(r".*(quantity|amount)", re.IGNORECASE)


def parse_market_document(text: bytes, zone: tzinfo) -> Cells:
    """Return a row per point and value element. Resolutions of a day or more follow `zone`'s calendar."""
    limits.check_limit(len(text), limits.MAX_XML_BYTES, "bytes of XML")
    try:
        root = fromstring(text.decode(), forbid_dtd=True)
    except DefusedXmlException:
        raise DataError("the XML document declares a DTD or entities, which are not allowed") from None
    except ParseError as error:
        raise DataError(f"the XML document is truncated or malformed ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    frames, row_count = [], 0
    for series in root.iter("TimeSeries"):
        for period in series.iterfind("*[resolution]"):
            times = _list_period_times(period, zone, row_count)
            frame = _parse_points(period, times, _get_text(series, "curveType") == VARIABLE_BLOCK_CURVE)
            row_count += max(len(times), len(frame))
            frames.append(frame.assign(**_get_labels(series), resolution=_get_text(period, "resolution")))
    if not frames:
        reason = _get_text(root, "Reason/text")
        if reason and not reason.startswith(NO_DATA_REASON):
            raise DataError(f"the document is a rejection: {reason[:200]!r}")
        raise NoRowsError("the document has no time series")
    cells = convert_frame(_separate_overlapping_series(pd.concat(frames, ignore_index=True)))
    return Cells(cells.table, cells.lines, ("point",))


def _separate_overlapping_series(points: pd.DataFrame) -> pd.DataFrame:
    """Append the resolution or business type to series names wherever it distinguishes equal times."""
    for column in ("resolution", "business type"):
        is_overlap = points.groupby(["series", "variable", "time"])[column].transform("nunique") > 1
        is_affected = points["series"].isin(points.loc[is_overlap, "series"])
        points["series"] = points["series"].mask(is_affected, points["series"] + "/" + points[column])
    return points[["series", "variable", "time", "value"]]


def _get_text(parent: Element, path: str) -> str:
    return parent.findtext(path, "").strip()


def _get_labels(series: Element) -> dict[str, str]:
    """Return the series name, which is the same in each document, and codes that may further divide it."""
    parts = [(element.text or "").strip() for element in series.iter() if _SERIES_TAG.fullmatch(element.tag)]
    parts.append(_get_text(series, "MktPSRType/PowerSystemResources/mRID"))
    if _get_text(series, "MktPSRType/psrType") and _get_text(series, "outBiddingZone_Domain.mRID"):
        parts.append("consumption")
    if (auction := _get_text(series, "classificationSequence_AttributeInstanceComponent.position")) > "1":
        parts.append(f"sequence {auction}")
    return {
        "series": "/".join(dict.fromkeys(filter(None, parts))) or "default",
        "business type": _get_text(series, "businessType"),
    }


def _list_period_times(period: Element, zone: tzinfo, previous_row_count: int) -> pd.DatetimeIndex:
    """Return the start of each interval in `period`, in UTC."""
    resolution = _get_text(period, "resolution")
    match = _RESOLUTION.fullmatch(resolution)
    if not match or match[3] not in (units := _CLOCK_UNITS if match[1] else _CALENDAR_UNITS):
        raise DataError(f"resolution {resolution!r} is not supported; expected one such as PT15M or P1D")
    bounds = [_get_text(period, f"timeInterval/{tag}") for tag in ("start", "end")]
    start, end = pd.to_datetime(bounds, format="ISO8601", utc=True, errors="coerce")
    if not start < end:
        raise DataError(f"timeInterval must have a start before its end, got {bounds[0]!r} and {bounds[1]!r}")
    length = {units[match[3]]: int(match[2])}
    step = pd.Timedelta(**length) if match[1] else pd.DateOffset(**length)
    point_count = (end - start) // (start + step - start)
    limits.check_limit(previous_row_count + point_count, limits.MAX_XML_POINT_COUNT, "XML points")
    times = pd.date_range(start.tz_convert(zone), end.tz_convert(zone), freq=step, inclusive="left")
    return times.tz_convert("UTC")


def _parse_points(period: Element, times: pd.DatetimeIndex, repeat_omitted: bool) -> pd.DataFrame:
    """Return `time, variable, value`, where the variable is the tag of the value's element."""
    columns: dict[str, dict[int, float]] = {}
    for point in period.iterfind("Point"):
        position = _get_text(point, "position")
        if not position.isdecimal() or not 1 <= int(position) <= len(times):
            raise DataError(f"position must be from 1 to {len(times)}, got {position!r}")
        category = _get_text(point, "imbalance_Price.category")
        for element in point:
            if _VALUE_TAG.fullmatch(element.tag):
                variable = f"{element.tag}/{category}" if category else element.tag
                columns.setdefault(variable, {})[int(position) - 1] = _parse_value(element)
    limits.check_limit(len(columns) * len(times), limits.MAX_XML_POINT_COUNT, "XML points")
    values = pd.DataFrame(columns, index=np.arange(len(times)), dtype=float)
    values = (values.ffill() if repeat_omitted else values).set_axis(times.rename("time"))
    return values.melt(var_name="variable", ignore_index=False).dropna().reset_index()


def _parse_value(element: Element) -> float:
    try:
        return float(element.text or "")
    except ValueError:
        raise DataError(f"{element.tag} must be a number, got {element.text!r}") from None
