"""Rollback, release and pruning."""

from pandas.testing import assert_frame_equal
from support.projects import (
    NAIVE_MODEL_FLAGS,
    SHORT_SEARCH_FLAGS,
    SimulatedProject,
    get_day_start,
    invoke_cli,
    simulate_panel,
)

from swarmcast.models.archive import deserialize_model
from swarmcast.pipeline.repositories import jobs
from swarmcast.pipeline.repositories.versions import read_versions
from swarmcast.pipeline.repositories.weights import load_models
from swarmcast_storage.tables import WEIGHTS


def list_served_ids(simulation, series="a"):
    return simulation.query_column(f"select model from health where series = '{series}' order by origin")


def test_rollback_pins_replaced_version_until_release(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, "--optimize-every", "2d", data=simulate_panel("a", "b")
    ).run_daily_ticks(0, 1, 2)
    replaced_id = list_served_ids(simulation)[1]
    assert (
        f"{replaced_id} is held"
        in invoke_cli("models", "--project", simulation.directory, "rollback", "--series", "a").output
    )
    simulation.run_daily_ticks(3, 4, 5)
    assert list_served_ids(simulation)[3:] == [replaced_id] * 3
    assert len(set(list_served_ids(simulation, "b"))) == 6
    assert simulation.query_column("select max(origin) from models where series = 'a'") == [get_day_start(2)]
    assert any(
        replaced_id in line and "held" in line for line in simulation.run_command("models").splitlines()
    )

    simulation.run_command("models", "release")
    simulation.run_daily_ticks(6)
    assert simulation.query_column(
        f"select parent from models where id = '{list_served_ids(simulation)[-1]}'"
    ) == [replaced_id]
    assert "no version is held" in simulation.run_command("models", "release", fails=True)


def test_rollback_forecasts_like_model_that_was_never_finetuned(tmp_path):
    restored = SimulatedProject(tmp_path / "restored", *SHORT_SEARCH_FLAGS).run_daily_ticks(0, 1, 2)
    restored.run_command("models", "rollback", list_served_ids(restored)[0])
    untouched = SimulatedProject(
        tmp_path / "untouched", *SHORT_SEARCH_FLAGS, "--finetune-every", "30d"
    ).run_daily_ticks(0, 1, 2, 3)
    columns = "time, forecast, q10, q90"
    assert_frame_equal(
        restored.run_daily_ticks(3).query_forecasts(columns).tail(24),
        untouched.query_forecasts(columns).tail(24),
    )


def test_maintain_keeps_retained_weights_and_all_other_rows(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS, "--optimize-every", "3d")
    simulation.edit_config(
        "[jobs.load]", '[maintain]\nevery = "50y"\nkeep_models = 2\ngrace = "0"\n[jobs.load]'
    )
    simulation.run_daily_ticks(*range(10))
    views = [
        f"select * from {view} order by all" for view in ("observations", "forecasts", "scores", "models")
    ]
    before, files = (
        list(map(simulation.query_frame, views)),
        len(list(simulation.directory.rglob("*.parquet"))),
    )
    simulation.run_command("maintain")
    assert simulation.query_column("select origin from weights order by 1") == [
        get_day_start(number) for number in (5, 6, 8, 9)
    ]
    for query, rows in zip(views, before, strict=True):
        assert_frame_equal(simulation.query_frame(query), rows)
    assert len(list(simulation.directory.rglob("*.parquet"))) < files / 2
    assert "has been pruned" in simulation.run_command(
        "models", "rollback", list_served_ids(simulation)[1], fails=True
    )
    assert "no version is called 'x'" in simulation.run_command("models", "rollback", "x", fails=True)


def test_maintain_prunes_every_shard_of_catch_up(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=simulate_panel("a", "b", "c"), history_until=5
    )
    simulation.edit_config(
        "[jobs.load]", 'shard_size = 1\n[maintain]\nevery = "50y"\nkeep_models = 2\n[jobs.load]'
    )
    for number in (0, 3, 4):
        simulation.run_step(number)
    assert "3 pruned" in simulation.run_command("maintain")
    assert (
        simulation.query_column("select origin from weights order by series, 1")
        == [get_day_start(0), get_day_start(3), get_day_start(4)] * 3
    )


def test_global_model_is_stored_once_and_survives_pruning(tmp_path):
    simulation = SimulatedProject(
        tmp_path / "project", *SHORT_SEARCH_FLAGS, "--optimize-every", "1d", data=simulate_panel("a", "b")
    )
    simulation.edit_config("[jobs.load]", "[maintain]\nkeep_models = 1\n[jobs.load]")
    simulation.run_daily_ticks(0, 1, 2, 3).run_command("maintain")
    store = simulation.project.store
    stored = store.read_rows(WEIGHTS).to_pylist()
    global_models = {row["id"]: deserialize_model(row["data"]) for row in stored if not row["series"]}
    assert len(global_models) == 4
    series_rows = [row for row in stored if row["series"]]
    assert not any(
        name.startswith("panel.") for row in series_rows for name in deserialize_model(row["data"]).arrays
    )
    loaded = load_models(
        store, "load", read_versions(store, jobs.read_current_revision(store, "load"), ["a", "b"])
    ).models
    assert len(loaded) == len(series_rows)
    for model in loaded.values():
        shared = global_models[model.metadata["pooled"]["id"]].arrays["networks.weights"]
        assert (model.arrays["panel.networks.weights"] == shared).all()
    simulation.write_daily_file(4)
    simulation.run_command("ingest", "--at", get_day_start(4).isoformat())
    for step in ("finetune", "publish"):
        simulation.run_step(4, step=step)
    assert simulation.query_column("select count(fallback) from forecasts") == [0]


def test_optimize_searches_only_when_due_unless_forced(tmp_path):
    simulation = SimulatedProject(tmp_path / "project", *NAIVE_MODEL_FLAGS).run_daily_ticks(0, 1)
    assert "Nothing is due" in simulation.run_step(1, step="optimize")
    simulation.run_command("optimize", "--force", "--at", get_day_start(1))
    assert simulation.query_column("select reason from models where start = 'cold' order by origin") == [
        "first model",
        "requested",
    ]
