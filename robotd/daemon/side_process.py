"""Work that may block, such as writing files or the log, in processes that the loop never waits for."""

import contextlib
import os
import pickle
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Protocol

from robotd.console import render
from robotd.daemon.state_files import write_state_file
from robotd.events import Event
from robotd.processes import Child

MAX_MESSAGE_BYTES = 1 << 21  # More than the queue can hold, so nothing is ever cut short.
_POLL_INTERVAL_S = 0.1
_QUEUE_BYTES = 1 << 20  # The kernel may grant less.
_FIRST_RETRY_NS = 1_000_000_000
_LONGEST_RETRY_NS = 60_000_000_000
_BACKLOG_EVENTS = 512
_LARGEST_EVENT_BYTES = 100_000
_LOG_EXIT_PATIENCE_S = 5.0


class Worker(Protocol):
    def handle(self, message: bytes, /) -> list[Event]: ...

    def poll(self) -> list[Event]:
        return []

    def close(self) -> list[Event]:
        return []


def _serve(make_worker: Callable[[], Worker], channel: socket.socket) -> None:
    """The far end: hands each message to the worker, until the loop closes the queue or dies."""
    worker = make_worker()

    def tell(events: list[Event]) -> None:
        for event in events:
            # Waiting here could deadlock with a loop that is waiting to send.
            with contextlib.suppress(OSError):
                channel.send(pickle.dumps(event), socket.MSG_DONTWAIT)

    buffer = memoryview(bytearray(MAX_MESSAGE_BYTES))
    poll_at = 0.0
    while True:
        if select.select([channel], [], [], _POLL_INTERVAL_S)[0]:
            try:
                size = channel.recv_into(buffer)
            except ConnectionResetError:
                continue  # The loop died with events unread. What it sent is still queued.
            if not size:
                break
            tell(worker.handle(bytes(buffer[:size])))
        if (now := time.monotonic()) >= poll_at:
            poll_at = now + _POLL_INTERVAL_S
            tell(worker.poll())
    tell(worker.close())


class SideProcess:
    """Runs `make_worker()` in a new interpreter, and replaces the process if it dies.

    The queue is the kernel's buffer of a packet socket, so a message is taken whole or not at all,
    and what was taken is still delivered if the loop is killed.
    """

    def __init__(self, name: str, make_worker: Callable[[], Worker], background: Executor) -> None:
        self.name = name
        self.on_replaced: Callable[[], None] | None = None
        self._make_worker = make_worker
        self._background = background
        self._buffer = bytearray(MAX_MESSAGE_BYTES)
        self._child: Child | None = self._spawn()
        self._replacement: Future[Child] | None = None
        self._retry_at_ns = 0
        self._retry_wait_ns = _FIRST_RETRY_NS

    def send(self, message: bytes) -> bool:
        """False if the queue is full, or the process is gone."""
        if self._child is None:
            return False
        try:
            self._child.channel.send(message)
        except OSError:
            return False
        return True

    def poll(self, now_ns: int) -> list[Event]:
        """What the worker has to tell."""
        if self._child is None:
            return self._replace(now_ns)
        events, alive = self._receive(self._child.channel)
        if not alive:
            self._child.channel.close()
            self._background.submit(self._child.wait)
            self._child = None
            self._put_off_retry(now_ns)
            message = f"The {self.name} process died, and will be replaced. The robot carries on."
            events.append(Event("side_process_died", "error", {"message": message, "process": self.name}))
        return events

    def revive(self) -> list[Event]:
        """Replaces a dead process without delay, for the last work of a run. This waits."""
        events = []
        while self._child and self._child.poll() is not None:
            events += self.poll(time.monotonic_ns())
        if self._child is None:
            self._replacement = self._replacement or self._background.submit(self._spawn)
            self._replacement.exception()
            events += self._replace(time.monotonic_ns())
        return events

    def close(self, patience_s: float) -> list[Event]:
        """Waits for the worker to empty its queue. One that takes longer is left to finish by itself."""
        if self._child is None:
            return []
        child, self._child = self._child, None
        events: list[Event] = []
        deadline = time.monotonic() + patience_s
        with child.channel as channel, contextlib.suppress(OSError):
            channel.shutdown(socket.SHUT_WR)
            alive = True
            while alive and (left_s := deadline - time.monotonic()) > 0:
                select.select([channel], [], [], left_s)
                more, alive = self._receive(channel)
                events += more
        child.ends_within(max(0, deadline - time.monotonic()))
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
                self._replacement = self._background.submit(self._spawn)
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

    def _spawn(self) -> Child:
        child = Child(self.name, partial(_serve, self._make_worker))
        child.channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _QUEUE_BYTES)
        child.channel.setblocking(False)
        return child


class StateFileWriter(Worker):
    def handle(self, message: bytes) -> list[Event]:
        """A message is a pickled (file, text)."""
        return write_state_file(*pickle.loads(message))


class LogWriter(Worker):
    """It alone writes to stdout, so only its process can be blocked there."""

    def handle(self, message: bytes) -> list[Event]:
        line = f"{render(*pickle.loads(message))}\n".encode(errors="backslashreplace")
        try:
            while line:
                line = line[os.write(1, line) :]
        except OSError:
            pass  # A closed pipe or a full disk: there is nowhere left to say so.
        return []


class LogQueue:
    """The loop's half of logging: events wait in a bounded backlog, and any that overflow it are counted."""

    def __init__(self, background: Executor) -> None:
        self._writer = SideProcess("log", LogWriter, background)
        self._backlog: deque[bytes] = deque()
        self._dropped = 0

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            message = pickle.dumps((event, time.time()))
            if len(message) > _LARGEST_EVENT_BYTES:
                shortened = Event(event.name, event.level, {"message": f"{str(event.fields)[:2000]}..."})
                message = pickle.dumps((shortened, time.time()))
            if len(self._backlog) == _BACKLOG_EVENTS:
                self._backlog.popleft()
                self._dropped += 1
            self._backlog.append(message)

    def poll(self, now_ns: int) -> None:
        self.add(self._writer.poll(now_ns))
        self._flush()

    @contextlib.contextmanager
    def while_waiting(self, name: str, message: str, every_s: float) -> Iterator[None]:
        """Says now and then that long work goes on. That work must leave the log alone."""
        began, done = time.monotonic(), threading.Event()

        def remind() -> None:
            while not done.wait(every_s):
                self.add(
                    [Event(name, "info", {"message": message, "seconds": round(time.monotonic() - began)})]
                )
                self.poll(time.monotonic_ns())

        reminder = threading.Thread(target=remind)
        reminder.start()
        try:
            yield
        finally:
            done.set()
            reminder.join()

    def close(self) -> None:
        deadline = time.monotonic() + _LOG_EXIT_PATIENCE_S
        while not self._flush() and time.monotonic() < deadline:
            self.poll(time.monotonic_ns())
            time.sleep(0.01)
        self._writer.close(deadline - time.monotonic())

    def _flush(self) -> bool:
        if self._dropped:
            fields = {"message": "Nothing was reading the log, and events were lost.", "count": self._dropped}
            if not self._writer.send(pickle.dumps((Event("logs_dropped", "warning", fields), time.time()))):
                return False
            self._dropped = 0
        while self._backlog and self._writer.send(self._backlog[0]):
            self._backlog.popleft()
        return not self._backlog
