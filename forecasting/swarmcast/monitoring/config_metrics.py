"""Prometheus metrics about the reloading of swarmcast.toml in `serve`."""

from collections.abc import Iterator

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from swarmcast.monitoring.snapshot_cache import SnapshotCache


class ConfigCollector(Collector):
    def __init__(self, cache: SnapshotCache) -> None:
        self._cache = cache

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "swarmcast_config_invalid",
            "1 while swarmcast.toml is invalid and the last valid configuration is in use.",
            self._cache.config_error is not None,
        )
        yield CounterMetricFamily(
            "swarmcast_config_reload_failures",
            "Edits of swarmcast.toml that were rejected since the server started.",
            self._cache.reload_failure_count,
        )
