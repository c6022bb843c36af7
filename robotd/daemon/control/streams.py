"""Sends programs a line a tick, of the signals and predictions that they named. It never waits for one."""

import contextlib
import socket
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from robotd.compiler.catalog import Family
from robotd.compiler.scope import CURIOSITY
from robotd.core.core import Core
from robotd.daemon.control.server import ControlServer, Request, encode_line, refusal
from robotd.horde.onlooker import Onlooker

# These bound what all streams together cost a tick.
MOST_STREAMS, MOST_VALUES = 16, 2000
_LOOKUP_NS = 500_000  # of each tick's slack
_MOST_SUGGESTED, _LONGEST_NAME = 400, 1000
# The kernel doubles these, and caps them at 416 kB by default. The second makes room for the last line.
_BUFFER_BYTES, _LAST_BUFFER_BYTES = 170_000, 1_000_000


class RefusedError(Exception):
    """Its argument is the reply."""


class Column(NamedTuple):
    name: str
    family: Family | None = None  # None for a signal
    member: int = 0


class Stream:
    """`looking` finds its columns in the running config, a name at a step. Ticks are missed meanwhile."""

    def __init__(self, client: socket.socket, core: Core, names: list[str], others: list["Stream"]) -> None:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._client, self._core, self._others = client, core, others
        self.columns: dict[str, Column] = {}
        self._agent = core.agent
        self._onlooker: Onlooker | None = None
        self._next_tick: int | None = None  # None until the request is answered
        self._unsent = b""  # the rest of a line, which must go out before any other
        self.looking: Iterator[None] | None = self._look_up(names)

    def follow_reload(self) -> None:
        if self._agent is not self._core.agent and self.looking is None:
            self.looking = self._bind()

    def send_tick(self, time_ns: int) -> None:
        """Raises OSError once the client is gone."""
        if self._unsent:
            self._write(self._unsent)
        if self._unsent or self.looking or self._next_tick is None:
            return
        core, values, tick = self._core, self._values, self._core.tick - 1
        values[self._reading_columns] = self._readings[self._reading_places]
        if core.learning:
            agent = self._agent
            values[self._signal_columns] = agent.machine.values[self._registers]
            has_state = agent.learns or agent.frozen
            values[self._demon_columns] = (
                self._onlooker.predictions() if self._onlooker and has_state else np.nan
            )
        else:
            values[self._signal_columns] = values[self._demon_columns] = np.nan
        values[np.isinf(values)] = np.nan
        line = self._pattern % (tick, tick - self._next_tick, time_ns / 1e9, *values.tolist())
        line = line.replace(b"nan", b"null")
        self._write(line)
        if len(self._unsent) < len(line):
            self._next_tick = tick + 1
        else:
            self._unsent = b""

    def close(self, last: dict[str, Any]) -> None:
        self._leave_horde()
        if self._next_tick is not None:
            last = {**last, "missed": self._core.tick - self._next_tick}
        with self._client, contextlib.suppress(OSError):
            self._client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _LAST_BUFFER_BYTES)
            self._write(self._unsent + encode_line(last))

    def _write(self, data: bytes) -> None:
        try:
            self._unsent = data[self._client.send(data) :]
        except BlockingIOError:
            self._unsent = data

    def _leave_horde(self) -> None:
        if self._onlooker:
            self._onlooker.leave()
        self._onlooker = None

    def _look_up(self, names: list[str]) -> Iterator[None]:
        for name in names:
            found = False
            for column in self._named(name):
                if column:
                    found, self.columns[column.name] = True, column
                    self._require_room(name, 0)
                yield
            if not found:
                raise RefusedError(self._unknown(name))
        yield from self._bind()
        self._next_tick = self._core.tick
        rate_hz = self._core.blueprint.config.value.loop.rate_hz
        self._unsent = encode_line({"names": list(self.columns), "rate_hz": rate_hz})

    def _require_room(self, name: str, more: int) -> None:
        if more + sum(len(stream.columns) for stream in self._others) > MOST_VALUES:
            cause = f"with '{name}', the streams would carry over {MOST_VALUES:,} values a tick"
            raise RefusedError(refusal(cause, "Name fewer, or export them from the recording."))

    def _named(self, name: str) -> Iterator[Column | None]:
        """A signal, a demon, a family, or all signals and families that match. None is only a step."""
        signals, families = self._signals(), self._core.blueprint.catalog.families
        if column := self._find(name):
            yield column
            return
        patterned = name not in families and "*" in name
        for known in chain(signals, families) if patterned else [name] * (name in families):
            if patterned and not fnmatchcase(known, name):
                yield None
            elif family := families.get(known):
                self._require_room(name, family.size * (family.member_name(family.first) not in self.columns))
                for member in range(family.size):
                    yield Column(family.member_name(family.first + member), family, member)
            else:
                yield Column(known)

    def _signals(self) -> list[str]:
        return [*self._core.inputs.signal_names, *self._core.blueprint.computed_signals]

    def _find(self, name: str) -> Column | None:
        core, catalog = self._core, self._core.blueprint.catalog
        if name in core.inputs.signal_names or name in core.blueprint.computed_signals:
            return Column(name)
        if (demon := catalog.find(name)) is None:
            return None
        family = catalog.family_of(demon)
        return Column(name, family, demon - family.first)

    def _unknown(self, name: str) -> dict[str, Any]:
        blueprint = self._core.blueprint
        if name in blueprint.hardware.signals:
            return refusal(f"the base is not streaming '{name}'", "Use it in the config, and restart robotd.")
        if name == CURIOSITY or name.partition(".")[0] in blueprint.config.value.learners:
            next_step = "Give it a name under `signals`, as in `mine: curiosity` or `mine: LEARNER.value`."
            return refusal(f"'{name}' can be read only by expressions", next_step)
        if family := blueprint.catalog.families.get(name.partition("[")[0]):
            example = family.member_name(family.first)
            return refusal(f"'{family.name}' has no member '{name}'", f"One is named {example}.")
        known = list(islice(chain(self._signals(), blueprint.catalog.families), _MOST_SUGGESTED))
        return refusal(f"no signal or demon is named '{name}'", unknown=name, known=known)

    def _bind(self) -> Iterator[None]:
        self._leave_horde()
        core, agent = self._core, None
        while agent is not core.agent:  # A reload may come between two steps.
            agent = core.agent
            for name, column in list(self.columns.items()):
                family = column.family and core.blueprint.catalog.families.get(column.family.name)
                if family and column.family and family.axes == column.family.axes:
                    self.columns[name] = Column(name, family, column.member)
                elif found := self._find(name):
                    self.columns[name] = found
                else:
                    raise RefusedError({"error": f"a reload has removed '{name}'"})
                yield
        self._agent = core.agent
        self._lay_out()

    def _lay_out(self) -> None:
        inputs, blueprint = self._core.inputs, self._core.blueprint
        places = {name: place for place, name in enumerate(inputs.signal_names)}
        readings, signals, demons = [], [], []
        for at, (name, family, member) in enumerate(self.columns.values()):
            if family:
                demons.append((at, family.first + member))
            elif name in places:
                readings.append((at, places[name]))
            else:
                signals.append((at, blueprint.computed_signals[name]))
        self._reading_columns, self._reading_places = _transposed(readings)
        self._signal_columns, self._registers = _transposed(signals)
        self._demon_columns, numbers = _transposed(demons)
        self._onlooker = Onlooker(self._agent.horde, blueprint.slot_of[numbers]) if demons else None
        self._readings, self._values = np.frombuffer(inputs.readings), np.zeros(len(self.columns))
        # Nine digits give a float32 back exactly.
        cells = b",".join(b"%.9g" if column.family else b"%a" for column in self.columns.values())
        self._pattern = b'{"tick":%d,"missed":%d,"time_s":%.4f,"values":[' + cells + b"]}\n"


def _transposed(pairs: list[tuple[int, int]]) -> Any:
    return np.array(pairs, np.intp).reshape(-1, 2).T.copy()


class Streams:
    """In the slack after each tick: `send_tick`, and once a reload has had its turn, `prepare`."""

    def __init__(self, server: ControlServer, core: Core) -> None:
        self._server, self._core = server, core
        self._streams: list[Stream] = []

    def __len__(self) -> int:
        return len(self._streams)

    def request(self, request: Request) -> None:
        names = request.fields.get("names")
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            request.reply(refusal("stream takes names, a list of signals and demons"))
        elif max(map(len, names)) > _LONGEST_NAME:
            request.reply(refusal(f"a name may have {_LONGEST_NAME:,} characters at most"))
        elif len(self._streams) == MOST_STREAMS:
            request.reply({"error": f"{MOST_STREAMS} streams are open already", "next_step": "Close one."})
        elif self._server.detach(request.client):
            self._streams.append(Stream(request.client, self._core, names, self._streams))

    def send_tick(self, time_ns: int) -> None:
        for stream in tuple(self._streams):
            try:
                stream.send_tick(time_ns)
            except OSError:
                self._end(stream, {})

    def prepare(self) -> None:
        if not self._streams:
            return
        until_ns = time.monotonic_ns() + _LOOKUP_NS
        for stream in tuple(self._streams):
            stream.follow_reload()
            try:
                while stream.looking and time.monotonic_ns() < until_ns:
                    if next(stream.looking, self) is self:
                        stream.looking = None
            except RefusedError as refused:
                self._end(stream, refused.args[0])

    def close(self) -> None:
        for stream in tuple(self._streams):
            self._end(stream, {"end": "the daemon has ended"})

    def _end(self, stream: Stream, last: dict[str, Any]) -> None:
        self._streams.remove(stream)
        stream.close(last)
