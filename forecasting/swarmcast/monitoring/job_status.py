"""The status of a job and of each of its series. Windows count back from the job's latest tick."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast.evaluation.metrics import ERROR_TERM_NAMES, compute_scores
from swarmcast.job import ResolvedJob
from swarmcast.monitoring import summaries
from swarmcast.monitoring.snapshot_cache import SnapshotCache
from swarmcast.pipeline.repositories import forecasts, jobs
from swarmcast.pipeline.repositories.forecast_frames import FRAME_SOURCE_COLUMNS, build_forecast_frame
from swarmcast.spans import DAY, Span
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.store import Store
from swarmcast_storage.tables import FORECASTS, JOBS, RUNS, SCORES

SeriesStatus = Literal["missed", "stale", "fallback", "worse", "drift", "ok"]  # worst first
MAX_RELATIVE_MAE = 1.1  # times seasonal naive's MAE
ALL_LEADS = "all"
_WINDOWS = ("1d", "7d", "28d")
_LONG_WINDOWS = ("28d", "1y")  # for jobs that forecast less than daily


@dataclass(frozen=True)
class JobStatus:
    """The series of one job that has published. Retired ones are left out."""

    cache: SnapshotCache
    name: str
    job: ResolvedJob
    tick: int
    origin: int  # of the latest forecast
    next_due: int
    window_starts: dict[str, int]  # the first origin of each rolling window, shortest first
    health: pd.DataFrame

    @property
    def ranking_window(self) -> str:
        """The window by which series are ranked."""
        return list(self.window_starts)[1]

    def convert_to_local_time(self, times: Any) -> Any:
        """Return `times` in the job's time zone, or naive if it has none."""
        zone = self.job.zone if self.job.timezone else None
        return (times.dt if isinstance(times, pd.Series) else times).tz_convert(zone)

    def convert_epoch_seconds(self, seconds: Any) -> Any:
        """Return UTC `seconds`, a scalar or an array, as times in the job's time zone."""
        return self.convert_to_local_time(pd.to_datetime(seconds, unit="s", utc=True))

    def list_origins(self, series: str | None = None) -> list[int]:
        """Return the origins of the job's or of one series' forecasts, oldest first."""
        return forecasts.list_forecast_origins(self.cache.get_snapshot(FORECASTS), self.name, series)

    def read_forecast_rows(self, origins: pd.Series) -> pd.DataFrame:
        """Return the forecast rows of each series in the index of `origins`, from its origin."""
        parts = [
            self.read_forecast_columns(FRAME_SOURCE_COLUMNS, origins.index[origins == at], (at, at))
            for at in origins.unique()
        ]
        stored = pa.concat_tables(parts or [FORECASTS.schema.empty_table()])
        return build_forecast_frame(stored, self.job.timezone).drop(columns="job")

    def read_forecast_columns(
        self, columns: Sequence[str], series: Collection[str] | None, origins: tuple[int, int]
    ) -> pa.Table:
        """Return `columns` of the forecasts of `series`, or of all if None, in the closed range `origins`."""
        snapshot = self.cache.get_snapshot(FORECASTS)
        return forecasts.read_forecast_columns(snapshot, self.name, columns, series, origins)

    @cached_property
    def ranked_series(self) -> pd.DataFrame:
        """Each series' status, health and scores, worst first."""
        sums = self._error_sums[self._error_sums["tier"] <= 1].groupby("series")[list(ERROR_TERM_NAMES)].sum()
        rows = self.health.join(compute_scores(sums.reindex(self.health.index, fill_value=0)))
        conditions = [
            rows["origin"] < rows["origin"].max(),
            rows["stale"] > 0,
            rows["fallback"].notna(),
            rows["relative_mae"] > MAX_RELATIVE_MAE,
            rows["drift"].notna(),
        ]
        status = pd.Categorical.from_codes(
            np.select(conditions, range(len(conditions)), len(conditions)), get_args(SeriesStatus)
        )
        return rows.assign(status=status).sort_values(["status", "relative_mae"], ascending=[True, False])

    def search_series(self, search: str) -> pd.DataFrame:
        """Return the rows of `ranked_series` whose names contain `search`, ignoring case."""
        return self.ranked_series[
            self.ranked_series.index.str.contains(search.strip(), case=False, regex=False)
        ]

    def compute_scores(self, series: pd.Index | None = None) -> pd.DataFrame:
        """Return scores by window and lead range: for each of `series`, or over all series."""
        keys = ["window", "lead"] if series is None else ["series", "window", "lead"]
        sums = self._error_sums.rename(columns={"band": "lead"})
        if series is None:
            sums = sums.groupby(["tier", "lead"], as_index=False)[list(ERROR_TERM_NAMES)].sum()
        else:
            sums = sums[sums["series"].isin(series)]
        nested = [
            sums[sums["tier"] <= tier].assign(window=name) for tier, name in enumerate(self.window_starts)
        ]
        parts = [*nested, *(part.assign(lead=ALL_LEADS) for part in nested)]
        return compute_scores(pd.concat(parts).groupby(keys)[list(ERROR_TERM_NAMES)].sum())

    @cached_property
    def _error_sums(self) -> pd.DataFrame:
        sums = self.cache.get_derived_value(
            SCORES, summaries.compute_window_sums, self.name, tuple(self.window_starts.values())
        )
        return sums[self.health.index.get_indexer(sums["series"]) >= 0]


def list_job_statuses(cache: SnapshotCache) -> list[JobStatus]:
    return [job_status for name in cache.project.jobs if (job_status := get_job_status(cache, name))]


def get_job_status(cache: SnapshotCache, name: str) -> JobStatus | None:
    """Return the status of the job `name`, or None until it has published a forecast."""
    steps = {
        row["step"]: row
        for row in cache.get_derived_value(RUNS, summaries.summarize_runs).steps
        if row["job"] == name
    }
    origin = cache.get_derived_value(FORECASTS, summaries.find_latest_origin, name)
    revision = cache.get_derived_value(JOBS, _read_revision, cache.project.store, name)
    if origin is None or revision is None:
        return None
    job = revision.job
    tick = max([origin, *(row["tick"] for row in steps.values())])
    windows = _WINDOWS if job.every.seconds <= DAY else _LONG_WINDOWS
    # A window holds the forecasts whose delivery began in it.
    end = Span(-job.days_ahead, "d").add_to_timestamp(revision.get_origin_at(tick), job.zone)
    starts = {window: (Span.parse(window) * -1).add_to_timestamp(end, job.zone) for window in windows}
    # A series that a complete publication omitted has retired. One missing from a later one is overdue.
    completed = steps.get("publish", {}).get("completed") or 0
    since = min(origin, max(completed, min(starts.values())))
    health = cache.get_derived_value(FORECASTS, summaries.read_series_health, name, since)
    oldest_origin = int(health["origin"].min().timestamp())
    next_due = cache.project.jobs[name].wait.add_to_timestamp(
        revision.get_origin_after(oldest_origin), job.zone
    )
    return JobStatus(cache, name, job, tick, origin, next_due, starts, health)


def _read_revision(_: Snapshot, store: Store, name: str) -> jobs.Revision | None:
    return jobs.read_current_revision(store, name)
