"""The tables of a store. A new column is nullable, and needs a new `migrations.STORE_FORMAT`."""

from dataclasses import dataclass

import pyarrow as pa

TEXT, COUNT, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class TableDefinition:
    """One Delta table. Its files are sorted by `key`, and record the bounds of those columns."""

    name: str
    schema: pa.Schema
    key: tuple[str, ...]
    group_rows: int = 8192  # rows in a Parquet row group, which is the least that a read can fetch


def _build_schema(**types: pa.DataType) -> pa.Schema:
    return pa.schema(types.items())


OBSERVATIONS = TableDefinition(
    "observations",
    _build_schema(
        series=TEXT, variable=TEXT, time=TIME, value=NUMBER, available_at=TIME, input=TEXT, batch=COUNT
    ),
    key=("series", "variable", "time", "batch"),
    group_rows=32_768,
)
INPUTS = TableDefinition(
    "inputs",
    _build_schema(
        source=TEXT,
        input=TEXT,
        batch=COUNT,
        at=TIME,
        outcome=TEXT,
        stamp=TEXT,
        digest=TEXT,
        cursor=TEXT,
        retry_at=TIME,
        loaded=FLAG,
        rows=COUNT,
        added=COUNT,
        skipped=COUNT,
        first_time=TIME,
        last_time=TIME,
        variables=pa.list_(TEXT),
        message=TEXT,
    ),
    key=("batch",),
)
WITHDRAWALS = TableDefinition(
    "withdrawals",
    _build_schema(
        id=COUNT,
        at=TIME,
        undone=FLAG,
        batch=COUNT,
        input=TEXT,
        series=TEXT,
        variable=TEXT,
        start=TIME,
        end=TIME,
        reason=TEXT,
        number=COUNT,  # how many records precede this one; null in older stores
    ),
    key=("id",),
)
JOBS = TableDefinition(
    "jobs",
    _build_schema(
        job=TEXT,
        revision=COUNT,
        generation=COUNT,  # rises when a change calls for fresh models
        first_origin=TIME,  # of this generation
        given=TEXT,  # JSON: the settings as written
        settled=TEXT,  # JSON: with the target, step and defaults filled in
    ),
    key=("job", "revision"),
)
CUTOFFS = TableDefinition(
    "cutoffs",
    _build_schema(job=TEXT, origin=TIME, attempt=COUNT, cutoff=TIME, batch=COUNT),
    key=("job", "origin", "attempt"),
)
WEIGHTS = TableDefinition(
    "weights",
    _build_schema(job=TEXT, origin=TIME, series=TEXT, id=TEXT, data=pa.binary()),
    key=("job", "origin", "series", "id"),
    group_rows=16,
)
MODELS = TableDefinition(
    "models",
    _build_schema(
        job=TEXT,
        series=TEXT,  # empty for what a job's series have in common
        id=TEXT,
        generation=COUNT,
        origin=TIME,  # the first that it may serve
        trained=TIME,  # the origin at which it saw the data; earlier, if its search was late
        start=TEXT,
        parent=TEXT,
        promoted=FLAG,
        reason=TEXT,
        evidence=TEXT,  # JSON
        facts=TEXT,  # JSON, for cold starts
        # These are null in older stores. The last three identify the observations that it was trained on.
        cause=TEXT,  # of a search
        cutoff=TIME,
        batch=COUNT,  # the last that had been ingested
        withdrawals=COUNT,  # how many had been made or undone
    ),
    key=("job", "generation", "series", "origin", "id"),
)
HOLDS = TableDefinition(
    "holds",
    _build_schema(
        job=TEXT, series=TEXT, number=COUNT, generation=COUNT, origin=TIME, model=TEXT, held=FLAG, at=TIME
    ),
    key=("job", "series", "number"),
)
FORECASTS = TableDefinition(
    "forecasts",
    _build_schema(
        job=TEXT,
        origin=TIME,
        series=TEXT,
        generation=COUNT,
        end=TIME,  # of the delivery window
        times=pa.list_(TIME),
        point=pa.list_(NUMBER),
        levels=pa.list_(NUMBER),
        quantiles=pa.list_(pa.list_(NUMBER)),  # by time, then by level
        naive=pa.list_(NUMBER),
        cutoff=TIME,
        late=FLAG,
        model=TEXT,
        fallback=TEXT,
        fallback_kind=TEXT,
        last_observation=TIME,  # the end of the last reading of the target that was known
        stale=COUNT,
        suspect=COUNT,
        repaired=COUNT,
        drift=NUMBER,
        optimized_at=TIME,  # the origin of the cold start that the model descends from
        fitness=NUMBER,
        search_due=FLAG,  # and it was left for a later step to do
        recent_suspect=COUNT,  # of all variables; null in older stores
        suspect_note=TEXT,
    ),
    key=("job", "origin", "series"),
    group_rows=512,
)
SCORES = TableDefinition(
    "scores",
    _build_schema(
        job=TEXT,
        origin=TIME,
        series=TEXT,
        band=TEXT,  # steps of the delivery window, as in 7-12
        revision=COUNT,  # a higher one restates the band
        at=TIME,
        batch=COUNT,  # the last that had been ingested
        **dict.fromkeys(("points", "zeros", "banded", "covered"), COUNT),
        **dict.fromkeys(("absolute", "squared", "signed", "ape", "sape", "pinball", "naive"), NUMBER),
    ),
    key=("job", "origin", "series", "band", "revision"),
)
DELIVERIES = TableDefinition(
    "deliveries",
    _build_schema(delivery=TEXT, job=TEXT, origin=TIME, rows=COUNT, at=TIME, error=TEXT),
    key=("job", "origin"),
)
RUNS = TableDefinition(
    "runs",
    _build_schema(
        job=TEXT,  # empty for ingest and maintain
        step=TEXT,
        at=TIME,  # the tick's clock
        finished=TIME,  # the wall clock
        seconds=NUMBER,
        outcome=TEXT,
        message=TEXT,
        counts=pa.map_(TEXT, COUNT),
        origin=TIME,  # null while series wait for their inputs
        batch=COUNT,  # the last that had been ingested
        withdrawals=COUNT,  # how many had been made or undone
    ),
    key=("job", "step", "finished"),
)

TABLES = (
    OBSERVATIONS,
    INPUTS,
    WITHDRAWALS,
    JOBS,
    CUTOFFS,
    WEIGHTS,
    MODELS,
    HOLDS,
    FORECASTS,
    SCORES,
    DELIVERIES,
    RUNS,
)
"""In the order of writing. A row refers only to earlier tables, so a crash between two is harmless."""
