"""When a job selects its related covariates, and from which series. Backtests and live runs share this."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from swarmcast.errors import DataError
from swarmcast.features.related_regression import MAX_SAMPLE_DAYS
from swarmcast.features.related_selection import select_related_covariates
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.seeding import compute_stable_hash
from swarmcast.parallel import limit_blas_threads
from swarmcast.spans import DAY
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import Panel
from swarmcast.timeseries.related import add_related_covariates, remove_related_covariates

MAX_SAMPLE_SERIES_COUNT = 32
REVIEW_HISTORY_DAYS = (56, 112, 224, MAX_SAMPLE_DAYS)  # a short history is reviewed when it reaches these


@dataclass(frozen=True)
class ReferencePanel:
    """The series that may become references: all that have the target, whether forecast or not."""

    first_times: Mapping[str, int]  # of each series' target
    read_sample: Callable[[ResolvedJob, Collection[str]], Panel]

    @classmethod
    def from_panel(cls, job: ResolvedJob, panel: Panel) -> Self:
        first_times = {
            series: int(readings[job.target].times.min())
            for series, readings in panel.items()
            if job.target in readings
        }
        return cls(first_times, lambda _, sample: {series: panel[series] for series in sample})

    def update_job(self, job: ResolvedJob, origin: int, cutoff: int) -> ResolvedJob:
        """Return `job` with the related covariates that the history before `origin` supports at `cutoff`."""
        sample = self._sample_series(job, origin)
        if job.model != "auto" or len(sample) < 2:
            return job
        base_job, views = remove_related_covariates(job), []
        for series, readings in sorted(self.read_sample(base_job, sample).items()):
            with suppress(DataError):
                views.append(History(series, base_job, readings).build_view(origin, cutoff))
        with limit_blas_threads():
            return add_related_covariates(job, select_related_covariates(base_job, views, job.related))

    def iter_job_changes(
        self, schedule: JobSchedule, reviewed_origin: int, cutoffs: Mapping[int, int]
    ) -> Iterator[tuple[int, ResolvedJob]]:
        """Yield the first origin and the job of each new generation, for ticks with `cutoffs` by origin.

        The selection is reviewed after `reviewed_origin`: at each scheduled search, and whenever a history of
        under a year has about doubled.
        """
        grid, history_start = schedule.origins, min(self.first_times.values())
        growth_origins = [
            grid.get_time(grid.ceil_index(history_start + day_count * DAY))
            for day_count in REVIEW_HISTORY_DAYS
        ]
        for origin, cutoff in sorted(cutoffs.items()):
            review_origins = schedule.find_last_search_origin(origin), *growth_origins
            if any(reviewed_origin < review_origin <= origin for review_origin in review_origins):
                job, reviewed_origin = self.update_job(schedule.job, origin, cutoff), origin
                if job.related != schedule.job.related:
                    schedule = JobSchedule(job, origin)
                    yield origin, job

    def _sample_series(self, job: ResolvedJob, origin: int) -> set[str]:
        """Sample the series that start before `origin` by a hash of their names, and add the references."""
        started = (series for series, first_time in self.first_times.items() if first_time < origin)
        ranked = sorted(started, key=compute_stable_hash)
        return {
            *ranked[:MAX_SAMPLE_SERIES_COUNT],
            *list(filter(job.includes_series, ranked))[:MAX_SAMPLE_SERIES_COUNT],
            *({covariate.series for covariate in job.related.values()} & self.first_times.keys()),
        }
