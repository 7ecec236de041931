"""The `auto` forecaster: search hyperparameters, then train, fine-tune and combine the members."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.datasets import WindowCache
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.job import ResolvedJob
from swarmcast.models.auto import tuning
from swarmcast.models.auto.error_history import ErrorHistory, find_scorable_steps, select_half_width
from swarmcast.models.auto.level_shift import compute_max_correction, correct_level_shift
from swarmcast.models.auto.member_contract import MemberContext, SearchContext
from swarmcast.models.auto.members import MEMBERS
from swarmcast.models.auto.panel import PanelNetworks
from swarmcast.models.auto.series_networks import StepNetworks
from swarmcast.models.auto.signature import SIGNATURE
from swarmcast.models.auto.state import EnsembleState
from swarmcast.models.baseline_ensemble import (
    build_baseline_model,
    exceeds_baseline_error,
    has_enough_history,
    predict_baseline_model,
)
from swarmcast.models.contract import Forecaster, Model, Prediction
from swarmcast.models.covariate_response import CovariateResponse, attach_response
from swarmcast.models.limits import limit_prediction
from swarmcast.models.long_horizon import predict_any_horizon
from swarmcast.models.serialization import deserialize_state, serialize_state
from swarmcast.postprocessing.calibration import discount_early_errors
from swarmcast.timeseries.job_calendar import build_window_spec
from swarmcast.timeseries.view import View

ENSEMBLE_MAE_RATIO = 0.96  # assumed relative to the LS-SVM, until the ensemble has its own errors


class AutoForecaster(Forecaster):
    signature = SIGNATURE

    def __init__(self, job: ResolvedJob) -> None:
        super().__init__(job)
        self.plan = SamplingPlan.from_job(job, build_window_spec(job))
        self._row_cache: WindowCache | None = None
        self._cached_state: tuple[Model, EnsembleState] | None = None
        self._cached_forecasts: tuple[StepNetworks, View, Floats, Floats] | None = None

    def fit_global_model(self, views: Sequence[View], rng: np.random.Generator) -> Model | None:
        networks = PanelNetworks.fit_panel(views, self.plan, self.job.variables[1:], rng)
        if networks is None:
            return None
        return attach_response(
            Model(*serialize_state(networks), SIGNATURE), CovariateResponse.fit_panel(views)
        )

    def optimize(
        self, view: View, rng: np.random.Generator, previous: Model | None = None, pooled: Model | None = None
    ) -> Model:
        plan, previous_state = self.plan, self._load_state(previous) if previous else None
        panel = PanelNetworks.from_model(pooled) if pooled else None
        is_large_panel = bool(panel and panel.is_calibrated)
        if not has_enough_history(view, plan, is_large_panel=is_large_panel):
            return build_baseline_model("too little history for a network", pooled)
        if not np.ptp(view.target):
            return build_baseline_model("the series has never changed")
        scaler = WindowScaler.from_view(view)
        cache = self._get_row_cache(scaler)
        dataset = plan.get_kernel_dataset(cache, view, include_step_features=True)
        start = previous_state.hyperparameters.position if previous_state else None
        hyperparameters, result = tuning.tune_hyperparameters(
            self.job, dataset, plan, start, is_large_panel, rng
        )
        errors = tuning.compute_validation_errors(hyperparameters, dataset, plan.overlap)
        if exceeds_baseline_error(dataset, errors, is_large_panel=is_large_panel):
            return build_baseline_model("nothing that was learned beats repeating the past")

        noise_ratio, rows = (
            tuning.estimate_noise_ratio(dataset, errors),
            dataset.get_last_labeled_slice(len(errors)),
        )
        errors = np.where(dataset.observed[rows], errors, np.nan)
        decoded_errors = scaler.decode_errors(dataset.targets[rows], errors, dataset.scaling[rows])
        context = SearchContext(
            self.job,
            plan,
            view,
            cache,
            hyperparameters,
            noise_ratio,
            dataset.labeled_row_count,
            decoded_errors,
            panel,
        )
        states, prior_weights = _fit_members(context, previous_state, rng)

        half_widths = states["step_networks"].predict(dataset, rows)[1:]
        if response := states["response_networks"]:
            states["response_networks"] = response.match_half_widths(
                view, scaler, dataset.scaling[rows], half_widths
            )
        if is_large_panel:
            initial_errors = errors[:0]
        else:
            errors = discount_early_errors(errors, dataset.labeled_row_count)
            starts = view.history_length - plan.stride * (plan.overlap + np.arange(len(errors))[::-1])
            errors[~find_scorable_steps(view, starts[:, None] + np.arange(view.window_spec.length))] = np.nan
            initial_errors = ENSEMBLE_MAE_RATIO * errors / select_half_width(errors, half_widths)
        history = ErrorHistory.from_prior(np.array([*prior_weights.values()]), initial_errors)
        if previous and previous_state:
            history = history.inherit_statistics(
                previous_state.error_history, [*previous.metadata["members"]], [*prior_weights]
            )
        metadata = {
            "members": prior_weights,
            "relevances": hyperparameters.get_named_relevances(dataset.group_widths),
            "convergence": {"best": _convert_to_json(result.best), "mean": _convert_to_json(result.mean)},
            "fitness": result.fitness,
            "pooled": pooled.metadata.get("pooled") if pooled else None,
        }
        state = EnsembleState(
            scaler=scaler,
            noise_ratio=noise_ratio,
            error_history=history,
            trained_start_index=view.forecast_start_index,
            **states,
        )
        return self._build_model(state, view, metadata)

    def finetune(self, model: Model, view: View, rng: np.random.Generator) -> Model:
        state = self._load_state(model)
        if state is None or view.forecast_start_index <= state.trained_start_index:
            return model
        day_count, context = (
            -(-(view.forecast_start_index - state.trained_start_index) // self.plan.stride),
            self._build_context(state, view),
        )
        states = {
            member.state_field: member.update_state(member_state, context, day_count, rng)
            for member, member_state in state.iter_members()
        }
        history = state.error_history.score_completed_forecasts(view, state.scaler)
        return self._build_model(
            replace(state, error_history=history, trained_start_index=view.forecast_start_index, **states),
            view,
            model.metadata,
        )

    def predict(self, model: Model, view: View) -> Prediction:
        return predict_any_horizon(partial(self._predict_ensemble, model, view), view, self.job)

    def _predict_ensemble(self, model: Model, view: View, levels: Sequence[float]) -> Prediction:
        state = self._load_state(model)
        if state is None:
            return predict_baseline_model(model, view, levels)
        scaling, forecasts = self._predict_members(state, view, [*model.metadata["members"]])
        values = state.scaler.decode(state.combine_forecasts(forecasts, levels), scaling)
        prediction = limit_prediction(Prediction(values[0], values[1:].T), view, levels)
        max_correction = compute_max_correction(state, self._build_context(state, view), scaling, forecasts)
        return correct_level_shift(prediction, view, levels, max_correction)

    def _predict_members(
        self, state: EnsembleState, view: View, member_names: Sequence[str]
    ) -> tuple[Floats, Floats]:
        """Return the window's scaling and the members' forecasts, cached between training and `predict`."""
        cached = self._cached_forecasts
        if not (cached and cached[0] is state.step_networks and cached[1] is view):
            context = self._build_context(state, view)
            scaling, forecasts = (
                context.kernel_dataset.scaling[-1].copy(),
                state.predict_members(context, member_names),
            )
            cached = self._cached_forecasts = state.step_networks, view, scaling, forecasts
        return cached[2:]

    def _build_context(self, state: EnsembleState, view: View) -> MemberContext:
        cache = self._get_row_cache(state.scaler)
        return MemberContext(self.job, self.plan, view, cache, state.hyperparameters, state.noise_ratio)

    def _get_row_cache(self, scaler: WindowScaler) -> WindowCache:
        if self._row_cache is None or self._row_cache.scaler != scaler:
            self._row_cache = WindowCache(scaler, self.job.variables[1:])
        return self._row_cache

    def _build_model(self, state: EnsembleState, view: View, metadata: Mapping[str, Any]) -> Model:
        """Serialize `state`, with its forecast at `view` pending for a later fine-tune to score."""
        member_names = [*metadata["members"]]
        history = state.error_history.append_forecast(
            view.forecast_start_index, *self._predict_members(state, view, member_names)
        )
        state = replace(state, error_history=history)
        arrays, json_state = serialize_state(state)
        weights = dict(zip(member_names, _convert_to_json(history.weights), strict=True))
        model = Model(arrays, {**metadata, "members": weights, "state": json_state}, SIGNATURE)
        self._cached_state = model, state
        return model

    def _load_state(self, model: Model) -> EnsembleState | None:
        """Return None for a baseline model."""
        if "state" not in model.metadata:
            return None
        if self._cached_state is None or self._cached_state[0] is not model:
            self.check_signature(model)
            self._cached_state = (
                model,
                deserialize_state(EnsembleState, model.arrays, model.metadata["state"]),
            )
        return self._cached_state[1]


def _fit_members(
    context: SearchContext, previous: EnsembleState | None, rng: np.random.Generator
) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the members' states by field name, and the prior weights by forecast name."""
    states: dict[str, Any] = {}
    weights: dict[str, float] = {}
    for member in MEMBERS:
        fit = member.fit_state(context, getattr(previous, member.state_field) if previous else None, rng)
        states[member.state_field] = fit.state if fit else None
        if fit:
            remainder = 1 - sum(fit.prior_weights.values())
            weights = {name: weight * remainder for name, weight in weights.items()} | dict(fit.prior_weights)
    return states, weights


def _convert_to_json(values: Floats) -> list[float | None]:
    return [round(value, 5) if np.isfinite(value) else None for value in values.tolist()]
