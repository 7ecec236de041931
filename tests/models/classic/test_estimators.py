import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from swarmcast import estimators
from swarmcast.errors import SettingsError

X = np.random.default_rng(0).uniform(-1, 1, (150, 2))
Y = np.sin(3 * X[:, 0]) * X[:, 1]
SMALL_BUDGET = {"population": 4, "iterations": 2}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        estimators.BPRegressor(epochs=10),
        estimators.PSOBPRegressor(epochs=10, **SMALL_BUDGET),
        estimators.DEGWOBPRegressor(epochs=10, hidden=3, **SMALL_BUDGET),
        estimators.IPSOBPRegressor(hidden=2, iterations=60),
        estimators.PSOLSSVMRegressor(**SMALL_BUDGET),
        estimators.LinearRegressor(),
        estimators.SVRRegressor(),
        estimators.ARIMARegressor(order=(1, 0, 0)),
        estimators.NaiveRegressor(),
        estimators.SeasonalNaiveRegressor(),
    ],
    ids=lambda estimator: estimator.model,
)
def test_estimator_passes_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ] == []


def test_grid_search_over_pipeline_selects_larger_network():
    pipeline = make_pipeline(StandardScaler(), estimators.PSOBPRegressor(iterations=5, epochs=50))
    search = GridSearchCV(pipeline, {"psobpregressor__hidden": np.array([1, 8])}, cv=3).fit(X, Y)
    assert search.best_estimator_[-1].facts_["hidden"] == [8]
    assert search.best_score_ > 0.99


def test_naive_regressors_repeat_lag():
    assert estimators.NaiveRegressor().fit(X, Y).predict(X) == pytest.approx(X[:, -1])
    assert estimators.SeasonalNaiveRegressor().fit(X, Y).predict(X) == pytest.approx(X[:, 0])


def test_fit_validates_on_latest_rows():
    perturbed = np.append(Y[:120], Y[120:] + 9)
    original, changed = (
        estimators.BPRegressor(epochs=3).fit(X, y).facts_["learning"] for y in (Y, perturbed)
    )
    assert original["training"] == changed["training"]
    assert original["validation"] != changed["validation"]


def test_estimator_validates_parameters_as_options():
    with pytest.raises(TypeError, match="kernel"):
        estimators.BPRegressor(kernel="rbf")
    with pytest.raises(SettingsError, match="trainer"):
        estimators.BPRegressor(trainer="trainlm").fit(X, Y)
