"""How training rows are sampled, given a job's step, horizon and origins."""

from dataclasses import dataclass
from itertools import count
from math import gcd, isqrt
from typing import Self

from swarmcast.features.datasets import WindowCache, WindowDataset
from swarmcast.job import ResolvedJob
from swarmcast.spans import DAY
from swarmcast.timeseries.view import View, WindowSpec

MAX_KERNEL_ROWS = 1200
MAX_KERNEL_ENTRIES = 36_000_000  # over the kernel matrices of all times of day
MAX_NETWORK_TARGETS = 150_000  # rows times leads
MAX_NETWORK_DAYS = 2000
SEGMENT_COUNT, MIN_SEGMENTED_LENGTH = 4, 12


@dataclass(frozen=True)
class SamplingPlan:
    stride: int  # steps between the LS-SVM's rows: a day, so that all start at the same time of day
    overlap: int  # the number of those rows that one horizon spans
    kernel_row_count: int
    segment_count: int  # LS-SVMs that divide the horizon between them
    network_stride: int  # differs if origins vary in time of day, so that the networks see all such times
    network_row_count: int

    @classmethod
    def from_job(cls, job: ResolvedJob, layout: WindowSpec) -> Self:
        stride = network_stride = layout.short_period if layout.steps_per_day > 1 else 1
        phase_count = min(stride, DAY // gcd(DAY, job.every.seconds))  # distinct times of day of the origins
        if phase_count > 1:
            network_stride = find_coprime_stride(stride // 4 + 1, stride)
        kernel_row_count = min(MAX_KERNEL_ROWS, isqrt(MAX_KERNEL_ENTRIES // phase_count))
        is_segmented = phase_count == 1 and layout.length == stride >= MIN_SEGMENTED_LENGTH
        network_row_count = min(
            MAX_NETWORK_DAYS * stride // network_stride, max(100, MAX_NETWORK_TARGETS // layout.length)
        )
        if phase_count == 1:
            kernel_row_count = network_row_count = min(MAX_KERNEL_ROWS, network_row_count)
        overlap, segment_count = -(-layout.length // stride), SEGMENT_COUNT if is_segmented else 1
        return cls(stride, overlap, kernel_row_count, segment_count, network_stride, network_row_count)

    @property
    def shares_rows(self) -> bool:
        """Whether the networks train on the same rows as the LS-SVM."""
        return self.stride == self.network_stride

    @property
    def recent_window_days(self) -> tuple[int, int]:
        """The recent-window LS-SVM's fully sampled and total days. Frequent origins allow fewer."""
        return (10, 60) if self.shares_rows else (4, 40)

    @property
    def network_rows_per_day(self) -> float:
        return self.stride / self.network_stride

    def get_last_start_index(self, view: View) -> int:
        """Return the start index of the networks' last row, on a grid that is the same at all origins."""
        return view.history_length - (
            0 if self.shares_rows else view.forecast_start_index % self.network_stride
        )

    def get_kernel_dataset(
        self, cache: WindowCache, view: View, include_step_features: bool
    ) -> WindowDataset:
        return cache.get_dataset(
            view, self.stride, self.kernel_row_count, include_step_features=include_step_features
        )

    def get_network_dataset(
        self, cache: WindowCache, view: View, include_step_features: bool = False
    ) -> WindowDataset:
        """Return the dataset of the networks."""
        return cache.get_dataset(
            view,
            self.network_stride,
            self.network_row_count,
            last_start=self.get_last_start_index(view),
            include_step_features=include_step_features,
        )


def find_coprime_stride(min_stride: int, period: int) -> int:
    """Return the smallest stride of at least `min_stride` that visits every phase of `period`."""
    return next(stride for stride in count(max(1, min_stride)) if gcd(stride, period) == 1)
