"""Filters for withdrawn observations. The rows stay in the store, and readers exclude them."""

from collections.abc import Iterable
from functools import reduce
from operator import and_, or_

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.snapshot import convert_to_timestamp
from swarmcast_storage.store import Row, convert_to_records


def select_active_withdrawals(withdrawals: pa.Table) -> list[Row]:
    """Return the withdrawals that have not been undone, oldest first."""
    records = convert_to_records(withdrawals.sort_by("id"))
    undone_ids = {record["id"] for record in records if record["undone"]}
    return [record for record in records if record["id"] not in undone_ids]


def build_withdrawal_filter(records: Iterable[Row]) -> pc.Expression | None:
    """Return a filter for the observations that `records` withdraw. Later batches do not match it."""
    filters = []
    for record in records:
        terms = [pc.field("batch") <= record["batch"]]
        terms += [pc.field(key) == record[key] for key in ("input", "series", "variable") if record[key]]
        if record["start"] is not None:
            terms += [
                pc.field("time") >= convert_to_timestamp(record["start"]),
                pc.field("time") < convert_to_timestamp(record["end"]),
            ]
        filters.append(reduce(and_, terms))
    return reduce(or_, filters) if filters else None


def build_active_withdrawal_filter(withdrawals: pa.Table) -> pc.Expression | None:
    """Return a filter for all withdrawn observations, or None if no withdrawal is active."""
    return build_withdrawal_filter(select_active_withdrawals(withdrawals))
