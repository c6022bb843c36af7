"""A stop is reported only once it was seen, judged from the robot's side."""

import json
import signal

import pytest

from tests.support.live import PATIENCE_S, Daemon, EmulatedBase, robotd, wait_for

LIFT = "lift the robot"


def start_cleaning(base):
    base.wait_until_passive()
    base.remote.press("clean")
    base.wait_until_moving(50)


@pytest.fixture
def warming_up(tmp_path, base):
    with Daemon(tmp_path, "--port", base.port, warm_up_s=PATIENCE_S * 2) as daemon:
        daemon.wait_for_event("starting")
        start_cleaning(base)
        yield daemon


@pytest.mark.parametrize("way", [signal.SIGINT, signal.SIGTERM, "pause", "stop"])
def test_the_warm_up_ends_a_cleaning_run_before_it_says_so(warming_up, base, way):
    if isinstance(way, str):
        status = robotd(way, "--state-dir", warming_up.state_dir).returncode
    else:
        warming_up.signal(way)
        status = warming_up.wait()
    assert base.is_still() and not base.remote.truth()["cleaning"]
    assert status == 0


def test_the_warm_up_admits_a_cleaning_run_that_it_cannot_end(warming_up, base):
    base.remote.inject("deaf")
    paused = robotd("pause", "--state-dir", warming_up.state_dir)
    assert paused.returncode == 1 and LIFT in paused.stderr
    warming_up.signal(signal.SIGINT)
    assert warming_up.wait() == 1 and LIFT in warming_up.stderr


@pytest.mark.parametrize("fault", ["deaf", "unplugged"])
def test_nothing_reports_a_stop_while_the_wheels_turn(tmp_path, base, fault):
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status()
        base.wait_until_moving()
        base.remote.inject(fault)
        for verb in ("stop", "pause"):
            result = robotd(verb, "--state-dir", daemon.state_dir)
            assert (result.returncode, result.stdout) == (1, "") and LIFT in result.stderr
        assert "Standing still" not in robotd("status", "--state-dir", daemon.state_dir).stdout
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 1 and LIFT in daemon.stderr
    assert list(daemon.state_dir.glob("checkpoints/**/*.*"))
    bare = robotd("stop", "--state-dir", daemon.state_dir)
    assert bare.returncode == 1 and LIFT in bare.stderr
    assert not base.is_still()


def test_a_base_that_fell_asleep_at_rest_raises_no_alarm(tmp_path, base):
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status()
        base.remote.inject("low_battery")
        daemon.wait_for_status(lambda status: status["mode"] == "passive" and status["moving"] is False)
        base.remote.inject("deaf")  # Or opening the port would wake it.
        base.remote.inject("asleep")
        daemon.wait_for_status(lambda status: status["link"] != "online")
        result = robotd("stop", "--state-dir", daemon.state_dir)
        assert result.returncode == 0 and "last seen at rest" in result.stdout
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0 and LIFT not in daemon.stderr
        daemon.wait_for_event("left_asleep")


def test_a_separate_emulator_leaves_the_robots_pause_alone(tmp_path, base):
    (tmp_path / "state").mkdir()
    (hold := tmp_path / "state" / "hold").write_text("ledge\n")
    with Daemon(tmp_path, "--port", base.port) as daemon:
        assert daemon.wait_for_status()["hold"] is None
        assert robotd("pause", "--state-dir", daemon.state_dir).returncode == 0
        daemon.ask("resume")
        wait_for(lambda: not (daemon.state_dir / "hold-sim").exists(), "the note to go")
    assert hold.read_text() == "ledge\n"


@pytest.mark.parametrize("model", ["create1", "create2"])
def test_a_base_that_answers_is_judged_by_its_wheels(tmp_path, model):
    base = EmulatedBase(tmp_path / "sim", f"robot: {{model: {model}}}")
    try:
        base.remote.inject("pushed,value=60")
        pushed = robotd("stop", "--port", base.port, "--state-dir", tmp_path)
        assert pushed.returncode == 1 and "do not show them at rest" in pushed.stderr
        base.remote.clear("pushed")
        base.remote.inject("asleep")
        assert robotd("stop", "--port", base.port, "--state-dir", tmp_path).returncode == 0
    finally:
        base.close()


def test_where_no_pause_can_be_saved_it_is_said_and_autostart_waits(tmp_path, base):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "hold-sim").symlink_to("no such folder/hold")  # Not even root can write that.
    with Daemon(tmp_path, "--port", base.port) as daemon:
        assert daemon.wait_for_status()["hold"] == "not_started"
        daemon.wait_for_event("autostart_refused")
        daemon.ask("resume")
        base.wait_until_moving()
        (daemon.state_dir / "hold-sim").unlink(missing_ok=True)
        (daemon.state_dir / "hold-sim").symlink_to("no such folder/hold")
        for verb in ("pause", "stop"):
            result = robotd(verb, "--state-dir", daemon.state_dir)
            assert result.returncode == 1 and "could not be saved" in result.stderr
            assert LIFT not in result.stderr
        wait_for(base.is_still, "the wheels to stop")


@pytest.mark.parametrize("late", [False, True])
def test_a_separate_emulator_does_not_take_the_robots_place_for_robotd_stop(tmp_path, base, late):
    (tmp_path / "state").mkdir()
    robot, emulator = tmp_path / "robot", tmp_path / "emulator"
    (tmp_path / "state" / "port.json").write_text(json.dumps({"path": str(robot), "baud": 115200}))
    if not late:
        emulator.symlink_to(base.port)
    with Daemon(tmp_path, "--port", emulator, "--wait-for-port") as daemon:
        if late:
            daemon.wait_for_event("fault_began", fault="port_absent")
            emulator.symlink_to(base.port)
        daemon.wait_for_event("connected")
    unplugged = robotd("stop", "--state-dir", daemon.state_dir)
    assert unplugged.returncode == 1 and str(robot) in unplugged.stderr
