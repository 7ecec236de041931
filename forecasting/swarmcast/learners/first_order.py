"""First-order trainers. Each yields the weights after every epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.learners.adamw import AdamW
from swarmcast.learners.objective import TrainingObjective

# The constants of gdx, as in MATLAB's traingdx.
RATE_INCREASE_FACTOR, RATE_DECREASE_FACTOR, MAX_LOSS_RATIO = 1.05, 0.7, 1.04
ADAM_WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class FirstOrderTrainer:
    """The gd, gdx and adam trainers. Fields other than `rng` are named after the user options."""

    rng: np.random.Generator
    epochs: int
    learning_rate: float = 0.01
    momentum: float = 0.9
    batch_size: int = 64
    dropout: float = 0.0
    input_noise: float = 0.0
    clip: float = np.inf

    def compute_gradient(self, objective: TrainingObjective, weights: Floats) -> Floats:
        """Return the clipped gradient under one sample of input noise and dropout."""
        x, masks = objective.x, []
        if self.input_noise:
            objective.evaluations += 1
            objective = replace(objective, x=x.copy())
            objective.x[:-1] += self.input_noise * self.rng.standard_normal(x[:-1].shape, np.float32)
        for unit_count in objective.network.sizes[1:-1] if self.dropout else ():
            keep_mask = self.rng.random((unit_count, x.shape[1])) >= self.dropout
            masks.append(keep_mask.astype(x.dtype) / (1 - self.dropout))
        gradient = objective.compute_gradient(weights, masks)
        norm = float(np.linalg.norm(gradient))
        return gradient * (self.clip / norm) if norm > self.clip else gradient

    def iterate_gd(self, objective: TrainingObjective, weights: Floats) -> Iterator[Floats]:
        while True:
            weights = weights - self.learning_rate * self.compute_gradient(objective, weights)
            yield weights

    def iterate_gdx(self, objective: TrainingObjective, weights: Floats) -> Iterator[Floats]:
        """Momentum with an adaptive rate. A step exceeding `MAX_LOSS_RATIO` is undone and lowers the rate."""
        rate, step, loss = self.learning_rate, np.zeros_like(weights), objective.compute_loss(weights)
        while True:
            step = self.momentum * step - (1 - self.momentum) * rate * self.compute_gradient(
                objective, weights
            )
            candidate_loss = objective.compute_loss(weights + step)
            if candidate_loss <= MAX_LOSS_RATIO * loss:
                rate *= RATE_INCREASE_FACTOR if candidate_loss < loss else 1
                weights, loss = weights + step, candidate_loss
            else:
                rate, step = rate * RATE_DECREASE_FACTOR, np.zeros_like(step)
            yield weights

    def iterate_adam(self, objective: TrainingObjective, weights: Floats) -> Iterator[Floats]:
        """AdamW on shuffled mini-batches, with a cosine learning rate schedule."""
        optimizer = AdamW(weights.copy(), ADAM_WEIGHT_DECAY)
        for epoch in range(self.epochs):
            rate = self.learning_rate * float(1 + np.cos(np.pi * epoch / self.epochs)) / 2
            permutation = self.rng.permutation(objective.x.shape[1])
            x, y = objective.x.take(permutation, axis=1), objective.y.take(permutation, axis=1)
            for start in range(0, len(permutation), self.batch_size):
                batch = np.s_[:, start : start + self.batch_size]
                optimizer.step(
                    self.compute_gradient(replace(objective, x=x[batch], y=y[batch]), optimizer.weights), rate
                )
            objective.evaluations += 1
            yield optimizer.weights.copy()
