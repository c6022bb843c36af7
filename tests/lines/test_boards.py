"""Boards beside a Create: their signals, their silences, their recordings, and the example's sketch."""

import math
import shutil
import subprocess

import numpy as np
import pytest

from robotd.compiler.build import build_for_robot
from robotd.config.loader import load_config, parse_config
from robotd.errors import InputError, RobotdError
from robotd.offline.simulate import Simulation
from robotd.robot.devices import MS
from tests.conftest import ROOT
from tests.support.agents import blueprint_of
from tests.support.recordings import Run, rewrite
from tests.support.replays import verify

EXAMPLE = ROOT / "examples/sonar_board"
LAMP = """
devices:
  lamp: {port: /dev/ttyACM1, baud: 9600, lines: ["L {light} {heat}"]}
demons:
  light_soon: {beta: 0.1, z: light}
"""


def reading(simulation, name):
    robot = simulation.core.robot
    return robot.readings[robot.signal_names.index(name)]


def feed(simulation, seconds, data):
    """In place of the emulated board's own lines."""
    simulation.emulator.read_boards = lambda: dict.fromkeys(simulation.emulator.boards, data)
    simulation.run(seconds)


def test_a_stale_value_is_unknown_and_not_learned_from():
    simulation = Simulation(blueprint_of(LAMP), seed=0)
    core = simulation.core
    feed(simulation, 6, b"L 300 21\n")
    assert (
        core.agent.horde.predictions[0] == pytest.approx(300, rel=0.02) and reading(simulation, "heat") == 21
    )

    feed(simulation, 0.3, b"L 9\xff0 21\n")
    weights = core.agent.horde.read_weights(np.arange(1))[0].copy()
    feed(simulation, 2, b"L 9\xff0 21\n")
    assert math.isnan(reading(simulation, "light")) and core.learning
    assert np.array_equal(core.agent.horde.read_weights(np.arange(1))[0], weights)
    status = core.status()
    assert status["devices"] == {"lamp": {"fresh": False, "lines": 600, "garbled": 230}}
    assert (
        "Unknown: light, heat" in status["faults"]["lamp_silent"]
        and "baud" in status["faults"]["lamp_silent"]
    )

    feed(simulation, 0.1, b"L 5 21\n")
    assert reading(simulation, "light") == 5 and "lamp_silent" not in core.status()["faults"]


def test_a_slow_board_is_not_taken_for_a_silent_one():
    simulation = Simulation(blueprint_of(LAMP), seed=0)
    for _ in range(5):
        feed(simulation, 0.01, b"L 300 21\n")
        feed(simulation, 0.99, b"")
    assert reading(simulation, "light") == 300 and "lamp" not in str(simulation.core.events)


def test_a_recording_holds_the_boards_bytes(tmp_path):
    polled = "devices:\n  asked: {lines: [{ask: r, json: {d: sonar}}]}\n"
    text = LAMP.replace("devices:\n", polled) + "  near: {beta: 0.1, z: sonar}\nrecord: {max_file_mb: 0.03}\n"
    run = Run(tmp_path, text + "sim: {faults: [{name: imu_noise}, {name: imu_silent, at_s: 2, for_s: 1}]}")
    run.run(5).close()
    assert run.core.status()["devices"]["asked"]["garbled"] and reading(run.simulation, "sonar") > 0
    assert len(run.files) > 1
    verify(*run.files)
    verify(run.files[-1])

    rewrite(run.files[-1], tick=lambda tick: tick._replace(notes={"devices": {"lamp": "L 1 1\n"}}))
    with pytest.raises(RobotdError, match="sensor bytes"):
        verify(run.files[-1])


@pytest.mark.skipif(not shutil.which("g++"), reason="the sketch needs a C++ compiler")
def test_the_examples_sketch_and_config_fit(tmp_path):
    sketch = ["-x", "c++", EXAMPLE / "sonar_board.ino", "-I", ROOT / "tests/support/arduino"]
    subprocess.run(["g++", "-Wall", "-Werror", *sketch, "-o", tmp_path / "sketch"], check=True)
    by_tick = [b""] * 302
    for line in subprocess.check_output([tmp_path / "sketch"]).splitlines():
        time_us, text = line.split()
        by_tick[int(time_us) * 1000 // (10 * MS)] += text + b"\r\n"
    simulation = Simulation(build_for_robot(load_config(EXAMPLE / "config.yaml")), seed=0)
    for data in by_tick[:205]:
        feed(simulation, 0.01, data)
    assert simulation.core.learning and not simulation.core.robot.bad_frames
    assert reading(simulation, "sonar_left") == pytest.approx(250, abs=3)
    assert reading(simulation, "sonar_front") == 1000 and math.isnan(reading(simulation, "sonar_right"))
    assert reading(simulation, "accel_x") == pytest.approx(-4.9, abs=0.02)

    feed(simulation, 0.5, b"")  # The config reads the accelerometer, so the robot waits for it.
    assert simulation.emulator.truth.commanded == (0, 0) and not simulation.core.learning


def test_the_example_learns_on_the_emulator():
    simulation = Simulation(build_for_robot(load_config(EXAMPLE / "config.yaml")), seed=0)
    simulation.run(60)
    slot = simulation.core.blueprint.slot_of[simulation.core.blueprint.catalog.find("room_ahead")]
    pairs = []
    for _ in range(200):
        simulation.run(0.1)
        pairs.append(
            (simulation.core.agent.horde.predictions[slot], min(reading(simulation, "sonar_front"), 1000))
        )
    predicted, seen = np.array(pairs).T
    assert np.corrcoef(predicted[:-5], seen[5:])[0, 1] > 0.7


@pytest.mark.parametrize(
    ("board", "message"),
    [
        ("{}", "no line is described"),
        ('{lines: ["L {a}{b}"]}', "where one number ends"),
        ('{lines: ["L {a b}"]}', "is no field"),
        ("{lines: [L]}", "has no field"),
        ('{lines: ["L {a}", "L {b}"]}', "look alike"),
        ('{lines: ["L {a} {a}"]}', "given twice"),
        ('{lines: ["L {bump}"]}', "belongs to the base"),
        ('{lines: ["L {reflex}"]}', "robotd works out"),
        ('{lines: ["L {accel_x}"]}', "accel_z in one line"),
        ('{lines: ["L {light}"], signals: {ligth: {}}}', "Did you mean 'light'"),
        ('{lines: ["{accel_x} {accel_y} {accel_z}"], signals: {accel_x: {unit: lux}}}', "no unit of it"),
        ('{lines: ["{accel_x} {accel_y} {accel_z}"]}\nrobot: {imu: {}}', "belongs to robot.imu"),
        ('{lines: ["L {a}"]}\n  other: {lines: ["M {a}"]}', "belongs to the device 'board'"),
        ('{lines: ["L {a}"], port: p}\nrobot: {port: p}', "also the port of 'base'"),
        ('{lines: ["L {a}"]}\n  ../up: {}', "a device's name"),
        ('{lines: ["L {a}"]}\nsignals: {a: 1}', "already a built-in signal"),
    ],
)
def test_a_mistake_is_named_with_its_line(board, message):
    with pytest.raises(InputError, match=message) as caught:
        build_for_robot(parse_config(f"devices:\n  board: {board}", "test.yaml"))
    assert caught.value.location.line
