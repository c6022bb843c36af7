"""The daemon as its user meets it: starting, commands, logs, ports, and a computer that misbehaves."""

import fcntl
import json
import os
import pty
import select
import signal
import stat
import subprocess
import sys
import time

import pytest

from robotd.config.schema import ImuConfig
from robotd.daemon.control.emergency import stop_wheels
from robotd.daemon.ports import doctor
from robotd.daemon.state_files import claim_state_dir
from robotd.errors import RobotdError
from tests.support.live import PATIENCE_S, SPINNING, Daemon, children, robotd, wait_for

NOT_AUTOSTARTED = SPINNING.replace("autostart: true", "autostart: false")


def side_process(daemon, name):
    return next(pid for pid, command in children(daemon.pid).items() if name in command)


def test_sim_drives_by_itself_never_opens_the_configs_port_and_drains_on_ctrl_c(tmp_path):
    master, slave = pty.openpty()
    os.set_blocking(master, False)
    config = SPINNING.replace("autostart: true", f"port: {os.ttyname(slave)}")
    folder = tmp_path / ("long" * 40)
    (folder / "state").mkdir(parents=True)
    (folder / "state" / "hold").write_text("ledge\n")  # The real robot's.
    with Daemon(folder, "--sim", config=config) as daemon:
        daemon.wait_for_status(lambda status: status["learning"] and any(status["wheels_mm_s"]))
        assert stat.S_IMODE((daemon.state_dir / "control.sock").stat().st_mode) == 0o660
        daemon.signal(signal.SIGHUP)
        status = daemon.wait_for_event("status", learning=True)
        assert {"skipped_share", "tick_ms_p99", "predictions"} <= status.keys()
        helpers = children(daemon.pid)
        os.killpg(daemon.pid, signal.SIGINT)
        assert daemon.wait() == 0

    summary = daemon.wait_for_event("summary")
    assert summary["demon_updates"] > 0 and summary["demons"] == 1
    assert all({"event", "level", "timestamp"} <= event.keys() for event in daemon.events())
    assert daemon.stderr == ""
    with pytest.raises(BlockingIOError):
        os.read(master, 1)
    assert (daemon.state_dir / "hold").read_text() == "ledge\n"
    assert list(daemon.state_dir.glob("checkpoints/**/*.*"))
    wait_for(
        lambda: not any(os.access(f"/proc/{pid}/exe", os.F_OK) for pid in helpers), "every helper to end"
    )
    (trace,) = daemon.state_dir.glob("traces/*.mcap")
    replay = robotd("replay", trace, "--verify")
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert json.loads(replay.stdout.splitlines()[-1])["ticks"] == summary["ticks"]


def test_a_real_port_waits_to_be_started_and_a_pause_survives_a_kill(tmp_path, base):
    def command(*arguments):
        result = robotd(*arguments, "--state-dir", daemon.state_dir)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with Daemon(tmp_path, "--port", base.port, config=NOT_AUTOSTARTED) as daemon:
        daemon.wait_for_status()
        assert "Standing still. The robot has not been started" in command("status")
        assert base.is_still()
        command("resume")
        base.wait_until_moving()
        command("pause")
        base.wait_until_still()
        wait_for((daemon.state_dir / "hold-sim").exists, "the pause to be noted")
        daemon.signal(signal.SIGKILL)
        daemon.wait()

    since_ns = time.monotonic_ns()
    with Daemon(tmp_path, "--port", base.port, "--wait-for-port") as daemon:
        daemon.wait_for_status()
        assert json.loads(command("status", "--json"))["hold"] == "user"
        assert all(change["commanded"] == [0, 0] for change in base.changes_since(since_ns))

        base.remote.inject("lifted")
        daemon.wait_for_event("fault_began", fault="lifted")
        refused = robotd("resume", "--state-dir", daemon.state_dir)
        assert refused.returncode == 1 and "lifted" in refused.stderr
        base.remote.clear("lifted")
        wait_for(lambda: daemon.ask("resume")["hold"] is None, "the resume to be taken")
        base.wait_until_moving()
        wait_for(lambda: not (daemon.state_dir / "hold-sim").exists(), "the note to go")


def test_drive_follows_the_keys_and_stops_when_they_do(tmp_path, base):
    keyboard, terminal = pty.openpty()
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status()
        command = [sys.executable, "-m", "robotd", "drive", "--state-dir", daemon.state_dir]
        with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as client:
            try:
                assert b"arrow keys" in client.stdout.readline()
                base.wait_until_still()

                def turns_right():
                    os.write(keyboard, b"\x1b[C")
                    left, right = base.remote.truth()["commanded"]
                    return left > 0 > right

                wait_for(turns_right, "a turn to the right")
                base.wait_until_still()
            finally:
                os.write(keyboard, b"q")
            assert b"hands it back" in client.stdout.read()
        assert client.returncode == 0
        assert daemon.ask("status")["hold"] == "user"


def test_a_blocked_stdout_a_full_disk_and_dead_side_processes_do_not_stop_the_loop(tmp_path, base):
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"\n" * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
    log = bytearray()

    def logged(text):
        try:
            log.extend(os.read(pipe, 1 << 20))
        except BlockingIOError:
            return text in log

    # The limit on a file's size is a full disk for this daemon alone.
    with Daemon(tmp_path, "--port", base.port, stdout=tmp_path / "pipe", file_size_limit=4096) as daemon:
        daemon.wait_for_status()
        for name in ("recording", "checkpoint", "notes"):
            os.kill(side_process(daemon, name), signal.SIGKILL)
        base.wait_until_moving()
        assert daemon.ask("pause")["hold"] == "user"
        base.wait_until_still()
        wait_for((daemon.state_dir / "hold-sim").exists, "a new process to note the pause")
        wait_for(lambda: logged(b"side_process_replaced"), "the log to flow again")
        daemon.signal(signal.SIGTERM)
        wait_for(lambda: logged(b'"summary"'), "the summary")
        assert daemon.wait() == 1
    assert b"File too large" in log
    assert "the last checkpoint could not be saved" in daemon.stderr


def test_a_service_waits_for_a_port_that_is_absent_at_boot(tmp_path, base):
    port = tmp_path / "robotd-base"
    with Daemon(tmp_path, "--port", port, "--wait-for-port") as daemon:
        assert str(port) in daemon.wait_for_status(lambda status: status["uptime_s"] > 0.6)["why"]
        port.symlink_to(base.port)
        base.wait_until_moving()
        daemon.wait_for_event("connected")
        assert len([event for event in daemon.events() if "is not there" in event.get("message", "")]) == 1

        (other := tmp_path / "other").mkdir()
        with Daemon(other, "--port", base.port) as second:
            assert second.wait() == 2
            assert "in use" in second.stderr


def test_a_run_that_never_connects_fails(tmp_path):
    with Daemon(tmp_path, "--port", tmp_path / "typo", "--seconds", 0.1) as daemon:
        assert daemon.wait() == 2
        assert daemon.stderr.count("\n") == 1 and "typo is not there" in daemon.stderr

    _nothing_attached, port = pty.openpty()
    with Daemon(tmp_path, "--port", os.ttyname(port), "--seconds", 0.1) as daemon:
        assert daemon.wait() == 1
        assert "no base answered" in daemon.stderr
        summary = daemon.wait_for_event("summary")
        assert summary["ticks"] + summary["missed_ticks"] == 10


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no serial port is named"),
        (["--fast"], "--fast needs --sim"),
        (["--sim", "--port", "x"], "never opens a real port"),
        (["--sim", "--seconds", "nan"], "above 0"),
        (["--sim"], "another robotd is running"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, arguments, complaint):
    (tmp_path / "state").mkdir()
    with claim_state_dir(tmp_path / "state"), Daemon(tmp_path, *arguments) as daemon:
        assert daemon.wait() == 2
    assert daemon.stderr.count("\n") == 1 and complaint in daemon.stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("demonz: {}", "Did you mean 'demons'?"),
        ("demons: {soon: {beta: 0.1, z: bunp}}", "Did you mean 'bump'?"),
        ("demons: {soon: {beta: 1.5, z: bump}}", "1.5"),
        ("policies: {odd: {go: 0.7, halt: 0.7}}", "1.4"),
    ],
)
def test_a_bad_config_gets_one_message_and_the_base_not_a_byte(tmp_path, line, complaint):
    robot_side, port = pty.openpty()
    config = f"robot: {{autostart: true}}\nactions: {{go: [200, 200], halt: [0, 0]}}\n{line}\n"
    with Daemon(tmp_path, "--port", os.ttyname(port), config=config) as daemon:
        assert daemon.wait() == 2
    assert (
        daemon.stderr.count("\n") == 1 and "config.yaml:3: " in daemon.stderr and complaint in daemon.stderr
    )
    assert not select.select([robot_side], [], [], 0)[0]


def test_the_warm_up_begins_with_a_stop_answers_its_user_and_ends_on_ctrl_c(tmp_path, base):
    base.remote.inject("left_streaming,value=100")
    base.wait_until_moving(50)
    with Daemon(tmp_path, "--port", base.port, warm_up_s=PATIENCE_S * 2) as daemon:
        base.wait_until_passive()
        with pytest.raises(RobotdError, match="is warming up"):
            daemon.ask("status")

        base.remote.press("clean")
        wait_for(lambda: base.remote.truth()["cleaning"], "a cleaning run")
        assert "at rest" in stop_wheels(daemon.state_dir, None, None)[-1]
        base.wait_until_passive()

        daemon.signal(signal.SIGINT)
        assert (daemon.wait(), daemon.stderr) == (0, "")
    assert (daemon.state_dir / "hold-sim").read_text() == "user\n"


def test_a_run_ends_when_its_terminal_is_closed(tmp_path, base):
    window, terminal = pty.openpty()
    with Daemon(tmp_path, "--port", base.port, stdout=os.ttyname(terminal)) as daemon:
        daemon.wait_for_status()
        daemon.signal(signal.SIGHUP)  # While the terminal is there, that only reloads.
        base.wait_until_moving()
        os.close(window)
        daemon.signal(signal.SIGHUP)
        assert daemon.wait() == 0
    base.wait_until_passive()


def test_doctor_checks_a_hook_up_without_moving_it(base):
    base.wait_until_still()
    base.remote.inject("lifted")
    since_ns = time.monotonic_ns()
    result = robotd("doctor", "--port", base.port)
    assert "The base answers at 115200 baud" in result.stdout, result.stdout + result.stderr
    assert "the robot is lifted" in result.stdout
    for change in base.changes_since(since_ns):
        assert change["mode"] == "passive" and change["commanded"] == [0, 0]


@pytest.mark.parametrize(("configured", "verdict"), [(None, "ok"), (ImuConfig(model="bno08x-rvc"), "fail")])
def test_doctor_says_which_imu_it_hears(monkeypatch, configured, verdict):
    level_and_at_rest = bytes.fromhex("55 51 0000 0000 0008 0000 ae")
    monkeypatch.setattr(doctor, "listen", lambda _line, _seconds: level_and_at_rest * 10)
    heard, slow, gravity = doctor.check_imu(os.ttyname(pty.openpty()[1]), configured)
    assert heard.verdict == verdict and "model: witmotion" in heard.text
    assert "misses short bumps" in slow.text
    assert gravity.verdict == "ok"
