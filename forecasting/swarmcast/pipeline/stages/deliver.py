"""Deliver published forecasts to directories and SQL tables. The store determines which are pending."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime

from swarmcast.errors import StoreError
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories.deliveries import (
    DeliveryRecord,
    append_deliveries,
    find_pending_origins,
    read_forecasts_to_deliver,
    record_delivery_failure,
)
from swarmcast.pipeline.repositories.forecast_frames import build_forecast_frame
from swarmcast_storage.deliveries.options import DirectoryDelivery, SqlDelivery
from swarmcast_storage.deliveries.writer import ForecastWriter
from swarmcast_storage.environment import format_redacted_error

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliveryResult:
    rows: int
    """The number of forecasts delivered: one for each series, origin and delivery."""
    problems: list[str]
    """One message for each delivery that failed."""


def deliver_forecasts(project: Project, job: str, at: int) -> DeliveryResult:
    """Send each delivery its pending forecasts of `job`. A failed delivery is retried by the next call."""
    sent_counts: list[int] = []
    problems = []
    for name, delivery in project.deliveries.items():
        if job in (delivery.jobs or project.jobs) and find_pending_origins(project.store, name, job):
            try:
                _send_pending_forecasts(project, name, job, at, sent_counts)
            except StoreError:
                raise
            except Exception as error:  # database drivers and file systems share no exception class
                message = format_redacted_error(error, delivery)
                problems.append(f"delivery {name}: {message}")
                record_delivery_failure(project.store, name, job, at, message)
    return DeliveryResult(sum(sent_counts), problems)


def _send_pending_forecasts(project: Project, name: str, job: str, at: int, sent_counts: list[int]) -> None:
    """Send, then record. A crash between the two repeats the send, which is idempotent."""
    records: list[DeliveryRecord] = []
    with _open_writer(project, project.deliveries[name], job) as write_forecasts:
        try:
            # Computed again under the writer's lock, since another process may have delivered.
            for origin, delivered_count in find_pending_origins(project.store, name, job).items():
                forecasts = read_forecasts_to_deliver(project.store, job, origin)
                differences = write_forecasts(
                    origin, build_forecast_frame(forecasts, project.jobs[job].timezone)
                )
                records.append(DeliveryRecord(name, job, at, origin, rows=len(forecasts)))
                for series, difference in differences.items():
                    message = f"series '{series}' keeps the values of an earlier delivery: {difference}"
                    records.append(DeliveryRecord(name, job, at, origin, error=message))
                    origin_time = datetime.fromtimestamp(origin, project.jobs[job].zone).isoformat()
                    logger.warning(
                        "Warning: delivery %s, job %s, origin %s: %s", name, job, origin_time, message
                    )
                sent_counts.append(len(forecasts) - delivered_count)
        finally:
            append_deliveries(project.store, records)


def _open_writer(
    project: Project, delivery: DirectoryDelivery | SqlDelivery, job: str
) -> AbstractContextManager[ForecastWriter]:
    if isinstance(delivery, DirectoryDelivery):
        from swarmcast_storage.deliveries import directory

        return directory.open_writer(delivery, project.directory, job)
    from swarmcast_storage.deliveries import sql

    return sql.open_writer(delivery, project.directory, job)
