"""Layouts of real exports in which a plausible guess gives wrong times or values."""

import json

import numpy as np
import pandas as pd
import pytest
from support.files import build_workbook, list_labels, list_points, parse_input

HOURS = pd.date_range("2024-01-15", periods=48, freq="h")
LOAD = np.random.default_rng(0).integers(40_000, 60_000, len(HOURS))
FRAME = pd.DataFrame({"time": HOURS, "load": LOAD})
CSV = FRAME.to_csv(index=False)


def build_points(times, values):
    return [(f"{time:%Y-%m-%d %H:%M}", value) for time, value in zip(times, values, strict=True)]


@pytest.mark.parametrize(
    ("preamble", "offset_hours"),
    [
        ("latitude,utc_offset_seconds,timezone\n50.1,0,GMT\n", 0),
        ("latitude,utc_offset_seconds,timezone\n50.1,7200,Europe/Athens\n", 2),
        ("Time zone,America/New_York", -5),
        ("# timezone: UTC+10", 10),
        ("UTC offset,-3", -3),
        ("UTC offset: +05:00", 5),
        ("All times are in UTC", 0),
        ("Exported 2024-02-01 10:00 UTC", 1),
        ("Time zone,local", 1),
    ],
)
def test_read_observations_applies_timezone_declared_above_table(preamble, offset_hours):
    parsed = parse_input(f"{preamble}\n{CSV}", timezone="Europe/Berlin")
    assert list_points(parsed) == build_points(HOURS - pd.Timedelta(hours=offset_hours), LOAD)


def test_read_observations_prefers_offsets_in_cells_to_declared_timezone():
    assert list_points(parse_input("Time zone,Asia/Tokyo\ntime,v\n2024-01-15 05:00Z,1")) == [
        ("2024-01-15 05:00", 1)
    ]


@pytest.mark.parametrize("zones", [["north"], ["north", "south"]])
@pytest.mark.parametrize("header", ["Peak at", "Occurred"])
@pytest.mark.parametrize("layout", ["%Y-%m-%d %H:%M", "%H:%M"])
def test_read_observations_ignores_time_of_peak_in_daily_table(zones, header, layout):
    days = pd.date_range("2024-01-15", periods=10).repeat(len(zones))
    peaks = days + pd.to_timedelta(600 + 17 * np.arange(len(days)), "min")
    frame = pd.DataFrame({"Date": days, "Zone": zones * 10, "MWh": 5, header: peaks.strftime(layout)})
    assert sorted(list_points(parse_input(frame.to_csv(index=False)))) == build_points(days, frame["MWh"])


@pytest.mark.parametrize(
    "flags", [["品質情報", "均質番号"], ["現象なし情報", "品質情報", "均質番号"], ["Quality"]]
)
def test_read_observations_ignores_flag_columns_under_repeated_header(flags):
    width = len(flags) + 1
    header = ["," + ",".join(["Tokyo"] * width), "time," + ",".join(["rain"] * width), ",," + ",".join(flags)]
    parsed = parse_input("\n".join([*header, *(row + ",8" * len(flags) for row in CSV.splitlines()[1:])]))
    assert (list_labels(parsed), list_points(parsed)) == ([("default", "rain")], build_points(HOURS, LOAD))


@pytest.mark.parametrize(
    "text",
    [
        CSV[:-2],
        CSV[:-4],
        FRAME.assign(t=7.5).to_csv(index=False)[:-7],
        FRAME.assign(t=7).to_csv(index=False)[:-5] + "\n",
    ],
    ids=["one digit", "three digits", "missing cell", "missing cell with newline"],
)
def test_read_observations_reports_truncated_last_row(text):
    parsed = parse_input(text)
    assert list_points(parsed)[:47] == build_points(HOURS[:47], LOAD[:47])
    assert max(list_points(parsed))[0] == "2024-01-16 22:00"
    assert [(problem.line, "truncated" in problem.message) for problem in parsed.issues] == [(49, True)]


def test_read_observations_keeps_complete_last_row_without_newline():
    assert list_points(parse_input(CSV.rstrip())) == build_points(HOURS, LOAD)


def test_read_observations_notes_whole_days_of_possible_end_timestamps():
    text = FRAME.assign(time=HOURS + pd.Timedelta(hours=1)).to_csv(index=False)
    assert "--stamps end" in parse_input(text).notes[0]
    assert parse_input(CSV).notes == parse_input(text, stamps="start").notes == []
    assert list_points(parse_input(text, stamps="end")) == build_points(HOURS, LOAD)


def test_read_observations_selects_first_sheet_with_few_rows_and_many_columns():
    day_rows = [[20240115 + day, *LOAD[24 * day : 24 * (day + 1)].tolist()] for day in range(2)]
    weather = [[20240115 + day, statistic, 5] for day in range(2) for statistic in ("min", "mean", "max")]
    assert list_points(parse_input(build_workbook(load=day_rows, weather=weather))) == build_points(
        HOURS, LOAD
    )


@pytest.mark.parametrize("header", ["RegSP", "Min", "Block price", "Price per hour"])
@pytest.mark.parametrize("divisor", [1, 100])
def test_read_observations_keeps_value_column_named_like_period(header, divisor):
    prices = LOAD % 11 / divisor
    frame = pd.DataFrame({"Date": HOURS.date, header: prices, "Hour": HOURS.hour + 1})
    assert list_points(parse_input(frame.to_csv(index=False))) == build_points(HOURS, prices)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("header", "number"),
    [
        ("EAN", 871000000000000017),
        ("Connection", "871000000000000017"),
        ("Anlage", 8.71e17),
        ("Serial no", 4711),
    ],
)
def test_read_observations_ignores_meter_number(header, number, as_file):
    frame = FRAME.assign(**{header: number})
    assert list_labels(parse_input(frame.to_csv(index=False) if as_file else frame)) == [("default", "load")]


def test_read_observations_separates_series_by_long_meter_numbers():
    numbers = ["871000000000000017", "871000000000000024"]
    text = pd.concat(FRAME.assign(Connection=number) for number in numbers).to_csv(index=False)
    assert list_labels(parse_input(text)) == [(number, "load") for number in numbers]


def test_read_observations_keeps_large_quantities():
    text = FRAME.assign(capacity=2 * 10**9, register=10**10 + LOAD.cumsum()).to_csv(index=False)
    assert [variable for _, variable in list_labels(parse_input(text))] == ["capacity", "load", "register"]


def test_read_observations_notes_spreadsheet_errors():
    values = [1, "#DIV/0!", "#REF!", 4]
    parsed = parse_input(build_workbook(a=[["time", "load"], *zip(HOURS[:4], values, strict=True)]))
    assert list_points(parsed) == build_points(HOURS[[0, 3]], [1, 4])
    assert parsed.notes == [
        "row 3, column 'load': spreadsheet errors ('#DIV/0!', '#REF!') are read as missing values "
        "in 2 of 4 rows"
    ]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Température,Débit", "cp1252"),
        ("Producción,Generación", "cp1252"),
        ("Wärme,Kälte", "cp1252"),
        ("负荷,温度", "gb18030"),
        ("気温,風速", "cp932"),
    ],
)
def test_read_observations_detects_encoding_of_short_header_above_many_numbers(header, encoding):
    text = FRAME.assign(other=1).to_csv(index=False).replace("load,other", header)
    assert {variable for _, variable in list_labels(parse_input(text.encode(encoding)))} == set(
        header.split(",")
    )


@pytest.mark.parametrize("separator", ["\n", "", "\nDaily values\n"])
def test_read_observations_separates_stacked_tables(separator):
    text = f"{CSV}{separator}time,peak,low\n2024-01-15,9,1\n2024-01-16,8,2\n"
    parsed = parse_input(text)
    assert list_points(parsed) == build_points(HOURS, LOAD)
    assert "read 'table 1' and not 'table 2'; choose with --sheet" in parsed.notes
    assert [value for _, value in list_points(parse_input(text, sheet=2))] == [9, 8, 1, 2]


def test_read_observations_reads_home_assistant_history():
    histories = [
        [
            {"entity_id": entity, "state": "1.5", "last_changed": "2024-01-15T00:00:00+00:00"},
            {"state": "unavailable", "last_changed": "2024-01-15T01:00:00+00:00"},
            {"state": "2", "last_changed": "2024-01-15T02:00:00+00:00"},
        ]
        for entity in ("sensor.house", "sensor.solar")
    ]
    parsed = parse_input(json.dumps(histories))
    assert list_labels(parsed) == [("sensor.house", "state"), ("sensor.solar", "state")]
    assert (list_points(parsed), parsed.issues) == (2 * build_points(HOURS[[0, 2]], [1.5, 2]), [])


def test_read_observations_skips_numeric_metadata_above_unix_times():
    table = FRAME.assign(time=HOURS.as_unit("s").astype("int64")).to_csv(index=False)
    parsed = parse_input(f"latitude,longitude,utc_offset_seconds\n50.1,9.2,3600\n\n{table}")
    assert (list_points(parsed), parsed.issues) == (build_points(HOURS, LOAD), [])
    assert list_labels(parsed) == [("default", "load")]
