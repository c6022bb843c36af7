"""The loop's ties to the robot: the base's port, the IMU's port and the guard."""

import time
from concurrent.futures import Executor

import serial

from robotd.daemon.guard import Guard
from robotd.daemon.guard_process import write_all
from robotd.daemon.port import Port
from robotd.events import Event
from robotd.robot.devices import Control, LineRequest
from robotd.robot.hardware import Hardware
from robotd.robot.open_interface.bare_port import UnseenStopError, halt_port
from robotd.robot.open_interface.commands import STOP_AND_PAUSE
from robotd.robot.serial_line import PortAbsentError, PortError, open_line
from robotd.sim.mark import is_emulator
from robotd.sim.process import SimProcess
from robotd.store.state_dir import Lineage

_CLOSED_S = 0.05  # The far side of a pseudo-terminal can miss a shorter close.


class Wiring:
    def __init__(
        self,
        hardware: Hardware,
        sim: SimProcess | None,
        period_ns: int,
        background: Executor,
        lineage: Lineage,
    ) -> None:
        """With an emulator, the ports that the config names are never opened."""
        robot, imu = hardware.robot, hardware.robot.imu
        base_path, imu_path = (sim.base_port, sim.imu_port) if sim else (robot.port, imu and imu.port)
        assert base_path

        def move_brc(line: serial.Serial, low: bool) -> None:
            if sim:
                sim.remote.set_brc(low)  # A pseudo-terminal has no modem lines.
            else:
                setattr(line, robot.brc, low)

        brc = None if robot.brc == "none" else move_brc
        self.baud = hardware.baud
        self.guard = Guard(period_ns, hardware.baud, background)
        self.base = Port("base", base_path, hardware.baud, self._base_changed, brc)
        self.imu = Port("imu", imu_path, imu.baud, self._imu_changed) if imu and imu_path else None
        self.lineage = lineage
        self.lineage_changed = False
        self.unseen_stop: UnseenStopError | None = None
        self._must_halt = False
        self._controls: list[Control] = []
        self._event_lists = [self.guard.events, self.base.events, *([self.imu.events] if self.imu else [])]

    def stop_early(self, *, patient: bool) -> None:
        """Before the warm-up, which can take minutes: an earlier host may have left the base driving."""
        try:
            with open_line(self.base.path, self.baud) as line:
                write_all(line.fileno(), STOP_AND_PAUSE)
        except PortError as problem:
            _raise_if_lasting(problem, patient)
        self._must_halt = True

    def open(self, now_ns: int, *, patient: bool) -> None:
        self._must_halt = True
        for port in filter(None, (self.imu, self.base)):
            port.open_now(now_ns)
            if port.problem:
                _raise_if_lasting(port.problem, patient)

    def explain(self, event: Event) -> Event:
        """The core knows that a port is missing, but neither which nor why."""
        if event.name == "fault_began":
            port = {"port_absent": self.base, "imu_silent": self.imu}.get(event.fields["fault"])
            if port and port.complaint:
                return event._replace(fields={**event.fields, "message": port.complaint, "port": port.path})
        return event

    def read(self, now_ns: int, *, base_may_sleep: bool) -> tuple[bytes, bytes, list[Control]]:
        """What the base and the IMU sent, and what happened to the ties since the last tick."""
        if self.guard.beat(now_ns):
            self._controls.append(Control("guard_stopped"))
        base = b"" if self.lineage_changed else self.base.read(now_ns, may_sleep=base_may_sleep)
        imu = self.imu.read(now_ns) if self.imu else b""
        controls, self._controls = self._controls, []
        return base, imu, controls

    def write(self, line_requests: list[LineRequest], data: bytes) -> None:
        for kind, value in line_requests:
            if kind == "baud":
                self.base.set_baud(value)
            else:
                self.base.set_brc(low=bool(value))
        line_requests.clear()
        self.base.write(data)

    def take_events(self) -> list[Event]:
        events = []
        for waiting in self._event_lists:
            events += waiting
            waiting.clear()
        return events

    def stop_wheels(self) -> None:
        """Failing that, the guard tries."""
        if self.base.write_last(STOP_AND_PAUSE):
            self.guard.watch(None)

    def close(self) -> None:
        """Leaves the base still, silent and free to sleep or charge, or else sets `unseen_stop`."""
        must_halt, self._must_halt = self._must_halt, False
        self.guard.close()
        seen = must_halt and self.base.halt_base()
        self.base.close()
        if must_halt and not seen:  # Opening the port afresh cures a stalled adapter, and wakes the base.
            time.sleep(_CLOSED_S)
            try:
                halt_port(self.base.path, (self.baud,))
            except UnseenStopError as unseen:
                self.unseen_stop = unseen
        if self.imu:
            self.imu.close()

    def _base_changed(self, descriptor: int | None) -> None:
        self.guard.watch(descriptor)
        if descriptor is not None and is_emulator(descriptor) != (self.lineage == "emulator"):
            self.lineage_changed = True  # The core must not hear a byte of it.
        elif not self.base.reopening:
            self._controls.append(Control("port_lost" if descriptor is None else "port_opened"))

    def _imu_changed(self, descriptor: int | None) -> None:
        if self.imu and not self.imu.reopening:
            self._controls.append(Control("imu_lost" if descriptor is None else "imu_opened"))


def _raise_if_lasting(problem: PortError, patient: bool) -> None:
    """A port that is absent may yet be plugged in. A service waits for any other too."""
    if not patient and not isinstance(problem, PortAbsentError):
        raise problem
