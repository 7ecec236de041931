"""`auto` on ordinary and edge-case series."""

import numpy as np
import pandas as pd
import pytest
from support.simulated import build_history, simulate_load

from swarmcast.errors import ModelError
from swarmcast.models.auto import AutoForecaster, tuning
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.baselines import predict_seasonal_naive
from swarmcast.timeseries.calendar import build_origin_grid

FAST_OPTIONS = {"target": "load", "population": 6, "iterations": 3}
FRAME = simulate_load(100)
HOURS = np.arange(len(FRAME))
NOISE = np.random.default_rng(1).normal(size=len(FRAME))


def run_backtest(frame, origins=5, skip=0, stride=1, **options):
    """Return each origin's model, and a frame of actuals, forecasts, seasonal naive and outer quantiles."""
    history = build_history(frame, **FAST_OPTIONS | options)
    grid, auto, rng = (
        build_origin_grid(history.job, history.end),
        AutoForecaster(history.job),
        np.random.default_rng(0),
    )
    models, rows = [], []
    for origin in grid.get_times(-origins * stride - skip, -skip)[::stride].tolist():
        view = history.build_view(origin)
        models.append(auto.finetune(models[-1], view, rng) if models else auto.optimize(view, rng))
        prediction = auto.predict(models[-1], view)
        assert np.isfinite(prediction.quantiles).all()
        assert (np.diff(prediction.quantiles) >= 0).all()
        columns = np.column_stack(
            [prediction.point, predict_seasonal_naive(view), prediction.quantiles[:, [0, -1]]]
        )
        rows.append(np.column_stack([history.get_actuals(view.times), columns[view.leads]]))
    return models, pd.DataFrame(np.vstack(rows), columns=["actual", "auto", "naive", "low", "high"]).dropna()


def compute_mae(rows, column="auto"):
    return (rows[column] - rows["actual"]).abs().mean()


def test_auto_learns_covariate_effect_and_covers_80_percent():
    models, rows = run_backtest(FRAME, origins=30, future="temperature", population=None, iterations=None)
    assert compute_mae(rows) < 0.2 * compute_mae(rows, "naive")
    assert 0.74 < rows["actual"].between(rows["low"], rows["high"]).mean() < 0.88
    assert sum(models[-1].metadata["members"].values()) == pytest.approx(1, abs=1e-3)
    assert not np.array_equal(*(model.arrays["step_networks.networks.weights"] for model in models[:2]))


def test_optimize_prefers_relevant_covariate_and_beats_default_position():
    frame, options = (
        FRAME.assign(idle=NOISE),
        {"future": "temperature,idle", "population": 12, "iterations": 20},
    )
    metadata = run_backtest(frame, origins=1, **options)[0][0].metadata

    def sum_relevances(name):
        return sum(value for group, value in metadata["relevances"].items() if group.startswith(name))

    assert sum_relevances("temperature") > 2 * sum_relevances("idle")
    default_metadata = run_backtest(frame, origins=1, optimizer="none", **options)[0][0].metadata
    assert set(default_metadata["relevances"].values()) == {1}
    assert metadata["fitness"] < 0.9 * default_metadata["fitness"]


@pytest.mark.parametrize(
    "load",
    [
        pytest.param(FRAME["load"] * 1e9 + 1e15, id="huge"),
        pytest.param(FRAME["load"] - 1e4, id="negative"),
        pytest.param(FRAME["load"] * np.where(len(HOURS) - 9 * 24 < HOURS, 3, 1), id="level shift"),
        pytest.param(FRAME["load"] * (len(HOURS) - 30 * 24 > HOURS), id="switched off"),
        pytest.param(FRAME["load"].mask((NOISE > 1) | (HOURS // 500 == 2)), id="gaps"),
        pytest.param(np.maximum(0, np.sin((HOURS - 6) * np.pi / 12) * (5 + NOISE)), id="solar"),
        pytest.param((NOISE > 1.5) * 1.0, id="mostly zero"),
        pytest.param(HOURS % 168.0, id="exactly weekly"),
        pytest.param(5.0, id="constant"),
    ],
)
def test_auto_matches_seasonal_naive_on_edge_case_series(load):
    _, rows = run_backtest(FRAME.assign(load=load))
    assert compute_mae(rows) <= 1.05 * compute_mae(rows, "naive") + 1e-6


@pytest.mark.parametrize(("factor", "seed"), [(3, 0), (3, 3), (1 / 3, 0), (1 / 3, 1), (0, 0)])
def test_predict_long_horizon_stays_at_new_level(factor, seed):
    frame = simulate_load(134, seed=seed)
    frame.loc[108 * 24 :, "load"] *= factor
    _, rows = run_backtest(frame, origins=3, skip=14, horizon="14d", future="temperature")
    assert compute_mae(rows) <= 1.3 * compute_mae(rows, "naive") + 1
    assert rows[["auto", "low"]].min(axis=None) >= 0


@pytest.mark.parametrize("options", [{}, {"future": "temperature"}], ids=["alone", "with a covariate"])
@pytest.mark.parametrize("factor", [1.3, 0.7])
def test_predict_long_horizon_follows_moderate_shift(factor, options):
    frame = simulate_load(150)
    frame.loc[108 * 24 :, "load"] *= factor
    _, rows = run_backtest(frame, origins=28, skip=14, horizon="14d", **options)
    assert compute_mae(rows) < 1.1 * compute_mae(rows, "naive")


@pytest.mark.parametrize(
    ("added", "options"),
    [
        pytest.param(lambda days: 2 * days, {}, id="trend"),
        pytest.param(lambda days: 40 * (days % 14 >= 7), {}, id="alternate weeks"),
        pytest.param(lambda days: 60 * (days % 56 >= 14), {"future": "added,temperature"}, id="school term"),
    ],
)
def test_predict_long_horizon_keeps_predictable_change(added, options):
    frame = simulate_load(200).assign(added=added(np.arange(200 * 24) / 24))
    frame["load"] += frame["added"]
    _, rows = run_backtest(
        frame, origins=20, skip=14, horizon="14d", population=None, iterations=None, **options
    )
    assert compute_mae(rows) < 0.33 * compute_mae(rows, "naive")


def test_predict_baseline_ensemble_does_not_extend_isolated_burst():
    load = np.isin(HOURS // 24, [45, 57, 66, 78, 89]) & (HOURS % 24 // 6 == 1) | (len(HOURS) - 4 <= HOURS)
    history = build_history(FRAME.assign(load=80.0 * load), target="load", horizon="14d")
    assert predict_baseline_ensemble(history.build_view(history.end), (0.1, 0.9)).point.mean() < 8


def test_predict_interval_covers_newly_connected_series():
    _, rows = run_backtest(FRAME.assign(load=FRAME["load"] * (len(HOURS) - 20 * 24 <= HOURS)), origins=21)
    assert rows["actual"].between(rows["low"], rows["high"])[3 * 24 :].mean() > 0.6


@pytest.mark.parametrize("days", [2, 9, 15])
def test_optimize_returns_baseline_model_for_short_history(days):
    models, rows = run_backtest(FRAME[: (days + 3) * 24], origins=3)
    assert "too little history" in models[0].metadata["note"]
    assert compute_mae(rows) < 1.3 * compute_mae(rows, "naive")


@pytest.mark.parametrize(
    ("step", "days", "options"),
    [
        ("5min", 30, {}),
        ("15min", 40, {"every": "15min", "horizon": "24h", "stride": 101}),  # the origins span 8 days
        ("1h", 60, {"horizon": "1h"}),
        ("1h", 90, {"horizon": "14d"}),
        ("1h", 60, {"issue_at": "11:00", "days_ahead": 1, "delay": "2h", "skip": 1}),
        ("1D", 300, {}),
    ],
)
def test_auto_beats_seasonal_naive_at_any_step_horizon_and_origin(step, days, options):
    _, rows = run_backtest(simulate_load(days, step), origins=8, future="temperature", **options)
    assert compute_mae(rows) < 0.6 * compute_mae(rows, "naive")


@pytest.mark.parametrize(("step", "cycle"), [("W-MON", 52), ("MS", 12)])
def test_auto_uses_yearly_season_for_weeks_and_months(step, cycle):
    index = np.arange(8 * cycle)
    load = 100 + 10 * index / cycle + 15 * np.sin(2 * np.pi * index / cycle) + NOISE[index]
    frame = pd.DataFrame({"time": pd.date_range("2010-01-04", periods=len(index), freq=step, tz="UTC")})
    _, rows = run_backtest(frame.assign(load=load))
    assert compute_mae(rows) < 0.5 * compute_mae(rows, "naive")


def test_optimize_handles_more_features_than_rows():
    frame = simulate_load(92).assign(**{f"x{i}": np.roll(NOISE, i)[: 92 * 24] for i in range(2)})
    models, rows = run_backtest(frame, origins=1, future="temperature,x0,x1")
    assert len(models[0].arrays["hyperparameters.feature_means"]) >= 247  # on 84 windows
    assert compute_mae(rows) < compute_mae(rows, "naive")


def test_optimize_skips_nan_fitness_and_raises_if_all_is_nan(monkeypatch):
    original = tuning.search_position

    def inject_nan(is_nan):
        def search_with_nan(job, loss, *rest):
            return original(job, lambda position: np.nan if is_nan(position) else loss(position), *rest)

        monkeypatch.setattr(tuning, "search_position", search_with_nan)

    inject_nan(lambda position: position[0] >= 0)
    assert run_backtest(FRAME, origins=1)[0][0].arrays["hyperparameters.position"][0] < 0
    inject_nan(lambda position: True)
    with pytest.raises(ModelError, match="no finite fitness"):
        run_backtest(FRAME, origins=1)


@pytest.mark.parametrize("horizon", [24, 72])
def test_compute_validation_errors_does_not_leak_overlapping_windows(monkeypatch, horizon):
    calls, original = [], tuning.compute_validation_errors

    def record_call(hyperparameters, rows, overlap):
        calls.append((original(hyperparameters, rows, overlap), rows))
        return calls[-1][0]

    monkeypatch.setattr(tuning, "compute_validation_errors", record_call)
    frame = simulate_load(300).assign(load=np.random.default_rng(2).normal(size=300 * 24).cumsum())
    _, forecasts = run_backtest(frame, origins=1, skip=horizon, every="1h", horizon=f"{horizon}h")
    rows = calls[0][1]
    last_value = abs(rows.targets - rows.horizon_features[: rows.labeled_row_count, 1:2])[60:].mean()
    assert min(abs(errors[60:]).mean() for errors, _ in calls) > 0.95 * last_value
    # The true half-width is 1.28 standard deviations, and the variance equals the lead.
    assert (forecasts["high"] - forecasts["low"]).iloc[-1] > 0.6 * 2.56 * np.sqrt(horizon)


def test_tune_hyperparameters_searches_segments_only_for_long_low_noise_series():
    def fit_arrays(days, noise):
        models, rows = run_backtest(simulate_load(days, noise=noise), origins=2, future="temperature")
        assert compute_mae(rows) < 0.85 * compute_mae(rows, "naive")
        return models[-1].arrays

    assert abs(fit_arrays(400, 1)["hyperparameters.segment_offsets"]).max(axis=1).min() > 0
    assert "hyperparameters.segment_offsets" not in fit_arrays(400, 10)
    assert "hyperparameters.segment_offsets" not in fit_arrays(100, 1)


def test_tune_hyperparameters_skips_unobserved_segment():
    frame = simulate_load(400, noise=0.3)
    frame["load"] = frame["load"].mask((frame["time"].dt.hour < 6) & (frame.index // 24 % 4 > 0))
    models, rows = run_backtest(frame, origins=2, future="temperature")
    assert abs(models[0].arrays["hyperparameters.segment_offsets"]).max(axis=1).astype(bool).tolist() == [
        False,
        *[True] * 3,
    ]
    assert compute_mae(rows) < 0.2 * compute_mae(rows, "naive")


def test_predict_rebuilds_cached_rows_after_correction():
    corrections = FRAME[-10 * 24 : -9 * 24]
    corrections = corrections.assign(load=corrections["load"] + 30, available_at=FRAME["time"].iloc[-30])
    history = build_history(pd.concat([FRAME, corrections]), **FAST_OPTIONS)
    before, after = (history.build_view(history.end - days * 86400) for days in (2, 1))
    cached_auto = AutoForecaster(history.job)
    model = cached_auto.optimize(before, np.random.default_rng(0))
    expected = AutoForecaster(history.job).predict(model, after).point
    np.testing.assert_allclose(cached_auto.predict(model, after).point, expected, rtol=1e-5)
