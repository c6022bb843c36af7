"""Checks the demons and signals that a user names, before a playback runs.

A name that the first config lacks may come with a reload, or with a later run.
"""

from collections.abc import Iterator, Sequence

from robotd.compiler.blueprint import Blueprint
from robotd.errors import InputError, suggest
from robotd.offline.playback import Playback
from robotd.offline.trace_playback import TracePlayback
from robotd.scoring.questions import demons_named


def require_demons(playback: Playback, names: Sequence[str]) -> None:
    for name in names:
        if not any(demons_named(blueprint, name) for blueprint in _blueprints(playback)):
            known = [each for blueprint in _blueprints(playback) for each in blueprint.catalog.some_names()]
            raise InputError(f"no demon is named '{name}'", suggest(name, dict.fromkeys(known)))


def require_signals(playback: Playback, names: Sequence[str]) -> None:
    for name in names:
        if name in playback.signal_names:
            continue
        later = [
            each for blueprint in _blueprints(playback) for each in (*blueprint.signals, *blueprint.readings)
        ]
        if name not in later:
            raise InputError(f"no signal is named '{name}'", suggest(name, playback.signal_names))


def _blueprints(playback: Playback) -> Iterator[Blueprint]:
    yield playback.blueprint
    if isinstance(playback, TracePlayback):
        yield from playback.other_blueprints
