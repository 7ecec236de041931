"""Datasets of windows at evenly spaced start indices, cached from one origin to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.window_scaler import WindowScaler
from swarmcast.features.windows import WindowFeatures
from swarmcast.timeseries.view import View

CHUNK_STEP_COUNT = 60_000  # lookback steps built at once, so that they fit in the CPU cache
EVICTION_BATCH_SIZE = 128  # the oldest rows are dropped this many at a time


@dataclass(frozen=True)
class WindowDataset:
    """Windows in time order. The first are labeled; the horizons of the rest have not ended."""

    scaling: Floats  # (rows, 2): each window's location and scale
    horizon_features: Floats  # (rows, features): the horizon feature groups, concatenated
    baseline_forecasts: Floats  # (rows, baselines, length)
    step_features: Floats  # (rows, length, features), with zero features unless requested
    targets: Floats  # (labeled rows, length), encoded
    observed: Floats  # (labeled rows, length): 1 for an observation, 0 for an imputed or excluded value
    group_widths: dict[str, int]  # each feature group's column count in `horizon_features`
    derived_cache: dict[str, object]  # cleared when a labeled row changes

    @property
    def labeled_row_count(self) -> int:
        """The number of labeled rows."""
        return len(self.targets)

    def get_last_labeled_slice(self, count: int) -> slice:
        return slice(max(0, self.labeled_row_count - count), self.labeled_row_count)


@dataclass
class _RowBuffer:
    """Preallocated arrays with the rows built so far for `start_indices`."""

    start_indices: range
    arrays: dict[str, Floats] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)
    derived_cache: dict[str, object] = field(default_factory=dict)
    built_count: int = 0
    labeled_count: int = 0

    def write_rows(self, name: str, first_row: int, values: Floats) -> None:
        if name not in self.arrays:
            self.arrays[name] = np.empty((len(self.start_indices), *values.shape[1:]), values.dtype)
        self.arrays[name][first_row : first_row + len(values)] = values

    def count_rows_until(self, index: int) -> int:
        """Return how many start indices are at or before `index`."""
        return max(0, (index - self.start_indices.start) // self.start_indices.step + 1)


class WindowCache:
    """Builds each window once, and again only if a correction or a newer vintage changes its data."""

    def __init__(
        self,
        scaler: WindowScaler,
        covariate_names: Sequence[str],
        window_type: type[WindowFeatures] = WindowFeatures,
    ) -> None:
        self.scaler, self.covariate_names, self.window_type = scaler, covariate_names, window_type
        self._buffers: dict[tuple[int, int, int, bool], _RowBuffer] = {}
        self._last_view: View | None = None

    def get_dataset(
        self,
        view: View,
        stride: int,
        max_row_count: int,
        *,
        last_start: int | None = None,
        include_step_features: bool = False,
    ) -> WindowDataset:
        """Return the latest windows, `stride` apart up to `last_start` (by default the view's own).

        The row count may exceed `max_row_count` by less than `EVICTION_BATCH_SIZE`.
        """
        self._invalidate_changed_rows(view)
        last_start, layout = view.history_length if last_start is None else last_start, view.window_spec
        row_count = max(0, last_start - layout.seasonal_period) // stride + 1
        row_count -= max(0, row_count - max_row_count) // EVICTION_BATCH_SIZE * EVICTION_BATCH_SIZE
        first_start = last_start - (row_count - 1) * stride
        key = (stride, last_start % stride, max_row_count, include_step_features)
        buffer = self._buffers.get(key)
        if buffer is None or buffer.start_indices.start != first_start:
            stop = first_start + (max_row_count + EVICTION_BATCH_SIZE) * stride
            buffer = self._buffers[key] = _RowBuffer(range(first_start, stop, stride))
        self._build_rows(buffer, view, row_count, include_step_features)
        labeled_count = min(row_count, buffer.count_rows_until(view.history_length - layout.length))
        if buffer.labeled_count < labeled_count or "targets" not in buffer.arrays:
            self._label_rows(buffer, view, labeled_count)
        arrays = {
            name: array[: labeled_count if name in ("targets", "observed") else row_count]
            for name, array in buffer.arrays.items()
        }
        return WindowDataset(**arrays, group_widths=buffer.groups, derived_cache=buffer.derived_cache)

    def build_latest_window(self, view: View) -> WindowDataset:
        """Return a dataset with one unlabeled row: the window at the origin of `view`."""
        buffer = _RowBuffer(range(view.history_length, view.history_length + 1))
        self._build_rows(buffer, view, 1, include_step_features=True)
        empty = np.empty((0, view.window_spec.length))
        return WindowDataset(
            **buffer.arrays, targets=empty, observed=empty, group_widths=buffer.groups, derived_cache={}
        )

    def _build_rows(
        self, buffer: _RowBuffer, view: View, row_count: int, include_step_features: bool
    ) -> None:
        layout = view.window_spec
        chunk_size = max(
            1, CHUNK_STEP_COUNT // (2 * layout.seasonal_period + layout.lookback + layout.length)
        )
        for first_row in range(buffer.built_count, row_count, chunk_size):
            start_indices = np.array(buffer.start_indices[first_row : min(first_row + chunk_size, row_count)])
            windows = self.window_type(view, self.scaler, start_indices)
            groups = windows.build_feature_groups(self.covariate_names)
            buffer.groups = {name: values.shape[1] for name, values in groups.items()}
            buffer.write_rows("scaling", first_row, windows.scaling)
            buffer.write_rows("horizon_features", first_row, np.hstack(list(groups.values())))
            buffer.write_rows("baseline_forecasts", first_row, windows.baseline_forecasts)
            empty = np.empty((*windows.horizon_indices.shape, 0))
            step_features = windows.build_step_features() if include_step_features else empty
            buffer.write_rows("step_features", first_row, step_features)
        buffer.built_count = max(buffer.built_count, row_count)

    def _label_rows(self, buffer: _RowBuffer, view: View, labeled_count: int) -> None:
        rows = slice(buffer.labeled_count, labeled_count)
        indices = np.array(buffer.start_indices[rows], int)[:, None] + np.arange(view.window_spec.length)
        targets = self.scaler.encode(view.target[indices], buffer.arrays["scaling"][rows])
        buffer.write_rows("targets", rows.start, targets)
        buffer.write_rows("observed", rows.start, view.is_observed[indices].astype(np.float32))
        buffer.labeled_count = labeled_count

    def _invalidate_changed_rows(self, view: View) -> None:
        previous, self._last_view = self._last_view, view
        if previous is None or previous is view:
            return
        length = view.window_spec.length
        future_stop = _find_first_difference(previous.future, view.future)
        history_stop = min(
            _find_first_difference(getattr(previous, name), getattr(view, name))
            for name in ("target", "is_observed", "past")
        )
        if previous.calendar.start != view.calendar.start:
            future_stop = history_stop = 0
        for buffer in self._buffers.values():
            valid_count = buffer.count_rows_until(min(history_stop, future_stop - length))
            buffer.built_count = min(buffer.built_count, valid_count)
            labeled_count = min(buffer.built_count, buffer.count_rows_until(history_stop - length))
            if labeled_count < buffer.labeled_count:
                buffer.labeled_count = labeled_count
                buffer.derived_cache.clear()


def _find_first_difference(old: Floats, new: Floats) -> int:
    """Return the first index at which `old` and `new` differ, or the shorter length."""
    size = min(len(old), len(new))
    is_different = old[:size] != new[:size]
    return int(is_different.nonzero()[0].min()) if is_different.any() else size
