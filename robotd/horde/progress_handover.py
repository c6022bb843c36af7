"""Gives the demons that outlive a reload their history of learning progress, a little at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robotd.horde.progress import Progress
from robotd.horde.progress_look import FRESH_SINCE

Indices = NDArray[np.intp]

# Pairs of a cell and a demon that are copied in one step, which takes about a third of a millisecond.
STEP_PAIRS = 16_384


class ProgressHandover:
    """Run through `copy` while the old one goes on measuring, and call `finish` at the swap."""

    def __init__(self, old: Progress, new: Progress, heirs: Indices, sources: Indices) -> None:
        self._old, self._new = old, new
        # Heirs have the same features, so the cells differ only if one of the two measures nothing.
        count = len(heirs) if len(old.cells) == len(new.cells) > 0 else 0
        self._heirs, self._sources = heirs[:count], sources[:count]
        self._copied_looks = np.zeros(len(old.cells), np.int64)

    def copy(self) -> Iterator[None]:
        if not len(self._heirs):
            return
        old, new = self._old, self._new
        new.demons[FRESH_SINCE] = np.inf
        stale, cells_per_step = self._stale_cells(), max(1, STEP_PAIRS // len(self._heirs))
        self._copied_looks[:] = old.cells["looks"]
        for start in range(0, len(self._heirs), STEP_PAIRS):
            heirs, sources = (slots[start : start + STEP_PAIRS] for slots in (self._heirs, self._sources))
            new.demons[:, heirs] = old.demons[:, sources]
            for first in range(0, len(stale), cells_per_step):
                cells = stale[first : first + cells_per_step, None]
                new.anchors[cells, heirs] = old.anchors[cells, sources]
                new.moves[cells, :, heirs] = old.moves[cells, :, sources]
                yield

    def finish(self) -> None:
        """Where the latest looks are too many to copy now, the next look at those cells spans two."""
        if not len(self._heirs):
            return
        old, new = self._old, self._new
        if len(self._heirs) * max(1, len(self._stale_cells())) <= 4 * STEP_PAIRS:
            for _ in self.copy():
                pass
        new.clock[:], new.cells[:] = old.clock, old.cells
        np.minimum(new.demons[FRESH_SINCE], old.clock["tick"].item(), out=new.demons[FRESH_SINCE])

    def _stale_cells(self) -> Indices:
        cells, clock = self._old.cells, self._old.clock[0]
        stale = cells["looks"] != self._copied_looks
        stale[cells["queue"][clock["head"]]] |= clock["bank"] > 0  # A look is under way there.
        return np.flatnonzero(stale)
