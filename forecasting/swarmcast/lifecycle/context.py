"""The inputs of one tick of one series."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from swarmcast.errors import ModelError
from swarmcast.job import ResolvedJob
from swarmcast.lifecycle.job_schedule import JobSchedule
from swarmcast.lifecycle.state import DataVersion
from swarmcast.models.contract import Forecaster, Model, Prediction
from swarmcast.timeseries.history import History
from swarmcast.timeseries.observations import Observations
from swarmcast.timeseries.view import View


@dataclass(frozen=True)
class TickContext:
    history: History
    schedule: JobSchedule
    view: View  # of `history`, at the tick's origin and `data_version.cutoff`
    data_version: DataVersion
    # Called before and after a search. Returning a new instance each time makes the last digits of the
    # results independent of a forecaster's caches, and so of where a process was restarted.
    get_forecaster: Callable[[], Forecaster]
    get_global_model: Callable[[], Model | None] = lambda: None
    # The series' readings in an earlier version of the store. None if they are those of `history`.
    load_readings: Callable[[DataVersion], Mapping[str, Observations] | None] = lambda _: None
    invalid_global_model_ids: Collection[str] = ()
    has_model_before_edit: bool = False  # the series had a model in an earlier generation of the job
    is_search_forced: bool = False
    is_frozen: bool = False  # no training, except to replace a model whose features have changed
    load_error: str | None = None  # why the weights of the version in service could not be read

    @property
    def job(self) -> ResolvedJob:
        return self.history.job

    @property
    def origin(self) -> int:
        return self.view.origin

    @property
    def cutoff(self) -> int:
        return self.data_version.cutoff


class CachingPredictor:
    """Caches the last prediction, so that the one that validates a version is published without a repeat."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster = forecaster
        self._cached: tuple[Model, View, Prediction] | None = None

    def predict(self, model: Model, view: View) -> Prediction:
        """Return the forecaster's prediction. Raises `ModelError` if it is not finite."""
        if not (self._cached and self._cached[0] is model and self._cached[1] is view):
            prediction = self.forecaster.predict(model, view)
            if not (np.isfinite(prediction.point).all() and np.isfinite(prediction.quantiles).all()):
                raise ModelError("the model's forecast is not finite")
            self._cached = model, view, prediction
        return self._cached[2]
