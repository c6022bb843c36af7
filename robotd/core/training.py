"""How long each demon's weights have learned."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde.horde import Horde


class Training:
    """In seconds, by slot; NaN where unknown. The kernel counts by bank, so a tick costs nothing a demon."""

    def __init__(self, horde: Horde, period_ns: int) -> None:
        self._ticks, self._period_s = horde.learned_steps, period_ns / 1e9
        self._bank_of = np.repeat(np.arange(len(horde.banks), dtype=np.int32), horde.banks.size)
        self._before_s = np.zeros(len(self._bank_of))

    def seconds(self, slots: NDArray[np.integer]) -> NDArray[np.float64]:
        return self._before_s[slots] + self._banks_seconds(slots)

    def restart(self, slots: NDArray[np.integer], seconds: ArrayLike = 0.0) -> None:
        self._before_s[slots] = np.subtract(seconds, self._banks_seconds(slots))

    def _banks_seconds(self, slots: NDArray[np.integer]) -> NDArray[np.float64]:
        seconds: NDArray[np.float64] = self._ticks[self._bank_of[slots]] * self._period_s
        return seconds
