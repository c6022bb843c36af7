"""The shipped unit under a real, private systemd: start, a hang, kill -9 of everything, and stop."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from tests.conftest import ROOT
from tests.support.live import SPINNING, EmulatedBase, robotd, wait_for

SANDBOX = ROOT.parent / "shared" / "systemd-sandbox.sh"
# The sandbox's user must be able to read the interpreter, which a virtual environment's may not allow.
PYTHON = "/usr/bin/python3"
BOX = Path("/run/box")
BOX_SECONDS = 1200  # The service compiles from cold, into its own state directory.
CONFIG = BOX / "robotd.yaml"
# A user manager can neither change the user, nor grant limits or devices, nor make namespaces.
NEEDS_THE_SYSTEM_MANAGER = (
    r"(User|Group|SupplementaryGroups|Limit\w+|Device\w+|CapabilityBoundingSet|IPAddressDeny|RemoveIPC"
    r"|Private\w+|Protect\w+)="
)


def systemctl(*arguments):
    command = ["systemctl", "--user", *arguments, "robotd"]
    return subprocess.run(command, capture_output=True, text=True)


def show(name):
    return systemctl("show", "--value", "--property", name).stdout.strip()


def scenarios(base):
    """Yields the name of each thing that held, and how long the wheels took to come to rest."""

    def restarts_and_drives(count):
        wait_for(lambda: show("NRestarts") == str(count) and show("ActiveState") == "active", "a restart")
        base.wait_until_moving()

    def processes():
        return map(
            int, Path(f"/sys/fs/cgroup/systemd{show('ControlGroup')}/cgroup.procs").read_text().split()
        )

    def signal_all(number):
        """They are all frozen first, so that the guard cannot act in between."""
        targets = list(processes())
        began_ns = time.monotonic_ns()
        for sent in (signal.SIGSTOP, number):
            for process_id in targets:
                os.kill(process_id, sent)
        return base.stopping_times_ms(began_ns)[1]

    # As a crashed host left it.
    base.remote.inject("left_streaming,value=50")
    base.wait_until_moving(30)
    CONFIG.write_text(SPINNING.replace("autostart: true", f"port: {base.port}"))
    assert systemctl("start").returncode == 0
    base.wait_until_still()
    yield "start", None

    environment = Path(f"/proc/{show('MainPID')}/environ").read_text()
    state_dir = re.search(r"STATE_DIRECTORY=([^\0]+)", environment)[1]
    assert robotd("resume", "--state-dir", state_dir).returncode == 0
    base.wait_until_moving()
    CONFIG.write_text(CONFIG.read_text() + "  bump_soon: {beta: 0.1, z: bump}\n")
    assert systemctl("reload").returncode == 0
    CONFIG.write_text("demonz: {}\n")
    assert systemctl("reload").returncode != 0
    assert json.loads(robotd("status", "--json", "--state-dir", state_dir).stdout)["demons"] == 2
    time.sleep(3)  # Longer than the watchdog's patience.
    assert (show("NRestarts"), show("ActiveState")) == ("0", "active")
    yield "reload", None

    CONFIG.write_text(SPINNING.replace("autostart: true", f"autostart: true, port: {base.port}"))
    loop = int(show("MainPID"))
    began_ns = time.monotonic_ns()
    os.kill(loop, signal.SIGSTOP)
    yield "hang", base.stopping_times_ms(began_ns)[1]
    restarts_and_drives(1)

    yield "hang_of_every_process", signal_all(signal.SIGSTOP)
    restarts_and_drives(2)

    yield "kill_of_every_process", signal_all(signal.SIGKILL)
    restarts_and_drives(3)

    began_ns = time.monotonic_ns()
    assert systemctl("stop").returncode == 0
    base.wait_until_passive()
    assert (show("ActiveState"), show("Result")) == ("inactive", "success")
    yield "stop", base.stopping_times_ms(began_ns)[1]

    CONFIG.write_text("demonz: {}\n")
    assert systemctl("start").returncode != 0
    time.sleep(3)  # Longer than the pause before a restart.
    assert (show("ActiveState"), show("ExecMainStatus"), show("NRestarts")) == ("failed", "2", "0")
    assert base.is_still()
    yield "bad_config", None


def inside():
    base = EmulatedBase(BOX / "sim")
    try:
        at_rest_ms = {name: time_ms and round(time_ms) for name, time_ms in scenarios(base)}
    except AssertionError:
        print((BOX / "manager.log").read_text(), file=sys.stderr)
        raise
    finally:
        systemctl("stop")
        base.close()
    print(json.dumps({"held": list(at_rest_ms), "at_rest_ms": {k: ms for k, ms in at_rest_ms.items() if ms}}))


def obstacle():
    if not SANDBOX.exists():
        return f"{SANDBOX} is absent"
    if os.geteuid() != 0:
        return "the sandbox needs root"
    if not Path("/lib/systemd/systemd").exists():
        return "systemd is not installed"
    same_version = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    if not Path(PYTHON).exists() or subprocess.run([PYTHON, "-c", same_version]).returncode:
        return f"{PYTHON} is not the same Python version as the virtual environment's"
    return None


def main():
    if reason := obstacle():
        print(json.dumps({"skipped": reason}))
        sys.exit(2)
    search_path = f"PYTHONPATH={ROOT}:{sysconfig.get_path('purelib')}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        folder.chmod(0o755)
        (launcher := folder / "robotd").write_text(f'#!/bin/sh\n{search_path} exec {PYTHON} -m robotd "$@"\n')
        launcher.chmod(0o755)
        shipped = (ROOT / "systemd" / "robotd.service").read_text().splitlines(keepends=True)
        unit = "".join(line for line in shipped if not re.match(NEEDS_THE_SYSTEM_MANAGER, line))
        unit = unit.replace("/opt/robotd/venv/bin", scratch).replace("/etc/robotd", str(BOX))
        (folder / "units").mkdir()
        (folder / "units" / "robotd.service").write_text(unit)
        environment = ["env", search_path, f"NUMBA_CACHE_DIR={BOX}/numba"]
        command = [SANDBOX, folder / "units", *environment, PYTHON, "-m", __spec__.name, "--inside"]
        sys.exit(subprocess.run(command, env={**os.environ, "BOX_SECONDS": str(BOX_SECONDS)}).returncode)


if __name__ == "__main__":
    inside() if "--inside" in sys.argv else main()
