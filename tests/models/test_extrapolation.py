import numpy as np
from support.simulated import build_history, simulate_load

from swarmcast.models.contract import Prediction
from swarmcast.models.extrapolation import clip_or_extrapolate


def test_clip_or_extrapolate_ignores_heating_slope_in_heat_wave():
    frame = simulate_load(200)
    days = np.arange(len(frame)) // 24
    temperature = 10 + 2 * (frame["temperature"] - 10) + np.interp(days, (160, 188), (-10, 22))
    temperature[days == 199] = temperature.max() + 8
    load = 30 + 5 * np.maximum(0, 20 - temperature) + 1.5 * np.maximum(0, temperature - 20)
    history = build_history(
        frame.assign(load=load, temperature=temperature), target="load", future="temperature"
    )
    view = history.build_view(history.end - 86400)
    point = load[-24:].to_numpy()
    prediction = Prediction(point, point[:, None] + [-5, 0, 5])
    limited = clip_or_extrapolate(prediction, view, (0.1, 0.5, 0.9))
    np.testing.assert_array_equal(limited.quantiles, prediction.quantiles)
