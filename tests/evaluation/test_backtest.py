import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from support.simulated import simulate_load

import swarmcast
from swarmcast.errors import DataError, LimitError, SettingsError

FRAME = simulate_load(days=42)
PANEL = pd.concat(
    [FRAME.assign(series="small"), simulate_load(42, seed=1).assign(series="big").eval("load=9*load")]
)


def run_evaluation(frame=FRAME, start="2024-02-01", end=None, **options):
    return swarmcast.evaluate(
        frame, start, end, **{"target": "load", "model": "naive", "workers": 1} | options
    )


@pytest.fixture(scope="module")
def result():
    return run_evaluation(PANEL)


@pytest.fixture(scope="module")
def expected():
    """The naive forecast's rows, computed with pandas."""
    rows = PANEL.assign(week=PANEL.groupby("series")["load"].diff(168).abs(), lead=PANEL["time"].dt.hour + 1)
    rows["error"] = rows.groupby("series")["load"].shift().where(rows["lead"] == 1).ffill() - rows["load"]
    test = rows["time"] >= "2024-02-01"
    return rows[test].assign(
        scale=lambda part: part["series"].map(rows[~test].groupby("series")["week"].mean())
    )


@pytest.mark.parametrize("by", [None, "series", "lead"])
def test_scores_match_pandas(result, expected, by):
    scores = result.scores(by).query("model == 'naive'")
    groups = [rows for _, rows in expected.groupby(by)] if by else [expected]
    for (_, score_row), rows in zip(scores.iterrows(), groups, strict=True):
        absolute_errors = rows["error"].abs()
        assert score_row["points"] == len(rows)
        assert score_row["mae"] == pytest.approx(absolute_errors.mean())
        assert score_row["bias"] == pytest.approx(rows["error"].mean())
        assert score_row["mase"] == pytest.approx((absolute_errors / rows["scale"]).mean())
        assert score_row["relative_mae"] == pytest.approx(absolute_errors.mean() / rows["week"].mean())
        assert score_row["r2"] == pytest.approx(r2_score(rows["load"], rows["load"] + rows["error"]))


def test_evaluate_scores_and_tests_against_seasonal_naive(result):
    baseline_scores = run_evaluation(PANEL, model="seasonal-naive").scores()
    pd.testing.assert_frame_equal(result.scores().tail(1).reset_index(drop=True), baseline_scores)
    (test,) = result.comparisons().itertuples()
    assert (test.model, test.against, test.origins) == ("naive", "seasonal-naive", 11)
    assert test.statistic > 0
    assert test.p_value < 0.05
    assert "model" not in result.forecasts


def test_evaluate_gives_same_forecasts_for_one_or_several_models(result):
    combined_forecasts = run_evaluation(PANEL, model=["naive", "seasonal-naive"]).forecasts
    assert combined_forecasts["model"].value_counts().tolist() == [len(result.forecasts)] * 2
    pd.testing.assert_frame_equal(
        combined_forecasts[combined_forecasts["model"] == "naive"].drop(columns="model"), result.forecasts
    )


def test_evaluate_is_independent_of_worker_count():
    serial, parallel = (
        run_evaluation(PANEL, end="2024-02-03", model="auto", workers=count).forecasts for count in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel, check_exact=True)


def test_fingerprint_depends_only_on_job_variables():
    assert run_evaluation(FRAME.assign(temperature=0.0)).fingerprint == run_evaluation().fingerprint
    assert run_evaluation(FRAME.eval("load = load + 1")).fingerprint != run_evaluation().fingerprint


def test_evaluate_keeps_origins_in_half_open_interval():
    origins = run_evaluation(start="2024-02-01T05:00", end="2024-02-01T18:00", every="6h").forecasts["origin"]
    assert origins.dt.hour.unique().tolist() == [6, 12]


def test_evaluate_limits_origins_to_extent_of_each_series(result):
    short_series = FRAME[FRAME["time"].between("2024-02-03 12:00Z", "2024-02-07 23:00Z")].assign(
        series="short_series"
    )
    rows = run_evaluation(pd.concat([PANEL, short_series])).forecasts
    assert rows.loc[rows["series"] == "short_series", "origin"].dt.day.unique().tolist() == [4, 5, 6, 7]
    pd.testing.assert_frame_equal(
        rows[rows["series"] != "short_series"].reset_index(drop=True), result.forecasts
    )


def test_evaluate_forecasts_months_from_first_day():
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=40, freq="MS"), "load": np.arange(40.0)})
    rows = run_evaluation(frame, "2023-01-15", model="seasonal-naive", horizon="2mo").forecasts
    assert rows["origin"].dt.strftime("%m-%d").unique().tolist() == ["02-01", "03-01", "04-01"]
    assert set((rows["actual"] - rows["forecast"]).dropna()) == {12}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"start": "2025-01-01"}, DataError, "runs from 2024-01-01 00:00 to 2024-02-12 00:00"),
        ({"start": "2020-01-01", "end": "2021-01-01"}, DataError, "no origin"),
        ({"start": "01/02/2024"}, SettingsError, "start: invalid time '01/02/2024'"),
        ({"end": "2024-01-20"}, SettingsError, r"end \(2024-01-20 00:00\) must be later than start"),
        ({"model": "naive,prophet"}, SettingsError, "no 'prophet'"),
        ({"horizont": "1d"}, SettingsError, "did you mean 'horizon'"),
        ({"workers": 0}, SettingsError, "workers"),
        ({"step": "1min", "every": "1min", "horizon": "6d"}, LimitError, "forecast rows"),
    ],
)
def test_evaluate_rejects_invalid_options(options, error, message):
    with pytest.raises(error, match=message):
        run_evaluation(**options)
