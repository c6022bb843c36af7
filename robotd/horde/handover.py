"""Replaces a horde that is learning by one of other banks, a little at a time between its ticks.

Unchanged banks hand over their memory. The rows of the others are copied while the old horde goes on, and
again whenever it has changed them, so that the swap itself has only the last tick's rows to copy.
"""

import time

import numpy as np

from robotd.horde import memory, moves
from robotd.horde.banks import Banks, Shape
from robotd.horde.handover_plan import HandoverPlan
from robotd.horde.horde import Horde
from robotd.horde.tick import NO_DEADLINE

# Calls for which copying may fail to catch up with learning, before learning pauses for it.
PATIENCE = 50


class Handover:
    """Call `advance` between ticks until it is True, then at once `finish`, and later `release`."""

    def __init__(
        self, old: Horde, banks: Banks, shape: Shape, plan: HandoverPlan, *, threads: int | None = None
    ) -> None:
        self._inherits = plan.parent >= 0
        self._same_features = all(
            getattr(old.shape, name) == getattr(shape, name)
            for name in ("n_features", "n_active", "n_actions", "shared")
        )
        if not np.array_equal(plan.sizes, banks.size) or (self._inherits.any() and not self._same_features):
            raise ValueError("the plan is for other banks, or moves weights to other features")
        self._old, self._plan = old, plan
        self._adopted = np.zeros(len(banks), np.int64)
        self._adopted[plan.adopts] = old.table["head"][plan.parent[plan.adopts]]
        self.horde = Horde(banks, shape, threads=threads, adopted=self._adopted)
        self._faults = memory.touch([*self.horde.chunks, self.horde.predictions.view(np.uint8)])
        sources, starts = np.unique(plan.moves["source"], return_index=True)
        self._groups = np.append(starts, len(plan.moves))
        self._cursor = np.zeros(3, np.int64)
        self._failures = 0
        self._unmapping: list[memory.Chunk] = []
        old.watch_rows(sources)

    def advance(self, deadline_ns: int | None = None) -> bool:
        """True once `finish` has nothing left to do but the swap."""
        deadline_ns = NO_DEADLINE if deadline_ns is None else deadline_ns
        began_ns = time.monotonic_ns()
        for _ in self._faults:
            now_ns = time.monotonic_ns()
            if 2 * now_ns - began_ns >= deadline_ns:  # In a virtual machine one fault can take milliseconds.
                return False
            began_ns = now_ns
        addresses = self._old.live_address(), self.horde.live_address()
        if moves.copy_rows(*addresses, self._plan.moves, self._groups, self._cursor, deadline_ns):
            return True
        self._failures += self._cursor[moves.LAPS] > 0
        self._old.paused = self._failures >= PATIENCE
        return False

    def finish(self) -> None:
        """The new horde's next step follows the old one's last."""
        self.advance()
        old, new, plan = self._old, self.horde, self._plan
        moves.copy_rest(old.live_address(), new.live_address(), plan.moves, plan.parent, plan.adopts)
        if self._same_features:
            new.follow(old)
            new.frame_interest[:, self._inherits] = old.frame_interest[:, plan.parent[self._inherits]]
        holders = np.unique(memory.chunk_indices(old.chunks, self._adopted[plan.adopts]))
        new.chunks += [old.chunks[index] for index in holders.tolist()]
        old.stop_learning()

    def release(self, deadline_ns: int | None = None) -> bool:
        """Free what is no longer needed. True when done. Until this, removed demons can still be read."""
        self._unmapping += self._old.give_up_memory()
        while self._unmapping:
            self._unmapping.pop()
            if deadline_ns is not None and time.monotonic_ns() >= deadline_ns:
                break
        return not self._unmapping
