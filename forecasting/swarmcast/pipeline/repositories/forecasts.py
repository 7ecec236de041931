"""The `forecasts` table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.arrays import Floats, Ints
from swarmcast.lifecycle.state import PublishedForecast
from swarmcast.pipeline.repositories.jobs import Revision
from swarmcast.timeseries.panel import convert_to_seconds
from swarmcast_storage.snapshot import Snapshot, translate_store_errors
from swarmcast_storage.store import Store, build_arrow_table, convert_to_records
from swarmcast_storage.tables import FORECASTS


@dataclass(frozen=True)
class ForecastRecord:
    """A row of `forecasts`. The field names are its columns."""

    job: str
    origin: int
    series: str
    generation: int
    end: int
    times: Ints
    point: Floats
    levels: Sequence[float]
    quantiles: list[Floats]
    naive: Floats
    cutoff: int
    late: bool
    model: str | None
    fallback: str | None
    fallback_kind: str | None
    last_observation: int
    stale: int
    suspect: int
    recent_suspect: int
    suspect_note: str | None
    repaired: int
    drift: float | None
    optimized_at: int | None
    fitness: float | None
    search_due: bool


def insert_forecasts(store: Store, records: Sequence[ForecastRecord]) -> list[ForecastRecord]:
    """Store `records` of one job, and return those whose series and origin were not published already."""
    inserted = store.insert_new_rows(FORECASTS, build_arrow_table(FORECASTS, map(vars, records)))
    keys = {
        (row["series"], row["origin"]) for row in convert_to_records(inserted.select(["series", "origin"]))
    }
    return [record for record in records if (record.series, record.origin) in keys]


def read_published_origins(
    store: Store, job: str, series: Collection[str], start: int
) -> dict[str, set[int]]:
    """Return the origins from `start` on at which each of `series` has a forecast."""
    rows = store.read_rows(
        FORECASTS, None, ["series", "origin"], job=job, series=set(series), origin=(start, None)
    )
    origins: dict[str, set[int]] = {}
    for row in convert_to_records(rows):
        origins.setdefault(row["series"], set()).add(row["origin"])
    return origins


def read_last_published_origins(store: Store, job: str, series: Collection[str]) -> dict[str, int]:
    forecasts = store.read_rows(FORECASTS, None, ["series", "origin"], job=job, series=set(series))
    rows = convert_to_records(forecasts.group_by("series").aggregate([("origin", "max")]))
    return {row["series"]: row["origin_max"] for row in rows}


def read_model_forecasts(
    store: Store, revision: Revision, series: Collection[str], origins: set[int]
) -> dict[str, dict[int, PublishedForecast]]:
    """Return the forecasts at `origins` by series and origin, without seasonal naive's fallbacks."""
    columns = ["series", "origin", "cutoff", "times", "point", "fallback_kind"]
    filters = {"job": revision.name, "generation": revision.generation, "series": set(series)}
    forecasts: dict[str, dict[int, PublishedForecast]] = {}
    for row in convert_to_records(
        store.read_rows(FORECASTS, pc.field("model").is_valid(), columns, origin=origins, **filters)
    ):
        forecasts.setdefault(row["series"], {})[row["origin"]] = PublishedForecast(
            row["cutoff"], np.array(row["times"]), np.array(row["point"]), row["fallback_kind"] is not None
        )
    return forecasts


def read_search_due_origins(store: Store, job: str, start: int, end: int) -> dict[str, int]:
    """Return each series' last origin in [`start`, `end`] whose forecast found a search due."""
    rows = store.read_rows(
        FORECASTS, pc.field("search_due"), ["series", "origin"], job=job, origin=(start, end)
    )
    return {row["series"]: row["origin"] for row in convert_to_records(rows.sort_by("origin"))}


def read_forecasts_to_score(
    store: Store, job: str, series_range: tuple[str, str], origins: tuple[int, int]
) -> pa.Table:
    """Return the forecasts in the closed ranges `series_range` and `origins`, sorted by series."""
    columns = ["series", "origin", "generation", "end", "times", "point", "levels", "quantiles", "naive"]
    rows = store.read_rows(FORECASTS, None, columns, job=job, series=series_range, origin=origins)
    return rows.sort_by("series")


def read_forecast_columns(
    snapshot: Snapshot,
    job: str,
    columns: Sequence[str],
    series: Collection[str] | None = None,
    origins: tuple[int | None, int | None] = (None, None),
) -> pa.Table:
    """Return `columns` of the forecasts of `series`, by default all, in the closed range `origins`."""
    series_filter = {} if series is None else {"series": set(series)}
    return snapshot.read_rows(None, columns, job=job, origin=origins, **series_filter)


def list_forecast_origins(snapshot: Snapshot, job: str, series: str | None = None) -> list[int]:
    """Return the origins of the job's forecasts, or of those of `series`, oldest first."""
    rows = read_forecast_columns(snapshot, job, ["origin"], None if series is None else [series])
    return list(np.unique(convert_to_seconds(rows["origin"])).tolist())


def count_forecasts_by_origin(snapshot: Snapshot, job: str, min_origin: int | None) -> dict[int, int]:
    """Return the number of series published at each origin from `min_origin` on."""
    origins = read_forecast_columns(snapshot, job, ["origin"], origins=(min_origin, None))
    rows = convert_to_records(origins.group_by("origin").aggregate([([], "count_all")]))
    return {row["origin"]: row["count_all"] for row in rows}


def count_forecasts(snapshot: Snapshot, job: str) -> int:
    """Count the forecasts of `job`. The log has each file's row count, so only multi-job files are read."""
    files = snapshot.list_files(job=job)
    if not len(files):
        return 0
    is_single_job = pc.field("min.job") == pc.field("max.job")
    with translate_store_errors("read the forecasts table"):
        scanned_count = snapshot.build_file_dataset(files.filter(~is_single_job)).count_rows(
            pc.field("job") == job
        )
    return int(scanned_count + (pc.sum(files.filter(is_single_job)["num_records"]).as_py() or 0))
