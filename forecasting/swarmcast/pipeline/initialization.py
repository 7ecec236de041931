"""Create a project: its configuration, its directory for incoming files, and its history."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from swarmcast.errors import SettingsError
from swarmcast.models.registry import validate_model_name
from swarmcast.pipeline.project import CONFIG_FILE_NAME, LiveJob, Project
from swarmcast.pipeline.stages.ingest import load_history
from swarmcast.timeseries.history import History
from swarmcast.timeseries.panel import build_panel, resolve_job
from swarmcast_storage.options import Options
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading import ParsedInput, read_observations
from swarmcast_storage.writing import open_atomic_writer

INCOMING_DIRECTORY = "incoming"
MAX_JOB_NAME_LENGTH = 40


def create_project(
    directory: Path, job: LiveJob, reading_options: ReadOptions, history: Any = None
) -> tuple[Project, ParsedInput | None]:
    """`history` is a path or a frame. The configuration is written last, so a failed call is repeatable."""
    if (directory / CONFIG_FILE_NAME).exists():
        raise SettingsError(
            f"{directory / CONFIG_FILE_NAME} exists already; edit it, or choose another directory"
        )
    validate_model_name(job.model)
    reading_options = reading_options.add_covariate_names((*job.future, *job.past))
    reading = None if history is None else read_observations(history, reading_options)
    if reading:
        # Persist the options inferred from the history, which a single day's file may leave ambiguous.
        job, reading_options = _infer_job_options(job, reading), reading.options
    job_name = re.sub(r"\W+", "-", job.target or "").strip("-").lower()[:MAX_JOB_NAME_LENGTH] or "forecast"
    source = {"path": INCOMING_DIRECTORY, **_serialize_options(reading_options)}
    settings: Mapping[str, Any] = {
        "jobs": {job_name: _serialize_options(job)},
        "sources": {INCOMING_DIRECTORY: source},
    }
    project = Project.parse(directory.resolve(), settings)
    (directory / INCOMING_DIRECTORY).mkdir(parents=True, exist_ok=True)
    project.store.create()
    if reading:
        load_history(
            project, INCOMING_DIRECTORY, reading, history.name if isinstance(history, Path) else "history"
        )
    with open_atomic_writer(directory / CONFIG_FILE_NAME) as file:
        tomli_w.dump(settings, file)
    return project, reading


def _infer_job_options(job: LiveJob, reading: ParsedInput) -> LiveJob:
    panel, job = build_panel(reading.table), job.model_copy(update={"timezone": reading.timezone})
    resolved_job = resolve_job(job, panel)
    series = next(name for name in resolved_job.only_series or panel if resolved_job.target in panel[name])
    History(series, resolved_job, panel[series])  # rejects unknown holidays before the first tick
    keys = "target", "step", "future", "past", "only_series", "delay"
    return LiveJob.parse(dict(job) | {key: getattr(resolved_job, key) for key in keys})


def _serialize_options(options: Options) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
