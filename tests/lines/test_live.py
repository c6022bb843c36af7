"""The daemon, its guard, `stop` and `doctor`, against the mocks in real time."""

import contextlib
import re
import signal

import pytest

from robotd.daemon.control.emergency import stop_wheels
from robotd.daemon.ports.doctor import check_base
from robotd.daemon.state_files import SavedPort
from robotd.errors import RobotdError
from robotd.robot.hardware import bare_hardware
from tests.support.line_bases import MockBase
from tests.support.live import COLD_PATIENCE_S, Daemon


def spinning(base):
    return f"robot: {{model: {base.model}, autostart: true}}\nactions: {{spin: [-300, 300]}}\n"


def test_each_stop_sends_only_the_bases_own_lines(tmp_path):
    with contextlib.closing(MockBase(tmp_path / "mock", "ros-arduino-bridge", boot_s=0.2)) as base:
        with Daemon(tmp_path, "--port", base.port, config=spinning(base)) as daemon:
            base.wait_until_moving(patience_s=COLD_PATIENCE_S)
            assert "The wheels are at rest." in stop_wheels(daemon.state_dir, None, None)[0]
            daemon.ask("resume")
            base.wait_until_moving()
            assert base.stopping_times_ms(daemon.signal(signal.SIGSTOP))[0] < 1500  # before its own timeout
            daemon.signal(signal.SIGCONT)
            base.wait_until_moving()
            assert base.stopping_times_ms(daemon.signal(signal.SIGKILL))[0] < 1500
            daemon.wait()
            assert "lacks cliff" in str(daemon.events("config_warning"))
        assert "The wheels are at rest." in stop_wheels(daemon.state_dir, None, None)[0]
        heard = base.remote.truth()["heard"].splitlines()
        assert all(re.fullmatch(rb"e|m -?\d+ -?\d+|", line) for line in heard)


def test_a_home_built_base_drives_on_without_its_board_and_no_stop_of_it_is_called_seen(tmp_path):
    board = f'devices: {{front: {{port: {tmp_path}/board/base, lines: ["S,{{far}},{{_}}"]}}}}'
    with contextlib.closing(MockBase(tmp_path / "mock", "home-built", boot_s=0)) as base:
        with Daemon(tmp_path, "--port", base.port, config=spinning(base) + board) as daemon:
            for _ in range(2):
                with contextlib.closing(MockBase(tmp_path / "board", "home-built", boot_s=0)):
                    daemon.wait_for_status(lambda status: status["devices"]["front"]["fresh"])
                (tmp_path / "board/base").unlink()
                daemon.wait_for_status(lambda status: not status["devices"]["front"]["fresh"])
                base.wait_until_moving()
            assert "not seen to stop" in stop_wheels(daemon.state_dir, None, None)[0] and base.is_still()
            assert daemon.wait_for_event("fault_began", fault="front_silent")["port"].endswith("board/base")
            daemon.signal(signal.SIGTERM)
            assert daemon.wait() == 0 and daemon.events("stop_unconfirmed")
        assert "not seen to stop" in stop_wheels(daemon.state_dir, None, None)[0]


def test_doctor_and_a_stop_that_is_not_heard(tmp_path, monkeypatch):
    monkeypatch.setattr("robotd.robot.lines.probe._LISTEN_S", 0.2)
    with contextlib.closing(MockBase(tmp_path / "mock", "waveshare-ugv", boot_s=0)) as base:
        hardware = bare_hardware(base.model)
        base.remote.set("booted_s", 0)
        findings = list(check_base(base.port, hardware))
        assert "voltage = 11400 mV" in str(findings) and "fail" not in {verdict for verdict, _ in findings}
        assert not any(any(change["commanded"]) for change in base.remote.changes())
        assert """such as '{"T":1001""" in next(check_base(base.port, bare_hardware("create2"))).text

        base.remote.inject("deaf")
        base.remote.set("heartbeat_ms", float("inf"))
        base.remote.set("commanded", [60, 60])
        monkeypatch.setattr("robotd.robot.lines.probe.BOOT_S", 0.6)
        named = SavedPort.of(base.port, hardware)
        with pytest.raises(RobotdError, match="their sensors do not show them at rest"):
            stop_wheels(tmp_path, base.port, None, named)
        base.remote.clear("deaf")
        monkeypatch.undo()
        assert "at rest" in stop_wheels(tmp_path, base.port, None, named)[0] and base.is_still()
