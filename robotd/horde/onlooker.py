"""Reads some demons' predictions on every tick, for a while."""

import ctypes

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde import records
from robotd.horde.horde import Horde

_STAMP_OFFSET = records.HEAD.fields["stamp"][1]  # type: ignore[index]


class Onlooker:
    """From the next step until `leave`, these demons' banks are on time."""

    def __init__(self, horde: Horde, slots: ArrayLike) -> None:
        self._horde, self._slots = horde, np.asarray(slots, np.int64)
        self._banks, self._bank_places = np.unique(horde.banks.bank_of(self._slots), return_inverse=True)
        heads = horde.table["head"][self._banks].tolist()
        self._stamps = [ctypes.c_int64.from_address(head + _STAMP_OFFSET) for head in heads]
        horde.make_prompt(self._slots)

    def predictions(self) -> NDArray[np.float32]:
        """Those of the last step. NaN where a bank had no time for it, and so holds older ones."""
        horde = self._horde
        predictions = horde.predictions[self._slots]
        if horde.skipped:
            horde.live_address()  # The stamps lie in its memory.
            stamps = np.array([stamp.value for stamp in self._stamps])
            predictions[(stamps != horde.context["stamp"])[self._bank_places]] = np.nan
        return predictions

    def leave(self) -> None:
        """Call it once. A bank that nobody else reads may be late again."""
        horde = self._horde
        horde.readers[self._banks] -= 1
        unread = self._banks[horde.readers[self._banks] == 0]
        horde.periods[unread] = horde.banks.period[unread]
