"""The agent's side of learning progress: the `curiosity` signal, and surprises in the log."""

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.scope import CURIOSITY
from robotd.events import Event
from robotd.hashing import key_of
from robotd.horde import progress
from robotd.horde.horde import Horde
from robotd.parts import Keepsake, Keepsakes, Tape

# A larger history could not be copied within a tick. It is rebuilt in a few visits to each cell.
MAX_KEPT_BYTES = 600_000
SURPRISE_QUIET_S = 10


def _tracked(blueprint: Blueprint) -> progress.Tracked:
    return blueprint.features.first_tilings if blueprint.config.value.curiosity.measure else ()


def progress_bytes(blueprint: Blueprint) -> int:
    return progress.memory_bytes(blueprint.n_demons, len(blueprint.actions), _tracked(blueprint))


class Curiosity:
    """`progress` and `surprise` are by slot, and `value` is the intrinsic reward."""

    def __init__(
        self, blueprint: Blueprint, values: Floats, keepsakes: Keepsakes, tape: Tape, events: list[Event]
    ) -> None:
        self._blueprint, self._values, self._tape, self._events = blueprint, values, tape, events
        config = blueprint.config.value
        self._measures = config.curiosity.measure and blueprint.n_demons > 0
        self.meter = progress.Progress(
            blueprint.n_demons, blueprint.shape, _tracked(blueprint), config.loop.rate_hz
        )
        self.progress, self.surprise = self.meter.progress, self.meter.surprise
        self._value = np.zeros(1)
        self._register = blueprint.agent_inputs.get(CURIOSITY)
        self._quiet_ticks, self._ticks_to_tell = round(SURPRISE_QUIET_S * config.loop.rate_hz), 0
        if self._measures:
            self._register_with(keepsakes)

    @property
    def value(self) -> float:
        return float(self._value[0])

    def offer(self) -> None:
        """Before the tick's expressions run."""
        if self._register is not None:
            self._values[self._register] = self._value[0]

    def observe(self, horde: Horde, action: int) -> None:
        """Just before the horde's step, on a tick that it learns from."""
        if not self._measures:
            return
        value = self.meter.step(horde, action)
        if self._register is not None:
            # It depends on every demon, and a recording holds the weights of only a sample.
            if self._tape.replayed is not None:
                value = float(self._tape.replayed.get(CURIOSITY, self._value[0]))
            if value != self._value[0]:
                self._tape.notes[CURIOSITY] = value
        self._value[0] = value
        if self._ticks_to_tell:
            self._ticks_to_tell -= 1
        elif self.meter.surprised.item():
            self._tell_surprise()

    def _tell_surprise(self) -> None:
        count = self.meter.surprised.item()
        demons = {self._blueprint.slot_name(s): round(x, 2) for s, x in self.meter.take_surprises().items()}
        message = "predictions are moving further than they have in a long time; the world may have changed"
        self._events.append(Event("surprise", "info", {"message": message, "count": count, "demons": demons}))
        self._ticks_to_tell = self._quiet_ticks

    def _register_with(self, keepsakes: Keepsakes) -> None:
        blueprint = self._blueprint
        keepsakes.by_demon["progress"] = self.progress
        keepsakes.parts.append(Keepsake(CURIOSITY, key_of(CURIOSITY), {}, {"value": self._value}))
        if progress_bytes(blueprint) <= MAX_KEPT_BYTES:
            key = key_of("progress", blueprint.keys()[0].tobytes())
            keepsakes.parts.append(Keepsake("learning progress", key, self.meter.history()))
        keepsakes.after_restore.append(lambda: self.meter.mend(len(blueprint.banks)))
