"""The `export` command, which copies the files that Airflow, Prometheus, Alertmanager and Grafana load."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

import click


@click.command("export")
@click.argument("output_directory", metavar="DIRECTORY", type=click.Path(path_type=Path))
def export_deployment(output_directory: Path) -> None:
    """Write the Airflow DAG file, the Grafana dashboards and the alert rules into a new DIRECTORY."""
    if output_directory.exists():
        raise click.ClickException(
            f"{output_directory} already exists; give a new directory, so that no edit is overwritten"
        )
    source_directory = str(distribution("swarmcast").locate_file("swarmcast_deployment"))
    shutil.copytree(source_directory, output_directory, ignore=shutil.ignore_patterns("__pycache__"))
    click.echo(f"Airflow's DAG file:    {output_directory / 'dags' / 'pipelines.py'}")
    click.echo(f"Dashboards and alerts: {output_directory / 'dashboards'}")
