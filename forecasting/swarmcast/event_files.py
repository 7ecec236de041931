"""Read a job's `events` from a file. A `Job` holds the events themselves, so models never open it."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swarmcast.errors import SettingsError


def load_event_file(options: Mapping[str, Any], directory: Path | None = None) -> dict[str, Any]:
    """Return a job's `options` with the rows of the CSV file that `events` names, relative to `directory`."""
    return {
        key: _read_csv_rows((directory or Path()) / Path(value).expanduser())
        if key.lower() == "events" and isinstance(value, str | os.PathLike)
        else value
        for key, value in options.items()
    }


def _read_csv_rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restkey="a cell without a header", skipinitialspace=True)
            return [row for row in rows if any(row.values())]
    except (OSError, UnicodeError, csv.Error) as error:
        raise SettingsError(f"events: cannot read {path} as a UTF-8 CSV file: {error}") from None
