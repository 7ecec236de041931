"""Deliver to a directory: one atomically written file for each job and origin."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
from filelock import FileLock

from swarmcast_storage.deliveries.options import DirectoryDelivery
from swarmcast_storage.deliveries.writer import ForecastWriter
from swarmcast_storage.environment import expand_variables
from swarmcast_storage.writing import write_frame

LOCK_TIMEOUT_SECONDS = 60


@contextmanager
def open_writer(delivery: DirectoryDelivery, project_directory: Path, job: str) -> Iterator[ForecastWriter]:
    """Yield a writer that replaces an origin's file, while holding an inter-process lock for `job`."""
    output_directory = project_directory / Path(expand_variables(delivery.path)).expanduser() / job
    output_directory.mkdir(parents=True, exist_ok=True)

    def write_forecasts(origin: int, rows: pd.DataFrame) -> dict[str, str]:
        file_name = f"{datetime.fromtimestamp(origin, UTC):%Y%m%dT%H%M%SZ}.{delivery.format}"
        write_frame(rows, output_directory / file_name)
        return {}

    # The operating system releases the lock when its process exits.
    with FileLock(output_directory.with_name(f".{job}.{delivery.format}.lock"), timeout=LOCK_TIMEOUT_SECONDS):
        yield write_forecasts
