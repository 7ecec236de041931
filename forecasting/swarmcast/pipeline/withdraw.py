"""Withdraw a wrong file or period from what models, scores and queries see, and undo a withdrawal."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from swarmcast.errors import DataError, SettingsError
from swarmcast.pipeline.repositories.inputs import list_input_files, read_last_batch
from swarmcast.pipeline.repositories.withdrawals import (
    WithdrawalRecord,
    append_reversal,
    append_withdrawal,
    count_covered_rows,
)
from swarmcast_storage.store import Store

MAX_LISTED_INPUT_COUNT = 10


def withdraw_file(store: Store, file: str, reason: str | None = None) -> tuple[int, int]:
    """Hide the rows ingested from `file` so far. Returns the withdrawal's id and the row count."""
    input_name = _resolve_input_name(store, file)
    return _withdraw_rows(
        store, f"{input_name} has no rows left to withdraw", input=input_name, reason=reason
    )


def withdraw_period(
    store: Store,
    start: int,
    end: int,
    series: str | None = None,
    variable: str | None = None,
    reason: str | None = None,
) -> tuple[int, int]:
    """Hide the rows stored so far for [`start`, `end`). Returns the withdrawal's id and the row count."""
    start_time, end_time = (datetime.fromtimestamp(timestamp, UTC).isoformat() for timestamp in (start, end))
    if start >= end:
        raise SettingsError(f"--end ({end_time}) must come after --start ({start_time})")
    options = {"--start": start_time, "--end": end_time, "--series": series, "--variable": variable}
    scope = " ".join(f"{flag} {value}" for flag, value in options.items() if value is not None)
    message = f"no observation matches {scope}"
    return _withdraw_rows(
        store, message, start=start, end=end, series=series, variable=variable, reason=reason
    )


def undo_withdrawal(store: Store, withdrawal_id: int) -> None:
    """Make the rows of a withdrawal visible again."""
    append_reversal(store, withdrawal_id)


def _withdraw_rows(store: Store, no_match_message: str, **scope: Any) -> tuple[int, int]:
    record = WithdrawalRecord(int(time.time()), read_last_batch(store), **scope)
    if not (row_count := count_covered_rows(store, record)):
        raise DataError(no_match_message)
    return append_withdrawal(store, record), row_count


def _resolve_input_name(store: Store, file: str) -> str:
    """Return the stored SOURCE/NAME of `file`, which may be that, the name alone, or the file's path."""
    names, path = list_input_files(store), "/" + Path(file).as_posix()
    name_matches = [name for name in names if f"/{name}".endswith(path)]
    path_matches = [name for name in names if path.endswith(name[name.index("/") :])]
    matches = [name for name in path_matches if path.endswith(f"/{name}")] or name_matches or path_matches
    if len(matches) > 1:
        candidates = ", ".join(sorted(matches)[:MAX_LISTED_INPUT_COUNT])
        raise SettingsError(f"several files are named {file}; give one of {candidates}")
    if not matches:
        raise SettingsError(f'{file} was never ingested; `swarmcast sql "from inputs"` lists what was')
    return matches[0]
