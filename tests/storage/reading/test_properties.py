"""Write a known series in random layouts, and read it back."""

import csv
import gzip
import io
import random
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import build_workbook, parse_input

from swarmcast_storage.errors import SwarmcastError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

DAYS = {
    "Europe/Berlin": [date(2024, 3, 31), date(2024, 10, 27), date(2024, 2, 29)],
    "America/Chicago": [date(2023, 3, 12), date(2023, 11, 5), date(2023, 12, 31)],
    "Australia/Adelaide": [date(2024, 4, 7), date(2024, 10, 6)],
}
DATES = {"%Y-%m-%d": None, "%d.%m.%Y": "dmy", "%d/%m/%Y": "dmy", "%m/%d/%y": "mdy", "%d-%b-%Y": None}
NUMBERS = [("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ",")]


def format_time_cells(style, start, step, day):
    """Return the time cells of the interval at local time `start`, using wall-clock arithmetic."""
    end, elapsed = (
        start + step,
        start.timestamp() - datetime.combine(start, time(0), start.tzinfo).timestamp(),
    )
    return {
        "local": [f"{start:{day} %H:%M}"],
        "offset": [start.isoformat()],
        "unix": [int(start.timestamp())],
        "serial": [(start.replace(tzinfo=None) - datetime(1899, 12, 30)) / timedelta(days=1)],
        "ending": [f"{end:{day} %H:%M}"],
        "range": [f"{start:{day} %H:%M} - {end:{day} %H:%M}"],
        "apart": [f"{start:{day}}", f"{start:%I:%M %p}"],
        "period": [f"{start:{day}}", int(elapsed // step.total_seconds()) + 1],
        "day rows": [f"{start:{day}}"],
    }[style]


@st.composite
def generate_files(draw):
    """Draw a file's bytes, its required options, and its expected values by series and instant."""
    choose = lambda *choices: draw(st.sampled_from(choices))  # noqa: E731
    rng = random.Random(draw(st.integers(0, 999)))
    zone, step = ZoneInfo(choose(*DAYS)), timedelta(minutes=choose(60, 30, 15))
    middle = datetime.combine(choose(*DAYS[zone.key]), time(0), zone)
    first, stop = ((middle + timedelta(days)).astimezone(UTC) for days in (-1, 2))
    starts = [(first + number * step).astimezone(zone) for number in range((stop - first) // step)]
    style = choose("local", "offset", "unix", "serial", "ending", "range", "apart", "period", "day rows")
    day, (thousands, decimal), series = (
        choose(*DATES),
        choose(*NUMBERS),
        choose(["default"], ["a b", "Zürich"]),
    )
    expected, rows = {}, []
    for name in series:
        for start in starts:
            cell = choose("", "N/A", "-") if rng.random() < 0.02 else round(rng.uniform(-2000, 9000), 2)
            if not isinstance(cell, str):
                expected[name, start.timestamp()] = cell
                cell = f"{cell:,.2f}".translate({ord(","): thousands, ord("."): decimal})
            rows.append([*[name] * (len(series) > 1), *format_time_cells(style, start, step, day), cell])
    days = [
        list(group)
        for _, group in groupby(zip(starts * len(series), rows, strict=True), lambda p: p[0].date())
    ]
    header = ["Area"] * (len(series) > 1) + {"apart": ["Date", "Time"], "period": ["Date", "Period"]}.get(
        style, ["Time"]
    )
    if style == "day rows":
        days = [[(None, [*rows[0][1][:-1], *(row[-1] for _, row in rows)])] for rows in days]
        header += [f"P{number + 1}" for number in range(timedelta(hours=25) // step)]
    else:
        header += ["Load"]
    if choose(False, True):
        rng.shuffle(days)
    table = [[choose(str.upper, str.lower, " {} ".format)(name) for name in header[:3]] + header[3:]]
    table += [row for rows in days for _, row in rows]
    table = [*choose([], [["Load report"], []], [["Made", "2024-12-01"], ["By", "us"]]), *table]
    table += choose([], [[], ["Source: meters"]], [["Total", "", "12"]])
    options = {"timezone": zone.key, "dates": DATES[day], "stamps": "end" if style == "ending" else None}
    return serialize_table(table, choose(",", ";", "\t", "|", "xlsx"), choose), options, expected


def serialize_table(table, separator, choose):
    if separator == "xlsx":
        return build_workbook(data=table)
    quoting, ending = choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), choose("\n", "\r\n")
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=ending).writerows(
        table
    )
    return choose(bytes, gzip.compress)(text.getvalue().encode(choose("utf-8", "utf-8-sig", "utf-16")))


def index_values(parsed):
    return {(row["series"], row["time"].timestamp()): row["value"] for row in parsed.table.to_pylist()}


@seeded
@given(generate_files())
def test_read_observations_round_trips_random_layouts(file):
    content, options, expected = file
    parsed = parse_input(content, **options)
    assert (index_values(parsed), parsed.issues) == (expected, [])
    assert parse_input(content, **parsed.options.model_dump()).table == parsed.table


CELLS = [
    "", "time", "hour", "year", "month", "zone", "h1", "2024-03-31", "2024-03-31 02:30", "31/03/24", "24:00",
    "0", "1", "24", "2024", "45000", "1e400", "-1.234", "1,5", "N/A", '"', "#", "\0", "é", "{}",
]  # fmt: skip


@seeded
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6), st.sampled_from([None, "end"]))
def test_read_observations_returns_finite_values_or_raises_for_random_cells(rows, stamps):
    with suppress(SwarmcastError):
        parsed = parse_input("\n".join(map(";".join, rows)), timezone="Europe/Berlin", stamps=stamps)
        assert parsed.table.num_rows == len(parsed.to_frame().dropna()) > 0
