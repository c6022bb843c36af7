"""The last few minutes of every track that the dashboard plots."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

HISTORY_TICKS = 24_000


class History:
    """Ticks are numbered from the first one seen. A track is NaN wherever it was not given."""

    def __init__(self) -> None:
        self.end = 0
        self._rings: dict[str, NDArray[np.float32]] = {}
        self._given_until: dict[str, int] = {}

    @property
    def start(self) -> int:
        return max(0, self.end - HISTORY_TICKS)

    def append(self, ticks: int, tracks: Mapping[str, ArrayLike]) -> None:
        """A single value stands for all the ticks."""
        places = np.arange(self.end, self.end + ticks) % HISTORY_TICKS
        self.end += ticks
        for key in tracks:
            if key not in self._rings:
                self._rings[key] = np.full(HISTORY_TICKS, np.nan, np.float32)
            self._given_until[key] = self.end
        for key, ring in list(self._rings.items()):
            ring[places] = tracks.get(key, np.nan)
            if self._given_until[key] <= self.start:
                self.forget(key)

    def read(self, key: str, since: int) -> NDArray[np.float32]:
        """`since` must lie from `start` to `end`."""
        if key not in self._rings:
            return np.full(self.end - since, np.nan, np.float32)
        return self._rings[key].take(np.arange(since, self.end), mode="wrap")

    def latest(self, key: str) -> float:
        return float(self.read(key, self.end - 1)[0])

    def forget(self, key: str) -> None:
        self._rings.pop(key, None)
        self._given_until.pop(key, None)
