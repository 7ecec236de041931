"""Size limits of one input file, each checked before the allocation that it guards."""

from swarmcast_storage.errors import LimitError

MAX_FILE_BYTES = 2_000_000_000
MAX_COLUMN_COUNT = 20_000
MAX_CELL_COUNT = 500_000_000
MAX_SHEET_CELL_COUNT = 50_000_000  # from A1 to the last filled row and column
MAX_XML_BYTES = 100_000_000
MAX_XML_POINT_COUNT = 5_000_000  # including those that curve type A03 omits
MAX_ISSUE_COUNT = 1_000_000
VALID_YEARS = range(1700, 3000)
MAX_GRID_STEP_COUNT = 5_000_000  # from the first time to the last, unless a tenth of the steps have rows


def compute_max_decompressed_bytes(compressed_bytes: int) -> int:
    """Return the decompression limit. Real tables compress by a factor of 10 to 20, and bombs by over 100."""
    return min(MAX_FILE_BYTES, max(100_000_000, 100 * compressed_bytes))


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise build_limit_error(limit, unit)


def build_limit_error(limit: int, unit: str) -> LimitError:
    return LimitError(f"the input exceeds the limit of {limit:,} {unit}; split it or remove unused data")


def check_shape(row_count: int, column_count: int) -> None:
    check_limit(column_count, MAX_COLUMN_COUNT, "columns")
    check_limit(row_count * column_count, MAX_CELL_COUNT, "cells")
