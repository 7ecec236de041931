"""Select the related covariates of a job: variables of a few series that reduce the errors of the others."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.related_regression import (
    CrossValidatedRidge,
    RowSample,
    compress_tails,
    solve_ridge,
    standardize_values,
)
from swarmcast.job import RelatedCovariate, ResolvedJob
from swarmcast.timeseries.view import View

MAX_RELATED_COUNT = 6
MIN_DAY_COUNT = 42
MIN_REFERENCE_COVERAGE = 0.8  # of the sampled rows
MIN_SERIES_COVERAGE = 0.5
# Gains are relative reductions of the cross-validated RMSE, averaged over the series.
MIN_TOTAL_GAIN = 0.015
MIN_FUTURE_GAIN = 0.002
MIN_PAST_GAIN = 0.04
MIN_GAIN_T_STATISTIC = 2.0
MIN_UNEXPLAINED_VARIANCE = 1e-3  # of a standardized target: below it, no gain is measurable
SIGNIFICANT_DIGIT_COUNT = 4


@dataclass(frozen=True)
class _Candidate:
    name: str
    covariate: RelatedCovariate
    features: Floats  # (rows, columns)
    min_gain: float


def select_related_covariates(
    job: ResolvedJob, views: Sequence[View], current: Mapping[str, RelatedCovariate]
) -> dict[str, RelatedCovariate]:
    """Select by forward search among the variables of `views`, which share an origin.

    `job` and `views` have no related covariates. `current` stays unless the selection is clearly better.
    """
    targets = [view for view in views if job.includes_series(view.series)]
    if len(views) < 2 or not targets:
        return dict(current)
    sample = RowSample.from_view(
        job, sorted(targets, key=lambda view: view.history_length)[len(targets) // 2]
    )
    if sample.day_count < MIN_DAY_COUNT:
        return dict(current)
    references = [view for view in views if _is_usable_reference(sample, view)]
    variables = _list_distinct_variables(job, views)
    candidates = [each for view in references for each in _iter_candidates(job, sample, view, variables)]
    incumbents = [
        _build_candidate(job, sample, view, name, covariate)
        for name, covariate in current.items()
        for view in references
        if view.series == covariate.series
    ]
    if not candidates:
        return {}
    scorer = _GainScorer(sample, targets, [*candidates, *incumbents])
    selected = _search_forward(scorer, candidates)
    if scorer.is_significant(selected, incumbents, MIN_TOTAL_GAIN * sample.noise_factor):
        return {each.name: each.covariate for each in sorted(selected, key=lambda each: each.name)}
    return {each.name: each.covariate for each in incumbents}


def _is_usable_reference(sample: RowSample, view: View) -> bool:
    is_recent = view.stale_count <= sample.seasonal_period
    return is_recent and bool(sample.find_labeled_rows(view).mean() >= MIN_REFERENCE_COVERAGE)


def _get_history(job: ResolvedJob, view: View, variable: str) -> Floats:
    if variable in job.future:
        return view.future[: view.history_length, job.future.index(variable)]
    return view.past[:, job.past.index(variable)] if variable in job.past else view.target


def _list_distinct_variables(job: ResolvedJob, views: Sequence[View]) -> list[str]:
    """Return the variables that are not the same in all of `views`, as a shared weather forecast is."""
    longest_view = max(views, key=lambda view: view.history_length)

    def is_distinct(view: View, variable: str) -> bool:
        values = _get_history(job, view, variable)
        return not np.array_equal(values, _get_history(job, longest_view, variable)[-len(values) :])

    return [
        variable
        for variable in job.variables
        if variable not in job.qualified
        and not any(variable in view.derived_variables for view in views)
        and any(is_distinct(view, variable) for view in views)
    ]


def _iter_candidates(
    job: ResolvedJob, sample: RowSample, view: View, variables: Collection[str]
) -> Iterator[_Candidate]:
    """Yield one weighted sum of the `future` variables of `view`, and each of its other variables."""
    usable = [
        variable
        for variable in variables
        if variable not in view.derived_variables
        and f"{view.series}/{variable}" not in job.qualified
        and np.ptp(_get_history(job, view, variable)[sample.starts[0] :])
    ]
    weight_sets = [{variable: 1.0} for variable in usable if variable not in job.future]
    if future := [variable for variable in usable if variable in job.future]:
        weight_sets.append(_fit_weights(job, sample, view, future))
    for weights in weight_sets:
        name = f"{view.series}/{next(iter(weights)) if len(weights) == 1 else 'covariates'}"
        if name.casefold() not in map(str.casefold, job.variables):
            yield _build_candidate(
                job, sample, view, name, RelatedCovariate(series=view.series, weights=weights)
            )


def _fit_weights(job: ResolvedJob, sample: RowSample, view: View, variables: list[str]) -> dict[str, float]:
    """Regress the changes of the target of `view` on those of `variables`. A price yields residual load."""
    rows = sample.find_labeled_rows(view)

    def compute_changes(values: Floats) -> Floats:
        return np.asarray(-np.diff(sample.build_future_features(values)[rows])[:, 0])

    changes = np.column_stack([compute_changes(_get_history(job, view, name)) for name in variables])
    inputs, targets = standardize_values(changes), compute_changes(compress_tails(view.target))
    slopes = solve_ridge(inputs.T @ inputs, inputs.T @ targets, len(inputs))
    slopes /= np.where(slopes, changes.std(axis=0), 1)
    if not slopes.any():
        return dict.fromkeys(variables, 1.0)
    weights = slopes / slopes[np.abs(slopes * changes.std(axis=0)).argmax()]
    return {
        name: float(f"{weight:.{SIGNIFICANT_DIGIT_COUNT}g}")
        for name, weight in zip(variables, weights, strict=True)
    }


def _build_candidate(
    job: ResolvedJob, sample: RowSample, view: View, name: str, covariate: RelatedCovariate
) -> _Candidate:
    terms = [weight * _get_history(job, view, variable) for variable, weight in covariate.weights.items()]
    values = np.sum(terms, axis=0)
    if covariate.weights.keys() <= set(job.future):
        min_gain = MIN_FUTURE_GAIN * sample.noise_factor
        return _Candidate(name, covariate, sample.build_future_features(values), min_gain)
    return _Candidate(name, covariate, sample.build_past_features(compress_tails(values)), MIN_PAST_GAIN)


class _GainScorer:
    """Compares sets of candidates by the cross-validated errors of the series that are forecast."""

    def __init__(self, sample: RowSample, views: Sequence[View], candidates: Sequence[_Candidate]) -> None:
        features = np.hstack([candidate.features for candidate in candidates])
        widths = [candidate.features.shape[1] for candidate in candidates]
        self._column_indices = {
            id(candidate): range(stop - width, stop)
            for candidate, width, stop in zip(candidates, widths, np.cumsum(widths), strict=True)
        }
        self._regressions = []
        for view in views:
            rows = sample.find_labeled_rows(view)
            if rows.mean() >= MIN_SERIES_COVERAGE:
                own_features, targets = sample.build_own_regression(view)
                regression = CrossValidatedRidge(own_features[rows], features[rows], targets[rows])
                if regression.compute_fold_errors([]).sum() > MIN_UNEXPLAINED_VARIANCE * rows.sum():
                    self._regressions.append(regression)
        self._errors: dict[tuple[int, ...], Floats] = {}

    def compute_fold_gains(self, candidates: Sequence[_Candidate], baseline: Sequence[_Candidate]) -> Floats:
        """Return the gain of `candidates` over `baseline` in each fold, to first order."""
        if not self._regressions:
            return np.zeros(1)
        errors, baseline_errors = self._compute_errors(candidates), self._compute_errors(baseline)
        gains = (baseline_errors - errors) / (2 * baseline_errors.mean(axis=1, keepdims=True))
        return np.asarray(gains.mean(axis=0))

    def is_significant(
        self, candidates: Sequence[_Candidate], baseline: Sequence[_Candidate], min_gain: float
    ) -> bool:
        gains = self.compute_fold_gains(candidates, baseline)
        standard_error = gains.std() / np.sqrt(max(1, len(gains) - 1))
        return bool(gains.mean() >= max(min_gain, MIN_GAIN_T_STATISTIC * standard_error))

    def _compute_errors(self, candidates: Sequence[_Candidate]) -> Floats:
        indices = tuple(index for candidate in candidates for index in self._column_indices[id(candidate)])
        if indices not in self._errors:
            self._errors[indices] = np.array(
                [each.compute_fold_errors(indices) for each in self._regressions]
            )
        return self._errors[indices]


def _search_forward(scorer: _GainScorer, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Add the candidate whose gain most exceeds its minimum, until none reaches it."""
    selected: list[_Candidate] = []
    remaining = list(candidates)
    while remaining and len(selected) < MAX_RELATED_COUNT:
        margins = [
            scorer.compute_fold_gains([*selected, candidate], selected).mean() - candidate.min_gain
            for candidate in remaining
        ]
        if max(margins) < 0:
            break
        selected.append(remaining.pop(int(np.argmax(margins))))
    return selected
