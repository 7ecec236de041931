"""Pages and reports in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.monitored import (
    SPECIAL_CHARACTER_NAME,
    TOKEN,
    ZONE,
    init_project,
    run_cli,
    run_tick,
    serve_project,
    simulate_load_panel,
)

pytestmark = pytest.mark.needs("chromium")
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def browser():
    launch_arguments = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=launch_arguments)


@pytest.fixture
def page(browser):
    """A tab that fails its test on any console message, dialog or request to another host."""
    credentials = {"username": "", "password": TOKEN}
    with browser.new_context(
        viewport=WIDE, http_credentials=credentials, timezone_id="Asia/Tokyo"
    ) as context:
        tab, unexpected_events, urls = context.new_page(), [], []
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda payload: unexpected_events.append(payload))
        tab.on("request", lambda request: urls.append(request.url))
        yield tab
    assert unexpected_events == []
    assert [url for url in urls if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == []


def get_chart_titles(page):
    """Return the chart titles, asserting at both viewport widths that images load and the page fits."""
    for size in (NARROW, WIDE):
        page.set_viewport_size(size)
        page.wait_for_function(
            "() => [...document.images].every(image => image.complete && image.naturalWidth)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    return page.locator("figcaption").all_inner_texts()


def test_overview_links_to_earlier_forecast_and_download(page, replayed_project):
    with serve_project(replayed_project, TOKEN) as address:
        page.goto(f"http://{address}/")
        assert get_chart_titles(page) == []
        assert set(page.locator("td a").all_inner_texts()) == {"north", "south", SPECIAL_CHARACTER_NAME}

        page.get_by_role("searchbox").fill("SOUTH ")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**/?search=*")
        page.locator("td a").click()
        page.wait_for_url("**/series?*")
        expected = {"Forecast issued Sat 06 Apr 2024, 00:00", "Earlier forecasts", "Error by lead time"}
        expected |= {"Error over time", "Missing observations", "Swarm convergence", "Input relevances"}
        assert expected <= set(get_chart_titles(page))
        page.get_by_text("Gaps, newest first").click()
        assert "2024-04-02 10:00 CEST\t2024-04-02 14:00 CEST\t5" in page.inner_text("main")
        assert "first model" in page.inner_text("main")

        page.get_by_label("Origin").select_option(label="2024-03-31 00:00 CET")
        page.get_by_role("button", name="Show").click()
        page.wait_for_url("**origin=*")
        assert get_chart_titles(page)[0] == "Forecast issued Sun 31 Mar 2024, 00:00"
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert len(download.value.path().read_text().splitlines()) == 1 + 23

        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name="负荷").click()
        page.wait_for_url("**/series?*")
        assert get_chart_titles(page)
        assert page.inner_text("h1") == SPECIAL_CHARACTER_NAME


def test_overview_of_new_project_paginates_worst_series_first(page, tmp_path):
    project, frame = (
        tmp_path / "project",
        simulate_load_panel([f"feeder {number:02}" for number in range(55)], days=9),
    )
    run_cli("init", project, "--target", "load", "--model", "seasonal-naive", "--timezone", ZONE)
    run_cli("report", "--project", project)
    with serve_project(project) as address:
        for url in ((project / "report.html").as_uri(), f"http://{address}/"):
            page.goto(url)
            assert "has published nothing yet" in page.inner_text("main")

        frame.iloc[:-30].to_csv(project / "incoming" / "first.csv", index=False)
        run_tick(project, "2024-02-19")
        page.reload()
        assert page.locator("tbody tr").first.inner_text().startswith("feeder 54\tstale input")
        first = page.locator("td a").all_inner_texts()
        page.get_by_role("link", name="Next").click()
        page.wait_for_url("**page=2")
        assert len(first) == 50
        assert sorted(first + page.locator("td a").all_inner_texts()) == sorted(set(frame["series"]))

        page.goto(f"http://{address}/series?series=feeder 54")
        assert "the last 30 readings of 'load' are missing" in page.inner_text("main")


def test_project_report_opens_offline(page, replayed_project, tmp_path):
    run_cli("report", "--project", replayed_project, "--search", "img", "--out", tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    assert get_chart_titles(page).count("Earlier forecasts") == 1
    assert f"load · {SPECIAL_CHARACTER_NAME}" in page.locator("h2").all_inner_texts()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["forecast"], ["Forecast by naive"] * 2),
        (["backtest", "--start", "2024-02-25"], ["Error by lead time", "Error over time"]),
    ],
)
def test_file_report_opens_offline(page, tmp_path, command, expected):
    simulate_load_panel(["north", SPECIAL_CHARACTER_NAME], days=20).to_csv(tmp_path / "load.csv", index=False)
    flags = ["--model", "naive", "--timezone", ZONE, "--workers", 1, "--report", tmp_path / "report.html"]
    run_cli(*command, tmp_path / "load.csv", *flags)
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    assert get_chart_titles(page)[:2] == expected
    assert SPECIAL_CHARACTER_NAME in page.locator("h2").all_inner_texts()


def test_project_report_handles_monthly_job_without_quantiles(page, tmp_path):
    frame = simulate_load_panel(["one"], days=1200, start="2021-01-01", step="MS")
    project = init_project(tmp_path, frame, "--quantiles", "0.5")
    for month in (1, 2, 3):
        run_tick(project, f"2024-0{month}-01")
    run_cli("report", "--project", project)
    page.goto((project / "report.html").as_uri())
    assert "Error by lead time" in get_chart_titles(page)
    assert "MAE, last 1y" in page.inner_text("main")
