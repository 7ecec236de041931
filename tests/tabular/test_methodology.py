"""Common methodological errors of published scripts. Single-run results are tested with `compare`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmcast.learner_options import LearnerOptions
from swarmcast.learners.lssvm import compute_forecast_errors, compute_leave_one_out_errors
from swarmcast.swarm import minimize
from swarmcast.tabular.dataset import TabularDataset, TabularFeatureSpec
from swarmcast.tabular.fitting import fit_dataset
from swarmcast.tabular.options import TableOptions
from swarmcast_storage.reading import ParsedTable, read_table


def simulate_frame(rng):
    frame = pd.DataFrame(rng.uniform(-1, 1, (100, 2)), columns=["a", "b"])
    return frame.assign(y=np.sin(2 * frame["a"]) + 0.3 * rng.normal(size=100))


RNG = np.random.default_rng(0)
FRAME = simulate_frame(RNG)


def fit_frame(frame=FRAME, **options):
    learner = LearnerOptions.parse(options)
    return fit_dataset(TabularDataset.from_table(read_table(frame), TableOptions(), [learner]), learner)


def test_fit_dataset_fits_scaler_on_training_rows():
    frame = FRAME.copy()
    frame.iloc[70:] *= 50
    scaled = fit_frame(frame, model="linear").regression.input_scaler.encode(
        frame[["a", "b"]].to_numpy()[:70]
    )
    assert [*scaled.min(axis=0), *scaled.max(axis=0)] == pytest.approx([-1, -1, 1, 1])


def test_fit_dataset_does_not_tune_lssvm_to_interpolate():
    # On about 1 sample in 20, sampling noise alone violates a bound, so the median of 5 samples is tested.
    fits = (fit_frame(simulate_frame(np.random.default_rng(seed)), model="pso-lssvm") for seed in range(5))
    scores = pd.concat(fit.compute_scores() for fit in fits).groupby("split")["rmse"].median()
    assert 0.2 < scores["train"] < 0.4  # the noise is 0.3, and interpolation would leave none
    assert scores["test"] < 0.45


@pytest.mark.parametrize(
    ("columns", "error_function"),
    [(["a", "y"], compute_leave_one_out_errors), (["y"], compute_forecast_errors)],
)
def test_fit_dataset_tunes_table_by_leave_one_out_and_series_by_forecast_error(
    columns, error_function, monkeypatch
):
    calls = []
    monkeypatch.setattr(
        f"swarmcast.learners.lssvm.{error_function.__name__}",
        lambda *a: calls.append(1) or error_function(*a),
    )
    assert fit_frame(FRAME[columns], model="pso-lssvm", evaluations=25).regression.metadata[
        "evaluations"
    ] == len(calls)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "pso-bp", "fitness_validation": 1, "hidden": "search", "epochs": 5},
        {"model": "degwo-bp", "outliers": "sigma", "runs": 2, "weighted": True},
        {"model": "ipso-bp"},
        {"model": "pso-lssvm"},
    ],
)
def test_fit_dataset_ignores_test_rows(options):
    perturbed = FRAME.copy()
    perturbed.iloc[90:] = 1e6
    original, modified = (fit_frame(frame, evaluations=40, **options) for frame in (FRAME, perturbed))
    assert np.array_equal(original.predicted[:90], modified.predicted[:90])


@pytest.mark.parametrize("model", ["pso-bp", "degwo-bp", "ipso-bp", "pso-lssvm"])
def test_fit_dataset_minimizes_loss_with_every_swarm(model):
    best = fit_frame(model=model, population=6, iterations=15).regression.metadata["convergence"]["best"]
    assert best == sorted(best, reverse=True)
    assert 0 < best[-1] < best[0]


def test_minimize_evaluates_mutated_and_unmutated_particles():
    evaluated = []
    minimize(
        lambda x: evaluated.append(x) or (x**2).sum(axis=1),
        [(-9, 9)] * 4,
        batched=True,
        iterations=5,
        mutation=0.3,
    )
    assert np.shape(evaluated) == (6, 30, 4)
    assert np.diff(evaluated, axis=0).any(axis=2).all()


@pytest.mark.parametrize(("rows", "inputs", "hidden", "weights"), [(23, 1, "4", 13), (57, 6, "3,2", 32)])
def test_fit_dataset_derives_dimension_count_from_data(rows, inputs, hidden, weights):
    fit = fit_frame(pd.DataFrame(RNG.random((rows, inputs + 1))).add_prefix("x"), hidden=hidden, iterations=1)
    assert (len(fit.predicted), len(fit.regression.members[0].weights)) == (rows, weights)


@settings(max_examples=60)
@given(
    values=st.lists(st.one_of(st.just(np.nan), st.floats(-9, 9)), min_size=3, max_size=12),
    gaps=st.sampled_from([None, "forward", "linear", "seasonal"]),
    row=st.integers(0, 11),
)
def test_build_inputs_never_leaks_target_across_gap(values, gaps, row):
    values, row = np.array(values), row % len(values)
    changed = values + 100 * (np.arange(len(values)) >= row)
    original, modified = (
        TabularFeatureSpec("y", (), 3, gaps, 2).build_inputs(
            ParsedTable(pd.DataFrame({"y": y}), np.arange(len(y)))
        )[row]
        for y in (values, changed)
    )
    assert np.array_equal(original, modified, equal_nan=True)
