"""HTTP sources whose rows arrive late, or whose ranges fail."""

from datetime import UTC, datetime

import numpy as np
import pytest
from support.ingestion import DAY, HOUR, START, count_values, create_project, store_released_cursor

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.sources.http_coverage import DayCoverage

DAILY_URL, RANGE_URL = "?start={start:%s}", "?start={start:%s}&end={end:%s}"


class MeterApi:
    """Serves one value a day for each series, on the days in `days_by_series`."""

    def __init__(self, directory, start_server, url_template, **days_by_series):
        self.days_by_series, self.error_responses = days_by_series, {}
        self.server = start_server(self.respond)
        source = {"url": self.server.url + url_template, "start": "2024-01-01", "series": "meter"}
        self.project = create_project(directory, api=source | {"days_ahead": 0})

    def respond(self, query):
        start = (int(query["start"]) - START) // DAY
        end = (int(query["end"]) - START) / DAY if "end" in query else start + 1
        rows = [
            f"{datetime.fromtimestamp(START + day * DAY, UTC).isoformat()},{series},{day}\n"
            for series, days in self.days_by_series.items()
            for day in days
            if start <= day < end
        ]
        return self.error_responses.get(start, "time,meter,load\n" + "".join(rows))

    def poll_at(self, day, seconds=0):
        self.server.requests.clear()
        return ingest_sources(self.project, START + day * DAY + HOUR + seconds)

    def count_rows(self):
        return {series: count for (series, _), count in count_values(self.project).items()}


@pytest.mark.parametrize("url_template", [DAILY_URL, RANGE_URL])
@pytest.mark.parametrize(
    ("initial_days", "final_days"),
    [
        pytest.param(range(5), range(21), id="resumes after outage"),
        pytest.param(range(3), range(4), id="lags by more than overlap"),
        pytest.param([*range(5), *range(8, 20)], range(21), id="fills gap"),
        pytest.param((), range(21), id="arrives with history"),
        pytest.param((), [*range(9), *range(11, 21)], id="arrives with gap in history"),
    ],
)
def test_ingest_reads_late_series(tmp_path, start_server, url_template, initial_days, final_days):
    api = MeterApi(tmp_path, start_server, url_template, steady=range(20), late=initial_days)
    api.poll_at(19)
    api.days_by_series = {"steady": range(21), "late": final_days}
    assert api.poll_at(20).problems == []
    assert api.count_rows() == {"steady": 21, "late": len(final_days)}


@pytest.mark.parametrize("status", [200, 400, 403, 404, 500])
@pytest.mark.parametrize("bad_days", [[3], range(1, 9)])
def test_ingest_skips_and_retries_failed_days(tmp_path, start_server, sleep_durations, status, bad_days):
    api = MeterApi(tmp_path, start_server, DAILY_URL, a=range(14))
    api.error_responses = dict.fromkeys(bad_days, (status, {}, ""))
    assert api.poll_at(13).failed == (status not in (200, 404))
    assert api.count_rows() == {"a": 14 - len(bad_days)}
    api.error_responses = {}
    assert api.poll_at(14).problems == []
    assert api.count_rows() == {"a": 14}


@pytest.mark.parametrize(("status", "request_count"), [(401, 1), (403, 7), (503, 8)])
def test_ingest_stops_early_when_every_range_fails(
    tmp_path, start_server, sleep_durations, status, request_count
):
    api = MeterApi(tmp_path, start_server, DAILY_URL)
    api.error_responses = dict.fromkeys(range(101), (status, {}, ""))
    assert (api.poll_at(100).failed, len(api.server.requests)) == (1, request_count)


def test_idle_poll_requests_only_overlap(tmp_path, start_server):
    api = MeterApi(tmp_path, start_server, DAILY_URL, steady=range(20), retired=range(5))
    request_counts = []
    for seconds in (0, 300, 600, 900):
        api.poll_at(19, seconds)
        request_counts.append(len(api.server.requests))
    assert request_counts == [20, 3 + 7, 3, 3]  # one retry of the week after the retired series ends


def test_ingest_resumes_from_released_cursor(tmp_path, start_server):
    api = MeterApi(tmp_path, start_server, RANGE_URL, steady=range(40), late=range(5))
    api.poll_at(39)
    store_released_cursor(api.project, "api", "2024-02-09T00:00:00+00:00")
    api.days_by_series = {"steady": range(41), "late": range(9)}
    assert (api.poll_at(40).added, api.count_rows()) == (5, {"steady": 41, "late": 9})


def test_encode_runs_is_short_for_many_series():
    coverage = DayCoverage([], today=3650, max_request_days=30)
    coverage.record_counts(range(3651), np.full(3651, 10_000 * 24))
    assert coverage.encode_runs() == [(3651, 240_000, 0, 0, 0)]


def test_ingest_requests_late_monthly_file_once(tmp_path, start_server):
    files = {"02": "time,load\n2024-02-20T00:00Z,2\n"}
    server = start_server(lambda query: files.get(query["month"], (404, {}, "")))
    project = create_project(tmp_path, api={"url": server.url + "?month={start:%m}", "start": "2024-01-01"})
    ingest_sources(project, START + 51 * DAY)
    files["01"] = "time,load\n" + "".join(f"2024-01-{day:02}T00:00Z,1\n" for day in range(1, 32))
    server.requests.clear()
    assert ingest_sources(project, START + 52 * DAY).added == 31
    assert [request.query["month"] for request in server.requests].count("01") == 1
