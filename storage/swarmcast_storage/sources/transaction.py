"""The transaction that stores what one poll of one source has read."""

from collections import Counter
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast_storage.reading import ParsedInput
from swarmcast_storage.snapshot import ConflictError, Snapshot
from swarmcast_storage.sources.names import match_known_names
from swarmcast_storage.store import Row, Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import INPUTS, OBSERVATIONS, WITHDRAWALS
from swarmcast_storage.withdrawals import build_withdrawal_filter, select_active_withdrawals

MAX_PENDING_ROW_COUNT = 2_000_000
MAX_FIRST_LOAD_SECONDS = 86_400  # ends the first load of a source that fails midway at every poll


def get_last_batch(snapshot: Snapshot) -> int:
    """Return the highest batch number in `snapshot`, or 0 if it is empty."""
    files = snapshot.list_files()
    return int(pc.max(files["max.batch"]).as_py()) if len(files) else 0


def _select_latest_records(records: pa.Table) -> pa.Table:
    latest_batches = records.group_by("input").aggregate([("batch", "max")])["batch_max"]
    return records.filter(pc.is_in(records["batch"], latest_batches))


class IngestTransaction:
    """Create it before reading the source. It raises `ConflictError` if another process commits meanwhile.

    Observations are committed before their records in `inputs`. After a crash between the two commits, the
    input is read again, which adds no rows. Each record is appended to `committed_records` once its rows are
    stored.
    """

    def __init__(self, store: Store, source_name: str, now: int, committed_records: list[Row]) -> None:
        self.store, self.source_name, self.now = store, source_name, now
        self._committed_records = committed_records
        self._inputs_snapshot, self._observations_snapshot = (
            store.open_snapshot(INPUTS),
            store.open_snapshot(OBSERVATIONS),
        )
        self._batch = max(get_last_batch(self._inputs_snapshot), get_last_batch(self._observations_snapshot))
        columns = [name for name in INPUTS.schema.names if name != "cursor"]  # only the latest one is needed
        self._records = self._inputs_snapshot.read_rows(None, columns, source=source_name)
        self.latest_records = _select_latest_records(self._records)
        self.source_record = self.get_latest_record(source_name)  # the cursor, and any failure
        if self.source_record:
            cursors = self._inputs_snapshot.read_rows(None, ["cursor"], batch=self.source_record["batch"])
            self.source_record["cursor"] = cursors["cursor"][0].as_py()
        load_start = pc.min(self._records.filter(pc.field("rows") > 0)["at"]).as_py()
        is_load_recent = load_start is None or now - load_start.timestamp() <= MAX_FIRST_LOAD_SECONDS
        self.is_history = is_load_recent and not pc.any(self._records["loaded"]).as_py()
        self._has_rows = load_start is not None
        self._pending_records: list[Row] = []
        self._pending_tables: list[pa.Table] = []
        self._pending_row_count = 0
        self._commit_counts: Counter[str] = Counter()

    @cached_property
    def ingested_records(self) -> pa.Table:
        """The latest record of each input with the outcome `ingested`."""
        return _select_latest_records(self._records.filter(pc.field("outcome") == "ingested"))

    @cached_property
    def file_withdrawals(self) -> list[Row]:
        """Withdrawals of files. Unlike those of periods, they let another file add the same rows again."""
        return [
            record
            for record in select_active_withdrawals(self.store.read_rows(WITHDRAWALS))
            if record["input"]
        ]

    def get_latest_record(self, input_name: str) -> Row:
        """Return the latest record of `input_name`, or an empty dictionary."""
        return next(iter(convert_to_records(self.latest_records.filter(pc.field("input") == input_name))), {})

    def is_message_recorded(self, message: str) -> bool:
        return bool(pc.any(pc.equal(self._records["message"], message)).as_py())

    def add_record(self, input_name: str, outcome: str, **fields: Any) -> None:
        """Queue a record for `inputs`. With `is_optional=True`, it is stored only if its input adds rows."""
        self._pending_records.append(self._build_record(input_name, outcome, fields))

    def add_observations(self, input_name: str, reading: ParsedInput, is_reread: bool, **fields: Any) -> None:
        """Queue the observations of an input, and its record. `is_reread` is true if it was read before."""
        if self._pending_row_count >= MAX_PENDING_ROW_COUNT:
            self.commit(is_complete=False)
            self._inputs_snapshot = self._reopen_snapshot(self._inputs_snapshot)
            self._observations_snapshot = self._reopen_snapshot(self._observations_snapshot)
        rows = match_known_names(reading.table, "variable", self._known_variables)
        if reading.options.wide:
            rows = match_known_names(rows, "series", self._known_series)
        first_time, last_time = (bound.value // 1_000_000 for bound in pc.min_max(rows["time"]).values())
        fields |= {"rows": len(rows), "first_time": first_time, "last_time": last_time}
        fields |= {"skipped": len(reading.issues), "variables": pc.unique(rows["variable"]).to_pylist()}
        self.add_record(input_name, "ingested", **fields)
        for column, value in {"input": input_name, "batch": self._batch, "is_reread": is_reread}.items():
            rows = rows.append_column(column, pa.repeat(value, len(rows)))
        self._pending_tables.append(rows)
        self._pending_row_count += len(rows)

    def commit(self, is_complete: bool = True, source_state: Row | None = None) -> None:
        """Store the queued rows and records. The first complete poll with rows ends the first load.

        `source_state` has the fields of a final record of the source, which is stored if it differs from the
        previous one.
        """
        if self._pending_row_count:
            self._commit_observations()
        records = [each for each in self._pending_records if each["added"] or not each.get("is_optional")]
        self._pending_records, self._pending_tables, self._pending_row_count = [], [], 0
        source_records = (record for record in reversed(records) if record["input"] == self.source_name)
        self.source_record = next(source_records, self.source_record)
        if source_state and _get_state_key(source_state) != _get_state_key(self.source_record):
            records.append(self._build_record(self.source_name, source_state["outcome"], source_state))
        self._committed_records.extend(records)
        if records:
            records[-1]["loaded"] = is_complete and self._has_rows
            self._append_rows(self._inputs_snapshot, build_arrow_table(INPUTS, records))

    def _build_record(self, input_name: str, outcome: str, fields: Row) -> Row:
        self._batch += 1
        key = {"source": self.source_name, "input": input_name, "batch": self._batch, "at": self.now}
        return key | {"outcome": outcome, "added": 0} | fields

    def _commit_observations(self) -> None:
        from swarmcast_storage.sources.changes import select_new_rows

        incoming, withdrawn_filter = (
            pa.concat_tables(self._pending_tables),
            build_withdrawal_filter(self.file_withdrawals),
        )
        rows = select_new_rows(
            incoming, self._observations_snapshot, withdrawn_filter, self.now, self.is_history
        )
        if len(rows):
            self._append_rows(self._observations_snapshot, rows)
        self._has_rows = True
        row_counts = {each["values"]: each["counts"] for each in pc.value_counts(rows["batch"]).to_pylist()}
        for record in self._pending_records:
            record["added"] = row_counts.get(record["batch"], 0)

    def _append_rows(self, snapshot: Snapshot, rows: pa.Table) -> None:
        snapshot.commit(snapshot.stage_rows(rows))
        self._commit_counts[snapshot.table.name] += 1

    def _reopen_snapshot(self, snapshot: Snapshot) -> Snapshot:
        latest_snapshot = self.store.open_snapshot(snapshot.table)
        if latest_snapshot.append_count != snapshot.append_count + self._commit_counts.pop(
            snapshot.table.name, 0
        ):
            raise ConflictError(f"another process is ingesting into {self.store.url}")
        return latest_snapshot

    @cached_property
    def _known_variables(self) -> list[str]:
        names = pc.list_flatten(self._inputs_snapshot.read_rows(columns=["variables"])["variables"])
        return list(pc.unique(names).to_pylist())

    @cached_property
    def _known_series(self) -> list[str]:
        """The series in the latest batch of the source that added rows."""
        batch = pc.max(self._records.filter(pc.field("added") > 0)["batch"]).as_py() or 0
        rows = self._observations_snapshot.read_rows(columns=["series"], batch=batch)
        return list(pc.unique(rows["series"]).to_pylist())


def _get_state_key(record: Row) -> tuple[object, object]:
    """Return the cursor and the failure in a source's `record`, which the next poll depends on."""
    cursor = (record["stamp"], record["cursor"]) if record.get("cursor") else None
    failure = (record["message"], record["retry_at"]) if record.get("outcome") == "failed" else None
    return cursor, failure
