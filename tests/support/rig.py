"""A Robot wired to an Emulator on a virtual clock, with a test in the agent's place."""

import yaml

from robotd.config.emulator import WorldConfig
from robotd.config.loader import parse_config
from robotd.robot.devices import Control
from robotd.robot.hardware import resolve_hardware
from robotd.robot.robot import Robot
from robotd.sim.emulator import Emulator

OPEN_FLOOR = {}
WALL_AHEAD = {"walls": [{"points": [[600, -5000], [600, 5000]]}]}
LEDGE_AHEAD = {"ledges": [{"box": [600, -5000, 5000, 5000]}]}
FORWARD, BACK, LEFT, STILL = (200, 200), (-100, -100), (-100, 100), (0, 0)


def hardware_from(**sections):
    return resolve_hardware(parse_config(yaml.safe_dump(sections), "robot.yaml"))


class Rig:
    def __init__(
        self, world=OPEN_FLOOR, *, faults=(), wanted=(), started=True, seed=0, rate_hz=100,
        safety=None, sim=None, **robot,
    ):  # fmt: skip
        config = parse_config(
            yaml.safe_dump({"robot": robot, "safety": safety or {}, "sim": sim or {}}), "robot.yaml"
        )
        self.hardware = resolve_hardware(config)
        self.wanted = wanted
        self.period_ns = round(1e9 / rate_hz)
        self.emulator = Emulator(
            self.hardware.profile,
            self.hardware.robot.imu,
            WorldConfig.model_validate(world),
            seed=seed,
            faults=faults,
            settings=config.value.sim,
        )
        self.truth = self.emulator.truth
        self.time_ns = 0
        self.sent = []
        self.pulses = []
        self.restart(started)

    def restart(self, started=True):
        """A new daemon, which finds the base as the old one left it."""
        self.robot = Robot(self.hardware, self.wanted, self.period_ns, started=started)
        self.emulator.set_baud(self.hardware.baud)
        self._controls = []
        self._plugged = {"port": False, "imu": False}

    def control(self, kind, *values):
        self._controls.append(Control(kind, values))

    def step(self, wish=STILL, ticks=1):
        emulator, robot = self.emulator, self.robot
        self.time_ns += ticks * self.period_ns
        base, imu = emulator.advance(self.time_ns)
        for port, plugged in (("port", emulator.plugged), ("imu", emulator.imu_plugged)):
            if plugged != self._plugged[port]:
                self._plugged[port] = plugged
                self.control(f"{port}_opened" if plugged else f"{port}_lost")
                if port == "port":
                    emulator.set_baud(self.hardware.baud)
        controls, self._controls = self._controls, []
        robot.sense(self.time_ns, {"base": base, "imu": imu}, controls)
        data = robot.command(*wish)
        for request in robot.line_requests:
            if request.kind == "baud":
                emulator.set_baud(request.value)
            else:
                self.pulses.append((self.time_ns, request.value))
                emulator.set_brc(bool(request.value))
        robot.line_requests.clear()
        if data:
            self.sent.append((self.time_ns, data))
            emulator.receive(data)

    def ticks(self, seconds, wish=STILL):
        for _ in range(round(seconds * 1e9 / self.period_ns)):
            self.step(wish)
            yield

    def run(self, seconds, wish=STILL):
        for _ in self.ticks(seconds, wish):
            pass
        return self

    def until(self, condition, wish=STILL, within_s=5):
        """Returns the seconds that it took."""
        start_ns = self.time_ns
        for _ in self.ticks(within_s, wish):
            if condition():
                return (self.time_ns - start_ns) / 1e9
        raise AssertionError(f"not within {within_s} s: {self.robot.status()}")

    def drive_off(self, wish=FORWARD):
        self.until(self.driving, wish)
        return self.run(0.5, wish)

    def driving(self):
        return (
            self.robot.fresh
            and self.truth.mode == "safe"
            and any(self.truth.wheels)
            and any(self.truth.commanded)
        )

    def stopped(self):
        return self.truth.wheels == STILL

    def __getitem__(self, signal):
        return self.robot.readings[self.robot.signal_names.index(signal)]

    def faults(self, edge="began"):
        return [event.fields["fault"] for event in self.robot.events if event.name == f"fault_{edge}"]
