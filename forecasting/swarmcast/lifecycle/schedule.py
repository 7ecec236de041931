"""Whether a search or a fine-tune is due."""

from swarmcast.lifecycle.context import CachingPredictor, TickContext
from swarmcast.lifecycle.corrections import detect_data_change, detect_unit_change
from swarmcast.lifecycle.drift import detect_drift
from swarmcast.lifecycle.new_categories import find_newly_varying_variable
from swarmcast.lifecycle.state import SearchCause, SearchTrigger, SeriesState
from swarmcast.models.contract import Forecaster

COOLDOWN_ORIGIN_COUNT = 28  # evaluation origins after a search before drift or a baseline starts another


def find_invalidation(
    context: TickContext, state: SeriesState, forecaster: Forecaster
) -> SearchTrigger | None:
    """Return why the series must be retrained before it next forecasts, whichever steps are enabled.

    A frozen model is replaced only if `forecaster` cannot evaluate it.
    """
    if state.model and (description := forecaster.describe_incompatibility(state.model)):
        return SearchTrigger(SearchCause.FEATURES_CHANGED, description, invalidates_model=True)
    if context.is_frozen:
        return None
    serving = state.serving
    if serving is None:
        if context.has_model_before_edit:
            return SearchTrigger(
                SearchCause.JOB_EDITED, "the job or its related series changed", invalidates_model=True
            )
        return None
    global_model = serving.model.metadata.get("pooled") if serving.model else None
    if global_model and global_model["id"] in context.invalid_global_model_ids:
        description = "the global model's data was withdrawn or corrected"
        return SearchTrigger(SearchCause.GLOBAL_MODEL_INVALID, description, invalidates_model=True)
    if trigger := detect_unit_change(context.history, context.view, serving):
        return trigger
    training_readings = context.load_readings(serving.data_version)
    return detect_data_change(
        context.history, context.cutoff, serving.origin, serving.data_version.cutoff, training_readings
    )


def has_search_just_failed(context: TickContext, state: SeriesState, cause: SearchCause) -> bool:
    """Return whether a search has failed since the last evaluation origin. It is retried at the next."""
    search = state.last_search
    if search is None or not search.failed:
        return False
    if cause is SearchCause.FEATURES_CHANGED and search.cause is not cause:
        return False  # that search was the previous release's, and left a model that can no longer serve
    return context.schedule.count_evaluation_origins(search.origin, context.origin) == 0


def find_search_trigger(
    context: TickContext, state: SeriesState, predictor: CachingPredictor
) -> SearchTrigger | None:
    """Return why a search is due although the model in service has not been invalidated, if one is."""
    if state.last_search is None:
        return SearchTrigger(SearchCause.FIRST_MODEL, "first model")
    schedule, origin, search_origin = context.schedule, context.origin, state.last_search.origin
    if schedule.is_due(context.job.optimize_every, search_origin, origin):
        return SearchTrigger(SearchCause.SCHEDULED, "scheduled")
    elapsed_count = schedule.count_evaluation_origins(search_origin, origin)
    if elapsed_count <= 0:
        return None
    if not has_usable_model(context, state, predictor):
        return SearchTrigger(SearchCause.UNUSABLE_MODEL, "no usable model")
    if origin - context.history.start >= 2 * (search_origin - context.history.start):
        return SearchTrigger(SearchCause.HISTORY_DOUBLED, "the history has doubled")
    search_data = state.last_search.data_version
    if name := find_newly_varying_variable(context.history, context.view, search_origin, search_data):
        return SearchTrigger(
            SearchCause.NEW_CATEGORY, f"'{name}' has a second category", invalidates_model=True
        )
    if elapsed_count < COOLDOWN_ORIGIN_COUNT:
        return None
    if state.model and state.model.is_baseline:
        return SearchTrigger(SearchCause.BASELINE_MODEL, "a baseline model was in service")
    if schedule.is_evaluation_origin(origin) and (ratio := detect_drift(context, state)):
        return SearchTrigger(SearchCause.DRIFT, f"drift: errors are {ratio:.1f} times the usual")
    return None


def find_forced_trigger(context: TickContext, state: SeriesState) -> SearchTrigger | None:
    """Return the trigger of a forced search, unless the last search had the same origin and data."""
    search = state.last_search
    if not context.is_search_forced:
        return None
    if search and (search.origin, search.data_version) == (context.origin, context.data_version):
        return None
    return SearchTrigger(SearchCause.REQUESTED, "requested")


def is_finetune_due(context: TickContext, state: SeriesState) -> bool:
    if state.last_training_origin is None or state.model is None:
        return False
    return context.schedule.is_due(context.job.finetune_every, state.last_training_origin, context.origin)


def has_usable_model(context: TickContext, state: SeriesState, predictor: CachingPredictor) -> bool:
    """Return whether the model in service can forecast. One that did at the last evaluation origin can."""
    if state.model is None:
        return False
    if state.published.keys() >= set(context.schedule.list_evaluation_origins(context.origin, 1)):
        return True
    try:
        predictor.predict(state.model, context.view)
    except Exception:
        return False
    return True
