"""Views that include a job's related covariates, which are computed from the variables of other series."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.errors import DataError
from swarmcast.job import RelatedCovariate, ResolvedJob
from swarmcast.preprocessing.regression_imputation import impute_by_regression
from swarmcast.timeseries.columns import Column
from swarmcast.timeseries.history import NO_OBSERVATIONS, History
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.panel import format_reference_key

MAX_CACHED_COLUMN_COUNT = 256
REGRESSION_SEASON_COUNT = 8  # before a gap, on which its regression is fitted


def remove_related_covariates(job: ResolvedJob) -> ResolvedJob:
    """Return `job` with only the variables that the user named."""
    return job.model_copy(
        update={
            "future": tuple(name for name in job.future if name not in job.related),
            "past": tuple(name for name in job.past if name not in job.related),
            "delay": {name: span for name, span in job.delay.items() if name not in job.related},
            "related": {},
        }
    )


def add_related_covariates(job: ResolvedJob, related: Mapping[str, RelatedCovariate]) -> ResolvedJob:
    """Return `job` with `related` in place of its own. Each has the role and the delay of its variables."""
    job = remove_related_covariates(job)
    sources = {name: next(iter(covariate.weights)) for name, covariate in related.items()}
    past = [name for name, source in sources.items() if source not in job.future]
    return job.model_copy(
        update={
            "future": (*job.future, *(name for name in related if name not in past)),
            "past": (*job.past, *past),
            "delay": job.delay | {name: job.get_delay(sources[name]) for name in past},
            "related": dict(related),
        }
    )


class _ReferenceHistory(History):
    def compute_weighted_sum(
        self, weights: Mapping[str, float], stop: int, cutoff: int | None
    ) -> tuple[Floats, Bools]:
        """Return the sum, and where all its terms are valid, up to the local index `stop` since 1970."""
        length = stop - self.axis.calendar.start
        if length <= 0:
            return np.zeros(0), np.zeros(0, dtype=bool)
        if length >= len(self.axis.step_indices):
            self._extend_axis(length)
        columns = [self._get_column(variable, length, cutoff) for variable in weights]
        terms = [weight * column.values for weight, column in zip(weights.values(), columns, strict=True)]
        return np.sum(terms, axis=0), np.all([column.is_valid for column in columns], axis=0)


class RelatedColumns:
    """Computes the related covariates. Series that share an instance validate each reference only once."""

    def __init__(self, job: ResolvedJob, readings: Mapping[str, Observations]) -> None:
        """`readings` are those of any series, after `add_shared_covariates`."""
        self._related = job.related
        self._references: dict[str, _ReferenceHistory] = {}
        self._cache: dict[tuple[str, int, int | None], tuple[Floats, Bools]] = {}
        base_job = remove_related_covariates(job)
        for name, covariate in job.related.items():
            roles = {
                role: tuple(variable for variable in getattr(job, role) if variable in covariate.weights)
                for role in ("future", "past")
            }
            reference_job = base_job.model_copy(update=roles)
            reference_readings = {
                variable: readings.get(format_reference_key(covariate.series, variable), NO_OBSERVATIONS)
                for variable in reference_job.variables
            }
            with suppress(DataError):  # all of its readings were withdrawn
                self._references[name] = _ReferenceHistory(
                    covariate.series, reference_job, reference_readings
                )

    def get_values(self, name: str, start: int, length: int, cutoff: int | None) -> tuple[Floats, Bools]:
        """Return `length` values from the local index `start` since 1970, and which of them are valid."""
        if name not in self._references:
            return np.zeros(length), np.zeros(length, dtype=bool)
        key = name, start + length, cutoff
        if key not in self._cache:
            if len(self._cache) >= MAX_CACHED_COLUMN_COUNT:
                self._cache.clear()
            weights = self._related[name].weights
            self._cache[key] = self._references[name].compute_weighted_sum(weights, start + length, cutoff)
        values, is_valid = self._cache[key]
        padding = length - len(values)
        if padding <= 0:
            return values[-padding:], is_valid[-padding:]
        first_value = values[0] if len(values) else 0
        return np.pad(values, (padding, 0), constant_values=first_value), np.pad(is_valid, (padding, 0))


class PanelHistory(History):
    """A series' history with the job's related covariates.

    A related covariate is never reported as missing, so a reference series neither delays the others nor puts
    them in fallback. Its gaps are estimated from the series' own variables and the other related covariates.
    """

    def __init__(
        self,
        series: str,
        job: ResolvedJob,
        readings: Mapping[str, Observations],
        related_columns: RelatedColumns | None = None,
    ) -> None:
        super().__init__(series, job, readings)
        self._related_columns = related_columns or RelatedColumns(job, readings)
        self._indicator_names = [name for name in self._indicator_names if name not in job.related]
        for covariate in job.related.values():  # so that a correction of a reference series is detected
            keys = (format_reference_key(covariate.series, variable) for variable in covariate.weights)
            self.readings |= {key: readings.get(key, NO_OBSERVATIONS) for key in keys}

    def _get_column(self, variable: str, length: int, cutoff: int | None) -> Column:
        if variable not in self.job.related:
            return super()._get_column(variable, length, cutoff)
        values, is_valid = self._related_columns.get_values(
            variable, self.axis.calendar.start, length, cutoff
        )
        if not is_valid.all():
            values = self._impute_related(variable, values, is_valid, cutoff)
        return Column.from_values(values, np.ones(length, dtype=bool))

    def _impute_related(self, name: str, values: Floats, is_valid: Bools, cutoff: int | None) -> Floats:
        job, length, window_spec = self.job, len(values), self.window_spec
        sources = job.related[name].weights
        own_columns = [self._get_column(variable, length, cutoff) for variable in sources]
        predictors = [(column.values, column.is_valid) for column in own_columns] + [
            self._related_columns.get_values(other, self.axis.calendar.start, length, cutoff)
            for other, covariate in job.related.items()
            if other != name and covariate.weights.keys() & sources.keys()
        ]
        return impute_by_regression(
            values,
            is_valid,
            predictors,
            min_gap_length=window_spec.short_period // 4,
            fit_length=REGRESSION_SEASON_COUNT * window_spec.seasonal_period,
        )
