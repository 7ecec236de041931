"""The hybrid of differential evolution and the grey wolf optimiser."""

from dataclasses import dataclass
from typing import ClassVar

from swarmcast.arrays import Floats
from swarmcast.swarm.de import DifferentialEvolution
from swarmcast.swarm.gwo import GreyWolfOptimizer


@dataclass
class HybridDEGWO(DifferentialEvolution):
    """Each iteration is a GWO update followed by a DE step on the updated population."""

    iterations: ClassVar[int] = 80
    asks: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self.gwo = GreyWolfOptimizer(self.box, self.rng, self.x, self.fitness)
        self.is_de_step = False

    def ask(self, progress: float) -> Floats:
        return super().ask(progress) if self.is_de_step else self.gwo.ask(progress)

    def tell(self, x: Floats, fitness: Floats) -> None:
        if self.is_de_step:
            super().tell(x, fitness)
        else:
            self.x, self.fitness = x, fitness
        self.gwo.x = self.x
        self.gwo.update_leaders(x, fitness)
        self.is_de_step = not self.is_de_step
