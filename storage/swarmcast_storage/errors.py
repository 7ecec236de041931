"""The exception hierarchy of swarmcast."""


class SwarmcastError(Exception):
    """The base class of expected failures. The message names the cause and the remedy."""


class SettingsError(SwarmcastError):
    """An option is unknown, or its value is invalid."""


class DataError(SwarmcastError):
    """A file or frame cannot be read, or lacks data that the job requires."""


class LimitError(DataError):
    """The input exceeds a documented limit."""


class StoreError(SwarmcastError):
    """The store cannot be opened, read or written."""
