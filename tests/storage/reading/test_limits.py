import gzip
import io
import resource
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook
from support.files import build_workbook, build_zip, parse_input

from swarmcast_storage.errors import LimitError
from swarmcast_storage.reading import limits

HEADER = b"time,load\n"
MINUTES = "time,load\n" + "".join(f"2024-01-01 00:{minute:02},1\n" for minute in range(60))


def build_sparse_workbook():
    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_zip_bomb(name):
    with (
        zipfile.ZipFile(
            buffer := io.BytesIO(build_workbook(a=[[1]]) if "xl" in name else b""), "a", 8, compresslevel=1
        ) as archive,
        archive.open(name, "w") as file,
    ):
        file.write(b"0" * 110_000_000)
    return buffer.getvalue()


OVERSIZED_FILES = {
    "gzip-bomb": (lambda: gzip.compress(b"0" * 10_000_000) * 800, "decompressed bytes"),
    "zip-bomb": (lambda: build_zip_bomb("a.csv"), "decompressed bytes"),
    "workbook-bomb": (lambda: build_zip_bomb("xl/sharedStrings2.xml"), "decompressed bytes"),
    "nested": (lambda: build_zip({"a.zip": build_zip({"a.gz": gzip.compress(HEADER)})}), "nested archives"),
    "far-corner": (build_sparse_workbook, "50,000,000 cells in a sheet"),
    "columns": (lambda: b"time" + b",a" * 1_000_000, "20,000 columns"),
    "late-wide-row": (lambda: HEADER + b"2024-01-01,1\n" * 400 + b"1," * 500_000, "20,000 columns"),
    "year-9999": (lambda: f"{MINUTES}9999-12-31 00:00,1".encode(), "line 62: '9999-12-31 00:00' is outside"),
    "year-2204": (lambda: f"{MINUTES}2204-01-01 00:00,1".encode(), "line 62: '2204-01-01 00:00' extends"),
}
READ_EACH = """
import sys
from swarmcast_storage.errors import LimitError
from swarmcast_storage.reading import read_observations
for path in sys.argv[1:]:
    try:
        read_observations(path)
    except LimitError as error:
        print(error)
"""


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def test_read_observations_rejects_oversized_files_within_resource_limits(tmp_path):
    for name, (content, _) in OVERSIZED_FILES.items():
        (tmp_path / name).write_bytes(content())
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    command = [sys.executable, "-c", READ_EACH, *OVERSIZED_FILES, "huge"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=set_resource_limits
    )
    assert process.returncode == 0, process.stderr
    causes = [*(cause for _, cause in OVERSIZED_FILES.values()), "2,000,000,000 bytes"]
    for message, cause in zip(process.stdout.splitlines(), causes, strict=True):
        assert cause in message
        assert "limit" in message


def test_read_observations_applies_year_limit_to_frames():
    times = pd.Series(["2024-01-01", "9999-12-31"], dtype="datetime64[s]")
    with pytest.raises(LimitError, match="row 2"):
        parse_input(pd.DataFrame({"time": times, "load": 1}))


def test_read_observations_notes_outlying_year():
    parsed = parse_input("t,v\n2024-01-01,1\n2042-01-02,1\n2024-01-03,1\n2024-01-04,1")
    assert parsed.notes == ["line 3: '2042-01-02' is far from all other times; check its year"]
