"""The fast path for large files must match the general path."""

import pandas as pd
import pyarrow as pa
import pytest
from support.files import build_zip, parse_input

from swarmcast_storage.reading import fast_csv

TIMES = pd.date_range("2024-10-20", periods=600, freq="h")
ROWS = [f"{meter},{time},{number / 8}" for meter in ("west", "east") for number, time in enumerate(TIMES)]
TEXT = "\n".join(["Title", "", "meter,time,load", *ROWS, ""])
REGULAR = {
    "clean": TEXT,
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "utc": TEXT.replace(":00:00", ":00:00Z"),
    "offsets": TEXT.replace(":00:00", ":00:00+05:30"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "padded ids": TEXT.replace("meter", "meter_id").replace("west", "007").replace("east", "7"),
    "blanks": TEXT + "\neast,2025-01-01 00:00:00,N/A\n,2025-01-02 00:00:00,1\n east ,2025-01-03 00:00:00,2",
    "repeats": TEXT + ROWS[0],
}
IRREGULAR = {
    "footer": TEXT + "Source: our meters",
    "comment": TEXT + "# east,2025-01-01 00:00:00,1",
    "bad cell": TEXT + "east,2025-01-01 00:00:00,oops",
    "error cell": TEXT + "east,2025-01-01 00:00:00,#N/A",
    "truncated": TEXT + "east,2025-01-01 00:00:00,7",
    "two tables": (TEXT + "\nmeter,day,peak\n" + "\n".join(ROWS[:9])).replace("2024-", "2024/"),
    "line break": TEXT + '"far\neast",2025-01-01 00:00:00,1\n,2025-01-02 00:00:00,1',
    "latin-1": (TEXT + "Zürich,2025-01-01 00:00:00,1").encode("latin-1"),
}


def lower_fast_path_threshold(monkeypatch):
    monkeypatch.setattr(fast_csv, "MIN_FILE_BYTES", 5000)
    monkeypatch.setattr(fast_csv, "HEAD_BYTES", 2000)


@pytest.mark.parametrize("name", REGULAR | IRREGULAR)
def test_read_regular_csv_matches_general_path(name, monkeypatch):
    content = (REGULAR | IRREGULAR)[name]
    general = parse_input(content)
    lower_fast_path_threshold(monkeypatch)
    fast = parse_input(content)
    assert (fast.table, fast.format_warnings(), fast.timezone) == (
        general.table,
        general.format_warnings(),
        general.timezone,
    )
    data = content if isinstance(content, bytes) else content.encode()
    assert (fast_csv.read_regular_csv(pa.BufferReader(data), None) is not None) == (name in REGULAR)


def test_read_observations_concatenates_large_and_small_zip_members(monkeypatch):
    lower_fast_path_threshold(monkeypatch)
    parsed = parse_input(build_zip({"a.csv": TEXT, "b.csv": "meter,time,load\nwest,2024-11-20 00:00,1"}))
    assert parsed.table.num_rows == len(ROWS) + 1
