"""The web application behind `serve`: pages, metrics, the API and a health check. It is read-only."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from swarmcast.errors import SwarmcastError
from swarmcast.monitoring.config_metrics import ConfigCollector
from swarmcast.monitoring.job_status import list_job_statuses
from swarmcast.monitoring.metrics import ProjectCollector
from swarmcast.monitoring.snapshot_cache import SnapshotCache
from swarmcast.pipeline.project import Project
from swarmcast.reporting.report import Report
from swarmcast.server import api, pages
from swarmcast.server.access import authorize_request

_pages_router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def create_app(project: Project, token: str | None, max_series_count: int) -> FastAPI:
    # FastAPI's own documentation pages load scripts from other hosts, and its OpenAPI schema would be public.
    app = FastAPI(
        title="swarmcast", version=version("swarmcast"), summary="Published forecasts.", openapi_url=None
    )
    app.state.cache, app.state.token, app.state.max_series_count = (
        SnapshotCache(project),
        token,
        max_series_count,
    )
    for router in (_pages_router, api.router):
        app.include_router(router, dependencies=[Depends(authorize_request)])
    app.get("/health", name="health", responses={503: {"description": "The store cannot be read."}})(
        check_health
    )
    app.add_middleware(GZipMiddleware, compresslevel=1)
    for error_type in (SwarmcastError, HTTPException):
        app.add_exception_handler(error_type, _build_error_response)
    return app


def check_health(request: Request) -> Response:
    """Whether the store can be read. It needs no token, so it gives no detail."""
    try:
        for job_status in list_job_statuses(api.get_cache(request)):
            job_status.compute_scores()
    except SwarmcastError:
        return JSONResponse({"status": "failing"}, 503)
    return JSONResponse({"status": "ok"})


@_pages_router.get("/")
def _get_overview_page(request: Request, search: str = "", page: Annotated[int, Query(ge=1)] = 1) -> str:
    return pages.render_overview_page(api.get_cache(request), search, page)


@_pages_router.get("/series")
def _get_series_page(job_status: api.JobDependency, series: str, origin: str | None = None) -> str:
    origins = api.get_published_origins(job_status, series)
    timestamp = origins[-1] if origin is None else api.parse_origin(job_status, origin)
    if timestamp not in origins:
        raise HTTPException(404, f"series '{series}' has no forecast from {origin}")
    return pages.render_series_page(job_status, series, origins, timestamp)


@_pages_router.get("/metrics")
def _get_metrics(request: Request) -> Response:
    cache = api.get_cache(request)
    project_metrics = ProjectCollector(cache, request.app.state.max_series_count).render_text()
    return Response(
        project_metrics + generate_latest(ConfigCollector(cache)), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )


@_pages_router.get("/openapi.json")
def _get_openapi_schema(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


def _build_error_response(request: Request, error: Exception) -> Response:
    """Return an HTML error page to a browser, and JSON to other clients."""
    http_error = error if isinstance(error, HTTPException) else HTTPException(503, str(error))
    if "text/html" not in request.headers.get("Accept", "") or request.url.path.startswith("/api/"):
        return JSONResponse({"detail": http_error.detail}, http_error.status_code, http_error.headers)
    page = Report(HTTPStatus(http_error.status_code).phrase, http_error.detail, [])
    return HTMLResponse(page.render_html("page.html"), http_error.status_code, http_error.headers)
