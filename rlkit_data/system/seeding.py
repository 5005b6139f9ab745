"""Random orders that depend on a seed alone, and not on the version of NumPy."""

import hashlib

import numpy as np


def derive_key(*parts: int | str) -> np.uint64:
    """An independent 64-bit key for each tuple of parts."""
    digest = hashlib.sha256(" ".join(map(str, parts)).encode()).digest()
    return np.uint64(int.from_bytes(digest[:8], "little"))


def splitmix(key: np.uint64, counter: np.ndarray) -> np.ndarray:
    """Output number `counter` (uint64) of the SplitMix64 generator. Sort by it for a random order."""
    x = key + counter * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
