"""The agent: readings in, an action out, and then learning. It knows nothing of bytes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.behavior.choice import Choice, draw_action
from robotd.binding import bind
from robotd.compiler import horde_inputs
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.compiler.scope import ACTION, CHOSEN, SENSED, VALUED
from robotd.core.health import Health, Training
from robotd.core.learners import Learners
from robotd.core.ranges import Ranges
from robotd.curiosity.progress import Curiosity
from robotd.curiosity.questions import with_own_questions
from robotd.curiosity.weeding import Weeding
from robotd.expressions.program import Machine
from robotd.expressions.syntax import Op
from robotd.hashing import uniform
from robotd.horde.horde import Horde
from robotd.parts import AgentView, Arrays, Deadline, Part, SomePart, States
from robotd.scoring.scoreboard import Scoreboard
from robotd.scoring.trials import Excursions

# In the order in which they are built, called and stored.
PARTS: list[type[Part]] = [Training, Curiosity, Excursions, Scoreboard, Weeding, Learners, Health, Ranges]


class Inheritance(NamedTuple):
    """What goes where at a reload. Pairs are of a place in the new agent and one in the old."""

    slots: tuple[Slots, Slots]
    registers: tuple[Slots, Slots]
    memory: list[tuple[slice, slice]]
    read_demons: list[tuple[int, int]]

    @classmethod
    def of(cls, old: Blueprint, new: Blueprint, sources: Slots) -> "Inheritance":
        """`sources` holds, for each new slot, the old one whose weights it takes, or -1."""
        heirs = np.flatnonzero(sources >= 0)
        _, new_registers, old_registers = np.intersect1d(
            new.identity.registers, old.identity.registers, return_indices=True
        )
        old_cells = dict(_memory_cells(old))
        old_rows = {slot: row for row, slot in enumerate(old.read_demons.slots.tolist())}
        read = enumerate(sources[new.read_demons.slots].tolist())
        return cls(
            (heirs, sources[heirs]),
            (new_registers, old_registers),
            [(cells, old_cells[key]) for key, cells in _memory_cells(new) if key in old_cells],
            [(row, old_rows[slot]) for row, slot in read if slot in old_rows],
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


class Agent(AgentView):
    """Call `act` and then `learn` once a tick, after filling `readings` in place.

    Expressions see predictions as they were one tick earlier, so demons may depend on each other in cycles.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        reading_names: Sequence[str],
        readings: Any,
        seed: int,
        horde: Horde | None = None,
    ) -> None:
        if horde is None:
            horde = Horde(blueprint.banks, blueprint.shape, threads=blueprint.config.value.loop.threads)
        self.blueprint = blueprint = with_own_questions(blueprint)
        self.seed, self.horde, self.machine = seed, horde, Machine(blueprint.program)
        self.events, self.notes, self.parts = [], {}, []
        for kind in PARTS:
            if kind.wanted(blueprint):
                self.parts.append(kind(self))
        self.states = States(state for part in self.parts for state in part.states)
        self._sense, self._propose, self._commit, self._observe, self._before_step, self._after_step = (
            [
                getattr(part, hook)
                for part in self.parts
                if getattr(type(part), hook) is not getattr(Part, hook)
            ]
            for hook in ("sense", "propose", "commit", "observe", "before_step", "after_step")
        )
        # For those who report on the agent.
        self.training, self.health = self._required(Training), self._required(Health)
        self.curiosity, self.weeding = self._required(Curiosity), self.part(Weeding)
        self.scoreboard = self._required(Scoreboard)
        self.learners = self.part(Learners) or Learners(self)
        self.listen(reading_names, readings)

        n_actions, read_demons = len(blueprint.actions), blueprint.read_demons
        self._rest = min(range(n_actions), key=lambda a: sum(map(abs, blueprint.wheel_speeds[a])))
        self._held = [Choice(action) for action in range(n_actions)]
        self.choice = self.own_choice = self._held[self._rest]
        self.ticks_to_decision = 0  # on the coming tick
        self._own_behavior = np.zeros(n_actions)
        self._scratch = np.zeros(n_actions)
        self._action_values = np.zeros((len(read_demons.slots), n_actions))
        self._read_values = np.zeros(read_demons.value_registers.shape)
        self._read_places = np.flatnonzero(read_demons.value_registers != horde_inputs.UNUSED).astype(
            np.int32
        )
        self._read_registers = read_demons.value_registers.ravel()[self._read_places]
        self._read_targets = blueprint.banks.target_of(blueprint.read_demons.slots)
        self._last_action = blueprint.agent_inputs["last_action"]
        self._action = blueprint.agent_inputs[ACTION]
        self._countdown = blueprint.agent_inputs["ticks_to_decision"]
        self._has_stage = [blueprint.program.has_stage(stage) for stage in (SENSED, VALUED, CHOSEN)]
        self._has_features, self._interrupted = False, True
        self._bind_kernels()

    def _bind_kernels(self) -> None:
        horde, values, policies = self.horde, self.machine.values, self.blueprint.policies
        bank_policy, *sources = self.blueprint.sources
        questions = horde.beta, horde.lam, horde.interest, horde.r, horde.z
        self._gather = bind(horde_inputs.gather, *sources, policies.rules, values, *questions)
        self._fill_behavior = bind(
            horde_inputs.policy_shares, policies, BEHAVIOR_ROW, values, self._own_behavior
        )
        self._fill_policies = bind(
            horde_inputs.fill_policies, policies, values, horde.behavior, horde.policies
        )
        self._drop_undefined = bind(
            horde_inputs.drop_undefined_policies, bank_policy, horde.policies, horde.beta
        )
        self._registers = values.data  # A memoryview sets one number much sooner than numpy does.

    def listen(self, reading_names: Sequence[str], readings: Any) -> None:
        """Takes readings from this buffer of float64, which holds one for each name."""
        wanted = self.blueprint.readings
        source, registers = np.frombuffer(readings, np.float64), horde_inputs.indices(wanted.values())
        places = horde_inputs.indices(reading_names.index(name) for name in wanted)
        self._load_readings = bind(horde_inputs.load, self.machine.values, registers, source, places)

    def act(self, follow: Choice | None = None) -> int:
        blueprint, horde, values = self.blueprint, self.horde, self.machine.values
        self.notes.clear()
        self.follows_on, self._interrupted = not self._interrupted, False
        self._load_readings()
        self._registers[self._last_action] = self.choice.action
        self._registers[self._countdown] = self.ticks_to_decision
        reads_demons = len(self._action_values) > 0
        if reads_demons:
            horde_inputs.load(values, self._read_registers, self._read_values.ravel(), self._read_places)
        for sense in self._sense:
            sense(self)
        self.machine.stages[SENSED]()
        self._has_features = blueprint.features.encode(values, horde.active)
        self.deciding = deciding = not self.ticks_to_decision
        for propose in self._propose:
            propose(self)
        if reads_demons:
            self.read_predictions()
        elif self._has_stage[VALUED]:
            self.machine.run(VALUED)

        self.own_choice = self._decide() if deciding else self._held[self.choice.action]
        self.choice = follow or self.own_choice
        if deciding:
            for commit in self._commit:
                commit(self)
        if self.choice.behavior is not None:
            self.ticks_to_decision = blueprint.decide_every
        if self.ticks_to_decision:
            self.ticks_to_decision -= 1
        self.steps += 1
        return self.choice.action

    def pose_questions(self) -> None:
        """Gives the horde this tick's π, β, λ, I, r and z."""
        self._registers[self._action] = self.choice.action
        if self._has_stage[CHOSEN]:
            self.machine.run(CHOSEN)
        self._gather()
        if (behavior := self.choice.behavior) is not None:
            self.horde.behavior[:] = behavior
            self._fill_policies()
            self._drop_undefined()

    def learn(self, deadline: Deadline | None = None, limit: int | None = None) -> int:
        """Returns the `limit` with which a replay skips exactly what the deadline skipped."""
        horde, (action, behavior), self.deadline = self.horde, self.choice, deadline
        self.pose_questions()
        for observe in self._observe:
            observe(self)
        self.learns = self._has_features and not self.frozen
        if not self.learns:  # Every bank sits the tick out.
            horde.beta[:] = np.nan
        for before_step in self._before_step:
            before_step(self)
        limit = horde.step(action, behavior is not None, deadline.at_ns if deadline else None, limit)
        for after_step in self._after_step:
            after_step(self)
        if not self._has_features:  # Nor is there a state for the next tick to follow from.
            horde.cut()
        return limit

    def count_steps(self, count: int, choice: Choice, ticks_to_decision: int) -> bool:
        """After ticks that `ManyTicks` ran. Gives whether the first followed on from the step before."""
        follows_on, self._interrupted = not self._interrupted, False
        self.steps, self.choice, self.ticks_to_decision = self.steps + count, choice, ticks_to_decision
        return follows_on

    def interrupt(self) -> None:
        """Ticks were lost: the next one does not follow from the last."""
        self._interrupted = True
        self.horde.cut()
        for part in self.parts:
            part.interrupt()

    def restart(self) -> None:
        """After a long break the past says nothing about the present. What was learned stays."""
        self.interrupt()
        self.machine.restart()
        self.choice = self._held[self._rest]
        self.ticks_to_decision = 0
        self._read_values[:] = 0

    def warm_up(self) -> None:
        """Makes all ready for the first tick, and changes nothing."""
        self.horde.warm_up()
        self.curiosity.meter.claim_memory()
        self.load_kernels()

    def load_kernels(self) -> None:
        """Compiles or loads all that this agent's ticks call, but for the horde's step. Changes nothing."""
        before, interrupted = self.snapshot(), self._interrupted
        kept = {name: array.copy() for name, array in self.states.arrays(transient=True).items()}
        self.horde.read_weights([])
        self.horde.action_values(self.blueprint.read_demons.slots, self._action_values)
        self.ticks_to_decision = 0
        self.act()
        self.pose_questions()
        self.restore(before)
        self.states.fill(kept)
        self._interrupted = interrupted
        for part in self.parts:
            part.warm_up(self)

    def snapshot(self) -> dict[str, Any]:
        """Everything but the horde and the parts."""
        return {
            "steps": self.steps,
            "last_action": self.choice.action,
            "ticks_to_decision": self.ticks_to_decision,
            "memory": self.machine.memory_snapshot(),
            "predictions": self._read_values.tolist(),
            "features": self.horde.active.tolist(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.steps = snapshot["steps"]
        self.choice = self._held[snapshot["last_action"]]
        self.ticks_to_decision = snapshot["ticks_to_decision"]
        self.machine.restore_memory(snapshot["memory"])
        self._read_values[:] = np.reshape(snapshot["predictions"], self._read_values.shape)
        self.horde.active[:] = snapshot["features"]

    def read_traits(self, slots: Slots) -> Arrays:
        return {name: array for part in self.parts for name, array in part.read_traits(slots).items()}

    def write_traits(self, slots: Slots, saved: Arrays) -> None:
        for part in self.parts:
            part.write_traits(slots, saved)

    def prepare_to_inherit(self, old: "Agent", inheritance: Inheritance) -> Iterator[None]:
        for part in self.parts:
            yield from part.prepare_to_inherit(old.part(type(part)), *inheritance.slots)

    def inherit(self, old: "Agent", inheritance: Inheritance) -> None:
        """After the old agent's last tick, once this one's horde has taken over from its."""
        for part in self.parts:
            if earlier := old.part(type(part)):
                part.inherit(earlier)
        self._inherit_snapshot(old, inheritance)
        heirs, sources = inheritance.slots
        for part in self.parts:
            if earlier := old.part(type(part)):
                part.inherit_traits(earlier, heirs, sources)
        if not len(heirs):
            self.interrupt()

    def read_predictions(self) -> None:
        read_demons, policies = self.blueprint.read_demons, self.blueprint.policies
        values, horde, (*_, r, z, generated) = self.machine.values, self.horde, self.blueprint.sources
        horde_inputs.gather_targets(self._read_targets, r, z, generated, values, horde.r, horde.z)
        horde.action_values(read_demons.slots, self._action_values)
        horde_inputs.load_greedy(read_demons, self._action_values, values, self._scratch)
        if self._has_stage[VALUED]:
            self.machine.run(VALUED)
        horde_inputs.fill_values(
            read_demons, policies, self._action_values, values, self._scratch, self._read_values
        )

    def revalue(self, behavior: Floats) -> None:
        """After `act` on data from another behavior than the config's, which `pi: behavior` then means."""
        if len(self._action_values):
            on_policy = self.blueprint.read_demons.policy == BEHAVIOR_ROW
            self._read_values[on_policy, -1] = self._action_values[on_policy] @ behavior

    def _decide(self) -> Choice:
        behavior = self._own_behavior
        self._fill_behavior()
        if self.pilot:
            self.pilot(self.horde, self.machine.values, behavior)
        return Choice(draw_action(behavior, uniform(self.seed, self.steps), self._rest), behavior)

    def _required(self, kind: type[SomePart]) -> SomePart:
        part = self.part(kind)
        assert part is not None
        return part

    def _inherit_snapshot(self, old: "Agent", inheritance: Inheritance) -> None:
        was, now = old.blueprint, self.blueprint
        before, state = old.snapshot(), self.snapshot()
        state["steps"] = before["steps"]
        if (speeds := was.wheel_speeds[before["last_action"]]) in now.wheel_speeds:
            same = was.wheel_speeds == now.wheel_speeds
            state["last_action"] = before["last_action"] if same else now.wheel_speeds.index(speeds)
            state["ticks_to_decision"] = min(before["ticks_to_decision"], now.decide_every - 1)
        if (was.shape.n_features, was.shape.n_active) == (now.shape.n_features, now.shape.n_active):
            state["features"] = before["features"]
        for cells, old_cells in inheritance.memory:
            state["memory"][cells] = before["memory"][old_cells]
        self.machine.values[inheritance.registers[0]] = old.machine.values[inheritance.registers[1]]
        if len(inheritance.read_demons) < len(now.read_demons.slots):
            # A demon that is read for the first time would otherwise seem to have predicted 0.
            self.restore(state)
            now.features.encode(self.machine.values, self.horde.active)
            self.read_predictions()
            state["predictions"] = self.snapshot()["predictions"]
        for row, old_row in inheritance.read_demons:
            state["predictions"][row] = before["predictions"][old_row]
        self.restore(state)
