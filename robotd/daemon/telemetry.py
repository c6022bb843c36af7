"""Feeds dashboards from the slack after each tick. It never waits for one, and takes no command from one.

The daemon sends messages in pieces: a line of JSON, then a body. A dashboard sends only lists of demons.
"""

import contextlib
import json
import socket
import struct
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from robotd.console import plain
from robotd.core.core import Core
from robotd.events import Event
from robotd.processes import listen
from robotd.scoring.record import FIGURES
from robotd.scoring.tap import Tap
from robotd.store.pieces import MAX_PIECE_BYTES, Outbox
from robotd.store.state_dir import TELEMETRY_SOCKET

# about: opens a connection and follows a reload; its body is the config's text.
# ticks: the latest few; float32 [tick, ROBOT_COLUMNS + signals], then float32 [demon, 4, tick].
# demons: a slice of the whole horde; float32 [DEMON_COLUMNS, demon].
# pool: the same slice, if there is weeding; int64 [target code, option code, verdict; demon].
Kind = Literal["about", "ticks", "demons", "pool"]

ROBOT_COLUMNS = ("tick_ms", "missed", "action")
DEMON_COLUMNS = ("prediction", "progress", "surprise", *FIGURES)
MOST_FOLLOWED = 24
MAX_REQUEST_BYTES = 4 * (1 + MOST_FOLLOWED)
MOST_DASHBOARDS = 3
MOST_SIGNALS = 64
# A million demons pass in five seconds at 100 Hz.
DEMONS_PER_TICK = 2048
MAX_BACKLOG_BYTES = 500_000
_BATCH_NS = 100_000_000
_SWEEP_NS = 500_000_000


def encode(kind: Kind, head: dict[str, Any], *body: bytes) -> bytes:
    return b"".join((json.dumps([kind, plain(head)]).encode(), b"\n", *body))


def decode(message: bytes) -> tuple[Kind, dict[str, Any], bytes]:
    line, _, body = message.partition(b"\n")
    kind, head = json.loads(line)
    return kind, head, body


def encode_request(generation: int, demons: Sequence[int]) -> bytes:
    """A reload renumbers the demons, so the request says which `about` its numbers come from."""
    return struct.pack(f"<{1 + len(demons)}I", generation, *demons)


def decode_request(request: bytes) -> tuple[int, list[int]]:
    generation, *demons = struct.unpack(f"<{len(request) // 4}I", request)
    return generation, demons


class ObservedLoop(Protocol):
    """All that is seen of the loop. Dashboards import this module, and must get no way to the robot."""

    @property
    def core(self) -> Core: ...

    @property
    def latest_tick(self) -> tuple[int, int]: ...

    def status(self) -> dict[str, Any]: ...


class Feed:
    """The stream to one dashboard. What it costs a tick is bounded whatever the dashboard asks or does."""

    def __init__(self, client: socket.socket, loop: ObservedLoop) -> None:
        client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * MAX_PIECE_BYTES)
        self.client = client
        self._loop = loop
        self._outbox = Outbox(self._send)
        self._generation = 0
        self._describe()

    def tick(self, now_ns: int) -> None:
        """Raises OSError once the dashboard is gone, or too far behind. It may connect again."""
        if self._loop.core.agent is not self._agent:
            self._describe()
            return
        self._note()
        if self._rows == len(self._robot):
            self._put_ticks()
            self._take_request()
        elif now_ns >= self._sweep_due_ns and not self._outbox.waiting_bytes:
            self._put_demons(now_ns)
        self._outbox.pump(1)
        if self._outbox.waiting_bytes > self._most_waiting_bytes:
            raise TimeoutError

    def _describe(self) -> None:
        core = self._loop.core
        self._agent, blueprint = core.agent, core.blueprint
        signals = list(blueprint.signals)[:MOST_SIGNALS]
        self._registers = np.array([blueprint.signals[name] for name in signals], np.intp)
        signals = [*core.inputs.signal_names, *signals]
        ticks = max(2, round(_BATCH_NS / blueprint.period_ns))
        self._robot = np.zeros((ticks, len(ROBOT_COLUMNS) + len(signals)), np.float32)
        self._rows = self._swept = self._sweep_due_ns = 0
        self._generation += 1
        self._follow([])
        head = {
            "generation": self._generation,
            "config_file": Path(blueprint.config.file).absolute(),
            "hardware": blueprint.hardware.to_json(),
            "signals": signals,
            "used": [*blueprint.readings, *blueprint.signals],
            "actions": blueprint.actions,
            "watched": blueprint.watched,
            "period_s": blueprint.period_ns / 1e9,
            "budget_ms": blueprint.config.value.loop.budget_ns / 1e6,
            "radius_mm": blueprint.hardware.profile.body_radius_mm,
        }
        about = encode("about", head, blueprint.config.text.encode())
        self._most_waiting_bytes = MAX_BACKLOG_BYTES + len(about)
        self._outbox.put(about)

    def _follow(self, demons: list[int]) -> None:
        self._tap = Tap(self._agent, demons, len(self._robot))

    def _note(self) -> None:
        core, row = self._loop.core, self._robot[self._rows]
        duration_ns, missed = self._loop.latest_tick
        first_reading, first_signal = len(ROBOT_COLUMNS), len(row) - len(self._registers)
        with np.errstate(over="ignore"):
            row[:first_reading] = (
                duration_ns / 1e6,
                missed,
                core.agent.choice.action if core.learning else np.nan,
            )
            row[first_reading:first_signal] = core.inputs.readings
            row[first_signal:] = core.agent.machine.values[self._registers] if core.learning else np.nan
        self._tap.note(self._agent, self._rows)
        self._rows += 1

    def _put_ticks(self) -> None:
        head = {"ticks": self._rows, "demons": self._tap.demons, "status": self._loop.status()}
        head["learners"] = self._agent.learners.status()
        with np.errstate(over="ignore"):
            history = self._tap.tracks.astype(np.float32)
        self._outbox.put(encode("ticks", head, self._robot.tobytes(), history.tobytes()))
        self._rows = 0

    def _put_demons(self, now_ns: int) -> None:
        agent, first = self._agent, self._swept
        slots = agent.blueprint.slot_of[first : first + DEMONS_PER_TICK]
        columns = (
            agent.horde.predictions[slots],
            agent.curiosity.progress[slots],
            agent.curiosity.surprise[slots],
            *agent.scoreboard.figures(slots),
        )
        self._outbox.put(encode("demons", {"first": first}, np.array(columns, np.float32).tobytes()))
        if weeding := agent.weeding:
            rows = weeding.questions.targets[slots], weeding.questions.options[slots], weeding.verdicts[slots]
            head = {"first": first, "last_round": weeding.last_round}
            self._outbox.put(encode("pool", head, np.array(rows, np.int64).tobytes()))
        self._swept += len(slots)
        if self._swept == agent.blueprint.n_demons:
            self._swept, self._sweep_due_ns = 0, now_ns + _SWEEP_NS

    def _take_request(self) -> None:
        with contextlib.suppress(BlockingIOError, struct.error):
            if not (request := self.client.recv(MAX_REQUEST_BYTES)):
                raise ConnectionResetError
            generation, demons = decode_request(request)
            if generation == self._generation:
                self._follow([demon for demon in demons if demon < self._agent.blueprint.n_demons])

    def _send(self, piece: bytes) -> bool:
        try:
            self.client.send(piece)
        except BlockingIOError:
            return False
        return True


class Telemetry:
    """The loop calls `tick`. With no dashboard attached, it only looks for one now and then."""

    def __init__(self, state_dir: Path, loop: ObservedLoop) -> None:
        self._path = state_dir / TELEMETRY_SOCKET
        self._listener = listen(self._path, socket.SOCK_SEQPACKET)
        self._loop = loop
        self._feeds: list[Feed] = []
        self._accept_due_ns = 0

    def tick(self, now_ns: int) -> None:
        for feed in tuple(self._feeds):
            try:
                feed.tick(now_ns)
            except Exception as error:  # noqa: BLE001
                self._report(error)
                self._feeds.remove(feed)
                feed.client.close()
        if now_ns >= self._accept_due_ns and len(self._feeds) < MOST_DASHBOARDS:
            self._accept_due_ns = now_ns + _BATCH_NS
            self._accept()

    def close(self) -> None:
        for feed in self._feeds:
            feed.client.close()
        self._listener.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return
        try:
            self._feeds.append(Feed(client, self._loop))
        except Exception as error:  # noqa: BLE001
            self._report(error)
            client.close()

    def _report(self, error: Exception) -> None:
        """No fault in serving an onlooker may end the run. An OSError only means that it has left."""
        if not isinstance(error, OSError):
            message = f"A dashboard was disconnected by {error!r}. The robot carries on."
            fields = {"message": message, "traceback": "".join(traceback.format_exception(error))}
            self._loop.core.events.append(Event("dashboard_dropped", "error", fields))
