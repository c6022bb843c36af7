"""Which file each demon starts from: the newest that has it, unless an imported one is better trained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Keys
from robotd.events import Event
from robotd.store.checkpoint_file import POSED, TRAINED, CheckpointFile, Traits, trait
from robotd.store.lineage import Lineage
from robotd.store.matching import FRESH, RUNNING, Match, Saved, match

IMPORT = "import"


class Live(NamedTuple):
    """The demons of a running robot. They are newer than any file's."""

    keys: Keys
    traits: Traits
    lineage: Lineage


class Choice(NamedTuple):
    found: Match
    replaced: Match  # only of the demons whose own weights gave way to imported ones: where those are
    events: list[Event]


def choose(files: Sequence[CheckpointFile], keys: Keys, rows: int, live: Live | None = None) -> Choice:
    newest = newest_of(files, keys, rows, live.keys if live else None)
    found, events = Match(newest.source.copy(), newest.place.copy()), []
    imports = [number for number, file in enumerate(files) if file.path.parent.name == IMPORT]
    for number in imports:
        file = files[number]
        places = newest_of([file], keys, rows).place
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
    return Choice(found, Match(newest.source[replaced], newest.place[replaced]), events)


def newest_of(files: Sequence[CheckpointFile], keys: Keys, rows: int, running: Keys | None = None) -> Match:
    saved = [Saved(file.keys if file.header.rows == rows else keys[:0], file.header.unused) for file in files]
    found = match(keys, [Saved(keys[:0] if running is None else running), *saved])
    return Match(
        np.select([found.source > 0, found.source == 0], [found.source - 1, RUNNING], FRESH), found.place
    )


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
