"""Follows a page from top to bottom, as a reader would, in a folder that holds only config/.

What differs from a reader's run:
- Long work is cut short, by the rules in commands.py.
- A serial port under /dev is an emulated base's, and the service's files are the page's own.
- A command that runs until Ctrl-C is left running once it is up, until the next of its kind.
- A command that talks to the daemon gets one on the emulator, unless the page has started its own.
"""

import contextlib
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from robotd.cli.main import main
from robotd.compiler.build import build_for_robot, build_for_table
from robotd.config.emulator import WorldConfig
from robotd.config.loader import parse_config, parse_yaml
from robotd.daemon.control.client import ControlClient
from robotd.errors import RobotdError
from robotd.protocol.profile import load_profile
from robotd.sim.emulator import build_emulator
from tests.conftest import ROOT
from tests.docs import commands
from tests.support.forks import fork
from tests.support.live import COLD_PATIENCE_S, PATIENCE_S, EmulatedBase, wait_for

NOT_CODE = ("text", "json", "csv")
OFFLINE = ("check", "replay", "report", "evaluate", "sweep", "map", "ask")
NEED_A_DAEMON = ("status", "pause", "resume", "reload", "stop", "drive", "set", "watch", "dashboard")
STATE_DIR, PORTS = "default-state", "emulated-ports"
_DEVICE = re.compile(r"/dev/(?!null)[\w/.:-]+")


def _robotd_here(arguments, output):
    """In this process, whose kernels are loaded."""
    with (
        output.open("w") as file,
        contextlib.redirect_stdout(file),
        contextlib.redirect_stderr(file),
        mock.patch.dict(os.environ, ROBOTD_STATE_DIR=STATE_DIR),
        mock.patch("sys.argv", ["robotd", *arguments]),
        mock.patch("signal.signal"),
        mock.patch("faulthandler.enable"),
        pytest.raises(SystemExit) as end,
    ):
        main()
    return end.value.code


def _robotd_apart(folder, arguments, output):
    os.chdir(folder)
    os.environ["ROBOTD_STATE_DIR"] = STATE_DIR
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    if arguments[0] == "drive":
        os.dup2(pty.openpty()[1], 0)
        sys.stdin = os.fdopen(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["robotd", *arguments]
    sys.stdout.reconfigure(line_buffering=True)
    main()


class Reader(contextlib.ExitStack):
    """Works in the current folder."""

    def __init__(self):
        super().__init__()
        self.folder = Path.cwd()
        self._names = {"__name__": "__main__"}
        self._running = {}
        self._base = None
        self._count = 0
        shutil.copytree(ROOT / "config", "config")
        for config in Path("config").glob("*.yaml"):
            config.write_text(self._localized(config.read_text()))

    def follow(self, block):
        assert block.language in (*NOT_CODE, "yaml", "python", "sh"), "fence it, and name a known language"
        if block.file and block.file.endswith("+"):
            file = block.file.removesuffix("+")
            block = block._replace(file=file, text=Path(file).read_text() + block.text)
        if block.file:
            Path(block.file).parent.mkdir(exist_ok=True)
            Path(block.file).write_text(self._localized(block.text))
        if block.language == "yaml":
            _build(block)
        elif block.language == "python":
            exec(block.text, self._names)
        elif block.language == "sh":
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
            for line in block.text.replace("\\\n", " ").splitlines():
                self._type(self._localized(line))

    def _localized(self, text):
        def port(device):
            return f"{self.folder}/{PORTS}/{'imu' if re.search('imu|1$', device[0]) else 'base'}"

        text = text.replace("/etc/robotd/robotd.yaml", "config/create2.yaml")
        return _DEVICE.sub(port, text.replace("/var/lib/robotd", STATE_DIR))

    def _type(self, line):
        words = shlex.split(line, comments=True)
        if words and words[-1] == "&":
            words.pop()
        if not words or commands.is_checked_without_running(words):
            return
        if words[0] == "scripts/demo":
            self._type(shlex.join(["robotd", "run", "--sim", *words[1:]]))
            self._type("robotd dashboard")
        elif words[0] == "robotd":
            self._run(words[1:], line)
        else:
            assert words[0] in commands.HARMLESS, f"say in commands.py how to test `{line}`"
            assert not any(word.startswith(("/", "~", "..")) for word in words), "it leaves the page's folder"
            self._shell(line)

    def _shell(self, line, given=""):
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-ec", line], input=given, capture_output=True, text=True, env=os.environ | path
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"

    def _run(self, words, line):
        end = next((at for at, word in enumerate(words) if word in ("|", ">")), len(words))
        arguments = [str(file) for word in words[:end] for file in _expanded(word)]
        arguments = commands.shortened(arguments)
        verb, state_dir = arguments[0], commands.option(arguments, "--state-dir", STATE_DIR)
        if verb in NEED_A_DAEMON and ("run", state_dir) not in self._running:
            self._run(["run", "--sim", "--state-dir", state_dir], line)
        if verb in ("run", "doctor", "stop") and "--sim" not in arguments and not self._base:
            self._base = EmulatedBase(self.folder / PORTS, "robot: {imu: {}}")
            self.callback(self._base.close)
        self._count += 1
        output = self.folder / f"output-{self._count}"
        output.touch()
        if verb in OFFLINE or "--fast" in arguments:
            status = _robotd_here(arguments, output)
        else:
            self._interrupt((verb, state_dir))
            process = fork(_robotd_apart, self.folder, arguments, output)
            self.callback(_end, process)
            if commands.is_endless(arguments):
                is_up = (lambda: _is_online(state_dir)) if verb == "run" else output.read_text
                wait_for(lambda: not process.is_alive() or is_up(), line, COLD_PATIENCE_S)
                assert process.is_alive(), f"{line}\n{output.read_text()}"
                self._running[verb, state_dir] = process
                return
            process.join(COLD_PATIENCE_S)
            status = process.exitcode
        assert status == 0, f"{line}\n{output.read_text()}"
        if words[end:]:
            self._shell(f"cat {words[end]} {shlex.join(words[end + 1 :])}", output.read_text())

    def _interrupt(self, place):
        if place in self._running:
            _end(self._running.pop(place))


def _expanded(word):
    return ("*" in word and "=" not in word and sorted(Path().glob(word))) or [word]


def _is_online(state_dir):
    with contextlib.suppress(RobotdError, OSError), ControlClient(Path(state_dir), PATIENCE_S) as client:
        return client.ask("status")["link"] == "online"


def _end(process):
    if process.is_alive():
        os.kill(process.pid, signal.SIGINT)
        process.join(PATIENCE_S)
        process.kill()


def _build(block):
    if block.kind == "world":
        parse_yaml(block.text, "world.yaml", WorldConfig)
    elif block.kind == "profile":
        Path("a-profile.yaml").write_text(block.text)
        load_profile("a-profile.yaml")
    else:
        assert block.kind is None
        config = parse_config(block.text, block.file or "block.yaml")
        if config.value.columns is not None:
            build_for_table(config, config.value.columns, ())
        else:
            build_emulator(config, build_for_robot(config).hardware.profile, seed=0)
