"""Read observations as jobs see them: without withdrawn rows, and with corrections after their originals."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.state import DataVersion
from swarmcast.timeseries.panel import (
    SHARED_SERIES,
    Panel,
    add_shared_covariates,
    build_panel,
    list_external_variables,
)
from swarmcast_storage.snapshot import LOW_MEMORY_SCAN_OPTIONS, convert_to_timestamp, translate_store_errors
from swarmcast_storage.sources.transaction import get_last_batch
from swarmcast_storage.store import Store
from swarmcast_storage.tables import OBSERVATIONS, WITHDRAWALS
from swarmcast_storage.withdrawals import build_active_withdrawal_filter

_COLUMNS = ["series", "variable", "time", "value", "available_at", "batch"]


class ObservationReader:
    """Reads one snapshot of the observations and withdrawals, or an earlier `DataVersion` of it."""

    def __init__(self, store: Store) -> None:
        self._observations, withdrawals = store.open_snapshot(OBSERVATIONS), store.open_snapshot(WITHDRAWALS)
        self._withdrawals = withdrawals.read_rows()
        self.batch, self.withdrawal_count = get_last_batch(self._observations), withdrawals.append_count

    def get_data_version(self, cutoff: int) -> DataVersion:
        return DataVersion(cutoff, self.batch, self.withdrawal_count)

    def read_rows(self, data_version: DataVersion | None = None, **filters: Any) -> pa.Table:
        """Return the rows that are not withdrawn, in order of ingestion, now or as of `data_version`."""
        if data_version and data_version.batch is not None:
            filters["batch"] = (None, data_version.batch)
        is_visible = _build_visibility_filter(self._select_withdrawals(data_version))
        return self._observations.read_rows(is_visible, _COLUMNS, **filters).sort_by("batch")

    def build_panel(
        self, job: ResolvedJob, rows: pa.Table, data_version: DataVersion | None = None, **filters: Any
    ) -> Panel:
        """Group `rows` by series, and add the variables of other series, which are read with `filters`."""
        panel, covariates = build_panel(rows), {*job.future, *job.past}
        if (
            not job.qualified
            and not job.related
            and all(covariates <= each.keys() for each in panel.values())
        ):
            return panel
        shared_rows = self.read_rows(data_version, **_build_job_filters(job, ()), **filters)
        return add_shared_covariates(panel, build_panel(shared_rows), job)

    def read_panel(
        self, job: ResolvedJob, series: Collection[str], data_version: DataVersion | None = None
    ) -> Panel:
        rows = self.read_rows(data_version, series=set(series), variable=set(job.variables))
        return self.build_panel(job, rows, data_version)

    def has_retroactive_changes(self, job: ResolvedJob, series: Collection[str], since: DataVersion) -> bool:
        """Return whether the rows that are available at `since.cutoff` may have changed after `since`."""
        if self.has_new_withdrawals(since):
            return True
        if since.batch is None or since.batch >= self.batch:
            return False
        is_backdated = pc.field("available_at").is_null() | (
            pc.field("available_at") <= convert_to_timestamp(since.cutoff)
        )
        return self._has_rows(is_backdated, job, series, batch=(since.batch + 1, None))

    def has_new_withdrawals(self, since: DataVersion) -> bool:
        return len(self._select_withdrawals(since)) < len(self._withdrawals)

    def has_new_rows(self, job: ResolvedJob, series: Collection[str], since: DataVersion, end: int) -> bool:
        """Return whether rows for times before `end` were ingested or became available after `since`."""
        is_new = pc.field("available_at") > convert_to_timestamp(since.cutoff)
        if since.batch is not None:
            is_new |= pc.field("batch") > since.batch
        return self._has_rows(is_new, job, series, time=(None, end - 1))

    def _has_rows(
        self, where: pc.Expression, job: ResolvedJob, series: Collection[str], **filters: Any
    ) -> bool:
        filters |= _build_job_filters(job, series)
        return len(self._observations.read_rows(where, ["batch"], **filters)) > 0

    def _select_withdrawals(self, data_version: DataVersion | None) -> pa.Table:
        """Return the withdrawal records that existed at `data_version`."""
        if data_version is None:
            return self._withdrawals
        is_unnumbered = pc.field("number").is_null()
        if data_version.withdrawal_count is None:  # an older store records only the wall clock
            return self._withdrawals.filter(
                is_unnumbered & (pc.field("at") <= convert_to_timestamp(data_version.cutoff))
            )
        return self._withdrawals.filter(is_unnumbered | (pc.field("number") < data_version.withdrawal_count))


def read_visibility_filter(store: Store) -> pc.Expression | None:
    """Return the filter that hides withdrawn observations, or None if there are none."""
    return _build_visibility_filter(store.read_rows(WITHDRAWALS))


def read_observation_rows(store: Store, **filters: Any) -> pa.Table:
    """Return the observations that are not withdrawn, in order of ingestion."""
    return ObservationReader(store).read_rows(**filters)


def count_observation_writes(store: Store) -> int:
    return store.open_snapshot(OBSERVATIONS).append_count


def summarize_observations(store: Store, **filters: Any) -> pa.Table:
    """Return the count (`rows`) and the `first` and `last` time of each series and variable, by streaming."""
    dataset = store.open_snapshot(OBSERVATIONS).build_dataset(**filters)
    aggregates = [
        ("time", "hash_count", None, "rows"),
        ("time", "hash_min", None, "first"),
        ("time", "hash_max", None, "last"),
    ]
    with translate_store_errors("read the observations table"):
        batches = dataset.scanner(
            ["series", "variable", "time"], read_visibility_filter(store), **LOW_MEMORY_SCAN_OPTIONS
        ).to_reader()
        source_options = acero.RecordBatchReaderSourceNodeOptions(batches)
        return acero.Declaration.from_sequence(
            [
                acero.Declaration("record_batch_reader_source", source_options),
                acero.Declaration(
                    "aggregate", acero.AggregateNodeOptions(aggregates, ["series", "variable"])
                ),
            ]
        ).to_table(use_threads=False)


def _build_job_filters(job: ResolvedJob, series: Collection[str]) -> dict[str, Any]:
    """Return the filters for every row that `job` reads to forecast `series`."""
    sources = list_external_variables(job).values()
    return {
        "series": {*series, SHARED_SERIES, *(source.series for source in sources)},
        "variable": {*job.variables, *(source.variable for source in sources)},
    }


def _build_visibility_filter(withdrawals: pa.Table) -> pc.Expression | None:
    is_withdrawn = build_active_withdrawal_filter(withdrawals)
    return None if is_withdrawn is None else ~is_withdrawn
