"""Deduplication of incoming rows against the store, and assignment of `available_at`."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from swarmcast_storage.snapshot import Snapshot, convert_to_timestamp
from swarmcast_storage.tables import OBSERVATIONS

MAX_RANGE_COUNT = 8
MAX_GAP_WITHIN_RANGE = np.timedelta64(7, "D")

# A row's key is its series, variable and time, and its issue time if it has one.
_NEW_ROWS_QUERY = """
with latest as (  -- the latest stored version of each incoming row's key
    select row, arg_max({value: old.value, input: old.input, batch: old.batch}, old.batch) as newest,
        max(old.available_at) as max_available_at
    from incoming join stored old using (series, variable, time)
    where not old.withdrawn and (incoming.available_at is null or incoming.available_at = old.available_at)
    group by row
),
repeated as (  -- an input that is read again must not revert a correction from another input
    select row from incoming join latest using (row) join stored old using (series, variable, time, value)
    where is_reread and newest.input <> incoming.input and old.batch < newest.batch
),
versions as (
    select row, value, available_at, newest, max_available_at,
        lag(value, 1, newest.value) over key as previous,
        last_value(value) over key as final
    from incoming left join latest using (row) anti join repeated using (row)
    window key as (
        partition by series, variable, time, available_at order by row
        rows between unbounded preceding and unbounded following
    )
)
select row, coalesce(
    available_at,
    -- A correction is never available before the row that it corrects, even if the clock was set back.
    case when not ($is_history and newest is null)
        then greatest(make_timestamptz($now::bigint), max_available_at) end
) as available_at
from versions
-- Comparing the final value too makes reading several inputs again after a crash idempotent.
where value is distinct from previous and final is distinct from newest.value
order by row
"""


def select_new_rows(
    incoming: pa.Table, snapshot: Snapshot, withdrawn_filter: pc.Expression | None, now: int, is_history: bool
) -> pa.Table:
    """Return the rows of `incoming` that `snapshot` lacks, with `available_at` set to `now`.

    `incoming` is in order of arrival, and its column `is_reread` marks inputs that were read before. Stored
    rows that match `withdrawn_filter` count as absent. With `is_history`, only corrections get `now`.
    """
    stored = _read_overlapping_rows(incoming, snapshot, withdrawn_filter)
    if not len(stored) and incoming["batch"][0] == incoming["batch"][-1]:
        available_at = incoming["available_at"]
        if not is_history:
            available_at = pc.fill_null(available_at, convert_to_timestamp(now))
    else:
        with duckdb.connect() as database:
            database.register("incoming", incoming.append_column("row", pa.array(np.arange(len(incoming)))))
            database.register("stored", stored)
            parameters = {"now": now * 1_000_000, "is_history": is_history}
            new_rows = database.sql(_NEW_ROWS_QUERY, params=parameters).to_arrow_table()
        incoming, available_at = incoming.take(new_rows["row"]), new_rows["available_at"]
    return incoming.drop_columns("available_at").append_column("available_at", available_at)


def _read_overlapping_rows(
    incoming: pa.Table, snapshot: Snapshot, withdrawn_filter: pc.Expression | None
) -> pa.Table:
    """Read the stored rows that may share a key with `incoming`, skipping the longest gaps in its times."""
    times = np.sort(pc.unique(incoming["time"]).to_numpy())
    gaps = np.diff(times)
    longest_gaps = np.argsort(gaps)[1 - MAX_RANGE_COUNT :]
    split_indices = np.sort(longest_gaps[gaps[longest_gaps] > MAX_GAP_WITHIN_RANGE]) + 1
    columns = {name: pc.field(name) for name in OBSERVATIONS.schema.names}
    columns["withdrawn"] = pc.scalar(False) if withdrawn_filter is None else withdrawn_filter
    tables = []
    for range_times in np.split(times.astype("datetime64[s]").astype(np.int64), split_indices):
        start, end = int(range_times[0]), int(range_times[-1]) + 1
        rows = incoming.filter(
            (pc.field("time") >= convert_to_timestamp(start))
            & (pc.field("time") <= convert_to_timestamp(end))
        )
        series, variables = (set(pc.unique(rows[name]).to_pylist()) for name in ("series", "variable"))
        tables.append(snapshot.read_rows(time=(start, end), series=series, variable=variables))
    return ds.dataset(pa.concat_tables(tables)).to_table(columns)
