import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from swarmcast.evaluation.metrics import ERROR_TERM_NAMES, compute_error_terms, compute_scores


def sum_error_terms(actual, forecast, levels=(0.1, 0.9), offsets=(-1, 1), naive=0.0):
    actual, forecast = np.array(actual, float), np.array(forecast, float)
    terms = compute_error_terms(
        actual, forecast, forecast[:, None] + offsets, levels, np.full(len(actual), naive)
    )
    assert tuple(terms) == ERROR_TERM_NAMES
    return pd.DataFrame(terms).sum()


def compute_score_row(*arguments, **options):
    return compute_scores(sum_error_terms(*arguments, **options).to_frame().T).iloc[0]


def test_scores_leave_mape_undefined_for_zero_actual():
    scores = compute_score_row([0, 0, 100], [50, 50, 100])
    assert scores[["mae", "bias", "smape"]].tolist() == pytest.approx([100 / 3, 100 / 3, 400 / 3])
    assert np.isnan(scores["mape"])


@given(st.integers(0, 1000))
def test_scores_match_scikit_learn(seed):
    actual, forecast = np.random.default_rng(seed).normal(1, 2, (2, 40))
    scores = compute_score_row(actual, forecast, (0.05, 0.1, 0.9), (-3, -1, 2))
    losses = [
        metrics.mean_pinball_loss(actual, forecast + offset, alpha=level)
        for level, offset in ((0.05, -3), (0.1, -1), (0.9, 2))
    ]
    expected = {
        "mae": metrics.mean_absolute_error(actual, forecast),
        "rmse": metrics.root_mean_squared_error(actual, forecast),
        "mape": 100 * metrics.mean_absolute_percentage_error(actual, forecast),
        "relative_mae": metrics.mean_absolute_error(actual, forecast) / np.abs(actual).mean(),
        "pinball": np.mean(losses),
        "coverage": pd.Series(actual).between(forecast - 1, forecast + 2).mean(),
    }
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


def test_error_terms_skip_missing_actual():
    pd.testing.assert_series_equal(sum_error_terms([4, np.nan], [5, 7]), sum_error_terms([4], [5]))
    assert compute_score_row([np.nan], [1]).drop("points").isna().all()


def test_scores_of_exact_zero_forecast_have_no_error_or_ratio():
    scores = compute_score_row([0], [0], offsets=(0, 0))
    assert scores[["smape", "coverage"]].tolist() == [0, 1]
    assert np.isnan(scores["relative_mae"])


@pytest.mark.parametrize("levels", [(), (0.5,)])
def test_scores_have_no_coverage_without_interval(levels):
    scores = compute_score_row([3], [5], levels, (0,) * len(levels))
    assert scores["pinball"] == 1
    assert np.isnan(scores["coverage"])
