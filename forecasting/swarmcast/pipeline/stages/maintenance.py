"""Prune old models' weights and compact the tables. No observation, forecast, score or record is deleted."""

from math import ceil

from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories.retention import prune_weights
from swarmcast.pipeline.repositories.run_stats import StepStats
from swarmcast_storage.maintenance import compact_table, vacuum_table
from swarmcast_storage.tables import TABLES, WEIGHTS

SECONDS_PER_HOUR = 3600


def run_maintenance(project: Project, step_stats: StepStats) -> None:
    """Prune weights, then compact and vacuum each table, writing the counts to `step_stats`."""
    store, grace_hours = project.store, ceil(max(0, project.maintain.grace.seconds) / SECONDS_PER_HOUR)
    pruned_count = prune_weights(store, project.maintain.keep_models)
    step_stats["counts"] = counts = {"pruned": pruned_count, "merged": 0, "deleted": 0}
    for table in TABLES:
        if table is not WEIGHTS:  # its files are already large, and most are pruned within days
            counts["merged"] += compact_table(store.open_snapshot(table))
        counts["deleted"] += vacuum_table(store.open_snapshot(table), grace_hours)
