"""The reports of `fit` and `compare`."""

from collections.abc import Mapping

from swarmcast.reporting import plots
from swarmcast.reporting.blocks import build_table_block
from swarmcast.reporting.report import Block, KeyValueBlock, Report, Section
from swarmcast.tabular.comparison import Comparison
from swarmcast.tabular.fitting import TabularFit, concatenate_scores


def build_fit_report(fits: Mapping[str, TabularFit]) -> Report:
    """Build the report of `fit`. The requested model is last in `fits`, after its baseline, if any."""
    *_, (name, fit) = fits.items()
    dataset, metadata, last_scores = fit.dataset, fit.regression.metadata, fit.compute_scores().iloc[-1]
    summary_values = {
        f"RMSE, {last_scores['split']} rows": last_scores["rmse"],
        "MAE": last_scores["mae"],
        "R²": last_scores["r2"],
    }
    sections = [
        Section(
            "Scores",
            [KeyValueBlock(summary_values), *dataset.notes, build_table_block(concatenate_scores(fits))],
        )
    ]
    for split, title in (("train", "Training"), ("test", "Test")):
        if not len(indices := dataset.get_split_indices(split)):
            continue
        actual, predicted = (
            fit.actual[indices],
            {label: model_fit.predicted[indices] for label, model_fit in fits.items()},
        )
        blocks: list[Block] = [
            plots.plot_fit(f"{title} fit", actual, predicted, dataset.feature_spec.target),
            plots.plot_parity(f"{title} rows, predicted against actual", actual, predicted[name]),
        ]
        if split == "test":
            title_suffix = " before and after optimisation" * (len(fits) > 1)
            blocks.append(
                plots.plot_errors(
                    f"Test errors{title_suffix}", {key: row - actual for key, row in predicted.items()}
                )
            )
            blocks.append(
                build_table_block(
                    fit.compute_errors().iloc[indices].drop(columns="split"), "Each test row", collapsed=True
                )
            )
        sections.append(Section(f"{title} rows", blocks))
    curves: list[Block] = [
        KeyValueBlock(
            {key.replace("_", " ").capitalize(): value for key, value in fit.get_selected_settings().items()}
        )
    ]
    if "convergence" in metadata:
        curves.append(plots.plot_convergence("Swarm convergence", metadata["convergence"]))
    if "learning" in metadata:
        curves.append(plots.plot_lines("Learning curve", fit.get_training_curves()["learning"], "scaled MSE"))
    sections += [Section("Search and training", curves)] * bool(metadata)
    return Report(f"{name} fit", dataset.format_description(), sections)


def build_comparison_report(comparison: Comparison) -> Report:
    by_model = comparison.runs.groupby("model", sort=False)
    box_plots = [
        plots.plot_distributions(
            f"Test {label} by seed", {name: runs[score] for name, runs in by_model}, label
        )
        for score, label in (("rmse", "RMSE"), ("mae", "MAE"))
    ]
    curves = [
        plots.plot_convergence(f"Convergence of {name}", {"best, mean over seeds": curve.tolist()})
        for name, curve in comparison.convergence.items()
    ]
    scores: list[Block] = [
        comparison.format_conclusion(),
        *comparison.dataset.notes,
        build_table_block(comparison.summarize_scores()),
        *box_plots,
    ]
    if len(tests := comparison.test_significance()):
        scores.append(build_table_block(tests, "Wilcoxon signed-rank tests of RMSE, with Holm's correction"))
    sections = [
        Section("Test scores", scores),
        Section("Runs", [*curves, build_table_block(comparison.runs, "Each run", collapsed=True)]),
    ]
    return Report("Model comparison", comparison.dataset.format_description(), sections)
