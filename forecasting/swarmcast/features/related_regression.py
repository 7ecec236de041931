"""A linear proxy for a forecaster, which measures how much further inputs would reduce a series' error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.timeseries.view import View

MAX_SAMPLE_DAYS = 365
MIN_SAMPLE_STEP_COUNT = 730  # the sample of a job with long steps spans more than MAX_SAMPLE_DAYS
MAX_ROW_COUNT = 4000
FOLD_COUNT = 12
RIDGE_PENALTY = 1e-3  # for standardized features, per row
MAX_STANDARD_SCORE = 5


@dataclass(frozen=True)
class RowSample:
    """Past (window, lead) pairs in time order, as negative offsets from the end of every view's history."""

    starts: Ints  # of each row's window: its first unknown step
    leads: Ints
    short_period: int
    seasonal_period: int
    day_count: int  # on which a window starts; errors within a day are not independent

    @classmethod
    def from_view(cls, job: ResolvedJob, view: View) -> Self:
        """Sample the windows that `job` would have forecast in the history of `view`."""
        spec = view.window_spec
        max_span = max(round(MAX_SAMPLE_DAYS * spec.steps_per_day), MIN_SAMPLE_STEP_COUNT)
        span = min(view.history_length - spec.seasonal_period - 2 * spec.short_period, max_span)
        stride = max(1, min(round(job.every.seconds / job.step.seconds), spec.short_period))
        starts = np.arange(-(span // stride) * stride, 1 - spec.length, stride)
        leads = np.unique(view.leads)
        pair_count = len(starts) * len(leads)
        pairs = np.random.default_rng(0).choice(pair_count, min(pair_count, MAX_ROW_COUNT), replace=False)
        window_indices, lead_indices = np.divmod(np.sort(pairs), max(1, len(leads)))
        starts, leads = starts[window_indices], leads[lead_indices]
        day_count = len(np.unique(starts // max(1, spec.steps_per_day)))
        return cls(starts, leads, spec.short_period, spec.seasonal_period, day_count)

    @property
    def noise_factor(self) -> float:
        """How much larger a gain by chance is than in a sample of `MAX_SAMPLE_DAYS`."""
        return max(1, MAX_SAMPLE_DAYS / self.day_count)

    def find_labeled_rows(self, view: View) -> Bools:
        """Return which rows have an observed target and a whole season before their window in `view`."""
        starts = view.history_length + self.starts
        return (starts >= self.seasonal_period) & view.is_observed[np.maximum(starts + self.leads, 0)]

    def build_future_features(self, values: Floats) -> Floats:
        """Return a covariate at each row and in the last cycle before its window, less its recent mean."""
        columns = [self._get_values(values, self.leads), self._get_lag(values, self.short_period)]
        return np.asarray(np.column_stack(columns) - self._get_mean(values, self.seasonal_period)[:, None])

    def build_past_features(self, values: Floats) -> Floats:
        """Return summaries of the last cycle of `values` before each row's window, less its recent mean."""
        columns = [
            self._get_values(values, -1),
            self._get_lag(values, self.short_period),
            self._get_mean(values, self.short_period),
        ]
        features = np.column_stack(columns) - self._get_mean(values, self.seasonal_period)[:, None]
        decay = np.exp(-self.leads / max(1, self.short_period / 6))
        return np.column_stack([features, features[:, 0] * decay])

    def build_own_regression(self, view: View) -> tuple[Floats, Floats]:
        """Return the features that the series of `view` has without any other series, and its targets."""
        target, cycle, season = compress_tails(view.target), self.short_period, self.seasonal_period
        level = self._get_mean(target, season)
        lags = [self._get_lag(target, cycle, count) for count in range(2, max(2, season // cycle) + 1)]
        columns = [self.build_past_features(target), np.column_stack(lags) - level[:, None]]
        columns += [self._get_lag(target, season) - level, level]
        columns += [self.build_past_features(compress_tails(values)) for values in view.past.T]
        for values in view.future[: view.history_length].T:
            values = standardize_values(values)
            columns += [self.build_future_features(values), self.build_future_features(values**2)]
            columns.append(self._get_values(values, self.leads - 1) - self._get_values(values, self.leads))
        indices = np.maximum(view.history_length + self.starts + self.leads, 0)
        for lag in (0, cycle):
            columns += view.calendar.get_rest_day_flags(np.maximum(indices - lag, 0))
        angles = 2 * np.pi * view.calendar.phase[indices, None] * np.arange(1, 4) / cycle
        columns += [np.sin(angles), np.cos(angles)]
        return np.column_stack(columns), self._get_values(target, self.leads) - level

    def _get_values(self, values: Floats, offsets: Ints | int) -> Floats:
        return values[np.maximum(len(values) + self.starts + offsets, 0)]

    def _get_lag(self, values: Floats, period: int, count: int = 1) -> Floats:
        return self._get_values(values, self.leads % period - count * period)

    def _get_mean(self, values: Floats, step_count: int) -> Floats:
        sums = np.append(0, np.cumsum(values))
        stops = np.maximum(len(values) + self.starts, 1)
        starts = np.maximum(stops - step_count, 0)
        return np.asarray((sums[stops] - sums[starts]) / (stops - starts))


def standardize_values(values: Floats) -> Floats:
    """Return the clipped standard scores of each column of `values`. A constant column becomes zero."""
    scales = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return np.asarray(
        np.clip((values - values.mean(axis=0)) / scales, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    )


def compress_tails(values: Floats) -> Floats:
    """Return the asinh of the deviations from the median, so that spikes do not dominate squared errors."""
    deviations = values - np.median(values)
    return np.asarray(np.arcsinh(deviations / (np.abs(deviations).mean() or 1)))


def solve_ridge(gram: Floats, moments: Floats, row_count: int) -> Floats:
    """Return the ridge coefficients of standardized features from X'X and X'Y, which may be stacked."""
    return np.linalg.solve(gram + RIDGE_PENALTY * row_count * np.eye(gram.shape[-1]), moments)


class CrossValidatedRidge:
    """One series' regression on its own features and any candidate columns, in contiguous folds."""

    def __init__(self, own_features: Floats, candidate_features: Floats, targets: Floats) -> None:
        columns = standardize_values(np.column_stack([candidate_features, own_features, targets]))
        self._row_count = len(columns)
        self._own_indices = np.arange(candidate_features.shape[1], columns.shape[1] - 1)
        self._fold_grams = np.array([fold.T @ fold for fold in np.array_split(columns, FOLD_COUNT)])

    def compute_fold_errors(self, candidate_indices: Sequence[int]) -> Floats:
        """Return each fold's sum of squared errors, with the candidate columns `candidate_indices`."""
        indices = np.array([*candidate_indices, *self._own_indices, -1])
        grams = self._fold_grams[:, indices[:, None], indices]
        training_grams = grams.sum(axis=0) - grams
        slopes = solve_ridge(training_grams[:, :-1, :-1], training_grams[:, :-1, -1:], self._row_count)
        coefficients = np.concatenate([slopes, -np.ones((FOLD_COUNT, 1, 1))], axis=1)
        return np.asarray((coefficients.mT @ grams @ coefficients).ravel())
