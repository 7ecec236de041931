import numpy as np
from lifecycle.fakes import create_runner, index_searches_by_day, run_daily_ticks
from support.simulated import simulate_load

from swarmcast.lifecycle import drift
from swarmcast.lifecycle.drift import compute_drift_ratio
from swarmcast.lifecycle.schedule import COOLDOWN_ORIGIN_COUNT
from swarmcast.lifecycle.state import SearchCause

FIRST_ORIGIN = "2024-07-01"


def simulate_rising_load(rise, seed=0):
    """Return a year of load that rises by `rise(days since the first origin)`."""
    frame = simulate_load(days=365, seed=seed)
    return frame.assign(load=frame["load"] + rise(np.arange(len(frame)) / 24 - 182))


def compute_late_mae(runner):
    _, forecasts = run_daily_ticks(runner, range(120))
    return np.mean(
        [np.abs(forecast.point - runner.history.get_actuals(forecast.times)) for forecast in forecasts[90:]]
    )


def test_detect_drift_speeds_up_recovery_after_level_shift(monkeypatch):
    frame = simulate_rising_load(lambda day: 60 * (day >= 40))
    mae_with_detection = compute_late_mae(create_runner(frame, FIRST_ORIGIN))
    monkeypatch.setattr(drift, "compute_drift_ratio", lambda *_: None)
    assert mae_with_detection < 0.2 * compute_late_mae(create_runner(frame, FIRST_ORIGIN))


def test_find_search_trigger_respects_cooldown_under_lasting_drift():
    runner = create_runner(simulate_rising_load(lambda day: np.exp(day / 8)), FIRST_ORIGIN)
    searches = index_searches_by_day(runner, run_daily_ticks(runner, range(130))[0])
    assert len(searches) >= 4
    assert np.diff(list(searches)).min() >= COOLDOWN_ORIGIN_COUNT
    assert all(version.cause is SearchCause.DRIFT for day, version in searches.items() if day)


def test_detect_drift_rarely_fires_on_stationary_data():
    drift_search_count = 0
    for seed in range(6):
        runner = create_runner(simulate_rising_load(lambda day: 0, seed), FIRST_ORIGIN)
        drift_search_count += len(index_searches_by_day(runner, run_daily_ticks(runner, range(180))[0])) - 1
    assert drift_search_count <= 1


def test_compute_drift_ratio_ignores_spikes_and_unbiased_errors():
    reference_maes = np.ones(32)
    spike = np.r_[reference_maes, np.ones(8), 90, 90]
    assert compute_drift_ratio(spike, spike, 9) is None
    large = np.r_[reference_maes, np.full(10, 4)]
    assert compute_drift_ratio(large, large * (-1) ** np.arange(42), 9) is None
    assert compute_drift_ratio(large, -large, 9) == 4
