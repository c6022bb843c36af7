"""A base that speaks lines of text, with its whole driver in this file, behind the unchanged rest of robotd.

It prints `S,bump,mm` every 15 ms, takes `m left right`, and stops at `halt` or `bye`.
"""

import contextlib
import json
import math
import os
import pty
import signal
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

import pytest

from robotd.cli.main import main
from robotd.compiler.build import build_for_robot
from robotd.config.loader import load_config
from robotd.core.core import Core
from robotd.errors import InputError
from robotd.robot.bare_port import Finding, Stop, UnseenStopError, listen
from robotd.robot.devices import BASE, MS, Control
from robotd.robot.driver import COMMON_SIGNALS, Driver, Hardware, Senses
from robotd.robot.hardware import hardware_from_json
from robotd.robot.protocols import PROTOCOLS, BaseProtocol
from tests.support.live import COLD_PATIENCE_S, wait_for


class TextDriver(Driver):
    def __init__(self, odometry, faults):
        super().__init__(Senses(), ("bump", "wheel_drop", "cliff"), faults)
        self._odometry = odometry
        self.pending = ""
        self.stop_due = False

    def decode(self, now_ns, data, readings):
        *lines, self.pending = (self.pending + data.decode()).split("\n")
        frames = [line.split(",")[1:] for line in lines if line.startswith("S,")]
        for _, travel_mm in frames:
            self._odometry.from_distance(int(travel_mm), 0, self.left_mm_s, self.right_mm_s)
        if frames:
            self.senses.count_frames(now_ns, len(frames))
            self.senses.bump = self.senses.bumper = any(bump == "1" for bump, _ in frames)
        known = self.senses.is_current(now_ns)
        readings[0], readings[1], readings[2] = (self.senses.bump, 0, 0) if known else [math.nan] * 3
        return bool(frames)

    def open(self, now_ns):
        self._faults.end(now_ns, "port_absent")
        self.state, self.stop_due = "entering", True

    def reconnect(self, now_ns, fault=None, message=""):
        if self.state != "absent":
            self.open(now_ns)

    def keep_link(self, now_ns, heard, data):
        if heard and self.state == "entering" and not self.stop_due:
            self.state = "online"
            self._faults.tell("connected", "info", "Connected to the base.")

    def command(self, now_ns, left_mm_s, right_mm_s, release):
        self.left_mm_s, self.right_mm_s = left_mm_s, right_mm_s
        if self.stop_due:
            self.stop_due = False
            return b"\nm 0 0\n"
        return f"m {left_mm_s} {right_mm_s}\n".encode() if self.state == "online" else b""


def halt(line, _rates):
    line.write(b"\nbye\n")
    if not listen(line, 0.5).rpartition(b"\n")[0].endswith(b",0"):
        raise UnseenStopError("the base does not say that it stands")


class TextHardware(Hardware):
    base_signals = COMMON_SIGNALS

    def driver(self, wanted, odometry, faults, period_ns):
        return TextDriver(odometry, faults)

    def probe(self, line):
        heard = b"S," in listen(line, 0.3)
        yield Finding("ok", "The base prints lines.") if heard else Finding("fail", "The base is silent.")


STOP = Stop(urgent=b"\nhalt\n", final=b"\nbye\n", usual_bauds=(9600,), halt=halt)
TEXT = BaseProtocol(lambda: TextHardware, lambda _settings: STOP)


class TextBase:
    """The robot's side."""

    def __init__(self):
        self.wheels = (0, 0)
        self.bump = False
        self.lines = []
        self._pending = b""

    def receive(self, data):
        *lines, self._pending = (self._pending + data).split(b"\n")
        for line in filter(None, lines):
            self.lines.append(line)
            if line.startswith(b"m "):
                self.wheels = tuple(map(int, line.split()[1:]))
            elif line in (b"halt", b"bye"):
                self.wheels = (0, 0)

    def frame(self):
        return f"S,{self.bump:d},{round(sum(self.wheels) / 2 * 0.015)}\n".encode()


@pytest.fixture
def config(tmp_path):
    (tmp_path / "text.yaml").write_text("protocol: text\nbaud: 9600\n")
    (tmp_path / "config.yaml").write_text(
        "robot: {model: text.yaml, autostart: true}\n"
        "safety: {max_speed_mm_s: 200}\n"
        "actions: {forward: [400, 400]}\n"
        "demons: {bump_soon: {beta: 0.1, z: bump}}\n"
    )
    return tmp_path / "config.yaml"


def test_an_unknown_protocol_is_named(config):
    with pytest.raises(InputError, match="unknown protocol 'text'"):
        build_for_robot(load_config(config))


def test_it_drives_and_learns_behind_the_safety_layer(config, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "text", TEXT)
    blueprint = build_for_robot(load_config(config))
    assert hardware_from_json(json.loads(json.dumps(blueprint.hardware.to_json()))) == blueprint.hardware
    core, base = Core(blueprint, seed=0, started=True), TextBase()

    def run(ticks, *, silent=False):
        for _ in range(ticks):
            controls = [] if core.tick else [Control("port_opened")]
            received = {} if silent or core.tick % 3 == 0 else {BASE: base.frame()}
            base.receive(core.act(core.tick * 10 * MS, received, controls))
            core.learn()

    run(100)
    assert base.wheels == (200, 200) and core.learning

    base.bump = True
    run(2)
    assert base.wheels == (0, 0) and core.status()["safety"] == "bump"
    run(100)
    assert base.wheels == (0, 0) and core.agent.horde.predictions.max() > 0.5
    base.bump = False
    run(10)
    assert base.wheels == (200, 200)

    run(7, silent=True)
    assert base.wheels == (0, 0) and "stale_sensors" in core.status()["faults"] and not core.learning
    run(10)
    assert base.wheels == (200, 200)


@pytest.fixture
def plugged():
    """A TextBase in real time, and its port."""
    base, done = TextBase(), threading.Event()
    master, slave = pty.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)

    def serve():
        while not done.wait(0.015):
            with contextlib.suppress(BlockingIOError):
                base.receive(os.read(master, 4096))
            with contextlib.suppress(BlockingIOError):
                os.write(master, base.frame())

    thread = threading.Thread(target=serve)
    thread.start()
    yield base, os.ttyname(slave)
    done.set()
    thread.join()
    os.close(master)
    os.close(slave)


def test_the_daemon_its_guard_stop_and_doctor_send_only_its_own_bytes(config, plugged, tmp_path):
    base, port = plugged
    robotd = [sys.executable, "-m", "tests.robot.test_another_protocol"]
    root, state = Path(__file__).parents[2], ["--state-dir", tmp_path / "state"]

    def output(*arguments):
        return subprocess.check_output([*robotd, *arguments], cwd=root, text=True, timeout=60)

    assert "The base prints lines." in output("doctor", config, "--port", port)

    command = [*robotd, "run", config, "--port", port, *state]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL) as daemon:
        try:
            wait_for(lambda: base.wheels == (200, 200) or daemon.poll(), "motion", COLD_PATIENCE_S)
            assert base.lines[0] == b"bye" and daemon.poll() is None
            daemon.send_signal(signal.SIGSTOP)
            wait_for(lambda: base.lines[-1] == b"halt" and base.wheels == (0, 0), "the guard's stop")
            daemon.send_signal(signal.SIGCONT)
            wait_for(lambda: base.wheels == (200, 200), "motion again")
        finally:
            daemon.kill()
    wait_for(lambda: base.lines[-2:] == [b"halt"] * 2, "the guard's last stops")

    time.sleep(0.2)
    base.wheels = (100, 100)
    assert "The wheels are at rest." in output("stop", *state)
    assert base.wheels == (0, 0)
    assert {line.split()[0] for line in base.lines} == {b"m", b"halt", b"bye"}


if __name__ == "__main__":
    PROTOCOLS["text"] = TEXT
    main()
