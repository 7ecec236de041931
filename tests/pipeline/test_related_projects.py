"""Related series in live projects."""

import numpy as np
import pandas as pd
from support.coupled import MARKET_OPTIONS, get_day_time, get_day_timestamp, simulate_market
from support.projects import NAIVE_MODEL_FLAGS, SHORT_SEARCH_FLAGS, invoke_cli

import swarmcast
from swarmcast.pipeline import ticks
from swarmcast.pipeline.project import CONFIG_FILE_NAME, Project
from swarmcast.pipeline.repositories.jobs import read_revisions
from swarmcast.pipeline.rollback import release_versions, roll_back_versions
from swarmcast.pipeline.views import query_frame

MARKET = simulate_market(day_count=64)


def create_project(directory, frame, *flags):
    frame.to_csv(directory / "history.csv", index=False)
    flags = ("--series", "series", "--target", "price", "--future", "load,wind", *flags)
    invoke_cli("init", directory / "project", directory / "history.csv", *flags)
    path = directory / "project" / CONFIG_FILE_NAME
    path.write_text(f"shard_size = 1\n{path.read_text()}")
    return Project.open(path.parent)


def edit_config(project, old, new):
    path = project.directory / CONFIG_FILE_NAME
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return Project.open(project.directory)


def run_ticks(project, *day_indices):
    for timestamp in map(get_day_timestamp, day_indices):
        assert not any(outcome.error for outcome in ticks.run_project_tick(project, timestamp, workers=1))


def list_selections(project):
    return [(each.generation, list(each.job.related)) for each in read_revisions(project.store, "price")]


def query_forecasts(project):
    return query_frame(project, "select * from forecasts order by series, origin, time")


def test_live_run_equals_backtest_across_review_and_shards(tmp_path):
    project = create_project(tmp_path, MARKET, *SHORT_SEARCH_FLAGS, "--optimize-every", "2d")
    # The first origin has too short a history, and the second tick catches up across the review on day 52.
    run_ticks(project, 50, 52)
    assert list_selections(project) == [(0, []), (1, ["hub/covariates"])]
    options = {"series": "series", "population": 4, "iterations": 1, "workers": 1, **MARKET_OPTIONS}
    expected = swarmcast.backtest(
        tmp_path / "history.csv", get_day_time(50), get_day_time(53), optimize_every="2d", **options
    )
    np.testing.assert_allclose(query_forecasts(project)["forecast"], expected["forecast"], rtol=1e-6)


def test_review_keeps_selection_while_version_is_pinned(tmp_path):
    flags = (*SHORT_SEARCH_FLAGS, "--optimize-every", "2d", "--only-series", "east")
    project = create_project(tmp_path, MARKET, *flags)
    run_ticks(project, 50)
    roll_back_versions(project, None, None, query_frame(project, "select id from models")["id"][0])
    run_ticks(project, 52)
    assert list_selections(project) == [(0, [])]
    release_versions(project, None, None)
    run_ticks(project, 54)
    assert list_selections(project) == [(0, []), (1, ["hub/covariates"])]


def test_missing_reference_neither_delays_nor_degrades_other_series(tmp_path):
    frame = MARKET[(MARKET["series"] == "east") | (MARKET["time"] < get_day_time(61))]
    project = create_project(tmp_path, frame, *SHORT_SEARCH_FLAGS, "--only-series", "east", "--wait", "2h")
    run_ticks(project, 60, 61, 62)
    assert list_selections(project) == [(0, ["hub/covariates"])]
    health = query_frame(project, "select series, fallback from health")
    assert health["series"].tolist() == ["east"] * 3
    assert health["fallback"].isna().all()


def test_edit_of_only_series_keeps_generation_and_selection(tmp_path):
    project = create_project(tmp_path, MARKET, *SHORT_SEARCH_FLAGS, "--only-series", "east")
    run_ticks(project, 60)
    project = edit_config(project, '"east",', '"east", "hub",')
    run_ticks(project, 61)
    assert list_selections(project) == [(0, ["hub/covariates"])] * 2
    assert query_forecasts(project).groupby("series").size().to_dict() == {"east": 48, "hub": 24}


def test_correction_of_reference_retrains_other_series(tmp_path):
    project = create_project(tmp_path, MARKET, *SHORT_SEARCH_FLAGS, "--only-series", "east")
    run_ticks(project, 60)
    hub = MARKET[MARKET["series"] == "hub"]
    hub.assign(load=hub["load"] + 40).to_csv(project.directory / "incoming/corrected.csv", index=False)
    run_ticks(project, 61)
    reasons = query_frame(project, "select reason from models order by origin")["reason"]
    assert "'load of series hub' were corrected" in reasons[1]


def test_qualified_variable_is_read_from_other_shard_and_awaited(tmp_path):
    station = pd.DataFrame(
        {"series": "station", "time": MARKET["time"].unique(), "sun": np.arange(64 * 24.0)}
    )
    frame = pd.concat([MARKET, station[station["time"] < get_day_time(61)]])
    project = create_project(tmp_path, frame, *NAIVE_MODEL_FLAGS, "--future", "station/sun", "--wait", "2h")
    run_ticks(project, 60, 61)
    health = query_frame(project, "select series, origin, fallback from health order by series")
    assert health["series"].tolist() == ["east", "hub"]
    assert (health["origin"] == get_day_time(60)).all()
    assert health["fallback"].isna().all()
