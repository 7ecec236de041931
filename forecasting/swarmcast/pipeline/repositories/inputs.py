"""The `inputs` table: the files and polls that ingestion has read."""

import pyarrow.compute as pc

from swarmcast_storage.sources.transaction import get_last_batch
from swarmcast_storage.store import Store
from swarmcast_storage.tables import INPUTS, OBSERVATIONS


def list_input_files(store: Store) -> list[str]:
    """Return the SOURCE/NAME of each file that ingestion has read."""
    inputs = store.read_rows(INPUTS, pc.field("input") != pc.field("source"), ["input"])
    return list(pc.unique(inputs["input"]).to_pylist())


def read_last_batch(store: Store) -> int:
    """Return the greatest batch number in use. A batch that adds no observation is only in `inputs`."""
    return max(get_last_batch(store.open_snapshot(table)) for table in (OBSERVATIONS, INPUTS))
