"""A serial port as the loop sees it: it comes and goes, and no call ever waits."""

import contextlib
import os
import select
import termios
from collections.abc import Callable
from concurrent.futures import Future

import serial

from robotd.daemon.realtime import errand_thread
from robotd.daemon.serial_line import PortError, close_line, open_line
from robotd.events import Event, Level

RETRY_NS = 250_000_000
# Low pulses of 50 to 500 ms on BRC count toward a change of baud rate.
SHORTEST_PULSE_NS = 700_000_000
_READ_BYTES = 4096
_MOST_READS = 8
_GONE = select.POLLHUP | select.POLLERR | select.POLLNVAL


class Port:
    """Whatever can block is done on the port's own thread, one errand at a time."""

    def __init__(
        self, device: str, path: str, baud: int, on_change: Callable[[int | None], None], brc: str = "none"
    ) -> None:
        """`on_change` gets the descriptor once the port is open, and None once it is lost."""
        self.path = path
        self.baud = baud
        self.events: list[Event] = []
        self.problem: PortError | None = None
        self.ever_opened = False
        self._device = device
        self._opening_baud = baud
        self._on_change = on_change
        self._brc_line = brc
        self._thread = errand_thread(device)
        self._poller = select.poll()
        self._line: serial.Serial | None = None
        self._descriptor = -1
        self._opening: Future[serial.Serial] | None = None
        self._retry_at_ns = 0
        self._baud_change: Future[None] | None = None
        self._held_back = b""
        self._brc_wanted_low = False
        self._brc_low_since_ns: int | None = None

    @property
    def descriptor(self) -> int | None:
        return self._descriptor if self._line else None

    def read(self, now_ns: int) -> bytes:
        """All that is waiting. Call it once a tick: it also opens the port and moves its BRC line."""
        if self._line is None:
            self._try_to_open(now_ns)
            return b""
        self._move_brc(self._line, now_ns)
        data = b""
        for _ in range(_MOST_READS):
            if not (ready := self._poller.poll(0)):
                break
            try:
                chunk = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                chunk = b""
            if not chunk and ready[0][1] & _GONE:
                self._lose("was unplugged")
                return b""
            data += chunk
            if len(chunk) < _READ_BYTES - 1:
                break
        return data

    def write(self, data: bytes) -> None:
        if self._baud_change:
            self._held_back += data
            if not self._baud_change.done():
                if len(self._held_back) > _READ_BYTES:
                    self._lose("does not change its baud rate")
                return
            failed, data = self._baud_change.exception(), self._held_back
            self._baud_change, self._held_back = None, b""
            if failed:
                self._lose("does not change its baud rate")
        if not data or self._line is None:
            return
        try:
            written = os.write(self._descriptor, data)
        except BlockingIOError:
            written = 0
        except OSError:
            self._lose("was unplugged")
            return
        if written < len(data):  # The kernel's buffer holds seconds of commands, so the adapter is stuck.
            self._lose("takes no more bytes")

    def set_baud(self, baud: int) -> None:
        if self._line and baud != self.baud:
            self.baud = baud
            self._baud_change = self._thread.submit(setattr, self._line, "baudrate", baud)

    def set_brc(self, *, low: bool) -> None:
        self._brc_wanted_low = low

    def close(self) -> None:
        """Waits until what was written has left."""
        self._thread.shutdown()
        if self._opening and not self._opening.exception():
            self._opening.result().close()
        if self._line:
            with contextlib.suppress(OSError, termios.error):
                self._line.close()
        self._line = self._opening = None

    def _try_to_open(self, now_ns: int) -> None:
        if self._opening is None:
            if now_ns >= self._retry_at_ns:
                self._opening = self._thread.submit(open_line, self.path, self._opening_baud)
            return
        if not self._opening.done():
            return
        opening, self._opening = self._opening, None
        self._retry_at_ns = now_ns + RETRY_NS
        try:
            self._line = opening.result()
        except PortError as problem:
            self._note_problem(problem)
            return
        self._descriptor = self._line.fileno()
        self._poller.register(self._descriptor, select.POLLIN)
        self.baud, self.problem, self.ever_opened = self._opening_baud, None, True
        self._brc_wanted_low, self._brc_low_since_ns = False, now_ns
        self._tell("port_opened", "info", baud=self.baud)
        self._on_change(self._descriptor)

    def _note_problem(self, problem: PortError) -> None:
        # After a loss, that it is absent is no news.
        known = self.problem.cause if self.problem else None
        if problem.cause != known and not (self.ever_opened and known is None):
            message = f"Waiting, because {problem.cause}. {problem.next_step}"
            self._tell("port_unavailable", "warning", message=message)
        self.problem = problem.with_traceback(None)

    def _lose(self, why: str) -> None:
        assert self._line
        line, self._line = self._line, None
        self._baud_change, self._held_back = None, b""
        self._poller.unregister(self._descriptor)
        self._on_change(None)
        self._thread.submit(close_line, line)
        self._tell("port_lost", "warning", message=f"The port {self.path} {why}. Waiting for it to return.")

    def _move_brc(self, line: serial.Serial, now_ns: int) -> None:
        if self._brc_low_since_ns is None:
            if not self._brc_wanted_low:
                return
            self._brc_low_since_ns = now_ns
        elif not self._brc_wanted_low and now_ns - self._brc_low_since_ns >= SHORTEST_PULSE_NS:
            self._brc_low_since_ns = None
        else:
            return
        if self._brc_line != "none":
            # A port without modem lines refuses this, and its base is woken by its button instead.
            self._thread.submit(setattr, line, self._brc_line, self._brc_wanted_low)

    def _tell(self, name: str, level: Level, **fields: object) -> None:
        self.events.append(Event(name, level, {**fields, "device": self._device, "port": self.path}))
