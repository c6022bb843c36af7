"""Counter-based randomness and 64-bit keys: no generator state to record, and the same on every platform."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.arrays import Keys


def key_of(*parts: object) -> int:
    """A key for plain values: numbers, text, bytes, and tuples or lists of them."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def mix(*parts: ArrayLike) -> Keys:
    """Combines keys element by element, with the finalizer of SplitMix64 (Steele et al. 2014)."""
    mixed = np.zeros(1, np.uint64)
    for part in parts:
        mixed = (mixed ^ np.asarray(part, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
    return mixed


def uniforms(*parts: ArrayLike) -> NDArray[np.float64]:
    """Numbers in [0, 1) that depend on the given counters alone."""
    return (mix(*parts) >> np.uint64(11)) * 2.0**-53


def uniform(seed: int, counter: int) -> float:
    """One such number, without the cost of arrays."""
    return (key_of(seed, counter) >> 11) * 2.0**-53
