"""`fit`, `predict`, `impute` and `compare`: regression on a table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swarmcast.cli.flags import (
    INPUT_PATH_TYPE,
    OUTPUT_PATH_TYPE,
    Callback,
    add_option_flags,
    build_list_flag,
    parse_flag_group,
    report_flag,
    workers_flag,
)
from swarmcast.cli.output import HTML_SUFFIXES, check_outputs, print_frame, show_progress
from swarmcast.errors import SettingsError
from swarmcast.formatting import format_value
from swarmcast.learner_options import LearnerOptions, WindowOptions
from swarmcast.tabular.options import GapOptions, TableOptions
from swarmcast_storage.options import split_commas
from swarmcast_storage.read_options import ReadOptions

if TYPE_CHECKING:
    from swarmcast.reporting.report import Report
    from swarmcast_storage.reading import ParsedTable

MAX_PRINTED_ROWS = 30
TABLE_SUFFIXES = (".csv", ".parquet", ".xlsx")
EPILOG = "It also takes the swarm, network and trainer flags of `swarmcast fit --help`."

_read_flags = add_option_flags(
    ReadOptions, without=ReadOptions.model_fields.keys() - {"sheet", "encoding", "decimal"}
)


def _build_out_flag(description: str) -> Callable[[Callback], Callback]:
    return click.option(
        "--out", type=OUTPUT_PATH_TYPE, help=f"Write {description} to this .csv, .parquet or .xlsx file."
    )


def _add_result_flags(command: Callback) -> Callback:
    directory_type, format_type = (
        click.Path(file_okay=False, path_type=Path),
        click.Choice(["png", "svg", "pdf"]),
    )
    for flag in (
        click.option(
            "--figure-format", type=format_type, default="png", help="File format of --figures. Default: png."
        ),
        click.option(
            "--figures", type=directory_type, help="Write each plot as an image file into this directory."
        ),
        report_flag,
        click.option("--workbook", type=OUTPUT_PATH_TYPE, help="Write every result to this .xlsx file."),
    ):
        command = flag(command)
    return command


@dataclass(frozen=True)
class _OutputPaths:
    """The output paths that `fit` and `compare` share."""

    out: Path | None
    workbook: Path | None
    report: Path | None
    figures: Path | None
    figure_format: str

    @classmethod
    def from_arguments(cls, file: Path, arguments: dict[str, Any], save: Path | None = None) -> _OutputPaths:
        paths = cls(**{name: arguments[name] for name in cls.__annotations__})
        outputs = (paths.out, TABLE_SUFFIXES), (paths.workbook, (".xlsx",)), (paths.report, HTML_SUFFIXES)
        check_outputs([file], *outputs, (save, (".npz",)))
        if paths.figures and not paths.figures.parent.is_dir():
            raise SettingsError(f"cannot write {paths.figures}: there is no directory {paths.figures.parent}")
        return paths

    def write(
        self, rows: Any, build_sheets: Callable[[], dict[str, Any]], build_report: Callable[[], Report]
    ) -> None:
        from swarmcast_storage.writing import write_frame, write_workbook

        if self.workbook:  # written first, since only the workbook has a size limit
            write_workbook(build_sheets(), self.workbook)
        if self.out:
            write_frame(rows, self.out)
        if self.report:
            build_report().write(self.report)
        if self.figures:
            build_report().write_figures(self.figures, self.figure_format)
        _print_written(self.out, self.workbook, self.report, self.figures)


@click.command()
@click.argument("file", type=INPUT_PATH_TYPE)
@_build_out_flag("split, actual and predicted")
@_add_result_flags
@click.option(
    "--save", type=OUTPUT_PATH_TYPE, help="Save the model to this .npz file, for `swarmcast predict`."
)
@add_option_flags(TableOptions)
@_read_flags
@add_option_flags(LearnerOptions, without=WindowOptions.model_fields, classic=True)
def fit(file: Path, save: Path | None, **arguments: Any) -> None:
    """Fit a regression to the table in FILE, and print its errors before and after optimisation.

    The models are bp, pso-bp, degwo-bp, ipso-bp, pso-lssvm, linear, svr, arima, naive and seasonal-naive.
    """
    from swarmcast.tabular.dataset import TabularDataset
    from swarmcast.tabular.fitting import build_fit_sheets, concatenate_scores, fit_with_baseline
    from swarmcast.tabular.serialization import serialize_fit
    from swarmcast_storage.writing import open_atomic_writer

    options, output_paths = (
        parse_flag_group(LearnerOptions, arguments),
        _OutputPaths.from_arguments(file, arguments, save),
    )
    dataset = TabularDataset.from_table(
        _read_input_table(file, arguments), parse_flag_group(TableOptions, arguments), [options]
    )
    _print_warnings(dataset.notes)
    with show_progress(f"Fitting {options.model}"):
        fits = fit_with_baseline(dataset, options)
    final_fit = fits[options.model]
    click.echo(f"{options.model} predicts {dataset.format_description()}.")
    if selected_settings := final_fit.get_selected_settings():
        click.echo(
            ", ".join(
                f"{name.replace('_', ' ')} {format_value(value)}" for name, value in selected_settings.items()
            )
        )
    print_frame(
        concatenate_scores(fits), "Errors before and after optimisation" if len(fits) > 1 else "Errors"
    )

    def build_report() -> Report:
        from swarmcast.reporting.table_reports import build_fit_report  # matplotlib is slow to import

        return build_fit_report(fits)

    output_paths.write(final_fit.predictions, lambda: build_fit_sheets(fits), build_report)
    if save:
        with open_atomic_writer(save) as target:
            target.write(serialize_fit(final_fit))
        _print_written(save)


@click.command()
@click.argument("model", type=INPUT_PATH_TYPE)
@click.argument("file", type=INPUT_PATH_TYPE)
@_build_out_flag("the table and its predictions")
@_read_flags
def predict(model: Path, file: Path, out: Path | None, **arguments: Any) -> None:
    """Predict each row of FILE with a MODEL that `swarmcast fit --save` wrote."""
    from swarmcast.tabular.serialization import predict_table

    check_outputs([model, file], (out, TABLE_SUFFIXES))
    table = _read_input_table(file, arguments)
    rows = predict_table(model.read_bytes(), table)
    _print_warnings(table.format_warnings(MAX_PRINTED_ROWS))
    if missing_count := rows.iloc[:, -1].isna().sum():
        _print_warnings([f"Rows with no prediction, since an input is missing: {missing_count:,}."])
    _write_or_print(rows, out)


@click.command(epilog=EPILOG)
@click.argument("file", type=INPUT_PATH_TYPE)
@_build_out_flag("the table, with a column that names the filled cells,")
@workers_flag
@add_option_flags(GapOptions)
@_read_flags
@add_option_flags(LearnerOptions, without=WindowOptions.model_fields)
def impute(file: Path, out: Path | None, workers: int | None, **arguments: Any) -> None:
    """Fill each blank or text cell among the numbers of FILE, from the rest of its row."""
    from swarmcast.tabular.imputation import impute_table
    from swarmcast_storage.writing import write_frame

    gap_options, options = (
        parse_flag_group(GapOptions, arguments),
        parse_flag_group(LearnerOptions, arguments),
    )
    check_outputs([file], (out, TABLE_SUFFIXES))
    table = _read_input_table(file, arguments)
    _print_warnings(table.format_warnings(MAX_PRINTED_ROWS))
    with show_progress("Imputing") as on_progress:
        imputed = impute_table(table, gap_options, options, workers, on_progress)
    if len(cells := imputed.cells):
        print_frame(cells.head(MAX_PRINTED_ROWS) if out else cells, f"Cells filled: {len(cells):,}")
    else:
        click.echo("No number is missing.")
    if out:
        write_frame(imputed.frame, out)
        _print_written(out)


@click.command(epilog=EPILOG)
@click.argument("file", type=INPUT_PATH_TYPE)
@build_list_flag(
    "--model",
    "--models",
    "models",
    default=["bp,pso-bp,degwo-bp"],
    help="Models, each with an optional optimiser, as in degwo-bp:gwo. Default: bp,pso-bp,degwo-bp.",
)
@click.option(
    "--seeds", "--runs", type=click.IntRange(2, 1000), default=20, help="Runs of each model. Default: 20."
)
@click.option("--evaluations", metavar="N", help="Fitness evaluations of each swarm. Default: 3000.")
@_build_out_flag("each run's test scores")
@_add_result_flags
@workers_flag
@add_option_flags(TableOptions)
@_read_flags
@add_option_flags(
    LearnerOptions,
    without={"model", "evaluations", "seconds", "runs", "weighted", *WindowOptions.model_fields},
)
def compare(file: Path, models: str, seeds: int, workers: int | None, **arguments: Any) -> None:
    """Compare models on the table in FILE over many seeds, with an equal budget for every swarm."""
    from swarmcast.tabular.comparison import compare_models, parse_candidates
    from swarmcast.tabular.dataset import TabularDataset

    candidates = parse_candidates(
        split_commas(models.lower()), {name: arguments.get(name) for name in LearnerOptions.model_fields}
    )
    output_paths = _OutputPaths.from_arguments(file, arguments)
    dataset = TabularDataset.from_table(
        _read_input_table(file, arguments),
        parse_flag_group(TableOptions, arguments),
        list(candidates.values()),
    )
    _print_warnings(dataset.notes)
    with show_progress("Comparing") as on_progress:
        comparison = compare_models(dataset, candidates, seeds, workers, on_progress)
    click.echo(f"Each model predicts {dataset.format_description()}.")
    summary = comparison.summarize_scores().drop(columns=["mse", "mse_sd", "mape_sd", "smape", "smape_sd"])
    print_frame(summary, f"Test scores: mean and standard deviation over {seeds} seeds")
    if len(tests := comparison.test_significance()):
        print_frame(tests, "Wilcoxon signed-rank tests of RMSE, with Holm's correction")
    click.echo(f"\n{comparison.format_conclusion()}")

    def build_report() -> Report:
        from swarmcast.reporting.table_reports import build_comparison_report

        return build_comparison_report(comparison)

    output_paths.write(comparison.runs, comparison.build_sheets, build_report)


def _read_input_table(file: Path, arguments: dict[str, Any]) -> ParsedTable:
    from swarmcast_storage.reading import read_table

    return read_table(file, parse_flag_group(ReadOptions, arguments))


def _print_warnings(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(note, err=True)


def _write_or_print(rows: Any, out: Path | None) -> None:
    from swarmcast_storage.writing import write_frame

    if out:
        write_frame(rows, out)
        _print_written(out)
    else:
        print_frame(
            rows.tail(MAX_PRINTED_ROWS),
            f"The last rows of {len(rows):,}; --out writes them all"
            if len(rows) > MAX_PRINTED_ROWS
            else None,
        )


def _print_written(*paths: Path | None) -> None:
    for path in filter(None, paths):
        click.echo(f"Wrote {path}")
