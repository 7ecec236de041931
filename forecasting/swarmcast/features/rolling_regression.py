"""A small regression, refitted at every origin, that tracks a moving supply curve or weather response."""

import numpy as np

from swarmcast.arrays import Floats

KNOTS = np.linspace(-2.1, 2.1, 7, dtype=np.float32)[:, None]  # in standard deviations of the linear fit
TANH_SLOPE = 1.5
RIDGE_PENALTY = 0.01


def predict_rolling_regression(inputs: Floats, targets: Floats, weights: Floats) -> Floats:
    """Fit each row of `targets` (rows, train), and return its predictions (rows, test).

    `inputs` is (rows, features, train + test), and each row of `weights` (rows, train) sums to 1.
    A ridge regression is refitted with tanh features of its own output, which makes it nonlinear.
    """
    train_count = targets.shape[1]
    mean = weights[:, None] @ targets[..., None]
    centered = targets[:, None] - mean
    linear = _predict_ridge(inputs, centered, weights)
    deviation = np.sqrt(np.square(linear[..., :train_count]) @ weights[..., None]) + 1e-6
    basis = np.tanh(linear * (TANH_SLOPE / deviation) - TANH_SLOPE * KNOTS)
    predictions: Floats = mean + _predict_ridge(np.concatenate([inputs, basis], axis=1), centered, weights)
    return predictions[:, 0, train_count:]


def _predict_ridge(inputs: Floats, centered_targets: Floats, weights: Floats) -> Floats:
    train_inputs = inputs[..., : weights.shape[1]]
    weighted = train_inputs * weights[:, None]
    mean = train_inputs @ weights[..., None]
    penalty = RIDGE_PENALTY * np.eye(inputs.shape[1], dtype=np.float32)
    covariance = weighted @ train_inputs.mT - mean * mean.mT + penalty
    slopes = np.linalg.solve(covariance, weighted @ centered_targets.mT).mT
    predictions: Floats = slopes @ inputs - slopes @ mean
    return predictions
