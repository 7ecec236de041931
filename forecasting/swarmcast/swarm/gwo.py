"""The grey wolf optimiser."""

from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.swarm.rule import Rule


@dataclass
class GreyWolfOptimizer(Rule):
    """Each wolf moves to the mean of `leader - A |C leader - x|` over the three best so far."""

    def __post_init__(self) -> None:
        self.leaders, self.leader_fitness = self.x[:0], self.fitness[:0]
        self.update_leaders(self.x, self.fitness)

    def ask(self, progress: float) -> Floats:
        a = 2 * (1 - progress)
        r1, r2 = self.rng.random((2, 3, *self.x.shape))
        leaders = self.leaders[:, None]
        return self.box.clip((leaders - (2 * a * r1 - a) * np.abs(2 * r2 * leaders - self.x)).mean(axis=0))

    def tell(self, x: Floats, fitness: Floats) -> None:
        super().tell(x, fitness)
        self.update_leaders(x, fitness)

    def update_leaders(self, x: Floats, fitness: Floats) -> None:
        """Keep the three best of the current leaders and the rows of `x`."""
        fitness = np.concatenate([self.leader_fitness, fitness])
        best_indices = fitness.argsort(kind="stable")[:3]
        self.leaders, self.leader_fitness = (
            np.concatenate([self.leaders, x])[best_indices],
            fitness[best_indices],
        )
