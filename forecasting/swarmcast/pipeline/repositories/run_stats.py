"""Statistics of pipeline steps: collected per shard, merged, and recorded in the `runs` table."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

import pyarrow.compute as pc

from swarmcast.errors import StoreError, SwarmcastError
from swarmcast_storage.store import Row, Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import RUNS

MAX_RECORDED_PROBLEMS = 10


class StepStats(TypedDict):
    seconds: float
    counts: dict[str, int]
    problems: list[str]


RunStats = dict[str, StepStats]
"""Statistics by step name."""


def create_run_stats(steps: Iterable[str]) -> RunStats:
    return {step: StepStats(seconds=0.0, counts={}, problems=[]) for step in steps}


def increment_counts(step_stats: StepStats, names: Iterable[str]) -> None:
    """Increment the counter of each of `names`."""
    step_stats["counts"] = dict(Counter(step_stats["counts"]) + Counter(names))


@contextmanager
def measure_duration(step_stats: StepStats) -> Iterator[None]:
    start_time = time.perf_counter()
    try:
        yield
    finally:
        step_stats["seconds"] += time.perf_counter() - start_time


def merge_run_stats(shard_stats: Iterable[RunStats]) -> RunStats:
    total: RunStats = {}
    for run_stats in shard_stats:
        for step, step_stats in run_stats.items():
            previous = total.get(step, StepStats(seconds=0.0, counts={}, problems=[]))
            total[step] = StepStats(
                seconds=previous["seconds"] + step_stats["seconds"],
                counts=dict(Counter(previous["counts"]) + Counter(step_stats["counts"])),
                problems=(previous["problems"] + step_stats["problems"])[:MAX_RECORDED_PROBLEMS],
            )
    return total


def record_run(
    store: Store, job: str, at: int, run_stats: RunStats, failed: Sequence[str] = (), **watermarks: Any
) -> None:
    """Append one row for each step. The steps' next run resumes from `watermarks`."""
    rows = [
        {"job": job, "step": step, "at": at, "finished": int(time.time()), **watermarks}
        | {
            "seconds": step_stats["seconds"],
            "counts": step_stats["counts"],
            "message": "; ".join(step_stats["problems"]) or None,
        }
        | {"outcome": "failed" if step in failed else "ok"}
        for step, step_stats in run_stats.items()
    ]
    store.append_rows(RUNS, build_arrow_table(RUNS, rows))


@contextmanager
def record_failures(store: Store, job: str, at: int, steps: Sequence[str]) -> Iterator[None]:
    """Record an exception as a failure of `steps`, and re-raise it."""
    try:
        yield
    except Exception as error:
        run_stats = {
            step: StepStats(seconds=0.0, counts={}, problems=[format_error(error)]) for step in steps
        }
        with suppress(StoreError):  # the store may be the cause of the failure
            record_run(store, job, at, run_stats, failed=steps)
        raise


def format_error(error: Exception) -> str:
    return str(error) if isinstance(error, SwarmcastError) else f"{type(error).__name__}: {error}"


def find_last_success(store: Store, job: str, step: str, order_by: str = "at", **filters: Any) -> Row | None:
    """Return the watermarks of the successful run of `step` with the greatest value in column `order_by`."""
    columns = ["at", "origin", "batch", "withdrawals"]
    rows = store.read_rows(
        RUNS, pc.field(order_by).is_valid(), columns, job=job, step=step, outcome="ok", **filters
    )
    latest = rows.sort_by([(name, "descending") for name in dict.fromkeys([order_by, *columns])])
    return next(iter(convert_to_records(latest.slice(0, 1))), None)


def has_search_ended(store: Store, job: str, failed_since: int) -> bool:
    """Return whether a search of `job` has ever completed, or has failed at or after `failed_since`."""
    searches = store.read_records(RUNS, ["batch", "finished"], job=job, step="optimize")
    # Only a step that completes records its batch.
    return any(row["batch"] is not None or row["finished"] >= failed_since for row in searches)
