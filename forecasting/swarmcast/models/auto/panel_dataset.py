"""The training data of a panel's per-step networks, with a holdout for interval calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmcast.arrays import Bools, Floats
from swarmcast.features.asinh_transform import compute_window_weights
from swarmcast.features.datasets import WindowCache, WindowDataset
from swarmcast.features.long_windows import LongWindowFeatures
from swarmcast.features.sampling_plan import SamplingPlan, find_coprime_stride
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.features.windows import WindowFeatures
from swarmcast.timeseries.view import View

ARRAY_FIELDS = ("scaling", "horizon_features", "baseline_forecasts", "step_features", "targets", "observed")
MAX_TARGET_COUNT = 1_000_000  # rows times leads, over all series
MAX_ROWS_PER_SERIES = 370
HOLDOUT_PERIOD_DAYS = 11  # the same days in all series, because they share their weather


def build_panel_dataset(
    views: Sequence[View], plan: SamplingPlan, covariate_names: Sequence[str], is_transformed: bool
) -> tuple[WindowDataset, Bools]:
    """Return the latest rows of all `views`, and a mask of the holdout targets, which have zero weight.

    `is_transformed` says that `views` are under an `AsinhTransform`.
    """
    layout = views[0].window_spec
    max_row_count = min(MAX_ROWS_PER_SERIES, max(2, MAX_TARGET_COUNT // (len(views) * layout.length)))
    blocks: dict[str, list[Floats]] = {name: [] for name in ARRAY_FIELDS}
    holdout_masks = []
    for view in views:
        last_start = view.history_length - layout.length
        # A short history gets more rows from other times of day.
        min_stride = (last_start - layout.seasonal_period) // max_row_count
        stride = min(plan.network_stride, find_coprime_stride(min_stride, plan.stride))
        cache = WindowCache(
            WindowScaler.from_view(view),
            covariate_names,
            LongWindowFeatures if is_transformed else WindowFeatures,
        )
        dataset = cache.get_dataset(
            view, stride, max_row_count, last_start=last_start, include_step_features=True
        )
        ages = stride * np.arange(dataset.labeled_row_count)[::-1, None] + np.arange(layout.length)[::-1]
        is_holdout = ages // plan.stride % HOLDOUT_PERIOD_DAYS == HOLDOUT_PERIOD_DAYS // 2
        holdout_masks.append((is_holdout & (dataset.observed > 0))[-max_row_count:])
        weights = compute_window_weights(dataset.scaling[:, 1:]) if is_transformed else 1
        dataset = replace(dataset, observed=dataset.observed * ~is_holdout * weights)
        for name, arrays in blocks.items():  # copying releases the cache's preallocated buffers
            dtype = np.float16 if name == "step_features" else np.float32
            arrays.append(getattr(dataset, name)[-max_row_count:].astype(dtype))
    fields = {name: np.concatenate(blocks.pop(name)) for name in ARRAY_FIELDS}
    return WindowDataset(**fields, group_widths={}, derived_cache={}), np.concatenate(holdout_masks)
