"""Scheduled electricity load and price forecasts from swarm-initialised neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmcast.api import backtest as backtest
    from swarmcast.api import evaluate as evaluate
    from swarmcast.api import forecast as forecast
    from swarmcast.errors import SwarmcastError as SwarmcastError
    from swarmcast.pipeline.stages.ingest import append as append
    from swarmcast.swarm import minimize as minimize

# name: the module that defines it, imported on first use so that the command line starts quickly
_EXPORTS = {
    "SwarmcastError": "errors",
    "append": "pipeline.stages.ingest",
    "backtest": "api",
    "evaluate": "api",
    "forecast": "api",
    "minimize": "swarm",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'swarmcast' has no attribute '{name}'")
    return getattr(import_module(f"swarmcast.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
