"""Gives a replayed horde the weights that the recorded one had."""

import contextlib
from pathlib import Path

import numpy as np

from robotd.core.agent import Agent
from robotd.core.blueprint import Blueprint
from robotd.core.checkpoint_resume import demon_keys, start_from
from robotd.core.checkpoint_saving import weight_slices
from robotd.core.recording_records import EXACT, horde_layout
from robotd.events import Event
from robotd.horde import excerpt
from robotd.horde.horde import Horde
from robotd.store.checkpoint_file import DamagedCheckpointError
from robotd.store.checkpoint_store import find_by_id
from robotd.store.matching import Indices, Saved, match
from robotd.store.trace_format import Setup, Sync


def slots_named(blueprint: Blueprint, names: list[str]) -> Indices:
    demons = [blueprint.catalog.find(name) for name in names]
    return blueprint.slot_of[np.array(demons, np.intp)].astype(np.intp)


def carry_over(old: Agent, new: Agent) -> None:
    """Demons whose question a changed config still asks keep their weights."""
    found = match(demon_keys(new.blueprint), [Saved(demon_keys(old.blueprint))])
    kept, start = np.flatnonzero(found.source == 0), 0
    for weights, scales in weight_slices(old.horde, found.place[kept], old.blueprint.shape.n_rows):
        new.horde.write_weights(kept[start : start + len(weights)], weights, scales)
        start += len(weights)
    old.horde.close()


def forget(agent: Agent) -> None:
    blueprint = agent.blueprint
    agent.horde.close()
    agent.horde = Horde(blueprint.banks, blueprint.shape, threads=blueprint.config.value.loop.threads)


def restore(agent: Agent, path: Path, setup: Setup, sync: Sync, *, same_run: bool) -> list[Event]:
    if sync.horde != "included":
        return []
    blueprint, events = agent.blueprint, []
    slots = slots_named(blueprint, sync.names)
    if len(slots) < blueprint.n_demons and not same_run:
        events = _restore_the_rest(agent, path, setup, sync)
    agent.horde.cut()
    if sync.layout == horde_layout(blueprint) and sync.slots == slots.tolist():
        exact = {name.removeprefix(EXACT): a for name, a in sync.arrays.items() if name.startswith(EXACT)}
        excerpt.put(agent.horde, slots, exact)
    else:
        agent.horde.write_weights(slots, sync.arrays["weights"])
    return events


def _restore_the_rest(agent: Agent, path: Path, setup: Setup, sync: Sync) -> list[Event]:
    files = find_by_id(path.resolve().parent.parent, setup.resumed_from) if sync.reason == "start" else None
    if files:
        with contextlib.suppress(DamagedCheckpointError):
            return start_from(agent, files)
    others = agent.blueprint.n_demons - len(sync.names)
    message = (
        f"The starting weights of {others:,} demons are gone, so they learn without them. "
        f"The file holds those of the other {len(sync.names)}, which replay as recorded"
    )
    return [Event("starting_weights_gone", "warning", {"message": message, "file": str(path)})]
