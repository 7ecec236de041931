"""Trainable baseline models. Each is converted to arrays, so storage and inference need no other library."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_toeplitz

from swarmcast.arrays import Floats
from swarmcast.errors import DataError, ModelError, SettingsError
from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.kernels import (
    KernelMachine,
    apply_kernel,
    check_kernel_row_count,
    compute_pairwise_terms,
)
from swarmcast.learners.network import FittedNetwork
from swarmcast.learners.objective import RegressionDataset
from swarmcast_storage.extras import build_missing_extra_error

DEFAULT_ARIMA_ORDER = (2, 0, 1)
ARIMA_LAG_COUNT = 200  # autoregressive lags that approximate the moving-average terms
MAX_ARIMA_SAMPLES = 2_000  # only the latest samples are fitted


def build_linear_model(coefficients: Floats, intercepts: Floats) -> FittedNetwork:
    """Build a model from `coefficients` of shape (inputs, outputs) and `intercepts` of shape (outputs,)."""
    return FittedNetwork(coefficients.shape, "linear", np.vstack([coefficients, intercepts]).T.ravel())


def fit_linear(dataset: RegressionDataset, l2: float) -> FittedNetwork:
    """Fit least squares with a ridge penalty of `l2` per row."""
    x_mean, y_mean = dataset.x.mean(axis=0), dataset.y.mean(axis=0)
    x, y = dataset.x - x_mean, dataset.y - y_mean
    if l2:
        coefficients = np.linalg.solve(x.T @ x + l2 * len(x) * np.eye(x.shape[1]), x.T @ y)
    else:
        coefficients = np.linalg.lstsq(x, y)[0]
    return build_linear_model(coefficients, y_mean - x_mean @ coefficients)


def fit_svr(dataset: RegressionDataset, options: LearnerOptions) -> KernelMachine:
    """Fit scikit-learn's SVR to each output. C, epsilon and the kernel width default to its values."""
    from sklearn.svm import SVR

    check_kernel_row_count(len(dataset), "svr")
    if any(low != high for low, high in filter(None, (options.gamma, options.sigma2))):
        raise SettingsError(
            f"svr needs one value each for gamma ({options.gamma}) and sigma2 ({options.sigma2}), not a range"
        )
    kernel, degree = options.kernel or "rbf", options.degree or 3
    sigma2 = options.sigma2[0] if options.sigma2 else float(dataset.x.shape[1] * dataset.x.var() / 2) or 1.0
    cost = options.gamma[0] if options.gamma else 1.0
    gram = apply_kernel(kernel, compute_pairwise_terms(kernel, dataset.x, dataset.x), sigma2, degree)
    alpha, bias = np.zeros_like(dataset.y), np.zeros(dataset.y.shape[1])
    for output, y in enumerate(dataset.y.T):
        svr = SVR(kernel="precomputed", C=cost).fit(gram, y)
        alpha[svr.support_, output], bias[output] = svr.dual_coef_[0], svr.intercept_[0]
    return KernelMachine(kernel, cost, sigma2, degree, dataset.x, alpha, bias)


def build_lag_model(lag_count: int, lag: int) -> FittedNetwork:
    """Build a model that returns the value `lag` steps ago from `lag_count` inputs, oldest first."""
    return build_linear_model(np.eye(lag_count, 1, lag - lag_count), np.zeros(1))


def fit_arima(values: Floats, order: Sequence[int] | None, lag_count: int) -> FittedNetwork:
    """Fit statsmodels' ARIMA and return its best linear predictor from `lag_count` inputs, oldest first."""
    try:
        from statsmodels.tsa.arima.model import ARIMA
        from statsmodels.tsa.arima_process import arma_acovf
    except ImportError:
        raise build_missing_extra_error("arima", "arima") from None

    order, values = tuple(order or DEFAULT_ARIMA_ORDER), values[-MAX_ARIMA_SAMPLES:]
    if len(values) < sum(order) + 3 or lag_count <= order[1]:
        raise DataError(f"{len(values)} samples of {lag_count} lags are too few for arima of order {order}")
    mean, scale, ar_lag_count = values.mean(), values.std() or 1.0, min(lag_count, len(values)) - order[1]
    with warnings.catch_warnings(action="ignore"):  # about starting values and a flat likelihood
        try:
            fitted = ARIMA((values - mean) / scale, order=order).fit(cov_type="none")
            covariances = arma_acovf(fitted.polynomial_ar, fitted.polynomial_ma, ar_lag_count + 1)
            ar_coefficients = solve_toeplitz(covariances[:-1], covariances[1:])
        except (ValueError, np.linalg.LinAlgError) as error:
            raise ModelError(f"arima of order {order} could not be fitted: {error}") from None
    # The lag polynomial of the prediction error: the AR filter times the differencing filter.
    error_filter = np.convolve([1, *-ar_coefficients], np.polynomial.polynomial.polypow([1, -1], order[1]))
    coefficients = np.pad(-error_filter[:0:-1], (lag_count + 1 - len(error_filter), 0))
    level = mean + (0 if order[1] else scale * fitted.params[0])
    return build_linear_model(coefficients[:, None], np.array([level * (1 - coefficients.sum())]))
