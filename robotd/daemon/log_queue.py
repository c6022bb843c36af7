"""The loop's half of logging: events wait in a bounded backlog, and any that overflow it are counted."""

import contextlib
import pickle
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor

from robotd.daemon.log_writer import LogWriter
from robotd.daemon.side_process import SideProcess
from robotd.events import Event

_BACKLOG_EVENTS = 512
_LARGEST_EVENT_BYTES = 100_000
_EXIT_PATIENCE_S = 5.0


class LogQueue:
    def __init__(self, errands: Executor) -> None:
        self._writer = SideProcess("log", LogWriter, errands)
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
        deadline = time.monotonic() + _EXIT_PATIENCE_S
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
