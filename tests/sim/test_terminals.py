"""The emulator as a real process, driven through its pseudo-terminals."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import pycreate2
import pytest
import serial

from robotd.config.loader import parse_config
from robotd.errors import InputError, RobotdError
from robotd.sim.process import SimProcess
from robotd.sim.remote import Remote
from robotd.sim.terminals import Adapter

ROBOTD = [sys.executable, "-m", "robotd"]
FORWARD = bytes([128, 131, 145, 0, 100, 0, 100])


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    # Longer than a socket's address can be.
    folder = tmp_path_factory.mktemp("sim") / ("long" * 30)
    with SimProcess(parse_config("sim: {world: room}", "robot.yaml"), 1, folder) as process:
        process.wait_ready()
        yield process


@pytest.fixture
def sim(running):
    with serial.Serial(running.base_port, 115200) as port:
        port.write(bytes([0, 0, 0, 0, 128, 173]))
    wait_for(lambda: (truth := running.remote.truth())["mode"] == "off" and truth["wheels"] == [0, 0])
    drained_ns = running.remote.truth()["time_ns"] + 30_000_000  # the last frame is still on the wire
    wait_for(lambda: running.remote.truth()["time_ns"] > drained_ns)
    running.remote.place(1800, 1300, 0)
    return running


def test_an_outside_client_drives_robotd_sim_and_reads_its_sensors(tmp_path):
    world = tmp_path / "corridor.yaml"
    world.write_text("walls: [{points: [[330, -1000], [330, 1000]]}]")
    command = [*ROBOTD, "sim", "--world", "corridor.yaml", "--dir", "ports"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            bot = pycreate2.Create2(json.loads(process.stdout.readline())["port"])
            bot.SCI.ser.timeout, bot.sleep_timer = 60, 0
            bot.start()
            bot.safe()
            before = bot.get_sensors()
            assert before.open_interface_mode == 2
            assert 14000 < before.voltage < 17000
            assert before.battery_capacity == 2696
            assert before.light_bumper_center_left < 100
            assert not before.bumps_wheeldrops.bump_left

            bot.drive_direct(200, 200)
            wait_for(lambda: bot.get_sensors().bumps_wheeldrops.bump_left)
            after = bot.get_sensors()
            assert after.bumps_wheeldrops.bump_right
            assert after.light_bumper_center_left > 1000
            assert after.velocity_left == after.velocity_right == 200
            assert after.encoder_counts_left != before.encoder_counts_left
            assert Remote(tmp_path / "ports").truth()["pose"][0] == pytest.approx(330 - 174, abs=3.1)
            bot = None  # as it goes, it stops the wheels and sends Stop
            wait_for(lambda: Remote(tmp_path / "ports").truth()["mode"] == "off")
        finally:
            process.terminate()
        last = json.loads(process.stdout.readline())
    assert process.returncode == 0
    assert (last["event"], last["commanded"], last["bumps"]) == ("sim_ended", [0, 0], 1)
    assert not list((tmp_path / "ports").iterdir())


def test_the_robot_keeps_its_state_when_the_client_goes(sim):
    began_ns = time.monotonic_ns()
    with serial.Serial(sim.base_port, 115200) as port:
        port.write(FORWARD + bytes([148, 1, 35, 145, 0]))
    wait_for(lambda: sim.remote.truth()["mid_command"])
    truth = sim.remote.truth()
    assert (truth["mode"], truth["commanded"], truth["streaming"]) == ("safe", [100, 100], True)
    with serial.Serial(sim.base_port, 115200, timeout=60) as port:
        assert bytes([19, 2, 35, 2, 198]) in port.read(10)
        port.write(bytes(3))
        wait_for(lambda: sim.remote.truth()["wheels"] == [0, 0])
    changes = [change for change in sim.remote.changes() if change["monotonic_ns"] > began_ns - 10**7]
    assert [100, 100] in [change["commanded"] for change in changes]
    assert changes[-1]["wheels_still"]
    assert began_ns < changes[-1]["monotonic_ns"] < time.monotonic_ns()


def test_a_client_that_never_reads_does_not_block_it(sim):
    with serial.Serial(sim.base_port, 115200) as port:
        port.write(bytes([128, 148, 2, 100, 100]))
        wait_for(lambda: port.in_waiting > 4000)
        port.write(FORWARD)
        wait_for(lambda: sim.remote.truth()["commanded"] == [100, 100])


def test_a_full_port_drops_bytes_and_writes_take_their_time_on_the_wire(tmp_path):
    adapter = Adapter(tmp_path / "base", 115200)
    adapter.plug(True)
    with serial.Serial(str(adapter.link), 28800) as port:
        port.write(bytes(288))
        select.select([adapter.master], [], [], 60)
        before_ns = time.monotonic_ns()
        adapter.collect()
        after_ns = time.monotonic_ns()
        early = list(adapter.deliver(before_ns + 50_000_000))
        late = list(adapter.deliver(after_ns + 100_000_000))
        assert sum(len(data) for _, data in early) <= 145
        assert (sum(len(data) for _, data in early + late), late[0][0]) == (288, 28800)
        for _ in range(1000):
            adapter.write(bytes(1000))
        assert wait_for(lambda: port.in_waiting) < 100_000
    adapter.plug(False)


def test_unplugging_takes_the_port_away_and_brings_it_back(sim):
    with serial.Serial(sim.base_port, 115200, timeout=60) as port:
        sim.remote.inject("unplugged")
        assert not os.path.lexists(sim.base_port)
        with pytest.raises(serial.SerialException):
            port.read(1)
    sim.remote.clear("unplugged")
    with serial.Serial(sim.base_port, 115200, timeout=60) as port:
        port.write(bytes([128, 142, 35]))
        assert port.read(1) == b"\x01"


def test_the_port_s_baud_rate_matters_and_brc_wakes(sim):
    sim.remote.inject("slow_baud")
    with serial.Serial(sim.base_port, 19200, timeout=60) as port:
        port.write(bytes([128, 142, 35]))
        assert port.read(1) == b"\x01"
        port.write(bytes([129, 11]))
        wait_for(lambda: sim.remote.truth()["baud"] == 115200)
        sim.remote.inject("asleep")
        assert sim.remote.truth()["asleep"]
        sim.remote.set_brc(True)
        wait_for(lambda: not sim.remote.truth()["asleep"])
        sim.remote.set_brc(False)


def test_opening_the_port_wakes_it(sim):
    sim.remote.inject("asleep")
    assert sim.remote.truth()["asleep"]
    with serial.Serial(sim.base_port, 115200):
        wait_for(lambda: not sim.remote.truth()["asleep"])


def test_the_imu_has_its_own_port(sim):
    with serial.Serial(sim.imu_port, 115200, timeout=60) as port:
        assert port.read(19 * 4).count(b"\xaa\xaa") >= 3


def test_mistakes_come_back_as_messages(sim, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'unplugged'"):
        sim.remote.inject("unpluged")
    with pytest.raises(RobotdError, match="no emulator answers"):
        Remote(tmp_path).truth()
    second = SimProcess(parse_config("sim: {}", "robot.yaml"), 1, Path(sim.base_port).parent)
    with pytest.raises(InputError, match="another emulator"):
        second.wait_ready()
    assert os.path.lexists(sim.base_port)


def test_a_user_s_file_is_never_replaced(tmp_path):
    (tmp_path / "base").write_text("mine")
    result = subprocess.run([*ROBOTD, "sim", "--dir", tmp_path], capture_output=True, text=True, timeout=120)
    assert (result.returncode, "is in the way" in result.stderr) == (2, True)
    assert (tmp_path / "base").read_text() == "mine"


def test_it_ends_with_its_parent(tmp_path):
    program = f"""
import pathlib, sys
from robotd.config.loader import parse_config
from robotd.sim.terminals import Adapter
from robotd.sim.process import SimProcess
sim = SimProcess(parse_config("sim: {{}}", "robot.yaml"), 0, pathlib.Path({str(tmp_path)!r}))
sim.wait_ready()
print(sim.pid, flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        child = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
    assert select.select([child], [], [], 60)[0]
    os.close(child)
    assert not list(tmp_path.iterdir())
