"""Replaces a horde that is learning by one of other banks, a little at a time between its ticks.

Unchanged banks hand over their memory. The rows of the others are copied while the old horde goes on, and
again whenever it has changed them, so that the swap itself has only the last tick's rows to copy.
"""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde import memory, moves
from robotd.horde.banks import Banks, Shape
from robotd.horde.horde import Horde
from robotd.horde.records import MOVE, lay_out
from robotd.horde.tick import NO_DEADLINE


class HandoverPlan(NamedTuple):
    sizes: NDArray[np.integer]  # by new bank, like the next two
    parent: NDArray[np.int64]  # the old bank whose trace goes on here, or -1
    adopts: NDArray[np.bool_]  # it holds just its parent's demons, and so takes its memory as it is
    moves: NDArray[Any]  # the other banks' runs of demons, in the order of their old banks

    def reused_bytes(self, shape: Shape) -> int:
        return int(lay_out(self.sizes[self.adopts], shape.n_rows, shape.n_active)["bytes"].sum())


def plan_handover(old: Banks, new: Banks, sources: ArrayLike) -> HandoverPlan:
    """`sources` gives for each new slot the old slot whose weights it takes, or -1."""
    runs = _runs(old, new, np.asarray(sources, np.int64))
    # A bank follows the one that had its key, or else the one that gives it the most demons.
    runs = runs[np.lexsort((-runs["count"], old.key[runs["source"]] != new.key[runs["target"]]))]
    parent = np.full(len(new), -1)
    heirs, firsts = np.unique(runs["target"], return_index=True)
    parent[heirs] = runs["source"][firsts]
    runs["inherits"] = runs["source"] == parent[runs["target"]]

    whole = runs[(runs["count"] == old.size[runs["source"]]) & (runs["count"] == new.size[runs["target"]])]
    adopts = np.zeros(len(new), np.bool_)
    adopts[whole["target"][np.unique(whole["source"], return_index=True)[1]]] = True
    moves = runs[~adopts[runs["target"]]]
    return HandoverPlan(new.size, parent, adopts, moves[np.argsort(moves["source"], kind="stable")])


def _runs(old: Banks, new: Banks, sources: NDArray[np.int64]) -> NDArray[Any]:
    """Demons that are neighbours in one bank both before and after."""
    if sources.shape != (new.n_demons,) or not np.all((sources >= -1) & (sources < old.n_demons)):
        raise ValueError("sources must give an old slot, or -1, for each new slot")
    slots = np.flatnonzero(sources >= 0)
    taken = sources[slots]
    source = np.repeat(np.arange(len(old)), old.size)[taken]
    target = np.repeat(np.arange(len(new)), new.size)[slots]
    follows = (np.diff(slots) == 1) & (np.diff(taken) == 1) & (np.diff(source) == 0) & (np.diff(target) == 0)
    starts = np.flatnonzero(np.concatenate([[len(slots) > 0], ~follows]))
    runs = np.zeros(len(starts), MOVE)
    runs["source"], runs["target"] = source[starts], target[starts]
    runs["source_column"] = taken[starts] - old.first_slot[runs["source"]]
    runs["target_column"] = slots[starts] - new.first_slot[runs["target"]]
    runs["count"] = np.diff(starts, append=len(slots))
    return runs


# Calls for which copying may fail to catch up with learning, before learning pauses for it.
PATIENCE = 50


def warm_up(horde: Horde) -> None:
    """Compiles or loads the kernels that move weights into a horde. Changes nothing."""
    address, none, no_moves = horde.live_address(), np.zeros(0, np.int64), np.zeros(0, MOVE)
    horde.write_weights([], *horde.read_weights([]))
    moves.copy_rows(address, address, no_moves, np.zeros(1, np.int64), none, 0)
    moves.copy_rest(address, address, no_moves, none, np.zeros(0, np.bool_))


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
            new.follow(old, plan.parent)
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
