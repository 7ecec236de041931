"""The exceptions that forecasting raises."""

from swarmcast_storage.errors import DataError, LimitError, SettingsError, StoreError, SwarmcastError

__all__ = ["DataError", "LimitError", "ModelError", "SettingsError", "StoreError", "SwarmcastError"]


class ModelError(SwarmcastError):
    """A search or a training run failed, or a stored model cannot be loaded."""
