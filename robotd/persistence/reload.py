"""Gives a running core the agent of an edited config, which carries on wherever the two mean the same.

`plan_reload` is slow, and runs in another process. `Reload` runs in the loop, between ticks.
"""

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Keys, Slots
from robotd.compiler.advice import advice_events
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware
from robotd.config.loader import ConfigFile, parse_config
from robotd.config.schema import Config
from robotd.core.agent import Agent, Inheritance
from robotd.core.core import Core
from robotd.core.health import Training
from robotd.core.inputs import Inputs
from robotd.errors import InputError, Location
from robotd.events import Event
from robotd.footprint import require_memory
from robotd.horde import handover
from robotd.horde.handover import Handover, HandoverPlan, plan_handover
from robotd.jit import MachineCode, machine_code
from robotd.parts import Arrays
from robotd.persistence.checkpoints import Checkpointer, continuity_of, tell
from robotd.persistence.description import (
    convert_learners,
    demon_keys,
    describe,
    layout_of,
    learners_of,
    saved_learners,
    wanted_by,
)
from robotd.persistence.recording import Recorder, included_slots
from robotd.persistence.state import Loader, read_demons, row_visits, slices, unused_agent
from robotd.robot.driver import Hardware
from robotd.robot.hardware import resolve_hardware
from robotd.store.checkpoint.file import POSED, Extras, Learner, Traits, Weights, as_traits
from robotd.store.checkpoint.folder import CheckpointStore, Fetched
from robotd.store.checkpoint.layout import Conversion, Layout
from robotd.store.checkpoint.matching import RUNNING, Live, Saved, left_behind, match, newest_of
from robotd.store.state_dir import Lineage

# The link, the safety layer, the emulator and the disk writers are built once.
READ_AT_START = (
    "robot", "devices", "safety", "sim", "record", "loop.rate_hz",
    "checkpoints.enabled", "checkpoints.keep", "checkpoints.keep_unused_hours", "checkpoints.max_unused_mb",
)  # fmt: skip
_RESTART = "Restart robotd to apply it, or undo it and reload."

Load = tuple[Slots, Weights, Traits]


class Transfer(NamedTuple):
    """How an agent's knowledge reaches the next: handed over if the rows stay, and else converted."""

    banks: HandoverPlan
    inheritance: Inheritance
    conversion: Conversion
    learners: list[Learner]  # the old ones
    sources: Slots  # for each new slot, the old one whose weights are converted for it, or -1
    early: Slots  # the new slots that are converted before the swap
    at_swap: Slots

    @classmethod
    def of(cls, old: Blueprint, new: Blueprint, sources: Slots, visits: Floats) -> "Transfer":
        was, now, nobody = layout_of(old), layout_of(new), np.full(len(sources), -1)
        handed, converted = (sources, nobody) if was.key == now.key else (nobody, sources)
        slots = np.flatnonzero(converted >= 0)
        at_swap = np.isin(slots, included_slots(new))
        banks, inheritance = plan_handover(old.banks, new.banks, handed), Inheritance.of(old, new, handed)
        conversion = Conversion(was, now, visits)
        return cls(
            banks, inheritance, conversion, learners_of(old), converted, slots[~at_swap], slots[at_swap]
        )


class AgentSwap:
    """Call `build_agent`, `prepare`, `handover.advance` and `convert` between ticks, then `finish`."""

    def __init__(self, core: Core, blueprint: Blueprint, transfer: Transfer) -> None:
        self._core, self._blueprint, self._transfer = core, blueprint, transfer
        self._inheritance, self._saved = transfer.inheritance, set[str]()
        self.old = core.agent
        threads = blueprint.config.value.loop.threads
        self.handover = Handover(
            self.old.horde, blueprint.banks, blueprint.shape, transfer.banks, threads=threads
        )

    def build_agent(self) -> None:
        self._inputs = inputs = Inputs(self._blueprint.config.value.inputs, self._core.robot)
        self.new = Agent(
            self._blueprint, inputs.signal_names, inputs.readings, self.old.seed, self.handover.horde
        )
        self.loader = Loader(self.new)

    def prepare(self, saved: Arrays) -> Iterator[None]:
        """In short steps. `saved` serves the states that the old agent lacks."""
        self.loader.states(saved)
        self._saved = set(saved)
        yield from self.new.prepare_to_inherit(self.old, self._inheritance)

    def convert(self, slots: Slots) -> Iterator[None]:
        """In short steps. What a demon learns between its step and the swap is lost."""
        transfer, shapes = self._transfer, (self.old.blueprint.shape, self._blueprint.shape)
        for some in slices(len(slots), max(shapes, key=lambda shape: shape.n_rows)):
            learned = read_demons(self.old, transfer.sources[slots[some]])
            self.loader.demons(slots[some], *transfer.conversion.demons(*learned))
            yield

    def finish(self, loads: Iterable[Load] = (), later_loads: Iterable[Load] = ()) -> list[Event]:
        """Between two ticks. The weights of `later_loads` are the caller's to give to `loader`."""
        self.handover.finish()
        transfer, states = self._transfer, self.old.states.arrays(transient=True)
        for _ in self.convert(transfer.at_swap):
            pass
        self.new.inherit(self.old, self._inheritance)
        if not transfer.conversion.keeps_states:
            converted = convert_learners(self.new, transfer.learners, states, transfer.conversion)
            self.loader.states({name: array for name, array in converted.items() if name not in self._saved})
        self._core.agent = self.new
        self._core.take_inputs(self._inputs)
        self._core.robot.want(self.new.blueprint.readings)
        for load in loads:
            self.loader.demons(*load)
        for slots, _, traits in later_loads:
            self.loader.traits(slots, traits)
        return self.loader.finish(states)


def swap_now(core: Core, blueprint: Blueprint, sources: Slots | None = None) -> None:
    """A whole reload at once, with no saved weights. Demons inherit by meaning, unless `sources` is given."""
    old = core.blueprint
    as_then = old.config.version_1 and blueprint.config.version_1
    if sources is None:
        was, now = (np.stack(one.keys(), axis=1) if as_then else demon_keys(one) for one in (old, blueprint))
        sources = match(now, [Saved(was)]).place
    transfer = Transfer.of(old, blueprint, sources, row_visits(core.agent))
    swap = AgentSwap(core, blueprint, transfer._replace(learners=[]) if as_then else transfer)
    swap.build_agent()
    swap.handover.advance()
    for _ in chain(swap.prepare({}), swap.convert(transfer.early)):
        pass
    swap.finish()
    swap.handover.release()


class Running(NamedTuple):
    """All that another process needs to know of a running core."""

    config_text: str
    hardware: Hardware
    streamed: tuple[str, ...]
    state_dir: Path
    lineage: Lineage
    training: Training
    posed: Extras  # by slot
    visits: Floats

    @classmethod
    def of(cls, core: Core, state_dir: Path, lineage: Lineage) -> "Running":
        agent, robot = core.agent, core.robot
        posed = {
            name: array
            for name, array in (agent.weeding.traits if agent.weeding else {}).items()
            if name in POSED
        }
        text = core.blueprint.config.text
        return cls(
            text,
            robot.hardware,
            robot.signal_names,
            state_dir,
            lineage,
            agent.training,
            posed,
            row_visits(agent),
        )

    def demons(self, keys: Keys, layout: Layout) -> Live:
        traits = as_traits({**self.training.read_traits(np.arange(len(keys))), **self.posed})
        return Live(keys, traits, self.lineage, layout)


@dataclass
class ReloadPlan:
    blueprint: Blueprint
    keys: Keys
    description: bytes
    transfer: Transfer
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
    kernels: list[MachineCode]


def plan_reload(running: Running, config: ConfigFile) -> ReloadPlan:
    earlier = parse_config(running.config_text, config.file)
    _refuse_what_needs_a_restart(earlier.value, config, running.hardware)
    old, new = (build_for_hardware(each, running.hardware) for each in (earlier, config))
    if missing := [name for name in new.readings if name not in (*running.streamed, *config.value.inputs)]:
        cause = f"the base is not streaming '{missing[0]}', so this edit needs a restart"
        raise InputError(cause, _RESTART, _first_mention(config, missing[0]))

    old_keys, wanted = demon_keys(old), wanted_by(new)
    keys, live = wanted.keys, running.demons(old_keys, layout_of(old))
    converts = live.layout.key != wanted.layout.key
    store = CheckpointStore(running.state_dir, running.lineage, config.value.checkpoints, read_only=True)
    alone = newest_of([], wanted, live)
    require_memory(
        new, 0 if converts else plan_handover(old.banks, new.banks, alone.place).reused_bytes(new.shape)
    )
    fetched, loads, agent = Fetched([], alone, {}, alone.place[:0]), [], unused_agent(new)
    if config.value.checkpoints.enabled:
        fetched = store.fetch(wanted, lambda *load: loads.append(load), agent.states.by_prefix, live)
        converted = saved_learners(agent, fetched.files, but=old.lasting_identity.learners)
        fetched = fetched._replace(extras={**converted, **fetched.extras})
    files, found, extras, replaced = fetched
    carried = found.source == RUNNING
    sources = np.where(carried, found.place, -1)
    transfer = Transfer.of(old, new, sources, running.visits)
    if len(replaced):  # Their banks change too.
        require_memory(new, transfer.banks.reused_bytes(new.shape))

    continuity = continuity_of(new, keys, files, found, old_keys)
    loaded = continuity.kept - int(carried.sum())
    removed = left_behind(Saved(old_keys), [Saved(keys)])
    keeps_states = transfer.conversion.keeps_states
    aside = np.union1d(removed, replaced) if keeps_states else np.arange(len(old_keys))
    hours = config.value.checkpoints.keep_unused_hours
    told = continuity._replace(kept=loaded, unused=continuity.unused * config.value.checkpoints.enabled)
    first_loads, later_loads = _split(loads, included_slots(new))
    return ReloadPlan(
        blueprint=new,
        keys=keys,
        description=describe(new).model_dump_json().encode(),
        transfer=transfer,
        removed_slots=aside,
        removed_keys=old_keys[aside],
        replaces=len(replaced) > 0 and keeps_states,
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
        kernels=_kernels_for(agent),
    )


def _kernels_for(agent: Agent) -> list[MachineCode]:
    """The loop may have only what its first config used, and must not compile."""
    handover.warm_up(agent.horde)
    agent.load_kernels()
    return machine_code()


def _refuse_what_needs_a_restart(earlier: Config, config: ConfigFile, hardware: Hardware) -> None:
    was, now = earlier.model_dump(), config.value.model_dump()
    for name in READ_AT_START:
        path, before, after = name.split("."), was, now
        for key in path:
            before, after = before[key], after[key]
        if before != after:
            if isinstance(before, dict):
                path.append(next(key for key in before | after if before.get(key) != after.get(key)))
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
        for kernel in plan.kernels:
            if kernel.load():
                yield False
        swap = AgentSwap(self._core, plan.blueprint, plan.transfer)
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
        for _ in swap.convert(plan.transfer.early):
            if self._out_of_time():
                yield False
        if len(plan.transfer.early):  # The swap needs a whole tick's slack.
            yield False
        events = self._swap(swap)
        self._recorder.reloaded(maker)
        yield from self._load_the_rest(swap.loader)
        self._saver.held = False
        fields = {"message": "The edited config is running.", "config": plan.blueprint.config.file}
        self.report = [Event("reloaded", "info", fields | plan.counts), *plan.events, *events]
        self._core.events += self.report
        yield False
        while self._saver.keeping_aside or not swap.handover.release(self._deadline_ns):
            yield False

    def _swap(self, swap: AgentSwap) -> list[Event]:
        plan, old, new = self._plan, swap.old, swap.new
        events = swap.finish(plan.first_loads, plan.later_loads)
        self._swapped = self._saver.held = True
        self._saver.reloaded(plan.keys, plan.description)
        carried_on = new.states.arrays(transient=False)
        left = {name: a for name, a in old.states.arrays(transient=False).items() if name not in carried_on}
        self._saver.keep_aside(old, plan.removed_keys, plan.removed_slots, left, replaced=plan.replaces)
        return events

    def _load_the_rest(self, loader: Loader) -> Iterator[bool]:
        if not self._loads:
            return
        yield False
        while self._loads:
            slots, weights, traits = self._loads.popleft()
            for some in slices(len(slots), self._plan.blueprint.shape):
                loader.weights(slots[some], weights[some], traits[some])
                if self._out_of_time():
                    yield False
