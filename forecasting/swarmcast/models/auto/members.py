"""The members of `auto`.

To add one, append it to `MEMBERS`, give `EnsembleState` an optional state field, and set that field to None
for older models in `swarmcast_storage.migrations`. They serve without the member until their next search.
"""

from typing import Any

import numpy as np

from swarmcast.features.response import ResponseEncoding
from swarmcast.features.window_scaler import has_spikes
from swarmcast.models.auto.hyperparameters import KernelHyperparameters
from swarmcast.models.auto.member_contract import (
    EnsembleMember,
    MemberContext,
    MemberFit,
    MemberForecast,
    SearchContext,
)
from swarmcast.models.auto.panel import PanelNetworks
from swarmcast.models.auto.recent_window import RecentWindowLSSVM
from swarmcast.models.auto.response_networks import ResponseNetworks
from swarmcast.models.auto.series_networks import (
    MULTI_OUTPUT_FULL_ROW_COUNT,
    STEP_CONFIG,
    MultiOutputNetworks,
    StepNetworks,
)
from swarmcast.timeseries.columns import is_price_name

MULTI_OUTPUT_WEIGHT, STEP_WEIGHT = 0.17, 0.33  # with the LS-SVM's, these sum to 1
MIN_RESPONSE_STEPS_PER_DAY = 12
RECENT_WINDOW_WEIGHT = 0.42  # when its MAE equals the LS-SVM's
MIN_MAE_RATIO, MAE_RATIO_EXPONENT = 0.95, 6


class LSSVMMember(EnsembleMember[KernelHyperparameters]):
    """Its state is the search result. The machine itself is refitted from the rows."""

    name, state_field = "LS-SVM", "hyperparameters"

    def fit_state(
        self, context: SearchContext, previous: KernelHyperparameters | None, rng: np.random.Generator
    ) -> MemberFit[KernelHyperparameters]:
        return MemberFit(context.hyperparameters, {self.name: 1})

    def predict_points(self, state: KernelHyperparameters, context: MemberContext) -> MemberForecast:
        return MemberForecast({self.name: context.lssvm_forecast})


class MultiOutputMember(EnsembleMember[MultiOutputNetworks]):
    name, state_field = "whole-horizon networks", "multi_output_networks"

    def fit_state(
        self, context: SearchContext, previous: MultiOutputNetworks | None, rng: np.random.Generator
    ) -> MemberFit[MultiOutputNetworks]:
        dataset, rows_per_day = context.network_dataset, context.plan.network_rows_per_day
        state = MultiOutputNetworks.fit(
            dataset, rows_per_day, context.hyperparameters, context.noise_ratio, rng
        )
        weight = MULTI_OUTPUT_WEIGHT * min(1, context.labeled_row_count / MULTI_OUTPUT_FULL_ROW_COUNT)
        return MemberFit(state, {self.name: weight / (1 - STEP_WEIGHT)})

    def update_state(
        self, state: MultiOutputNetworks, context: MemberContext, day_count: int, rng: np.random.Generator
    ) -> MultiOutputNetworks:
        dataset, rows_per_day = context.network_dataset, context.plan.network_rows_per_day
        return state.finetune(
            dataset, rows_per_day, context.hyperparameters, day_count, context.noise_ratio, rng
        )

    def predict_points(self, state: MultiOutputNetworks, context: MemberContext) -> MemberForecast:
        return MemberForecast({self.name: state.predict(context.kernel_dataset, context.hyperparameters)})


class StepMember(EnsembleMember[StepNetworks]):
    name, state_field = "per-step networks", "step_networks"

    def fit_state(
        self, context: SearchContext, previous: StepNetworks | None, rng: np.random.Generator
    ) -> MemberFit[StepNetworks]:
        dataset, rows_per_day = context.network_dataset, context.plan.network_rows_per_day
        config = STEP_CONFIG.scale_to_history(dataset.labeled_row_count / rows_per_day)
        state = StepNetworks.fit(config, dataset, rows_per_day, context.noise_ratio, rng)
        return MemberFit(state, {self.name: STEP_WEIGHT})

    def update_state(
        self, state: StepNetworks, context: MemberContext, day_count: int, rng: np.random.Generator
    ) -> StepNetworks:
        dataset, rows_per_day = context.network_dataset, context.plan.network_rows_per_day
        return state.finetune(dataset, rows_per_day, day_count, context.noise_ratio, rng)

    def predict_points(self, state: StepNetworks, context: MemberContext) -> MemberForecast:
        outputs = state.predict(context.prediction_dataset)[:, 0]
        return MemberForecast({self.name: outputs[0]}, outputs[1:])


class PanelMember(EnsembleMember[PanelNetworks]):
    """The global model, which is trained beforehand across the series."""

    state_field = "panel"

    def fit_state(
        self, context: SearchContext, previous: PanelNetworks | None, rng: np.random.Generator
    ) -> MemberFit[PanelNetworks] | None:
        if context.panel is None:
            return None
        return MemberFit(context.panel, context.panel.compute_prior_weights(context.labeled_row_count))

    def predict_points(self, state: PanelNetworks, context: MemberContext) -> MemberForecast:
        points, half_widths = state.predict_components(
            context.view, context.cache, context.prediction_dataset
        )
        return MemberForecast(points, half_widths if state.is_calibrated else None)


class RecentWindowMember(EnsembleMember[RecentWindowLSSVM]):
    name, state_field = "recent-weeks machine", "recent_window_lssvm"

    def fit_state(
        self, context: SearchContext, previous: RecentWindowLSSVM | None, rng: np.random.Generator
    ) -> MemberFit[RecentWindowLSSVM] | None:
        result = RecentWindowLSSVM.fit(
            context.job, context.view, context.cache.scaler, context.lssvm_errors, previous, rng
        )
        if result is None:
            return None
        state, mae_ratio = result
        weight = RECENT_WINDOW_WEIGHT / max(mae_ratio, MIN_MAE_RATIO) ** MAE_RATIO_EXPONENT
        return MemberFit(state, {self.name: weight})

    def predict_points(self, state: RecentWindowLSSVM, context: MemberContext) -> MemberForecast:
        day_counts = context.plan.recent_window_days
        point = state.predict(context.view, context.cache.scaler, day_counts, context.lssvm_forecast)
        return MemberForecast({self.name: point})


class ResponseMember(EnsembleMember[ResponseNetworks]):
    """Its noise ratio is at least 1, because a daily shape such as solar output's makes the ratio too low."""

    name, state_field = "response networks", "response_networks"

    def fit_state(
        self, context: SearchContext, previous: ResponseNetworks | None, rng: np.random.Generator
    ) -> MemberFit[ResponseNetworks] | None:
        view, scaler, stride = context.view, context.cache.scaler, context.plan.network_stride
        if not view.future.size or view.window_spec.steps_per_day < MIN_RESPONSE_STEPS_PER_DAY:
            return None
        # A price follows a supply curve that moves, so one good trial proves little without a baseline.
        is_price = is_price_name(context.job.target) or has_spikes(view.target)
        if is_price and ResponseEncoding.from_view(view).baseline_index is None:
            return None
        result = ResponseNetworks.fit(
            view, scaler, stride, context.lssvm_errors, max(1, context.noise_ratio), rng
        )
        return MemberFit(result[0], {self.name: result[1]}) if result else None

    def update_state(
        self, state: ResponseNetworks, context: MemberContext, day_count: int, rng: np.random.Generator
    ) -> ResponseNetworks:
        scaler, stride = context.cache.scaler, context.plan.network_stride
        return state.finetune(context.view, scaler, stride, day_count, max(1, context.noise_ratio), rng)

    def predict_points(self, state: ResponseNetworks, context: MemberContext) -> MemberForecast:
        starts, scaling = np.array([context.view.history_length]), context.kernel_dataset.scaling[-1:]
        median, half_widths = state.predict_encoded(context.view, context.cache.scaler, starts, scaling)
        return MemberForecast({self.name: median[0]}, half_widths[:, 0])


MEMBERS: tuple[EnsembleMember[Any], ...] = (
    LSSVMMember(),
    MultiOutputMember(),
    StepMember(),
    PanelMember(),
    RecentWindowMember(),
    ResponseMember(),
)
