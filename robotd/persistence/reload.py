"""Gives a running core the agent of an edited config, which carries on wherever the two mean the same.

`plan_reload` is slow, and runs in another process. `Reload` runs in the loop, between ticks.
"""

import re
import time
from collections import deque
from collections.abc import Iterator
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
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.core.health import Training
from robotd.errors import InputError, Location
from robotd.events import Event
from robotd.expressions.syntax import Op
from robotd.footprint import require_memory
from robotd.horde.handover import Handover, HandoverPlan, plan_handover
from robotd.horde.progress import ProgressHandover
from robotd.parts import Arrays, Keepsake
from robotd.persistence.checkpoints import Checkpointer, continuity_of, tell, tell_learners
from robotd.persistence.recording import Recorder, included_slots
from robotd.persistence.state import demon_keys, slices, unused_agent, write_demons, write_traits
from robotd.robot.hardware import Hardware, resolve_hardware
from robotd.store.checkpoint.file import POSED, SCALE, TRAINED, Extras, Traits, Weights
from robotd.store.checkpoint.folder import CheckpointStore, Fetched
from robotd.store.checkpoint.matching import RUNNING, Live, Saved, left_behind, newest_of
from robotd.store.state_dir import Lineage


class Inheritance(NamedTuple):
    """What goes where. Pairs are of a place in the new agent and one in the old."""

    banks: HandoverPlan
    slots: tuple[Slots, Slots]
    registers: tuple[Slots, Slots]
    memory: list[tuple[slice, slice]]
    probes: list[tuple[int, int]]
    same_pool: bool


def plan_inheritance(old: Blueprint, new: Blueprint, sources: Slots) -> Inheritance:
    """`sources` holds, for each new slot, the old one whose weights it takes, or -1."""
    heirs = np.flatnonzero(sources >= 0)
    _, new_registers, old_registers = np.intersect1d(
        new.identity.registers, old.identity.registers, return_indices=True
    )
    old_cells = dict(_memory_cells(old))
    old_probes = {slot: probe for probe, slot in enumerate(old.probes.slots.tolist())}
    probed = enumerate(sources[new.probes.slots].tolist())
    return Inheritance(
        plan_handover(old.banks, new.banks, sources),
        (heirs, sources[heirs]),
        (new_registers, old_registers),
        [(cells, old_cells[key]) for key, cells in _memory_cells(new) if key in old_cells],
        [(probe, old_probes[slot]) for probe, slot in probed if slot in old_probes],
        same_pool=old.pool is not None
        and new.pool is not None
        and np.array_equal(new.pool.plots["size"], old.pool.plots["size"])
        and np.array_equal(sources[new.pool.slots], old.pool.slots),
    )


def _memory_cells(blueprint: Blueprint) -> list[tuple[int, slice]]:
    """The meaning and the cells of each operation that remembers."""
    program, keys = blueprint.program, blueprint.identity.registers
    rows = np.concatenate(program.code).tolist()
    starts = sorted({(cell, register) for op, register, *_, cell in rows if op >= Op.AVERAGE})
    ends = [cell for cell, _ in starts[1:]] + [program.memory_size]
    return [
        (int(keys[register]), slice(cell, end)) for (cell, register), end in zip(starts, ends, strict=False)
    ]


class AgentSwap:
    """Call `build_agent`, `prepare` and `handover.advance` as the old agent runs; then `swap`, `settle`."""

    def __init__(self, core: Core, blueprint: Blueprint, inheritance: Inheritance) -> None:
        self._core = core
        self._blueprint = blueprint
        self._inheritance = inheritance
        self.old = core.agent
        threads = blueprint.config.value.loop.threads
        self.handover = Handover(
            self.old.horde, blueprint.banks, blueprint.shape, inheritance.banks, threads=threads
        )

    def build_agent(self) -> None:
        robot = self._core.robot
        self.new = Agent(
            self._blueprint, robot.signal_names, robot.readings, self.old.seed, self.handover.horde
        )

    def prepare(self, saved: Arrays) -> Iterator[None]:
        """In short steps. `saved` serves the keepsakes that the old agent lacks."""
        meter = self.new.curiosity.meter
        yield from meter.fault_in()
        self._filled = self.new.keepsakes.fill(saved)
        self._progress = ProgressHandover(self.old.curiosity.meter, meter, *self._inheritance.slots)
        yield from self._progress.copy()

    def swap(self) -> list[Keepsake]:
        """Between two ticks. Returns the keepsakes that do not start fresh."""
        old, new = self.old, self.new
        self.handover.finish()
        self._progress.finish()
        self._carry_state()
        heirs, sources = self._inheritance.slots
        for name in new.keepsakes.by_demon.keys() & old.keepsakes.by_demon.keys():
            new.keepsakes.by_demon[name][heirs] = old.keepsakes.by_demon[name][sources]
        new.training.restart(heirs, old.training.seconds(sources))
        new.health.resets = old.health.resets
        if not len(heirs):
            new.interrupt()
        self._core.agent = new
        self._core.robot.want(new.blueprint.readings)
        return self._filled + new.keepsakes.fill(old.keepsakes.arrays(passing=True))

    def settle(self) -> None:
        """Once every demon's traits are in place, and before the next tick."""
        old, new = self.old, self.new
        new.keepsakes.restored()
        if old.weeding and new.weeding and self._inheritance.same_pool:
            new.weeding.take_over(old.weeding)

    def _carry_state(self) -> None:
        old, new, inheritance = self.old, self.new, self._inheritance
        was, now = old.blueprint, new.blueprint
        before, state = old.snapshot(), new.snapshot()
        state["steps"] = before["steps"]
        if (speeds := was.wheel_speeds[before["last_action"]]) in now.wheel_speeds:
            same = was.wheel_speeds == now.wheel_speeds
            state["last_action"] = before["last_action"] if same else now.wheel_speeds.index(speeds)
            state["ticks_to_decision"] = min(before["ticks_to_decision"], now.decide_every - 1)
        if (was.shape.n_features, was.shape.n_active) == (now.shape.n_features, now.shape.n_active):
            state["features"] = before["features"]
        for cells, old_cells in inheritance.memory:
            state["memory"][cells] = before["memory"][old_cells]
        new.machine.values[inheritance.registers[0]] = old.machine.values[inheritance.registers[1]]
        if len(inheritance.probes) < len(now.probes.slots):
            # A demon that is read for the first time would otherwise seem to have predicted 0.
            new.restore(state)
            new.probe()
            state["predictions"] = new.snapshot()["predictions"]
        for probe, old_probe in inheritance.probes:
            state["predictions"][probe] = before["predictions"][old_probe]
        new.restore(state)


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


class Reload:
    """Call `advance` between ticks until it says that all is done."""

    def __init__(self, core: Core, recorder: Recorder, saver: Checkpointer, plan: ReloadPlan) -> None:
        self._core, self._recorder, self._saver, self._plan = core, recorder, saver, plan
        self.report: list[Event] = []  # filled once the new config runs, with all its weights
        self._deadline_ns: int | None = None
        self._loads = plan.later_loads
        self._swapped = False
        self._steps = self._run()

    def advance(self, deadline_ns: int | None = None) -> bool:
        self._deadline_ns = deadline_ns
        return next(self._steps, True)

    def close(self) -> None:
        """The run is ending. Its last checkpoint must hold the weights that were still to be loaded."""
        while self._swapped and not self.report:
            self.advance()

    def _out_of_time(self) -> bool:
        return self._deadline_ns is not None and time.monotonic_ns() >= self._deadline_ns

    def _run(self) -> Iterator[bool]:
        plan = self._plan
        swap = AgentSwap(self._core, plan.blueprint, plan.inheritance)
        yield False
        swap.build_agent()
        yield False
        maker = self._recorder.maker_for(plan.blueprint, plan.checkpoint_ids)
        yield False
        for _ in swap.prepare(plan.extras):
            if self._out_of_time():
                yield False
        yield False
        while not swap.handover.advance(self._deadline_ns):
            yield False
        events = self._swap(swap)
        self._recorder.reloaded(maker)
        yield from self._load_the_rest()
        self._saver.held = False
        fields = {"message": "The edited config is running.", "config": plan.blueprint.config.file}
        self.report = [Event("reloaded", "info", fields | plan.counts), *plan.events, *events]
        self._core.events += self.report
        yield False
        while self._saver.keeping_aside or not swap.handover.release(self._deadline_ns):
            yield False

    def _swap(self, swap: AgentSwap) -> list[Event]:
        plan, old, new = self._plan, swap.old, swap.new
        filled = swap.swap()
        for load in plan.first_loads:
            write_demons(new, *load)
        for slots, _, traits in plan.later_loads:
            write_traits(new, slots, traits)
        swap.settle()
        self._swapped = self._saver.held = True
        self._saver.reloaded(plan.keys)
        carried_on = new.keepsakes.arrays(passing=False)
        left = {name: a for name, a in old.keepsakes.arrays(passing=False).items() if name not in carried_on}
        self._saver.keep_aside(old, plan.removed_keys, plan.removed_slots, left, replaced=plan.replaces)
        return tell_learners(plan.blueprint, filled)

    def _load_the_rest(self) -> Iterator[bool]:
        agent = self._core.agent
        if not self._loads:
            return
        yield False
        while self._loads:
            slots, weights, traits = self._loads.popleft()
            for some in slices(len(slots), agent.blueprint.shape.n_rows):
                agent.horde.write_weights(slots[some], weights[some], traits[SCALE][some])
                if self._out_of_time():
                    yield False
