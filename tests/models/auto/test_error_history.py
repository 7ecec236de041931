import numpy as np
from support.simulated import build_history, simulate_load

from swarmcast.models.auto.error_history import find_scorable_steps


def test_find_scorable_steps_excludes_nights_but_not_dark_day():
    frame = simulate_load(30)
    is_day = frame["time"].dt.hour.between(6, 18).to_numpy()
    frame["load"] *= is_day & (frame.index < 29 * 24)
    history = build_history(frame, target="load")
    indices = np.arange(20 * 24, 30 * 24)
    np.testing.assert_array_equal(
        find_scorable_steps(history.build_view(history.end), indices), is_day[indices]
    )
