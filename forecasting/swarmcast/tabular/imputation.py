"""Fill a table's missing cells from the rest of their rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from swarmcast.arrays import Bools, Floats
from swarmcast.errors import DataError, SettingsError
from swarmcast.learner_options import (
    OPTIONS_BY_MODEL,
    LearnerOptions,
    TrainerOptions,
    get_explicit_options,
    reject_unsupported_options,
)
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.classic.regression import (
    LAG_MODELS,
    check_classic_model,
    fit_regression,
    needs_validation,
)
from swarmcast.parallel import ProgressCallback, map_in_parallel
from swarmcast.tabular.dataset import MIN_ROW_COUNT, append_column, fill_missing_values, list_numeric_columns
from swarmcast.tabular.options import GapOptions
from swarmcast_storage.reading import ParsedTable

MAX_TRAINING_ROWS = 2_000  # per column
INITIAL_IMPUTER, INITIAL_IMPUTER_ROUNDS = LearnerOptions(model="linear", l2=0.01, scaling="zscore"), 4


@dataclass(frozen=True)
class ImputationResult:
    frame: pd.DataFrame  # the whole table, with a last column that names each row's filled cells
    cells: pd.DataFrame  # line, column, value and method of each


def impute_table(
    table: ParsedTable,
    gap_options: GapOptions,
    options: LearnerOptions,
    workers: int | None = None,
    on_progress: ProgressCallback = lambda completed, total: None,
) -> ImputationResult:
    """Fill the missing cells. Rows with no numeric value, or all if `gaps` is set, use adjacent rows."""
    if gap_options.gaps:
        reject_unsupported_options(options.model_fields_set - {"seed"}, "filling from the neighbouring rows")
    options, names = _apply_small_sample_defaults(options), list_numeric_columns(table)
    values = table.frame[names].to_numpy(float)
    is_missing = np.isnan(values)
    result = np.column_stack(
        [fill_missing_values(column, gap_options.gaps or "linear", gap_options.season) for column in values.T]
    )
    is_modelled = is_missing & ~is_missing.all(axis=1, keepdims=True) & (gap_options.gaps is None)
    columns = np.flatnonzero(is_modelled.any(axis=0)).tolist()
    for column in columns:
        if (observed_count := np.count_nonzero(~is_missing[:, column])) < MIN_ROW_COUNT:
            raise DataError(
                f"'{names[column]}' has {observed_count} values, fewer than {MIN_ROW_COUNT}; "
                "use --gaps linear"
            )
    # Iterated ridge regression gives initial estimates for the other missing cells of each row.
    for column in columns * INITIAL_IMPUTER_ROUNDS:
        estimate = _predict_column(result, is_missing, INITIAL_IMPUTER, column)
        result[is_modelled[:, column], column] = estimate[is_modelled[:, column]]
    predict_column = partial(_predict_column, result.copy(), is_missing, options)
    for completed, (column, predicted) in enumerate(
        zip(columns, map_in_parallel(predict_column, columns, workers), strict=True), 1
    ):
        result[is_modelled[:, column], column] = predicted[is_modelled[:, column]]
        on_progress(completed, len(columns))

    row_indices, column_indices = np.nonzero(is_missing)
    cells = pd.DataFrame({"line": table.line_numbers[row_indices], "column": np.array(names)[column_indices]})
    cells["value"] = result[is_missing]
    cells["method"] = np.where(is_modelled[is_missing], options.model, gap_options.gaps or "linear")
    frame = table.frame.reset_index(drop=True)
    frame[names] = result
    return ImputationResult(
        append_column(frame, "filled", cells["column"].groupby(row_indices).agg("; ".join)), cells
    )


def _apply_small_sample_defaults(options: LearnerOptions) -> LearnerOptions:
    """Default to an ensemble of small networks with Bayesian regularisation, which needs no validation."""
    check_classic_model(options.model)
    if options.model in LAG_MODELS:
        raise SettingsError(
            f"{options.model} does not read the rest of a row; use --gaps forward or seasonal"
        )
    defaults = {"runs": 5, "hidden": (5,)} | (
        {} if get_explicit_options(options, TrainerOptions) else {"trainer": "br", "epochs": 100}
    )
    applicable_names = (
        defaults.keys()
        & OPTIONS_BY_MODEL[options.model] - get_explicit_options(options, LearnerOptions).keys()
    )
    return options.model_copy(update={name: defaults[name] for name in applicable_names})


def _predict_column(filled_values: Floats, is_missing: Bools, options: LearnerOptions, column: int) -> Floats:
    """Predict `column` from the other columns of `filled_values`."""
    rng = np.random.default_rng([options.seed, column])
    samples = RegressionDataset(np.delete(filled_values, column, axis=1), filled_values[:, [column]])
    observed = samples[rng.permutation(np.flatnonzero(~is_missing[:, column]))[:MAX_TRAINING_ROWS]]
    validation_count = len(observed) // 5 if needs_validation(options) else 0
    return fit_regression(observed[validation_count:], observed[:validation_count], options, rng).predict(
        samples.x
    )[:, 0]
