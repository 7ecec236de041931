"""Parse NEM12, the interval meter data format of Australia's National Electricity Market."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading.cells import Cells, Floats, NoRowsError, ParseIssue

NEM12_START = re.compile(
    rb'(?:.*\n){0,5}?[ "]*(100[ ",;\t]+NEM12|200[ ",;\t]+\w{10}\b.*\s+"?300[ ",;\t]+(19|20)\d{6}[ ",;\t])'
)
MARKET_TIMEZONE = timezone(timedelta(hours=10))  # all year, in each state
MINUTES_PER_DAY = 1440
NULL_QUALITY = "N"  # marks the zeros that stand in for missing readings


@dataclass(frozen=True)
class _Channel:
    """The fields of a 200 record, which apply to the 300 records that follow it."""

    nmi: str
    suffix: str
    unit: str
    interval_minutes: int


@dataclass(frozen=True)
class _IntervalDay:
    """A 300 record. `values` has NaN for missing readings."""

    channel: _Channel
    line_number: int
    midnight: int
    update_time: str
    values: Floats


def parse_nem12(records: Cells) -> Cells:
    """Convert NEM12 `records` to a row per reading. The NMI is the series, and its suffix the variable."""
    days: list[_IntervalDay] = []
    issues: list[ParseIssue] = []
    channel = day = None
    rows = zip(*records.table.to_pydict().values(), strict=True)
    for line_number, row in zip(records.lines.tolist(), rows, strict=True):
        fields = [cell or "" for cell in row]
        try:
            if fields[0] == "200":
                channel, day = _parse_channel(fields, line_number), None
            elif fields[0] == "300" and channel:
                day = None
                days.append(day := _parse_day(fields, channel, line_number, issues))
            elif fields[0] == "400" and day and fields[3].startswith(NULL_QUALITY):
                day.values[int(fields[1]) - 1 : int(fields[2])] = np.nan
            elif fields[0] not in ("", "100", "400", "500", "900"):
                raise ValueError(f"unexpected record type {fields[0]!r}")
        except ValueError as error:
            issues.append(ParseIssue(line_number, None, f"invalid NEM12 record: {error}"))
    if not days:
        raise DataError(str(issues[0])) if issues else NoRowsError("the NEM12 file has no 300 records")
    _check_units(days)
    return _build_cells(days, issues)


def _parse_channel(fields: list[str], line_number: int) -> _Channel:
    _, nmi, _, _, suffix, _, _, unit, minutes = (fields + [""] * 9)[:9]
    if not (nmi and suffix and minutes.isdecimal() and int(minutes) and MINUTES_PER_DAY % int(minutes) == 0):
        raise DataError(
            f"line {line_number}: a 200 record needs an NMI, a suffix and an interval length that divides "
            f"a day, got {nmi!r}, {suffix!r} and {minutes!r}"
        )
    return _Channel(nmi, suffix, unit.lower(), int(minutes))


def _parse_day(
    fields: list[str], channel: _Channel, line_number: int, issues: list[ParseIssue]
) -> _IntervalDay:
    """Parse a 300 record, appending each invalid value to `issues`."""
    value_count = MINUTES_PER_DAY // channel.interval_minutes
    quality, _, _, update_time = (fields[2 + value_count :] + [""] * 4)[:4]
    if not re.fullmatch(r"[AEFNSV]\d{0,2}", quality):
        raise ValueError(f"expected {value_count} values and then a quality flag, got the flag {quality!r}")
    midnight = datetime.strptime(fields[1], "%Y%m%d").replace(tzinfo=MARKET_TIMEZONE)
    values = np.full(value_count, np.nan)
    for index, cell in enumerate(fields[2 : 2 + value_count]):
        try:
            values[index] = float(cell.replace(",", ".") or "nan")
        except ValueError:
            issues.append(ParseIssue(line_number, f"interval {index + 1}", f"{cell!r} is not a number"))
    if quality.startswith(NULL_QUALITY):
        values[:] = np.nan
    return _IntervalDay(channel, line_number, int(midnight.timestamp()), update_time, values)


def _check_units(days: list[_IntervalDay]) -> None:
    units: dict[tuple[str, str], str] = {}
    for day in days:
        channel = day.channel
        if (unit := units.setdefault((channel.nmi, channel.suffix), channel.unit)) != channel.unit:
            raise DataError(
                f"line {day.line_number}: channel {channel.suffix!r} of {channel.nmi!r} changes its unit "
                f"from {unit!r} to {channel.unit!r}; convert the values to one unit"
            )


def _build_cells(days: list[_IntervalDay], issues: list[ParseIssue]) -> Cells:
    """Of several records for one channel and day, keep the one with the latest update time."""
    by_update_time = sorted(days, key=lambda day: day.update_time)
    days = list({(day.channel.nmi, day.channel.suffix, day.midnight): day for day in by_update_time}.values())
    counts = [len(day.values) for day in days]
    times = [day.midnight + 60 * day.channel.interval_minutes * np.arange(len(day.values)) for day in days]
    table = pa.table(
        {
            "series": pa.array(np.repeat([day.channel.nmi for day in days], counts), pa.string()),
            "variable": pa.array(np.repeat([day.channel.suffix for day in days], counts), pa.string()),
            "time": pa.array(np.concatenate(times), pa.timestamp("s", "+10:00")),
            "value": pa.array(np.concatenate([day.values for day in days]), from_pandas=True),
        }
    )
    return Cells(table, np.repeat([day.line_number for day in days], counts), issues=issues)
