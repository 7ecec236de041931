"""Run models over many seeds with equal budgets, and test their differences for significance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from swarmcast.arrays import Floats
from swarmcast.errors import SettingsError
from swarmcast.learner_options import OPTIONS_BY_MODEL, LearnerOptions, get_explicit_options
from swarmcast.models.classic.regression import check_classic_model
from swarmcast.parallel import ProgressCallback, map_in_parallel
from swarmcast.swarm.search import DEFAULT_POPULATION
from swarmcast.tabular.dataset import TabularDataset
from swarmcast.tabular.fitting import SCORE_COLUMNS, build_settings_sheets, fit_dataset

DEFAULT_EVALUATIONS = 3000
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    dataset: TabularDataset
    candidates: Mapping[str, LearnerOptions]
    runs: pd.DataFrame  # model, seed, test scores and costs
    convergence: Mapping[str, Floats]  # each swarm's best fitness by iteration, as a mean over seeds

    def summarize_scores(self) -> pd.DataFrame:
        """Return each model's mean and standard deviation over the seeds."""
        by_model = self.runs.groupby("model", sort=False)
        summary = by_model[SCORE_COLUMNS].agg(["mean", "std"])
        summary.columns = [
            score if statistic == "mean" else f"{score}_sd" for score, statistic in summary.columns
        ]
        return summary.join(by_model[["evaluations", "epochs", "cpu_seconds"]].mean()).reset_index()

    def test_significance(self) -> pd.DataFrame:
        """Run Wilcoxon's signed-rank test on test RMSE per pair, matched by seed, with Holm's correction."""
        rmse = self.runs.pivot(index="seed", columns="model", values="rmse")
        pairs = list(combinations(rmse.mean().sort_values().index, 2))
        differences = [(rmse[worse] - rmse[better]).to_numpy() for better, worse in pairs]
        # Two deterministic models give a constant difference, which cannot be tested.
        p_values = np.array(
            [wilcoxon(difference).pvalue if np.ptp(difference) else np.nan for difference in differences]
        )
        tests = pd.DataFrame(pairs, columns=["better", "worse"])
        tests["rmse_gap"], tests["seeds_won"] = (
            [difference.mean() for difference in differences],
            [np.sum(difference > 0) for difference in differences],
        )
        return tests.assign(p_value=apply_holm_correction(p_values))

    def format_conclusion(self) -> str:
        best_model, tests = self.runs.groupby("model")["rmse"].mean().idxmin(), self.test_significance()
        best_tests = tests[tests["better"] == best_model]
        significant, insignificant = (
            best_tests["worse"][(best_tests["p_value"] < SIGNIFICANCE_LEVEL) == is_significant]
            for is_significant in (True, False)
        )
        sentences = [f"{best_model} has the lowest mean test RMSE."] * (len(best_tests) > 0)
        sentences += [f"Its lead over {', '.join(significant)} is significant at 5%."] * (
            len(significant) > 0
        )
        sentences += [f"Its lead over {', '.join(insignificant)} is not significant."] * (
            len(insignificant) > 0
        )
        return " ".join([*sentences, "The variation is over seeds, on one split of the rows."])

    def build_sheets(self) -> dict[str, pd.DataFrame]:
        curves = pd.DataFrame({name: pd.Series(curve) for name, curve in self.convergence.items()})
        settings = {
            f"{label} {name}": value
            for label, options in self.candidates.items()
            for name, value in get_explicit_options(options, LearnerOptions).items()
        }
        sheets = {"summary": self.summarize_scores(), "tests": self.test_significance(), "runs": self.runs}
        return (
            sheets
            | {"convergence": curves.rename_axis("iteration").reset_index()}
            | build_settings_sheets(self.dataset, settings)
        )


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return `p_values` adjusted for multiple comparisons. NaN entries are not counted as tests."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = p_values.copy()
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def parse_candidates(labels: Sequence[str], settings: Mapping[str, Any]) -> dict[str, LearnerOptions]:
    """Return the options for each `model` or `model:optimizer` label, with equal evaluation budgets."""
    if not labels:
        raise SettingsError("model: name the models to compare, as in bp,pso-bp")
    candidates = dict(zip(labels, LearnerOptions.parse_for_models(labels, settings), strict=True))
    for label, options in candidates.items():
        check_classic_model(options.model)
        if "evaluations" in OPTIONS_BY_MODEL[options.model]:
            implied_budget = options.iterations and (options.population or DEFAULT_POPULATION) * (
                options.iterations + 1
            )
            budget = options.evaluations or implied_budget or DEFAULT_EVALUATIONS
            candidates[label] = options.model_copy(update={"evaluations": budget, "iterations": None})
    return candidates


def compare_models(
    dataset: TabularDataset,
    candidates: Mapping[str, LearnerOptions],
    seed_count: int,
    workers: int | None = None,
    on_progress: ProgressCallback = lambda completed, total: None,
) -> Comparison:
    """Run each candidate on the same split with `seed_count` consecutive seeds, starting at its `seed`."""
    if not len(dataset.get_split_indices("test")):
        raise SettingsError("split: a comparison needs test rows")
    trials = [
        (label, options.model_copy(update={"seed": options.seed + offset}))
        for offset in range(seed_count)
        for label, options in candidates.items()
    ]
    runs, curves = [], defaultdict(list)
    for run, curve in map_in_parallel(partial(_run_trial, dataset), trials, workers):
        runs.append(run)
        if curve:
            curves[run["model"]].append(curve)
        on_progress(len(runs), len(trials))
    mean_curves = {
        label: pd.DataFrame(model_curves, dtype=float).ffill(axis=1).mean().to_numpy()
        for label, model_curves in curves.items()
    }
    return Comparison(dataset, candidates, pd.DataFrame(runs), mean_curves)


def _run_trial(
    dataset: TabularDataset, trial: tuple[str, LearnerOptions]
) -> tuple[dict[str, Any], list[float]]:
    label, options = trial
    fit = fit_dataset(dataset, options)
    metadata = fit.regression.metadata
    costs = {name: metadata.get(name, 0) for name in ("evaluations", "epochs")} | {
        "cpu_seconds": fit.cpu_seconds
    }
    run = {"model": label, "seed": options.seed, **fit.compute_scores().iloc[-1][SCORE_COLUMNS], **costs}
    return run, metadata.get("convergence", {}).get("best", [])
