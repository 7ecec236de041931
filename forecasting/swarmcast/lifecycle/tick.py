"""The sequence of one tick: search, fine-tune, forecast. Backtests and live runs both call `run_tick`."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import StrEnum

from swarmcast.lifecycle.context import CachingPredictor, TickContext
from swarmcast.lifecycle.forecasts import Forecast, build_model_forecast, build_naive_fallback
from swarmcast.lifecycle.schedule import (
    find_forced_trigger,
    find_invalidation,
    find_search_trigger,
    has_search_just_failed,
    is_finetune_due,
)
from swarmcast.lifecycle.state import ModelVersion, PublishedForecast, SeriesState
from swarmcast.lifecycle.training import run_finetune, run_search


class TickStep(StrEnum):
    OPTIMIZE = "optimize"
    FINETUNE = "finetune"
    PUBLISH = "publish"


@dataclass(frozen=True)
class TickResult:
    state: SeriesState
    versions: list[ModelVersion]
    forecast: Forecast | None  # None unless PUBLISH is enabled


def run_tick(
    context: TickContext,
    state: SeriesState,
    steps: Collection[str] = tuple(TickStep),
    time_step: Callable[[TickStep], AbstractContextManager[None]] = lambda _: nullcontext(),
) -> TickResult:
    """Run those of `steps` that are due, each within `time_step`.

    An invalidated model is replaced by a search even if OPTIMIZE is not among `steps`.
    """
    predictor, versions = CachingPredictor(context.get_forecaster()), []
    trigger = invalidation = find_invalidation(context, state, predictor.forecaster)
    may_train = not (invalidation or context.is_frozen)
    if (
        invalidation
        and has_search_just_failed(context, state, invalidation.cause)
        and not context.is_search_forced
    ):
        trigger = None
    elif may_train and TickStep.OPTIMIZE in steps:
        trigger = find_search_trigger(context, state, predictor) or find_forced_trigger(context, state)
    if trigger:
        with time_step(TickStep.OPTIMIZE):
            versions.append(run_search(context, state, predictor, trigger))
        state, predictor = state.apply_version(versions[-1]), CachingPredictor(context.get_forecaster())
    # Fine-tuning an invalidated model would advance its data version, and so hide the invalidation.
    if may_train and TickStep.FINETUNE in steps and is_finetune_due(context, state):
        with time_step(TickStep.FINETUNE):
            versions.append(run_finetune(context, state, predictor))
        state = state.apply_version(versions[-1])
    if TickStep.PUBLISH not in steps:
        return TickResult(state, versions, None)
    with time_step(TickStep.PUBLISH):
        forecast = build_forecast(context, state, predictor)
    if forecast.model_id and context.schedule.is_evaluation_origin(context.origin):
        published = PublishedForecast(context.cutoff, forecast.times, forecast.point, bool(forecast.fallback))
        state = replace(state, published={**state.published, context.origin: published})
    return TickResult(state, versions, forecast)


def build_forecast(context: TickContext, state: SeriesState, predictor: CachingPredictor) -> Forecast:
    """Return a complete, finite forecast: the model's, or else seasonal naive's with the reason."""
    job, view, serving = context.job, context.view, state.serving
    if serving is None:
        return build_naive_fallback(job, view, "no model is in service")
    if serving.model is None:
        return build_naive_fallback(job, view, context.load_error or "the stored model is damaged")
    try:
        prediction = predictor.predict(serving.model, view)
    except Exception as error:
        return build_naive_fallback(job, view, str(error))
    return build_model_forecast(job, view, prediction, serving.id)
