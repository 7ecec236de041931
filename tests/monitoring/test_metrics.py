import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.monitored import (
    SPECIAL_CHARACTER_NAME,
    ZONE,
    create_client,
    init_project,
    parse_samples,
    query_csv,
    read_metrics,
    replay_origins,
    run_cli,
    run_tick,
    simulate_load_panel,
)

from swarmcast.cli.main import swarmcast
from swarmcast.errors import ModelError
from swarmcast.lifecycle import tick as lifecycle_tick
from swarmcast.models.baselines import SeasonalNaiveForecaster


def parse_local_time(text):
    return pd.Timestamp(text, tz=ZONE)


@pytest.fixture(scope="module")
def get_metric(replayed_project):
    return read_metrics(replayed_project)


@pytest.fixture(scope="module")
def scored_rows(replayed_project, observations):
    """The published points whose actuals were available at the last tick."""
    rows = query_csv(replayed_project, "select * from forecasts")
    rows = rows.assign(**{name: pd.to_datetime(rows[name], utc=True) for name in ("origin", "time")})
    rows["series"] = rows["series"].str.removeprefix("'")
    rows = rows.merge(observations.assign(time=observations["time"].dt.tz_convert("UTC")))
    return rows[rows["time"] < parse_local_time("2024-04-06")].assign(
        error=lambda rows: rows["forecast"] - rows["load"]
    )


@pytest.mark.parametrize(
    ("window", "window_start"), [("1d", "2024-04-05"), ("7d", "2024-03-30"), ("28d", "2024-03-09")]
)
@pytest.mark.parametrize("series", ["north", SPECIAL_CHARACTER_NAME])
def test_metrics_match_scores_of_published_forecasts(get_metric, scored_rows, series, window, window_start):
    rows = scored_rows[
        (scored_rows["series"] == series) & (scored_rows["origin"] >= parse_local_time(window_start))
    ]
    residuals = {level: rows["load"] - rows[f"q{10 * level}"] for level in range(1, 10)}
    expected = {
        "scored_points": len(rows),
        "mae": rows["error"].abs().mean(),
        "rmse": np.sqrt((rows["error"] ** 2).mean()),
        "bias": rows["error"].mean(),
        "mape": 100 * (rows["error"] / rows["load"]).abs().mean(),
        "smape": 200 * (rows["error"].abs() / (rows["load"] + rows["forecast"])).mean(),
        "coverage_ratio": rows["load"].between(rows["q10"], rows["q90"]).mean(),
        "pinball_loss": np.mean(
            [
                np.maximum(decile / 10 * residual, (decile / 10 - 1) * residual)
                for decile, residual in residuals.items()
            ]
        ),
    }
    for name, value in expected.items():
        assert get_metric(name, series=series, window=window, lead="all") == [pytest.approx(value)], name


def test_metrics_report_lead_ranges_and_job_totals(get_metric, scored_rows, observations):
    day = scored_rows[scored_rows["origin"] == parse_local_time("2024-04-05")]
    north = day[day["series"] == "north"]
    week_before = observations.set_index(["series", "time"]).loc["north", "load"]["2024-03-29":"2024-03-29"]
    relative_mae = (
        north["error"].abs().sum() / np.abs(north["load"].to_numpy() - week_before.to_numpy()).sum()
    )
    assert get_metric("relative_mae", series="north", window="1d", lead="all") == [
        pytest.approx(relative_mae, 1e-4)
    ]
    morning_mae = north["error"].iloc[6:12].abs().mean()
    assert get_metric("mae", series="north", window="1d", lead="7-12") == [pytest.approx(morning_mae)]
    assert get_metric("job_mae", window="1d", lead="all") == [pytest.approx(day["error"].abs().mean())]


def test_metrics_omit_mape_while_actual_is_zero(get_metric):
    assert get_metric("mape", series="south", window="7d", lead="all") == []
    assert get_metric("mape", series="south", window="1d", lead="all")[0] > 0
    assert get_metric("mae", series="south", window="7d", lead="all")[0] > 0


def test_metrics_report_series_health(get_metric):
    assert get_metric("next_forecast_due_timestamp_seconds") == [parse_local_time("2024-04-07").timestamp()]
    assert get_metric("last_observation_timestamp_seconds", series="north") == [
        parse_local_time("2024-04-06").timestamp()
    ]
    assert get_metric("model_age_seconds", series="north") == [pytest.approx(10 * 86400 - 3600, abs=60)]
    assert get_metric("repaired_values", series="south")[0] >= 5
    assert get_metric("repaired_values", series="north") == [0]
    assert get_metric("challengers_total", outcome="promoted") == [3]
    assert get_metric("swarm_fitness", series="north")[0] > 0
    assert time.time() - 3600 < get_metric("last_success_timestamp_seconds", step="publish")[0] <= time.time()


@pytest.mark.needs("promtool")
def test_metrics_pass_promtool_check(replayed_project):
    text = run_cli("metrics", "--project", replayed_project)
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_metrics_rank_stopped_series_worst_and_keep_counters_after_retirement(tmp_path):
    frame = simulate_load_panel(["alive", "stops"], days=70, start="2024-01-01")
    project = init_project(
        tmp_path, frame[(frame["series"] == "alive") | (frame["time"] < parse_local_time("2024-01-30"))]
    )
    replay_origins(project, "2024-01-29", "2024-02-02")
    get_worst = read_metrics(project, "--most-series", 1)
    assert get_worst("input_stale") == get_worst("input_stale", series="stops") == [1]
    assert get_worst("fallback_active", series="stops", reason="stale") == [1]
    assert get_worst("series", status="stale") == get_worst("series", status="ok") == [1]
    assert get_worst("job_scored_points", window="7d", lead="all") == [24 * 4]
    assert get_worst("fallbacks_total", reason="stale") == [2]

    replay_origins(project, "2024-02-02", "2024-03-05")
    get_later = read_metrics(project)
    assert get_later("input_stale") == get_later("input_stale", series="alive") == [0]
    assert ">retired<" in create_client(project).get("/series?series=stops").text
    assert get_later("fallbacks_total", reason="stale") == [30]
    assert get_later("next_forecast_due_timestamp_seconds") == [parse_local_time("2024-03-05").timestamp()]


def test_metrics_report_failed_search_until_one_succeeds(tmp_path, monkeypatch):
    def raise_model_error(*_):
        raise ModelError("every fitness is NaN")

    project = init_project(tmp_path, simulate_load_panel(["one"], days=30), "--optimize-every", "2d")
    run_tick(project, "2024-03-01")
    with monkeypatch.context() as patch:
        patch.setattr(SeasonalNaiveForecaster, "optimize", raise_model_error)
        run_tick(project, "2024-03-03")
    run_tick(project, "2024-03-04")
    assert read_metrics(project)("step_failing", step="optimize") == [1]
    assert "every fitness is NaN" in create_client(project).get("/").text
    run_tick(project, "2024-03-05")
    get_recovered = read_metrics(project)
    assert get_recovered("step_failing", step="optimize") == [0]
    assert get_recovered("challengers_total", outcome="failed") == [1]


def test_metrics_report_job_due_while_series_has_no_forecast(tmp_path, monkeypatch):
    project, forecast = (
        init_project(tmp_path, simulate_load_panel(["fine", "fails"], days=30)),
        lifecycle_tick.build_model_forecast,
    )
    run_tick(project, "2024-03-01")
    monkeypatch.setattr(
        lifecycle_tick,
        "build_model_forecast",
        lambda job, view, *rest: 1 / 0 if view.series == "fails" else forecast(job, view, *rest),
    )
    run_tick(project, "2024-03-02")
    get_overdue = read_metrics(project)
    assert get_overdue("series", status="missed") == get_overdue("step_failing", step="publish") == [1]
    assert get_overdue("next_forecast_due_timestamp_seconds") == [parse_local_time("2024-03-02").timestamp()]
    latest = create_client(project).get("/api/v1/forecasts").json()["rows"]
    assert {row["series"]: row["origin"][:10] for row in latest} == {
        "fails": "2024-03-01",
        "fine": "2024-03-02",
    }


def test_metrics_report_schedule_of_each_job_after_compaction(tmp_path):
    project = init_project(tmp_path, simulate_load_panel(["one"], days=20))
    with (project / "swarmcast.toml").open("a") as config:
        config.write(f'[jobs.hourly]\nevery = "1h"\nwait = "5min"\nmodel = "naive"\ntimezone = "{ZONE}"\n')
    replay_origins(project, "2024-02-25", "2024-02-26T03:30")
    run_cli("maintain", "--project", project)
    get_values, client = read_metrics(project), create_client(project)
    for job, due in {"load": "2024-02-27", "hourly": "2024-02-26 04:05"}.items():
        assert get_values("next_forecast_due_timestamp_seconds", forecast_job=job) == [
            parse_local_time(due).timestamp()
        ]
        assert client.get("/").text.count(f"series?job={job}&amp;series=one") == 1
        assert "Error by lead time" in client.get(f"/series?job={job}&series=one").text
    assert "give a job" in client.get("/api/v1/forecasts").json()["detail"]


@pytest.fixture
def small_project(tmp_path):
    project = init_project(tmp_path, simulate_load_panel(["one"], days=20))
    replay_origins(project, "2024-02-25", "2024-02-28")
    return project


def test_server_reports_new_rejected_file_and_forecast(small_project):
    client = create_client(small_project)
    assert parse_samples(client.get("/metrics").text)("rejected_files_total") == [0]
    (small_project / "incoming" / "notes.csv").write_text("these are\nno readings\n")
    run_tick(small_project, "2024-02-28")
    get_values = parse_samples(client.get("/metrics").text)
    assert get_values("rejected_files_total") == [1]
    assert get_values("next_forecast_due_timestamp_seconds") == [parse_local_time("2024-02-29").timestamp()]
    assert "notes.csv" in client.get("/").text


def test_metrics_report_unpublished_job_due_from_config_mtime(tmp_path):
    project = init_project(tmp_path, simulate_load_panel(["one"], days=2), "--wait", "1h")
    config_mtime = int((project / "swarmcast.toml").stat().st_mtime)
    assert read_metrics(project)("next_forecast_due_timestamp_seconds", forecast_job="load") == [
        config_mtime + 3600
    ]


def test_metrics_omit_removed_job(small_project):
    client, config = create_client(small_project), small_project / "swarmcast.toml"
    assert "swarmcast_next_forecast_due" in client.get("/metrics").text
    config.write_text(config.read_text().replace("[jobs.load]", "[jobs.other]"))
    assert 'forecast_job="load"' not in client.get("/metrics").text


def _truncate_scores(store):
    for file in store.glob("scores/*.parquet"):
        file.write_bytes(b"")


@pytest.mark.parametrize("corrupt_store", [shutil.rmtree, _truncate_scores])
def test_metrics_fail_on_unreadable_store(small_project, corrupt_store):
    client = create_client(small_project)
    assert "swarmcast_mae{" in client.get("/metrics").text
    corrupt_store(small_project / "store")
    assert [client.get(path).status_code for path in ("/metrics", "/health", "/")] == [503, 503, 503]
    result = CliRunner().invoke(swarmcast, ["metrics", "--project", str(small_project)])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "store" in result.stderr
