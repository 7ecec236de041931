"""Checksums that locate late rows in a SQL source, in a state whose size is independent of the series count.

Time is divided into segments that double in length with age, and series are hashed into groups. The checksum
of a segment and group is a weighted sum of the number of values of each series and column. It changes when a
row arrives or a null is filled, and it is additive, so segments can be merged as they age.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

GROUP_COUNT = 64
MODULUS = 65_521  # prime
SEGMENT_LEVEL_COUNT = 11  # the longest bounded segment has 1,024 days

type Checksums = dict[int, list[int]]
"""The checksum of each group, by the first day of a segment as an ordinal. Empty segments are omitted."""


def list_segment_starts(today: int) -> list[int]:
    """Return the first day of each segment. The first one is unbounded, and the last one is `today`.

    The starts of a later day never split a segment of an earlier day.
    """
    lengths = (2**level for level in range(SEGMENT_LEVEL_COUNT))
    return sorted({0} | {(today // length - back) * length for length in lengths for back in (0, 1)})


def compute_group_index(series: Any) -> int:
    return crc32(repr(series).encode()) % GROUP_COUNT


def compute_checksums(value_counts: Iterable[Sequence[Any]]) -> Checksums:
    """Sum rows of `segment start, series, count, ...`, which have one count for each column."""
    checksums: Checksums = {}
    for start, series, *counts in value_counts:
        if start not in checksums:
            checksums[start] = [0] * GROUP_COUNT
        weights = (crc32(f"{index} {series!r}".encode()) % (MODULUS - 1) + 1 for index in range(len(counts)))
        total = sum(weight * count for weight, count in zip(weights, counts, strict=True))
        group_index = compute_group_index(series)
        checksums[start][group_index] = (checksums[start][group_index] + total) % MODULUS
    return checksums


def merge_segments(checksums: Mapping[int, list[int]], segment_starts: Sequence[int]) -> Checksums:
    """Add up the `checksums` of an earlier day into the segments that begin at `segment_starts`."""
    merged: Checksums = {}
    for old_start, values in checksums.items():
        start = segment_starts[bisect_right(segment_starts, old_start) - 1]
        totals = merged.get(start, [0] * GROUP_COUNT)
        merged[start] = [(total + value) % MODULUS for total, value in zip(totals, values, strict=True)]
    return merged


def find_changed_groups(old: Checksums, new: Checksums, segment_start: int) -> set[int]:
    old_values, new_values = (each.get(segment_start, [0] * GROUP_COUNT) for each in (old, new))
    return {index for index in range(GROUP_COUNT) if old_values[index] != new_values[index]}
