"""Forecasters by name. Each is imported when it is first used."""

from pkgutil import resolve_name

from swarmcast.errors import SettingsError
from swarmcast.job import ResolvedJob
from swarmcast.models.contract import Forecaster

# name: module:class in this package. The class is called with the job.
FORECASTERS = {
    "auto": "auto:AutoForecaster",
    **dict.fromkeys(
        ("bp", "pso-bp", "degwo-bp", "ipso-bp", "pso-lssvm", "linear", "svr", "arima"),
        "classic.forecaster:ClassicForecaster",
    ),
    "naive": "baselines:NaiveForecaster",
    "seasonal-naive": "baselines:SeasonalNaiveForecaster",
}


def validate_model_name(model: str) -> None:
    if model not in FORECASTERS:
        raise SettingsError(f"model: there is no '{model}'; choose from {', '.join(FORECASTERS)}")


def create_forecaster(job: ResolvedJob) -> Forecaster:
    validate_model_name(job.model)
    forecaster: Forecaster = resolve_name(f"swarmcast.models.{FORECASTERS[job.model]}")(job)
    return forecaster
