import numpy as np
import pandas as pd
import pytest
from lifecycle.fakes import ProfileForecaster
from support.simulated import parse_utc_seconds, simulate_load

import swarmcast
from swarmcast.job import Job
from swarmcast.lifecycle import global_model
from swarmcast.models import registry
from swarmcast.models.contract import Model
from swarmcast.spans import Span


class GlobalForecaster(ProfileForecaster):
    """Records in its metadata the views that the global model was fitted on."""

    def fit_global_model(self, views, rng):
        return Model(metadata={view.series: view.origin for view in views})

    def optimize(self, view, rng, previous=None, pooled=None):
        return Model(super().optimize(view, rng).arrays, pooled.metadata)

    def finetune(self, model, view, rng):
        return model


@pytest.fixture(autouse=True)
def _register_global_forecaster(monkeypatch):
    monkeypatch.setattr(registry, "resolve_name", lambda name: GlobalForecaster)


def test_sample_global_series_is_bounded_and_independent_of_order():
    job, names = Job().resolve_defaults("load", Span(3600)), [f"meter {number}" for number in range(2000)]
    sample = global_model.sample_global_series(job, names)
    assert len(sample) == global_model.MAX_SAMPLE_SERIES_COUNT
    assert sample == global_model.sample_global_series(job, reversed(names))
    assert global_model.sample_global_series(job, names[:1]) == []


@pytest.mark.parametrize(
    ("end", "training_end"), [("2024-02-05", "2024-02-01"), ("2024-02-12", "2024-02-04")]
)
def test_fit_global_model_skips_unusable_series_and_holdout_origins(end, training_end):
    frame = simulate_load(days=50).assign(load=lambda frame: np.arange(len(frame)))
    bad = frame.assign(series="bad", load=np.nan)
    panel = pd.concat([frame.assign(series="a"), frame.assign(series="b"), bad])
    with pytest.warns(UserWarning, match="series 'bad' has no observations of 'load'"):
        result = swarmcast.evaluate(panel, "2024-02-01", end, target="load", optimize_every="10d", workers=1)
    assert result.facts["auto"]["a"] == {
        "a": parse_utc_seconds(training_end),
        "b": parse_utc_seconds(training_end),
    }
