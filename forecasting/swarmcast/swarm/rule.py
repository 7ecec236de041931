"""The ask-and-tell base class of the optimisers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from swarmcast.arrays import Floats


@dataclass(frozen=True)
class Box:
    low: Floats
    high: Floats

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return self.low + (self.high - self.low) * rng.random((count, len(self.low)))

    def clip(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self.low), self.high)


@dataclass
class Rule:
    """Uniform random sampling, the baseline optimiser. Subclasses override `ask` and `tell`.

    The additional fields of a subclass are its settings, named after the user options.
    """

    box: Box
    rng: np.random.Generator
    x: Floats  # (members, dimensions)
    fitness: Floats  # (members,), lower is better and never NaN

    iterations: ClassVar[int] = 100
    asks: ClassVar[int] = 1  # `ask` calls per iteration

    def ask(self, progress: float) -> Floats:
        """Return one candidate per member. `progress` is 0 in the first iteration and 1 in the last."""
        return self.box.sample(self.rng, len(self.x))

    def tell(self, x: Floats, fitness: Floats) -> None:
        self.x, self.fitness = x, fitness
