"""Models that the released commits stored (see `generate_fixtures.py`) forecast as they did then."""

import io
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from support.projects import invoke_cli
from support.simulated import build_history

from swarmcast.errors import ModelError
from swarmcast.features import names
from swarmcast.features.datasets import WindowCache
from swarmcast.models import archive
from swarmcast.models.archive import NewerModelError, deserialize_model, serialize_model
from swarmcast.models.auto.member_contract import MemberContext
from swarmcast.models.auto.state import EnsembleState
from swarmcast.models.registry import create_forecaster
from swarmcast.models.serialization import deserialize_state

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
COMMITS = ("4c292a9", "6c7a880")
ENSEMBLE_FIXTURES = [
    f"{commit}-model-{name}"
    for commit in COMMITS
    for name in ("yearly", "price", "panel", "panel-without-covariates")
]
CLASSIC_FIXTURES = [
    f"{commit}-model-{name}" for commit in COMMITS for name in ("pso-bp", "pso-lssvm", "linear")
]
MEMBER_TOLERANCE = 1e-3  # in window scales; float32 results depend on the BLAS build
FORECAST_TOLERANCE = 0.02  # of a load of about 100


@cache
def load_fixture(name):
    """Return the job, the view to forecast, the migrated model and the release's results."""
    with ZipFile(FIXTURE_DIRECTORY / f"{name}.zip") as files:
        expected, model = json.loads(files.read("expected.json")), deserialize_model(files.read("model.npz"))
        frame = pd.read_csv(io.BytesIO(files.read("data.csv")), parse_dates=["time"])
    if (path := FIXTURE_DIRECTORY / f"6c7a880-reads-{name}.zip").exists():
        with ZipFile(path) as files:  # 6c7a880 changed the intervals of existing panel models
            expected["quantiles"] = json.loads(files.read("quantiles.json"))
    history = build_history(frame, **expected["options"])
    return history.job, history.build_view(expected["origin"]), model, expected


def compute_member_deviation(name):
    """Return the largest difference between a member's forecast and the release's."""
    job, view, model, expected = load_fixture(name)
    state = deserialize_state(EnsembleState, model.arrays, model.metadata["state"])
    cache, plan = WindowCache(state.scaler, job.variables[1:]), create_forecaster(job).plan
    context = MemberContext(job, plan, view, cache, state.hyperparameters, state.noise_ratio)
    forecasts = state.predict_members(context, list(expected["members"]))[:-2]
    return np.abs(forecasts - list(expected["members"].values())).max()


def test_fixtures_give_every_released_member_positive_weight():
    members = [load_fixture(name)[2].metadata["members"] for name in ENSEMBLE_FIXTURES]
    assert {name for weights in members for name, weight in weights.items() if weight > 0} == {
        "LS-SVM",
        "whole-horizon networks",
        "per-step networks",
        "recent-weeks machine",
        "panel networks",
        "profile networks",
        "similar-day networks",
    }
    assert load_fixture("6c7a880-model-yearly")[2].metadata["state"]["scaler"]["has_yearly_features"]


@pytest.mark.parametrize("name", ENSEMBLE_FIXTURES)
def test_predict_members_matches_release(name):
    assert compute_member_deviation(name) < MEMBER_TOLERANCE


@pytest.mark.parametrize("name", ENSEMBLE_FIXTURES + CLASSIC_FIXTURES)
def test_predict_matches_release_points_and_quantiles(name):
    job, view, model, expected = load_fixture(name)
    prediction = create_forecaster(job).predict(model, view)
    np.testing.assert_allclose(prediction.point, expected["point"], atol=FORECAST_TOLERANCE)
    np.testing.assert_allclose(prediction.quantiles, expected["quantiles"], atol=FORECAST_TOLERANCE)


@pytest.mark.parametrize("name", ENSEMBLE_FIXTURES + CLASSIC_FIXTURES)
def test_finetune_stores_released_model_with_current_signature(name):
    job, view, model, _ = load_fixture(name)
    forecaster = create_forecaster(job)
    finetuned = forecaster.finetune(model, view, np.random.default_rng(0))
    stored = deserialize_model(serialize_model(finetuned))
    assert stored.signature == forecaster.signature
    np.testing.assert_allclose(
        create_forecaster(job).predict(stored, view).quantiles,
        forecaster.predict(finetuned, view).quantiles,
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    "name", [f"{commit}-table-{model}" for commit in COMMITS for model in ("bp", "pso-lssvm")]
)
def test_predict_command_matches_release(name, tmp_path):
    with ZipFile(FIXTURE_DIRECTORY / f"{name}.zip") as files:
        files.extractall(tmp_path)
    invoke_cli("predict", tmp_path / "model.npz", tmp_path / "data.csv", "--out", tmp_path / "actual.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "actual.csv"), pd.read_csv(tmp_path / "expected.csv")
    )


@pytest.mark.parametrize(
    ("block", "scenario"),
    [
        ("BASELINES", "yearly"),
        ("HORIZON_TARGET", "yearly"),
        ("HORIZON_FUTURE", "yearly"),
        ("HORIZON_PAST", "yearly"),
        ("STEP_TARGET", "yearly"),
        ("STEP_FUTURE", "yearly"),
        ("STEP_PAST", "yearly"),
        ("STEP_CALENDAR", "yearly"),
        ("STEP_LONG_TARGET", "panel-without-covariates"),
    ],
)
def test_member_comparison_fails_when_two_features_are_swapped(block, scenario, monkeypatch):
    first, second, *others = getattr(names, block)
    monkeypatch.setattr(names, block, (second, first, *others))
    assert compute_member_deviation(f"6c7a880-model-{scenario}") > MEMBER_TOLERANCE


def iter_json_keys(values, prefix=""):
    for name, value in values.items():
        yield values, name, prefix + name
        if isinstance(value, dict):
            yield from iter_json_keys(value, f"{prefix}{name}.")


@pytest.mark.parametrize("scenario", ["yearly", "price", "panel-without-covariates", "pso-bp"])
def test_predict_rejects_any_missing_key(scenario):
    job, view, model, _ = load_fixture(f"6c7a880-model-{scenario}")
    for key in model.arrays.keys() - {"shares"}:
        arrays = {f"{name}_" if name == key else name: array for name, array in model.arrays.items()}
        with pytest.raises(ModelError, match=f"lacks the key '{key}'"):
            create_forecaster(job).predict(replace(model, arrays=arrays), view)
    metadata = json.loads(json.dumps(model.metadata))
    for parent, name, key in list(iter_json_keys(metadata["state"])):
        value = parent.pop(name)
        with pytest.raises(ModelError, match=f"lacks the key '{key}'"):
            create_forecaster(job).predict(replace(model, metadata=metadata), view)
        parent[name] = value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noisiness": 1.0}, "unknown key 'noisiness'"),
        ({"noise_ratio": "1"}, "'noise_ratio' has type str, expected float"),
        ({"step_networks": None}, "'step_networks' has type NoneType, expected dict"),
    ],
)
def test_predict_rejects_unknown_key_or_wrong_type(change, message):
    job, view, model, _ = load_fixture("6c7a880-model-yearly")
    metadata = {**model.metadata, "state": model.metadata["state"] | change}
    with pytest.raises(ModelError, match=message):
        create_forecaster(job).predict(replace(model, metadata=metadata), view)


@pytest.mark.parametrize("scenario", ["yearly", "pso-bp"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feature_version": 0}, "feature version 0, expected"),
        ({"feature_names": {"baselines": names.BASELINES[::-1]}}, "features 'baselines'"),
        ({"constants": {"analog_count": 99}}, "analog_count = 99, expected"),
    ],
)
def test_predict_rejects_other_signature(scenario, change, message):
    job, view, model, _ = load_fixture(f"6c7a880-model-{scenario}")
    forecaster = create_forecaster(job)
    stored = serialize_model(replace(model, signature=replace(forecaster.signature, **change)))
    with pytest.raises(ModelError, match=message):
        forecaster.predict(deserialize_model(stored), view)


def test_deserialize_model_rejects_newer_schema_version(monkeypatch):
    model = load_fixture("6c7a880-model-linear")[2]
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MODEL_SCHEMA_VERSION", 99)
        stored = serialize_model(model)
    with pytest.raises(NewerModelError, match="schema version 99"):
        deserialize_model(stored)
