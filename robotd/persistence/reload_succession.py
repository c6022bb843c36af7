"""Gives a core the agent of an edited config, which carries on wherever the two mean the same."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.expressions.syntax import Op
from robotd.horde.handover import Handover, HandoverPlan, plan_handover
from robotd.horde.progress import ProgressHandover
from robotd.parts import Arrays, Keepsake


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


class Succession:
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
