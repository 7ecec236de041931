"""The read-only JSON and CSV API. Pagination is by key, so a tick between two requests shifts no row."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pandas as pd
import pyarrow as pa
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from swarmcast.errors import SettingsError
from swarmcast.monitoring.job_status import JobStatus, SeriesStatus, get_job_status, list_job_statuses
from swarmcast.monitoring.snapshot_cache import SnapshotCache
from swarmcast.timestamps import parse_timestamp
from swarmcast_storage.writing import format_csv, format_iso_times

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 100, 1000
Time = Annotated[str, Field(description="ISO 8601, with the job's offset if it has a zone.")]


class JobRow(BaseModel):
    job: str
    target: str
    timezone: str | None
    step: str
    horizon: str
    every: str
    latest_origin: Time
    next_due: Time


class SeriesRow(BaseModel):
    series: str
    status: SeriesStatus
    origin: Time
    last_observation: Time
    fallback: str | None
    points: int = Field(description="The number of scored points in the window by which series are ranked.")
    mae: float | None
    relative_mae: float | None
    coverage: float | None


class OriginRow(BaseModel):
    origin: Time


class ForecastRow(BaseModel):
    """One interval of a forecast. Each quantile is a further field, such as `q10`."""

    model_config = ConfigDict(extra="allow")
    series: str
    origin: Time
    time: Time
    forecast: float
    model: str | None = Field(description="The model version, or null for a seasonal naive fallback.")
    fallback: str | None = Field(description="Why this is a fallback, if it is.")
    late: bool


class Page[Item](BaseModel):
    rows: list[Item]
    next: str | None = Field(description="The next page, if there is one. It is in the Link header too.")


class Paginator:
    def __init__(
        self,
        request: Request,
        format: Literal["json", "csv"] = "json",
        limit: Annotated[
            int | None,
            Query(
                ge=1,
                le=MAX_PAGE_SIZE,
                description=f"Keys in a page. Default: {DEFAULT_PAGE_SIZE}, or all in CSV.",
            ),
        ] = None,
        after: Annotated[str | None, Query(description="The last key of the previous page.")] = None,
    ) -> None:
        self.url, self.format, self.after = request.url, format, after
        self.limit = limit or (DEFAULT_PAGE_SIZE if format == "json" else None)
        self.has_next_page = False

    def select_keys(self, keys: Sequence[Any], after: Any = None) -> Sequence[Any]:
        """Return the part of the sorted `keys` on this page. `after` is the parsed form of a non-text key."""
        start = 0 if self.after is None else bisect_right(keys, self.after if after is None else after)
        self.has_next_page = self.limit is not None and start + self.limit < len(keys)
        return keys[start:][: self.limit]

    def build_response(self, rows: pd.DataFrame) -> Response:
        """Serialize one page of `rows`, whose first column holds the keys."""
        times = rows.select_dtypes(["datetime", "datetimetz"]).items()
        table = pa.Table.from_pydict(
            {name: pa.array(values, from_pandas=True) for name, values in rows.items()}
            | {name: format_iso_times(values) for name, values in times}
        )
        url = self.url.include_query_params(after=table[0][-1].as_py()) if self.has_next_page else None
        next_url = url and f"{url.path}?{url.query}"
        headers = {"Link": f'<{next_url}>; rel="next"'} if next_url else {}
        if self.format == "json":
            return Response(
                to_json({"rows": table.to_pylist(), "next": next_url}), 200, headers, "application/json"
            )
        headers["Content-Disposition"] = f'attachment; filename="{self.url.path.rpartition("/")[2]}.csv"'
        return Response(format_csv(rows), 200, headers, "text/csv")


def get_cache(request: Request) -> SnapshotCache:
    cache: SnapshotCache = request.app.state.cache
    return cache


def select_job(
    request: Request, job: Annotated[str | None, Query(description="Needed if there are several.")] = None
) -> JobStatus:
    cache = get_cache(request)
    names = list(cache.project.jobs)
    if job is None and len(names) > 1:
        raise HTTPException(422, f"give a job: the project has {', '.join(names)}")
    if (job := names[0] if job is None else job) not in names:
        raise HTTPException(404, f"no job is called '{job}'; the project has {', '.join(names)}")
    if (job_status := get_job_status(cache, job)) is None:
        raise HTTPException(404, f"job '{job}' has published nothing yet")
    return job_status


def parse_origin(job_status: JobStatus, text: str, name: str = "origin") -> int:
    try:  # An offset's + that was not escaped in the URL arrives as a space.
        return parse_timestamp(re.sub(r"(:\d\d) (\d\d:?\d\d)$", r"\1+\2", text), job_status.job.zone, name)
    except SettingsError as error:
        raise HTTPException(422, str(error)) from None


def get_published_origins(job_status: JobStatus, series: str | None) -> list[int]:
    if not (origins := job_status.list_origins(series)):
        raise HTTPException(404, f"job '{job_status.name}' has no forecast of a series called '{series}'")
    return origins


def _describe_responses(row_type: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    return {
        200: {"model": Page[row_type], "content": {"text/csv": {}}},  # type: ignore[valid-type]
        404: {"description": "There is no such job, series or origin."},
        503: {"description": "The store cannot be read."},
    }


router = APIRouter(prefix="/api/v1")
JobDependency = Annotated[JobStatus, Depends(select_job)]
PaginatorDependency = Annotated[Paginator, Depends()]


@router.get("/jobs", name="jobs", responses=_describe_responses(JobRow))
def list_jobs(request: Request, paginator: PaginatorDependency) -> Response:
    """The jobs that have published a forecast, by name."""
    rows = {
        job_status.name: {
            "job": job_status.name,
            **job_status.job.model_dump(mode="json"),
            "latest_origin": job_status.convert_epoch_seconds(job_status.origin).isoformat(),
            "next_due": job_status.convert_epoch_seconds(job_status.next_due).isoformat(),
        }
        for job_status in list_job_statuses(get_cache(request))
    }
    return paginator.build_response(
        pd.DataFrame(map(rows.get, paginator.select_keys(sorted(rows))), columns=JobRow.model_fields)
    )


@router.get("/series", name="series", responses=_describe_responses(SeriesRow))
def list_series(job_status: JobDependency, paginator: PaginatorDependency, search: str = "") -> Response:
    """The state of each series whose name contains `search`, by name. Retired series are left out."""
    matches = job_status.search_series(search)
    rows = matches.loc[paginator.select_keys(sorted(matches.index))].reset_index()[
        list(SeriesRow.model_fields)
    ]
    times = {name: job_status.convert_to_local_time(rows[name]) for name in ("origin", "last_observation")}
    return paginator.build_response(rows.assign(**times))


@router.get("/origins", name="origins", responses=_describe_responses(OriginRow))
def list_origins(
    job_status: JobDependency, paginator: PaginatorDependency, series: str | None = None
) -> Response:
    """The origins of a job's or of one series' forecasts, oldest first."""
    after = None if paginator.after is None else parse_origin(job_status, paginator.after, "after")
    page = paginator.select_keys(get_published_origins(job_status, series), after)
    return paginator.build_response(pd.DataFrame({"origin": job_status.convert_epoch_seconds(page)}))


@router.get("/forecasts", name="forecasts", responses=_describe_responses(ForecastRow))
def list_forecasts(
    job_status: JobDependency,
    paginator: PaginatorDependency,
    series: Annotated[str | None, Query(description="Default: every series.")] = None,
    origin: Annotated[str | None, Query(description="ISO 8601. Default: each series' latest.")] = None,
) -> Response:
    """Published forecasts, by series and time. A page holds whole forecasts: its keys are series."""
    latest_origins = job_status.health["origin"]
    if origin is not None:
        timestamp = parse_origin(job_status, origin)
        series_filter = None if series is None else [series]
        published = job_status.read_forecast_columns(["series"], series_filter, (timestamp, timestamp))
        origins_by_series = pd.Series(timestamp, sorted(published["series"].to_pylist()))
    elif series is None:
        origins_by_series = latest_origins
    else:
        origins_by_series = pd.Series(
            {series: latest_origins.get(series) or get_published_origins(job_status, series)[-1]}
        )
    if origins_by_series.empty:
        raise HTTPException(404, f"nothing was published from {origin}; /api/v1/origins lists the origins")
    return paginator.build_response(
        job_status.read_forecast_rows(origins_by_series.loc[paginator.select_keys(origins_by_series.index)])
    )
