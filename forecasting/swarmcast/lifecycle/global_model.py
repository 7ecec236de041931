"""The global model: fitted once on a sample of a job's series, and passed to the search of every series."""

from collections.abc import Iterable
from contextlib import suppress

from swarmcast.errors import DataError, ModelError
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.job_schedule import HOLDOUT_ORIGIN_COUNT, MIN_HOLDOUT_ORIGIN_COUNT, JobSchedule
from swarmcast.lifecycle.seeding import compute_stable_hash, create_rng
from swarmcast.models.contract import Forecaster, Model
from swarmcast.models.registry import create_forecaster
from swarmcast.timeseries.panel import Panel
from swarmcast.timeseries.related import PanelHistory, RelatedColumns

MAX_SAMPLE_SERIES_COUNT = 420


def sample_global_series(job: ResolvedJob, series: Iterable[str]) -> list[str]:
    """Select the series to fit the global model on, by a hash of their names.

    The result is empty for a single series, and for a forecaster that has no global model.
    """
    if type(create_forecaster(job)).fit_global_model is Forecaster.fit_global_model:
        return []
    sample = sorted(sorted(series, key=compute_stable_hash)[:MAX_SAMPLE_SERIES_COUNT])
    return sample if len(sample) > 1 else []


def find_training_origin(schedule: JobSchedule, search_origin: int) -> int:
    """Return where the global model's training data ends: before the holdout of `search_origin`."""
    holdout_origins = schedule.list_evaluation_origins(search_origin, HOLDOUT_ORIGIN_COUNT)
    return holdout_origins[0] if len(holdout_origins) >= MIN_HOLDOUT_ORIGIN_COUNT else search_origin


def fit_global_model(
    job: ResolvedJob, first_origin: int, sample: Panel, origin: int, cutoff: int | None = None
) -> Model | None:
    """Fit the global model for the scheduled search at `origin`, and for all searches until the next one.

    Unusable series are skipped. Returns None if fitting fails, in which case each series searches alone.
    """
    training_origin = find_training_origin(JobSchedule(job, first_origin), origin)
    cutoff = origin if cutoff is None else cutoff
    views, related_columns = [], RelatedColumns(job, next(iter(sample.values()), {}))
    for series, readings in sorted(sample.items()):
        with suppress(DataError):
            history = PanelHistory(series, job, readings, related_columns)
            views.append(history.build_view(training_origin, cutoff))
    if len(views) > 1:
        with suppress(ModelError):
            return create_forecaster(job).fit_global_model(views, create_rng(job.seed, "", origin, "pool"))
    return None
