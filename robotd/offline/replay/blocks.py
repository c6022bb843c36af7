"""Gathers a playback's ticks into blocks of arrays, which cost their readers little for each tick."""

import math
import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from robotd.arrays import Floats, Integers
from robotd.behavior.choice import Choice
from robotd.core.agent import Agent
from robotd.core.many_ticks import ManyTicks, Rows, can_run
from robotd.errors import InputError
from robotd.events import Event
from robotd.scoring.returns import TRACKS
from robotd.scoring.tap import Tap

MOST_TICKS = 2048
_MOST_CELLS = 2**18
_MOST_WORK = 20_000_000  # about a tenth of a second, so that progress shows and Ctrl-C is heard


class Span(NamedTuple):
    """In recorded time from the input's start."""

    from_ns: int = 0
    to_ns: float = math.inf

    @classmethod
    def of(cls, from_s: float, to_s: float | None, names: str = "--from to --to") -> "Span":
        if not 0 <= from_s < (to_s := math.inf if to_s is None else to_s):
            raise InputError(f"the span from {names} is empty", "Give both in seconds from the start.")
        return cls(round(min(from_s, 1e9) * 1e9), to_s * 1e9 - 0.5)


class Source(NamedTuple):
    """An agent, and where its signals are found."""

    agent: Agent
    reading_names: Sequence[str]
    readings: Floats  # the buffer that the agent listens to
    shown: Sequence[str]  # the readings that count as signals
    computed: dict[str, int]  # the other signals' registers


class Block:
    """Consecutive ticks of one agent. Its arrays are filled anew for the next ones."""

    def __init__(self, source: Source, signals: Collection[str] | None, *, in_span: bool) -> None:
        self.source, self.agent, self.in_span = source, source.agent, in_span
        self.period_ns = source.agent.blueprint.period_ns
        self.count = self.first_tick = self.start_ns = self.duration_ns = 0
        shown, computed = (
            [name for name in names if signals is None or name in signals]
            for names in (source.shown, source.computed)
        )
        self.signal_names = (*shown, *computed)
        places = {name: place for place, name in enumerate(source.reading_names)}
        self._shown = np.array([places[name] for name in shown], np.intp)
        self.registers = np.array([source.computed[name] for name in computed], np.int32)
        self.slots = np.zeros(0, np.int32)
        self.keeps_features = False
        self._tracked: list[int] = []

    def keep_predictions(self, demons: Iterable[int]) -> None:
        self.slots = self.agent.blueprint.slot_of[np.fromiter(demons, np.intp)].astype(np.int32)

    def keep_registers(self, registers: Iterable[int]) -> slice:
        """Gives their columns in `rows.values`."""
        first = len(self.registers)
        self.registers = np.concatenate([self.registers, np.fromiter(registers, np.int32)])
        return slice(first, len(self.registers))

    def keep_tracks(self, demons: Iterable[int]) -> range:
        """Gives their places in the tap."""
        first = len(self._tracked)
        self._tracked += demons
        return range(first, len(self._tracked))

    def allocate(self, *, follows_on: bool) -> None:
        """Once the readers have said what to keep."""
        agent, n_readings = self.agent, len(self.source.readings)
        width = n_readings + len(self.registers) + len(self.slots) + len(TRACKS) * len(self._tracked)
        most = min(MOST_TICKS, _MOST_CELLS // max(1, width), _MOST_WORK // max(1, agent.horde.full_limit))
        self.length = length = max(1, most)
        self.tap = Tap(agent, self._tracked, length, after_a_step=not follows_on)
        self.stepped = np.ones(length, np.bool_)
        actions, limits, updated, skipped = np.zeros((4, length), np.int64)
        self.rows = Rows(
            np.zeros((length, n_readings)), actions, np.zeros((length, len(agent.blueprint.actions))), limits,
            np.zeros((length, len(self.registers))), np.zeros((length, len(self.slots)), np.float32),
            updated, skipped, np.zeros((length, len(agent.horde.active) * self.keeps_features), np.int32),
        )  # fmt: skip
        agent.horde.make_prompt(self.slots)
        if follows_on:
            agent.horde.catch_up()

    @property
    def ticks(self) -> Integers:
        return self.first_tick + np.arange(self.count)

    @property
    def times_ns(self) -> Integers:
        return self.start_ns + self.period_ns * np.arange(self.count)

    @property
    def signals(self) -> Floats:
        """[tick, signal]"""
        computed = self.rows.values[: self.count, : len(self.signal_names) - len(self._shown)]
        return np.hstack([self.rows.readings[: self.count, self._shown], computed])

    @property
    def predictions(self) -> Floats:
        """[tick, demon]"""
        return self.rows.predictions[: self.count].astype(np.float64)

    def tracks(self, places: range) -> Floats:
        """[demon, track, tick]"""
        return self.tap.tracks[places.start : places.stop, :, : self.count]

    def weeded(self, places: range) -> list[int]:
        """Which of these demons got another question on the last tick."""
        return [place - places.start for place in self.tap.weeded if place in places]

    def row_of(self, event: Event) -> int:
        return int(event.fields.get("tick", self.first_tick + self.count - 1)) - self.first_tick


class Reader(Protocol):
    def follow(self, block: Block) -> None:
        """Before an agent's first tick, and the span's: tells the block what to keep."""

    def add(self, block: Block) -> None:
        """The playback's events are those of this block, and are cleared afterwards."""


class Gatherer:
    """A playback `open`s a block before each tick. It then steps the agent itself, or leaves that to this.

    A block ends with any tick that brings events, other than those of ticks that were left to this.
    """

    def __init__(
        self,
        readers: Sequence[Reader],
        events: list[Event],
        span: Span,
        signals: Collection[str] | None,
        elapsed_ns: int,
    ) -> None:
        self.signals, self.elapsed_ns = signals, elapsed_ns
        self.done = False
        self.can_defer = False  # whether the open block's agent may be left to this
        self._readers, self._events, self._span = readers, events, span
        self._many: ManyTicks | None = None
        self._room = 0  # the ticks that the open block has yet to take
        self._ran = 0  # its rows that the agent has been through
        self._earlier: Block | None = None

    def open(self, source: Source, tick: int) -> None:
        if self._room:
            return
        span, earlier = self._span, self._earlier
        in_span = self.elapsed_ns >= span.from_ns
        if not earlier or earlier.source is not source or earlier.in_span != in_span:
            self.block = self._earlier = Block(source, self.signals, in_span=in_span)
            for reader in self._readers:
                reader.follow(self.block)
            self.block.allocate(follows_on=earlier is not None and earlier.agent is source.agent)
            self.can_defer, self._many = can_run(source.agent, self.block.tap), None
        block = self.block
        block.count, block.first_tick, block.start_ns, self._ran = 0, tick, self.elapsed_ns, 0
        block.rows.behavior[:], block.rows.limits[:] = np.nan, source.agent.horde.full_limit
        block.stepped[:], block.tap.weeded = True, []
        left_ns = (span.to_ns if in_span else span.from_ns) - self.elapsed_ns
        self._room = max(1, math.ceil(min(block.length, left_ns / block.period_ns)))
        self._began_ns = time.perf_counter_ns()

    def add_tick(self, *, stepped: bool = True) -> None:
        """The playback has run the tick itself, after a `catch_up`, or the agent has sat it out."""
        if not stepped:
            self.catch_up()
        block = self.block
        agent, rows, at = block.agent, block.rows, block.count
        horde = agent.horde
        if block.signal_names:
            rows.readings[at] = block.source.readings
            rows.values[at] = agent.machine.values[block.registers] if stepped else np.nan
        if len(block.slots):  # Before the first step there is no prediction.
            rows.predictions[at] = horde.predictions[block.slots] if agent.steps else np.nan
        if stepped:
            rows.actions[at], behavior = agent.choice
            if behavior is not None:
                rows.behavior[at] = behavior
            rows.updated[at], rows.skipped[at] = horde.updated, horde.skipped
            if block.keeps_features:
                rows.active[at] = horde.active
            block.tap.note(agent, at)
        else:
            block.stepped[at], rows.updated[at], rows.skipped[at] = False, 0, 0
            block.tap.tracks[:, :, at] = np.nan
        self._ran = at + 1
        self._take_events(at)
        self._advance(1)

    def defer_tick(self, choice: Choice, limit: int | None) -> None:
        block = self.block
        rows, at = block.rows, block.count
        rows.readings[at], rows.actions[at] = block.source.readings, choice.action
        if choice.behavior is not None:
            rows.behavior[at] = choice.behavior
        if limit is not None:
            rows.limits[at] = limit
        self._advance(1)

    def defer_ticks(self, readings: Floats, actions: Integers, behavior: Floats) -> int:
        """Takes as many as the block has room for, and gives their number."""
        rows, count = self.block.rows, min(self._room, len(actions))
        at = slice(self.block.count, self.block.count + count)
        rows.readings[at], rows.actions[at], rows.behavior[at] = (
            readings[:count],
            actions[:count],
            behavior[:count],
        )
        self._advance(count)
        return count

    def catch_up(self) -> None:
        """Steps the agent through the deferred ticks. Call it before touching the agent."""
        if not self._room or self._ran == (block := self.block).count:
            return
        self._many = self._many or ManyTicks(
            block.agent, block.source.reading_names, block.rows, block.registers, block.slots, block.tap
        )
        for row in self._many.run(self._ran, block.count):
            self._take_events(row)
        self._ran = block.count

    def end_block(self) -> None:
        if not self._room:
            return
        self.catch_up()
        self._room, block = 0, self.block
        block.duration_ns = time.perf_counter_ns() - self._began_ns
        self._events.sort(key=block.row_of)
        for reader in self._readers:
            reader.add(block)
        self._events.clear()

    def _take_events(self, row: int) -> None:
        if events := self.block.agent.events:
            self._events += [at_tick(event, self.block.first_tick + row) for event in events]
            events.clear()

    def _advance(self, count: int) -> None:
        block = self.block
        block.count += count
        self.elapsed_ns += count * block.period_ns
        self.done = self.elapsed_ns >= self._span.to_ns
        if count == self._room or self._events or block.tap.weeded:
            self.end_block()
        else:
            self._room -= count


def at_tick(event: Event, tick: int) -> Event:
    return event._replace(fields={**event.fields, "tick": tick})
