"""SplitMix64, whose whole state is one integer: an emulator is copied thousands of times."""

import hashlib
import math
from typing import Any

import numpy as np

from robotd.sim.mechanics.body import inner

_MASK = 2**64 - 1
_GAMMA, _MIX_1, _MIX_2 = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def stream_seed(seed: int, purpose: str) -> int:
    """Each use of chance has its own stream, so that a fault does not change the sensors' noise."""
    return int.from_bytes(hashlib.blake2b(f"{purpose} {seed}".encode(), digest_size=8).digest())


class Chance:
    def __init__(self, seed: int, purpose: str) -> None:
        self._state = stream_seed(seed, purpose)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        bits = self._state = (self._state + _GAMMA) & _MASK
        bits = (bits ^ bits >> 30) * _MIX_1 & _MASK
        bits = (bits ^ bits >> 27) * _MIX_2 & _MASK
        return low + (high - low) * ((bits ^ bits >> 31) >> 11) / 2**53

    def below(self, count: int) -> int:
        return int(self.uniform() * count)

    def exponential(self, mean: float) -> float:
        return -mean * math.log(1 - self.uniform())


@inner
def _bits(body: Any) -> Any:
    body.random += np.uint64(_GAMMA)
    bits = body.random
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(_MIX_1)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(_MIX_2)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(4))


@inner
def uniform(body: Any) -> Any:
    return _bits(body) / 2.0**60


@inner
def normal(body: Any) -> Any:
    """The sum of four uniform draws: mean 0, variance 1, and never beyond 3.5."""
    bits = _bits(body)
    total = (bits & 0x7FFF) + (bits >> 15 & 0x7FFF) + (bits >> 30 & 0x7FFF) + (bits >> 45)
    return (total - 2 * 0x7FFF) * (math.sqrt(3.0) / 0x8000)
