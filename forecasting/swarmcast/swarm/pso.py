"""Particle swarm optimisation."""

from dataclasses import dataclass

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.errors import SettingsError
from swarmcast.learner_options import Inertia
from swarmcast.swarm.rule import Rule

CONSTRICTION_COEFFICIENT = 2.05  # default c1 and c2 with constriction, which requires c1 + c2 > 4
COEFFICIENT_VARIATION = 2 / 3  # varies a coefficient of 1.5 between 2.5 and 0.5


@dataclass
class ParticleSwarm(Rule):
    """v = w v + c1 r1 (pbest - x) + c2 r2 (gbest - x), then x += v; both are clipped."""

    inertia: Inertia = "linear"
    inertia_range: tuple[float, float] = (0.9, 0.4)
    c1: float | None = None
    c2: float | None = None
    speed_limit: float = 0.1
    constriction: bool = False
    varying_factors: bool = False
    mutation: float = 0.0

    def __post_init__(self) -> None:
        default = CONSTRICTION_COEFFICIENT if self.constriction else 1.5
        self.coefficients = np.array([default if value is None else value for value in (self.c1, self.c2)])
        if self.constriction and self.coefficients.sum() <= 4:
            raise SettingsError(f"constriction needs c1 + c2 > 4, not {self.coefficients.sum():g}")
        self.max_speed = self.speed_limit * (self.box.high - self.box.low)
        self.velocity = self.max_speed * self.rng.uniform(-1, 1, self.x.shape)
        self.personal_best, self.personal_best_fitness = self.x.copy(), self.fitness.copy()

    def ask(self, progress: float) -> Floats:
        c1, c2 = self.coefficients + self._compute_coefficient_offset(progress) * np.array([1, -1])
        r1, r2 = self.rng.random((2, *self.x.shape))
        global_best = self.personal_best[self.personal_best_fitness.argmin()]
        acceleration = c1 * r1 * (self.personal_best - self.x) + c2 * r2 * (global_best - self.x)
        if self.constriction:
            phi = c1 + c2
            self.velocity = 2 / (phi - 2 + np.sqrt(phi * (phi - 4))) * (self.velocity + acceleration)
        else:
            velocity = self.compute_inertia(progress) * self.velocity + acceleration
            self.velocity = np.minimum(np.maximum(velocity, -self.max_speed), self.max_speed)
        x = self.box.clip(self.x + self.velocity)
        if self.mutation:
            mutated_indices = np.flatnonzero(self.rng.random(len(x)) < self.mutation)
            dimensions = self.rng.integers(x.shape[1], size=len(mutated_indices))
            x[mutated_indices, dimensions] = self.rng.uniform(
                self.box.low[dimensions], self.box.high[dimensions]
            )
        return x

    def tell(self, x: Floats, fitness: Floats) -> None:
        super().tell(x, fitness)
        is_improved = fitness < self.personal_best_fitness
        self.personal_best[is_improved], self.personal_best_fitness[is_improved] = (
            x[is_improved],
            fitness[is_improved],
        )

    def compute_inertia(self, progress: float) -> float | Floats:
        """Return the inertia as a scalar or, if it is adaptive, as a column with one row per particle."""
        initial, final = self.inertia_range
        if self.inertia != "adaptive":
            decay_fraction = {"constant": 0.5, "linear": progress, "quadratic": progress**2}[self.inertia]
            return initial + (final - initial) * decay_fraction
        # The best particle gets the final inertia, and those at or above the mean fitness get the initial.
        finite_fitness = self.fitness[np.isfinite(self.fitness)]
        if not len(finite_fitness) or finite_fitness.mean() <= finite_fitness.min():
            return initial
        relative_fitness = np.minimum(
            (self.fitness - finite_fitness.min()) / (finite_fitness.mean() - finite_fitness.min()), 1
        )
        return np.asarray(final + (initial - final) * relative_fitness[:, None])

    def _compute_coefficient_offset(self, progress: float) -> float:
        return (
            self.varying_factors * COEFFICIENT_VARIATION * float(self.coefficients.min()) * (1 - 2 * progress)
        )
