"""Starting demons from what they learned before, and telling beforehand what a config will keep."""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd.arrays import Keys
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.events import Event
from robotd.parts import Keepsake
from robotd.persistence.checkpoint_contents import demon_keys, write_demons
from robotd.store.checkpoint_file import CheckpointFile, Extras
from robotd.store.checkpoint_store import CheckpointStore, copy_weights, match_files, newest_extras
from robotd.store.lineage import Lineage
from robotd.store.matching import FRESH, Match, Saved, left_behind

MAX_NAMES = 20


class Resumed(NamedTuple):
    lineage: Lineage
    running_s: float = 0.0
    checkpoint_ids: Sequence[str] = ()
    events: Sequence[Event] = ()


class Continuity(NamedTuple):
    """How a config's demons relate to the saved ones."""

    kept: int
    fresh: int
    fresh_names: list[str]  # a wholly fresh family is named once
    unused: int  # demons of the last checkpoint that the config no longer has
    files: list[CheckpointFile]


def resume(core: Core, state_dir: Path, lineage: Lineage) -> Resumed:
    blueprint = core.blueprint
    config = blueprint.config.value.checkpoints
    if not config.enabled:
        return Resumed(lineage)
    store = CheckpointStore(state_dir, lineage, config)
    keys = demon_keys(blueprint)
    put, parts = partial(write_demons, core.agent), core.agent.keepsakes.by_prefix()
    files, found, extras, _ = store.fetch(keys, blueprint.shape.n_rows, put, parts)
    own = store.own(files)
    continuity = continuity_of(blueprint, keys, files, found, _last_keys(own))
    # Weights that are in use again may be in no other file until the next save. That reports a bad folder.
    filled = {name.partition("/")[0] for name in extras}
    in_use = continuity.files + [next(file for file in files if part in file.parts) for part in filled]
    with contextlib.suppress(OSError):
        store.trim(blueprint.config.value.record.min_free_mb * 1e6, in_use)
    events = store.events + _fill_keepsakes(core.agent, extras)
    running_s = max((file.header.running_s for file in own), default=0.0)
    ids = [file.header.id for file in continuity.files]
    return Resumed(lineage, running_s, ids, events + tell(continuity, config.keep_unused_hours))


def preview(blueprint: Blueprint, state_dir: Path, lineage: Lineage) -> tuple[Continuity, list[str]] | None:
    """What `resume` would do, and which learners would start fresh. None if nothing is saved.

    It reads no weights and changes no file.
    """
    config = blueprint.config.value.checkpoints
    store = CheckpointStore(state_dir, lineage, config, read_only=True)
    files, keys = store.sources() if config.enabled else [], demon_keys(blueprint)
    found = match_files(files, keys, blueprint.shape.n_rows)
    continuity = continuity_of(blueprint, keys, files, found, _last_keys(store.own(files)))
    return (continuity, _unsaved_learners(blueprint, files)) if files else None


def start_from(agent: Agent, files: Sequence[CheckpointFile]) -> list[Event]:
    blueprint = agent.blueprint
    keys = demon_keys(blueprint)
    found = copy_weights(files, keys, blueprint.shape.n_rows, partial(write_demons, agent))
    events = _fill_keepsakes(agent, newest_extras(files, agent.keepsakes.by_prefix()))
    return events + tell(continuity_of(blueprint, keys, files, found, None), 0)


def _fill_keepsakes(agent: Agent, extras: Extras) -> list[Event]:
    filled = agent.keepsakes.fill(extras)
    agent.keepsakes.restored()
    return tell_learners(agent.blueprint, filled)


def _unsaved_learners(blueprint: Blueprint, files: Sequence[CheckpointFile]) -> list[str]:
    saved = {part.partition("-")[0] for file in files for part in file.parts}
    return [spec.name for spec in blueprint.learners if f"{spec.key:016x}" not in saved]


def tell_learners(blueprint: Blueprint, filled: Sequence[Keepsake]) -> list[Event]:
    keys = {part.key for part in filled}
    if fresh := [spec.name for spec in blueprint.learners if spec.key not in keys]:
        message = "Nothing was saved for these learners as they are now defined, so they start fresh."
        return [Event("fresh_learners", "info", {"message": message, "names": fresh})]
    return []


def _last_keys(own: Sequence[CheckpointFile]) -> Keys | None:
    return next((file.keys for file in own if not file.header.unused), None)


def continuity_of(
    blueprint: Blueprint,
    keys: Keys,
    files: Sequence[CheckpointFile],
    found: Match,
    last_keys: Keys | None,
) -> Continuity:
    is_fresh = (found.source == FRESH)[blueprint.slot_of]
    names: list[str] = []
    for family in blueprint.catalog.families.values():
        members = np.flatnonzero(is_fresh[family.first : family.first + family.size]) + family.first
        if len(members) == family.size:
            names.append(family.name)
        elif len(names) < MAX_NAMES:
            names += map(family.member_name, members[:MAX_NAMES].tolist())
    unused = 0 if last_keys is None else len(left_behind(Saved(last_keys), [Saved(keys)]))
    used = [files[number] for number in np.unique(found.source).tolist() if number >= 0]
    fresh = int(is_fresh.sum())
    return Continuity(len(keys) - fresh, fresh, names[:MAX_NAMES], unused, used)


def tell(continuity: Continuity, keep_unused_hours: float) -> list[Event]:
    events = []
    if continuity.files:
        files = [str(file.path) for file in continuity.files]
        fields = {"message": "Loaded saved weights.", "demons": continuity.kept, "files": files}
        events.append(Event("weights_loaded", "info", fields))
    if continuity.fresh:
        message = "No saved weights answer these demons' questions, so they start fresh."
        fields = {"message": message, "demons": continuity.fresh, "names": continuity.fresh_names}
        events.append(Event("fresh_start", "info", fields))
    if continuity.unused:
        message = (
            f"Weights that this config does not use are kept for {keep_unused_hours:g} hours of running."
        )
        events.append(Event("unused_weights", "info", {"message": message, "demons": continuity.unused}))
    return events
