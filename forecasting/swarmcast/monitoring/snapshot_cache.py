"""A thread-safe cache of a project's configuration, its snapshots and the values derived from them."""

import logging
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, cast

from pyarrow.fs import FileSelector

from swarmcast.errors import SettingsError, SwarmcastError
from swarmcast.pipeline.project import CONFIG_FILE_NAME, Project
from swarmcast_storage.snapshot import Snapshot, translate_store_errors
from swarmcast_storage.store import Store
from swarmcast_storage.tables import TABLES, TableDefinition

RELOAD_RETRY_SECONDS = 5  # a reload can fail for a cause that ends without an edit, such as a missing store

logger = logging.getLogger(__name__)


@dataclass
class _TableCache:
    """The cache of one table. Each read lists its files, so that cached values never mask a damaged store."""

    lock: Lock = field(default_factory=Lock)
    snapshot: Snapshot | None = None
    listed_at: float = 0.0
    listing: frozenset[Hashable] = frozenset()
    derived_values: dict[Hashable, Any] = field(default_factory=dict)

    def refresh_snapshot(self, store: Store, table: TableDefinition, requested_at: float) -> Snapshot:
        # Readers that waited for the lock during one listing share the next.
        if self.snapshot is None or self.listed_at <= requested_at:
            started_at, filesystem = (
                time.monotonic(),
                (self.snapshot or store.open_snapshot(table)).filesystem,
            )
            with translate_store_errors(f"read the {table.name} table of {store.url}"):
                files = filesystem.get_file_info(FileSelector("", recursive=True))
            listing = frozenset((file.path, file.size, file.mtime_ns) for file in files)
            if self.snapshot is None or listing != self.listing:
                self.snapshot, self.listing, self.derived_values = store.open_snapshot(table), listing, {}
            self.listed_at = started_at
        return self.snapshot


class SnapshotCache:
    """Caches values computed from a table until its files change, and reloads an edited configuration."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._table_caches = {table.name: _TableCache() for table in TABLES}
        self._reload_lock = Lock()
        self._loaded_mtime_ns = self._attempted_mtime_ns = self._get_config_mtime_ns()
        self._retry_at = 0.0
        self._config_error: str | None = None
        self.reload_failure_count = 0

    @property
    def project(self) -> Project:
        """The project as of the last valid version of swarmcast.toml."""
        self._reload_config()
        return self._project

    @property
    def config_error(self) -> str | None:
        """Why the current swarmcast.toml is not in use, or None if it is."""
        self._reload_config()
        return self._config_error

    @property
    def config_mtime(self) -> int:
        """The modification time of the configuration in use, in UTC seconds."""
        return (self._loaded_mtime_ns or 0) // 10**9

    def get_snapshot(self, table: TableDefinition) -> Snapshot:
        return self.get_derived_value(table, _get_snapshot)

    def get_derived_value[Derived](
        self, table: TableDefinition, compute: Callable[..., Derived], *arguments: Hashable
    ) -> Derived:
        """Return `compute(snapshot, *arguments)`. The result is cached, so callers must not mutate it."""
        requested_at, store, cache = time.monotonic(), self.project.store, self._table_caches[table.name]
        with cache.lock:
            snapshot, key = cache.refresh_snapshot(store, table, requested_at), (compute, *arguments)
            if key not in cache.derived_values:
                with translate_store_errors(f"read the {table.name} table of {store.url}"):
                    cache.derived_values[key] = compute(snapshot, *arguments)
            return cast(Derived, cache.derived_values[key])

    def _reload_config(self) -> None:
        with self._reload_lock:
            mtime_ns = self._get_config_mtime_ns()
            is_edited = mtime_ns != self._attempted_mtime_ns
            if not (is_edited or (self._config_error and time.monotonic() >= self._retry_at)):
                return
            self._attempted_mtime_ns, self._retry_at = mtime_ns, time.monotonic() + RELOAD_RETRY_SECONDS
            try:
                self._project = self._open_edited_project()
            except (SwarmcastError, OSError) as error:
                self._config_error = str(error)
                if is_edited:
                    self.reload_failure_count += 1
                    logger.error("The last valid configuration stays in use. %s", error)
            else:
                self._loaded_mtime_ns, self._config_error = mtime_ns, None
                self._table_caches = {table.name: _TableCache() for table in TABLES}

    def _open_edited_project(self) -> Project:
        project = Project.open(self._project.directory)
        if project.store_location != self._project.store_location and not project.store.exists():
            raise SettingsError(
                f"{project.directory / CONFIG_FILE_NAME}: there is no store at {project.store.url}"
            )
        return project

    def _get_config_mtime_ns(self) -> int | None:
        try:
            return (self._project.directory / CONFIG_FILE_NAME).stat().st_mtime_ns
        except FileNotFoundError:
            return None


def _get_snapshot(snapshot: Snapshot) -> Snapshot:
    return snapshot
