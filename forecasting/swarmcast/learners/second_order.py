"""Second-order trainers. Each yields the weights after every epoch, until no step reduces the loss."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.linalg import lapack

from swarmcast.arrays import Floats
from swarmcast.learners.objective import TrainingObjective

INITIAL_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-12, 1e10
MIN_RELATIVE_IMPROVEMENT = 1e-8  # convergence threshold


def iterate_lm(objective: TrainingObjective, weights: Floats, bayesian: bool = False) -> Iterator[Floats]:
    """Levenberg-Marquardt: solve (J'J + mu I) step = -J'e, and raise mu tenfold until the loss falls."""
    damping, loss = INITIAL_DAMPING, objective.compute_loss(weights)
    for epoch in count():
        hessian, gradient = objective.compute_normal_equations(weights)
        if bayesian and epoch:  # the errors of an untrained network do not estimate the noise
            objective.l2 = _estimate_l2(objective, weights, hessian)
            loss = objective.compute_loss(weights)
        ridge = objective.l2 * objective.y.size
        gradient += ridge * weights
        while damping <= MAX_DAMPING:
            system = hessian.copy()
            system.flat[:: len(system) + 1] += ridge + damping
            _, step, status = lapack.dposv(system.T, gradient, lower=True, overwrite_a=True)
            if status == 0:
                new_weights = (weights - step).astype(weights.dtype)
                new_loss = objective.compute_loss(new_weights)
                if new_loss < loss:
                    break
            damping *= 10
        else:
            return
        yield new_weights
        if loss - new_loss < MIN_RELATIVE_IMPROVEMENT * loss:
            return
        weights, loss, damping = new_weights, new_loss, max(damping / 10, MIN_DAMPING)


def iterate_br(objective: TrainingObjective, weights: Floats) -> Iterator[Floats]:
    """Levenberg-Marquardt with Bayesian regularisation, which sets `objective.l2` from the evidence."""
    objective.l2 = 0.01 / objective.y.size
    return iterate_lm(objective, weights, bayesian=True)


def _estimate_l2(objective: TrainingObjective, weights: Floats, hessian: Floats) -> float:
    """Return MacKay's estimate of the noise variance over the weight variance, per error term."""
    error_count, eigenvalues = objective.y.size, np.maximum(np.linalg.eigvalsh(hessian), 0)
    effective_weight_count = float(np.sum(eigenvalues / (eigenvalues + objective.l2 * error_count)))
    l2 = (
        effective_weight_count
        * objective.compute_mse(weights)
        / max((error_count - effective_weight_count) * float(weights @ weights), 1e-12)
    )
    return float(np.clip(l2, MIN_DAMPING, 1e6))


def iterate_scg(objective: TrainingObjective, weights: Floats) -> Iterator[Floats]:
    """Møller's scaled conjugate gradient: curvature from a difference of gradients, and no line search."""
    # As in conjugate gradient methods, the residual is the negative gradient.
    damping, loss, residual = 5e-7, objective.compute_loss(weights), -objective.compute_gradient(weights)
    direction, step_count = residual, 0
    while (squared_norm := float(direction @ direction)) > 1e-30 and damping <= MAX_DAMPING:
        step_size = 5e-5 / squared_norm**0.5
        curvature = (
            float(direction @ (objective.compute_gradient(weights + step_size * direction) + residual))
            / step_size
        )
        if curvature + damping * squared_norm <= 0:
            damping = -2 * curvature / squared_norm
        curvature += damping * squared_norm
        projection = float(direction @ residual)
        new_weights = weights + projection / curvature * direction
        new_loss = objective.compute_loss(new_weights)
        gain_ratio = 2 * curvature * (loss - new_loss) / max(projection**2, 1e-300)  # actual / predicted
        if gain_ratio >= 0:
            weights, loss, step_count = new_weights, new_loss, step_count + 1
            previous_residual, residual = residual, -objective.compute_gradient(weights)
            beta = (
                float(residual @ (residual - previous_residual)) / projection
                if projection and step_count % len(weights)
                else 0
            )
            direction = residual + beta * direction
        if gain_ratio >= 0.75:
            damping = max(damping / 4, 1e-15)
        elif gain_ratio < 0.25:
            damping += curvature * (1 - gain_ratio) / squared_norm
        yield weights
