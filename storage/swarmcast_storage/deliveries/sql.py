"""Deliver to a SQL table whose primary key is the job, origin, series and time. Rows are only inserted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from swarmcast_storage.database import open_transaction, sa
from swarmcast_storage.deliveries.options import SqlDelivery
from swarmcast_storage.deliveries.writer import ForecastWriter

PRIMARY_KEY = ("job", "origin", "series", "time")
INSERT_BATCH_SIZE = 10_000
RELATIVE_TOLERANCE = 1e-6  # a table that the user created may have single-precision columns


@contextmanager
def open_writer(delivery: SqlDelivery, project_directory: Path, job: str) -> Iterator[ForecastWriter]:
    """Yield a writer that inserts the series that the table lacks, in one transaction for each origin."""
    with open_transaction(delivery.url, project_directory, delivery.timeout) as connection:
        if connection.dialect.name == "postgresql":  # elsewhere the primary key rejects the second writer
            connection.execute(sa.select(sa.func.pg_advisory_lock(crc32(delivery.table.encode()))))
        yield partial(_write_forecasts, connection, delivery.table, job)


def _write_forecasts(
    connection: sa.Connection, table_name: str, job: str, origin: int, rows: pd.DataFrame
) -> dict[str, str]:
    table = _ensure_table(connection, table_name, rows)
    if rows["time"].dt.tz:  # without zones, a database would give a repeated daylight saving hour one key
        rows = rows.assign(**{column: rows[column].dt.tz_convert("UTC") for column in ("origin", "time")})
    origin_filter = (table.c.job == job) & (table.c.origin == rows["origin"].iloc[0].to_pydatetime())
    delivered_rows = pd.read_sql(sa.select(table).where(origin_filter), connection)
    # The rows of one series and origin are committed together, so the series stands for all their keys.
    is_delivered = rows["series"].isin(delivered_rows["series"])
    new_rows = rows[~is_delivered]
    for start in range(0, len(new_rows), INSERT_BATCH_SIZE):
        batch = new_rows.iloc[start : start + INSERT_BATCH_SIZE].astype(object)
        connection.execute(table.insert(), batch.where(batch.notna(), None).to_dict("records"))
    connection.commit()
    return _describe_differences(rows[is_delivered], delivered_rows) if is_delivered.any() else {}


def _describe_differences(stored_rows: pd.DataFrame, delivered_rows: pd.DataFrame) -> dict[str, str]:
    """Describe, for each series of `stored_rows`, how its rows in `delivered_rows` differ, if they do."""
    stored, delivered = (
        rows.assign(time=pd.to_datetime(rows["time"], utc=True)).set_index(["series", "time"])
        for rows in (stored_rows, delivered_rows[delivered_rows["series"].isin(stored_rows["series"])])
    )
    stored, delivered = stored.drop(columns=["job", "origin"]).align(delivered, join="outer", axis="index")
    is_different = pd.DataFrame(
        {column: ~_compare_values(stored[column], delivered[column]) for column in stored}, stored.index
    )
    forecast_differences = (stored["forecast"] - delivered["forecast"].astype(float)).abs().fillna(0)
    max_differences = forecast_differences.groupby(level="series").max()
    return {
        series: f"{len(mask)} row(s) differ in {', '.join(mask.columns[mask.any()])}"
        f" (forecast by up to {max_differences[series]:.6g})"
        for series, mask in is_different[is_different.any(axis="columns")].groupby(level="series")
    }


def _compare_values(stored: pd.Series, delivered: pd.Series) -> np.ndarray:
    """Return an elementwise equality mask, in which two nulls are equal."""
    if stored.dtype.kind == "f":
        is_close = np.isclose(stored, delivered.astype(float), RELATIVE_TOLERANCE, atol=0, equal_nan=True)
        return np.asarray(is_close)
    return np.asarray(
        (stored.astype(object) == delivered.astype(object)) | (stored.isna() & delivered.isna())
    )


def _ensure_table(connection: sa.Connection, qualified_name: str, rows: pd.DataFrame) -> sa.Table:
    """Create the table if it is missing, and add the columns of new quantile levels."""
    schema, _, table_name = qualified_name.rpartition(".")
    columns = [sa.Column(name, _select_column_type(name, values)) for name, values in rows.items()]
    table = sa.Table(table_name, sa.MetaData(schema or None), *columns, sa.PrimaryKeyConstraint(*PRIMARY_KEY))
    table.create(connection, checkfirst=True)
    existing_columns = sa.inspect(connection).get_columns(table_name, schema or None)
    existing_names = {column["name"] for column in existing_columns}
    for column in columns:
        if column.name not in existing_names:
            definition = sa.schema.CreateColumn(column).compile(connection)
            quoted_name = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"alter table {quoted_name} add {definition}")
    return table


def _select_column_type(name: str, values: pd.Series) -> sa.types.TypeEngine[Any]:
    if values.dtype.kind == "M":
        return sa.DateTime(timezone=values.dt.tz is not None)
    if name in PRIMARY_KEY:  # MySQL and SQL Server index only text of a bounded length
        return sa.Text().with_variant(sa.String(255), "mysql", "mariadb", "mssql")
    types_by_kind: dict[str, sa.types.TypeEngine[Any]] = {"f": sa.Double(), "b": sa.Boolean()}
    return types_by_kind.get(values.dtype.kind, sa.Text())
