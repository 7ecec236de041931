"""The default model: an ensemble of swarm-tuned LS-SVMs and small neural networks."""

from swarmcast.models.auto.ensemble import AutoForecaster

__all__ = ["AutoForecaster"]
