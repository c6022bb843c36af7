"""Real daemon processes on a real emulator process, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from robotd.config.loader import parse_config
from robotd.daemon.control.client import ControlClient
from robotd.daemon.ports.serial_line import open_line
from robotd.errors import RobotdError
from robotd.robot.open_interface.commands import set_baud
from robotd.sim.process import SimProcess
from tests.support.forks import fork
from tests.support.sabotage import run_daemon

PATIENCE_S = 60
COLD_PATIENCE_S = 400

# Turning on the spot at the speed cap: nothing in a room can stop that but robotd.
SPINNING = """
robot: {autostart: true}
actions: {spin: [-300, 300]}
demons:
  wall_soon: {beta: 0.1, z: wall}
"""


def wait_for(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def robotd(*arguments, **options):
    command = [sys.executable, "-m", "robotd", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=COLD_PATIENCE_S, **options)


def children(process_id):
    """The command line of each living child, by its id."""
    found = {}
    for thread in Path(f"/proc/{process_id}/task").iterdir():
        for child in (thread / "children").read_text().split():
            with contextlib.suppress(OSError):
                found[int(child)] = Path(f"/proc/{child}/cmdline").read_text().split("\0")
    return found


class EmulatedBase:
    """The robot's side."""

    def __init__(self, folder, config=SPINNING):
        self.process = SimProcess(parse_config(config, "sim.yaml"), 0, folder)
        self.process.wait_ready()
        self.port = self.process.base_port
        self.remote = self.process.remote

    def wait_until_moving(self, speed_mm_s=250, patience_s=PATIENCE_S):
        wait_for(lambda: min(map(abs, self.remote.truth()["wheels"])) >= speed_mm_s, "motion", patience_s)

    def wait_until_still(self):
        wait_for(self.is_still, "the wheels to stop")

    def wait_until_passive(self):
        wait_for(lambda: self.is_still() and self.remote.truth()["mode"] == "passive", "Passive mode")

    def is_still(self):
        truth = self.remote.truth()
        return truth["commanded"] == truth["wheels"] == [0, 0]

    def changes_since(self, since_ns):
        return [change for change in self.remote.changes() if change["monotonic_ns"] >= since_ns]

    def stopping_times_ms(self, since_ns):
        """Until the firmware asked for zero, and until the wheels had coasted to rest."""

        def first(holds):
            change = wait_for(lambda: next(filter(holds, self.changes_since(since_ns)), None), "a stop")
            return (change["monotonic_ns"] - since_ns) / 1e6

        return first(lambda c: c["commanded"] == [0, 0]), first(lambda c: c["wheels_still"])

    def restore_baud(self):
        with open_line(self.port, self.remote.truth()["baud"]) as line:
            line.write(set_baud(115200))
            wait_for(lambda: self.remote.truth()["baud"] == 115200, "the usual baud rate")

    def close(self):
        self.process.close()


class Daemon:
    """`robotd run`, forked from a process that has loaded its code, which saves seconds at each start.

    It also takes two signals that the product does not: see tests/support/sabotage.py.
    """

    RAISE, SPIN = signal.SIGUSR1, signal.SIGUSR2

    def __init__(self, folder, *arguments, config=SPINNING, stdout=None, file_size_limit=None, warm_up_s=0):
        self.state_dir = folder / "state"
        self._stdout, self._stderr = stdout or folder / "stdout", folder / "stderr"
        (folder / "config.yaml").write_text(config)
        for output in (folder / "stdout", self._stderr):
            output.write_bytes(b"")
        argv = ["run", folder / "config.yaml", "--state-dir", self.state_dir, *arguments]
        self._process = fork(
            run_daemon, list(map(str, argv)), self._stdout, self._stderr, file_size_limit, warm_up_s
        )
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        if self._process.is_alive():
            self.signal(signal.SIGCONT)
            self.signal(signal.SIGTERM)
            self._process.join(PATIENCE_S)
            self._process.kill()

    def signal(self, number):
        """Returns the time just before it was sent."""
        before_ns = time.monotonic_ns()
        os.kill(self.pid, number)
        return before_ns

    def wait(self):
        self._process.join(COLD_PATIENCE_S)
        return self._process.exitcode

    def ask(self, command, **arguments):
        with ControlClient(self.state_dir, PATIENCE_S) as client:
            return client.ask(command, **arguments)

    def wait_for_status(self, condition=lambda status: status["link"] == "online"):
        def holds():
            assert self._process.is_alive(), self.stderr
            with contextlib.suppress(RobotdError):
                return condition(status := self.ask("status")) and status

        return wait_for(holds, "the daemon's status", COLD_PATIENCE_S)

    def events(self, name=None):
        lines = self._stdout.read_text().splitlines(keepends=True)
        events = [json.loads(line) for line in lines if line.endswith("\n")]
        return [event for event in events if name in (None, event["event"])]

    def wait_for_event(self, name, **fields):
        def found():
            return next((event for event in self.events(name) if fields.items() <= event.items()), None)

        return wait_for(found, f"the event {name} {fields}")

    @property
    def stderr(self):
        return self._stderr.read_text()
