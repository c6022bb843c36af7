"""Which memory the next horde takes over from the last, and what it must copy. Plain data, made anywhere."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde.banks import Banks, Shape
from robotd.horde.records import MOVE, lay_out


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
