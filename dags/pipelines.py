"""The DAG file that Airflow loads. For a second project, copy it and call build_dags("/its/directory")."""

from swarmcast_dags import build_dags

globals().update(build_dags())
