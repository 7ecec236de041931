"""When a job forecasts, searches and fine-tunes. Every schedule counts from the job's first origin."""

from datetime import datetime
from functools import cache

from cronsim import CronSim

from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY, Span
from swarmcast.timeseries.calendar import TimeGrid

HOLDOUT_ORIGIN_COUNT = 7  # evaluation origins that a challenger's search does not see
MIN_HOLDOUT_ORIGIN_COUNT = 3  # fewer cannot distinguish two models
EVALUATION_ORIGIN_COUNT = 42  # evaluation origins whose published forecasts the retraining rules read


class JobSchedule:
    """Models are evaluated at `evaluation_origins`: all origins, or one a day if they are more frequent."""

    def __init__(self, job: ResolvedJob, first_origin: int) -> None:
        self.job, self.first_origin = job, first_origin
        self.origins = TimeGrid(job.every, job.zone, first_origin, job.issue_at)
        self.evaluation_origins = TimeGrid(
            job.every * -(-DAY // job.every.seconds), job.zone, first_origin, job.issue_at
        )
        self._get_evaluation_origin = cache(self.evaluation_origins.get_time)

    def is_due(self, recurrence: Span | str, last_origin: int, origin: int) -> bool:
        """Return whether `recurrence` has an occurrence in (`last_origin`, `origin`]."""
        return self._find_last_occurrence(recurrence, origin) > last_origin

    def is_evaluation_origin(self, origin: int) -> bool:
        return self._get_evaluation_origin(self.evaluation_origins.floor_index(origin)) == origin

    def count_evaluation_origins(self, last_origin: int, origin: int) -> int:
        """Return the number of evaluation origins in (`last_origin`, `origin`]."""
        return self.evaluation_origins.floor_index(origin) - self.evaluation_origins.floor_index(last_origin)

    def list_evaluation_origins(self, origin: int, max_count: int = EVALUATION_ORIGIN_COUNT) -> list[int]:
        """Return the last `max_count` evaluation origins before `origin`, oldest first."""
        stop = self.evaluation_origins.ceil_index(origin)
        return [self._get_evaluation_origin(index) for index in range(max(0, stop - max_count), stop)]

    def find_last_search_origin(self, origin: int) -> int:
        """Return the origin of the last scheduled search at or before `origin`."""
        occurrence = max(self.first_origin, self._find_last_occurrence(self.job.optimize_every, origin))
        return self.origins.get_time(self.origins.ceil_index(occurrence))

    def _find_last_occurrence(self, recurrence: Span | str, timestamp: int) -> int:
        if isinstance(recurrence, Span):
            grid = TimeGrid(recurrence, self.job.zone, self.first_origin)
            return grid.get_time(grid.floor_index(timestamp))
        occurrences = CronSim(recurrence, datetime.fromtimestamp(timestamp + 1, self.job.zone), reverse=True)
        return next((int(occurrence.timestamp()) for occurrence in occurrences), self.first_origin)
