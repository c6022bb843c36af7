"""The slow half of a reload: judges and compiles the edited config, and fetches its saved weights."""

import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd.arrays import Keys, Slots
from robotd.compiler.advice import advice_events
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware
from robotd.config.loader import ConfigFile, parse_config
from robotd.config.schema import Config
from robotd.core.core import Core
from robotd.core.training import Training
from robotd.errors import InputError, Location
from robotd.events import Event
from robotd.footprint import require_memory
from robotd.persistence.checkpoint_contents import demon_keys, unused_agent
from robotd.persistence.checkpoint_resume import continuity_of, tell
from robotd.persistence.recording_records import included_slots
from robotd.persistence.reload_succession import Inheritance, plan_inheritance
from robotd.robot.hardware import Hardware, resolve_hardware
from robotd.store.checkpoint_choice import Live, newest_of
from robotd.store.checkpoint_file import POSED, TRAINED, Extras, Traits, Weights
from robotd.store.checkpoint_store import CheckpointStore, Fetched
from robotd.store.lineage import Lineage
from robotd.store.matching import RUNNING, Saved, left_behind

# The link, the safety layer, the emulator and the disk writers are built once.
READ_AT_START = (
    "robot", "safety", "sim", "record", "loop.rate_hz",
    "checkpoints.enabled", "checkpoints.keep", "checkpoints.keep_unused_hours", "checkpoints.max_unused_mb",
)  # fmt: skip
_RESTART = "Restart robotd to apply it, or undo it and reload."

Load = tuple[Slots, Weights, Traits]


class Running(NamedTuple):
    """All that another process needs to know of a running core."""

    config_text: str
    hardware: Hardware
    streamed: tuple[str, ...]
    state_dir: Path
    lineage: Lineage
    training: Training
    posed: Extras  # by slot

    @classmethod
    def of(cls, core: Core, state_dir: Path, lineage: Lineage) -> "Running":
        agent, robot = core.agent, core.robot
        posed = {name: array for name, array in agent.keepsakes.by_demon.items() if name in POSED}
        text = core.blueprint.config.text
        return cls(text, robot.hardware, robot.signal_names, state_dir, lineage, agent.training, posed)

    def demons(self, keys: Keys) -> Live:
        columns = {TRAINED: self.training.seconds(np.arange(len(keys))), **self.posed}
        traits = np.empty(len(keys), [(name, column.dtype) for name, column in columns.items()])
        for name, column in columns.items():
            traits[name] = column
        return Live(keys, traits, self.lineage)


@dataclass
class ReloadPlan:
    blueprint: Blueprint
    keys: Keys
    inheritance: Inheritance
    removed_slots: Slots
    removed_keys: Keys
    replaces: bool  # Some of those only give way to imported weights.
    # Saved weights. Those of the demons that a recording holds must be in place at the swap.
    first_loads: list[Load]
    later_loads: deque[Load]
    extras: Extras
    checkpoint_ids: list[str]
    events: list[Event]
    counts: dict[str, int]


def plan_reload(running: Running, config: ConfigFile) -> ReloadPlan:
    earlier = parse_config(running.config_text, config.file)
    _refuse_what_needs_a_restart(earlier.value, config, running.hardware)
    old, new = (build_for_hardware(each, running.hardware) for each in (earlier, config))
    if missing := [name for name in new.readings if name not in running.streamed]:
        cause = f"the base is not streaming '{missing[0]}', so this edit needs a restart"
        raise InputError(cause, _RESTART, _first_mention(config, missing[0]))

    old_keys, keys = demon_keys(old), demon_keys(new)
    store = CheckpointStore(running.state_dir, running.lineage, config.value.checkpoints, read_only=True)
    alone = newest_of([], keys, new.shape.n_rows, old_keys)
    require_memory(new, plan_inheritance(old, new, alone.place).banks.reused_bytes(new.shape))
    fetched, loads = Fetched([], alone, {}, alone.place[:0]), []
    if config.value.checkpoints.enabled:
        parts = unused_agent(new).keepsakes.by_prefix()
        live = running.demons(old_keys)
        fetched = store.fetch(keys, new.shape.n_rows, lambda *load: loads.append(load), parts, live)
    files, found, extras, replaced = fetched
    carried = found.source == RUNNING
    inheritance = plan_inheritance(old, new, np.where(carried, found.place, -1))
    if len(replaced):  # Their banks change too.
        require_memory(new, inheritance.banks.reused_bytes(new.shape))

    continuity = continuity_of(new, keys, files, found, old_keys)
    loaded = continuity.kept - int(carried.sum())
    removed = left_behind(Saved(old_keys), [Saved(keys)])
    aside = np.union1d(removed, replaced)
    hours = config.value.checkpoints.keep_unused_hours
    told = continuity._replace(kept=loaded, unused=continuity.unused * config.value.checkpoints.enabled)
    first_loads, later_loads = _split(loads, included_slots(new))
    return ReloadPlan(
        blueprint=new,
        keys=keys,
        inheritance=inheritance,
        removed_slots=aside,
        removed_keys=old_keys[aside],
        replaces=len(replaced) > 0,
        first_loads=first_loads,
        later_loads=deque(later_loads),
        extras=extras,
        checkpoint_ids=[file.header.id for file in continuity.files],
        events=store.events + tell(told, hours) + advice_events(new),
        counts={
            "kept": continuity.kept - loaded,
            "restored": loaded,
            "fresh": continuity.fresh,
            "removed": len(removed),
        },
    )


def _refuse_what_needs_a_restart(earlier: Config, config: ConfigFile, hardware: Hardware) -> None:
    was, now = earlier.model_dump(), config.value.model_dump()
    for name in READ_AT_START:
        path, before, after = name.split("."), was, now
        for key in path:
            before, after = before[key], after[key]
        if before != after:
            if isinstance(before, dict):
                path.append(next(key for key in before if before[key] != after[key]))
            raise config.error(tuple(path), "this is read only at the start, so it needs a restart", _RESTART)
    if resolve_hardware(config).profile != hardware.profile:
        raise config.error(("robot", "model"), "the profile has changed, which needs a restart", _RESTART)


def _first_mention(config: ConfigFile, name: str) -> Location:
    lines = enumerate(config.text.splitlines(), 1)
    return Location(config.file, next((n for n, line in lines if re.match(rf"[^#]*\b{name}\b", line)), None))


def _split(loads: list[Load], first_slots: Slots) -> tuple[list[Load], list[Load]]:
    first: list[Load] = []
    later: list[Load] = []
    while loads:  # Emptied as it goes, so that the weights are held only once.
        slots, weights, traits = loads.pop(0)
        is_first = np.isin(slots, first_slots)
        for group, chosen in ((first, is_first), (later, ~is_first)):
            if chosen.any():
                group.append((slots[chosen], weights[chosen], traits[chosen]))
    return first, later
