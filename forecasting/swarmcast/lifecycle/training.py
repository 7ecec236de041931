"""Searches and fine-tunes. Each returns a model version, also when it fails."""

from dataclasses import replace
from hashlib import sha256

import numpy as np

from swarmcast.errors import LimitError, ModelError, SettingsError
from swarmcast.lifecycle.context import CachingPredictor, TickContext
from swarmcast.lifecycle.drift import compute_forecast_errors, compute_naive_mae
from swarmcast.lifecycle.job_schedule import MIN_HOLDOUT_ORIGIN_COUNT
from swarmcast.lifecycle.promotion import describe_comparison, evaluate_challenger, select_holdout_origins
from swarmcast.lifecycle.schedule import has_usable_model
from swarmcast.lifecycle.seeding import compute_stable_hash, create_rng
from swarmcast.lifecycle.state import ModelVersion, SearchTrigger, SeriesState, StartKind
from swarmcast.models.baselines import predict_seasonal_naive
from swarmcast.models.contract import Model
from swarmcast.timeseries.view import View

MAX_DIVERGENCE_RATIO = 3.0  # of a fine-tuned forecast's distance from seasonal naive, to the reference
DIVERGENCE_SEASON_COUNT = 4  # over which seasonal naive's MAE is that reference


def run_search(
    context: TickContext, state: SeriesState, predictor: CachingPredictor, trigger: SearchTrigger
) -> ModelVersion:
    """Search from a cold start. The result is promoted unless it fails or is worse than the incumbent."""
    global_model = context.get_global_model()
    if global_model and predictor.forecaster.describe_incompatibility(global_model):
        global_model = None  # in a backfill that precedes its replacement
    global_model_reference = global_model.metadata.get("pooled") if global_model else None
    version = _create_version(context, state, StartKind.COLD, trigger.cause, global_model_reference)
    version = replace(version, cause=trigger.cause)
    has_incumbent = not trigger.invalidates_model and has_usable_model(context, state, predictor)
    try:
        model, is_promoted, evidence = _train_challenger(
            context, state, predictor, state.model if has_incumbent else None, global_model
        )
    except SettingsError, LimitError:
        raise
    except Exception as error:  # after any other failure, the incumbent stays in service
        return replace(version, failed=True, reason=f"{trigger.description}; the search failed: {error}")
    reason = trigger.description + (f"; {describe_comparison(is_promoted, evidence)}" if evidence else "")
    return replace(version, promoted=is_promoted, model=model, reason=reason, evidence=evidence)


def run_finetune(context: TickContext, state: SeriesState, predictor: CachingPredictor) -> ModelVersion:
    """Train the model in service on the new observations. A result that diverges is not promoted."""
    assert state.model is not None
    version = _create_version(context, state, StartKind.WARM)
    try:
        model = _finetune_model(predictor, state.model, context.view, context.job.seed)
    except Exception as error:
        return replace(version, failed=True, reason=f"the fine-tune was discarded: {error}")
    return replace(version, promoted=True, model=model, reason="fine-tuned")


def _create_version(
    context: TickContext, state: SeriesState, start: StartKind, *other_inputs: object
) -> ModelVersion:
    """Return a version without a model. Its id is a hash of the training inputs, so a retry repeats it."""
    view, parent_id = context.view, state.serving.id if state.serving else None
    data_hash = sha256()
    for array in (view.target, view.is_observed, view.future, view.past):
        data_hash.update(array.tobytes("F"))
    inputs = context.job.model_dump_json(), view.series, view.origin, start, parent_id, data_hash.hexdigest()
    version_id = f"{compute_stable_hash(*inputs, *other_inputs):016x}"
    return ModelVersion(version_id, view.origin, context.data_version, start, parent_id, promoted=False)


def _train_challenger(
    context: TickContext,
    state: SeriesState,
    predictor: CachingPredictor,
    incumbent: Model | None,
    global_model: Model | None,
) -> tuple[Model, bool, dict[str, float]]:
    """Return the challenger, whether to promote it, and the evidence from the holdout if there is one."""
    job, history, schedule = context.job, context.history, context.schedule
    rng = create_rng(job.seed, history.series, context.origin, StartKind.COLD)
    origins = select_holdout_origins(context, state) if incumbent else []
    incumbent_maes, _ = compute_forecast_errors(context, [state.published[origin] for origin in origins])
    is_scored = ~np.isnan(incumbent_maes)
    if is_scored.sum() < MIN_HOLDOUT_ORIGIN_COUNT:
        model = predictor.forecaster.optimize(
            _select_search_view(context, state), rng, incumbent, global_model
        )
        predictor.predict(model, context.view)
        return model, True, {}
    # The search sees the current corrections. The holdout forecasts see only what the incumbent saw.
    search_view = history.build_view(origins[0], context.cutoff)
    model = predictor.forecaster.optimize(search_view, rng, incumbent, global_model)
    training_origin, forecasts = origins[0], []
    for origin in origins:
        view = history.build_view(origin, state.published[origin].cutoff)
        if schedule.is_due(job.finetune_every, training_origin, origin):
            model, training_origin = _finetune_unless_diverging(predictor, model, view, job.seed), origin
        point = predictor.predict(model, view).point[view.leads]
        forecasts.append(replace(state.published[origin], times=view.times, point=point))
    model = _finetune_unless_diverging(predictor, model, context.view, job.seed)
    predictor.predict(model, context.view)
    challenger_maes, _ = compute_forecast_errors(context, forecasts)
    overlap = -(-job.horizon.seconds // schedule.evaluation_origins.step.seconds)
    return model, *evaluate_challenger(challenger_maes[is_scored], incumbent_maes[is_scored], overlap)


def _select_search_view(context: TickContext, state: SeriesState) -> View:
    """Return the tick's view, or for a frozen version one that ends where its training data ended."""
    if context.is_frozen and state.serving:
        return context.history.build_view(min(state.serving.origin, context.origin), context.cutoff)
    return context.view


def _finetune_model(predictor: CachingPredictor, parent: Model, view: View, seed: int) -> Model:
    """Return `parent` fine-tuned on `view`. Raises `ModelError` if its forecast diverges."""
    rng = create_rng(seed, view.series, view.origin, StartKind.WARM)
    model = predictor.forecaster.finetune(parent, view, rng)
    point, naive_point = predictor.predict(model, view).point, predict_seasonal_naive(view)
    naive_mae = compute_naive_mae(view, DIVERGENCE_SEASON_COUNT * view.window_spec.seasonal_period)
    # The parent's forecast is computed only if it can affect the decision.
    if (distance := np.abs(point - naive_point).mean()) > MAX_DIVERGENCE_RATIO * naive_mae:
        parent_distance = np.abs(predictor.forecaster.predict(parent, view).point - naive_point).mean()
        if distance > MAX_DIVERGENCE_RATIO * max(naive_mae, float(parent_distance)):
            raise ModelError(f"it diverged, to {distance / naive_mae:.3g} times seasonal naive's MAE")
    return model


def _finetune_unless_diverging(predictor: CachingPredictor, model: Model, view: View, seed: int) -> Model:
    try:
        return _finetune_model(predictor, model, view, seed)
    except ModelError:
        return model
