"""The interface of an ensemble member, and the values that pass through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.datasets import WindowCache, WindowDataset
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.job import ResolvedJob
from swarmcast.models.auto.hyperparameters import KernelHyperparameters
from swarmcast.models.auto.lssvm import predict_lssvm
from swarmcast.models.auto.panel import PanelNetworks
from swarmcast.timeseries.view import View


@dataclass(frozen=True)
class MemberContext:
    """The data at one origin and the results of the search, shared by all members."""

    job: ResolvedJob
    plan: SamplingPlan
    view: View
    cache: WindowCache
    hyperparameters: KernelHyperparameters
    noise_ratio: float

    @cached_property
    def kernel_dataset(self) -> WindowDataset:
        """One row a day, of which the last is the window to forecast."""
        return self.plan.get_kernel_dataset(self.cache, self.view, self.plan.shares_rows)

    @cached_property
    def network_dataset(self) -> WindowDataset:
        return self.plan.get_network_dataset(self.cache, self.view, include_step_features=True)

    @cached_property
    def prediction_dataset(self) -> WindowDataset:
        """A dataset with step features whose last row is the window to forecast."""
        return self.kernel_dataset if self.plan.shares_rows else self.cache.build_latest_window(self.view)

    @cached_property
    def lssvm_forecast(self) -> Floats:
        return predict_lssvm(self.hyperparameters, self.kernel_dataset, self.plan.segment_count)


@dataclass(frozen=True)
class SearchContext(MemberContext):
    """What members may also use when they are fitted."""

    labeled_row_count: int
    lssvm_errors: Floats  # (rows, length): out of sample, in target units, NaN where unobserved
    panel: PanelNetworks | None


@dataclass(frozen=True)
class MemberFit[State]:
    state: State
    # By forecast name. The members that were fitted earlier keep the remaining weight, in proportion.
    prior_weights: Mapping[str, float]


@dataclass(frozen=True)
class MemberForecast:
    """Forecasts in the encoding of the window to forecast."""

    points: Mapping[str, Floats]  # (length,) by forecast name
    half_widths: Floats | None = None  # (2, length): the lower and upper half-width of an 80% interval


class EnsembleMember[State](Protocol):
    """A method that contributes one or more named forecasts. Its state is a frozen dataclass."""

    state_field: str  # the field of `EnsembleState` that stores the state

    def fit_state(
        self, context: SearchContext, previous: State | None, rng: np.random.Generator
    ) -> MemberFit[State] | None:
        """Train from a cold start. Return None if the member does not apply to the series."""

    def update_state(
        self, state: State, context: MemberContext, day_count: int, rng: np.random.Generator
    ) -> State:
        """Fine-tune on the `day_count` days since the last training. The default keeps `state`."""
        return state

    def predict_points(self, state: State, context: MemberContext) -> MemberForecast:
        """Return a forecast for each name in the `prior_weights` of the fit."""
