"""Random generators that depend on what is computed, and not on the process or the order of computation."""

from hashlib import blake2b

import numpy as np


def compute_stable_hash(*parts: object) -> int:
    """Return a 64-bit hash of `parts` that is the same in every process."""
    return int.from_bytes(blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest())


def create_rng(seed: int, series: str, origin: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(compute_stable_hash(seed, series, origin, purpose))
