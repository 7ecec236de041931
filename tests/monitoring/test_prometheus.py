"""The files in dashboards/, on a real Prometheus and Alertmanager. Only addresses and intervals differ."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pandas as pd
import pytest
import yaml
from support.monitored import DASHBOARDS, TOKEN, init_project, run_tick, serve_project, simulate_load_panel
from support.servers import HOST, find_free_port, run_process, wait_until

RULES = yaml.safe_load((DASHBOARDS / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
GRAFANA_DASHBOARDS = [
    json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob("grafana/dashboards/*.json"))
]


def copy_with_short_intervals(name, directory, replacements):
    """Copy the file `name` with `replacements`, converting minutes to seconds and 30 s to 2 s."""
    text = re.sub(
        r"(for: |interval: )(\d+)m\b", r"\1\2s", (DASHBOARDS / name).read_text().replace(" 30s", " 2s")
    )
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    copy_path = directory / name.rpartition("/")[2]
    copy_path.write_text(text)
    return copy_path


@contextmanager
def run_prometheus(project, directory, alertmanager_address=None):
    """Yield a function that runs a query, on a Prometheus that scrapes the project with a token."""
    port = find_free_port()
    (directory / "token").write_text(TOKEN)
    with serve_project(project, TOKEN) as exporter:
        copy_with_short_intervals("prometheus/alerts.yml", directory, {})
        replacements = {"serve:8000": exporter, "/run/secrets/swarmcast_token": directory / "token"}
        replacements['"alertmanager:9093"'] = f'"{alertmanager_address}"' if alertmanager_address else ""
        config = copy_with_short_intervals("prometheus/prometheus.yml", directory, replacements)
        flags = [f"--config.file={config}", f"--storage.tsdb.path={directory / 'tsdb'}"]

        def run_query(expression):
            response = httpx.get(f"http://{HOST}:{port}/api/v1/query", params={"query": expression})
            return response.status_code != 503 and response.raise_for_status().json()["data"]["result"]

        with run_process(["prometheus", *flags, f"--web.listen-address={HOST}:{port}"], port=port):
            wait_until(lambda: run_query("count_over_time(swarmcast_series[5m]) > 1"), "two scrapes")
            yield run_query


@contextmanager
def run_alertmanager(directory):
    """Yield its address, and a function that lists what the sample receiver has printed."""
    port, receiver_port, log = find_free_port(), find_free_port(), directory / "received.jsonl"
    config = copy_with_short_intervals(
        "alertmanager/alertmanager.yml", directory, {"receiver:9099": f"{HOST}:{receiver_port}"}
    )
    flags = [f"--config.file={config}", f"--storage.path={directory}", "--cluster.listen-address="]
    with ExitStack() as stack:
        receiver = [sys.executable, DASHBOARDS / "alertmanager/receiver.py", "--port", receiver_port]
        stack.enter_context(
            run_process(receiver, port=receiver_port, stdout=stack.enter_context(log.open("w")))
        )
        stack.enter_context(
            run_process(["prometheus-alertmanager", *flags, f"--web.listen-address={HOST}:{port}"], port=port)
        )
        yield f"{HOST}:{port}", lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.mark.needs("promtool")
def test_alert_rules_pass_firing_and_non_firing_cases():
    cases_path = DASHBOARDS / "prometheus/alerts.test.yml"
    subprocess.run(["promtool", "test", "rules", cases_path], check=True)
    for rule in RULES:
        assert f'alertname="{rule["alert"]}"' in cases_path.read_text()
        assert f"alertname: {rule['alert']}, exp_alerts: []" in cases_path.read_text()


def test_alert_rules_link_to_runbook_sections():
    for rule in RULES:
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert anchor == rule["alert"].lower()
        assert f"\n## {rule['alert']}\n" in (DASHBOARDS.parent / page).read_text()


@pytest.mark.needs("prometheus")
def test_dashboard_queries_return_data(replayed_project, tmp_path):
    variables = {"$job": "load", "$series": "north", "$window": "7d", "$__range": "7d"}
    expressions = [
        target["expr"]
        for dashboard in GRAFANA_DASHBOARDS
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    variable_queries = [
        variable["query"]
        for dashboard in GRAFANA_DASHBOARDS
        for variable in dashboard["templating"]["list"]
        if variable["type"] == "query"
    ]
    expressions += [
        re.sub(r"label_values\((.*), (\w+)\)", r"count by (\2) (\1)", text) for text in variable_queries
    ]
    # A rule that names a metric or a label wrongly would pass its own tests, and never fire.
    selectors = re.findall(r"swarmcast_\w+(?:\{.*?\})?", " ".join(rule["expr"] for rule in RULES))
    expressions += [selector for selector in selectors if selector != "swarmcast_fallback_active"]
    with run_prometheus(replayed_project, tmp_path) as run_query:
        assert len(run_query('swarmcast_mae{window="7d", lead="all"}')) == 3
        substituted = [re.sub(r"\$\w+", lambda name: variables[name[0]], text) for text in expressions]
        assert [expression for expression in substituted if not run_query(expression)] == []
    assert len(GRAFANA_DASHBOARDS) == 3


@pytest.mark.needs("prometheus", "prometheus-alertmanager")
def test_stale_source_sends_one_notification_and_resolves(tmp_path):
    # Ticks run ahead of the wall clock, so that no forecast is overdue.
    first_origin = pd.Timestamp.now("UTC").ceil("D")
    days = [first_origin + pd.Timedelta(days=count) for count in range(3)]
    frame = simulate_load_panel(
        days=23, start=(first_origin - pd.Timedelta(days=21)).tz_localize(None), zone="UTC"
    )
    project = init_project(tmp_path, frame[frame["time"] < first_origin], zone="UTC")
    run_tick(project, days[0])
    with (
        run_alertmanager(tmp_path) as (address, list_messages),
        run_prometheus(project, tmp_path, address) as run_query,
    ):
        assert not run_query('ALERTS{alertname!="SwarmcastExporterDown"}')

        run_tick(project, days[1])
        inhibited_alerts_url = (
            f"http://{address}/api/v2/alerts?active=false&filter=alertname=SwarmcastFallbackInUse"
        )
        wait_until(lambda: len(httpx.get(inhibited_alerts_url).json()) == 3 and list_messages(), "the alerts")
        (notification,) = (
            message for message in list_messages() if message["alert"] != "SwarmcastExporterDown"
        )
        assert (notification["status"], notification["alert"], notification["count"]) == (
            "firing",
            "SwarmcastInputStale",
            3,
        )
        assert "Series north of job load is missing its latest observations." in notification["summaries"]
        assert notification["runbook"] == "docs/runbook.md#swarmcastinputstale"

        frame[frame["time"] >= first_origin].to_csv(project / "incoming" / "back.csv", index=False)
        run_tick(project, days[2])
        resolved = {"status": "resolved", "alert": "SwarmcastInputStale", "count": 3}.items()
        wait_until(
            lambda: any(resolved <= message.items() for message in list_messages()), "the alert to resolve"
        )
