"""Build a regression dataset from a table, and split it into training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.errors import DataError, LimitError, SettingsError
from swarmcast.learner_options import LearnerOptions, reject_unsupported_options
from swarmcast.learners.baselines import ARIMA_LAG_COUNT
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.classic.regression import LAG_MODELS
from swarmcast.preprocessing.imputation import impute_gaps
from swarmcast.tabular.options import TableOptions
from swarmcast_storage.reading import ParsedTable, find_column

SPLITS = ("train", "validation", "test")
DEFAULT_LAG_COUNT = 12
MIN_ROW_COUNT = 5
MAX_REPORTED_CELLS = 30  # the workbook lists all invalid cells
MAX_INPUT_CELLS = 100_000_000  # rows times inputs


def list_numeric_columns(table: ParsedTable) -> list[str]:
    names = list(table.frame.select_dtypes("number").dropna(axis="columns", how="all"))
    if not names:
        raise DataError("the table has no numeric column")
    return names


def get_numeric_column(table: ParsedTable, name: str) -> Floats:
    column = find_column(name, list(table.frame))
    if table.frame[column].dtype.kind != "f":
        raise DataError(f"the column '{column}' contains text, but must be numeric")
    return np.asarray(table.frame[column], float)


def append_column(frame: pd.DataFrame, name: str, values: object) -> pd.DataFrame:
    """Append a column, adding underscores to `name` until it differs from every existing column."""
    while name in frame:
        name += "_"
    return frame.assign(**{name: values})


def fill_missing_values(values: Floats, method: str, season: int) -> Floats:
    if np.isnan(values).all():
        return values
    return impute_gaps(values, method, season, season)


@dataclass(frozen=True)
class TabularFeatureSpec:
    """The columns and target lags that form a row's inputs. It is saved with the model."""

    target: str
    columns: Sequence[str]
    lag_count: int
    gap_method: str | None
    seasonal_period: int

    @classmethod
    def from_table(cls, table: ParsedTable, options: TableOptions) -> Self:
        names, numeric_columns = list(table.frame), list_numeric_columns(table)
        target = find_column(options.target, names) if options.target else numeric_columns[-1]
        columns = [find_column(name, names) for name in options.columns]
        if target in columns:
            raise SettingsError(f"columns: '{target}' is the target, so it cannot be an input too")
        columns = columns or [name for name in numeric_columns if name != target]
        lags = options.lags or (0 if columns else max(1, min(DEFAULT_LAG_COUNT, len(table.frame) // 4)))
        return cls(target, columns, lags, options.gaps, options.season)

    def adapt_to_model(self, model: str) -> TabularFeatureSpec:
        """Return the specification for `model`. The `LAG_MODELS` use only lags of the target."""
        if model not in LAG_MODELS:
            return self
        lags = {"naive": 1, "seasonal-naive": self.seasonal_period, "arima": ARIMA_LAG_COUNT}[model]
        return TabularFeatureSpec(self.target, (), lags, self.gap_method, self.seasonal_period)

    def build_inputs(self, table: ParsedTable) -> Floats:
        """Return the inputs of each table row and of the row after the last. Unknown inputs are NaN."""
        input_count = len(self.columns) + self.lag_count
        if len(table.frame) * input_count > MAX_INPUT_CELLS:
            raise LimitError(
                f"{len(table.frame):,} rows of {input_count:,} inputs "
                f"exceed the limit of {MAX_INPUT_CELLS:,} cells"
            )
        input_blocks = []
        for name in self.columns:
            values = get_numeric_column(table, name)
            input_blocks.append(
                np.append(
                    fill_missing_values(values, self.gap_method, self.seasonal_period)
                    if self.gap_method
                    else values,
                    np.nan,
                )
            )
        if self.lag_count:
            input_blocks.append(self._build_lags(get_numeric_column(table, self.target)))
        return np.column_stack(input_blocks)

    def _build_lags(self, target: Floats) -> Floats:
        """Return the lag matrix of `target`, padded at the start with its first value."""
        forward_filled, gap_filled = (
            sliding_window_view(
                np.pad(
                    fill_missing_values(target, method, self.seasonal_period), (self.lag_count, 0), "edge"
                ),
                self.lag_count,
            )
            for method in ("forward", self.gap_method or "forward")
        )
        # A gap just before a row is forward-filled, since interpolation would leak that row's target.
        lagged = np.where(np.isnan(np.append(np.nan, target))[:, None], forward_filled, gap_filled)
        lagged[: np.isnan(target).argmin() + 1] = np.nan
        return lagged


@dataclass(frozen=True)
class TabularDataset:
    """The usable rows of a table, each assigned to one of the `SPLITS`."""

    table: ParsedTable
    feature_spec: TabularFeatureSpec
    row_indices: Ints  # indices into the table
    split_codes: Ints  # each row's index into SPLITS
    shuffled: bool
    notes: Sequence[str]

    @classmethod
    def from_table(
        cls, table: ParsedTable, options: TableOptions, learners: Sequence[LearnerOptions]
    ) -> Self:
        """Select rows that are usable by all `learners`. Shuffling uses the seed of the first."""
        feature_spec, models = (
            TabularFeatureSpec.from_table(table, options),
            [learner.model for learner in learners],
        )
        _check_options(options, feature_spec, models)
        target = get_numeric_column(table, feature_spec.target)
        is_complete = np.isfinite(feature_spec.build_inputs(table)[:-1]).all(axis=1) & np.isfinite(target)
        row_indices = feature_spec.lag_count + np.flatnonzero(is_complete[feature_spec.lag_count :])
        if len(row_indices) < MIN_ROW_COUNT:
            raise DataError(
                f"only {len(row_indices)} rows have a target and every input, and {MIN_ROW_COUNT} are "
                "needed; fill the missing cells with --gaps or impute, or choose the inputs with --columns"
            )
        boundaries = np.rint(np.cumsum(options.split) / sum(options.split) * len(row_indices))
        if options.split[2]:
            boundaries[:2] = np.minimum(boundaries[:2], len(row_indices) - 1)
        if boundaries[0] < 2:
            raise DataError(
                f"split {options.split} leaves fewer than 2 training rows out of {len(row_indices)}"
            )
        split_codes = boundaries.searchsorted(np.arange(len(row_indices)), side="right")
        if options.shuffle:
            split_codes = np.random.default_rng(learners[0].seed).permutation(split_codes)
        reported_spec = feature_spec.adapt_to_model(models[0]) if len(models) == 1 else feature_spec
        return cls(
            table,
            reported_spec,
            row_indices,
            split_codes,
            options.shuffle,
            _build_notes(table, feature_spec, is_complete),
        )

    def build_regression_dataset(self, model: str) -> RegressionDataset:
        y = get_numeric_column(self.table, self.feature_spec.target)[self.row_indices, None]
        x = self.feature_spec.adapt_to_model(model).build_inputs(self.table)[self.row_indices]
        return RegressionDataset(
            np.where(np.isnan(x), y[0], x), y
        )  # a table's first row has no earlier value

    def get_split_indices(self, split: str) -> Ints:
        return np.flatnonzero(self.split_codes == SPLITS.index(split))

    def format_description(self) -> str:
        feature_spec, sizes = self.feature_spec, np.bincount(self.split_codes, minlength=3)
        inputs = [f"{len(feature_spec.columns)} column{'s' * (len(feature_spec.columns) > 1)}"] * bool(
            feature_spec.columns
        )
        inputs += [
            f"its last {feature_spec.lag_count} values" if feature_spec.lag_count > 1 else "its last value"
        ] * bool(feature_spec.lag_count)
        order = "at random" if self.shuffled else "in row order"
        counts = "{:,} training, {:,} validation and {:,} test rows".format(*sizes)
        return f"'{feature_spec.target}' from {' and '.join(inputs)}: {counts}, {order}"


def _check_options(options: TableOptions, feature_spec: TabularFeatureSpec, models: Sequence[str]) -> None:
    is_lag_model = [model in LAG_MODELS for model in models]
    if options.shuffle and (feature_spec.lag_count or any(is_lag_model)):
        raise SettingsError("shuffle would leak the future, since rows are predicted from earlier rows")
    unused = {"columns", "lags"} if all(is_lag_model) else set()
    if options.gaps != "seasonal" and "seasonal-naive" not in models:
        unused.add("season")
    reject_unsupported_options(unused & options.model_fields_set, f"the model {' or '.join(models)}")


def _build_notes(table: ParsedTable, feature_spec: TabularFeatureSpec, is_complete: Bools) -> list[str]:
    notes = list(table.format_warnings(MAX_REPORTED_CELLS))
    if text_columns := [f"'{name}'" for name in table.frame if name not in list_numeric_columns(table)]:
        notes.append(f"Non-numeric columns ignored: {', '.join(text_columns)}.")
    if excluded_count := int(np.count_nonzero(~is_complete[feature_spec.lag_count :])):
        suggestion = (
            ""
            if feature_spec.gap_method or not feature_spec.columns
            else " --gaps or impute can fill missing inputs."
        )
        notes.append(f"Rows excluded for a missing cell: {excluded_count:,}.{suggestion}")
    return notes
