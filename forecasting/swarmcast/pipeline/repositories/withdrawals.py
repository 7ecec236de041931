"""The `withdrawals` table."""

import time
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.errors import SettingsError
from swarmcast.pipeline.repositories.observations import read_visibility_filter
from swarmcast_storage.snapshot import Snapshot, translate_store_errors
from swarmcast_storage.store import Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import OBSERVATIONS, WITHDRAWALS
from swarmcast_storage.withdrawals import build_withdrawal_filter, select_active_withdrawals


@dataclass(frozen=True)
class WithdrawalRecord:
    """A row of `withdrawals`. It covers the rows up to `batch` that match each field that is not None."""

    at: int  # the wall clock
    batch: int
    input: str | None = None
    series: str | None = None
    variable: str | None = None
    start: int | None = None
    end: int | None = None
    reason: str | None = None
    undone: bool = False
    id: int | None = None  # assigned on insertion, as is `number`
    number: int | None = None


def list_active_withdrawals(store: Store) -> list[WithdrawalRecord]:
    """Return the withdrawals that have not been undone, oldest first."""
    return [WithdrawalRecord(**row) for row in select_active_withdrawals(store.read_rows(WITHDRAWALS))]


def append_withdrawal(store: Store, record: WithdrawalRecord) -> int:
    """Store `record` under a new id, and return the id."""

    def build_rows(snapshot: Snapshot) -> pa.Table:
        withdrawal_id = (pc.max(snapshot.read_rows()["id"]).as_py() or 0) + 1
        return build_arrow_table(
            WITHDRAWALS, [vars(replace(record, id=withdrawal_id, number=snapshot.append_count))]
        )

    return int(convert_to_records(store.run_transaction(WITHDRAWALS, build_rows))[0]["id"])


def append_reversal(store: Store, withdrawal_id: int) -> None:
    """Undo a withdrawal. Raises `SettingsError` unless it is active."""

    def build_rows(snapshot: Snapshot) -> pa.Table:
        for row in select_active_withdrawals(snapshot.read_rows()):
            if row["id"] == withdrawal_id:
                changes = {"undone": True, "at": int(time.time()), "number": snapshot.append_count}
                return build_arrow_table(WITHDRAWALS, [row | changes])
        raise SettingsError(f"no withdrawal {withdrawal_id} is active; `swarmcast withdraw` lists them")

    store.run_transaction(WITHDRAWALS, build_rows)


def count_covered_rows(store: Store, record: WithdrawalRecord) -> int:
    """Return the number of observations that `record` covers and no active withdrawal hides already."""
    is_covered, is_visible = build_withdrawal_filter([vars(record)]), read_visibility_filter(store)
    observations = store.open_snapshot(OBSERVATIONS)
    with translate_store_errors("read the observations table"):
        rows = observations.build_dataset(time=(record.start, record.end))
        return int(rows.count_rows(is_covered if is_visible is None else is_covered & is_visible))
