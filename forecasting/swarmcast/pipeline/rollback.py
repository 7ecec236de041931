"""List model versions, pin an earlier one in service, and release it so that training resumes."""

from collections.abc import Iterator

from swarmcast.errors import SettingsError
from swarmcast.lifecycle.state import StartKind
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.forecasts import read_last_published_origins
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.pipeline.repositories.lineage import Lineage, read_lineages
from swarmcast.pipeline.repositories.versions import PinRecord, append_pins, list_trained_series
from swarmcast.pipeline.repositories.weights import list_stored_ids
from swarmcast_storage.store import Row, Store

_MAX_TIMESTAMP = 2**40


def iter_versions(
    project: Project, job: str | None, series: str | None, include_pruned: bool
) -> Iterator[Row]:
    """Yield each version's record with its `job` and `state`. Pruned fine-tunes need `include_pruned`."""
    for revision, lineages in _select_lineages(project, job, series):
        stored_ids = list_stored_ids(project.store, revision.name)
        for lineage in lineages.values():
            for record in lineage.records.values():
                if record.id == lineage.serving_id:
                    state = "held" if lineage.is_pinned else "in service"
                elif not record.promoted:
                    state = "not promoted"
                elif record.id in stored_ids:
                    state = "kept"
                elif include_pruned or record.start is StartKind.COLD:
                    state = "pruned"
                else:
                    continue
                yield vars(record) | {"job": revision.name, "state": state}


def roll_back_versions(
    project: Project, job: str | None, series: str | None, version_id: str | None
) -> list[Row]:
    """From the next forecast on, pin `version_id`, or else the version that each last search replaced."""
    selections: list[tuple[Revision, dict[str, str]]] = []
    for revision, lineages in _select_lineages(project, job, series):
        stored_ids = list_stored_ids(project.store, revision.name)
        selected_ids = {
            name: selected_id
            for name, lineage in lineages.items()
            if (selected_id := version_id or _find_previous_id(lineage, stored_ids))
            and selected_id in lineage.records
        }
        if version_id and selected_ids and version_id not in stored_ids:
            raise SettingsError(
                f"version {version_id} has no weights: it was not promoted, or has been pruned"
            )
        selections.append((revision, selected_ids))
    if not any(selected_ids for _, selected_ids in selections):
        problem = (
            f"no version is called '{version_id}'" if version_id else "there is no earlier version to restore"
        )
        raise SettingsError(f"{problem}; `swarmcast models` lists them")
    return [
        row
        for revision, selected_ids in selections
        for row in _record_pins(project.store, revision, selected_ids, is_pinned=True)
    ]


def release_versions(project: Project, job: str | None, series: str | None) -> list[Row]:
    """Let the pinned versions be fine-tuned and challenged again."""
    released_rows = []
    for revision, lineages in _select_lineages(project, job, series):
        pinned_ids = {
            name: lineage.serving_id
            for name, lineage in lineages.items()
            if lineage.is_pinned and lineage.serving_id
        }
        released_rows += _record_pins(project.store, revision, pinned_ids, is_pinned=False)
    if not released_rows:
        raise SettingsError("no version is held")
    return released_rows


def _select_lineages(
    project: Project, job: str | None, series: str | None
) -> list[tuple[Revision, dict[str, Lineage]]]:
    """Return each selected job's revision, and its selected series' lineages after their last events."""
    store, selections = project.store, []
    for revision in filter(
        None, (jobs.read_current_revision(store, name) for name in project.select_job_names(job))
    ):
        names = list_trained_series(store, revision)
        lineages = read_lineages(store, revision, sorted(names if series is None else names & {series}))
        for lineage in lineages.values():
            lineage.advance_to(_MAX_TIMESTAMP)
        selections.append((revision, lineages))
    if series is not None and not any(lineages for _, lineages in selections):
        raise SettingsError(f"no series called '{series}' has a model")
    return selections


def _find_previous_id(lineage: Lineage, stored_ids: set[str]) -> str | None:
    """Return the version that the last promoted search replaced, or the nearest ancestor with weights."""
    if lineage.serving_id is None:
        return None
    if (version_id := lineage.find_ancestor_search(lineage.serving_id).parent) in stored_ids:
        return version_id
    version_id = lineage.records[lineage.serving_id].parent
    while version_id and version_id not in stored_ids:
        version_id = lineage.records[version_id].parent
    return version_id


def _record_pins(store: Store, revision: Revision, version_ids: dict[str, str], is_pinned: bool) -> list[Row]:
    """Record a pin or a release for each series in `version_ids`, from its first unpublished origin."""
    last_origins = read_last_published_origins(store, revision.name, version_ids)
    next_origins = {series: revision.get_origin_after(origin) for series, origin in last_origins.items()}
    pins = [
        PinRecord(
            revision.name, series, next_origins.get(series, revision.first_origin), version_id, is_pinned
        )
        for series, version_id in version_ids.items()
    ]
    append_pins(store, revision, pins)
    return list(map(vars, pins))
