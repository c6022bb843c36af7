"""Which saved weights belong to which demon. Nothing here runs per demon in Python.

A demon starts from the newest file that has it, unless an imported one is better trained. Weights of the same
features and actions go first, so that undoing an edit brings back all that it lost.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Keys, Slots
from robotd.events import Event
from robotd.store.checkpoint.file import POSED, TRAINED, CheckpointFile, Traits, trait
from robotd.store.checkpoint.layout import Layout
from robotd.store.state_dir import Lineage

FRESH, RUNNING = -1, -2  # in place of a source
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Match(NamedTuple):
    """Per wanted demon: the source that holds its weights (or FRESH), and their place there."""

    source: Slots
    place: Slots


class Wanted(NamedTuple):
    keys: Keys
    layout: Layout
    # Gives an open file of version 1 today's keys and a layout, if it can.
    describe_version_1: Callable[[CheckpointFile], None] = lambda _: None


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
                places = find(wanted[:, 0], saved.keys[:, 0])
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
    return np.flatnonzero(find(pairs, pairs[carried_on]) < 0)


def _predecessors(later: Saved, earlier: Saved) -> Slots:
    """Each later demon's earlier place, or -1. One whose method changed takes over a place left vacant."""
    later_pairs, earlier_pairs = _pairs(later.keys), _pairs(earlier.keys)
    places = find(later_pairs, earlier_pairs)
    changed = np.flatnonzero(places < 0)
    # Only a whole config shows which places are vacant.
    if len(changed) and not (later.unused or earlier.unused):
        vacant = np.flatnonzero(find(earlier_pairs, later_pairs) < 0)
        among_vacant = find(_numbered(later.keys[changed, 0]), _numbered(earlier.keys[vacant, 0]))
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


def find(needles: Keys, haystack: Keys) -> Slots:
    if np.array_equal(needles, haystack):
        return np.arange(len(needles))
    if not len(haystack):
        return np.full(len(needles), -1)
    order = np.argsort(haystack, kind="stable")
    places = order[np.minimum(np.searchsorted(haystack[order], needles), len(order) - 1)]
    return np.where(haystack[places] == needles, places, -1)


IMPORT = "import"


class Live(NamedTuple):
    """The demons of a running robot. They are newer than any file's."""

    keys: Keys
    traits: Traits
    lineage: Lineage
    layout: Layout


class Chosen(NamedTuple):
    found: Match
    replaced: Match  # only of the demons whose own weights gave way to imported ones: where those are
    events: list[Event]


def choose(files: Sequence[CheckpointFile], wanted: Wanted, live: Live | None = None) -> Chosen:
    keys, newest = wanted.keys, newest_of(files, wanted, live)
    found, events = Match(newest.source.copy(), newest.place.copy()), []
    imports = [number for number, file in enumerate(files) if file.path.parent.name == IMPORT]
    for number in imports:
        file = files[number]
        places = newest_of([file], wanted).place
        contested = (places >= 0) & (found.source != number)
        if not contested.any():
            continue
        offers, lead_s = file.traits(), np.full(len(keys), np.nan)
        for source in np.unique(found.source[contested]).tolist():
            some = contested & (found.source == source)
            if live and source == RUNNING:
                held, lineage = live.traits, live.lineage
            else:
                held, lineage = files[source].traits(), files[source].header.lineage
            # No amount of emulated experience outweighs that of a real floor.
            if lineage != "robot" or file.header.lineage == "robot":
                lead_s[some] = _lead_s(offers[places[some]], held[found.place[some]])
        better = lead_s > 0
        found.source[better], found.place[better] = number, places[better]
        events += _tell(file, int(better.sum()), int((lead_s <= 0).sum()), int(contested.sum()))
    replaced = (found.source != newest.source) & ~np.isin(newest.source, imports)
    return Chosen(found, Match(newest.source[replaced], newest.place[replaced]), events)


def newest_of(files: Sequence[CheckpointFile], wanted: Wanted, live: Live | None = None) -> Match:
    key = wanted.layout.states_key
    ranked = [((0, live.layout.states_key != key), RUNNING, Saved(live.keys))] if live else []
    folders = [*dict.fromkeys(file.path.parent for file in files)]
    for number, file in enumerate(files):
        if file.header.layout is None:
            wanted.describe_version_1(file)
        if file.header.layout:
            folder = folders.index(file.path.parent) + (file.path.parent.name == IMPORT)
            converts = file.states_key != key
            ranked.append(((folder, converts), number, Saved(file.keys, file.header.unused)))
    ranked.sort(key=lambda entry: entry[0])
    found = match(wanted.keys, [saved for *_, saved in ranked])
    return Match(np.array([*(number for _, number, _ in ranked), FRESH])[found.source], found.place)


def _lead_s(offered: Traits, held: Traits) -> NDArray[np.float64]:
    """NaN where a time is unknown, or weeding has since given the demon another question."""
    alike = np.all([trait(offered, name, 0) == trait(held, name, 0) for name in POSED], axis=0)
    return np.where(alike, trait(offered, TRAINED) - trait(held, TRAINED), np.nan)


def _tell(file: CheckpointFile, better: int, worse: int, contested: int) -> list[Event]:
    events = []
    if better:
        message = "These imported weights are better trained, so they replace the ones that the demons had."
        events.append(Event("import_used", "info", {"message": message, "demons": better}))
    if worse:
        message = "These imported weights are no better trained, so the demons keep the ones that they have."
        events.append(Event("import_not_used", "info", {"message": message, "demons": worse}))
    if unknown := contested - better - worse:
        message = (
            "These imported weights cannot be compared with the demons' own, which stay: a training time is "
            "unknown, weeding has changed the question, or only their own come from a real robot."
        )
        events.append(Event("import_not_compared", "warning", {"message": message, "demons": unknown}))
    return [event._replace(fields={**event.fields, "file": str(file.path)}) for event in events]
