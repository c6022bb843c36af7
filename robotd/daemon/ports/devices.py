"""The devices' ports as the loop sees them: they come and go, and no call in a tick ever waits."""

import contextlib
import os
import select
import termios
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from functools import partial

import serial

from robotd.daemon.ports.guard import Guard
from robotd.daemon.ports.guard_process import write_all
from robotd.daemon.ports.serial_line import PortAbsentError, PortError, close_line, halt_port, open_line
from robotd.daemon.realtime import background_thread
from robotd.events import Event
from robotd.robot.bare_port import Stop, UnseenStopError
from robotd.robot.devices import (
    BASE,
    SECOND,
    Control,
    Device,
    LineRequest,
    Received,
    SilenceTimer,
    port_change,
)
from robotd.robot.driver import Hardware
from robotd.robot.protocols import PROTOCOLS
from robotd.sim.mark import is_emulator
from robotd.sim.process import SimProcess
from robotd.store.state_dir import Lineage

_CLOSED_S = 0.05  # The far side of a pseudo-terminal can miss a shorter close.
RETRY_NS = 250_000_000
# Low pulses of 50 to 500 ms on BRC count toward a change of baud rate.
SHORTEST_PULSE_NS = 700_000_000
_READ_BYTES = 4096
_MOST_READS = 8
_GONE = select.POLLHUP | select.POLLERR | select.POLLNVAL

# Pulls the base's BRC pin low, or lets it go.
Brc = Callable[[serial.Serial, bool], None]


class Port:
    """Whatever can block is done on the port's own thread, one job at a time."""

    def __init__(
        self,
        device: str,
        path: str,
        baud: int,
        on_change: Callable[[int | None], None],
        brc: Brc | None = None,
        patience_ns: int = SECOND,
    ) -> None:
        """`on_change` gets the descriptor once the port is open, and None once it is closed.

        While `reopening`, that is the cure for a silent port, and the loop need not know of it.
        """
        self.path = path
        self._baud = baud
        self.events: list[Event] = []
        self.problem: PortError | None = None
        self.ever_opened = self.reopening = False
        self._device = device
        self._opening_baud = baud
        self._on_change = on_change
        self._brc = brc
        self._thread = background_thread(device)
        self._poller = select.poll()
        self._line: serial.Serial | None = None
        self._descriptor = -1
        self._opening: Future[serial.Serial] | None = None
        self._retry_at_ns = 0
        self._baud_change: Future[None] | None = None
        self._held_back = b""
        self._patience_ns = patience_ns
        self._silence = SilenceTimer(patience_ns)
        self._reopen_due = self._reopen_told = False
        self._brc_wanted_low = False
        self._brc_low_since_ns: int | None = None

    @property
    def complaint(self) -> str | None:
        """Why it is not open, for a person."""
        return f"Waiting, because {self.problem}" if self.problem else None

    def open_now(self, now_ns: int) -> None:
        """The first attempt, made before the loop starts. This waits."""
        self._opening = self._thread.submit(open_line, self.path, self._opening_baud)
        self._opening.exception()
        self._try_to_open(now_ns)

    def read(self, now_ns: int, *, may_sleep: bool = False) -> bytes:
        """All that is waiting. Call it once a tick: it also opens or reopens the port, and moves BRC."""
        if self._line is None:
            self._try_to_open(now_ns)
            return b""
        self._move_brc(self._line, now_ns)
        data = b""
        for _ in range(_MOST_READS):
            try:
                chunk = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                chunk = b""
            # An idle line reads as empty too.
            if not chunk and (ready := self._poller.poll(0)) and ready[0][1] & _GONE:
                self._lose("was unplugged")
                return b""
            data += chunk
            if len(chunk) < _READ_BYTES - 1:
                break
        self._reopen_if_silent(now_ns, data, may_sleep)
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
        if self._line and baud != self._baud:
            self._baud_change = self._thread.submit(setattr, self._line, "baudrate", baud)
        self._baud = baud

    def set_brc(self, *, low: bool) -> None:
        self._brc_wanted_low = low

    def write_last(self, data: bytes) -> bool:
        """Writes at the base's own rate, even in the middle of a search for another. This waits."""
        if self._line is None:
            return False
        self.set_baud(self._opening_baud)
        return not (self._baud_change and self._baud_change.exception()) and write_all(self._descriptor, data)

    def halt_base(self, stop: Stop) -> bool:
        """Whether it was seen to stop. This waits."""
        with contextlib.suppress(UnseenStopError):
            if self._line:
                stop.halt(self._line, (self._opening_baud,))
                return True
        return False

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
            self.problem = problem.with_traceback(None)
            if self.reopening:
                self.reopening = False
                self._on_change(None)
            return
        self._descriptor = self._line.fileno()
        self._poller.register(self._descriptor, select.POLLIN)
        wanted_baud, self._baud = self._baud, self._opening_baud
        self.problem, self.ever_opened = None, True
        self._brc_wanted_low, self._brc_low_since_ns = False, now_ns
        if self.reopening:
            self.set_baud(wanted_baud)
        else:
            self._silence = SilenceTimer(self._patience_ns)
            self._tell("port_opened", f"Opened {self.path}.")
        self._on_change(self._descriptor)
        self.reopening = False

    def _reopen_if_silent(self, now_ns: int, data: bytes, may_sleep: bool) -> None:
        self._reopen_due |= self._silence.calls_for_reopening(now_ns, data, expected=may_sleep)
        if data or may_sleep:
            self._reopen_due = self._reopen_told = False
        # Some drivers let go of RTS at a close, whatever they were told. That must cut no pulse short.
        if self._reopen_due and self._brc_low_since_ns is None:
            if not self._reopen_told:
                self._tell(
                    "port_reopened", f"Nothing comes from {self.path}. Reopening it until something does."
                )
            self._reopen_due, self._reopen_told, self.reopening = False, True, True
            self._retry_at_ns = now_ns + RETRY_NS  # Only the last close counts, and the guard's comes later.
            self._let_go()

    def _tell(self, event: str, message: str) -> None:
        self.events.append(
            Event(event, "info", {"message": message, "device": self._device, "port": self.path})
        )

    def _lose(self, why: str) -> None:
        self._let_go()
        self.problem = PortError(f"the port {self.path} {why}", "Check its cable.")

    def _let_go(self) -> None:
        assert self._line
        line, self._line = self._line, None
        self._baud_change, self._held_back = None, b""
        self._poller.unregister(self._descriptor)
        self._on_change(None)
        self._thread.submit(close_line, line)

    def _move_brc(self, line: serial.Serial, now_ns: int) -> None:
        if self._brc_low_since_ns is None:
            if not self._brc_wanted_low:
                return
            self._brc_low_since_ns = now_ns
        elif not self._brc_wanted_low and now_ns - self._brc_low_since_ns >= SHORTEST_PULSE_NS:
            self._brc_low_since_ns = None
        else:
            return
        if self._brc:
            # A port without modem lines refuses this, and its base is woken by its button instead.
            self._thread.submit(self._brc, line, self._brc_wanted_low)


class Ports:
    """A port for each of the hardware's devices, and the guard on the base's."""

    def __init__(
        self,
        hardware: Hardware,
        sim: SimProcess | None,
        period_ns: int,
        background: Executor,
        lineage: Lineage,
    ) -> None:
        """With an emulator, the ports that the config names are never opened."""
        self.baud = hardware.baud
        self._stop = PROTOCOLS[hardware.profile.protocol].stop(hardware.stop_settings)
        self.guard = Guard(period_ns, hardware.baud, self._stop.urgent, background)
        self._others: dict[str, Port] = {}
        for device in hardware.devices:
            if path := sim.port_of(device.name) if sim else device.port:
                changed = self._base_changed if device.name == BASE else partial(self._changed, device.name)
                self._others[device.name] = Port(
                    device.name, path, device.baud, changed, _brc(device, sim), device.patience_ns
                )
        self.base = self._others.pop(BASE)
        self.lineage = lineage
        self.lineage_changed = False
        self.unseen_stop: UnseenStopError | None = None
        self._must_halt = False
        self._controls: list[Control] = []
        self._event_lists = [
            self.guard.events,
            self.base.events,
            *(port.events for port in self._others.values()),
        ]

    def stop_early(self, *, patient: bool) -> None:
        """Before the warm-up, which can take minutes: an earlier host may have left the base driving."""
        try:
            with open_line(self.base.path, self.baud) as line:
                write_all(line.fileno(), self._stop.final)
        except PortError as problem:
            _raise_if_lasting(problem, patient)
        self._must_halt = True

    def open(self, now_ns: int, *, patient: bool) -> None:
        self._must_halt = True
        for port in (*self._others.values(), self.base):
            port.open_now(now_ns)
            if port.problem:
                _raise_if_lasting(port.problem, patient)

    def explain(self, event: Event) -> Event:
        """The core knows that a port is missing, but neither which nor why."""
        if event.name == "fault_began":
            fault = event.fields["fault"]
            port = self.base if fault == "port_absent" else self._others.get(fault.removesuffix("_silent"))
            if port and port.complaint:
                return event._replace(fields={**event.fields, "message": port.complaint, "port": port.path})
        return event

    def read(self, now_ns: int, *, base_may_sleep: bool) -> tuple[Received, list[Control]]:
        """What each device sent, and what happened to the ports since the last tick."""
        if self.guard.beat(now_ns):
            self._controls.append(Control("guard_stopped"))
        received = {BASE: b"" if self.lineage_changed else self.base.read(now_ns, may_sleep=base_may_sleep)}
        for name, port in self._others.items():
            received[name] = port.read(now_ns)
        controls, self._controls = self._controls, []
        return received, controls

    def write(self, line_requests: list[LineRequest], data: bytes) -> None:
        for kind, value in line_requests:
            if kind == "baud":
                self.base.set_baud(value)
            else:
                self.base.set_brc(low=bool(value))
        line_requests.clear()
        self.base.write(data)

    def write_to_boards(self, sent: Mapping[str, bytes]) -> None:
        for name, data in sent.items():
            self._others[name].write(data)

    def take_events(self) -> list[Event]:
        events = []
        for waiting in self._event_lists:
            events += waiting
            waiting.clear()
        return events

    def stop_wheels(self) -> None:
        """Failing that, the guard tries."""
        if self.base.write_last(self._stop.final):
            self.guard.watch(None)

    def close(self) -> None:
        """Leaves the base still, silent and free to sleep or charge, or else sets `unseen_stop`."""
        must_halt, self._must_halt = self._must_halt, False
        self.guard.close()
        seen = must_halt and self.base.halt_base(self._stop)
        self.base.close()
        if must_halt and not seen:  # Opening the port afresh cures a stalled adapter, and wakes the base.
            time.sleep(_CLOSED_S)
            try:
                halt_port(self.base.path, self.baud, self._stop)
            except UnseenStopError as unseen:
                self.unseen_stop = unseen
        for port in self._others.values():
            port.close()

    def _base_changed(self, descriptor: int | None) -> None:
        self.guard.watch(descriptor)
        if descriptor is not None and is_emulator(descriptor) != (self.lineage == "emulator"):
            self.lineage_changed = True  # The core must not hear a byte of it.
        elif not self.base.reopening:
            self._controls.append(port_change(BASE, opened=descriptor is not None))

    def _changed(self, device: str, descriptor: int | None) -> None:
        if not self._others[device].reopening:
            self._controls.append(port_change(device, opened=descriptor is not None))


def _brc(device: Device, sim: SimProcess | None) -> Brc | None:
    if (wake_line := device.wake_line) is None:
        return None
    if sim:  # A pseudo-terminal has no modem lines.
        return lambda _line, low: sim.remote.set_brc(low)
    return lambda line, low: setattr(line, wake_line, low)


def _raise_if_lasting(problem: PortError, patient: bool) -> None:
    """A port that is absent may yet be plugged in. A service waits for any other too."""
    if not patient and not isinstance(problem, PortAbsentError):
        raise problem
