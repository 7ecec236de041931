"""A job's settings over time. Each change is a revision, and one that affects models starts a generation."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from swarmcast.job import Job, ResolvedJob
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.models.registry import create_forecaster
from swarmcast.pipeline.repositories.observations import read_observation_rows, summarize_observations
from swarmcast.spans import DAY
from swarmcast.timeseries.calendar import TimeGrid, build_origin_grid
from swarmcast.timeseries.history import NO_OBSERVATIONS, History
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.panel import Panel, build_panel, find_named_series, resolve_job
from swarmcast.timeseries.related import add_related_covariates, remove_related_covariates
from swarmcast_storage.migrations import migrate_job
from swarmcast_storage.store import Row, Store, build_arrow_table
from swarmcast_storage.tables import JOBS

# Changing these keeps the models.
_NON_MODEL_FIELDS = {"optimize_every", "finetune_every", "only_series", "events"}


@dataclass(frozen=True)
class Revision:
    name: str  # of the job
    number: int
    generation: int
    first_origin: int  # of the generation
    explicit_options: str  # JSON
    job: ResolvedJob

    @cached_property
    def schedule(self) -> JobSchedule:
        return JobSchedule(self.job, self.first_origin)

    def get_origin_at(self, timestamp: int) -> int:
        """Return the last origin at or before `timestamp`."""
        return self.schedule.origins.get_time(self.schedule.origins.floor_index(timestamp))

    def get_origin_after(self, timestamp: int) -> int:
        """Return the first origin after `timestamp`."""
        return self.schedule.origins.get_time(self.schedule.origins.floor_index(timestamp) + 1)


def read_revisions(store: Store, job_name: str) -> list[Revision]:
    """Return the job's revisions, oldest first, so that a revision's number is its index."""
    return [_parse_revision(row) for row in store.read_records(JOBS, job=job_name)]


def read_current_revision(store: Store, job_name: str) -> Revision | None:
    """Return the job's last revision, or None if it has never run."""
    rows = store.read_records(JOBS, job=job_name)
    return _parse_revision(rows[-1]) if rows else None


def group_by_revision(
    revisions: Sequence[Revision], origins: Iterable[int]
) -> list[tuple[Revision, list[int]]]:
    """Return each of `revisions` that serves some of the sorted `origins`, with those origins.

    An edit applies to every origin that is unpublished. A generation that a review of the related covariates
    started applies only from its first origin, because its selection has seen the data before that.
    """
    groups: dict[int, list[int]] = {}
    for origin in origins:
        number = len(revisions) - 1
        while (
            number
            and origin < revisions[number].first_origin
            and revisions[number].explicit_options == revisions[number - 1].explicit_options
        ):
            number -= 1
        groups.setdefault(number, []).append(origin)
    return [(revisions[number], served_origins) for number, served_origins in groups.items()]


def resolve_revision(store: Store, job_name: str, job: Job, at: int, upcoming: bool = False) -> Revision:
    """Return the stored revision if `job` is unchanged, or else a new one for `save_revision`.

    A new generation starts at the last origin up to `at`, or with `upcoming` at the first from `at` on.
    """
    options = job.model_dump_json(include=set(Job.model_fields), exclude_defaults=True)
    previous = read_current_revision(store, job_name)
    if previous and json.loads(previous.explicit_options) == json.loads(options):
        return previous
    sample = _read_sample_panel(store, job)
    resolved_job = resolve_job(job, sample)
    create_forecaster(resolved_job)  # validates the model's options
    if previous and _dump_model_options(previous.job) == _dump_model_options(resolved_job):
        resolved_job = add_related_covariates(resolved_job, previous.job.related)
        return Revision(
            job_name, previous.number + 1, previous.generation, previous.first_origin, options, resolved_job
        )
    number, generation = (previous.number + 1, previous.generation + 1) if previous else (0, 0)
    first_origin = _find_first_origin(resolved_job, sample, at, upcoming)
    return Revision(job_name, number, generation, first_origin, options, resolved_job)


def save_revision(store: Store, revision: Revision) -> Revision:
    """Store `revision` unless a concurrent run has stored its number first, and return the stored one."""
    row = {
        "job": revision.name,
        "revision": revision.number,
        "generation": revision.generation,
        "first_origin": revision.first_origin,
        "given": revision.explicit_options,
        "settled": revision.job.model_dump_json(exclude_none=True),
    }
    store.insert_new_rows(JOBS, build_arrow_table(JOBS, [row]))
    return read_revisions(store, revision.name)[revision.number]


def _parse_revision(row: Row) -> Revision:
    job = ResolvedJob.parse(migrate_job(json.loads(row["settled"])))
    return Revision(row["job"], row["revision"], row["generation"], row["first_origin"], row["given"], job)


def _dump_model_options(job: ResolvedJob) -> dict[str, object]:
    return remove_related_covariates(job).model_dump(exclude=_NON_MODEL_FIELDS)


def _read_sample_panel(store: Store, job: Job) -> Panel:
    """Return enough to resolve the names and the step of `job`.

    That is each variable's longest series, overall and among those that `job` names. The other named series
    have their variables, but no readings.
    """
    summaries = summarize_observations(store).sort_by([("rows", "ascending"), ("series", "descending")])
    pairs = list(zip(summaries["variable"].to_pylist(), summaries["series"].to_pylist(), strict=True))
    named_series = find_named_series(job, {series for _, series in pairs})
    named_pairs = [(variable, series) for variable, series in pairs if series in named_series]
    panel: dict[str, Mapping[str, Observations]] = {}
    for variable, series in named_pairs:
        panel[series] = {**panel.get(series, {}), variable: NO_OBSERVATIONS}
    if longest_series := {*dict(pairs).values(), *dict(named_pairs).values()}:
        panel |= build_panel(read_observation_rows(store, series=longest_series))
    return panel


def _find_first_origin(job: ResolvedJob, sample: Panel, at: int, upcoming: bool) -> int:
    start, round_to_index = at, TimeGrid.ceil_index if upcoming else TimeGrid.floor_index
    if job.step.seconds > DAY:  # weeks and months are forecast from their starts
        names = job.only_series or sample
        series = next(name for name in names if len(sample[name].get(job.target, NO_OBSERVATIONS).times))
        step_grid = History(series, job, sample[series]).grid
        start = step_grid.get_time(round_to_index(step_grid, at))
    origins = build_origin_grid(job, start)
    return origins.get_time(round_to_index(origins, at))
