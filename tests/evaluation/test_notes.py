"""A result's notes name each series' suspect readings."""

import pandas as pd
import pytest
from support.simulated import simulate_load

import swarmcast
from swarmcast.evaluation.result import merge_series_notes


def test_forecast_warns_of_suspect_reading_and_names_series():
    clean = simulate_load(30)[["time", "load"]]
    corrupt = clean.assign(load=clean["load"].mask(clean["time"] == "2024-01-28 05:00Z", 65535))
    panel = pd.concat([clean.assign(series="clean"), corrupt.assign(series="corrupt")])
    with pytest.warns(UserWarning, match="Series 'corrupt': .*2024-01-28 05:00") as warnings:
        swarmcast.forecast(panel, model="naive", workers=1)
    assert len(warnings) == 1


def test_merge_series_notes_interleaves_series_and_counts_rest():
    notes = merge_series_notes({f"s{index:02}": ["first", "second"] for index in range(20)})
    assert notes[:-1] == [f"Series 's{index:02}': first" for index in range(8)]
    assert notes[-1].startswith("32 more notes on suspect readings, in 20 series")
