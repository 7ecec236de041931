import numpy as np
import pytest
from scipy import stats

from swarmcast.lifecycle.promotion import evaluate_challenger
from swarmcast.lifecycle.significance import compute_diebold_mariano


def test_diebold_mariano_equals_paired_t_test_without_overlap():
    differences = np.random.default_rng(0).normal(0.3, 1, 30)
    expected = stats.ttest_1samp(differences, 0, alternative="greater")
    assert compute_diebold_mariano(differences) == pytest.approx((expected.statistic, expected.pvalue))


def test_diebold_mariano_keeps_nominal_false_positive_rate_with_overlap():
    noise = np.random.default_rng(0).normal(size=(600, 211))
    overlapping = np.lib.stride_tricks.sliding_window_view(noise, 12, axis=1).sum(axis=2)
    uncorrected_rate, corrected_rate = (
        np.mean([compute_diebold_mariano(row, overlap)[1] < 0.05 for row in overlapping])
        for overlap in (1, 12)
    )
    assert uncorrected_rate > 0.25
    assert 0.03 < corrected_rate < 0.09


def test_diebold_mariano_returns_nan_for_equal_models_or_one_origin():
    assert np.isnan(compute_diebold_mariano(np.zeros(9))).all()
    assert np.isnan(compute_diebold_mariano(np.ones(1))).all()


@pytest.mark.parametrize(
    ("challenger", "promoted"),
    [
        ([1, 1, 1, 1, 1], True),
        ([1.3, 0.8, 1.2, 0.9, 1.1], True),
        ([1.3, 1.2, 1.2, 1.4, 1.1], False),
        ([1, 1, 1, 1, 90], False),
    ],
)
def test_evaluate_challenger_rejects_significantly_or_far_worse_challenger(challenger, promoted):
    assert evaluate_challenger(np.array(challenger, float), np.ones(5), 1)[0] == promoted
