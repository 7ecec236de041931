"""Airflow DAGs built from swarmcast.toml: schedules, retries and wiring."""

from importlib.util import find_spec

from swarmcast_storage.extras import build_missing_extra_error

if not find_spec("airflow"):
    raise build_missing_extra_error("building DAGs", "airflow")

from swarmcast_dags.builders import build_dags

__all__ = ["build_dags"]
