"""Job status and Prometheus metrics."""
