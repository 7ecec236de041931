# One image for Airflow, its workers and `swarmcast serve`. Build from the repository's root:
#   docker build --file docker/Dockerfile --tag swarmcast .
# Any Debian or Ubuntu base with Python 3.14 will do. uv.lock pins every Python package.
ARG BASE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/swarmcast UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY scripts/install-uv pyproject.toml uv.lock ./
RUN ./install-uv /opt/uv && /opt/uv/bin/uv sync --frozen --no-dev --all-extras --no-install-project
COPY . .
RUN /opt/uv/bin/uv sync --frozen --no-dev --all-extras --no-editable

FROM ${BASE}
COPY --from=build /opt/swarmcast /opt/swarmcast
COPY dags/pipelines.py /opt/dags/
# Group 0 may write, so that the image also runs under the user id that owns a mounted project.
RUN useradd --uid 50000 --gid 0 --home-dir /airflow swarmcast \
    && install -d -o swarmcast -g 0 -m 775 /airflow /project
ENV PATH=/opt/swarmcast/bin:$PATH USER=swarmcast HOME=/airflow \
    AIRFLOW_HOME=/airflow AIRFLOW__CORE__DAGS_FOLDER=/opt/dags SWARMCAST_PROJECT=/project
USER 50000:0
WORKDIR /project
CMD ["swarmcast", "--help"]
