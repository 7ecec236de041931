"""Projects for tests of sources, and the contents of their stores."""

import os
from collections import Counter
from itertools import count

from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories.observations import read_visibility_filter
from swarmcast_storage.store import build_arrow_table, convert_to_records
from swarmcast_storage.tables import INPUTS, OBSERVATIONS, TABLES

HOUR, DAY = 3600, 86_400
START = 1_704_067_200  # 2024-01-01T00:00Z
_mtimes = count(START)


def create_project(directory, job=None, deliveries=None, **sources):
    settings = {"jobs": {"load": job or {}}, "sources": sources, "deliveries": deliveries or {}}
    project = Project.parse(directory, settings)
    project.store.create()
    return project


def format_csv(values, header="time,load"):
    """Format a CSV file from {hours after START: value}."""
    lines = [f"2024-01-{hour // 24 + 1:02} {hour % 24:02}:00,{value}" for hour, value in values.items()]
    return "\n".join([header, *lines, ""])


def write_incoming_file(project, name, content):
    """Write a file into incoming/, with a later modification time than all before."""
    path = project.directory / "incoming" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else format_csv(content))
    os.utime(path, (0, next(_mtimes)))
    return path


def read_stored_observations(project):
    rows = project.store.read_rows(OBSERVATIONS, read_visibility_filter(project.store))
    return convert_to_records(rows.sort_by([("batch", "ascending"), ("time", "ascending")]))


def list_row_versions(project):
    """Return (hour, value, available_at) of each row that is not withdrawn, in order of ingestion."""
    return [
        ((row["time"] - START) / HOUR, row["value"], row["available_at"])
        for row in read_stored_observations(project)
    ]


def get_current_values(project):
    return {hour: value for hour, value, _ in list_row_versions(project)}


def list_input_outcomes(project):
    return [(record["input"], record["outcome"]) for record in project.store.read_records(INPUTS)]


def dump_store_text(project):
    return str([project.store.read_rows(table).to_pylist() for table in TABLES])


def count_values(project):
    """Return the number of stored rows, corrections included, of each (series, variable)."""
    return Counter((row["series"], row["variable"]) for row in read_stored_observations(project))


def store_released_cursor(project, source_name, watermark):
    """Replace the cursor of a source with a bare watermark, the format of earlier releases."""
    record = project.store.read_records(INPUTS, source=source_name)[-1]
    project.store.append_rows(
        INPUTS, build_arrow_table(INPUTS, [record | {"batch": record["batch"] + 1, "cursor": watermark}])
    )
