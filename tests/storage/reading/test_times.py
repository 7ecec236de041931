from datetime import date, datetime, time, timedelta

import pandas as pd
import pytest
from support.files import build_workbook, list_points, parse_input

from swarmcast_storage.errors import DataError


def build_expected_points(start, count, step="1h"):
    timestamps = pd.date_range(start, periods=count, freq=step)
    return [(f"{timestamp:%Y-%m-%d %H:%M}", number) for number, timestamp in enumerate(timestamps)]


def build_numbered_csv(header, cells, separator=","):
    """Return CSV text whose values are the row indices."""
    return "\n".join([header, *(f"{cell}{separator}{number}" for number, cell in enumerate(cells))])


@pytest.mark.parametrize(
    "cell",
    """2024-03-25 13:00|2024-03-25T13:00:00.000|2024/3/25 13:00|25.03.2024 13:00|25.3.24 13.00
    25/03/2024 13:00:00|3/25/2024 1:00 PM|3/25/24 1:00:00 p.m.|25-MAR-2024 13:00
    25-Mar-24 13:00|25MAR2024:13:00:00|Mar 25, 2024 1 PM
    Monday, March 25, 2024 1:00 PM|Mon, 25 Mar 2024 13:00:00 GMT|25th March 2024 13:00|25. März 2024 13:00 Uhr
    25 mars 2024 13h00|2024年3月25日 13:00|2024年03月25日13时
    2024. 03. 25. 13:00|20240325 13:00|20240325T130000Z
    2024032513|202403251300|20240325130000|20240325 1300|2024-03-25 13|2024-03-25T13|2024-03-25_13:00
    45376.5416666667|45376,54166667|1711371600|1711371600000|1711371600000000000|739336.541666667
    2024-03-25T14:00+01:00|2024-03-25 08:00:00-0500|2024-03-25 18:30:00 +05:30|2024-03-25 14:00:00+01
    2024-03-25 14:00 CET|2024-03-25 09:00 EDT|2024-03-25 13:00:00 UTC|2024-03-25 23:00 (UTC+10)
    2024-03-25T14:00:00+01:00[Europe/Berlin]|2024-03-25 13:00:00 +0000 UTC|2024-03-25 12:59:59.997
    25.03.2024 13:00 - 25.03.2024 14:00|25.03.2024 13:00 - 14:00|25.03.2024 13:00-14:00|2024-03-25 13-14
    25/03/2024 14:00:00 (CET) - 25/03/2024 15:00:00 (CET)|2024-03-25T13:00Z/2024-03-25T14:00Z
    ２０２４/３/２５ １３:００|2024-03-25 15:00:00 CEST+0200|2024-03-25 14:00:00 +0100 CET
    Mon Mar 25 2024 14:00:00 GMT+0100 (Central European Standard Time)
    """.replace("\n    ", "|")
    .strip("| ")
    .split("|"),
)
def test_read_observations_parses_timestamp_formats(cell):
    assert list_points(parse_input(f"time;load\n{cell};7\n")) == [("2024-03-25 13:00", 7)]


@pytest.mark.parametrize(
    "cell",
    ["2024-03", "2024/3", "03/2024", "Mar 2024", "Mar-24", "2024年3月", "202403", "2024M03", "2024.03"],
)
def test_read_observations_parses_month_formats(cell):
    assert list_points(parse_input(f"month,load\n{cell},7\n")) == [("2024-03-01 00:00", 7)]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("date,time", "2024-03-25,{h}:00"),
        ("date,time", "2024-03-25,{H}:00"),
        ("date,time", "20240325,{h}00"),
        ("date,time", "20240325,{h:02}00"),
        ("date,time", "2024-03-25,{fraction}"),
        ("date,time", "45376,{h:02}:00:00"),
        ("Date,From,To", "2024-03-25,{h:02}:00,{H:02}:00"),
        ("Date,Hours", "25-03-2024,{h:02}\u00a0-\u00a0{H:02}"),
        ("Date,Hours", "25-03-2024,{h}-{H}"),
        ("Date,Period", "25/03/2024,{h:02}:00-{H:02}:00"),
        ("Date,Period", "25/03/2024,{h:02}:00:00-{H:02}:00:00"),
        ("Date,Hour", "2024-03-25,{h}"),
        ("Date,Hour", "2024-03-25,{H}"),
        ("Date,HE", "2024-03-25,HE {H:02}"),
        ("Date,Hr_End", "2024-03-25 00:00:00,{H}"),
        ("Data,Godz.", "20240325,{H}"),
        ("Fecha,Hora", "25/03/2024,H{H}"),
        ("Hour,Date", "{H},2024-03-25"),
        ("Date,Hour Ending", "03/25/2024,{H:02}:00"),
        ("Date,Time", "03/25/2024,{wrapped}:00"),
        ("Date (HE)", "03/25/2024 {H:02}"),
        ("Year,Month,Day,Hour", "2024,3,25,{H}"),
        ("Day,Month,Year,Hour,Minute", "25,Mar,2024,{h},0"),
        ("年,月,日,時", "2024,3,25,{h}"),
        ("Interval End,Interval Start", "2024-03-25 {H:02}:00,2024-03-25 {h:02}:00"),
        ("Date,Timestamp", "2024-03-25,2024-03-25 {h:02}:00"),
        ("updated_at,Date,Hour", "2024-04-01 10:13,2024-03-25,{H}"),
        ("", "2024,3,25,{H}"),
        ("", "2024-03-25,{H}"),
        ("", "20240325,{H}"),
        ("", "{serial}"),
    ],
)
def test_read_observations_parses_hour_columns(header, cell):
    cells = [
        cell.format(h=h, H=h + 1, wrapped=(h + 1) % 24, fraction=h / 24, serial=45376 + h / 24)
        for h in range(24)
    ]
    assert list_points(
        parse_input(build_numbered_csv(header and header + ",load", cells))
    ) == build_expected_points("2024-03-25", 24)


def test_read_observations_parses_intervals_within_hours():
    cells = [f"03/25/2024,{hour},{part}" for hour in range(1, 25) for part in range(1, 5)]
    parsed = parse_input(build_numbered_csv("Delivery Date,Delivery Hour,Delivery Interval,Price", cells))
    assert list_points(parsed) == build_expected_points("2024-03-25", 96, "15min")


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("h{n}", 24),
        ("HE{n:02}", 24),
        ("Hour {i}", 24),
        ("{n}", 48),
        ("kWh_{n}", 48),
        ("{start:%H:%M}", 96),
        ("{end:%H:%M}", 48),
        ("T{start:%H%M}", 96),
        ("{start:%H:%M}-{end:%H:%M}", 24),
        ("{start:%I %p}", 24),
        ("{n}時", 24),
        (None, 24),
        (None, 96),
    ],
)
def test_read_observations_reads_row_per_day_layout(name, count):
    step, midnight = timedelta(days=1) / count, datetime(2024, 1, 1)
    names = [
        (name or "").format(i=i, n=i + 1, start=midnight + i * step, end=midnight + (i + 1) * step)
        for i in range(count)
    ]
    rows = [[f"2024-01-0{day + 1}", *range(day * count, (day + 1) * count)] for day in range(2)]
    rows = [["Date", *names, "Total"], *([*row, 99] for row in rows)] if name else rows
    parsed = parse_input("\n".join(",".join(map(str, row)) for row in rows))
    assert list_points(parsed) == build_expected_points(midnight, 2 * count, step)
    assert set(parsed.table["variable"].to_pylist()) == {"value"}


def test_read_observations_distinguishes_numbered_zones_from_hours():
    text = "date," + ",".join(f"zone {n}" for n in range(1, 25)) + "\n2024-01-01" + ",5" * 24
    assert list_points(parse_input(text)) == [("2024-01-01 00:00", 5)] * 24


def test_read_observations_reads_typed_times_and_merged_dates():
    clocks = [*(time(hour) for hour in range(1, 24)), timedelta(hours=24)]
    rows = [[None if number else date(2024, 3, 25), clock, number] for number, clock in enumerate(clocks)]
    assert list_points(
        parse_input(build_workbook(a=[["Date", "Time", "MW"], *rows]))
    ) == build_expected_points("2024-03-25", 24)


SPRING, AUTUMN = ("2024-03-30 23:00", 23), ("2024-10-26 22:00", 25)
REST = range(4, 25)


@pytest.mark.parametrize(
    ("header", "hours", "day"),
    [
        ("Hour", range(1, 24), SPRING),
        ("Hour", [1, 2, *REST], SPRING),
        ("Hour", [1, 3, *REST], SPRING),
        ("Hour", [0, 1, 3, *range(4, 24)], SPRING),
        ("Hour Ending", [f"{h}:00" for h in (1, 2, *REST)], SPRING),
        ("Hour Ending", [f"{h}:00" for h in (1, 3, *REST)], SPRING),
        ("Hour", range(1, 26), AUTUMN),
        ("Hour", [1, 2, 3, 3, *REST], AUTUMN),
        ("Hour", [1, 2, "3A", "3B", *REST], AUTUMN),
        ("Hour", [1, 2, 3, "03X", *REST], AUTUMN),
        ("Hour", [1, 2, "2a", 3, *REST], AUTUMN),
        ("Time", ["00:00", "01:00", "2A:00", "2B:00", *(f"{h}:00" for h in range(3, 24))], AUTUMN),
        ("Hour Ending", [f"{h}:00" for h in (1, 2, 3, 3, *REST)], AUTUMN),
        ("Hour Ending", [f"{h}:00" for h in (1, 2, 2, 3, *REST)], AUTUMN),
    ],
)
@pytest.mark.parametrize("is_day_per_row", [False, True])
def test_read_observations_localizes_hours_on_dst_transition_days(header, hours, day, is_day_per_row):
    date_text = "2024-03-31" if day is SPRING else "2024-10-27"
    text = build_numbered_csv(f"Date,{header},load", [f"{date_text},{hour}" for hour in hours])
    if is_day_per_row:
        text = f"Date,{','.join(map(str, hours))}\n{date_text},{','.join(map(str, range(len(hours))))}"
    parsed = parse_input(text, timezone="Europe/Berlin")
    assert (list_points(parsed), parsed.issues) == (build_expected_points(*day), [])


@pytest.mark.parametrize(
    ("column", "before", "summer", "winter"),
    [
        ("zone", "CEST", "CEST", "CET"),
        ("DSTFlag", "N", "N", "Y"),
        ("utc_offset", 2, 2, 1),
        ("is_dst", "true", "true", "false"),
    ],
)
def test_read_observations_resolves_ambiguous_hour_from_dst_column(column, before, summer, winter):
    rows = [f"01:00,{before},0", f"02:00,{winter},2", f"02:00,{summer},1"]
    text = "\n2024-10-27 ".join([f"time,{column},v", *rows])
    assert list_points(parse_input(text, timezone="Europe/Berlin")) == build_expected_points(
        "2024-10-26 23:00", 3
    )


def test_read_observations_resolves_ambiguous_hour_by_row_order():
    lone, second = "time,v\n2024-10-27 02:00,5", "time,v\n2024-10-27 02:00,\n2024-10-27 02:00,5"
    assert list_points(parse_input(lone, timezone="Europe/Berlin")) == [("2024-10-27 00:00", 5)]
    assert list_points(parse_input(second, timezone="Europe/Berlin")) == [("2024-10-27 01:00", 5)]


def test_read_observations_resolves_ambiguous_hour_in_descending_file():
    rows = [f"2024-10-27 0{hour}:00,{number}" for number, hour in enumerate([0, 1, 2, 2, 3, 4])]
    parsed = parse_input("\n".join(["time,v", *reversed(rows)]), timezone="Europe/Berlin")
    assert list_points(parsed) == build_expected_points(AUTUMN[0], 6)


def test_read_observations_reports_nonexistent_time():
    parsed = parse_input(
        build_numbered_csv("time,v", [f"2024-03-31 0{h}:00" for h in (1, 2, 3)]), timezone="Europe/Berlin"
    )
    assert list_points(parsed) == [("2024-03-31 00:00", 0), ("2024-03-31 01:00", 2)]
    assert [problem.line for problem in parsed.issues] == [3]


def test_read_observations_shifts_nonexistent_midnight():
    assert list_points(parse_input("date,v\n2018-11-04,1", timezone="America/Sao_Paulo")) == [
        ("2018-11-04 03:00", 1)
    ]


def test_read_observations_prefers_utc_column():
    text = "datetime_beginning_ept,datetime_beginning_utc,mw\n3/25/2024 9:00:00 AM,3/25/2024 1:00:00 PM,7"
    parsed = parse_input(text, timezone="America/New_York")
    assert (list_points(parsed), parsed.timezone) == ([("2024-03-25 13:00", 7)], "America/New_York")


@pytest.mark.parametrize(
    ("cell", "zone"), [("13:00", None), ("13:00Z", "UTC"), ("13:00+09:30", "+09:30"), ("13:00 EST", "-05:00")]
)
def test_read_observations_infers_timezone_from_offsets(cell, zone):
    assert parse_input(f"time,v\n2024-03-25 {cell},1").timezone == zone


def test_read_observations_converts_interval_ends_across_step_change():
    coarse = pd.date_range("2024-01-01 00:30", periods=10, freq="30min")
    fine = pd.date_range("2024-01-01 05:05", periods=10, freq="5min")
    parsed = parse_input(build_numbered_csv("time,v", [*coarse, *fine]), stamps="end")
    starts = [*(coarse - timedelta(minutes=30)), *(fine - timedelta(minutes=5))]
    assert list_points(parsed) == [(f"{start:%Y-%m-%d %H:%M}", number) for number, start in enumerate(starts)]


def test_read_observations_converts_month_ends():
    parsed = parse_input(
        build_numbered_csv("date,v", ["2024-01-31", "2024-02-29", "2024-03-31"]), stamps="end"
    )
    assert list_points(parsed) == build_expected_points("2024-01-01", 3, "MS")


def test_read_observations_infers_leading_two_digit_year():
    assert list_points(
        parse_input(build_numbered_csv("date,v", ["24/01/30", "24/01/31"]))
    ) == build_expected_points("2024-01-30", 2, "D")


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("t,v\n25/03/2024 00:00,1", "t,v\n01/04/2024 00:00,9", ("2024-04-01 00:00", 9)),
        ("t;v\n2024-03-25;1,5", "t;v\n2024-04-01;9.000", ("2024-04-01 00:00", 9000)),
        ("end,v\n2024-03-25 0:30,1\n2024-03-25 1:00,1", "end,v\n2024-04-01 03:00,9", ("2024-04-01 02:30", 9)),
        (
            build_numbered_csv("date,period,v", [f"2024-03-25,{n}" for n in range(1, 49)]),
            "date,period,v\n2024-04-01,6,9",
            ("2024-04-01 02:30", 9),
        ),
        (
            build_numbered_csv("date,hour,v", [f"2024-03-25,{n}" for n in range(24)]),
            "date,hour,v\n2024-04-01,6,9",
            ("2024-04-01 06:00", 9),
        ),
    ],
)
def test_read_observations_resolves_ambiguity_with_inferred_options(first, later, expected):
    with pytest.raises(DataError, match=r"give .*--"):
        parse_input(later)
    assert list_points(parse_input(later, **parse_input(first).options.model_dump(mode="json"))) == [expected]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,v\n01.02.2024,1\n01.03.2024,2", {}, "'01.02.2024' are ambiguous; give --dates"),
        ("t,v\n01/02/2024,1\n02/02/2024,2", {}, "'01/02/2024' are ambiguous; give --dates"),
        (
            "t,v\n01/02/2024,1\n13/02/2024,2",
            {"dates": "mdy"},
            "'13/02/2024' is not a valid date in the order mdy",
        ),
        ("t,v\n13/02/2024,1\n02/14/2024,2", {}, "mix two orders"),
        ("t,v\n2024-11-03,1\n2024-12-03,2\n13/03/2024,3", {}, "day and month are swapped"),
        ("t,v\n2024-01-01 00:00Z,1\n2024-01-01 01:00,2", {}, "--timezone"),
        (
            "t,v\n2024-01-01,1\n2024-01-01,2",
            {},
            "line 2 and line 3: 'v' has two values .* 1 and 2; .*--series",
        ),
        (
            build_numbered_csv("t,v", [f"2024-10-27 0{h}:00" for h in (0, 1, 2, 2, 3, 4)]),
            {},
            "line 4 and line 5.*--timezone",
        ),
        (
            build_numbered_csv("date,period,v", [f"2024-10-27,{n}" for n in range(1, 51)]),
            {},
            "line 50 .*--timezone",
        ),
        ("load,price\n45000,3\n47000,4\n44100,5\n44150,6", {}, "no column holds dates.*--time"),
        ("t,v\n2024-01-01,1", {"time": "when"}, "no column is called 'when'; there are 't', 'v'"),
        ("t,v\nsoon,1\nlater,2", {"time": "t"}, "most times cannot be read.*'later'"),
    ],
)
def test_read_observations_rejects_ambiguous_times(text, options, message):
    with pytest.raises(DataError, match=message):
        parse_input(text, **options)
