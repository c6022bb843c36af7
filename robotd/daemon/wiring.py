"""The loop's ties to the robot: the base's port, the IMU's port and the guard."""

import time
from concurrent.futures import Executor

import serial

from robotd.daemon.guard import Guard
from robotd.daemon.guard_process import write_all
from robotd.daemon.port import Port
from robotd.daemon.serial_line import PortAbsentError, PortError, open_line
from robotd.events import Event
from robotd.protocol.commands import SETTLE_AFTER_NS, SETTLE_IN_PASSIVE, STOP_AND_PAUSE
from robotd.robot.controls import Control, LineRequest
from robotd.robot.hardware import Hardware
from robotd.sim.process import SimProcess


class Wiring:
    def __init__(self, hardware: Hardware, sim: SimProcess | None, period_ns: int, errands: Executor) -> None:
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
        self.guard = Guard(period_ns, hardware.baud, errands)
        self.base = Port("base", base_path, hardware.baud, self._base_changed, brc)
        self.imu = Port("imu", imu_path, imu.baud, self._imu_changed) if imu and imu_path else None
        self._controls: list[Control] = []
        self._event_lists = [self.guard.events, self.base.events, *([self.imu.events] if self.imu else [])]

    def stop_early(self, *, patient: bool) -> None:
        """Before the warm-up, which can take minutes: an earlier host may have left the base driving."""
        try:
            with open_line(self.base.path, self.baud) as line:
                write_all(line.fileno(), STOP_AND_PAUSE)
        except PortError as problem:
            _raise_if_lasting(problem, patient)

    def open(self, now_ns: int, *, patient: bool) -> None:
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

    def read(self, now_ns: int) -> tuple[bytes, bytes, list[Control]]:
        """What the base and the IMU sent, and what happened to the ties since the last tick."""
        if self.guard.beat(now_ns):
            self._controls.append(Control("guard_stopped"))
        base = self.base.read(now_ns)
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

    def close(self) -> None:
        """Leaves the base still, silent and free to sleep or charge. Failing that, the guard tries."""
        if self.base.write_last(STOP_AND_PAUSE):
            self.guard.watch(None)
            time.sleep(SETTLE_AFTER_NS / 1e9)
            self.base.write_last(SETTLE_IN_PASSIVE)
        self.guard.close()
        self.base.close()
        if self.imu:
            self.imu.close()

    def _base_changed(self, descriptor: int | None) -> None:
        self.guard.watch(descriptor)
        self._controls.append(Control("port_lost" if descriptor is None else "port_opened"))

    def _imu_changed(self, descriptor: int | None) -> None:
        self._controls.append(Control("imu_lost" if descriptor is None else "imu_opened"))


def _raise_if_lasting(problem: PortError, patient: bool) -> None:
    """A port that is absent may yet be plugged in. A service waits for any other too."""
    if not patient and not isinstance(problem, PortAbsentError):
        raise problem
