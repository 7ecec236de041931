"""The AdamW optimizer (Loshchilov and Hutter, 2019)."""

import numpy as np

from swarmcast.arrays import Floats

BETA1, BETA2 = 0.9, 0.99  # decay rates of the first and second moments


class AdamW:
    """Updates `weights` in place. Pass `squares` to resume from the second moments of an earlier run."""

    def __init__(
        self, weights: Floats, weight_decay: float = 0.0, second_moments: Floats | None = None
    ) -> None:
        self.weights, self.weight_decay = weights, weight_decay
        self._first_moments = np.zeros_like(weights)
        self._second_moments = np.zeros_like(weights) if second_moments is None else second_moments
        self._is_resumed = second_moments is not None
        self._step_count = 0

    @property
    def second_moments(self) -> Floats:
        """The second moments: the bias-corrected moving average of squared gradients."""
        return (
            self._second_moments if self._is_resumed else self._second_moments / (1 - BETA2**self._step_count)
        )

    def step(self, gradient: Floats, learning_rate: float) -> None:
        self._step_count += 1
        self._first_moments *= BETA1
        self._first_moments += gradient  # the factor 1 - BETA1 is applied below, to a scalar
        self._second_moments *= BETA2
        self._second_moments += (1 - BETA2) * gradient * gradient
        update = np.sqrt(self.second_moments)
        update += 1e-8
        np.divide(self._first_moments, update, out=update)
        update *= learning_rate * (1 - BETA1) / (1 - BETA1**self._step_count)
        self.weights *= 1 - learning_rate * self.weight_decay
        self.weights -= update
