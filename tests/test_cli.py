"""What the command line loads, and how it takes keys."""

import subprocess
import sys

import pytest

from robotd.cli.control import last_key


@pytest.mark.parametrize(
    ("typed", "key"),
    [(b"wwwa", b"a"), (b"\x1b[A", b"w"), (b"\x1bOD", b"a"), (b"W", b"w"), (b"qw", b"q"), (b"\x1b[3~", None)],
)
def test_the_newest_key_counts(typed, key):
    assert last_key(typed) == key


def test_robotd_stop_loads_no_numerical_code(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "robotd", "stop", "--state-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "serial" in loaded and not loaded & {"numpy", "numba", "structlog"}
    assert result.returncode == 1 and "nothing was stopped" in result.stderr


@pytest.mark.parametrize("loading", ["typer", "robotd.cli.control"])
def test_ctrl_c_while_a_command_loads_gives_no_traceback(loading):
    script = f"""
import runpy, sys

class CtrlC:
    def find_spec(name, *_):
        if name == {loading!r}:
            raise KeyboardInterrupt

sys.meta_path.insert(0, CtrlC)
runpy.run_module("robotd")
"""
    done = subprocess.run([sys.executable, "-c", script, "status"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("afterwards", ["time.sleep(600)", "raise RuntimeError"])
def test_ctrl_c_in_a_callback_of_the_compiler_still_ends_the_command(afterwards):
    script = f"""
import ctypes, runpy, signal, time
import robotd.cli.control

def command():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    {afterwards}

robotd.cli.control.status_command = command
runpy.run_module("robotd")
"""
    command = [sys.executable, "-c", script, "status"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, "")
