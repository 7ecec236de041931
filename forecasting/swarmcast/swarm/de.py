"""Differential evolution."""

from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.swarm.rule import Rule


@dataclass
class DifferentialEvolution(Rule):
    """rand/1 mutation, binomial crossover with one forced coordinate, and greedy selection."""

    differential_weight: float = 0.5
    crossover: float = 0.9

    def ask(self, progress: float) -> Floats:
        member_count, dimension_count = self.x.shape
        rows = np.arange(member_count)
        # Three distinct cyclic offsets in a permutation select three distinct other members in linear time.
        permutation = self.rng.permutation(member_count)
        offsets = 1 + self.rng.choice(member_count - 1, 3, replace=False)
        base, first_donor, second_donor = self.x[
            permutation[(permutation.argsort() + offsets[:, None]) % member_count]
        ]
        crossover_mask = self.rng.random(self.x.shape) < self.crossover
        crossover_mask[rows, self.rng.integers(dimension_count, size=member_count)] = True
        return self.box.clip(
            np.where(crossover_mask, base + self.differential_weight * (first_donor - second_donor), self.x)
        )

    def tell(self, x: Floats, fitness: Floats) -> None:
        is_accepted = fitness <= self.fitness
        super().tell(np.where(is_accepted[:, None], x, self.x), np.where(is_accepted, fitness, self.fitness))
