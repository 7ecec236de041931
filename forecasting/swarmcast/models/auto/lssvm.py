"""The main LS-SVM: one machine for each segment of the horizon, updated as rows become labeled."""

from typing import cast

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.features.datasets import EVICTION_BATCH_SIZE, WindowDataset
from swarmcast.learners.online_lssvm import OnlineLSSVM
from swarmcast.models.auto.hyperparameters import KernelHyperparameters


def split_leads(dataset: WindowDataset, segment_count: int) -> list[Ints]:
    return list(np.array_split(np.arange(dataset.targets.shape[1]), segment_count))


def predict_lssvm(
    hyperparameters: KernelHyperparameters, dataset: WindowDataset, segment_count: int
) -> Floats:
    """Return the encoded forecast for the last row of `dataset`."""
    arrays = (hyperparameters.position, hyperparameters.feature_means, hyperparameters.segment_offsets)
    key = f"kernel {segment_count} {hash(tuple(array.tobytes() for array in arrays if array is not None))}"
    if key not in dataset.derived_cache:
        dataset.derived_cache.clear()
        dataset.derived_cache[key] = [
            _IncrementalLSSVM(hyperparameters.select_segment(index, segment_count), leads, dataset)
            for index, leads in enumerate(split_leads(dataset, segment_count))
        ]
    machines = cast(list[_IncrementalLSSVM], dataset.derived_cache[key])
    return np.concatenate([machine.predict(dataset) for machine in machines])


class _IncrementalLSSVM:
    def __init__(self, hyperparameters: KernelHyperparameters, leads: Ints, dataset: WindowDataset) -> None:
        self.hyperparameters, self.leads = hyperparameters, leads
        self._fit(dataset)

    def _fit(self, dataset: WindowDataset) -> None:
        inputs, residuals, penalties = self.hyperparameters.build_training_data(
            dataset, slice(0, dataset.labeled_row_count)
        )
        self.capacity = dataset.labeled_row_count + EVICTION_BATCH_SIZE
        linear_weight = self.hyperparameters.linear_weight
        self.path = OnlineLSSVM(inputs, residuals[:, self.leads], penalties, linear_weight, self.capacity)

    def predict(self, dataset: WindowDataset) -> Floats:
        """Append the newly labeled rows of `dataset`, and return the forecast for its last row."""
        hyperparameters = self.hyperparameters
        if not self.path.row_count <= dataset.labeled_row_count <= self.capacity:
            self._fit(dataset)
        new_rows = hyperparameters.build_training_data(
            dataset, slice(self.path.row_count, dataset.labeled_row_count)
        )
        for inputs, residuals, penalty in zip(*new_rows, strict=True):
            self.path.append(inputs, residuals[self.leads], penalty)
        correction = self.path.predict(hyperparameters.scale_features(dataset.horizon_features[-1]))
        scale = hyperparameters.compute_residual_scales(dataset, slice(-1, None))[0]
        prior_mean = hyperparameters.compute_prior_mean(dataset.baseline_forecasts[-1])
        return np.asarray(prior_mean[self.leads] + scale * correction)
