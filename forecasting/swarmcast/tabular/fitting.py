"""Fit one model to a table's training rows, and score every split."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np
import pandas as pd

from swarmcast.arrays import Floats
from swarmcast.evaluation.metrics import compute_error_terms, compute_r_squared, compute_scores
from swarmcast.learner_options import OPTIONS_BY_MODEL, LearnerOptions, SwarmOptions, get_explicit_options
from swarmcast.models.classic.regression import Regression, fit_regression
from swarmcast.parallel import limit_blas_threads
from swarmcast.tabular.dataset import SPLITS, TabularDataset

SCORE_COLUMNS = ["mse", "rmse", "mae", "mape", "smape", "r2"]
CURVE_INDEX_NAMES = {"convergence": "iteration", "learning": "epoch"}


@dataclass(frozen=True)
class TabularFit:
    dataset: TabularDataset
    options: LearnerOptions
    regression: Regression
    actual: Floats
    predicted: Floats
    cpu_seconds: float

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`split, actual, predicted` in row order."""
        splits = np.array(SPLITS)[self.dataset.split_codes]
        return pd.DataFrame({"split": splits, "actual": self.actual, "predicted": self.predicted})

    def compute_errors(self) -> pd.DataFrame:
        """Return the predictions with each row's line number, error and relative error."""
        rows = self.predictions.assign(error=self.predicted - self.actual)
        rows.insert(0, "line", self.dataset.table.line_numbers[self.dataset.row_indices])
        return rows.assign(relative_error=rows["error"] / rows["actual"].abs().replace(0, np.nan))

    def compute_scores(self) -> pd.DataFrame:
        """Return a row of scores for each non-empty split. MAPE and sMAPE are percentages."""
        splits = pd.Series(pd.Categorical.from_codes(self.dataset.split_codes, SPLITS), name="split")
        terms = compute_error_terms(self.actual, self.predicted, self.predicted[:, None], (), self.actual)
        sums = pd.DataFrame(terms).groupby(splits, observed=True).sum()
        total_squares = pd.Series(self.actual).groupby(splits, observed=True).var(ddof=0) * sums["points"]
        scores = compute_scores(sums).assign(
            mse=lambda s: s["rmse"] ** 2, r2=compute_r_squared(sums["squared"], total_squares)
        )
        return scores[["points", *SCORE_COLUMNS]].rename(columns={"points": "rows"}).reset_index()

    def get_training_curves(self) -> dict[str, pd.DataFrame]:
        """Return the convergence and learning curves that the model has."""
        curves_by_name = {
            name: self.regression.metadata[name]
            for name in CURVE_INDEX_NAMES
            if name in self.regression.metadata
        }
        return {
            name: pd.DataFrame(curves).rename_axis(CURVE_INDEX_NAMES[name])
            for name, curves in curves_by_name.items()
        }

    def get_selected_settings(self) -> dict[str, object]:
        """Return the selected settings and costs of the fit, such as hidden size and evaluations."""
        return {
            name: _join_sequence(value)
            for name, value in self.regression.metadata.items()
            if name not in CURVE_INDEX_NAMES
        }


def fit_dataset(dataset: TabularDataset, options: LearnerOptions) -> TabularFit:
    """Fit on the training and validation rows, then predict all rows. Test rows do not affect the fit."""
    samples, start_time = dataset.build_regression_dataset(options.model), time.process_time()
    training_set, validation_set = (samples[dataset.get_split_indices(split)] for split in SPLITS[:2])
    with limit_blas_threads():
        rng, overlap = np.random.default_rng(options.seed), int(dataset.feature_spec.lag_count > 0)
        regression = fit_regression(training_set, validation_set, options, rng, overlap)
        predicted = regression.predict(samples.x)[:, 0]
    return TabularFit(
        dataset, options, regression, samples.y[:, 0], predicted, time.process_time() - start_time
    )


def fit_with_baseline(dataset: TabularDataset, options: LearnerOptions) -> dict[str, TabularFit]:
    """Return fits by name: the learner without its swarm, if it has one, then `options.model`."""
    optimized = {options.model: fit_dataset(dataset, options)}
    if "optimizer" not in OPTIONS_BY_MODEL[options.model]:
        return optimized
    no_swarm = {**dict.fromkeys(SwarmOptions.model_fields), "optimizer": "none"}
    if options.model == "pso-lssvm":
        return {"untuned lssvm": fit_dataset(dataset, options.model_copy(update=no_swarm))} | optimized
    return {"bp": fit_dataset(dataset, options.model_copy(update={"model": "bp"}))} | optimized


def concatenate_scores(fits: Mapping[str, TabularFit]) -> pd.DataFrame:
    """Return the scores of all `fits`, ordered by split and then by model."""
    scores = pd.concat(
        {name: fit.compute_scores() for name, fit in fits.items()}, names=["model"]
    ).reset_index(0)
    return scores.sort_values("split", kind="stable", ignore_index=True)


def build_settings_sheets(dataset: TabularDataset, settings: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    """Return sheets of the settings that reproduce a result, and of every blank or non-numeric cell."""
    feature_spec = dataset.feature_spec
    settings = {
        "swarmcast": version("swarmcast"),
        "rows": dataset.format_description(),
        "target": feature_spec.target,
        "columns": feature_spec.columns,
        "lags": feature_spec.lag_count,
        "gaps": feature_spec.gap_method,
        "season": feature_spec.seasonal_period,
        **settings,
    }
    values = [_join_sequence(value) for value in settings.values()]
    sheets = {"settings": pd.DataFrame({"setting": list(settings), "value": values}).dropna()}
    issues = [(issue.line, issue.column, issue.message) for issue in dataset.table.issues]
    return (
        sheets | {"cells": pd.DataFrame(issues, columns=["line", "column", "problem"])} if issues else sheets
    )


def _join_sequence(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def build_fit_sheets(fits: Mapping[str, TabularFit]) -> dict[str, pd.DataFrame]:
    """Return all results as workbook sheets, by name."""
    *baselines, fit = fits.values()
    rows = fit.compute_errors()
    for baseline in baselines:
        rows = rows.assign(predicted_before=baseline.predicted, error_before=baseline.predicted - fit.actual)
    sheets = {
        "scores": concatenate_scores(fits),
        "predictions": rows,
        "test rows": rows[rows["split"] == "test"],
    }
    sheets |= {name: curves.reset_index() for name, curves in fit.get_training_curves().items()}
    return sheets | build_settings_sheets(
        fit.dataset, fit.get_selected_settings() | get_explicit_options(fit.options, LearnerOptions)
    )
