"""Aggregations of the store's tables for monitoring. The caller caches the results."""

from dataclasses import dataclass

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from swarmcast.errors import StoreError
from swarmcast.evaluation.metrics import ERROR_TERM_NAMES
from swarmcast.pipeline.views import LATEST_SCORES_SQL
from swarmcast_storage.snapshot import Snapshot
from swarmcast_storage.store import Row, convert_to_records

HEALTH_COLUMNS = [
    *("series", "origin", "late", "model", "fallback", "fallback_kind", "last_observation"),
    *("stale", "repaired", "recent_suspect", "drift", "optimized_at", "fitness"),
]
_SUM_EXPRESSIONS = ", ".join(f"sum({term})::double as {term}" for term in ERROR_TERM_NAMES)
_database = duckdb.connect(config={"autoinstall_known_extensions": False})


@dataclass(frozen=True)
class RunSummary:
    steps: list[Row]  # by job and step; see the query in `summarize_runs`
    counts: dict[tuple[str, str, str], int]  # totals by job, step and name


def summarize_runs(snapshot: Snapshot) -> RunSummary:
    rows = snapshot.read_rows()
    # A search failure persists until the next search. Ticks without a search do not clear it.
    steps_query = """
        select job, step, count(*) as runs, sum(seconds) as seconds, count(*) filter (failed) as failures,
            max("at") as tick, max(finished) as finished, max(finished) filter (not failed) as succeeded,
            max(origin) filter (not failed) as completed, arg_max(seconds, sort_key) as last_seconds,
            arg_max(failed, sort_key)
                or coalesce(arg_max(failed, sort_key) filter (searched), false) as failing,
            arg_max(message, sort_key) filter (failed) as error
        from (
            select *, outcome = 'failed' or coalesce(counts['failed'], 0) > 0 as failed,
                step = 'optimize' and cardinality(counts) > 0 as searched,
                (finished, "at", not failed) as sort_key
            from runs
        )
        group by all order by all
    """
    counts_query = """
        select job, step, entry.key, sum(entry.value)::bigint
        from (select job, step, unnest(map_entries(counts)) as entry from runs) group by all
    """
    totals = zip(*_run_query(counts_query, runs=rows).to_pydict().values(), strict=True)
    return RunSummary(
        convert_to_records(_run_query(steps_query, runs=rows)),
        {(job, step, key): total for job, step, key, total in totals},
    )


def summarize_rejected_inputs(snapshot: Snapshot) -> pd.DataFrame:
    """Return every input that was ever rejected, with its rejection count and its latest outcome."""
    query = """
        select source, input, count(*) filter (outcome = 'rejected') as rejections, max("at") as tried,
            last(outcome order by batch) = 'rejected' as rejected, last(message order by batch) as message
        from inputs group by all having rejections > 0 order by tried desc
    """
    rows = snapshot.read_rows(None, ["source", "input", "batch", "at", "outcome", "message"])
    return _run_query(query, inputs=rows).to_pandas()


def find_latest_origin(snapshot: Snapshot, job: str) -> int | None:
    """Return the job's latest origin in Unix seconds, skipping files by the statistics in the log."""
    files = snapshot.list_files(job=job)
    if not len(files):
        return None
    single_job_files = files.filter(pc.field("min.job") == pc.field("max.job"))
    origins = snapshot.read_rows(
        None, ["origin"], job=job, origin=(pc.max(single_job_files["max.origin"]).as_py(), None)
    )
    return int(pc.max(origins["origin"]).as_py().timestamp()) if len(origins) else None


def read_series_health(snapshot: Snapshot, job: str, since: int) -> pd.DataFrame:
    """Return the `HEALTH_COLUMNS` of each series' latest forecast from origin `since` on, by series."""
    rows = snapshot.read_rows(None, HEALTH_COLUMNS, job=job, origin=(since, None)).to_pandas()
    return rows.sort_values("origin").drop_duplicates("series", keep="last").set_index("series").sort_index()


def compute_window_sums(snapshot: Snapshot, job: str, starts: tuple[int, ...]) -> pd.DataFrame:
    """Return error sums by series, band and `tier`: the index of the shortest window with the origin."""
    tier = " + ".join(f"(epoch_us(origin) < {start * 10**6})::int" for start in starts)
    query = f"select series, band, {tier} as tier, {_SUM_EXPRESSIONS} from ({LATEST_SCORES_SQL}) group by all"
    return _run_query(
        query, stored_scores=snapshot.build_dataset(job=job, origin=(min(starts), None))
    ).to_pandas()


def _run_query(sql: str, **relations: pa.Table | Dataset) -> pa.Table:
    with _database.cursor() as cursor:
        cursor.execute("set TimeZone = 'UTC'")
        for name, rows in relations.items():
            cursor.register(name, rows)
        try:
            return cursor.sql(sql).to_arrow_table()
        except duckdb.Error as error:
            raise StoreError(f"cannot read the store: {error}") from error
