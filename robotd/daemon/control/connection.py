"""A program's connection to a running daemon, as `api.connect` gives it. It loads no numerical code."""

import contextlib
import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, SupportsFloat

from robotd.daemon.control import client
from robotd.daemon.control.client import ControlClient, NoAnswerError
from robotd.daemon.control.emergency import confirm_pause
from robotd.errors import InputError, RobotdError

_PATIENCE_S = 5.0


def connect(state_dir: str | os.PathLike[str] | None = None) -> "Connection":
    """To the daemon in this folder, or else to the one that `robotd status` would find."""
    given = state_dir or os.environ.get("ROBOTD_STATE_DIR")
    return Connection(client.connect(Path(given).expanduser().absolute() if given else None, _PATIENCE_S))


class Tick(dict[str, Any]):
    """`tick` and a value for each name, NaN where unknown. After a gap it also has `missed`."""

    missed: int  # the ticks since the one before that were not delivered
    time_s: float  # since the daemon's first tick


class Stream(Iterator[Tick]):
    """It ends when the daemon does. `missed` counts all the ticks that it has not delivered."""

    def __init__(self, daemon: ControlClient, names: list[str], *, latest: bool) -> None:
        self._daemon, self._latest = daemon, latest
        self._close = weakref.finalize(self, daemon.close)
        reply = daemon.ask("stream", names=names)
        self.names: list[str] = reply["names"]
        self.rate_hz: float = reply["rate_hz"]
        self.missed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def __next__(self) -> Tick:
        missed_before = self.missed
        line = self._read()
        if self._latest and self._daemon.has_more():
            # Even the last line that waits may be old, if the daemon has had to leave later ones out.
            while True:
                self.missed += 1
                was_waiting, line = self._daemon.has_more(), self._read()
                if not was_waiting:
                    break
        values = (math.nan if value is None else float(value) for value in line["values"])
        tick = Tick(tick=line["tick"])
        tick.missed, tick.time_s = self.missed - missed_before, line["time_s"]
        if tick.missed:
            tick["missed"] = tick.missed
        tick.update(zip(self.names, values, strict=True))
        return tick

    def _read(self) -> dict[str, Any]:
        if not self._close.alive:
            raise StopIteration
        line = self._daemon.read()
        self.missed += line["missed"]
        if "end" in line:
            self.close()
            raise StopIteration
        return line


class Connection:
    """Threads may share one."""

    def __init__(self, daemon: ControlClient) -> None:
        self.state_dir = daemon.state_dir
        self._daemon, self._lock = daemon, threading.RLock()
        self._streams: list[weakref.ref[Stream]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._daemon.close()
        for stream in [each() for each in self._streams]:
            if stream:
                stream.close()

    def set(self, values: Mapping[str, SupportsFloat | None] = {}, /, **named: SupportsFloat | None) -> int:
        """Sets inputs, all on one tick, and gives its number. None or NaN is unknown. A pulse awaits it."""
        numbers = {name: _number(name, value) for name, value in {**values, **named}.items()}
        return int(self._ask("set", values=numbers)["tick"])

    def stream(self, *names: str | Iterable[str], latest: bool = False) -> Stream:
        """Every tick from now on. With `latest`, a reader that falls behind skips to the present."""
        listed = [name for each in names for name in ([each] if isinstance(each, str) else each)]
        wanted = [name for name in listed if name != "tick"]  # Every tick has it anyway.
        stream = Stream(ControlClient(self.state_dir, _PATIENCE_S), wanted, latest=latest)
        self._streams = [*(each for each in self._streams if each()), weakref.ref(stream)]
        return stream

    def drive(self, left_mm_s: SupportsFloat, right_mm_s: SupportsFloat) -> dict[str, Any]:
        """Takes the wheels for 0.3 s, behind the safety layer. Gives the status."""
        status = self._ask("drive", left=_number("left", left_mm_s), right=_number("right", right_mm_s))
        if not status["manual"]:
            raise RobotdError("the robot may not be driven now", status["why"] or "")
        return status

    def pause(self) -> None:
        """Returns once the wheels are at rest. This connection may then drive in place of the agent."""
        with self._lock:
            reply = self._ask("pause")
            try:
                confirm_pause(self._daemon, reply)
            finally:
                with contextlib.suppress(OSError):
                    self._daemon.set_patience(_PATIENCE_S)

    def resume(self) -> None:
        if (status := self._ask("resume"))["hold"]:
            raise RobotdError("the robot cannot start yet", status["why"])

    def status(self) -> dict[str, Any]:
        """As `robotd status --json` prints it."""
        return self._ask("status")

    def _ask(self, command: str, **arguments: Any) -> dict[str, Any]:
        """Never repeats a request, which might count twice. A lost connection is renewed before one."""
        with self._lock:
            if not self._daemon.is_idle():
                self._daemon.close()
                self._daemon = ControlClient(self.state_dir, _PATIENCE_S)
            try:
                return self._daemon.ask(command, **arguments)
            except (NoAnswerError, KeyboardInterrupt):  # Its reply would be taken for the next one's.
                self._daemon.close()
                raise


def _number(name: str, value: SupportsFloat | None) -> float | None:
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, SupportsFloat):
        raise InputError(f"'{name}' takes a number, not {value!r}")
    return None if math.isnan(value) else float(value)
