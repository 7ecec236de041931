"""The global model: networks trained across the series of a panel. It matters most for short histories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.features.asinh_transform import AsinhTransform
from swarmcast.features.datasets import WindowCache, WindowDataset
from swarmcast.features.downsampling import Downsampler
from swarmcast.features.long_windows import LongWindowFeatures
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.weekly_windows import PanelTrainingSet, WeeklyWindows
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.models.auto.error_history import select_half_width
from swarmcast.models.auto.panel_dataset import MAX_TARGET_COUNT, build_panel_dataset
from swarmcast.models.auto.profiles import ProfileNetworks
from swarmcast.models.auto.series_networks import STEP_CONFIG, StepNetworks
from swarmcast.models.auto.similar_days import SimilarDayNetworks
from swarmcast.models.baseline_ensemble import MIN_ROW_COUNT
from swarmcast.models.contract import Model
from swarmcast.models.covariate_response import RESPONSE_KEY
from swarmcast.models.serialization import deserialize_state
from swarmcast.postprocessing.calibration import compute_conformal_radius
from swarmcast.timeseries.view import View

PANEL_CONFIG = replace(
    STEP_CONFIG, layer_sizes=(128, 64, 64, 32), network_count=2, batch_size=384, step_count=7000,
    learning_rate=4e-3, input_noise=0.03, weight_decay=0.15, loss_smoothing_width=0.01,
)  # fmt: skip
MAX_CALIBRATION_TARGETS = 60_000
MAX_INTERVAL_SCALE_FACTOR = 1.5
HALF_WEIGHT_ROW_COUNT = 150  # a series with this many rows gets half the extra panel weight of one with none
FULL_WEIGHT_DAYS, MIN_CALIBRATED_DAYS = 1500, 500  # summed over the series
FULL_TRAINING_READINGS = 200_000  # summed over the series, for the full step count
SIMILAR_DAY_WEIGHT_TRANSFER = 0.4  # the fraction of the local members' weight that moves to the panel
SIMILAR_DAY_MAE_RATIO = 0.92  # of an ensemble with similar-day networks to the per-step networks alone
PANEL_NAME, PROFILE_NAME, SIMILAR_DAY_NAME = "panel networks", "profile networks", "similar-day networks"
OTHER_METADATA_KEYS = ("pooled", RESPONSE_KEY)
COMPONENT_WEIGHTS = {PANEL_NAME: 0.2, PROFILE_NAME: 0.1, SIMILAR_DAY_NAME: 0.7}


@dataclass(frozen=True)
class PanelNetworks(StepNetworks):
    """Larger per-step networks, shared by all series.

    A panel without `future` covariates also has profile and similar-day networks. All three kinds then use a
    lookback of four weeks, under an `AsinhTransform`.
    """

    interval_scale_factor: float | None  # gives 80% coverage on the holdout
    day_count: float  # of readings over all series; steps, if they are a day or longer
    profiles: ProfileNetworks | None
    similar_days: SimilarDayNetworks | None

    @classmethod
    def fit_panel(
        cls,
        views: Sequence[View],
        plan: SamplingPlan,
        covariate_names: Sequence[str],
        rng: np.random.Generator,
    ) -> Self | None:
        """Return None if fewer than two of `views` are long enough and non-constant."""
        layout = views[0].window_spec
        min_length = layout.seasonal_period + layout.length + plan.stride
        usable_views = [view for view in views if view.history_length >= min_length and np.ptp(view.target)]
        if len(usable_views) < 2:
            return None
        downsampler = None if views[0].future.size else Downsampler.from_layout(layout)
        if downsampler:
            usable_views = [AsinhTransform(view).transformed_view for view in usable_views]
        dataset, is_holdout = build_panel_dataset(usable_views, plan, covariate_names, bool(downsampler))
        # The rows of short series overlap, so the reading count measures size better than the target count.
        reading_count = sum(view.history_length - layout.seasonal_period for view in usable_views)
        size_fraction = reading_count / FULL_TRAINING_READINGS
        config = PANEL_CONFIG.scale_step_count(min(dataset.targets.size / MAX_TARGET_COUNT, size_fraction))
        regularization = float(np.clip(size_fraction**-0.35, 1, 4))  # more noise and decay for a small panel
        step = StepNetworks.fit(config, dataset, dataset.labeled_row_count, regularization, rng)
        scale_factor = _calibrate_interval_scale(step, dataset, is_holdout)
        panel = cls(
            step.networks,
            step.feature_means,
            step.feature_multipliers,
            scale_factor,
            reading_count / plan.stride,
            profiles=None,
            similar_days=None,
        )
        if downsampler is None:
            return panel
        del dataset  # lowers the peak memory
        training_set = PanelTrainingSet(usable_views, downsampler, size_fraction, rng)
        profiles = ProfileNetworks.fit(training_set, rng)
        return replace(panel, profiles=profiles, similar_days=SimilarDayNetworks.fit(training_set, rng))

    @classmethod
    def from_model(cls, global_model: Model) -> Self:
        """Deserialize the networks, without the metadata that `global_model` has besides them."""
        values = {
            key: value for key, value in global_model.metadata.items() if key not in OTHER_METADATA_KEYS
        }
        return deserialize_state(cls, global_model.arrays, values)

    @property
    def _weekly_components(self) -> dict[str, ProfileNetworks | SimilarDayNetworks]:
        """The networks that predict from `WeeklyWindows`, by name."""
        components = {PROFILE_NAME: self.profiles, SIMILAR_DAY_NAME: self.similar_days}
        return {name: component for name, component in components.items() if component}

    @property
    def is_calibrated(self) -> bool:
        """Whether the half-widths are usable. Those of a small panel are far too narrow."""
        is_large = self.day_count >= MIN_CALIBRATED_DAYS
        return (
            self.interval_scale_factor is not None
            and self.interval_scale_factor < MAX_INTERVAL_SCALE_FACTOR
            and is_large
        )

    def compute_prior_weights(self, row_count: int) -> dict[str, float]:
        """Return the components' weights in the ensemble of a series with `row_count` labeled rows."""
        total = 0.15 + 0.7 * HALF_WEIGHT_ROW_COUNT / (HALF_WEIGHT_ROW_COUNT + row_count)
        if self.similar_days:
            total += SIMILAR_DAY_WEIGHT_TRANSFER * (1 - total)
        overfitting_penalty = (
            max(1, (self.interval_scale_factor or 1) - 0.3) ** 1.3
        )  # narrow intervals show overfitting
        total /= max(overfitting_penalty, (FULL_WEIGHT_DAYS / self.day_count) ** 0.5)
        total = 1 - (1 - total) * min(1, row_count / MIN_ROW_COUNT) ** 2  # few rows miss some weekdays
        weights = {name: COMPONENT_WEIGHTS[name] for name in (PANEL_NAME, *self._weekly_components)}
        return {name: total * weight / sum(weights.values()) for name, weight in weights.items()}

    def predict_components(
        self, view: View, cache: WindowCache, dataset: WindowDataset
    ) -> tuple[dict[str, Floats], Floats]:
        """Return the forecasts by name and the half-widths, encoded as the last row of `dataset`."""
        if self._weekly_components:
            outputs = cache.scaler.encode(
                self._predict_transformed(view, cache.covariate_names), dataset.scaling[-1]
            )
            points, half_widths = (
                np.delete(outputs, [0, 2], axis=0),
                np.maximum(np.diff(outputs[:3], axis=0), 1e-4),
            )
        else:
            points, half_widths = np.split(self.predict(dataset)[:, 0], [1])
        half_widths = (
            half_widths
            * (self.interval_scale_factor or 1)
            * (SIMILAR_DAY_MAE_RATIO if self.similar_days else 1)
        )
        return dict(zip((PANEL_NAME, *self._weekly_components), points, strict=True)), half_widths

    def _predict_transformed(self, view: View, covariate_names: Sequence[str]) -> Floats:
        """Return the per-step networks' three quantiles, then the weekly forecasts, in target units."""
        transform, downsampler = AsinhTransform(view), Downsampler.from_layout(view.window_spec)
        assert downsampler
        scaler = WindowScaler.from_view(transform.transformed_view)
        dataset = WindowCache(scaler, covariate_names, LongWindowFeatures).build_latest_window(
            transform.transformed_view
        )
        median, lower_width, upper_width = self.predict(dataset)[:, 0]
        encoded = np.array([median - lower_width, median, median + upper_width])
        quantiles = scaler.decode(encoded, dataset.scaling[0])
        windows = WeeklyWindows.from_view(transform.transformed_view, downsampler)
        forecasts = [
            downsampler.upsample_forecast(
                windows.decode(component.predict(windows, downsampler))[0], quantiles[1]
            )
            for component in self._weekly_components.values()
        ]
        return transform.invert_values(np.vstack([quantiles, *forecasts]))


def _calibrate_interval_scale(
    networks: StepNetworks, dataset: WindowDataset, is_holdout: Bools
) -> float | None:
    """Return the factor, at least 1, that gives 80% coverage on the holdout, or None if it is empty."""
    rows = np.flatnonzero(is_holdout.any(axis=1))
    if not len(rows):
        return None
    rows = rows[:: 1 + len(rows) * is_holdout.shape[1] // MAX_CALIBRATION_TARGETS]
    outputs = networks.predict(dataset, rows)
    errors = dataset.targets[rows] - outputs[0]
    standardized_errors = errors / select_half_width(errors, outputs[1:])
    return max(1.0, compute_conformal_radius(standardized_errors[is_holdout[rows]], 0.8))
