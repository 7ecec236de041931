"""A forecast as it is published, and the fallbacks that keep it whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.bounds import apply_bounds
from swarmcast.lifecycle.input_notes import describe_imputed_inputs, list_incomplete_variables
from swarmcast.lifecycle.plausibility import explain_implausibility
from swarmcast.models.baselines import SeasonalNaiveForecaster, predict_seasonal_naive
from swarmcast.models.contract import Model, Prediction
from swarmcast.timeseries.view import View

FallbackKind = Literal["model", "stale", "inputs"]


@dataclass(frozen=True)
class Fallback:
    kind: FallbackKind  # no usable prediction; the target's latest readings are imputed; a covariate's are
    reason: str


@dataclass(frozen=True)
class Forecast:
    """Each array has a row for each of `times`."""

    origin: int
    times: Ints
    point: Floats
    quantiles: Floats  # (times, levels of the job)
    naive: Floats  # seasonal naive's forecast, for relative scores
    model_id: str | None  # None when seasonal naive replaces the model
    fallback: Fallback | None


def list_quantile_columns(levels: Sequence[float]) -> list[str]:
    return [f"q{100 * level:g}" for level in levels]


def build_model_forecast(job: ResolvedJob, view: View, prediction: Prediction, model_id: str) -> Forecast:
    """Return the model's forecast, or seasonal naive's if `prediction` is implausible.

    A forecast from imputed inputs is labelled as a fallback, and its prediction interval is widened.
    """
    if implausibility := explain_implausibility(view, prediction):
        return build_naive_fallback(job, view, implausibility)
    fallback = None
    if reasons := describe_imputed_inputs(job, view):
        fallback = Fallback("stale" if view.stale_count else "inputs", "; ".join(reasons))
        prediction = _widen_interval(job, view, prediction)
    return select_delivery_rows(view, apply_bounds(job, view, prediction), model_id, fallback)


def build_naive_fallback(job: ResolvedJob, view: View, reason: str) -> Forecast:
    """Return seasonal naive's forecast, labelled as a fallback for `reason`."""
    reasons = [f"{reason}, so seasonal naive is used", *describe_imputed_inputs(job, view)]
    prediction = apply_bounds(job, view, SeasonalNaiveForecaster(job).predict(Model(), view))
    return select_delivery_rows(view, prediction, None, Fallback("model", "; ".join(reasons)))


def select_delivery_rows(
    view: View, prediction: Prediction, model_id: str | None = None, fallback: Fallback | None = None
) -> Forecast:
    """Return the rows of `prediction` that lie in the delivery period."""
    point, quantiles = (
        array[view.leads].astype(np.float64) for array in (prediction.point, prediction.quantiles)
    )
    return Forecast(
        view.origin,
        view.times,
        point,
        quantiles,
        predict_seasonal_naive(view)[view.leads],
        model_id,
        fallback,
    )


def _widen_interval(job: ResolvedJob, view: View, prediction: Prediction) -> Prediction:
    """Move the quantile offsets toward seasonal naive's, by the share of the inputs that was imputed."""
    missing_counts = [len(view.missing_times[name]) for name in list_incomplete_variables(job, view)]
    missing_share = max(missing_counts, default=0) / max(1, len(view.times))
    imputed_share = min(1.0, max(view.stale_count / view.window_spec.short_period, missing_share))
    offsets, naive_offsets = (
        each.quantiles - each.point[:, None]
        for each in (prediction, SeasonalNaiveForecaster(job).predict(Model(), view))
    )
    offsets += imputed_share * np.where(np.abs(naive_offsets) > np.abs(offsets), naive_offsets - offsets, 0)
    return Prediction(prediction.point, prediction.point[:, None] + np.sort(offsets))
