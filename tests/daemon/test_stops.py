"""Each way that the wheels must stop, judged from the robot's side. The benchmark `stops` times them."""

import os
import signal
import time

import pytest

from tests.support.live import Daemon, children, robotd, wait_for
from tests.support.sabotage import SPIN_S

GENEROUS_MS = 5000


@pytest.fixture
def daemon(tmp_path, base):
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status()
        base.wait_until_moving()
        yield daemon


def stops_in_time(base, since_ns):
    return base.stopping_times_ms(since_ns)[1] < GENEROUS_MS


def test_sigterm_leaves_the_base_passive_and_silent(daemon, base):
    assert stops_in_time(base, daemon.signal(signal.SIGTERM))
    assert daemon.wait() == 0
    base.wait_until_passive()
    assert not base.remote.truth()["streaming"]
    assert daemon.wait_for_event("summary") == daemon.events()[-1]


def test_an_exception_stops_the_wheels_and_is_logged(daemon, base):
    assert stops_in_time(base, daemon.signal(Daemon.RAISE))
    assert daemon.wait() == 1
    base.wait_until_passive()
    assert "sabotage" in daemon.wait_for_event("crashed")["traceback"]


def test_a_replaced_guard_stops_a_reopened_port_when_the_whole_group_is_killed(daemon, base):
    os.kill(daemon.ask("status")["guard_pid"], signal.SIGKILL)
    daemon.wait_for_event("guard_replaced")
    base.remote.inject("unplugged")
    assert "unplugged" in daemon.wait_for_event("fault_began", fault="port_absent")["message"]
    base.remote.clear("unplugged")
    daemon.wait_for_event("fault_ended", fault="port_absent")
    base.wait_until_moving()

    since_ns = time.monotonic_ns()
    os.killpg(daemon.pid, signal.SIGKILL)
    assert stops_in_time(base, since_ns)
    base.wait_until_passive()


def test_the_guards_stop_holds_until_the_loop_has_connected_afresh(daemon, base):
    since_ns = daemon.signal(signal.SIGSTOP)
    assert stops_in_time(base, since_ns)
    base.wait_until_passive()
    base.remote.press("clean")  # In Passive that starts a cleaning run.
    wait_for(lambda: not base.remote.truth()["cleaning"], "the guard to end the cleaning run")
    base.wait_until_passive()

    daemon.signal(signal.SIGCONT)
    daemon.wait_for_event("fault_ended", fault="guard_stopped")
    daemon.ask("resume")  # The loop may have seen the button too.
    base.wait_until_moving()


def test_a_hang_that_spins_on_every_core_cannot_starve_the_guard(daemon, base):
    status = daemon.ask("status")
    if status["real_time"]:
        priority = {pid: os.sched_getparam(pid).sched_priority for pid in children(daemon.pid)}
        assert priority.pop(status["guard_pid"]) > os.sched_getparam(daemon.pid).sched_priority
        assert set(priority.values()) == {0}
    commanded_ms, _ = base.stopping_times_ms(daemon.signal(Daemon.SPIN))
    assert commanded_ms < (1000 * SPIN_S if status["real_time"] else GENEROUS_MS)
    daemon.wait_for_event("fault_ended", fault="guard_stopped")
    base.wait_until_moving()
    if status["real_time"]:
        wait_for(lambda: os.sched_getparam(daemon.pid).sched_priority, "the loop to regain its priority")


def test_a_silent_stream_stops_the_wheels_until_it_is_back(daemon, base):
    since_ns = time.monotonic_ns()
    base.remote.inject("silence")
    assert stops_in_time(base, since_ns)
    base.remote.clear("silence")
    base.wait_until_moving()


def test_robotd_stop_works_on_a_live_a_hung_and_a_dead_daemon(daemon, base):
    def stop():
        result = robotd("stop", "--state-dir", daemon.state_dir)
        assert result.returncode == 0, result.stderr
        base.wait_until_still()
        return result.stdout

    def freeze_with_the_wheels_turning():
        """Only `robotd stop` can stop them now."""
        while True:
            daemon.ask("resume")
            base.wait_until_moving()
            guard = daemon.ask("status")["guard_pid"]
            os.kill(guard, signal.SIGSTOP)
            daemon.signal(signal.SIGSTOP)
            if base.remote.truth()["commanded"] != [0, 0]:
                return guard
            os.kill(guard, signal.SIGCONT)
            daemon.signal(signal.SIGCONT)

    stop()
    assert daemon.ask("status")["hold"] == "user"

    guard = freeze_with_the_wheels_turning()
    assert "does not answer" in stop()
    assert (daemon.state_dir / "hold-sim").exists()
    daemon.signal(signal.SIGCONT)
    daemon.wait_for_status(lambda status: status["hold"] == "user")
    daemon.wait_for_event("guard_replaced")  # A guard that is hung is no guard.

    guard = freeze_with_the_wheels_turning()
    daemon.signal(signal.SIGKILL)
    os.kill(guard, signal.SIGKILL)
    daemon.wait()
    assert "Sent the stop" in stop()
    base.wait_until_passive()


@pytest.mark.parametrize("fault", ["half_command", "cleaning", "slow_baud"])
def test_robotd_stop_works_on_a_bare_port_from_any_state(base, tmp_path, fault):
    base.remote.inject("left_streaming,value=100")
    base.remote.inject(fault)
    base.wait_until_moving(50)
    try:
        assert robotd("stop", "--port", base.port, "--state-dir", tmp_path).returncode == 0
        base.wait_until_passive()
        assert not base.remote.truth()["cleaning"]
    finally:
        if fault == "slow_baud":
            base.restore_baud()
