"""The least-squares support vector machine with a bias term, tuned by a swarm on out-of-sample errors."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from swarmcast.arrays import Floats
from swarmcast.errors import ModelError
from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.fit_result import FitResult, run_swarm
from swarmcast.learners.kernels import (
    KernelMachine,
    apply_kernel,
    check_kernel_row_count,
    compute_pairwise_terms,
)
from swarmcast.learners.objective import RegressionDataset
from swarmcast.learners.prequential import compute_prequential_errors, factorize_system

DEFAULT_GAMMA_RANGE, DEFAULT_SIGMA2_RANGE = (0.1, 1000.0), (0.01, 100.0)
SWARM_DEFAULTS = {"population": 20, "iterations": 100, "c1": 1.5, "c2": 1.7, "mutation": 0.5, "plateau": 10}
DEFAULT_SEARCH_ROWS = 500
SIGMA2_REFINEMENT_FACTORS = (1, 0.8, 0.64, 0.5, 0.35)  # evaluated on a larger sample after the search
BIAS_VARIANCE = 1e4  # a constant this large in the kernel acts as a free bias
TIE_BREAK_PENALTY = 1e-7  # relative penalty per decade of gamma


def fit_lssvm(
    dataset: RegressionDataset, options: LearnerOptions, rng: np.random.Generator, overlap: int = 0
) -> FitResult:
    """Tune on leave-one-out errors, or on forecast errors if `overlap` (rows per horizon) is positive."""
    check_kernel_row_count(len(dataset), "the LS-SVM")
    kernel, degree, max_row_count = (
        options.kernel or "rbf",
        options.degree or 3,
        options.search_rows or DEFAULT_SEARCH_ROWS,
    )
    # Squared distances grow with the input count, so above 10 inputs the sigma2 range is scaled by it.
    sigma2_scale = max(1, dataset.x.shape[1] / 10)
    default_sigma2_range = (
        (1.0, 1.0)
        if kernel == "linear"
        else (DEFAULT_SIGMA2_RANGE[0] * sigma2_scale, DEFAULT_SIGMA2_RANGE[1] * sigma2_scale)
    )
    bounds = np.sort(np.log10([options.gamma or DEFAULT_GAMMA_RANGE, options.sigma2 or default_sigma2_range]))

    def build_sample_fitness(row_count: int) -> Callable[[Floats], Floats]:
        return _build_fitness(
            dataset[-row_count:] if overlap else dataset.sample(row_count, rng), kernel, degree, overlap
        )

    best_position, metadata = run_swarm(
        build_sample_fitness(max_row_count), bounds, bounds.mean(axis=1), options, SWARM_DEFAULTS, rng
    )
    if kernel == "rbf" and len(dataset) > 2 * max_row_count and options.optimizer != "none":
        # More rows support a narrower kernel than the search sample did.
        candidates = np.maximum(
            best_position + np.outer(np.log10(SIGMA2_REFINEMENT_FACTORS), [0, 1]), bounds[:, 0]
        )
        best_position = candidates[
            np.fmin(build_sample_fitness(4 * max_row_count)(candidates), np.inf).argmin()
        ]
    gamma, sigma2 = (10**best_position).tolist()
    machine = solve_lssvm(dataset, kernel, gamma, sigma2, degree)
    return FitResult(machine, {"gamma": gamma, "sigma2": sigma2, **metadata})


def _build_fitness(
    dataset: RegressionDataset, kernel: str, degree: int, overlap: int
) -> Callable[[Floats], Floats]:
    """Return a function that computes the out-of-sample MSE for each row of (log gamma, log sigma2)."""
    pairwise_terms = compute_pairwise_terms(kernel, dataset.x, dataset.x)

    def evaluate_point(point: Floats) -> float:
        gamma, sigma2 = 10**point
        system = _build_system(kernel, pairwise_terms.copy(), gamma, sigma2, degree)
        try:
            if overlap:  # skip the first errors, which are based on too few rows
                errors = compute_forecast_errors(system, dataset.y, overlap)[len(dataset) // 4 :]
            else:
                errors = compute_leave_one_out_errors(system, dataset.y)
        except np.linalg.LinAlgError:
            return np.nan
        return float((np.mean(errors**2) + TIE_BREAK_PENALTY) * (1 + TIE_BREAK_PENALTY * point[0]))

    return lambda points: np.array([evaluate_point(point) for point in points])


def solve_lssvm(
    dataset: RegressionDataset, kernel: str, gamma: float, sigma2: float, degree: int
) -> KernelMachine:
    """Solve (K + I / gamma) alpha + bias = y, with the alphas summing to zero."""
    system = _build_system(
        kernel, compute_pairwise_terms(kernel, dataset.x, dataset.x), gamma, sigma2, degree
    )
    try:
        _, _, alpha, bias = _solve_system(system, dataset.y)
    except np.linalg.LinAlgError:
        raise ModelError(f"the LS-SVM system is singular at gamma={gamma:g}; use a lower gamma") from None
    return KernelMachine(kernel, gamma, sigma2, degree, dataset.x, alpha, bias)


def compute_leave_one_out_errors(system: Floats, y: Floats) -> Floats:
    """Return each row's alpha divided by its diagonal entry of the inverse bordered system."""
    lower, ones_solution, alpha, _ = _solve_system(system, y)
    inverse, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
    return np.asarray(
        alpha / (np.vecdot(inverse.T, inverse.T) - ones_solution**2 / ones_solution.sum())[:, None]
    )


def compute_forecast_errors(system: Floats, y: Floats, overlap: int) -> Floats:
    """Return each row's error when it is predicted from rows at least `overlap` positions earlier."""
    system += BIAS_VARIANCE
    return compute_prequential_errors(*factorize_system(system, y), overlap)


def _build_system(kernel: str, pairwise_terms: Floats, gamma: float, sigma2: float, degree: int) -> Floats:
    system = apply_kernel(kernel, pairwise_terms, sigma2, degree)
    system.flat[:: len(system) + 1] += 1 / gamma
    return system


def _solve_system(system: Floats, y: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the Cholesky factor, the solution for a column of ones, alpha and the bias."""
    lower, whitened = factorize_system(system, np.column_stack([np.ones(len(y)), y]))
    solved = solve_triangular(lower, whitened, lower=True, trans="T", check_finite=False)
    ones_solution = solved[:, 0]
    bias = ones_solution @ y / ones_solution.sum()
    return lower, ones_solution, solved[:, 1:] - np.outer(ones_solution, bias), bias
