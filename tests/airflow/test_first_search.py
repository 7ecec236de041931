"""How long a job's first forecast waits for its first search, on a fake clock that only `sleep` advances."""

import time
from types import SimpleNamespace

import pandas as pd
import pytest
from support.simulated import simulate_load

from swarmcast.pipeline import ticks
from swarmcast.pipeline.project import CONFIG_FILE_NAME, Project
from swarmcast.pipeline.repositories import run_stats
from swarmcast.pipeline.steps import FORECAST_STEPS, SEARCH_STEPS
from swarmcast.spans import DAY
from swarmcast_dags import tasks

ORIGIN = int(time.time()) // DAY * DAY


@pytest.fixture
def project(tmp_path):
    simulate_load(21, "1h", start=pd.Timestamp(ORIGIN - 21 * DAY, unit="s")).to_csv(
        tmp_path / "history.csv", index=False
    )
    job = 'target = "load"\nmodel = "seasonal-naive"\ntimezone = "UTC"'
    (tmp_path / CONFIG_FILE_NAME).write_text(f'[jobs.load]\n{job}\n[sources.file]\npath = "history.csv"\n')
    ticks.run_ingest(project := Project.open(tmp_path), ORIGIN)
    return project


@pytest.fixture
def measure_wait(project, monkeypatch):
    def measure(start, on_sleep=lambda: None):
        sleep_durations = []

        def sleep(duration):
            sleep_durations.append(duration)
            on_sleep()

        monkeypatch.setattr(tasks, "POLL_SECONDS", 100)
        monkeypatch.setattr(
            tasks, "time", SimpleNamespace(time=lambda: start + sum(sleep_durations), sleep=sleep)
        )
        tasks.wait_for_first_search(project, "load")
        return sum(sleep_durations)

    return measure


def test_wait_for_first_search_ends_with_search(project, measure_wait):
    assert (
        measure_wait(ORIGIN, lambda: ticks.run_job(project, "load", ORIGIN, SEARCH_STEPS, workers=1)) == 100
    )
    assert measure_wait(ORIGIN + 100) == 0


def test_wait_for_first_search_ends_when_search_fails(project, measure_wait):
    def record_failure():
        run_stats.record_run(
            project.store, "load", ORIGIN, run_stats.create_run_stats(SEARCH_STEPS), failed=SEARCH_STEPS
        )

    assert measure_wait(ORIGIN, record_failure) == 100


def test_wait_for_first_search_ends_at_timeout_or_next_origin(measure_wait):
    assert measure_wait(ORIGIN) == 900
    assert measure_wait(ORIGIN + DAY - 200) == 200


def test_wait_for_first_search_returns_at_once_for_later_forecasts(project, measure_wait):
    ticks.run_job(project, "load", ORIGIN, FORECAST_STEPS, workers=1)
    assert measure_wait(ORIGIN + DAY) == 0
