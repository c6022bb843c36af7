"""The loop's side of the guard: starts it, gives it the port and a beat a tick, and replaces it."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import time
from concurrent.futures import Executor, Future

from robotd.daemon.ports import guard_process
from robotd.daemon.ports.guard_process import BEAT, PORT, READY_REAL_TIME, STOPPED, stamped
from robotd.daemon.realtime import GUARD_PRIORITY
from robotd.errors import RobotdError
from robotd.events import Event

# How long after a beat was due the guard acts. With the wire and the wheels' inertia, under 250 ms.
GRACE_NS = 60_000_000
_FIRST_START_PATIENCE_S = 30
_REPLACEMENT_PATIENCE_NS = 3_000_000_000
# Room for about a second of beats. A guard that lets it fill is hung.
_QUEUE_BYTES = 40_000


class _Child:
    def __init__(self, process: subprocess.Popen[bytes], channel: socket.socket) -> None:
        self.process, self.channel = process, channel
        self.poller = select.poll()  # Cheaper, on every tick, than a recv that raises.
        self.poller.register(channel, select.POLLIN)


class Guard:
    def __init__(self, period_ns: int, baud: int, stop: bytes, background: Executor) -> None:
        self.events: list[Event] = []
        self.real_time = False
        self._silence_s = (period_ns + GRACE_NS) / 1e9
        self._baud, self._stop = baud, stop
        self._background = background
        self._port: int | None = None
        self._child: _Child | None = self._spawn()
        self._replacement: Future[_Child] | None = None
        self._absent_since_ns: int | None = None

    @property
    def process_id(self) -> int | None:
        return self._child.process.pid if self._child else None

    def wait_until_ready(self) -> None:
        assert self._child
        channel = self._child.channel
        if not select.select([channel], [], [], _FIRST_START_PATIENCE_S)[0] or not (ready := channel.recv(1)):
            raise _no_guard()
        self.real_time = ready == READY_REAL_TIME

    def watch(self, port: int | None) -> None:
        """Hands over the base's descriptor. None takes it back."""
        self._port = port
        if self._child:
            try:
                message = stamped(PORT, time.monotonic_ns())
                socket.send_fds(self._child.channel, [message], [] if port is None else [port])
            except OSError:
                self._child.process.kill()  # It would guard the wrong port. The next beat replaces it.

    def beat(self, now_ns: int) -> bool:
        """Says that the loop is alive. True if the guard has stopped the wheels since the last beat."""
        if self._absent_since_ns is not None:
            self._await_replacement(now_ns - self._absent_since_ns)
        if (child := self._child) is None:
            return False
        stopped = False
        try:
            while child.poller.poll(0):
                if not (message := child.channel.recv(1)):
                    raise ConnectionResetError
                stopped |= message == STOPPED
                if message != STOPPED:
                    self._absent_since_ns = None
                    fields = {"message": "A new guard is on watch.", "pid": child.process.pid}
                    self.events.append(Event("guard_replaced", "info", fields))
            if self._absent_since_ns is None:
                child.channel.send(stamped(BEAT, now_ns))
        except OSError:
            self._replace(now_ns)
        return stopped

    def close(self) -> None:
        """The guard stops the wheels as it goes, unless the port was taken back."""
        if self._replacement:
            with contextlib.suppress(OSError):
                self._child = self._replacement.result()
                self.watch(self._port)
        if self._child:
            self._child.channel.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.process.wait(2)
        self._child = self._replacement = None

    def _replace(self, now_ns: int) -> None:
        assert self._child
        child, self._child = self._child, None
        child.process.kill()
        child.channel.close()
        self._replacement = self._background.submit(self._spawn)
        self._background.submit(child.process.wait)
        if self._absent_since_ns is None:
            self._absent_since_ns = now_ns
            message = "The guard died or hung, and is being replaced."
            self.events.append(Event("guard_died", "error", {"message": message}))

    def _await_replacement(self, absent_ns: int) -> None:
        if absent_ns > _REPLACEMENT_PATIENCE_NS:
            raise _no_guard()
        if self._replacement and self._replacement.done():
            replacement, self._replacement = self._replacement, None
            try:
                self._child = replacement.result()
            except OSError:
                raise _no_guard() from None
            self.watch(self._port)

    def _spawn(self) -> _Child:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _QUEUE_BYTES)
        ours.setblocking(False)
        arguments = [os.getpid(), GUARD_PRIORITY, self._silence_s, self._baud, self._stop.hex()]
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", guard_process.__file__, *map(str, arguments)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Out of reach of Ctrl-Z, and of a signal to the loop's group.
            )
        return _Child(process, ours)


def _no_guard() -> RobotdError:
    return RobotdError(
        "the guard process does not start, and robotd never drives without it",
        "Check that the computer has memory to spare.",
    )
