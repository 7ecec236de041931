"""The plan of one run of a job. It is JSON, so that Airflow can pass it between tasks."""

from typing import TypedDict

from swarmcast_storage.store import Row


class ScheduledOrigin(TypedDict):
    """A series is forecast at the first of `cutoffs` by which all its inputs had arrived."""

    origin: int
    cutoffs: list[int]
    is_final: bool  # no more inputs are awaited, so the last cutoff serves all remaining series
    is_late: bool
    is_overdue: bool  # weights that cannot be read cause a fallback, and no longer an error


class RunPlan(TypedDict):
    job: str
    revision: int
    steps: list[str]
    at: int
    origins: list[ScheduledOrigin]  # oldest first
    shards: list[list[str]]  # the first and last series of each
    active_count: int  # series that have started and not retired
    batch: int
    withdrawals: int
    last_scoring: Row | None  # its watermarks; None to rescore every forecast
    is_forced: bool  # search although no search is due


def mark_last_attempt(plan: RunPlan) -> RunPlan:
    """Return `plan` for a task that will not be retried, so that its final origins are published."""
    origins = [item.copy() for item in plan["origins"]]
    for scheduled in origins:
        scheduled["is_overdue"] |= scheduled["is_final"]
    return {**plan, "origins": origins}
