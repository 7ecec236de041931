"""The LS-SVM and the trainable baselines, compared with direct solutions and other libraries."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVR
from statsmodels.tsa.arima.model import ARIMA

from swarmcast.errors import LimitError, SettingsError
from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.baselines import fit_arima, fit_linear, fit_svr
from swarmcast.learners.lssvm import (
    compute_forecast_errors,
    compute_leave_one_out_errors,
    fit_lssvm,
    solve_lssvm,
)
from swarmcast.learners.objective import RegressionDataset

RNG = np.random.default_rng(0)
X, NEW_X = RNG.normal(size=(40, 3)), RNG.normal(size=(5, 3))
DATASET = RegressionDataset(X, 5 + np.sin(X[:, :2]) + 0.1 * RNG.normal(size=(40, 2)))
KERNELS = {
    "rbf": lambda a, b: rbf_kernel(a, b, gamma=1 / (2 * 1.5)),
    "linear": linear_kernel,
    "polynomial": lambda a, b: polynomial_kernel(a, b, degree=3, gamma=1 / 1.5, coef0=1),
}


def predict_with_bordered_system(dataset, new_x, kernel="rbf"):
    """Solve Suykens' bordered system directly with gamma 10, and predict `new_x`."""
    ones, gram = np.ones((len(dataset), 1)), KERNELS[kernel](dataset.x, dataset.x)
    matrix = np.block([[0, ones.T], [ones, gram + np.eye(len(dataset)) / 10]])
    solution = np.linalg.solve(matrix, np.vstack([[0, 0], dataset.y]))
    return KERNELS[kernel](new_x, dataset.x) @ solution[1:] + solution[0]


def build_system():
    return KERNELS["rbf"](X, X) + np.eye(40) / 10


def tune_lssvm(dataset=DATASET, overlap=0, **options):
    return fit_lssvm(
        dataset, LearnerOptions(model="pso-lssvm", **options), np.random.default_rng(0), overlap
    ).metadata


@pytest.mark.parametrize("kernel", KERNELS)
def test_solve_lssvm_matches_bordered_system(kernel):
    assert solve_lssvm(DATASET, kernel, 10, 1.5, 3).predict(NEW_X) == pytest.approx(
        predict_with_bordered_system(DATASET, NEW_X, kernel)
    )


def test_compute_leave_one_out_errors_matches_refitting():
    refitted = [
        DATASET.y[i] - predict_with_bordered_system(DATASET[np.delete(np.arange(40), i)], X[[i]])[0]
        for i in range(40)
    ]
    assert compute_leave_one_out_errors(build_system(), DATASET.y) == pytest.approx(np.array(refitted))


@pytest.mark.parametrize("overlap", [1, 4])
def test_compute_forecast_errors_matches_refitting_on_earlier_rows(overlap):
    refitted = [
        DATASET.y[i] - predict_with_bordered_system(DATASET[: i + 1 - overlap], X[[i]])[0]
        for i in range(10, 40)
    ]
    assert compute_forecast_errors(build_system(), DATASET.y, overlap)[10:] == pytest.approx(
        np.array(refitted), abs=1e-3
    )


def test_fit_lssvm_matches_fine_grid_search():
    grid = [
        np.mean(
            compute_leave_one_out_errors(rbf_kernel(X, gamma=0.5 / sigma2) + np.eye(40) / gamma, DATASET.y)
            ** 2
        )
        for gamma in np.geomspace(0.1, 1000, 15)
        for sigma2 in np.geomspace(0.01, 100, 15)
    ]
    assert tune_lssvm()["fitness"] == pytest.approx(min(grid), rel=0.03)


def test_fit_lssvm_breaks_ties_toward_smaller_gamma():
    assert tune_lssvm(RegressionDataset(X, np.zeros((40, 1))), iterations=30)["gamma"] == pytest.approx(
        0.1, rel=0.01
    )


def test_fit_lssvm_fixes_parameter_with_single_value():
    metadata = tune_lssvm(gamma="10", sigma2="0.5,2")
    assert metadata["gamma"] == pytest.approx(10)
    assert 0.5 <= metadata["sigma2"] <= 2.0001


def test_fit_lssvm_tunes_series_on_latest_rows():
    assert tune_lssvm(overlap=1, search_rows=20) == tune_lssvm(DATASET[20:], overlap=1)


def test_fit_lssvm_refines_sigma2_on_larger_sample():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    dataset = RegressionDataset(x, np.sin(6 * x[:, :1] * x[:, 1:]))
    # One evaluation leaves the swarm at the centre, where sigma2 is 1 and too wide for these rows.
    assert tune_lssvm(dataset, evaluations=1)["sigma2"] == pytest.approx(1)
    assert tune_lssvm(dataset, evaluations=1, search_rows=50)["sigma2"] == pytest.approx(0.35)


def test_kernel_models_reject_too_many_rows():
    oversized = RegressionDataset(np.zeros((8001, 1)), np.zeros((8001, 1)))
    with pytest.raises(LimitError, match=r"8,000 training rows.*pso-bp"):
        tune_lssvm(oversized)
    with pytest.raises(LimitError, match="pso-bp"):
        fit_svr(oversized, LearnerOptions(model="svr"))


@pytest.mark.parametrize(("l2", "reference"), [(0, LinearRegression()), (0.1, Ridge(alpha=4))])
def test_fit_linear_matches_least_squares_and_ridge(l2, reference):
    assert fit_linear(DATASET, l2).predict(NEW_X) == pytest.approx(reference.fit(X, DATASET.y).predict(NEW_X))


def test_fit_svr_matches_scikit_learn():
    expected = np.column_stack([SVR().fit(X, y).predict(NEW_X) for y in DATASET.y.T])
    assert fit_svr(DATASET, LearnerOptions(model="svr")).predict(NEW_X) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(SettingsError, match="one value"):
        fit_svr(DATASET, LearnerOptions(model="svr", gamma="1,10"))


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 1, 1), (0, 0, 0)])
@pytest.mark.parametrize("size", [30, 300])
@pytest.mark.filterwarnings("ignore")
def test_fit_arima_matches_statsmodels(order, size):
    noise = np.random.default_rng(1).normal(size=301)
    values = 50 + np.convolve(noise[1:] + 0.4 * noise[:-1], 0.6 ** np.arange(30))[:size]
    values = np.cumsum(values - 50) if order[1] else values
    predicted = fit_arima(values, order, 200).predict(np.pad(values, (200, 0))[None, -200:])
    assert predicted[0] == pytest.approx(ARIMA(values, order=order).fit().forecast(1), abs=0.01)
