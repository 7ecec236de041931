"""Suspect readings in a live job: stored, named in `health`, counted in metrics, and never trained on."""

from support.projects import NAIVE_MODEL_FLAGS, SimulatedProject, get_day_start, simulate_panel


def test_run_names_suspect_reading_until_it_is_no_longer_recent(tmp_path):
    data = simulate_panel("a", "b")
    is_faulty = (data["series"] == "a") & (data["time"] == get_day_start(0, hours=5))
    simulation = SimulatedProject(
        tmp_path / "project", *NAIVE_MODEL_FLAGS, data=data.assign(load=data["load"].mask(is_faulty, 65535))
    )
    simulation.run_daily_ticks(0, 1)
    health = simulation.query_frame("select * from health where recent_suspect > 0")
    assert health[["series", "suspect", "recent_suspect"]].to_numpy().tolist() == [["a", 1, 1]]
    assert "'load' at 2024-02-10 05:00 is suspect (sentinel)" in health["suspect_note"].item()
    assert simulation.query_column("select max(value) from observations") == [65535]
    assert 'swarmcast_job_suspect_readings{forecast_job="load"} 1.0' in simulation.run_command("metrics")
    simulation.run_daily_ticks(2, 3)
    assert 'swarmcast_job_suspect_readings{forecast_job="load"} 0.0' in simulation.run_command("metrics")


def test_replay_retrains_once_lasting_unit_change_is_accepted(tmp_path):
    data = simulate_panel("a")
    data["load"] *= 1 + 999 * (data["time"] >= get_day_start(1))
    simulation = SimulatedProject(
        tmp_path / "project", "--model", "linear", data=data, history_until=12
    ).replay_days(0, 12)
    assert simulation.query_column("select cause from models where start = 'cold' order by origin") == [
        "first_model",
        "unit_changed",
    ]
    rows = simulation.query_frame(
        "select time, forecast, fallback from forecasts where origin >= '2024-02-19'"
    )
    assert rows["fallback"].isna().all()
    actuals = data.set_index("time")["load"][rows["time"]].to_numpy()
    assert abs(rows["forecast"] / actuals - 1).mean() < 0.05
