"""A worker in a process of its own, behind a bounded queue that never blocks the loop."""

import contextlib
import os
import pickle
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

from robotd.daemon.side_worker import MAX_MESSAGE_BYTES, Worker
from robotd.events import Event

_QUEUE_BYTES = 1 << 20  # The kernel may grant less.
_FIRST_RETRY_NS = 1_000_000_000
_LONGEST_RETRY_NS = 60_000_000_000

_Child = tuple[subprocess.Popen[bytes], socket.socket]


class SideProcess:
    """Runs `make_worker()` in a new interpreter, and replaces the process if it dies.

    The queue is the kernel's buffer of a packet socket, so a message is taken whole or not at all,
    and what was taken is still delivered if the loop is killed.
    """

    def __init__(self, name: str, make_worker: Callable[[], Worker], errands: Executor) -> None:
        self.name = name
        self.on_replaced: Callable[[], None] | None = None
        self._recipe = pickle.dumps(make_worker)
        self._errands = errands
        self._buffer = bytearray(MAX_MESSAGE_BYTES)
        self._child: _Child | None = self._spawn()
        self._replacement: Future[_Child] | None = None
        self._retry_at_ns = 0
        self._retry_wait_ns = _FIRST_RETRY_NS

    def send(self, message: bytes) -> bool:
        """False if the queue is full, or the process is gone."""
        if self._child is None:
            return False
        try:
            self._child[1].send(message)
        except OSError:
            return False
        return True

    def poll(self, now_ns: int) -> list[Event]:
        """What the worker has to tell."""
        if self._child is None:
            return self._replace(now_ns)
        events, alive = self._receive(self._child[1])
        if not alive:
            process, channel = self._child
            channel.close()
            self._errands.submit(process.wait)
            self._child = None
            self._put_off_retry(now_ns)
            message = f"The {self.name} process died, and will be replaced. The robot carries on."
            events.append(Event("side_process_died", "error", {"message": message, "process": self.name}))
        return events

    def revive(self) -> list[Event]:
        """Replaces a dead process without delay, for the last work of a run. This waits."""
        events = []
        while self._child and self._child[0].poll() is not None:
            events += self.poll(time.monotonic_ns())
        if self._child is None:
            self._replacement = self._replacement or self._errands.submit(self._spawn)
            self._replacement.exception()
            events += self._replace(time.monotonic_ns())
        return events

    def close(self, patience_s: float) -> list[Event]:
        """Waits for the worker to empty its queue. One that takes longer is left to finish by itself."""
        if self._child is None:
            return []
        (process, channel), self._child = self._child, None
        events: list[Event] = []
        deadline = time.monotonic() + patience_s
        with channel, contextlib.suppress(OSError, subprocess.TimeoutExpired):
            channel.shutdown(socket.SHUT_WR)
            alive = True
            while alive and (left_s := deadline - time.monotonic()) > 0:
                select.select([channel], [], [], left_s)
                more, alive = self._receive(channel)
                events += more
            process.wait(max(0, deadline - time.monotonic()))
        return events

    def _receive(self, channel: socket.socket) -> tuple[list[Event], bool]:
        try:
            size = channel.recv_into(self._buffer)
        except BlockingIOError:
            return [], True
        except OSError:
            size = 0
        return ([pickle.loads(self._buffer[:size])], True) if size else ([], False)

    def _replace(self, now_ns: int) -> list[Event]:
        if self._replacement is None:
            if now_ns >= self._retry_at_ns:
                self._replacement = self._errands.submit(self._spawn)
            return []
        if not self._replacement.done():
            return []
        replacement, self._replacement = self._replacement, None
        try:
            self._child = replacement.result()
        except OSError:
            self._put_off_retry(now_ns)
            return []
        if self.on_replaced:
            self.on_replaced()
        message = f"The {self.name} process is back."
        return [Event("side_process_replaced", "info", {"message": message, "process": self.name})]

    def _put_off_retry(self, now_ns: int) -> None:
        if now_ns - self._retry_at_ns > _LONGEST_RETRY_NS:
            self._retry_wait_ns = _FIRST_RETRY_NS
        self._retry_at_ns = now_ns + self._retry_wait_ns
        self._retry_wait_ns = min(2 * self._retry_wait_ns, _LONGEST_RETRY_NS)

    def _spawn(self) -> _Child:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _QUEUE_BYTES)
        ours.setblocking(False)
        with theirs, os.fdopen(os.memfd_create(self.name), "w+b") as recipe:
            recipe.write(self._recipe)
            recipe.seek(0)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "robotd.daemon.side_worker", self.name, str(theirs.fileno())],
                stdin=recipe,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the loop, which then lets this one drain.
            )
        return process, ours
