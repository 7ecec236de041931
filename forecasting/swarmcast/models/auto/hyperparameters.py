"""The hyperparameters that the swarm searches. They define the LS-SVM and scale the multi-output inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.datasets import WindowDataset
from swarmcast.features.windows import REGRESSION_INDEX

BASELINE_WEIGHT_UNIT = 0.15  # per unit of a coordinate, so that all coordinates have similar sensitivity
DEFAULT_BASELINE_COORDINATES = (1.0, 0.0, 0.5, 1.0, 0.5, 1.0)  # one for each baseline forecast
# Then the log ridge penalty, the log weight of the linear kernel, and the exponent of the residual scale.
DEFAULT_COORDINATES = (*DEFAULT_BASELINE_COORDINATES, -2.7, -1.5, 0)
RIDGE_INDEX, LINEAR_WEIGHT_INDEX, SCALE_EXPONENT_INDEX = -3, -2, -1
SCALE_EXPONENT_UNIT = 0.25
SEGMENT_BANDWIDTH, SEGMENT_WEIGHT_FLOOR = 0.15, 0.25  # the bandwidth is a fraction of the horizon
MAX_CATEGORICAL_WIDTH = 7  # wider feature groups are indexed by time
MIN_DIFFICULTY = 0.7


@dataclass(frozen=True)
class KernelHyperparameters:
    """A position in the search space, with the constants that are needed to interpret it.

    `position` holds a log relevance for each feature group, then the coordinates of `DEFAULT_COORDINATES`.
    """

    position: Floats
    feature_means: Floats
    feature_multipliers: Floats  # give all groups the same variance
    group_widths: tuple[int, ...]  # column counts
    median_regression_mae: float  # over the rows, of the rolling regressions
    median_scale: float  # of the windows
    segment_weight_floor: float  # the weight that a segment's machine gives to the other segments' features
    segment_offsets: Floats | None  # (segments, coordinates): each segment's offset from `position`

    @classmethod
    def from_dataset(cls, dataset: WindowDataset) -> Self:
        """Return the default position, with constants fitted to `dataset`."""
        widths, inputs = (
            tuple(dataset.group_widths.values()),
            dataset.horizon_features[: dataset.labeled_row_count],
        )
        variances = np.add.reduceat(inputs.var(axis=0, dtype=np.float64), np.cumsum([0, *widths[:-1]]))
        group_multipliers = np.where(variances > 1e-8, 0.5 / np.sqrt((variances + 1e-3) * len(widths)), 0)
        return cls(
            np.concatenate([np.zeros(len(widths)), DEFAULT_COORDINATES]),
            inputs.mean(axis=0),
            np.repeat(group_multipliers, widths).astype(np.float32),
            widths,
            float(np.median(_compute_regression_maes(dataset, slice(0, dataset.labeled_row_count)))) + 1e-3,
            float(np.median(dataset.scaling[:, 1])),
            SEGMENT_WEIGHT_FLOOR,
            segment_offsets=None,
        )

    def select_segment(self, index: int, segment_count: int) -> Self:
        """Return the hyperparameters of one horizon segment, which weight the features at its times most."""
        multipliers = []
        for width in self.group_widths:
            distances = (np.arange(width) + 0.5) / width - (index + 0.5) / segment_count
            weights = np.exp(-0.5 * (distances / SEGMENT_BANDWIDTH) ** 2) + self.segment_weight_floor
            is_weighted = width > MAX_CATEGORICAL_WIDTH and segment_count > 1
            multipliers.append(np.sqrt(weights / weights.mean()) if is_weighted else np.ones(width))
        position = (
            self.position if self.segment_offsets is None else self.position + self.segment_offsets[index]
        )
        return replace(
            self,
            position=position,
            feature_multipliers=self.feature_multipliers * np.concatenate(multipliers, dtype=np.float32),
        )

    @property
    def relevances(self) -> Floats:
        return np.exp(self.position[: len(self.group_widths)]).astype(np.float32)

    def get_named_relevances(self, group_names: Iterable[str]) -> dict[str, float]:
        """Return the relevance of each feature group that is not constant."""
        is_varying = self.feature_multipliers[np.cumsum(self.group_widths) - 1] > 0
        groups = zip(group_names, self.relevances.tolist(), is_varying, strict=True)
        return {name: round(relevance, 3) for name, relevance, varies in groups if varies}

    @property
    def linear_weight(self) -> float:
        return float(np.exp(self.position[LINEAR_WEIGHT_INDEX]))

    @cached_property
    def _feature_scales(self) -> Floats:
        return self.feature_multipliers * np.repeat(self.relevances, self.group_widths)

    def scale_features(self, features: Floats) -> Floats:
        return (features - self.feature_means) * self._feature_scales

    def compute_prior_mean(self, baseline_forecasts: Floats) -> Floats:
        """Return the weighted sum of `baseline_forecasts`, whose residuals the LS-SVM predicts."""
        weights = BASELINE_WEIGHT_UNIT * self.position[len(self.group_widths) : RIDGE_INDEX]
        return np.asarray(weights.astype(np.float32) @ baseline_forecasts)

    def compute_residual_scales(self, dataset: WindowDataset, rows: slice) -> Floats:
        """Return the scale (rows, 1) of each row's residuals: a power of the window's relative scale."""
        relative_scales = np.clip(dataset.scaling[rows, 1:] / self.median_scale, 0.05, 20)
        exponent = SCALE_EXPONENT_UNIT * self.position[SCALE_EXPONENT_INDEX]
        return np.asarray(relative_scales**exponent, np.float32)

    def build_training_data(self, dataset: WindowDataset, rows: slice) -> tuple[Floats, Floats, Floats]:
        """Return inputs, residuals and ridge penalties, which are higher for noisy or imputed rows."""
        difficulties = np.maximum(
            _compute_regression_maes(dataset, rows) / self.median_regression_mae, MIN_DIFFICULTY
        )
        weights = (dataset.observed[rows].mean(axis=1) ** 2 + 1e-4) / difficulties
        residuals = dataset.targets[rows] - self.compute_prior_mean(dataset.baseline_forecasts[rows])
        return (
            self.scale_features(dataset.horizon_features[rows]),
            residuals / self.compute_residual_scales(dataset, rows),
            float(np.exp(self.position[RIDGE_INDEX])) / weights,
        )


def _compute_regression_maes(dataset: WindowDataset, rows: slice) -> Floats:
    errors = dataset.targets[rows] - dataset.baseline_forecasts[rows, REGRESSION_INDEX]
    return np.asarray(np.abs(errors).mean(axis=1))
