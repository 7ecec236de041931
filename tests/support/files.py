"""Build small input files in memory, and summarize their parsed observations."""

import io
import zipfile

from openpyxl import Workbook

from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import NamedBytes, read_observations


def parse_input(content, **options):
    data = content.encode() if isinstance(content, str) else content
    source = NamedBytes("file", data) if isinstance(data, bytes) else data
    return read_observations(source, ReadOptions.parse(options))


def list_points(parsed):
    """Return each observation as ("2024-01-31 13:00", value), with the time in UTC."""
    return [(f"{row['time']:%Y-%m-%d %H:%M}", row["value"]) for row in parsed.table.to_pylist()]


def list_labels(parsed):
    return sorted({(row["series"], row["variable"]) for row in parsed.table.to_pylist()})


def build_workbook(**sheets):
    book = Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
