"""The tables on a workbook's sheets."""

import io
from contextlib import suppress

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from swarmcast_storage.errors import DataError
from swarmcast_storage.reading import limits
from swarmcast_storage.reading.cells import Cells, NoRowsError, build_text_table, find_column
from swarmcast_storage.reading.layout import find_table

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
XLSX_WORKBOOK_MEMBER = "xl/workbook.xml"


def read_workbook_tables(data: bytes, requested_sheet: str | None) -> dict[str, Cells]:
    """Return the table on `requested_sheet`, or on each visible sheet that has one, by sheet name."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible_worksheet = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if (sheet.typ, sheet.visible) == visible_worksheet
        ]
        tables = {}
        for name in (
            [find_column(requested_sheet, workbook.sheet_names, "sheet")] if requested_sheet else names
        ):
            with suppress(NoRowsError):
                tables[name] = find_table(
                    _read_sheet(workbook.get_sheet_by_name(name, load_merged_cells=False))
                )
    except BaseException as error:  # a panic in calamine is not an Exception, and its class is not importable
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        if str(error).startswith("Cell limit exceeded"):  # calamine has no exception class for its own limit
            raise limits.build_limit_error(limits.MAX_SHEET_CELL_COUNT, "cells in a sheet") from None
        raise DataError(f"the workbook is damaged or locked ({error})") from None
    return tables


def _read_sheet(sheet: CalamineSheet) -> Cells:
    last_row, last_column = sheet.end or (0, 0)
    limits.check_limit((last_row + 1) * (last_column + 1), limits.MAX_SHEET_CELL_COUNT, "cells in a sheet")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    columns = (
        [cell.value if isinstance(cell, CellError) else cell for cell in column]
        for column in zip(*rows, strict=True)
    )
    return Cells(build_text_table(columns), np.arange(1, len(rows) + 1), ("row",))
