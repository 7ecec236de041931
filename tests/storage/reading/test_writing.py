import csv

import pandas as pd
import pytest
from openpyxl import load_workbook
from support.files import list_labels, list_points, parse_input

from swarmcast_storage.errors import LimitError, SettingsError
from swarmcast_storage.writing import (
    OUTPUT_EXTENSIONS,
    format_csv,
    open_atomic_writer,
    write_frame,
    write_workbook,
)

NAMES = ["=1+1", "@SUM(A1)", "+cmd", "-x", 'a,"b"']
FORMULA_FRAME = pd.DataFrame({"=name": NAMES, "value": -1.5})


def test_csv_text_escapes_formulas_but_not_negative_numbers():
    header, *rows = csv.reader(format_csv(FORMULA_FRAME).splitlines())
    assert header == ["'=name", "value"]
    assert rows == [[text, "-1.5"] for text in ("'=1+1", "'@SUM(A1)", "'+cmd", "'-x", 'a,"b"')]


def test_write_workbook_stores_formulas_as_text(tmp_path):
    write_workbook({"a/b": FORMULA_FRAME}, tmp_path / "out.xlsx")
    names, values = load_workbook(tmp_path / "out.xlsx")["a_b"].columns
    assert [(cell.value, cell.data_type) for cell in names] == [(name, "s") for name in ["=name", *NAMES]]
    assert {(cell.value, cell.data_type) for cell in values[1:]} == {(-1.5, "n")}


def test_csv_text_writes_offsets_of_aware_times():
    times = pd.date_range("2024-11-03 04:00Z", periods=2, freq="h").tz_convert("America/St_Johns")
    assert format_csv(pd.DataFrame({"zoned": times, "bare": [times[0].tz_localize(None), pd.NaT]})) == (
        "zoned,bare\n2024-11-03T01:30:00-02:30,2024-11-03T01:30:00\n2024-11-03T01:30:00-03:30,\n"
    )


@pytest.mark.parametrize("ending", OUTPUT_EXTENSIONS)
def test_write_frame_round_trips(tmp_path, ending):
    parsed = parse_input(
        "t,zone,=v\n2024-10-27 02:00,=a,-1\n2024-10-27 02:00,=a,2.125", timezone="Europe/Berlin"
    )
    write_frame(parsed.to_frame(), path := tmp_path / f"out{ending}")
    assert list_points(parse_input(path)) == [("2024-10-27 00:00", -1), ("2024-10-27 01:00", 2.125)]
    assert list_labels(parse_input(path)) == [("=a", "=v")]


def test_replacing_preserves_file_on_failure(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), open_atomic_writer(path) as file:
        file.write(b"new" * (1 // 0))
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(
    ("name", "message"), [("out.txt", "must end in"), ("absent/out.csv", "no directory")]
)
def test_write_frame_rejects_invalid_path(tmp_path, name, message):
    with pytest.raises(SettingsError, match=message):
        write_frame(FORMULA_FRAME, tmp_path / name)


def test_write_frame_rejects_too_many_sheet_rows(tmp_path):
    with pytest.raises(LimitError, match="1,048,575 rows"):
        write_frame(pd.DataFrame({"n": range(1_048_576)}), tmp_path / "out.xlsx")
