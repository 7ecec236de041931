"""Score forecasts as their actuals arrive, and restate the scores when actuals are corrected or withdrawn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.errors import DataError
from swarmcast.evaluation.metrics import ERROR_TERM_NAMES, compute_error_terms
from swarmcast.job import ResolvedJob
from swarmcast.pipeline.plans import RunPlan
from swarmcast.pipeline.repositories.forecasts import read_forecasts_to_score
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.scores import ScoreRecord, save_scores
from swarmcast.timeseries.calendar import get_delivery_window
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import Panel, convert_to_seconds
from swarmcast_storage.snapshot import convert_to_timestamp
from swarmcast_storage.store import Row, Store, convert_to_records

STEP_RANGE_COUNT = 4  # a forecast is scored in this many ranges of horizon steps
FORECASTS_PER_BATCH = 512
_MIN_TIMESTAMP = -(2**35)  # before any observation


def score_shard(
    store: Store, revisions: Sequence[Revision], plan: RunPlan, shard: list[str], rows: pa.Table, panel: Panel
) -> list[str]:
    """Update the shard's scores. Returns "scored" or "restated" for each forecast whose scores changed."""
    # A forecast is scored with the settings of its own generation.
    jobs = {revision.generation: revision.job for revision in revisions}
    default_start, series_starts = _find_rescoring_starts(list(jobs.values()), plan, rows)
    max_lead_seconds = max(get_delivery_window(job, 0)[1] for job in jobs.values())
    first_origin = min([default_start, *series_starts.values()]) - 2 * max_lead_seconds
    forecasts = read_forecasts_to_score(store, plan["job"], (shard[0], shard[1]), (first_origin, plan["at"]))
    starts = [
        min(default_start, series_starts.get(name, default_start)) for name in forecasts["series"].to_pylist()
    ]
    forecasts = forecasts.filter(convert_to_seconds(forecasts["end"]) > np.array(starts))
    scores = list(_iter_scores(forecasts, jobs, panel, plan["at"]))
    revision_numbers = save_scores(store, plan["job"], plan["at"], plan["batch"], scores)
    return ["restated" if number else "scored" for number in revision_numbers]


def _find_rescoring_starts(
    jobs: Sequence[ResolvedJob], plan: RunPlan, rows: pa.Table
) -> tuple[int, dict[str, int]]:
    """Return from when actuals may have changed since the last scoring: by default, and by series."""
    scoring = plan["last_scoring"]
    if scoring is None:
        return _MIN_TIMESTAMP, {}
    lag_seconds = max(max(0, job.get_delay(job.target).seconds) + 2 * job.step.seconds for job in jobs)
    default_start = min(
        [scoring["at"] - lag_seconds, *(scheduled["origin"] for scheduled in plan["origins"])]
    )
    is_new = (pc.field("batch") > scoring["batch"]) | (
        pc.field("available_at") > convert_to_timestamp(scoring["at"])
    )
    new_rows = rows.filter(is_new & pc.field("variable").isin([job.target for job in jobs]))
    first_times = convert_to_records(new_rows.group_by("series").aggregate([("time", "min")]))
    return default_start, {row["series"]: row["time_min"] for row in first_times}


def _iter_scores(
    forecasts: pa.Table, jobs: dict[int, ResolvedJob], panel: Panel, at: int
) -> Iterator[ScoreRecord]:
    """Yield the error sums of `forecasts`, which are sorted by series. `jobs` is by generation."""
    history_key, history = None, None
    for batch in forecasts.to_batches(FORECASTS_PER_BATCH):
        for forecast in convert_to_records(pa.table(batch)):
            series, job = forecast["series"], jobs.get(forecast["generation"])
            if job is None:  # the job was edited during this run
                continue
            if history_key != (series, forecast["generation"]):
                history_key, history = (series, forecast["generation"]), None
                with suppress(DataError):  # every reading was withdrawn
                    history = History(series, job, panel.get(series, {}))
            yield from _sum_errors_by_step_range(forecast, job, history, at)


def _sum_errors_by_step_range(
    forecast: Row, job: ResolvedJob, history: History | None, at: int
) -> Iterator[ScoreRecord]:
    times = np.array(forecast["times"])
    actuals = np.full(len(times), np.nan)
    if history:
        known_until = min(at, job.get_known_end(job.target, at))
        is_known = times < history.grid.get_time(history.grid.floor_index(known_until))
        actuals[is_known] = history.get_actuals(times[is_known], at)
    point, quantiles, naive = (np.array(forecast[name]) for name in ("point", "quantiles", "naive"))
    terms = np.stack(list(compute_error_terms(actuals, point, quantiles, forecast["levels"], naive).values()))
    step_count = max(1, round(job.horizon.seconds / job.step.seconds))
    bounds = sorted({step_count * index // STEP_RANGE_COUNT for index in range(STEP_RANGE_COUNT + 1)})
    for start, stop in pairwise(bounds):
        # The last range includes the extra hour of a 25-hour day.
        sums = terms[:, start : stop if stop < step_count else None].sum(axis=1)
        error_sums = dict(zip(ERROR_TERM_NAMES, sums.tolist(), strict=True))
        yield ScoreRecord(forecast["series"], forecast["origin"], f"{start + 1}-{stop}", error_sums)
