"""Which signals and predictions an export holds, as a playback's config changes on the way."""

from collections.abc import Sequence

import numpy as np

from robotd.compiler.blueprint import Blueprint
from robotd.errors import InputError
from robotd.offline.names import require_demons
from robotd.offline.playback import Playback
from robotd.scoring.questions import demons_named

# A spreadsheet has 16,384 columns.
MAX_DEMONS = 16_000


class Columns:
    """The signals, and the wanted demons and families; with none wanted, every demon."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self.signal_names: Sequence[str] = ()
        self.demon_names: list[str] = []
        self._wanted = wanted
        self._blueprint: Blueprint | None = None

    def follow(self, playback: Playback) -> bool:
        """Call on every tick. True on the first, and whenever the names may have changed."""
        blueprint = playback.blueprint
        if blueprint is self._blueprint and playback.signal_names is self.signal_names:
            return False
        if self._blueprint is None:
            require_demons(playback, self._wanted)
        self._blueprint, self.signal_names = blueprint, playback.signal_names
        demons = _chosen_demons(blueprint, self._wanted)
        self.demon_names = [blueprint.catalog.name(demon) for demon in demons]
        self._slots = blueprint.slot_of[np.array(demons, np.intp)]
        return True

    def predictions(self, playback: Playback) -> list[float]:
        if not playback.agent.steps:  # None has been made yet.
            return [np.nan] * len(self._slots)
        values: list[float] = playback.agent.horde.predictions[self._slots].tolist()
        return values


def _chosen_demons(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    spans = [demons_named(blueprint, name) for name in names] or [range(blueprint.n_demons)]
    if (count := sum(map(len, spans))) > MAX_DEMONS:
        cause = f"{count:,} demons are too many to export, and {MAX_DEMONS:,} is the most"
        raise InputError(cause, "Choose some with --demon NAME, which also takes a family's name.")
    return list(dict.fromkeys(demon for span in spans for demon in span))
