import io
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support.monitored import (
    SERIES_NAMES,
    SPECIAL_CHARACTER_NAME,
    TOKEN,
    create_client,
    init_project,
    parse_samples,
    query_csv,
    replay_origins,
    run_tick,
    simulate_load_panel,
)

from swarmcast.cli.main import swarmcast
from swarmcast.errors import SettingsError
from swarmcast.server import api
from swarmcast.server.access import load_token

ROW_TYPES = {
    "jobs": api.JobRow,
    "series": api.SeriesRow,
    "origins": api.OriginRow,
    "forecasts": api.ForecastRow,
}


@pytest.fixture(scope="module")
def client(replayed_project):
    with create_client(replayed_project) as test_client:
        yield test_client


def fetch_rows(client, path, **query):
    response = client.get(f"/api/v1/{path}", params=query)
    assert response.status_code == 200, response.text
    return response.json()["rows"]


def test_list_forecasts_returns_latest_published_values(client, replayed_project):
    stored = query_csv(
        replayed_project, "select * from forecasts where series = 'north' order by origin, time"
    ).tail(24)
    response_rows = pd.DataFrame(fetch_rows(client, "forecasts", series="north"))
    assert response_rows["time"].tolist() == [f"2024-04-06T{hour:02}:00:00+02:00" for hour in range(24)]
    for name in ("forecast", "q10", "q90"):
        assert response_rows[name].tolist() == pytest.approx(stored[name].tolist(), 1e-12)


@pytest.mark.parametrize("origin", ["2024-03-31", "2024-03-30T23:00Z", "2024-03-31T00:00:00+01:00"])
def test_list_forecasts_accepts_each_origin_format(client, origin):
    response_rows = client.get(f"/api/v1/forecasts?series=north&origin={origin}").json()["rows"]
    assert len(response_rows) == 23
    assert [row["time"][11:] for row in response_rows[1:3]] == ["01:00:00+01:00", "03:00:00+02:00"]


@pytest.mark.parametrize("path", ROW_TYPES)
def test_responses_match_openapi_schema(client, path):
    path_schema = client.get("/openapi.json").json()["paths"][f"/api/v1/{path}"]
    assert list(path_schema) == ["get"]
    assert ROW_TYPES[path].__name__ in str(path_schema["get"]["responses"]["200"])
    page = api.Page[ROW_TYPES[path]].model_validate_json(client.get(f"/api/v1/{path}").text, strict=True)
    table = pd.read_csv(io.StringIO(client.get(f"/api/v1/{path}?format=csv").text))
    assert len(table) == len(page.rows) > 0
    assert set(table) == set(page.rows[0].model_dump())


@settings(max_examples=8)
@given(path=st.sampled_from(["series", "origins", "forecasts"]), limit=st.integers(1, 6))
def test_pagination_returns_each_row_once(client, path, limit):
    joined, url = [], f"/api/v1/{path}?limit={limit}"
    while url:
        response = client.get(url)
        page, url = response.json()["rows"], response.json()["next"]
        assert len({next(iter(row.values())) for row in page}) <= limit
        assert response.links.get("next", {}).get("url") == url
        joined += page
    assert joined == fetch_rows(client, path)


@pytest.mark.parametrize("path", ["series", "forecasts"])
def test_pagination_returns_empty_page_after_last_key(client, path):
    assert fetch_rows(client, path, after="zzz") == []


def test_responses_escape_series_names(client):
    assert [row["series"] for row in fetch_rows(client, "series")] == sorted(SERIES_NAMES)
    assert [row["series"] for row in fetch_rows(client, "series", search="<IMG")] == [SPECIAL_CHARACTER_NAME]
    download = client.get("/api/v1/forecasts", params={"series": SPECIAL_CHARACTER_NAME, "format": "csv"})
    assert set(pd.read_csv(io.StringIO(download.text))["series"]) == {"'" + SPECIAL_CHARACTER_NAME}
    assert download.headers["Content-Disposition"] == 'attachment; filename="forecasts.csv"'


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("/api/v1/forecasts?job=price", 404, "the project has load"),
        ("/api/v1/forecasts?series=x' or '1'='1", 404, "no forecast of a series"),
        ("/api/v1/forecasts?origin=2020-01-01", 404, "/api/v1/origins"),
        ("/api/v1/forecasts?origin=yesterday", 422, "2024-03-01T11:00+01:00"),
        ("/api/v1/series?limit=1001", 422, "1000"),
        ("/series?series=north&origin=2020-01-01", 404, "no forecast from"),
        ("/docs", 404, "Not Found"),
    ],
)
def test_invalid_request_returns_cause(client, url, status, message):
    response = client.get(url)
    assert response.status_code == status
    assert message in response.text


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_api_rejects_write_methods(client, method):
    assert client.request(method, "/api/v1/forecasts").status_code == 405


def test_authorize_request_requires_token_except_for_health(replayed_project):
    client = create_client(replayed_project, TOKEN)
    for path in (
        "/",
        "/series?series=north",
        "/metrics",
        "/openapi.json",
        *(f"/api/v1/{name}" for name in ROW_TYPES),
    ):
        for invalid_header in ("", "Bearer ", f"Bearer {TOKEN}x", "Basic not-base64"):
            assert client.get(path, headers={"Authorization": invalid_header}).status_code == 401
    assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/", auth=("anybody", TOKEN)).status_code == 200
    assert client.get("/health").json() == {"status": "ok"}


def test_authorize_request_requires_loopback_host_without_token(client):
    hosts = {"localhost:8000": 200, "127.0.0.1": 200, "[::1]:8000": 200, "forecasts.example": 403}
    assert {host: client.get("/api/v1/jobs", headers={"Host": host}).status_code for host in hosts} == hosts


@pytest.mark.parametrize("token", ["", "short"])
def test_serve_rejects_public_host_without_token(replayed_project, monkeypatch, token):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it would have listened"))
    arguments = ["serve", "--project", str(replayed_project), "--host", "0.0.0.0"]
    result = CliRunner().invoke(swarmcast, arguments, env={"SWARMCAST_TOKEN": token})
    assert result.exit_code == 1
    assert "SWARMCAST_TOKEN" in result.stderr


def test_load_token_strips_bom_and_rejects_empty_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARMCAST_TOKEN_FILE", str(tmp_path / "token"))
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    assert load_token("0.0.0.0") == TOKEN
    (tmp_path / "token").write_text("\n")
    with pytest.raises(SettingsError, match="needs a token"):
        load_token("127.0.0.1")


def test_responses_omit_offset_without_timezone(tmp_path):
    frame = simulate_load_panel(["one"], days=20, zone=None)
    project = init_project(tmp_path, frame, zone=None)
    replay_origins(project, "2024-02-25", "2024-02-27")
    client = create_client(project)
    assert fetch_rows(client, "forecasts", origin="2024-02-25")[1]["time"] == "2024-02-25T01:00:00"
    assert "2024-02-26 00:00</option>" in client.get("/series?series=one").text


def test_list_forecasts_returns_whole_forecasts_during_ticks(tmp_path):
    project = init_project(tmp_path, simulate_load_panel(days=20))
    run_tick(project, "2024-02-25")
    with create_client(project) as client, ThreadPoolExecutor(50) as readers:
        futures = []
        for day in (26, 27):
            futures += [readers.submit(fetch_rows, client, "forecasts") for _ in range(50)]
            assert run_tick(project, f"2024-02-{day}").exit_code == 0
        assert {len(response.result()) for response in futures} == {3 * 24}
        assert {row["origin"] for row in fetch_rows(client, "forecasts")} == {"2024-02-27T00:00:00+01:00"}


def test_authorize_request_accepts_non_ascii_credentials(replayed_project):
    token = f"{TOKEN}-süß"
    client = create_client(replayed_project, token)
    assert client.get("/api/v1/jobs", auth=("Jürgen", token)).status_code == 200
    assert client.get("/api/v1/jobs", auth=("Jürgen", TOKEN)).status_code == 401


@pytest.mark.parametrize(
    ("prefix", "message"),
    [("shard_sise = 5\n", "shard_sise"), ("[jobs\n", "line 1"), ('store = "stoer"\n', "there is no store")],
)
def test_server_keeps_last_valid_config_and_reports_error(tmp_path, prefix, message):
    project = init_project(tmp_path, simulate_load_panel(["one"], days=20))
    run_tick(project, "2024-02-25")
    client, config_path = create_client(project), project / "swarmcast.toml"
    valid_text, expected_rows = config_path.read_text(), fetch_rows(client, "forecasts")

    def edit_config(text, mtime):
        config_path.write_text(text)
        os.utime(config_path, (mtime, mtime))
        get_values = parse_samples(client.get("/metrics").text)
        return get_values("config_invalid") + get_values("config_reload_failures_total")

    assert edit_config(prefix + valid_text, 1) == [1, 1]
    assert fetch_rows(client, "forecasts") == expected_rows
    assert client.get("/health").status_code == 200
    assert message in client.get("/").text
    assert edit_config(valid_text.replace("[jobs.load]", "[jobs.demand]"), 2) == [0, 1]
    assert "Job &#39;demand&#39; has published nothing" in client.get("/").text
