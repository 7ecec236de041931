"""The forecaster for all trainable classic models."""

from dataclasses import dataclass, replace

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.datasets import WindowCache
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.schema import FEATURE_VERSION, HORIZON_FEATURE_NAMES, WINDOW_CONSTANTS
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.job import ResolvedJob
from swarmcast.learner_options import OPTIONS_BY_MODEL
from swarmcast.learners.baselines import ARIMA_LAG_COUNT
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.baseline_ensemble import build_baseline_model, predict_baseline_ensemble
from swarmcast.models.baselines import MAX_ERROR_ORIGIN_COUNT, select_seasonal_period
from swarmcast.models.classic.defaults import apply_size_defaults, get_max_row_count
from swarmcast.models.classic.regression import Regression, fit_regression
from swarmcast.models.classic.strategies import (
    DifferencedStrategy,
    DirectStrategy,
    ForecastStrategy,
    InputCategory,
    RecursiveStrategy,
    SeasonalCorrectionStrategy,
)
from swarmcast.models.contract import Forecaster, Model, ModelSignature, Prediction
from swarmcast.models.limits import limit_prediction
from swarmcast.models.serialization import deserialize_state, serialize_state
from swarmcast.postprocessing.calibration import compute_quantile_offsets
from swarmcast.preprocessing.outliers import replace_outliers
from swarmcast.timeseries.job_calendar import build_window_spec
from swarmcast.timeseries.view import View

MIN_TRAINING_ROWS = 8
MIN_DIRECT_ROWS = 20  # with fewer complete horizons, the recursive strategy is used
VALIDATION_FRACTION = 0.15
MAX_RECENT_LAGS = 24
MAX_FINETUNE_PASSES = 10  # a fine-tune makes one pass per elapsed day
SIGNATURE = ModelSignature(
    FEATURE_VERSION, HORIZON_FEATURE_NAMES, {**WINDOW_CONSTANTS, "arima_lag_count": ARIMA_LAG_COUNT}
)


@dataclass(frozen=True)
class ClassicState:
    """The stored state of a classic forecaster, apart from its regression."""

    window_scaler: WindowScaler
    lags: tuple[int, ...]  # empty for the direct strategy
    errors: Floats  # (forecasts, length): the latest out-of-sample errors, NaN where unobserved
    training_end_index: int  # index of the first step after the training data, counted from 1970


class ClassicForecaster(Forecaster):
    """Fits on all but the latest rows, records the errors on those, then fine-tunes on all rows."""

    signature = SIGNATURE

    def __init__(self, job: ResolvedJob) -> None:
        super().__init__(job)
        self.plan = SamplingPlan.from_job(job, build_window_spec(job))
        names = InputCategory if job.inputs is None else job.inputs
        self.input_categories = {InputCategory.LAGS, *map(InputCategory, names)}
        self._cache: WindowCache | None = None

    def optimize(
        self, view: View, rng: np.random.Generator, previous: Model | None = None, pooled: Model | None = None
    ) -> Model:
        state = ClassicState(
            WindowScaler.from_view(view),
            self._select_lags(view),
            np.empty((0, view.window_spec.length)),
            view.forecast_start_index,
        )
        dataset, start_indices = self._build_dataset(state, view)
        # Training targets must not overlap a validation horizon.
        validation_count = max(1, round(VALIDATION_FRACTION * len(dataset)))
        training_count = (
            int(start_indices.searchsorted(start_indices[-validation_count] - dataset.y.shape[1], "right"))
            if len(dataset)
            else 0
        )
        if training_count < MIN_TRAINING_ROWS:
            return build_baseline_model(f"too little history for {self.job.model}")
        overlap = 1 if state.lags else -(-view.window_spec.length // self.plan.network_stride)
        options = apply_size_defaults(self.job, dataset)
        regression = fit_regression(
            dataset[:training_count], dataset[-validation_count:], options, rng, overlap
        )
        state = self._record_errors(
            state, regression, view, int(start_indices[-validation_count]), complete_only=False
        )
        metadata = {name: value for name, value in regression.metadata.items() if name != "learning"}
        if state.lags and "strategy" in OPTIONS_BY_MODEL[self.job.model] and self.job.strategy != "recursive":
            metadata["note"] = (
                "too few complete horizons for the direct strategy: using the recursive strategy"
            )
        return _serialize_model(
            replace(regression.finetune(dataset, options, rng, MAX_FINETUNE_PASSES), metadata=metadata), state
        )

    def finetune(self, model: Model, view: View, rng: np.random.Generator) -> Model:
        if "state" not in model.metadata:
            return self.optimize(view, rng)
        self.check_signature(model)
        regression, state = _deserialize_model(model)
        if (new_step_count := view.forecast_start_index - state.training_end_index) <= 0:
            return model
        dataset, _ = self._build_dataset(state, view)
        state = self._record_errors(
            state, regression, view, view.history_length - new_step_count, complete_only=True
        )
        pass_count = min(MAX_FINETUNE_PASSES, -(-new_step_count // self.plan.stride))
        regression = regression.finetune(dataset, apply_size_defaults(self.job, dataset), rng, pass_count)
        return _serialize_model(regression, replace(state, training_end_index=view.forecast_start_index))

    def predict(self, model: Model, view: View) -> Prediction:
        if "state" not in model.metadata:
            return predict_baseline_ensemble(view, self.job.quantiles)
        self.check_signature(model)
        regression, state = _deserialize_model(model)
        point = self._build_strategy(state).predict_horizons(
            regression, view, np.array([view.history_length])
        )[0]
        quantiles = point[:, None] + compute_quantile_offsets(state.errors, self.job.quantiles)
        return limit_prediction(Prediction(point, quantiles), view, self.job.quantiles)

    def _select_lags(self, view: View) -> tuple[int, ...]:
        job, layout = self.job, view.window_spec
        if job.model in ("arima", "ipso-bp"):
            return (select_seasonal_period(view) if job.model == "arima" else layout.seasonal_period,)
        horizon_count = (
            view.history_length - layout.seasonal_period - 2 * layout.length
        ) // self.plan.network_stride
        if job.strategy != "recursive" and horizon_count >= MIN_DIRECT_ROWS:
            return ()
        if job.lookback:
            return tuple(range(1, layout.lookback + 1))
        seasonal_lags = (
            period + step for period in (layout.short_period, layout.seasonal_period) for step in (0, 1)
        )
        lags = {*range(1, min(MAX_RECENT_LAGS, max(3, layout.short_period)) + 1), *seasonal_lags}
        return tuple(sorted(lag for lag in lags if lag <= max(1, view.history_length // 2)))

    def _build_strategy(self, state: ClassicState) -> ForecastStrategy:
        if self.job.model == "ipso-bp":
            return SeasonalCorrectionStrategy(self.input_categories)
        if state.lags:
            return (DifferencedStrategy if self.job.model == "arima" else RecursiveStrategy)(
                state.lags, self.input_categories
            )
        if self._cache is None or self._cache.scaler != state.window_scaler:
            self._cache = WindowCache(state.window_scaler, self.job.variables[1:])
        return DirectStrategy(self._cache, self.plan, self.input_categories)

    def _build_dataset(self, state: ClassicState, view: View) -> tuple[RegressionDataset, Ints]:
        if self.job.outliers:
            cleaned = replace_outliers(view.target[:, None], self.job.outliers, self.job.outlier_quantile)
            view = replace(view, target=cleaned[:, 0])
        return self._build_strategy(state).build_dataset(
            view, get_max_row_count(self.job.model, len(state.lags))
        )

    def _record_errors(
        self, state: ClassicState, regression: Regression, view: View, first_index: int, complete_only: bool
    ) -> ClassicState:
        """Append the errors of forecasts that start at `first_index` or later to `state.errors`."""
        length, stride = view.window_spec.length, self.plan.network_stride
        if not complete_only and view.history_length - first_index < 4 * stride:
            stride = 1
        start_indices = np.arange(view.history_length - stride, first_index - 1, -stride)[::-1]
        if complete_only:
            start_indices = start_indices[start_indices + length <= view.history_length]
        start_indices = start_indices[-MAX_ERROR_ORIGIN_COUNT:]
        if not len(start_indices):
            return state
        indices = start_indices[:, None] + np.arange(length)
        clipped_indices = np.minimum(indices, view.history_length - 1)
        actual = np.where(
            (indices < view.history_length) & view.is_observed[clipped_indices],
            view.target[clipped_indices],
            np.nan,
        )
        errors = actual - self._build_strategy(state).predict_horizons(regression, view, start_indices)
        return replace(
            state, errors=np.vstack([state.errors, errors], dtype=np.float32)[-MAX_ERROR_ORIGIN_COUNT:]
        )


def _serialize_model(regression: Regression, state: ClassicState) -> Model:
    model, (arrays, state_metadata) = regression.to_model(), serialize_state(state)
    return Model({**model.arrays, **arrays}, {**model.metadata, "state": state_metadata}, SIGNATURE)


def _deserialize_model(model: Model) -> tuple[Regression, ClassicState]:
    return Regression.from_model(model), deserialize_state(
        ClassicState, model.arrays, model.metadata["state"]
    )
