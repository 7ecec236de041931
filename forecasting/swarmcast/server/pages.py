"""The overview of a project and the page of one series, for the web server and for `report`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from urllib.parse import urlencode

import pandas as pd

from swarmcast.monitoring import summaries
from swarmcast.monitoring.job_status import ALL_LEADS, JobStatus, list_job_statuses
from swarmcast.monitoring.snapshot_cache import SnapshotCache
from swarmcast.pipeline.project import Project
from swarmcast.reporting import blocks
from swarmcast.reporting.report import Badge, Block, KeyValueBlock, Link, Report, Section
from swarmcast.server.series_page import build_series_sections
from swarmcast_storage.store import Row
from swarmcast_storage.tables import INPUTS, RUNS
from swarmcast_storage.zones import parse_timezone

ROWS_PER_PAGE = 50
MAX_LISTED_ORIGINS = 60  # on each side of the selected one


def render_overview_page(cache: SnapshotCache, search: str, page: int) -> str:
    jobs = list_job_statuses(cache)
    matches = _rank_matching_series(jobs, search)
    page_count = max(1, -(-len(matches) // ROWS_PER_PAGE))
    page = min(page, page_count)
    rows = matches.iloc[(page - 1) * ROWS_PER_PAGE : page * ROWS_PER_PAGE]
    links = [
        Link(series, "series?" + urlencode({"job": job, "series": series}))
        for job, series in zip(rows["job"], rows["series"], strict=True)
    ]
    series_list = (
        _build_series_list(rows.assign(series=links), len(matches), search, page, page_count) if jobs else []
    )
    return _build_overview(cache, jobs, series_list).render_html("overview.html", search=search)


def render_series_page(job_status: JobStatus, series: str, origins: Sequence[int], origin: int) -> str:
    origin_index = origins.index(origin)
    listed_origins = origins[max(0, origin_index - MAX_LISTED_ORIGINS) : origin_index + MAX_LISTED_ORIGINS][
        ::-1
    ]
    subtitle = f"Job {job_status.name} · {blocks.format_job_description(job_status.job)}"
    page = Report(series, subtitle, build_series_sections(job_status, series, origins[: origin_index + 1]))
    return page.render_html(
        "series.html",
        job=job_status.name,
        origins=job_status.convert_epoch_seconds(listed_origins),
        origin=job_status.convert_epoch_seconds(origin),
    )


def build_project_report(project: Project, search: str = "") -> Report:
    """Build a report of the overview, then the pages of the worst series that match `search`."""
    cache = SnapshotCache(project)
    jobs = {job_status.name: job_status for job_status in list_job_statuses(cache)}
    matches = _rank_matching_series(list(jobs.values()), search)
    series_list = (
        [
            *_build_series_list(matches, len(matches), search),
            *blocks.build_truncation_notes(len(matches), "worst"),
        ]
        if jobs
        else []
    )
    overview = _build_overview(cache, list(jobs.values()), series_list)
    sections = list(overview.sections)
    for name, series in matches[["job", "series"]].head(blocks.MAX_PLOTTED_SERIES).itertuples(index=False):
        for section in build_series_sections(jobs[name], series, jobs[name].list_origins(series)):
            title = " · ".join(filter(None, [name, series, section.title]))
            sections.append(replace(section, title=title))
    return replace(overview, sections=sections)


def _rank_matching_series(jobs: Sequence[JobStatus], search: str) -> pd.DataFrame:
    parts = []
    for job_status in jobs:
        rows = (
            job_status.ranked_series
            if search.strip().casefold() in job_status.name.casefold()
            else job_status.search_series(search)
        )
        parts.append(rows.assign(job=job_status.name, job_status=job_status).reset_index())
    if not parts:
        return pd.DataFrame(columns=["job", "series"])
    return pd.concat(parts).sort_values(["status", "relative_mae"], ascending=[True, False])


def _build_series_list(
    rows: pd.DataFrame, match_count: int, search: str, page: int = 1, page_count: int = 1
) -> list[Block]:
    if not match_count:
        return [f"No series or job has '{search}' in its name."]
    observation_times = [
        job_status.convert_to_local_time(at)
        for job_status, at in zip(rows["job_status"], rows["last_observation"], strict=True)
    ]
    display_rows = rows.assign(
        status=rows["status"].map(blocks.STATUS_BADGES), readings_used_up_to=observation_times
    )
    columns = [
        "series",
        "status",
        "job",
        "relative_mae",
        "mae",
        "bias",
        "coverage",
        "points",
        "readings_used_up_to",
    ]
    windows = " or ".join(dict.fromkeys(job_status.ranking_window for job_status in rows["job_status"]))
    table = blocks.build_table_block(
        display_rows[columns], f"{match_count:,} series, worst first, scored over the last {windows}"
    )
    pager_targets = {"Previous": page - 1, f"Page {page} of {page_count}": 0, "Next": page + 1}
    pager = [
        Link(text, "?" + urlencode({"search": search, "page": target})) if 1 <= target <= page_count else text
        for text, target in pager_targets.items()
    ]
    return [replace(table, footer=pager) if page_count > 1 else table]


def _build_overview(cache: SnapshotCache, jobs: Sequence[JobStatus], series_list: Sequence[Block]) -> Report:
    steps = [
        row
        for row in cache.get_derived_value(RUNS, summaries.summarize_runs).steps
        if row["job"] in ("", *cache.project.jobs)
    ]
    statuses = [status for job_status in jobs for status in job_status.ranked_series["status"]]
    totals = {
        "Series": len(statuses),
        "Need attention": len(statuses) - statuses.count("ok"),
        "Jobs overdue": sum(job_status.next_due < time.time() for job_status in jobs),
        "Steps failing": sum(row["failing"] for row in steps),
    }
    unpublished_jobs = [
        name for name in cache.project.jobs if all(job_status.name != name for job_status in jobs)
    ]
    notes = [
        f"Job '{name}' has published nothing yet. Add data, then run: swarmcast run"
        for name in unpublished_jobs
    ]
    if cache.config_error:
        notes.insert(0, f"The last valid configuration is in use. {cache.config_error}")
    sections = [
        Section("", [KeyValueBlock(totals), *notes, *series_list]),
        Section("Jobs", [blocks.build_table_block(pd.DataFrame(map(_build_job_row, jobs)))] if jobs else []),
        Section("Pipeline", _build_pipeline_tables(cache, steps)),
    ]
    return Report(cache.project.name, "Forecasts and their health", sections)


def _build_job_row(job_status: JobStatus) -> dict[str, object]:
    scores = job_status.compute_scores().reindex([(job_status.ranking_window, ALL_LEADS)]).iloc[0]
    return {
        "job": job_status.name,
        "schedule": Badge("overdue", "bad")
        if job_status.next_due < time.time()
        else Badge("on time", "good"),
        "model": job_status.job.model,
        "series": len(job_status.health),
        **scores[["relative_mae", "coverage"]],
        "latest_forecast": job_status.convert_epoch_seconds(job_status.origin),
        "next_due": job_status.convert_epoch_seconds(job_status.next_due),
    }


def _build_pipeline_tables(cache: SnapshotCache, steps: Sequence[Row]) -> list[Block]:
    project = cache.project

    def localize_time(job: str, seconds: int | None) -> datetime | None:
        zone = parse_timezone(project.jobs[job].timezone if job else project.timezone)
        return None if seconds is None else datetime.fromtimestamp(seconds, zone)

    rows = [
        {
            "step": row["step"],
            "state": Badge("failing", "bad") if row["failing"] else Badge("ok", "good"),
            "job": row["job"] or "all",
            "last_success": localize_time(row["job"], row["succeeded"]),
            "last_run, ms": round(1000 * row["last_seconds"]),
            "runs": row["runs"],
            "failures": row["failures"],
        }
        | ({"error": row["error"]} if row["failing"] else {})
        for row in steps
    ]
    rejected = cache.get_derived_value(INPUTS, summaries.summarize_rejected_inputs).query("rejected")[
        ["source", "input", "message"]
    ]
    tables = {"": pd.DataFrame(rows), "Rejected files, newest first": rejected.head(ROWS_PER_PAGE)}
    return [blocks.build_table_block(frame, title) for title, frame in tables.items() if len(frame)]
