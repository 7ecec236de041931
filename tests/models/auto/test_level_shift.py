"""The level-shift correction of long forecasts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

from swarmcast.models.auto import AutoForecaster, ensemble
from swarmcast.models.auto.level_shift import correct_level_shift
from swarmcast.models.baseline_ensemble import predict_baseline_ensemble
from swarmcast.models.contract import Prediction

LEVELS, HISTORY_LENGTH = (0.1, 0.9), 60 * 24
FRAME = simulate_load(90)


def build_view(frame, **options):
    history = build_history(frame, **{"target": "load", "horizon": "14d"} | options)
    return history.build_view(int(frame["time"][HISTORY_LENGTH].timestamp()))


def shift_load(factor, days, frame=FRAME):
    """Return `frame` with its load multiplied by `factor` from `days` before the origin."""
    return frame.assign(load=frame["load"] * np.where(frame.index < HISTORY_LENGTH - days * 24, 1, factor))


def build_prediction(view, factor=1.0, frame=FRAME):
    point = factor * frame["load"].to_numpy()[HISTORY_LENGTH : HISTORY_LENGTH + view.window_spec.length]
    return Prediction(point, point[:, None] + [-1, 1])


@pytest.mark.parametrize("seed", range(8))
def test_correct_level_shift_moves_forecast_to_new_level(seed):
    frame = simulate_load(90, seed=seed)
    view = build_view(shift_load(1.5, 10, frame), future="temperature")
    prediction = build_prediction(view, frame=frame)
    corrected = correct_level_shift(prediction, view, LEVELS, np.inf)
    assert corrected.point.mean() == pytest.approx(1.5 * prediction.point.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ({}, False),
        ({"future": "temperature"}, True),
        ({"holidays": "AU-VIC"}, True),  # Labour Day, 11 March
        ({"horizon": "21d"}, True),
    ],
)
def test_correct_level_shift_keeps_large_change_only_with_external_driver(options, is_kept):
    view = build_view(FRAME, **options)
    prediction = build_prediction(view, 1.5)
    expected = prediction if is_kept else predict_baseline_ensemble(view, LEVELS)
    np.testing.assert_allclose(correct_level_shift(prediction, view, LEVELS, np.inf).point, expected.point)


@settings(max_examples=25)
@given(st.floats(0.2, 4), st.integers(0, 40), st.floats(0.5, 2))
def test_correct_level_shift_interpolates_and_keeps_quantiles_sorted(factor, days, error_factor):
    view = build_view(shift_load(factor, days))
    prediction, baseline = build_prediction(view, error_factor), predict_baseline_ensemble(view, LEVELS)
    corrected = correct_level_shift(prediction, view, LEVELS, np.inf)
    assert ((corrected.point - prediction.point) * (corrected.point - baseline.point) <= 1e-9).all()
    assert (np.diff(corrected.quantiles) >= 0).all()


def test_correct_level_shift_respects_max_correction():
    view = build_view(shift_load(1.5, 10))
    prediction = build_prediction(view)
    assert abs(
        correct_level_shift(prediction, view, LEVELS, 4).point - prediction.point
    ).mean() == pytest.approx(4)


@pytest.mark.parametrize(("horizon", "is_corrected"), [("2d", False), ("4d", True)])
def test_compute_max_correction_is_zero_up_to_two_cycles(monkeypatch, horizon, is_corrected):
    limits = []
    monkeypatch.setattr(
        ensemble,
        "correct_level_shift",
        lambda prediction, view, levels, limit: limits.append(limit) or prediction,
    )
    history = build_history(
        shift_load(3, 3), target="load", horizon=horizon, future="temperature", iterations=3
    )
    before, now = (
        history.build_view(int(FRAME["time"][HISTORY_LENGTH - days * 24].timestamp())) for days in (3, 0)
    )
    auto = AutoForecaster(history.job)
    auto.predict(auto.optimize(before, np.random.default_rng(0)), now)
    assert [limit > 0 for limit in limits] == [is_corrected]
