import gzip
import io
from datetime import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from support.files import build_workbook, build_zip, list_labels, list_points, parse_input

from swarmcast_storage.errors import DataError

TIMES = [datetime(2024, 1, 31, hour) for hour in (0, 1)]
EXPECTED = [("2024-01-31 00:00", 1.5), ("2024-01-31 01:00", -2)]
FRAME = pd.DataFrame({"time": TIMES, "load": [1.5, -2]})
CSV, ROWS = FRAME.to_csv(index=False), [list(FRAME), *FRAME.astype(object).to_numpy().tolist()]
RECORDS = FRAME.to_json(orient="records", date_format="iso")


def build_xls_workbook():
    book = xlwt.Workbook()
    sheet, dates = book.add_sheet("a"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for number, (time, load) in enumerate(ROWS):
        sheet.write(number, 0, time, dates)
        sheet.write(number, 1, load)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SOURCES = {
    "gzip": gzip.compress(CSV.encode()),
    "zip": build_zip({"data/load.csv": CSV, "readme.txt": "Hello", "__MACOSX/._load.csv": "x"}),
    "zip of days": build_zip({f"{n}.csv": FRAME[n : n + 1].to_csv(index=False) for n in (0, 1)}),
    "zip of a workbook": build_zip({"load.xlsx": build_workbook(a=ROWS)}),
    "xlsx with notes": build_workbook(
        notes=[["Read me"]], empty=[], data=[[], *([None, *row] for row in ROWS)]
    ),
    "xlsx with a sheet a day": build_workbook(first=ROWS[:2], second=ROWS[::2]),
    "xls": build_xls_workbook(),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_index("time").rename_axis(None).to_parquet(),
    "json lines": FRAME.to_json(orient="records", lines=True, date_format="iso"),
    "json": RECORDS,
    "nested json": f'{{"links": [], "count": 2, "response": {{"data": {RECORDS}}}}}',
    "json of lists": '{"hourly": {"time": ["2024-01-31T00:00", "2024-01-31T01:00"], "load": [1.5, "-2"]}}',
    "pandas": FRAME,
    "pandas with an index": FRAME.set_index("time"),
    "pandas with periods": FRAME.set_index("time").to_period("h"),
    "pandas filtered": FRAME.set_axis([4, 9]),
    "pandas series": FRAME.set_index("time")["load"],
    "pandas objects": FRAME.assign(load=[Decimal("1.5"), "-2"]).astype(object),
    "polars": pl.DataFrame(FRAME).with_columns(pl.col("time").cast(pl.String)),
    "polars lazy": pl.LazyFrame(
        {"date": [TIMES[0].date()] * 2, "time": [t.time() for t in TIMES], "load": [1.5, -2]}
    ),
    "arrow": pa.table({"time": TIMES, "load": [Decimal("1.5"), Decimal(-2)]}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_read_observations_reads_each_format(name):
    parsed = parse_input(SOURCES[name])
    assert (list_points(parsed), list_labels(parsed)) == (EXPECTED, [("default", "load")])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_read_observations_reads_nixtla_frame_with_timezone(frame):
    ids, times = pd.Categorical(["b", "a"]), pd.DatetimeIndex(TIMES, tz="Asia/Tokyo")
    parsed = parse_input(frame(pd.DataFrame({"unique_id": ids, "ds": times, "y": [1, 2]})))
    assert parsed.to_frame().to_numpy().tolist() == [["a", "y", times[1], 2], ["b", "y", times[0], 1]]
    assert parsed.timezone == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("name", "encoding", "explicit_encoding"),
    [
        ("Naë Fâtô \u2212 µ", "utf-8", None),
        ("Prévision", "utf-8-sig", None),
        ("Prévision", "utf-16", None),
        ("Netzlast Originalauflösungen", "cp1252", None),
        ("Zürich", "cp1252", None),
        ("Température °C", "cp1252", None),
        ("总有功功率", "gb18030", None),
        ("実績(万kW)", "cp932", None),
        ("Нагрузка", "cp1251", "windows-1251"),
        ("Température °C", "latin-1", "latin-1"),
        ("Prévision", "utf-8", "cp1252"),
    ],
)
def test_read_observations_decodes_each_encoding(name, encoding, explicit_encoding):
    assert list_labels(
        parse_input(CSV.replace("load", name).encode(encoding), encoding=explicit_encoding)
    ) == [("default", name)]


@pytest.mark.parametrize("sheet", ["south", " SOUTH", 2])
def test_read_observations_selects_sheet_by_name_or_number(sheet):
    book = build_workbook(north=[ROWS[0], [TIMES[0], 9]], south=ROWS)
    assert list_points(parse_input(book, sheet=sheet)) == EXPECTED
    with pytest.raises(DataError, match=r"sheet 'north', row 2 and sheet 'south', row 2: .* --sheet"):
        parse_input(book)
    with pytest.raises(DataError, match="no sheet is called 'east'; there are 'north', 'south'"):
        parse_input(book, sheet="east")


def test_read_observations_notes_skipped_sheets():
    parsed = parse_input(build_workbook(load=ROWS, price=[["time", "price"], *ROWS[1:]]))
    assert parsed.notes == ["read 'load' and not 'price'; choose with --sheet"]


def test_read_observations_reports_invalid_json_line():
    parsed = parse_input(SOURCES["json lines"] + '{"time": "2024-')
    assert (list_points(parsed), [problem.line for problem in parsed.issues]) == (EXPECTED, [3])


@pytest.mark.parametrize("name", ["gzip", "zip", "xlsx with notes", "xls", "parquet", "json"])
def test_read_observations_rejects_truncated_file(name):
    with pytest.raises(DataError, match=r"^file: .*(truncated|damaged)"):
        parse_input(SOURCES[name][: len(SOURCES[name]) // 3])


def test_read_observations_rejects_invalid_source(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: the file cannot be opened"):
        parse_input(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="pandas, Polars or Arrow"):
        parse_input(7)
