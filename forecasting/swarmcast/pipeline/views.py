"""Read-only SQL over a project's store, through an in-memory DuckDB."""

import json
import re
from datetime import datetime, timezone
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
import pyarrow as pa

from swarmcast.errors import SettingsError
from swarmcast.lifecycle.forecasts import list_quantile_columns
from swarmcast.pipeline.project import Project
from swarmcast.pipeline.repositories.observations import read_visibility_filter
from swarmcast_storage.store import Store
from swarmcast_storage.tables import JOBS, OBSERVATIONS, TABLES
from swarmcast_storage.zones import parse_timezone

LATEST_SCORES_SQL = """
    select * exclude (batch) from stored_scores as original
    anti join (select job, series, origin, band, revision from stored_scores where revision > 0) as restated
        on original.job = restated.job and original.series = restated.series
        and original.origin = restated.origin and original.band = restated.band
        and original.revision < restated.revision
    where points > 0
"""
"""Selects the latest revision of each error sum from a relation named `stored_scores`."""

_VIEWS = {
    "observations": "select * from stored_observations",
    "forecasts": """
        select job, series, origin, time, forecast, {quantiles} model, fallback, late, cutoff
        from (
            select *, unnest(times) as time, unnest(point) as forecast, unnest(quantiles) as by_level
            from stored_forecasts
        )
    """,
    "health": "select * exclude (times, point, levels, quantiles, naive) from stored_forecasts",
    "scores": f"select *, absolute / points as mae, signed / points as bias from ({LATEST_SCORES_SQL})",
    "models": "select * exclude (batch, withdrawals) from stored_models where series != ''",
    "runs": "select * exclude (batch, withdrawals) from stored_runs",
}


def run_query(project: Project, sql: str) -> pa.Table:
    """Run `sql` over the views and the other tables, in the project's time zone and with no file access."""
    store = project.store
    with TemporaryDirectory() as spill_directory, duckdb.connect() as connection:
        settings = {
            "TimeZone": _get_icu_timezone(project.timezone),
            "enable_progress_bar": False,
            "autoinstall_known_extensions": False,
            "temp_directory": spill_directory,
            # The tables are Arrow datasets, which pyarrow reads. DuckDB itself needs no file.
            "enable_external_access": False,
            "lock_configuration": True,
        }
        for name, value in settings.items():
            connection.execute(f"set {name} = ?", [value])
        for table in reversed(TABLES):
            rows = store.open_snapshot(table).build_dataset()
            if table is OBSERVATIONS and (active_filter := read_visibility_filter(store)) is not None:
                rows = rows.filter(active_filter)
            connection.register(f"stored_{table.name}" if table.name in _VIEWS else table.name, rows)
        quantiles = _build_quantile_columns(store)
        for name, view in _VIEWS.items():
            connection.execute(f"create view {name} as {view.format(quantiles=quantiles)}")
        try:
            result = connection.sql(sql)
            rows = pa.table({}) if result is None else result.to_arrow_table()
        except duckdb.PermissionException as error:
            raise SettingsError(
                f"{error}\nA query cannot access files; redirect the output of --csv."
            ) from None
        except duckdb.Error as error:
            raise SettingsError(f"{error}\nThe views are {', '.join(_VIEWS)}.") from None
    return pa.table(
        [column.cast(_convert_icu_offsets(column.type)) for column in rows.columns], rows.column_names
    )


def query_frame(project: Project, sql: str) -> pd.DataFrame:
    """Run `sql` and return a pandas frame, with times in the project's time zone, or naive if it has none."""
    frame = run_query(project, sql).to_pandas(integer_object_nulls=True)
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.DatetimeTZDtype):
            frame.isetitem(
                index,
                frame.iloc[:, index].dt.tz_convert(project.timezone and parse_timezone(project.timezone)),
            )
    return frame


def _get_icu_timezone(name: str | None) -> str:
    """Return the ICU id of time zone `name`. DuckDB drops the minutes of an offset that starts with UTC."""
    zone = parse_timezone(name)
    return f"GMT{datetime.now(zone):%:z}" if isinstance(zone, timezone) else str(zone)


def _convert_icu_offsets(data_type: pa.DataType) -> pa.DataType:
    """Return `data_type` with each time zone such as GMT+05:30 in the form that Arrow accepts, +05:30."""
    if pa.types.is_timestamp(data_type) and re.fullmatch(r"GMT[+-]\d\d:\d\d", data_type.tz or ""):
        return pa.timestamp(data_type.unit, data_type.tz.removeprefix("GMT"))
    if pa.types.is_list(data_type) or pa.types.is_fixed_size_list(data_type):
        return pa.list_(_convert_icu_offsets(data_type.value_type))
    if pa.types.is_map(data_type):
        return pa.map_(_convert_icu_offsets(data_type.key_type), _convert_icu_offsets(data_type.item_type))
    if pa.types.is_struct(data_type):
        return pa.struct(field.with_type(_convert_icu_offsets(field.type)) for field in data_type)
    return data_type


def _build_quantile_columns(store: Store) -> str:
    """Return a SQL select list with a column for each quantile level of any revision of any job."""
    jobs = [json.loads(row["settled"]) for row in store.read_records(JOBS)]
    levels = sorted({float(level) for job in jobs for level in job["quantiles"]})
    return "".join(
        f"""by_level[list_position(levels, '{level!r}'::double)] as "{name}", """
        for level, name in zip(levels, list_quantile_columns(levels), strict=True)
    )
