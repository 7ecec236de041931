"""The profile and similar-day networks of a panel, and their training set."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

from swarmcast.features.downsampling import Downsampler
from swarmcast.features.synthetic import generate_synthetic_series
from swarmcast.features.weekly_windows import PanelTrainingSet, WeeklyWindows
from swarmcast.models.auto.profiles import ProfileNetworks
from swarmcast.models.auto.similar_days import SimilarDayForwardPass, SimilarDayNetworks

HOURS = np.arange(60 * 24)
DOWNSAMPLER = Downsampler(factor=1, points_per_day=24, horizon_length=24)


def build_view(load):
    history = build_history(simulate_load(len(load) // 24).assign(load=load), target="load")
    return history.build_view(history.end - 86400)


def predict_target(member, view, target):
    windows = WeeklyWindows.from_view(replace(view, target=target), DOWNSAMPLER)
    return windows.decode(member.predict(windows, DOWNSAMPLER))[0]


@pytest.mark.parametrize("network_type", [ProfileNetworks, SimilarDayNetworks])
def test_fit_learns_that_deviation_decays(network_type):
    rng = np.random.default_rng(0)
    disturbances = [
        np.convolve(rng.normal(size=len(HOURS)), 0.95 ** np.arange(99))[: len(HOURS)] for _ in range(4)
    ]
    views = [build_view(10 * np.sin(HOURS * np.pi / 12) + disturbance) for disturbance in disturbances]
    member = network_type.fit(PanelTrainingSet(views, DOWNSAMPLER, 0.02, rng), rng)
    deviation = 5 * (np.arange(views[0].history_length) >= views[0].history_length - 6)
    effects = [
        predict_target(member, view, view.target + deviation) - predict_target(member, view, view.target)
        for view in views
    ]
    effect = np.mean(effects, axis=0)  # the effect on a single series is noisy
    assert effect[0] > 2 > effect[-1] - 1


def test_attention_downweights_anomalous_day():
    rng = np.random.default_rng(0)
    week = np.sin(HOURS * np.pi / 12) * np.where(HOURS // 24 % 7 == 3, 3, 10)
    views = [build_view(30 + week + rng.normal(size=len(HOURS))) for _ in range(4)]
    member, view = SimilarDayNetworks.fit(PanelTrainingSet(views, DOWNSAMPLER, 0.02, rng), rng), views[0]
    anomalous = view.target.copy()
    anomalous[-164:-148] -= 15
    weights = [
        SimilarDayForwardPass(
            member, WeeklyWindows.from_view(replace(view, target=target), DOWNSAMPLER), DOWNSAMPLER
        )
        .weights[0, :, -7]
        .mean()
        for target in (view.target, anomalous)
    ]
    assert weights[1] < weights[0] / 2


@pytest.mark.parametrize("length", [5, 24, 60, 200])
def test_compute_gradients_matches_finite_differences(length):
    rng, downsampler = np.random.default_rng(length), replace(DOWNSAMPLER, horizon_length=length)
    training_set = PanelTrainingSet([build_view(simulate_load(40)["load"])], downsampler, 1e-7, rng)
    windows = training_set.get_batch(rng.integers(len(training_set), size=4))[0]
    output_gradient, trained = rng.normal(size=(4, length)), SimilarDayNetworks.fit(training_set, rng)

    def run_forward_pass(attention, corrector):
        networks = (
            replace(trained.attention, weights=attention),
            replace(trained.corrector, weights=corrector),
        )
        return SimilarDayForwardPass(SimilarDayNetworks(*networks), windows, downsampler)

    sizes = trained.attention.weights.shape, trained.corrector.weights.shape
    for index, size in enumerate(sizes):
        # The attention gradient holds the correction constant, so it is exact at zero correction.
        weights = [0.1 * rng.normal(size=sizes[0]), 0.1 * index * rng.normal(size=sizes[1])]
        gradient = run_forward_pass(*weights).compute_gradients(output_gradient)[index]
        perturbation = 1e-4 * np.sign(gradient) * rng.random(size) / 10
        above, below = (
            run_forward_pass(
                *weights[:index], weights[index] + sign * perturbation, *weights[index + 1 :]
            ).forecast
            for sign in (1, -1)
        )
        assert np.vdot(above - below, output_gradient) / 2 == pytest.approx(
            np.vdot(gradient, perturbation), rel=0.02
        )


def test_get_batch_separates_series_and_masks_imputed_readings():
    low, high = build_view(np.tile(np.arange(24.0), 10)), build_view(np.tile(1000 + np.arange(24.0), 10))
    training_set = PanelTrainingSet(
        [low, replace(high, is_observed=high.is_observed & False)],
        DOWNSAMPLER,
        1e-7,
        np.random.default_rng(0),
    )
    windows, targets, loss_weights = training_set.get_batch(np.arange(len(training_set)))
    values = windows.decode(np.hstack([windows.days.reshape(len(targets), -1), targets]))
    assert np.ptp(values, axis=1).max() < 24
    assert not loss_weights[(windows.location[:, 0] > 500) & ~windows.observed.any(axis=1)].any()
    assert loss_weights[windows.location[:, 0] < 500].all()


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([12, 24, 32]), st.integers(7, 40), st.sampled_from([-5, 0, 5]))
def test_generate_synthetic_series_keeps_daily_profile_and_sign(seed, cycle, days, level):
    rng, shape = np.random.default_rng(seed), np.sin(np.arange(cycle) * 2 * np.pi / cycle)
    original = np.tile(shape, days) + level + 0.1 * rng.normal(size=days * cycle)
    original = original if level else np.maximum(original, 0)
    synthetic = np.array(list(generate_synthetic_series([original], cycle, 9, rng)))
    assert len(np.unique(synthetic, axis=0)) == 9
    mean_days = [values.reshape(-1, cycle).mean(axis=0) for values in (synthetic, original)]
    np.testing.assert_allclose(*mean_days, atol=0.1)
    assert (synthetic.min() >= 0) == (level >= 0)
