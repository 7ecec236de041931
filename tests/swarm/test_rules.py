"""Each update rule, compared with a manually computed step."""

import numpy as np
import pytest

from swarmcast.swarm.de import DifferentialEvolution
from swarmcast.swarm.degwo import HybridDEGWO
from swarmcast.swarm.gwo import GreyWolfOptimizer
from swarmcast.swarm.pso import ParticleSwarm
from swarmcast.swarm.rule import Box


class ConstantGenerator:
    """A random generator stub whose `random` always returns `value`."""

    def __init__(self, value):
        self.value = value

    def random(self, shape):
        return np.full(shape, self.value)

    def uniform(self, low, high, shape):
        return np.zeros(shape)


def build_1d_rule(rule_class, rng, points=(1.0, 2.0, 4.0, 8.0), fitness=(0.0, 1.0, 2.0, 9.0), **settings):
    box = Box(np.array([-100.0]), np.array([100.0]))
    return rule_class(box, rng, np.array(points)[:, None], np.array(fitness), **settings)


def test_pso_matches_update_equation():
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(0.5), c1=1.0, c2=2.0)
    swarm.velocity[:], swarm.personal_best[3] = 10, 6
    # 8 + 0.9 * 10 + 1 * 0.5 * (6 - 8) + 2 * 0.5 * (1 - 8)
    assert swarm.ask(0)[3, 0] == pytest.approx(9)


def test_pso_clips_velocity_and_position():
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(0.0), points=(0.0, 0.0, 95.0, 0.0))
    swarm.velocity[:] = 1000
    assert swarm.ask(0)[:, 0].tolist() == [20, 20, 100, 20]


def test_pso_updates_personal_best_only_on_improvement():
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(0.5))
    swarm.tell(np.full((4, 1), 7.0), np.array([5.0, 0.5, 5.0, 5.0]))
    assert swarm.personal_best[:, 0].tolist() == [1, 7, 4, 7]


@pytest.mark.parametrize(
    ("inertia", "expected"),
    [("constant", [0.65, 0.65, 0.65]), ("linear", [0.9, 0.65, 0.4]), ("quadratic", [0.9, 0.775, 0.4])],
)
def test_compute_inertia_follows_schedule(inertia, expected):
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(0.5), inertia=inertia)
    assert [swarm.compute_inertia(progress) for progress in (0, 0.5, 1)] == pytest.approx(expected)


def test_compute_inertia_is_lower_for_fitter_particles_when_adaptive():
    weights = build_1d_rule(ParticleSwarm, ConstantGenerator(0.5), inertia="adaptive").compute_inertia(0)
    assert weights[:, 0] == pytest.approx([0.4, 0.4 + 0.5 / 3, 0.4 + 1 / 3, 0.9])


def test_pso_constriction_uses_clerc_factor_without_speed_limit():
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(0.0), constriction=True)
    swarm.velocity[:] = 100
    assert swarm.ask(0)[0, 0] == pytest.approx(1 + 72.984, abs=1e-3)


@pytest.mark.parametrize(("progress", "c1", "c2"), [(0, 2.5, 0.5), (1, 0.5, 2.5)])
def test_pso_varying_factors_decrease_c1_and_increase_c2(progress, c1, c2):
    swarm = build_1d_rule(ParticleSwarm, ConstantGenerator(1.0), varying_factors=True)
    swarm.personal_best[3] = 6
    assert swarm.ask(progress)[3, 0] == pytest.approx(8 + c1 * (6 - 8) + c2 * (1 - 8))


def test_pso_mutation_resamples_exactly_one_coordinate():
    box, x = Box(np.zeros(6), np.ones(6)), np.full((200, 6), 0.5)
    swarm = ParticleSwarm(box, np.random.default_rng(0), x, np.zeros(200), mutation=0.5)
    swarm.velocity[:] = 0
    changed = (swarm.ask(0) != 0.5).sum(axis=1)
    assert set(changed) == {0, 1}
    assert 0.4 < changed.mean() < 0.6


def test_gwo_matches_update_equation():
    # a = 1, so A = 0.5 and C = 1.5; the leaders are 1, 2 and 4.
    expected = np.mean([leader - 0.5 * abs(1.5 * leader - 8) for leader in (1, 2, 4)])
    assert build_1d_rule(GreyWolfOptimizer, ConstantGenerator(0.75)).ask(0.5)[3, 0] == pytest.approx(expected)


def test_gwo_leaders_are_three_best_points():
    gwo = build_1d_rule(GreyWolfOptimizer, ConstantGenerator(0.5))
    gwo.tell(np.array([[10.0], [20.0], [30.0], [40.0]]), np.array([7.0, 0.5, 7.0, 7.0]))
    assert gwo.leaders[:, 0].tolist() == [1, 20, 2]


def test_de_mutates_from_three_distinct_members():
    box, x = Box(np.full(5, -9.0), np.full(5, 9.0)), np.eye(5)
    population = DifferentialEvolution(box, np.random.default_rng(0), x, np.zeros(5), crossover=1.0)
    for _ in range(50):
        trial = population.ask(0)
        assert not trial.diagonal().any()
        assert (np.sort(trial) == [-0.5, 0, 0, 0.5, 1]).all()


def test_de_forces_one_crossover_and_selects_greedily():
    rng = np.random.default_rng(0)
    x = rng.random((6, 4))
    population = DifferentialEvolution(
        Box(np.full(4, -9.0), np.full(4, 9.0)), rng, x, np.ones(6), crossover=0.0
    )
    trial = population.ask(0)
    assert ((trial != x).sum(axis=1) == 1).all()
    population.tell(trial, np.array([0.0, 2, 2, 2, 2, 2]))
    assert np.array_equal(population.x, np.vstack([trial[:1], x[1:]]))


def test_degwo_applies_de_step_after_gwo_update():
    hybrid = build_1d_rule(HybridDEGWO, np.random.default_rng(3))
    gwo_positions = hybrid.ask(0)
    assert np.array_equal(gwo_positions, build_1d_rule(GreyWolfOptimizer, np.random.default_rng(3)).ask(0))
    hybrid.tell(gwo_positions, np.full(4, 50.0))  # accepted although the fitness is worse
    trial = hybrid.ask(0)
    a, b, c = gwo_positions[1:, 0]
    mutants = [p + sign * 0.5 * (q - r) for p, q, r in ((a, b, c), (b, a, c), (c, a, b)) for sign in (1, -1)]
    assert np.isclose(trial[0, 0], mutants).any()
    hybrid.tell(trial, np.array([-1.0, 60, 60, 60]))
    assert hybrid.gwo.leaders[0] == trial[0]
    assert np.array_equal(hybrid.gwo.x[1:], gwo_positions[1:])
