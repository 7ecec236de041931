"""HTTP sources, against servers that the tests start on 127.0.0.1."""

import gzip
import logging
import time
from datetime import datetime
from email.utils import formatdate

import pytest
from support.ingestion import (
    DAY,
    HOUR,
    START,
    create_project,
    dump_store_text,
    format_csv,
    get_current_values,
    list_input_outcomes,
    list_row_versions,
)

from swarmcast.pipeline.stages.ingest import ingest_sources
from swarmcast_storage.sources import http_client
from swarmcast_storage.sources.http_client import find_next_link
from swarmcast_storage.sources.json_paths import search_path

T1, T2 = START + DAY, START + 2 * DAY
SECRET = "s3cr/et+k&y="


def build_records(hours):
    return [{"time": f"2024-01-01T{hour:02}:00:00Z", "load": hour} for hour in hours]


def test_ingest_resumes_from_watermark_minus_overlap(tmp_path, start_server):
    def respond(query):
        first, last = ((datetime.fromisoformat(query[key]).timestamp() - START) / HOUR for key in "ab")
        return format_csv({hour: value for hour, value in data.items() if first <= hour < last})

    data, server = {hour: 1 for hour in range(0, 240, 12) if hour != 216}, start_server(respond)
    source = {"url": server.url + "?a={start}&b={end}", "start": "2024-01-01", "days_per_request": 5}
    project = create_project(tmp_path, api=source)
    assert ingest_sources(project, START + 10 * DAY).added == 19
    assert [request.query["b"][:10] for request in server.requests] == [
        "2024-01-06",
        "2024-01-11",
        "2024-01-13",
    ]
    data |= {216: 2, 228: 3, 480: 4}  # a late row, a correction, and new rows after an outage
    server.requests.clear()
    ingest_sources(project, later := START + 21 * DAY)
    assert server.requests[0].query["a"] == "2024-01-08T00:00:00Z"
    assert list_row_versions(project)[19:] == [(216, 2, later), (228, 3, later), (480, 4, later)]
    before = list_input_outcomes(project)
    assert (ingest_sources(project, later + 60).added, list_input_outcomes(project)) == (0, before)


@pytest.mark.parametrize("text", ["Invalid API key", "Error: quota exceeded, try later", "Gateway time-out"])
def test_ingest_reports_error_text_with_status_200_and_retries_range(tmp_path, start_server, text):
    days = {"01": format_csv({0: 1}), "02": text, "03": "time,load\n", "09": format_csv({192: 9})}
    server = start_server(lambda query: days.get(query["day"], ""))
    project = create_project(tmp_path, api={"url": server.url + "?day={start:%d}", "start": "2024-01-01"})
    assert text in ingest_sources(project, START + 9 * DAY).problems[0]
    days["02"] = format_csv({24: 2})
    assert ingest_sources(project, START + 9 * DAY).problems == []
    assert get_current_values(project) == {0: 1, 24: 2, 192: 9}


def test_ingest_formats_url_times_in_source_timezone(tmp_path, start_server):
    server = start_server(lambda query: "")
    url = server.url + "?day={start:%d.%m.%Y %H:%M%z}&unix={start:%s}&utc={start}"
    project = create_project(tmp_path, api={"url": url, "start": "2024-01-01", "timezone": "Europe/Berlin"})
    assert ingest_sources(project, T1).problems == []
    expected = {"day": "01.01.2024 00:00+0100", "unix": str(START - HOUR), "utc": "2023-12-31T23:00:00Z"}
    assert server.requests[0].query == expected


@pytest.mark.parametrize(("time_format", "request_count"), [("%Y%m%d", 5), ("%Y%m", 1)])
def test_ingest_requests_daily_or_monthly_file_once(tmp_path, start_server, time_format, request_count):
    files = {
        "20240101": format_csv({0: 1}),
        "20240103": format_csv({48: 2}),
        "202401": format_csv({0: 1, 48: 2}),
    }
    server = start_server(lambda query: files.get(query["file"], (404, {}, "")))
    project = create_project(
        tmp_path, api={"url": f"{server.url}?file={{start:{time_format}}}", "start": "2024-01-01"}
    )
    assert ingest_sources(project, T2 + HOUR).problems == []
    assert (get_current_values(project), len(server.requests)) == ({0: 1, 48: 2}, request_count)


def get_page_hours(query):
    return range(6)[2 * int(query.get("n", 1)) - 2 :][:2]


def format_next_link(query, template):
    return template % (int(query.get("n") or 1) + 1) if query.get("n") != "3" else None


PAGING_CASES = {
    "page numbers": ({"url": "?n={page}"}, lambda query: build_records(get_page_hours(query))),
    "CSV pages under a title": (
        {"url": "?n={page}"},
        lambda query: "Load in MW\n" + format_csv({hour: hour for hour in get_page_hours(query)}),
    ),
    "pages from 0": (
        {"url": "?n={page}", "first_page": 0},
        lambda query: build_records(get_page_hours({"n": int(query["n"]) + 1})),
    ),
    "no page after the last": (
        {"url": "?n={page}"},
        lambda query: build_records(get_page_hours(query)) or (404, {}, ""),
    ),
    "a last page that repeats": (
        {"url": "?n={page}"},
        lambda query: build_records(get_page_hours({"n": min(query["n"], "3")})),
    ),
    "offsets": (
        {"url": "?o={offset}", "records": "a.b"},
        lambda query: {"a": {"b": build_records(range(6)[int(query["o"]) :][:4])}},
    ),
    "Link headers": (
        {"url": ""},
        lambda query: (
            200,
            {"Link": format_next_link(query, '<?n=%d>; rel="next"') or ""},
            build_records(get_page_hours(query)),
        ),
    ),
    "next URLs": (
        {"url": "", "records": "rows", "next": "links.next"},
        lambda query: {
            "rows": build_records(get_page_hours(query)),
            "links": {"next": format_next_link(query, "/data?n=%d")},
        },
    ),
    "cursors": (
        {"url": "?n={cursor}", "records": "rows", "next": "more"},
        lambda query: {"rows": build_records(get_page_hours(query)), "more": format_next_link(query, "%d")},
    ),
    "columns": (
        {"url": "", "records": "hourly"},
        lambda query: {
            "hourly": {"time": [row["time"] for row in build_records(range(6))], "load": list(range(6))}
        },
    ),
    "status 400 after the last page": (
        {"url": "?n={page}"},
        lambda query: build_records(get_page_hours(query)) or (400, {}, ""),
    ),
    "OData": (
        {"url": ""},
        lambda query: {
            "value": build_records(get_page_hours(query)),
            "@odata.nextLink": format_next_link(query, "?n=%d"),
        },
    ),
    "a gzip file": (
        {"url": ""},
        lambda query: gzip.compress(format_csv({hour: hour for hour in range(6)}).encode()),
    ),
}


@pytest.mark.parametrize("paging_name", PAGING_CASES)
def test_ingest_reads_every_page(tmp_path, start_server, paging_name):
    source, respond = PAGING_CASES[paging_name]
    server = start_server(respond)
    project = create_project(tmp_path, api=source | {"url": server.url + source["url"]})
    assert ingest_sources(project, T1).problems == []
    assert get_current_values(project) == {hour: hour for hour in range(6)}
    assert len(server.requests) <= 4


def test_ingest_reports_error_text_in_place_of_page(tmp_path, start_server):
    pages = {"1": format_csv({200: 2}), "2": "Error 429: too many requests"}
    server = start_server(lambda query: pages.get(query["page"], ""))
    project = create_project(tmp_path, api={"url": server.url + "?page={page}"})
    assert "in place of page 2" in ingest_sources(project, START + 9 * DAY).problems[0]
    assert get_current_values(project) == {}


def test_ingest_keeps_repeated_hour_across_page_break(tmp_path, start_server):
    pages = {"1": [(1, 1), (2, 2)], "2": [(2, 3), (3, 4)]}
    server = start_server(
        lambda query: [{"time": f"2025-10-26 0{h}:00", "load": v} for h, v in pages.get(query["n"], [])]
    )
    project = create_project(tmp_path, api={"url": server.url + "?n={page}", "timezone": "Europe/Berlin"})
    ingest_sources(project, T1)
    assert list(get_current_values(project).values()) == [1, 2, 3, 4]


def test_ingest_waits_for_retry_after(tmp_path, start_server, sleep_durations):
    retry_date = formatdate(time.time() + 9, usegmt=True)
    responses = [
        (503, {}, ""),
        (429, {"Retry-After": "7"}, ""),
        (503, {"Retry-After": retry_date}, ""),
        build_records([0]),
    ]
    assert (
        ingest_sources(
            create_project(tmp_path, api={"url": start_server(lambda query: responses.pop(0)).url}), T1
        ).added
        == 1
    )
    assert sleep_durations[:2] == [0.5, 7 + 1]
    assert 2 < sleep_durations[2] <= 9 + 2


@pytest.mark.parametrize(
    ("response", "request_count", "expected_message"),
    [
        ((500, {}, ""), 4, "answered 500"),
        ((404, {}, ""), 1, "answered 404"),
        ((401, {}, ""), 1, "answered 401"),
        ((200, {"Content-Length": "999"}, format_csv({0: 1})), 4, "no response"),
        ('{"rows": [{"time": ', 1, "not JSON"),
        ({"error": "quota"}, 1, "it has the keys error"),
        ("x" * 2000, 1, "past the limit"),
    ],
)
def test_ingest_reports_server_error_after_bounded_retries(
    tmp_path, start_server, sleep_durations, monkeypatch, response, request_count, expected_message
):
    monkeypatch.setattr(http_client, "MAX_RESPONSE_BYTES", 1000)
    server = start_server(lambda query: response)
    result = ingest_sources(create_project(tmp_path, api={"url": server.url, "records": "rows"}), T1)
    assert (result.added, result.failed, len(server.requests)) == (0, 1, request_count)
    assert expected_message in result.problems[0]


def test_ingest_times_out_without_response(tmp_path, start_server, sleep_durations):
    server = start_server(lambda query: time.sleep(0.3) or "")
    assert (
        "Timeout"
        in ingest_sources(create_project(tmp_path, api={"url": server.url, "timeout": 0.02}), T1).problems[0]
    )


def test_ingest_honors_long_retry_after_across_polls(tmp_path, start_server):
    responses = [(429, {"Retry-After": "600"}, ""), build_records([0])]
    project = create_project(tmp_path, api={"url": start_server(lambda query: responses.pop(0)).url})
    results = [ingest_sources(project, T1 + seconds) for seconds in (0, 599, 600)]
    assert [(result.failed, result.added) for result in results] == [(1, 0), (1, 0), (0, 1)]


def test_ingest_resumes_interrupted_first_load_as_history(tmp_path, start_server):
    responses = [format_csv({0: 1}), (403, {}, ""), format_csv({0: 1}), format_csv({24: 2})]
    url = start_server(lambda query: responses.pop(0)).url + "?a={start}&b={end}"
    source = {"url": url, "start": "2024-01-01", "days_per_request": 1, "days_ahead": 0}
    project = create_project(tmp_path, api=source)
    assert [ingest_sources(project, T2).failed for _ in range(2)] == [1, 0]
    assert list_row_versions(project) == [(0, 1, None), (24, 2, None)]


@pytest.mark.parametrize(
    "respond",
    [
        lambda query: (403, {}, f"bad key {query['key']}"),
        lambda query: {query["key"]: "is unknown"},
        lambda query: (302, {"Location": "?key=" + query["key"].replace("&", "%26").replace("+", "%2B")}, ""),
    ],
)
def test_ingest_sends_secrets_only_to_server(tmp_path, start_server, monkeypatch, caplog, respond):
    monkeypatch.setenv("API_KEY", SECRET)
    caplog.set_level(logging.DEBUG)
    server = start_server(respond)
    source = {"url": server.url + "?key=${API_KEY}", "headers": {"X-Key": "${API_KEY}"}, "records": "rows"}
    project = create_project(tmp_path, api=source)
    result = ingest_sources(project, T1)
    assert (server.requests[0].query["key"], server.requests[0].headers["X-Key"], result.failed) == (
        SECRET,
        SECRET,
        1,
    )
    assert "s3cr" not in caplog.text + str(result) + dump_store_text(project)


@pytest.mark.parametrize("header", ["Location", "Link"])
def test_ingest_withholds_headers_from_other_origin(tmp_path, start_server, header):
    other_server = start_server(lambda query: build_records([1]))
    redirect = (302, {header: other_server.url}, "")
    origin_server = start_server(
        lambda query: (
            redirect if header == "Location" else (200, {header: f"<{other_server.url}>; rel=next"}, [])
        )
    )
    assert (
        ingest_sources(
            create_project(tmp_path, api={"url": origin_server.url, "headers": {"X-Key": "k"}}), T1
        ).added
        == 1
    )
    assert [server.requests[0].headers["X-Key"] for server in (origin_server, other_server)] == ["k", None]


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("", 7),
        ("series.0.data", {"series": [{"data": 7}]}),
        ("series.0", {"series": {"0": 7}}),
        ("@odata.nextLink", {"@odata.nextLink": 7}),
        ("d.odata.nextLink", {"d": {"odata.nextLink": 7}}),
        ('Time Series (60min).a-b"c', {"Time Series (60min)": {'a-b"c': 7}}),
    ],
)
def test_search_path_accepts_any_key(path, document):
    assert search_path(document, path) == 7


@pytest.mark.parametrize(
    "header",
    [
        '<?a=1;b=2,3>; rel="next last"',
        '<?first>; rel=first, <?a=1;b=2,3>; title="x, <y>; rel=prev"; REL=Next',
        '<?other>; title="rel=next"; rel=next-archive,<?a=1;b=2,3>;rel=next',
    ],
)
def test_find_next_link_parses_header(header):
    assert find_next_link(header) == "?a=1;b=2,3"


@pytest.mark.parametrize(
    ("settings", "respond", "expected_message"),
    [
        ({"next": "nxt"}, lambda query: {"links": {"next": "?n=2"}}, "field 'links.next', but next = 'nxt'"),
        ({"next": "folowing"}, lambda query: {"following": "?n=2"}, "field 'following'"),
        ({}, lambda query: {"nextPageToken": "abc"}, "field 'nextPageToken'"),
        ({"next": "next"}, lambda query: {"next": "?n=2"}, "page 2 repeats page 1"),
        ({"next": "next", "url": "?n={cursor}"}, lambda query: {"next": "2"}, "page 2 repeats page 1"),
        ({"next": "next"}, lambda query: (403, {}, "") if query else {"next": "?n=2"}, "page 2: the server"),
        ({"url": "?n={page}"}, lambda query: {"total": 9} if query["n"] == "1" else (400, {}, ""), "page 2"),
        ({"url": "?ignored={page}"}, lambda query: {"total": 9}, "page 2 repeats page 1"),
    ],
)
def test_ingest_keeps_rows_and_reports_unfinished_paging(
    tmp_path, start_server, settings, respond, expected_message
):
    def respond_with_rows(query):
        response = respond(query)
        return response if isinstance(response, tuple) else response | {"rows": build_records([0, 1])}

    url = start_server(respond_with_rows).url + settings.get("url", "")
    result = ingest_sources(create_project(tmp_path, api=settings | {"url": url, "records": "rows"}), T1)
    assert (result.added, result.failed) == (2, 1)
    assert expected_message in result.problems[0]


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize(
    ("bad_time", "lost_hours"), [("2024-01-01T03:00:00Z", {3}), ("9024-01-01T03:00:00Z", set())]
)
def test_ingest_skips_invalid_row_of_response(tmp_path, start_server, is_json, bad_time, lost_hours):
    rows = [*build_records(range(9)), {"time": bad_time, "load": 99}, *build_records(range(9, 12))]
    body = (
        {"data": rows}
        if is_json
        else "time,load\n" + "".join(f"{row['time']},{row['load']}\n" for row in rows)
    )
    project = create_project(tmp_path, api={"url": start_server(lambda query: body).url})
    first, second = ingest_sources(project, T1), ingest_sources(project, T1)
    assert get_current_values(project) == {hour: hour for hour in set(range(12)) - lost_hours}
    assert (first.failed, "skipped" in first.problems[0], second.problems) == (0, True, [])


def test_ingest_backs_off_after_429_across_polls(tmp_path, start_server, sleep_durations):
    responses = [(429, {}, "")] * 5 + [build_records([0])]
    server = start_server(lambda query: responses.pop(0))
    request_counts = []
    for seconds in (0, 599, 600, 1799, 1800):
        result = ingest_sources(create_project(tmp_path, api={"url": server.url}), T1 + seconds)
        request_counts.append(len(server.requests))
    assert (request_counts, result.added) == ([4, 4, 5, 5, 6], 1)


def test_ingest_sends_conditional_request(tmp_path, start_server):
    def respond(query):
        is_cached = server.requests[-1].headers["If-None-Match"] == f'"{hour_count}"'
        return (
            (304, {}, "")
            if is_cached
            else (200, {"ETag": f'"{hour_count}"'}, build_records(range(hour_count)))
        )

    server, results = start_server(respond), []
    for hour_count in (2, 2, 2, 3, 3):  # noqa: B007 (the server reads it)
        results.append(ingest_sources(create_project(tmp_path, api={"url": server.url}), T1))
    assert [(result.added, result.failed) for result in results] == [(2, 0), (0, 0), (0, 0), (1, 0), (0, 0)]
    assert [request.headers["If-None-Match"] for request in server.requests] == [
        None,
        '"2"',
        '"2"',
        '"2"',
        '"3"',
    ]


@pytest.mark.parametrize("status", [200, 400])
def test_ingest_shows_reason_without_literal_tokens(tmp_path, start_server, status):
    body = "area north is unknown to dummy/query, dummy-header and dummy-cookie"
    server = start_server(lambda query: (status, {}, body))
    headers = {"Authorization": "Bearer dummy-header", "Cookie": "theme=dark; id=dummy-cookie"}
    project = create_project(
        tmp_path, api={"url": server.url + "?area=north&apiKey=dummy%2Fquery", "headers": headers}
    )
    [problem] = ingest_sources(project, T1).problems
    assert "area north is unknown to ***, *** and ***" in problem
    assert "dummy" not in dump_store_text(project)
