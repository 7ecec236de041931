"""Connections for SQL sources and deliveries. Importing this module requires the extra `sql`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from swarmcast_storage.environment import expand_url
from swarmcast_storage.errors import SettingsError, SwarmcastError
from swarmcast_storage.extras import build_missing_extra_error

try:
    import sqlalchemy as sa
except ImportError:
    raise build_missing_extra_error("SQL", "sql") from None

__all__ = ["open_transaction", "sa"]

CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def open_transaction(
    url: str, directory: Path, timeout: float, *, must_exist: bool = False
) -> Iterator[sa.Connection]:
    """Open a connection that rolls back on exit unless the caller commits.

    A SQLite path is relative to `directory`. A missing file is created, or is an error with `must_exist`.
    """
    database_url = _parse_database_url(url, directory)
    backend = database_url.get_backend_name()
    if must_exist and backend == "sqlite" and not Path(database_url.database or "").is_file():
        raise SettingsError(f"url names the SQLite database {database_url.database}, which does not exist")
    is_psycopg = database_url.get_driver_name().startswith("psycopg")
    timeout_arguments = {"connect_timeout": CONNECT_TIMEOUT_SECONDS} if is_psycopg else {}
    engine = sa.create_engine(
        database_url, poolclass=sa.NullPool, hide_parameters=True, connect_args=timeout_arguments
    )
    try:
        with engine.connect() as connection:
            if backend == "postgresql":
                connection.exec_driver_sql(f"set statement_timeout = {math.ceil(timeout * 1000)}")
            yield connection
    except sa.exc.DBAPIError as error:
        raise SwarmcastError(f"database error: {error.orig}") from None


def _parse_database_url(url: str, directory: Path) -> sa.URL:
    try:
        database_url = sa.make_url(expand_url(url))
    except sa.exc.ArgumentError, ValueError:
        raise SettingsError("url is not a database URL such as postgresql://user@host/name") from None
    if database_url.get_backend_name() == "sqlite" and database_url.database:
        return database_url.set(database=str(directory / database_url.database))
    # The driver would take the rest of the password for a host or database name, and quote it.
    if database_url.password and "@" in f"{database_url.host}{database_url.database}":
        raise SettingsError("the password in url contains @; encode it as %40")
    if database_url.drivername in ("postgres", "postgresql"):
        if not find_spec("psycopg"):  # Airflow installs SQLAlchemy without it
            raise build_missing_extra_error("PostgreSQL", "sql")
        return database_url.set(drivername="postgresql+psycopg")
    return database_url
