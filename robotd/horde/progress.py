"""Learning progress: how steadily each demon's weights keep moving the same way. See docs/learners.md.

A *cell* is an action and a tile of one tiling of a feature group. Every few seconds that the robot spends
in a cell, the cell's weight is looked at in every demon. Learning moves it the same way look after look;
noise moves it back and forth, and a rare event moves it once.
"""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Slots
from robotd.horde import memory
from robotd.horde import progress_look as look
from robotd.horde.banks import MAX_BANK_SIZE, Shape
from robotd.horde.horde import Horde
from robotd.horde.progress_look import CELL, CLOCK, FRESH_SINCE, NEWS

# Longer than noise stays correlated, so that it gives no two moves in a row the same sign.
GAP_S = 3.0
LEAST_DWELL_S = 0.3
FADING_S = 30.0
# A tick looks at one weight of this share of the demons, or at this many if that is more.
WORK_SHARE, LEAST_WORK = 1 / 24, 8192

# The tilings whose tiles are cells: each one's place among the active features, first feature and size.
Tracked = Sequence[tuple[int, int, int]]


def memory_bytes(n_demons: int, n_actions: int, tracked: Tracked) -> int:
    n_cells = n_actions * sum(n_tiles for *_, n_tiles in tracked)
    return n_cells * (10 * n_demons + CELL.itemsize) + 16 * n_demons


class Progress:
    """Call `step` once a tick, just before the horde's. `progress` and `surprise` are by slot."""

    def __init__(self, n_demons: int, shape: Shape, tracked: Tracked, rate_hz: float) -> None:
        places, firsts, sizes = np.array(tracked, np.int64).reshape(-1, 3).T
        self._groups = np.column_stack([places, firsts, np.cumsum(sizes) - sizes])
        features = np.arange(sizes.sum()) + np.repeat(firsts - self._groups[:, 2], sizes)
        self.cells = np.zeros(len(features) * shape.n_actions, CELL)
        self.cells["row"] = (features[:, None] * shape.n_blocks + np.arange(shape.n_actions)).ravel()
        self.clock = np.zeros(1, CLOCK)
        self.clock["gap"], self.clock["least_dwell"] = GAP_S * rate_hz, LEAST_DWELL_S * rate_hz
        self.clock["minute"], self.clock["fading"] = 60 * rate_hz, FADING_S * rate_hz
        self.clock["work"] = max(LEAST_WORK, WORK_SHARE * n_demons)
        self.anchors = memory.zeros((len(self.cells), n_demons), np.float32)
        self.moves = memory.zeros((len(self.cells), 3, n_demons), np.uint16)
        self.demons = np.zeros((4, n_demons), np.float32)
        self.progress, self.surprise = self.demons[look.PROGRESS], self.demons[look.SURPRISE]
        self._rows = self.cells["row"].copy()
        self._scratch = np.zeros((2, MAX_BANK_SIZE), np.float32)
        self._news = np.zeros(1, NEWS)
        self.surprised = self._news["count"]  # how many demons, since `take_surprises`
        self.arrays = (
            self.clock, self._news, self.cells, self._groups,
            self._scratch, self.anchors, self.moves, self.demons,
        )  # fmt: skip

    def step(self, horde: Horde, action: int) -> float:
        """Gives the sum over all demons of their progress at this state and action."""
        level: float = look.step(horde.context, action, *self.arrays)
        return level

    def forget(self, slots: NDArray[np.int64]) -> None:
        """These demons start afresh, which is neither progress nor a surprise."""
        self.demons[:, slots] = 0
        self.demons[look.FRESH_SINCE, slots] = self.clock["tick"]

    def take_surprises(self) -> dict[int, float]:
        """By slot, the few greatest since the last call."""
        news = self._news[0]
        order = np.argsort(-news["surprises"], kind="stable")[: news["count"]]
        greatest = dict(zip(news["slots"][order].tolist(), news["surprises"][order].tolist(), strict=True))
        self._news.fill(0)
        return greatest

    def history(self) -> dict[str, NDArray[Any]]:
        """The live arrays of all that was seen in the cells. Call `mend` after filling them."""
        records = {"clock": self.clock.view(np.int64), "cells": self.cells.view(np.int64)}
        demons = self.demons[look.FRESH_SINCE :]
        return {**records, "anchors": self.anchors, "moves": self.moves, "demons": demons}

    def mend(self, n_banks: int) -> None:
        """The history may come from a file, and the kernel indexes by some of it unchecked."""
        self.cells["row"] = self._rows
        self.cells["queue"] %= max(1, len(self.cells))
        self.clock["head"] %= max(1, len(self.cells))
        self.clock["count"] %= len(self.cells) + 1
        self.clock["bank"] %= max(1, n_banks)

    def fault_in(self) -> Iterator[None]:
        """A huge page at a time, and only before the first step."""
        return memory.touch([array.reshape(-1).view(np.uint8) for array in (self.anchors, self.moves)])

    def claim_memory(self) -> None:
        """Faults it all in at once. Changes nothing."""
        for array in (self.anchors, self.moves):
            array.reshape(-1)[:: mmap.PAGESIZE // array.itemsize] *= 1


# Pairs of a cell and a demon that are copied in one step, which takes about a third of a millisecond.
STEP_PAIRS = 16_384


class ProgressHandover:
    """Gives the demons that outlive a reload their history, a little at a time.

    Run through `copy` while the old one goes on measuring, and call `finish` at the swap.
    """

    def __init__(self, old: Progress, new: Progress, heirs: Slots, sources: Slots) -> None:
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

    def _stale_cells(self) -> Slots:
        cells, clock = self._old.cells, self._old.clock[0]
        stale = cells["looks"] != self._copied_looks
        stale[cells["queue"][clock["head"]]] |= clock["bank"] > 0  # A look is under way there.
        return np.flatnonzero(stale)
