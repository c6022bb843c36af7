"""A Core wired to an Emulator on a virtual clock: the same bytes as on a serial line, without the wait."""

from collections.abc import Sequence

from robotd.behavior.choice import Choice
from robotd.compiler.blueprint import Blueprint
from robotd.core.core import Core
from robotd.footprint import require_memory
from robotd.robot.devices import BASE, IMU, Control, SilenceTimer, port_change
from robotd.sim.emulator import build_emulator


class Simulation:
    """After a step, its attributes hold that tick's inputs and outputs. The caller drains `core.events`."""

    def __init__(self, blueprint: Blueprint, seed: int, *, started: bool = True) -> None:
        hardware = blueprint.hardware
        self.emulator = build_emulator(blueprint.config, hardware.profile, seed)
        self.emulator.set_baud(hardware.baud)
        require_memory(blueprint)
        self.core = Core(blueprint, seed=seed, started=started)
        self.period_ns = blueprint.period_ns
        self.time_ns = 0
        self.received = {BASE: b"", IMU: b""}
        self.sent = b""
        self.controls: Sequence[Control] = ()
        self.limit = 0
        self._plugged = (False, False)
        self._base_silence, self._imu_silence = SilenceTimer(hardware.devices[0].patience_ns), SilenceTimer()

    def step(self, controls: Sequence[Control] = (), limit: int | None = None) -> None:
        """One tick. A `limit` stands in for a budget that runs out."""
        self.act(controls)
        self.limit = self.core.learn(None, limit)

    def act(self, controls: Sequence[Control] = (), follow: Choice | None = None) -> None:
        """The half of a tick that learns nothing."""
        emulator, robot = self.emulator, self.core.robot
        self.time_ns += self.period_ns
        base, imu = emulator.advance(self.time_ns)
        self.received = {BASE: base, IMU: imu}
        if emulator.boards:
            self.received |= emulator.read_boards()
            if self.time_ns == self.period_ns:
                controls = [*(port_change(name, opened=True) for name in emulator.boards), *controls]
        if self._base_silence.calls_for_reopening(self.time_ns, base, expected=robot.driver.resting):
            emulator.open_port(BASE)
        if self._imu_silence.calls_for_reopening(self.time_ns, imu):
            emulator.open_port(IMU)
        plugged = (emulator.plugged, emulator.imu_plugged)
        if plugged != self._plugged:
            controls = [*self._port_changes(plugged), *controls]
        self.controls = controls
        self.sent = self.core.act(self.time_ns, self.received, controls, follow)
        if robot.line_requests:
            for kind, value in robot.line_requests:
                if kind == "baud":
                    emulator.set_baud(value)
                else:
                    emulator.set_brc(bool(value))
            robot.line_requests.clear()
        if self.sent:
            emulator.receive(self.sent)
        for name, board in emulator.boards.items():
            board.receive(robot.for_boards.get(name, b""))

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds * 1e9 / self.period_ns)):
            self.step()

    def _port_changes(self, plugged: tuple[bool, bool]) -> list[Control]:
        changed = zip((BASE, IMU), self._plugged, plugged, strict=True)
        self._plugged = plugged
        return [port_change(device, opened=now) for device, was, now in changed if was != now]
