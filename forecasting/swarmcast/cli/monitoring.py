"""`metrics`, `serve` and `report`."""

from pathlib import Path

import click

from swarmcast.cli.flags import OUTPUT_PATH_TYPE
from swarmcast.cli.output import HTML_SUFFIXES, check_outputs
from swarmcast.cli.project_flags import project_flag
from swarmcast.pipeline.project import Project

_max_series_flag = click.option(
    "--most-series",
    "max_series_count",
    type=click.IntRange(min=0),
    default=50,
    metavar="N",
    help="Export this many of each job's series, worst first, beside the job's aggregates. Default: 50.",
)


@click.command("metrics")
@project_flag
@_max_series_flag
def print_metrics(project: Project, max_series_count: int) -> None:
    """Print the Prometheus metrics."""
    from swarmcast.monitoring.metrics import ProjectCollector
    from swarmcast.monitoring.snapshot_cache import SnapshotCache

    click.echo(ProjectCollector(SnapshotCache(project), max_series_count).render_text(), nl=False)


@click.command("serve")
@project_flag
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="Default: 8000.")
@_max_series_flag
def serve_project(project: Project, host: str, port: int, max_series_count: int) -> None:
    """Serve the web page, /metrics and the forecast API.

    Any address but loopback requires a token, in SWARMCAST_TOKEN or the file SWARMCAST_TOKEN_FILE.
    """
    import uvicorn

    from swarmcast.server.access import load_token
    from swarmcast.server.app import create_app

    uvicorn.run(
        create_app(project, load_token(host), max_series_count), host=host, port=port, access_log=False
    )


@click.command("report")
@project_flag
@click.option(
    "--out", "output_path", type=OUTPUT_PATH_TYPE, help="The HTML file. Default: report.html in the project."
)
@click.option("--search", default="", help="Only series or jobs with this in their name.")
def write_report(project: Project, output_path: Path | None, search: str) -> None:
    """Write the overview and the pages of the worst series as one HTML file that opens offline."""
    from swarmcast.server.pages import build_project_report

    output_path = output_path or project.directory / "report.html"
    check_outputs([], (output_path, HTML_SUFFIXES))
    build_project_report(project, search).write(output_path)
    click.echo(f"Wrote {output_path}")
