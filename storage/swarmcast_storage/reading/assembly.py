"""Build the observations table: column by column, sorted by series and time, without duplicates."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast_storage.errors import DataError
from swarmcast_storage.read_options import ReadOptions
from swarmcast_storage.reading.cells import Bools, Cells, Floats, Ints, encode_distinct
from swarmcast_storage.reading.labels import parse_labels
from swarmcast_storage.reading.roles import ColumnRoles, compute_row_time_keys
from swarmcast_storage.reading.timeline import parse_issue_times
from swarmcast_storage.reading.times import RowTimes
from swarmcast_storage.zones import parse_timezone

TIMESTAMP_TYPE = pa.timestamp("us", "UTC")
OBSERVATION_SCHEMA = pa.schema(
    {
        "series": pa.string(),
        "variable": pa.string(),
        "time": TIMESTAMP_TYPE,
        "value": pa.float64(),
        "available_at": TIMESTAMP_TYPE,
    }
)
BATCH_ROW_COUNT = 2**17  # small enough to stay in the CPU cache


class ObservationBuilder:
    """Builds observations. A group is the timestamps that share a series, variable and issue time."""

    def __init__(self, cells: Cells, times: RowTimes, roles: ColumnRoles) -> None:
        self.cells, self.times, self.roles = cells, times, roles
        self.series = parse_labels(cells, roles.series, "default", compute_row_time_keys(times))
        self.variables = parse_labels(cells, roles.variable, "", compute_row_time_keys(times))
        groups = self.series.codes
        if roles.variable or roles.issued:
            keys = [groups, self.variables.codes, *(encode_distinct(cells[name])[1] for name in roles.issued)]
            groups = pd.Series(groups).groupby(keys).ngroup().to_numpy()
        self.groups = np.repeat(groups, times.timestamps_per_row) if times.period_columns else groups
        self.duplicate_count = 0

    def drop_unlabeled_rows(self, has_value: Bools) -> Bools:
        """Report rows that have values but no label, and return `has_value` without them."""
        if not (is_unlabeled := (self.series.codes < 0) | (self.variables.codes < 0)).any():
            return has_value
        unlabeled_rows = np.flatnonzero(
            is_unlabeled & has_value.reshape(-1, self.times.timestamps_per_row).any(axis=1)
        )
        self.cells.report_rows(
            unlabeled_rows, self.times.columns, "the row of {} has no series or variable label"
        )
        return has_value & ~np.repeat(is_unlabeled, self.times.timestamps_per_row)

    def iter_batches(
        self, columns: dict[str, Floats], utc: Floats, options: ReadOptions
    ) -> Iterator[pa.RecordBatch]:
        issued = parse_issue_times(self.cells, options.issued, options) if options.issued else None
        nulls = pa.nulls(min(len(utc), BATCH_ROW_COUNT), TIMESTAMP_TYPE)
        runs = _find_sorted_runs(self.groups, utc)
        order = None if runs else np.lexsort((utc, self.groups))
        for name, values in columns.items():
            series, variables = self._build_name_decoders(name, len(columns) > 1, options.wide)
            parts: list[slice] | list[Ints] = runs
            if order is not None:
                indices = self._drop_duplicates(
                    order[np.isfinite(values + utc)[order]], utc, values, name, options
                )
                parts = np.split(indices, range(BATCH_ROW_COUNT, len(indices), BATCH_ROW_COUNT))
            for part in parts:
                rows = np.r_[part] // self.times.timestamps_per_row if self.times.period_columns else part
                labels = series(self.series.codes[rows]), variables(self.variables.codes[rows])
                available_at = (
                    nulls[: len(labels[0])] if issued is None else _build_timestamp_array(issued[rows])
                )
                batch = pa.record_batch(
                    [*labels, _build_timestamp_array(utc[part]), values[part], available_at],
                    schema=OBSERVATION_SCHEMA,
                )
                yield batch if (is_finite := np.isfinite(values[part])).all() else batch.filter(is_finite)

    def _build_name_decoders(
        self, column: str, has_multiple_columns: bool, wide: bool
    ) -> Iterator[Callable[[Ints], pa.Array]]:
        """Yield the functions that map label codes to series names and to variable names for `column`."""
        series, variables = self.series.names, self.variables.names
        if wide:
            series = [f"{name}/{column}" for name in series] if self.roles.series else [column]
            variables = [name or "value" for name in variables]
        else:
            variables = [
                f"{name}/{column}" if name and has_multiple_columns else name or column for name in variables
            ]
        return (
            _build_label_decoder(names, min(len(self.groups), BATCH_ROW_COUNT))
            for names in (series, variables)
        )

    def _drop_duplicates(
        self, indices: Ints, utc: Floats, values: Floats, name: str, options: ReadOptions
    ) -> Ints:
        """Return sorted `indices` without exact duplicates. Raises `DataError` if their values conflict."""
        repeats = np.flatnonzero((np.diff(utc[indices]) == 0) & (np.diff(self.groups[indices]) == 0)) + 1
        if len(conflicts := repeats[values[indices[repeats]] != values[indices[repeats - 1]]]):
            pair = indices[conflicts[0] - 1 : conflicts[0] + 1]
            first, second = (pair // self.times.timestamps_per_row).tolist()
            locations = " and ".join(dict.fromkeys(map(self.cells.format_location, (first, second))))
            row_key = self.cells.quote_cells(first, self.roles.series + self.times.columns)
            advice = self._suggest_conflict_fix(len(conflicts) > len(indices) / 5, options)
            raise DataError(
                f"{locations}: {name!r} has two values for {row_key}, {values[pair[0]]:.12g} and "
                f"{values[pair[1]]:.12g}; {advice}"
            )
        self.duplicate_count += len(repeats)
        return np.delete(indices, repeats)

    def _suggest_conflict_fix(self, has_many_conflicts: bool, options: ReadOptions) -> str:
        key_advice = "name the column that distinguishes such rows with --series, --time or --issued"
        if has_many_conflicts and len(self.cells.line_labels) > 1:
            return f"choose one part with --sheet, or {key_advice}"
        if parse_timezone(options.timezone).utcoffset(None) is not None:
            return f"if DST ends at that time, give --timezone; else delete one row, or {key_advice}"
        return f"delete one row, or {key_advice}"


def _find_sorted_runs(groups: Ints, utc: Floats) -> list[slice]:
    """Return batch slices if each group is one long run of increasing times, or else an empty list."""
    changes = groups[1:] != groups[:-1]
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(utc)]])
    run_groups = groups[edges[:-1]]
    if (
        len(run_groups) > 1 + len(utc) / 500
        or len(np.unique(run_groups)) < len(run_groups)
        or np.isnan(utc).any()
    ):
        return []
    if not np.all((utc[1:] > utc[:-1]) | changes):
        return []
    runs = ((int(edges[run]), int(edges[run + 1])) for run in np.argsort(run_groups))
    return [
        slice(*ends)
        for start, stop in runs
        for ends in pairwise([*range(start, stop, BATCH_ROW_COUNT), stop])
    ]


def _build_label_decoder(names: list[str], max_row_count: int) -> Callable[[Ints], pa.Array]:
    """Return a function from codes to `names`. With a single name, all batches share one array."""
    if len(names) > 1:
        take: Callable[[Ints], pa.Array] = pa.array(names, pa.string()).take
        return take
    repeated = pa.repeat(names[0], max_row_count)
    return lambda codes: repeated[: len(codes)]


def _build_timestamp_array(seconds: Floats) -> pa.Array:
    if (nulls := np.isnan(seconds)).any():
        return pa.array(np.nan_to_num(seconds).astype(np.int64) * 10**6, TIMESTAMP_TYPE, mask=nulls)
    return pa.array(np.multiply(seconds, 10**6, dtype=np.int64, casting="unsafe"), TIMESTAMP_TYPE)
