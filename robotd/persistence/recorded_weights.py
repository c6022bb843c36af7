"""Gives a replayed horde the weights that the recorded one had."""

import contextlib
from pathlib import Path

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.events import Event
from robotd.horde import excerpt
from robotd.parts import Arrays
from robotd.persistence.checkpoint_contents import demon_keys, write_demons, write_traits
from robotd.persistence.checkpoint_resume import start_from
from robotd.persistence.recording_records import EXACT, KEPT, exact_state, horde_layout
from robotd.persistence.reload_succession import Succession, plan_inheritance
from robotd.store.checkpoint_file import DamagedCheckpointError
from robotd.store.checkpoint_store import find_by_id
from robotd.store.matching import Saved, match
from robotd.store.trace_format import Setup, Sync


def slots_named(blueprint: Blueprint, names: list[str]) -> Slots:
    demons = [blueprint.catalog.find(name) for name in names]
    return blueprint.slot_of[np.array(demons, np.intp)].astype(np.intp)


def carry_over(core: Core, blueprint: Blueprint) -> None:
    """Gives the core another config's agent, as a reload does."""
    sources = match(demon_keys(blueprint), [Saved(demon_keys(core.blueprint))]).place
    succession = Succession(core, blueprint, plan_inheritance(core.blueprint, blueprint, sources))
    succession.build_agent()
    for _ in succession.prepare({}):
        pass
    succession.swap()
    succession.settle()
    succession.handover.release()


def forget(core: Core) -> None:
    core.agent.horde.close()
    core.agent = Agent(core.blueprint, core.robot.signal_names, core.robot.readings, core.agent.seed)


def restore(agent: Agent, path: Path, setup: Setup, sync: Sync, *, same_run: bool) -> list[Event]:
    events = []
    if sync.horde == "included":
        slots = slots_named(agent.blueprint, sync.names)
        if len(slots) < agent.blueprint.n_demons and not same_run:
            events = _restore_the_rest(agent, path, setup, sync)
        elif len(slots) < agent.blueprint.n_demons and sync.reason == "reload" and setup.resumed_from:
            message = "A reload brought back saved weights. Demons outside the sample learn without them."
            events = [Event("starting_weights_gone", "warning", {"message": message, "file": str(path)})]
        _restore_the_included(agent, slots, sync)
    agent.keepsakes.fill(_under(KEPT, sync.arrays))
    agent.keepsakes.restored()
    return events


def _restore_the_included(agent: Agent, slots: Slots, sync: Sync) -> None:
    write_traits(agent, slots, sync.arrays["traits"])
    if sync.layout != horde_layout(agent.blueprint) or sync.slots != slots.tolist():
        agent.horde.cut()
        write_demons(agent, slots, sync.arrays["weights"], sync.arrays["traits"])
    # Putting them in place costs the other demons their traces, so it is not done without need.
    elif any(a.tobytes() != sync.arrays[name].tobytes() for name, a in exact_state(agent, slots).items()):
        agent.horde.cut()
        excerpt.put(agent.horde, slots, _under(EXACT, sync.arrays))


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _restore_the_rest(agent: Agent, path: Path, setup: Setup, sync: Sync) -> list[Event]:
    files = find_by_id(path.resolve().parent.parent, setup.resumed_from) if sync.reason == "start" else None
    if files:
        with contextlib.suppress(DamagedCheckpointError):
            return start_from(agent, files)
    others = agent.blueprint.n_demons - len(sync.names)
    message = (
        f"The starting weights of {others:,} demons are gone, so they learn without them. "
        f"The file holds those of the other {len(sync.names)}, which replay as recorded."
    )
    return [Event("starting_weights_gone", "warning", {"message": message, "file": str(path)})]
