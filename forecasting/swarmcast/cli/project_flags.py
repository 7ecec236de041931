"""Flags and formatting shared by the commands that operate on a project."""

from datetime import datetime

import click

from swarmcast.pipeline.project import Project
from swarmcast_storage.zones import parse_timezone

project_flag = click.option(
    "--project",
    default=".",
    metavar="DIR",
    callback=lambda _context, _flag, directory: Project.open(directory),
    help="The project directory. Default: the current one.",
)
job_flag = click.option("--job", metavar="NAME", help="Only this job. Default: all.")


def format_project_time(project: Project, timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp, parse_timezone(project.timezone)):%Y-%m-%d %H:%M}"
