import numpy as np
import pytest
from support.files import build_workbook, list_labels, list_points, parse_input

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import NamedBytes, NoRowsError, read_table

A, B = "2024-01-31 00:00", "2024-01-31 01:00"
ROWS = f"{A},1.5\n{B},-2\n"


@pytest.mark.parametrize(
    "text",
    [
        f"Hourly load, in MW, by hour\n\ntime,load\n{ROWS}",
        f"Report,\n,\ntime,load\n{ROWS},\n,\n",
        f"Meter,12345\nExported,2024-02-01 10:00\nUnit,MW\ntime,load\n{ROWS}",
        f"From,2024-01-01,To,2024-02-01\n\ntime,load\n{ROWS}",
        f"2024-02-01\ntime,load\n{ROWS}",
        f"# made by hand, twice\ntime,load\n# checked\n{A},1.5\n# 2024-01-31 00:30,9\n\n  \n{B},-2\n",
        f"# time,load\n{ROWS}",
        f"time,load\n,MW\n{ROWS}",
        f"time,load\n[hh:mm],[MW]\n{ROWS}",
        f"time,load\nyyyy-mm-dd hh:mm,kWh\n\n{ROWS}",
        f"time,load\nUnit,Stk\n{ROWS}",
        f"H,time,load\nH,time,MWh\nD,{A},1.5\nD,{B},-2\nT,2 lines",
        f"Updated today,\n,load\n{ROWS}*\n",
        f",Measured\ntime,load\n{ROWS}",
        f",load\n{ROWS}",
        f",time,load\n0,{A},1.5\n1,{B},-2\n",
        f"id,time,load\n17,{A},1.5\n18,{B},-2\n",
        f"time,load\n{ROWS}Total,-0.5\n\nSource: the operator, 2024\n",
        f"time,load\n{ROWS}(2 rows)\n",
        f"time,load\n{A},1.5\ntime,load\n{B},-2\n",
        f"time,load\n{B},-2\n{A},1.5\n{B},-2.0",
        f"time,load,note\n{A},1.5\n{B},-2,estimated\n",
        f"time,load\n{A},1.5,\n{B},-2,\n",
        f'time,note,load\n{A},"two\nlines, and ""quotes""",1.5\n{B},,-2\n',
        f'"time", "load"\n"{A}", "1.5"\n"{B}", "-2"\n',
        f"sep=;\r\ntime;load\r\n{A};1,5\r\n{B};-2\r\n",
        f"time\tload\r{A}\t1,5\r{B}\t-2",
        f" time | load \n------+-----\n {A} | 1.5\n {B} | -2\n",
        f"date  time  load\n{A}   1.5\n{B}  -2\n",
    ],
)
def test_read_observations_skips_non_data_rows(text):
    parsed = parse_input(text)
    assert list_points(parsed) == [(A, 1.5), (B, -2)]
    assert (list_labels(parsed), parsed.issues) == ([("default", "load")], [])


@pytest.mark.parametrize("title", ["", "Load of the north\n", "# a comment\n"])
def test_read_observations_keeps_first_row_without_header(title):
    assert list_points(parse_input(title + ROWS)) == [(A, 1.5), (B, -2)]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("time,MW,kWh", ["MW", "kWh"]),
        ("Meters,two\ntime,1001,1002", ["1001", "1002"]),
        (",north,south\ntime,load,load", ["north load", "south load"]),
        ("time,load,load", ["load", "load (column 3)"]),
        ('time,"Load\n(MW)", Price ', ["Load (MW)", "Price"]),
        ("zone,north,south\ntime,,", ["north", "south"]),
    ],
)
def test_read_observations_derives_column_names(header, names):
    assert list_labels(parse_input(f"{header}\n{A},1,2\n{B},3,4")) == [("default", name) for name in names]


@pytest.mark.parametrize(
    "cell",
    ["-1,234.5", "-1.234,5", "-1 234,5", "-1\u202f234,5", "-1'234.5", "(1,234.50)", "1234.5-", "\u22121234.5",
     "-1.2345E+03", "-1,2345e3", "-1234.5 MW", "-$1,234.50", "-1.234,50 €", "-１２３４.５", "'-1234.5"],
)  # fmt: skip
def test_read_observations_parses_number_formats(cell):
    assert list_points(parse_input(f"time;v\n{A};{cell}")) == [(A, -1234.5)]


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        (f"t;v\n{A};2.500\n{B};1,5", [2500, 1.5]),
        (f"t;v\n{A};2.500\n{B};0.125", [2.5, 0.125]),
        (f"t;v;w\n{A};2.500;1,5", [2500, 1.5]),
        (f"t,v\n{A},2.500", [2.5]),
        ("t;v\n31.01.2024;2,500", [2.5]),
        (f"t;v\n{A};2.500\n{B};987", [2500, 987]),
        (f"t,v\n{A},2.501\n{B},987", [2.501, 987]),
        (f't,v\n{A},"2,500"\n{B},987', [2500, 987]),
        (f"t,v\n{A},TRUE\n{B},false", [1, 0]),
    ],
)
def test_read_observations_infers_decimal_mark(rows, values):
    assert [value for _, value in list_points(parse_input(rows))] == values


def test_read_observations_preserves_typed_workbook_numbers():
    assert list_points(parse_input(build_workbook(a=[["t", "v"], [A, 1.234], [B, "1,5"]]))) == [
        (A, 1.234),
        (B, 1.5),
    ]


@pytest.mark.parametrize(
    "word", ["", "-", "NA", "N/A", "n/e", "n.a.", "ND", "NaN", "null", "#N/A", "#DIV/0!", "\\N", "inf"]
)
def test_read_observations_skips_missing_markers(word):
    parsed = parse_input(f"time,v\n{A},{word}\n{B},3")
    assert (list_points(parsed), parsed.issues) == ([(B, 3)], [])


@pytest.mark.parametrize(
    ("raw_values", "expected_values"),
    [
        ([410, -9999, 395], [410, 395]),
        ([-12.5, -999.9, -9999], [-12.5]),
        ([-1500, -9999, 9999], [-1500, -9999, 9999]),
        ([-150, -999, -9999], [-150, -999]),
    ],
)
def test_read_observations_masks_sentinels_but_keeps_negative_prices(raw_values, expected_values):
    parsed = parse_input(
        "t,v\n" + "\n".join(f"2024-01-2{day},{value}" for day, value in enumerate(raw_values))
    )
    assert [value for _, value in list_points(parsed)] == expected_values
    assert any("is read as a missing value" in note for note in parsed.notes) == (
        expected_values != raw_values
    )


def test_read_observations_reports_invalid_cells_with_line_numbers():
    good = [f"2024-02-0{day},north,{day}," for day in range(1, 10)]
    bad = ["2024-02-30,north,1,", "2024-03-01,north,about 3,", "2024-03-02,north,3 GW,", "2024-03-03,,4,"]
    lines = ["Title", "", "time,zone,load,note", "oops,north,1,", '2024-01-31,north,0,"a\nb"', *good, *bad]
    parsed = parse_input("\n".join([*lines, "2024-03-04,north,1,a,234", "2024-03-05,north,10,", "2024-03-0"]))
    assert [value for _, value in list_points(parsed)] == list(range(11))
    assert [problem.line for problem in parsed.issues] == [4, 16, 17, 18, 19, 20, 22]
    assert str(parsed.issues[2]) == "line 17, column 'load': 'about 3' is not a number"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"t;v\n{A};2.500\n{B};2.600", "line 2, column 'v': '2.500' .* give --decimal"),
        (f"t\tv\n{A}\t2,500", "--decimal"),
        (f't,v\n{A},"2,500"', "--decimal"),
        ("t;v\n31.01.2024;2.500", "--decimal"),
        (f"t,v\n{A},2,5\n{B},2,6", "more cells than the header"),
        (f't,v,note\n{A},1,"open\n{B},2,x\n', "quote mark on line 2 is not closed"),
        (f't,v,note\n{A},"1,open\n{B},2,x\n', "quote mark on line 2 is not closed"),
        (f"t,v\n{A},high\n{B},low", "no column holds numbers"),
        ("<!DOCTYPE html>\n<p>Sign in</p>", "web page"),
    ],
)
def test_read_observations_rejects_malformed_text(text, message):
    with pytest.raises(DataError, match=message):
        parse_input(text)


@pytest.mark.parametrize("text", ["", "\n\n", "time,load\n", f"time,load\n{A},\n", "[]", '{"data": []}'])
def test_read_observations_raises_no_rows_error_for_empty_input(text):
    with pytest.raises(NoRowsError):
        parse_input(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"unique_id,ds,y\n7,{A},1", {}, [("7", "y")]),
        (f"t,Region,v,type\n{A},NA,1,trade", {}, [("NA", "v")]),
        (f"t,meter_id,v\n{A},007,1\n{A},7,2", {}, [("007", "v"), ("7", "v")]),
        (f"t,zone,v\n{A},1,1\n{A},2,2", {}, [("1", "v"), ("2", "v")]),
        (f"t,meter\n{A},100\n{B},200", {}, [("default", "meter")]),
        ("d,zone,sun hours\n2024-01-01,a,1\n2024-01-01,b,2", {}, [("a", "sun hours"), ("b", "sun hours")]),
        (f"t,NO,SE\n{A},9,1\n{B},8,2", {}, [("default", "NO"), ("default", "SE")]),
        (f"t,Gebiet,v\n{A},a,1\n{A},b,2", {}, [("a", "v"), ("b", "v")]),
        (f"t,status,v\n{A},good,1\n{B},fair,2", {}, [("default", "v")]),
        (f"t,zone,fuel,v\n{A},a,gas,1\n{A},a,sun,2", {}, [("a/gas", "v"), ("a/sun", "v")]),
        (f"t,zone,fuel,v\n{A},a,gas,1\n{A},a,sun,2", {"variable": "FUEL "}, [("a", "gas"), ("a", "sun")]),
        (f"series,variable,time,value\n'=a,x,{A},1\nb,y,{A},2", {}, [("=a", "x"), ("b", "y")]),
        (f"t,zone,v\n{A},north,1\n{B},NORTH ,2", {}, [("north", "v")]),
        (f"t,zone,v\n{A},aB,1\n{A},Ab,2", {}, [("Ab", "v"), ("aB", "v")]),
        (f"t,north,south\n{A},1,2", {"wide": True}, [("north", "value"), ("south", "value")]),
        (f"t,Load Key,v\n{A},5,1", {"series": "load_key"}, [("5", "v")]),
        (f"{A},5,1\n{A},6,1", {"series": "2"}, [("5", "column 3"), ("6", "column 3")]),
    ],
)
def test_read_observations_infers_series_and_variables(text, options, expected):
    assert list_labels(parse_input(text, **options)) == expected


def test_read_observations_notes_ignored_near_numeric_column():
    assert "column 'load' is ignored" in parse_input(f"t,load,v\n{A},12*,1").format_warnings()[0]


def test_read_observations_distinguishes_invalid_rows_from_empty_input():
    with pytest.raises(DataError, match="line 2") as error_info:
        parse_input(f"t,v\n{A},1,2")
    assert error_info.type is DataError


def test_read_observations_keeps_each_issue_time():
    text = f"issued_at,time,temp\n2024-01-30 06:00,{A},5\n2024-01-30 18:00,{A},9"
    rows = parse_input(text, timezone="+01:00").table.to_pylist()
    assert [(row["available_at"].hour, row["value"]) for row in rows] == [(5, 5), (17, 9)]


def test_read_observations_reads_single_column_as_daily_series():
    parsed = parse_input("5\n6\n\n8\n")
    assert list_points(parsed) == [("2000-01-01 00:00", 5), ("2000-01-02 00:00", 6), ("2000-01-04 00:00", 8)]
    assert "no dates" in parsed.format_warnings()[0]


def test_read_table_reports_blank_and_text_cells():
    rows = [
        ["试验数据"],
        [],
        ["温度", "湿度", "地点"],
        ["°C", "%"],
        [None, 2, "a"],
        [3, "bad", "b"],
        [5, 6.5, "c"],
    ]
    table = read_table(NamedBytes("book", build_workbook(a=[*rows, ["合计", 8.5]])))
    np.testing.assert_array_equal(table.frame[["温度", "湿度"]], [[np.nan, 2], [3, np.nan], [5, 6.5]])
    assert (list(table.frame["地点"]), list(table.line_numbers)) == (["a", "b", "c"], [5, 6, 7])
    assert [(problem.line, problem.column) for problem in table.issues] == [(5, "温度"), (6, "湿度")]


@pytest.mark.parametrize(
    ("header", "names"),
    [("", ["column 1", "column 2"]), ("甲,乙\na,b\n", ["a", "b"]), ("x,2024\n", ["x", "2024"])],
)
def test_read_table_derives_column_names(header, names):
    frame = read_table(NamedBytes("file", f"{header}1,2\n3,4\n5,6\n".encode())).frame
    assert (list(frame), frame.to_numpy().tolist()) == (names, [[1, 2], [3, 4], [5, 6]])
