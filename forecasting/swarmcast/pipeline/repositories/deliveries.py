"""The `deliveries` table: what each delivery has received, and its failures."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.pipeline.repositories import forecasts
from swarmcast.pipeline.repositories.forecast_frames import FRAME_SOURCE_COLUMNS
from swarmcast_storage.store import Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import DELIVERIES, FORECASTS

FAILURE_RECORD_INTERVAL_SECONDS = 300  # a repeated failure is recorded once per interval


@dataclass(frozen=True)
class DeliveryRecord:
    """A row of `deliveries`. The field names are its columns."""

    delivery: str
    job: str
    at: int
    origin: int | None = None
    rows: int = 0  # the number of series delivered for `origin`
    error: str | None = None


def append_deliveries(store: Store, records: Sequence[DeliveryRecord]) -> None:
    store.append_rows(DELIVERIES, build_arrow_table(DELIVERIES, map(vars, records)))


def record_delivery_failure(store: Store, delivery: str, job: str, at: int, error: str) -> None:
    """Record `error`, unless the same one was recorded in the last `FAILURE_RECORD_INTERVAL_SECONDS`."""
    interval = at - FAILURE_RECORD_INTERVAL_SECONDS, at
    if not len(store.read_rows(DELIVERIES, at=interval, delivery=delivery, job=job, error=error)):
        append_deliveries(store, [DeliveryRecord(delivery, job, at, error=error)])


def find_pending_origins(store: Store, delivery: str, job: str) -> dict[int, int]:
    """Map each origin with undelivered forecasts, newest first, to its number of delivered ones."""
    delivered_counts = _read_delivered_counts(store, delivery, job)
    snapshot = store.open_snapshot(FORECASTS)
    pending_count = forecasts.count_forecasts(snapshot, job) - sum(delivered_counts.values())
    # Older origins are scanned only if the latest do not account for `pending_count`, as after a backfill.
    pending_counts: dict[int, int] = {}
    for min_origin in (max(delivered_counts, default=None), None):
        if sum(pending_counts.values()) < pending_count:
            pending_counts = {
                origin: count - delivered_counts.get(origin, 0)
                for origin, count in forecasts.count_forecasts_by_origin(snapshot, job, min_origin).items()
                if count > delivered_counts.get(origin, 0)
            }
    return {origin: delivered_counts.get(origin, 0) for origin in sorted(pending_counts, reverse=True)}


def read_forecasts_to_deliver(store: Store, job: str, origin: int) -> pa.Table:
    """Return the `FRAME_SOURCE_COLUMNS` of every series' forecast from `origin`."""
    snapshot = store.open_snapshot(FORECASTS)
    return forecasts.read_forecast_columns(snapshot, job, FRAME_SOURCE_COLUMNS, origins=(origin, origin))


def _read_delivered_counts(store: Store, delivery: str, job: str) -> dict[int, int]:
    records = store.read_rows(
        DELIVERIES, (pc.field("delivery") == delivery) & (pc.field("rows") > 0), ["origin", "rows"], job=job
    )
    rows = convert_to_records(records.group_by("origin").aggregate([("rows", "max")]))
    return {row["origin"]: row["rows_max"] for row in rows}
