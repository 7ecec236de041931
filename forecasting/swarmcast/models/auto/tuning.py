"""The search for kernel hyperparameters, scored by the LS-SVM's out-of-sample errors."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from swarmcast.arrays import Floats, Ints
from swarmcast.errors import ModelError
from swarmcast.features.datasets import WindowDataset
from swarmcast.features.sampling_plan import SamplingPlan
from swarmcast.features.window_scaler import compute_error_weights
from swarmcast.job import ResolvedJob
from swarmcast.learners.online_lssvm import build_matern_system
from swarmcast.learners.prequential import compute_prequential_errors, factorize_system
from swarmcast.models.auto.hyperparameters import KernelHyperparameters
from swarmcast.models.auto.lssvm import split_leads
from swarmcast.models.auto.search import search_position
from swarmcast.swarm import OptimizationResult

VALIDATION_ROW_COUNT = 450
BASE_EVALUATION_COUNT, MIN_NOISE_RATIO = 300, 0.47  # so a first search makes 300 to about 1,350 evaluations
MIN_PANEL_BUDGET_FACTOR = 0.5
MIN_SEGMENT_BUDGET_FACTOR, SEGMENT_EVALUATION_COUNT = 2.5, 120
SEGMENT_SHRINKAGE = 0.7  # the retained fraction of a segment's offset from the common position
MIN_OBSERVED_FRACTION = 0.5  # of a segment's targets; some meters report nothing at night
REFERENCE_RELATIVE_MAE = 0.25  # MAE over the target's standard deviation, on a typical price series
MAX_LIKELIHOOD_LEADS = 48
ALL_LEADS = slice(None)


def tune_hyperparameters(
    job: ResolvedJob,
    dataset: WindowDataset,
    plan: SamplingPlan,
    start_position: Floats | None,
    is_large_panel: bool,
    rng: np.random.Generator,
) -> tuple[KernelHyperparameters, OptimizationResult]:
    """Search with a budget that grows with the row count and falls with the noise, to limit overfitting.

    In a large panel the budget is always small, because there are many searches and each matters less.
    """
    default = KernelHyperparameters.from_dataset(dataset)
    default_errors = compute_validation_errors(default, dataset, plan.overlap)
    noise_ratio = max(MIN_NOISE_RATIO, estimate_noise_ratio(dataset, default_errors))
    row_count = min(dataset.labeled_row_count, VALIDATION_ROW_COUNT)
    budget_factor = max(1, row_count / VALIDATION_ROW_COUNT / noise_ratio**2)
    if is_large_panel:
        budget_factor = max(MIN_PANEL_BUDGET_FACTOR, row_count / VALIDATION_ROW_COUNT)
    is_low_noise = budget_factor >= MIN_SEGMENT_BUDGET_FACTOR
    warm_start_factor = 0.5 if is_low_noise and start_position is not None else 1
    evaluation_count = round(BASE_EVALUATION_COUNT * budget_factor * warm_start_factor)
    loss, sample_size = (
        _build_loss(default, dataset, plan.overlap, ALL_LEADS),
        row_count * max(1, budget_factor),
    )
    position, result = search_position(
        job, loss, sample_size, evaluation_count, default.position, start_position, rng
    )
    tuned = replace(default, position=position)
    if not is_low_noise or plan.segment_count == 1:
        return tuned, result
    positions = np.tile(position, (plan.segment_count, 1))
    observed = dataset.observed[dataset.get_last_labeled_slice(VALIDATION_ROW_COUNT)]
    for index, leads in enumerate(split_leads(dataset, plan.segment_count)):
        if observed[:, leads].mean() > MIN_OBSERVED_FRACTION:
            loss = _build_loss(tuned.select_segment(index, plan.segment_count), dataset, plan.overlap, leads)
            with suppress(ModelError):
                positions[index], _ = search_position(
                    job, loss, row_count, SEGMENT_EVALUATION_COUNT, position, None, rng
                )
    return replace(tuned, segment_offsets=SEGMENT_SHRINKAGE * (positions - position)), result


def compute_validation_errors(
    hyperparameters: KernelHyperparameters, dataset: WindowDataset, overlap: int
) -> Floats:
    """Return the LS-SVM's encoded errors on the latest rows, each trained on the rows labeled before it."""
    errors = compute_prequential_errors(*_factorize_kernel(hyperparameters, dataset, ALL_LEADS), overlap)
    return errors[len(errors) // 3 :]


def estimate_noise_ratio(dataset: WindowDataset, errors: Floats) -> float:
    """Return the relative MAE over that of a typical price. Load is lower, and needs less regularization."""
    deviation = dataset.targets[dataset.get_last_labeled_slice(len(errors))].std() + 1e-6
    return min(2.0, float(np.abs(errors).mean() / deviation) / REFERENCE_RELATIVE_MAE)


def _build_loss(
    hyperparameters: KernelHyperparameters, dataset: WindowDataset, overlap: int, leads: slice | Ints
) -> Callable[[Floats], float]:
    weights = _compute_validation_weights(dataset)[:, leads]
    is_scored = weights.any(axis=1)

    def compute_loss(position: Floats) -> float:
        lower, whitened = _factorize_kernel(replace(hyperparameters, position=position), dataset, leads)
        mae = float(np.vdot(np.abs(compute_prequential_errors(lower, whitened, overlap)), weights))
        return float(
            np.sqrt(mae * _estimate_likelihood_scale(lower.diagonal()[is_scored], whitened[is_scored]))
        )

    return compute_loss


def _factorize_kernel(
    hyperparameters: KernelHyperparameters, dataset: WindowDataset, leads: slice | Ints
) -> tuple[Floats, Floats]:
    """Return the Cholesky factor of the validation rows in encoded units, and their whitened targets."""
    rows = dataset.get_last_labeled_slice(VALIDATION_ROW_COUNT)
    inputs, residuals, penalties = hyperparameters.build_training_data(dataset, rows)
    lower, whitened = factorize_system(
        build_matern_system(inputs, hyperparameters.linear_weight, penalties), residuals[:, leads]
    )
    lower *= hyperparameters.compute_residual_scales(dataset, rows)
    return lower, whitened


def _estimate_likelihood_scale(pivots: Floats, whitened: Floats) -> float:
    """Return the error scale that the joint likelihood of the leads implies. It varies less than the MAE."""
    leads = whitened[:, :: -(-whitened.shape[1] // MAX_LIKELIHOOD_LEADS)]
    covariance = leads.T @ leads / len(leads)
    covariance += (0.2 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    return float(np.exp(np.log(pivots).mean() + np.linalg.slogdet(covariance)[1] / (2 * len(covariance))))


def _compute_validation_weights(dataset: WindowDataset) -> Floats:
    """Return weights that sum to 1. The first fifth of the rows has too little training data, and gets 0."""
    rows = dataset.get_last_labeled_slice(VALIDATION_ROW_COUNT)
    weights = dataset.observed[rows] * compute_error_weights(dataset.targets[rows], dataset.scaling[rows])
    weights[: len(weights) // 5] = 0
    return np.asarray(weights / (weights.sum() or np.nan), np.float32)
