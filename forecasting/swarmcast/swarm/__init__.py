"""Swarm optimisers over NumPy arrays."""

from swarmcast.swarm.search import OptimizationResult, minimize

__all__ = ["OptimizationResult", "minimize"]
