"""Which saved weights belong to which demon. Nothing here runs per demon in Python."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotd.arrays import Keys, Slots

FRESH, RUNNING = -1, -2  # in place of a source
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Match(NamedTuple):
    """Per wanted demon: the source that holds its weights (or FRESH), and their place there."""

    source: Slots
    place: Slots


class Saved(NamedTuple):
    keys: Keys
    unused: bool = False


def match(wanted: Keys, sources: Sequence[Saved]) -> Match:
    """Sources come newest first, and the newest that holds a demon or its predecessor wins.

    A demon that has neither starts as a copy of any demon with the same question.
    """
    found = Match(np.full(len(wanted), -1), np.full(len(wanted), -1))
    for any_method in (False, True):
        for number, saved in enumerate(sources):
            if not (missing := found.source < 0).any():
                break
            if any_method:
                places = _find(wanted[:, 0], saved.keys[:, 0])
            else:
                places = _predecessors(Saved(wanted), saved)
            missing &= places >= 0
            found.source[missing], found.place[missing] = number, places[missing]
    return found


def left_behind(saved: Saved, successors: Sequence[Saved]) -> Slots:
    """The places in `saved` that no demon of `successors` carries on."""
    carried_on = np.zeros(len(saved.keys), bool)
    for later in successors:
        places = _predecessors(later, saved)
        carried_on[places[places >= 0]] = True
    pairs = _pairs(saved.keys)
    return np.flatnonzero(_find(pairs, pairs[carried_on]) < 0)


def _predecessors(later: Saved, earlier: Saved) -> Slots:
    """Each later demon's earlier place, or -1. One whose method changed takes over a place left vacant."""
    later_pairs, earlier_pairs = _pairs(later.keys), _pairs(earlier.keys)
    places = _find(later_pairs, earlier_pairs)
    changed = np.flatnonzero(places < 0)
    # Only a whole config shows which places are vacant.
    if len(changed) and not (later.unused or earlier.unused):
        vacant = np.flatnonzero(_find(earlier_pairs, later_pairs) < 0)
        among_vacant = _find(_numbered(later.keys[changed, 0]), _numbered(earlier.keys[vacant, 0]))
        places[changed[among_vacant >= 0]] = vacant[among_vacant[among_vacant >= 0]]
    return places


def _pairs(keys: Keys) -> Keys:
    pairs: Keys = keys[:, 0] * _ODD + keys[:, 1]
    return pairs


def _numbered(hashes: Keys) -> Keys:
    """Makes equal hashes differ, by their count so far."""
    order = np.argsort(hashes, kind="stable")
    ranks = np.empty(len(hashes), np.uint64)
    ranks[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return hashes + ranks * _ODD


def _find(needles: Keys, haystack: Keys) -> Slots:
    if np.array_equal(needles, haystack):
        return np.arange(len(needles))
    if not len(haystack):
        return np.full(len(needles), -1)
    order = np.argsort(haystack, kind="stable")
    places = order[np.minimum(np.searchsorted(haystack[order], needles), len(order) - 1)]
    return np.where(haystack[places] == needles, places, -1)
