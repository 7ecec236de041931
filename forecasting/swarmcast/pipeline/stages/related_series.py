"""Select a live job's related covariates, and start a new generation when a review changes them."""

from collections.abc import Mapping
from dataclasses import replace

from swarmcast.lifecycle.related_series import ReferencePanel
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.run_stats import find_last_success
from swarmcast.pipeline.repositories.versions import read_pins
from swarmcast_storage.store import Store


def select_for_new_generation(
    store: Store, revision: Revision, references: ReferencePanel, cutoff: int
) -> Revision:
    """Return `revision` with related covariates if it starts a generation that is not stored yet."""
    stored = jobs.read_current_revision(store, revision.name)
    if stored and stored.generation >= revision.generation:
        return revision
    return replace(revision, job=references.update_job(revision.job, revision.first_origin, cutoff))


def review_related_covariates(
    store: Store, revision: Revision, references: ReferencePanel, cutoffs: Mapping[int, int]
) -> Revision:
    """Run the reviews that are due for ticks with `cutoffs` by origin, and return the last revision.

    The selection stays while a version is pinned, because a new generation would replace that version.
    """
    last_run = find_last_success(store, revision.name, "publish", "origin")
    reviewed_origin = max(revision.first_origin, last_run["origin"] if last_run else revision.first_origin)
    for origin, job in references.iter_job_changes(revision.schedule, reviewed_origin, cutoffs):
        is_pinned = {pin.series: pin.held for pin in read_pins(store, revision, references.first_times)}
        if any(is_pinned.values()):
            break
        successor = replace(
            revision,
            number=revision.number + 1,
            generation=revision.generation + 1,
            first_origin=origin,
            job=job,
        )
        revision = jobs.save_revision(store, successor)
        if (revision.first_origin, revision.job.related) != (origin, job.related):  # a concurrent edit
            break
    return revision
