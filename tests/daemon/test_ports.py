"""Ports that fall silent, and ports that are or are not the emulator's."""

import contextlib
import os
import pty
import select
import signal
import socket
import threading
import time
import tty

import pytest

from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.daemon.ports import guard_process
from robotd.daemon.ports.devices import Port
from robotd.offline.simulate import Simulation
from tests.support.live import SPINNING, Daemon, EmulatedBase, wait_for

MS = 1_000_000
WITH_IMU = SPINNING.replace("autostart: true", "autostart: true, imu: {port: IMU}").replace(
    "wall}", "accel_x}"
)


def test_stalled_adapters_are_reopened_and_the_guard_has_the_new_descriptor(tmp_path):
    config = WITH_IMU.replace("IMU", str(tmp_path / "sim" / "imu"))
    with (
        contextlib.closing(EmulatedBase(tmp_path / "sim", config)) as base,
        Daemon(tmp_path, "--port", base.port, config=config) as daemon,
    ):
        daemon.wait_for_status()
        base.wait_until_moving()
        base.remote.inject("stalled_adapter")
        base.wait_until_still()
        base.wait_until_moving(patience_s=20)
        assert {event["device"] for event in daemon.events("port_reopened")} == {"base", "imu"}
        daemon.signal(signal.SIGKILL)
        base.wait_until_passive()


def test_an_exit_sees_its_stop_through_a_stalled_adapter(tmp_path, base):
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status()
        base.remote.inject("stalled_adapter")
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0


def test_on_the_virtual_clock_each_stall_is_cured_and_a_sleeping_base_is_left_asleep():
    simulation = Simulation(build_for_robot(parse_config(WITH_IMU, "c.yaml"), emulated=True), seed=0)
    emulator = simulation.emulator
    emulator.inject("stalled_adapter,at_s=3,every_s=8")
    simulation.run(3)
    for _ in range(2):
        simulation.run(0.9)
        assert emulator.truth.wheels == (0, 0) and not any(simulation.received.values())
        simulation.run(7.1)
        assert all(emulator.truth.wheels)
    emulator.clear("stalled_adapter")
    emulator.inject("docked")
    simulation.run(2)
    emulator.inject("asleep")
    for _ in range(2000):
        simulation.step()
        assert emulator.truth.asleep


def brc_edges(seconds, *, may_sleep):
    """Of a silent port whose driver asserts RTS at an open and lets go at a close, amid wake-up pulses."""
    _master, slave = pty.openpty()
    edges, opens, now_ms = [], [], 0

    def move(low):
        if not edges or edges[-1][1] != low:
            edges.append((now_ms, low))

    def changed(descriptor):
        opens.extend([now_ms] * (descriptor is not None))
        move(descriptor is not None)

    port = Port("base", os.ttyname(slave), 115200, changed, lambda _line, low: move(low))
    port.open_now(0)
    for now_ms in range(0, seconds * 1000, 10):
        port.read(now_ms * MS, may_sleep=may_sleep)
        port.set_brc(low=not may_sleep and 900 <= now_ms % 2100 < 1500)
        port._thread.submit(int).result()
    port.close()
    return edges, opens


def test_reopening_backs_off_makes_no_short_pulse_and_spares_a_base_that_may_sleep():
    edges, opens = brc_edges(60, may_sleep=False)
    assert opens[1] < 2000 and 5 < len(opens) < 15
    assert min(up - down for (down, _), (up, _) in zip(edges[::2], edges[1::2], strict=False)) > 500
    assert brc_edges(60, may_sleep=True) == ([(0, True), (700, False)], [0])


def test_a_close_that_waits_does_not_keep_the_guard_from_the_next_port(monkeypatch):
    (old, old_port), (new, new_port) = os.pipe(), os.pipe()
    drained = threading.Event()
    close = os.close
    monkeypatch.setattr(guard_process.os, "close", lambda port: (drained.wait(30), close(port)))
    loop, guards = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for port in (old_port, new_port):
        socket.send_fds(loop, [guard_process.stamped(guard_process.PORT, time.monotonic_ns())], [port])
    loop.close()
    guard = threading.Thread(target=guard_process.watch, args=(guards, 0, 60, 115200, b"stop"))
    guard.start()
    written = select.select([old, new], [], [], 5)[0]
    drained.set()
    guard.join()
    assert written == [new]


@contextlib.contextmanager
def bridge(port):
    """Another pseudo-terminal that carries the same bytes, as socat makes for a real robot."""
    master, slave = pty.openpty()
    tty.setraw(slave)
    far, done = os.open(port, os.O_RDWR | os.O_NOCTTY), threading.Event()
    os.set_blocking(master, False)

    def carry():
        while not done.is_set():
            for source in select.select([master, far], [], [], 0.05)[0]:
                with contextlib.suppress(BlockingIOError):
                    os.write(far if source == master else master, os.read(source, 4096))

    (carrier := threading.Thread(target=carry)).start()
    try:
        yield os.ttyname(slave)
    finally:
        done.set()
        carrier.join()
        for descriptor in (master, slave, far):
            os.close(descriptor)


def learn_and_end(daemon):
    daemon.wait_for_status(lambda status: status["learning"] and any(status["wheels_mm_s"]))
    time.sleep(0.2)
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0, daemon.stderr
    weights = {path.parent.name for path in daemon.state_dir.glob("checkpoints/*/*.npz")}
    return weights, max(daemon.state_dir.glob("traces/*.mcap")).stem.partition("-")[2]


def test_a_pseudo_terminal_that_is_not_the_emulators_is_a_robot(tmp_path, tmp_path_factory):
    # The shared emulator may have fallen asleep, and no pulse that would wake it crosses the bridge.
    with (
        contextlib.closing(EmulatedBase(tmp_path_factory.mktemp("sim"))) as base,
        bridge(base.port) as port,
        Daemon(tmp_path, "--port", port) as daemon,
    ):
        assert learn_and_end(daemon) == ({"robot"}, "robot")


@pytest.mark.parametrize("late", [False, True])
def test_the_emulator_is_known_even_if_it_comes_late(tmp_path, base, late):
    port = tmp_path / "robotd-base"
    if not late:
        port.symlink_to(base.port)
    with Daemon(tmp_path, "--port", port, "--wait-for-port") as daemon:
        if late:
            daemon.wait_for_event("fault_began", fault="port_absent")
            port.symlink_to(base.port)
        wait_for(lambda: daemon.events("connected"), "the base")
        assert learn_and_end(daemon) == ({"emulator"}, "emulator")
