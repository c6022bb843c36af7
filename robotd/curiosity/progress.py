"""The agent's side of learning progress: the `curiosity` signal, and surprises in the log."""

from collections.abc import Iterator

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.scope import CURIOSITY
from robotd.events import Event
from robotd.hashing import key_of
from robotd.horde import progress
from robotd.parts import AgentView, Part, State

# A larger history could not be copied within a tick. It is rebuilt in a few visits to each cell.
MAX_KEPT_BYTES = 600_000
SURPRISE_QUIET_S = 10


def _tracked(blueprint: Blueprint) -> progress.Tracked:
    return blueprint.features.first_tilings if blueprint.config.value.curiosity.measure else ()


def history_key(blueprint: Blueprint) -> int:
    return key_of("progress", blueprint.keys()[0].tobytes(), *blueprint.identity.rows)


class Curiosity(Part):
    """`progress` and `surprise` are by slot, and `value` is the intrinsic reward."""

    def __init__(self, agent: AgentView) -> None:
        self._blueprint = blueprint = agent.blueprint
        self._values, self._events = agent.machine.values, agent.events
        config = blueprint.config.value
        self.measures = config.curiosity.measure and blueprint.n_demons > 0
        self.meter = progress.Progress(
            blueprint.n_demons, blueprint.shape, _tracked(blueprint), config.loop.rate_hz
        )
        self.progress, self.surprise = self.meter.progress, self.meter.surprise
        self._value = np.zeros(1)
        self._register = blueprint.agent_inputs.get(CURIOSITY)
        self._quiet_ticks, self.quiet_steps = round(SURPRISE_QUIET_S * config.loop.rate_hz), 0
        self._history_is_state = self.measures and self.memory_bytes(blueprint) <= MAX_KEPT_BYTES
        if self.measures:
            self._declare_state()

    @classmethod
    def memory_bytes(cls, blueprint: Blueprint) -> int:
        return progress.memory_bytes(blueprint.n_demons, len(blueprint.actions), _tracked(blueprint))

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        if agent.blueprint.config.value.curiosity.measure:
            progress.Progress(0, agent.horde.shape, (), 1).step(agent.horde, 0)

    @property
    def value(self) -> float:
        return float(self._value[0])

    def sense(self, agent: AgentView) -> None:
        if self._register is not None:
            self._values[self._register] = self._value[0]

    def before_step(self, agent: AgentView) -> None:
        if not (self.measures and agent.learns):
            return
        value = self.meter.step(agent.horde, agent.choice.action)
        if self._register is not None:
            # It depends on every demon, and a recording holds the weights of only a sample.
            if agent.replayed_notes is not None:
                value = float(agent.replayed_notes.get(CURIOSITY, self._value[0]))
            if value != self._value[0]:
                agent.notes[CURIOSITY] = value
        self.count_steps(1, value)

    def count_steps(self, count: int, value: float) -> None:
        """After steps of the meter, of which only the last may have a surprise to tell."""
        if not count:
            return
        self._value[0] = value
        self.quiet_steps -= count
        if self.quiet_steps < 0:
            self.quiet_steps = 0
            if self.meter.surprised.item():
                self._tell_surprise()

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        self.meter.forget(slots)

    def loaded(self, agent: AgentView) -> None:
        if self.measures:
            self.meter.mend(len(self._blueprint.banks))

    def prepare_to_inherit(self, old: "Curiosity | None", heirs: Slots, sources: Slots) -> Iterator[None]:
        assert old is not None
        if not self._history_is_state:  # That one is small, and may be loaded by now: this writes zeros.
            yield from self.meter.fault_in()
        self._handover = progress.ProgressHandover(old.meter, self.meter, heirs, sources)
        yield from self._handover.copy()

    def inherit(self, old: "Curiosity") -> None:
        self._handover.finish()
        del self._handover  # It holds the old history.

    def _tell_surprise(self) -> None:
        count = self.meter.surprised.item()
        demons = {self._blueprint.slot_name(s): round(x, 2) for s, x in self.meter.take_surprises().items()}
        message = "predictions are moving further than they have in a long time; the world may have changed"
        self._events.append(Event("surprise", "info", {"message": message, "count": count, "demons": demons}))
        self.quiet_steps = self._quiet_ticks

    def _declare_state(self) -> None:
        self.traits = {"progress": self.progress}
        self.states = [State(CURIOSITY, key_of(CURIOSITY), {}, {"value": self._value})]
        if self._history_is_state:
            self.states.append(State("learning progress", history_key(self._blueprint), self.meter.history()))
            for _ in self.meter.fault_in():
                pass
