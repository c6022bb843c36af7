"""Mocks of bases that speak in lines. They follow the firmwares' sources, and share nothing with robotd's.

- ros_arduino_bridge: joshnewans/ros_arduino_bridge at 210a122.
- Waveshare: waveshareteam/ugv_base_ros at c967326.
"""

import contextlib
import errno
import json
import math
import multiprocessing
import os
import random
import re
import select
import time
import tty

from robotd.config.loader import parse_config
from robotd.robot.devices import Control
from robotd.robot.hardware import resolve_hardware
from robotd.robot.robot import Robot
from tests.support.live import EmulatedBase

# From 300 mm/s, the wheels take as long to stop as the emulated Create's.
BRAKE_MM_S2 = 2100
ROS_MM_PER_COUNT = 0.06
PROFILES = {
    "ros-arduino-bridge": f"{{extends: ros_arduino_bridge, mm_per_count: {ROS_MM_PER_COUNT}}}",
    "waveshare-ugv": "extends: waveshare-ugv",
    "home-built": """
protocol: lines
baud: 115200
lines: ["S,{sonar},{bump}"]
drive: "m {left} {right}\\n"
lacks: [cliff, wheel_drop, encoders, battery]
""",
}
# What can go wrong with everything that a base sends.
SPOILERS = {
    "silence": lambda data, chance: b"",
    "garbled": lambda data, chance: re.sub(rb"\d", lambda _: bytes([chance.randrange(128, 256)]), data),
    "partial": lambda data, chance: re.sub(rb"[ ,][^ ,\r]*\r\n", b"\r\n", data),
    "endless": lambda data, chance: data.replace(b"\r\n", b""),
}


class Mock:
    """A restart zeroes its wheels and counts, and leaves it deaf and mute for a while."""

    BOOT_S = 1.6

    def __init__(self):
        self.now_s, self.wheels, self.faults, self.chance = 0.0, [0.0, 0.0], set(), random.Random(0)
        self.heard, self.lose_share = b"", 0
        self.reboot()

    def reboot(self):
        self.commanded, self.travel_mm = [0, 0], [0.0, 0.0]
        self.booted_s, self.commanded_s, self.printed_s = self.now_s + self.BOOT_S, -math.inf, -math.inf
        self.out = self.unread = b""
        self.reset()

    def reset(self):
        pass

    def receive(self, data):
        self.heard = (self.heard + data)[-100_000:]
        if self.now_s >= self.booted_s and "deaf" not in self.faults:
            for byte in data:
                self.take(bytes([byte]))

    def println(self, text):
        if self.chance.random() >= self.lose_share:
            self.out += f"{text}\r\n".encode()

    def drive(self, left, right):
        self.commanded, self.commanded_s = [left, right], self.now_s

    def advance(self, now_s):
        """Returns what it has printed."""
        elapsed_s, self.now_s = now_s - self.now_s, now_s
        for side, before in enumerate(self.wheels):
            error, most = self.commanded[side] - before, BRAKE_MM_S2 * elapsed_s
            self.wheels[side] = (
                self.commanded[side] if abs(error) <= most else before + math.copysign(most, error)
            )
            self.travel_mm[side] += (before + self.wheels[side]) / 2 * elapsed_s
        if now_s >= self.booted_s:
            self.loop()
        out, self.out = self.out, b""
        for fault in self.faults & SPOILERS.keys():
            out = SPOILERS[fault](out, self.chance)
        return out

    def is_due(self, every_s):
        due = self.now_s - self.printed_s >= every_s - 1e-9
        self.printed_s = self.now_s if due else self.printed_s
        return due


def atoi(text):
    return int(match[0]) if (match := re.match(rb"\s*[-+]?\d+", text)) else 0


class RosArduinoBridge(Mock):
    """The last letter before a blank is the command. Only CR ends it. A third argument joins the second."""

    def reset(self):
        self.pins = {}
        self.letter, self.arguments = b"", []

    def take(self, character):
        if character == b"\r":
            self.run(self.letter, *[atoi(text) for text in (*self.arguments, b"", b"")[:2]])
            self.letter, self.arguments = b"", []
        elif character == b" ":
            self.arguments += [b""] * (len(self.arguments) < 2)
        elif self.arguments:
            self.arguments[-1] += character
            assert len(self.arguments[-1]) < 16, "this overruns the firmware's buffer"
        else:
            self.letter = character

    def run(self, letter, first, second):
        if letter == b"e":
            self.println(" ".join(str(math.floor(mm / ROS_MM_PER_COUNT)) for mm in self.travel_mm))
        elif letter in (b"a", b"d"):
            self.println(self.pins.get(first, 0))
        elif letter == b"m":
            self.drive(first * 30 * ROS_MM_PER_COUNT, second * 30 * ROS_MM_PER_COUNT)
            self.println("OK")
        else:
            assert letter not in (b"o", b"u", b"w", b"x", b"c", b"r"), "this sets pins, gains or counts"
            self.println("Invalid Command")

    def loop(self):
        if self.now_s - self.commanded_s > 2:
            self.commanded = [0, 0]


class WaveshareUgv(Mock):
    """A line that is no JSON is ignored, and so is a speed beyond 2 m/s."""

    def reset(self):
        self.interval_ms, self.flow, self.echo, self.heartbeat_ms, self.greeted = 50, True, False, 3000, False
        self.centivolts = 1140

    def take(self, character):
        self.unread += character
        if character != b"\n":
            return
        line, self.unread = self.unread, b""
        try:
            command = json.loads(line)
        except ValueError:
            return
        self.out += line * self.echo
        settings = {131: "flow", 136: "heartbeat_ms", 142: "interval_ms", 143: "echo"}
        if command["T"] != 1:
            setattr(self, settings[command["T"]], command["cmd"])
        elif max(abs(command["L"]), abs(command["R"])) <= 2:
            self.drive(1000 * command["L"], 1000 * command["R"])

    def loop(self):
        if not self.greeted:
            self.greeted = True
            self.println("UGV started.\r\nApplication initialization settings.")
            self.println('{"T":129,"gx":0,"gy":0,"gz":0,"ax":0,"ay":0,"az":0}')
        if self.flow and self.is_due(self.interval_ms / 1000):
            noise = (lambda: 0) if "frozen_imu" in self.faults else lambda: self.chance.randint(-30, 30)
            report = {"T": 1001, "L": self.wheels[0] / 1000, "R": self.wheels[1] / 1000}
            report |= {f"{kind}{axis}": noise() for kind in "agm" for axis in "xyz"} | {"az": 8192 + noise()}
            report |= {"odl": int(self.travel_mm[0] / 10), "odr": int(self.travel_mm[1] / 10)}
            self.println(json.dumps(report | {"v": self.centivolts}, separators=(",", ":")))
        if self.now_s - self.commanded_s > self.heartbeat_ms / 1000:
            self.commanded = [0, 0]


class HomeBuilt(Mock):
    """It prints `S,512,0`, takes `m 100 100`, and never stops by itself."""

    every_s, sonar, bump = 0.02, 512, 0

    def take(self, character):
        self.unread += character
        if character == b"\n":
            if speeds := re.fullmatch(rb"m (-?\d+) (-?\d+)\n", self.unread):
                self.drive(int(speeds[1]), int(speeds[2]))
            self.unread = b""

    def loop(self):
        if self.is_due(self.every_s):
            self.println(f"S,{self.sonar},{self.bump}")


MOCKS = {"ros-arduino-bridge": RosArduinoBridge, "waveshare-ugv": WaveshareUgv, "home-built": HomeBuilt}


def profile_file(folder, name, text=None):
    (folder / "base.yaml").write_text(text or PROFILES[name])
    return str(folder / "base.yaml")


class MockRig:
    """A Robot wired to a mock on a virtual clock. The port has just been opened, so the mock is starting."""

    def __init__(self, folder, name, profile=None, wanted=()):
        model = profile_file(folder, name, profile) if profile != "" else "create2"
        self.hardware = resolve_hardware(parse_config(f"robot: {{model: {model}}}", "robot.yaml"))
        self.robot, self.mock = Robot(self.hardware, wanted, 10**7, started=True), MOCKS[name]()
        self.controls, self.ticks = [Control("port_opened")], 0

    def step(self, wish):
        self.ticks += 1
        controls, self.controls = self.controls, []
        self.robot.sense(self.ticks * 10**7, {"base": self.mock.advance(self.ticks / 100)}, controls)
        self.mock.receive(self.robot.command(*wish))

    def run(self, seconds, wish=(300, 300)):
        for _ in range(round(100 * seconds)):
            self.step(wish)
        return self

    def until(self, condition, wish=(300, 300), within_s=5):
        """Returns the seconds that it took."""
        for tick in range(1, round(100 * within_s)):
            self.step(wish)
            if condition():
                return tick / 100
        raise AssertionError(f"not within {within_s} s: {self.robot.status()}")

    def drive_off(self):
        self.until(lambda: min(self.mock.wheels) > 290)
        return self.run(0.3)

    def driven(self):
        return any(self.mock.commanded)

    def stopped(self):
        return self.mock.wheels == self.mock.commanded == [0, 0]

    def __getitem__(self, signal):
        return self.robot.readings[self.robot.signal_names.index(signal)]

    @property
    def faults(self):
        return self.robot.status()["faults"]


def _serve(mock, link, channel):
    """Each opening of the port restarts the mock, and cures a stalled adapter."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(98))
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    link.symlink_to(os.ttyname(slave))
    os.close(slave)
    mock.now_s, was_open, changes, seen = time.monotonic(), False, [], None
    requests = {
        "truth": lambda: {
            "commanded": mock.commanded,
            "wheels": mock.wheels,
            "heard": mock.heard,
            "mode": None,
        },
        "changes": lambda: changes[-500:],
        "inject": lambda fault: mock.reboot() if fault == "reboot" else mock.faults.add(fault),
        "clear": mock.faults.discard,
        "set": lambda name, value: setattr(mock, name, value),
    }
    while True:
        asked = channel in select.select([channel, *[master] * was_open], [], [], 0.002)[0]
        try:
            data, is_open = os.read(master, 4096), True
        except OSError as error:
            data, is_open = b"", error.errno == errno.EAGAIN
        out = mock.advance(time.monotonic())
        if is_open and not was_open:
            mock.faults.discard("stalled_adapter")
            if mock.BOOT_S:
                mock.reboot()
        was_open = is_open
        mock.receive(data)
        if is_open and out and "stalled_adapter" not in mock.faults:
            with contextlib.suppress(OSError):
                os.write(master, out)
        if seen != (seen := {"commanded": mock.commanded, "wheels_still": not any(mock.wheels)}):
            changes.append(seen | {"monotonic_ns": time.monotonic_ns()})
        if asked:
            verb, *arguments = channel.recv()
            channel.send(requests[verb](*arguments))


class _Remote:
    def __init__(self, channel):
        self._channel = channel

    def __getattr__(self, verb):
        def ask(*arguments):
            self._channel.send((verb, *arguments))
            return self._channel.recv()

        return ask


class MockBase(EmulatedBase):
    """A mock in real time, in a process of its own, on a pseudo-terminal."""

    def __init__(self, folder, name, boot_s=Mock.BOOT_S):
        folder.mkdir(exist_ok=True)
        mock, (ours, theirs) = MOCKS[name](), multiprocessing.Pipe()
        mock.BOOT_S = boot_s
        self.process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(mock, folder / "base", theirs), daemon=True
        )
        self.process.start()
        self.port, self.remote = str(folder / "base"), _Remote(ours)
        self.model = profile_file(folder, name)
        self.remote.truth()

    def close(self):
        self.process.kill()
        self.process.join()
