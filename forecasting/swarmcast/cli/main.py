"""The `swarmcast` command. A subcommand's module is imported only when it runs, to keep startup fast."""

import io
import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

# name: (module:function in this package, summary)
COMMANDS = {
    "demo": ("project:run_demo", "Replay a project on simulated data, and write a report."),
    "inspect": ("inspect:inspect", "Show how a file is parsed."),
    "forecast": ("forecasting:forecast", "Forecast from the end of a file."),
    "backtest": ("forecasting:backtest", "Score rolling forecasts over a file's history."),
    "fit": ("tables:fit", "Fit a regression to a table."),
    "predict": ("tables:predict", "Predict new rows with a model that fit saved."),
    "impute": ("tables:impute", "Fill the missing cells of a table."),
    "compare": ("tables:compare", "Compare models on a table over many seeds."),
    "init": ("project:init_project", "Create a project."),
    "run": ("steps:run_pipeline", "Ingest, then run the steps that are due."),
    "replay": ("steps:replay_history", "Run a tick at each past origin."),
    "ingest": ("steps:ingest_sources", "Read new data from the sources."),
    "optimize": ("steps:optimize", "Search for new models."),
    "finetune": ("steps:finetune", "Train the models in service on new data."),
    "publish": ("steps:publish", "Publish the forecasts that are due."),
    "score": ("steps:score", "Score forecasts whose actuals have arrived."),
    "maintain": ("steps:maintain_store", "Compact the store and prune old models."),
    "backup": ("project:back_up_store", "Copy the store, even while it is in use."),
    "restore": ("project:restore_store", "Restore the store from a backup."),
    "withdraw": ("withdraw:withdraw_observations", "Withdraw a wrong file or period, or undo that."),
    "models": ("models:models", "List model versions, or roll one back."),
    "sql": ("project:query_store", "Query the store."),
    "metrics": ("monitoring:print_metrics", "Print the Prometheus metrics."),
    "serve": ("monitoring:serve_project", "Serve the metrics, web page and forecast API."),
    "report": ("monitoring:write_report", "Write a project's report as one HTML file."),
    "export": ("export:export_deployment", "Write the DAG file, dashboards and alert rules."),
}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return resolve_name(f"swarmcast.cli.{COMMANDS[name][0]}") if name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from swarmcast.errors import SwarmcastError

        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click exits silently when a reader such as `head` closes the pipe
            raise
        except (SwarmcastError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_LazyCommandGroup,
    commands=[click.Command(name) for name in COMMANDS],  # for click's suggestions after a typo
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="swarmcast")
def swarmcast() -> None:
    """Forecast electricity load and prices, once from a file or on a schedule from a project."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # stderr escapes unencodable characters by default
        sys.stdout.reconfigure(errors="backslashreplace")
    # The matrices are small and worker processes occupy the cores, so BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    swarmcast()
