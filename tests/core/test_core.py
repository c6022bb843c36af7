import numpy as np
import pytest

from robotd.compiler.build import build_for_robot
from robotd.config.loader import load_config
from robotd.core.meter import Meter
from robotd.offline.simulate import Simulation
from robotd.robot.devices import Control
from tests.support.agents import blueprint_of


def test_the_default_config_drives_and_learns_its_true_returns():
    simulation = Simulation(build_for_robot(load_config(None)), seed=1)
    truth, scoreboard = simulation.emulator.truth, simulation.core.agent.scoreboard
    simulation.run(30)
    assert scoreboard.report()["speed_soon[beta=0.02]"]["explained"] > 0.6
    pressed = 0
    for _ in range(6000):
        simulation.step()
        pressed += truth.bumped
    assert (truth.metres > 8, truth.bumps > 10, pressed < 1000) == (True, True, True)
    assert scoreboard.report()["ir_soon"]["explained"] > 0.7
    assert scoreboard.report()["bump_soon[beta=0.1]"]["explained"] > 0.25


def test_warming_up_changes_nothing():
    text = """
        signals: {trend: "average(wall + seek, 1)"}
        behavior: {policy: seek}
        demons: {seek: {pi: greedy, beta: 0.1, r: odometer}, d: {beta: 0.1, z: trend + 1}}
    """
    runs = [Simulation(blueprint_of(text), seed=3) for _ in range(2)]
    runs[0].core.warm_up()
    for run in runs:
        run.run(5)
    assert runs[0].emulator.truth.pose == runs[1].emulator.truth.pose
    assert runs[0].core.agent.horde.predictions.tolist() == runs[1].core.agent.horde.predictions.tolist()
    assert runs[0].core.agent.horde.predictions.all()


def test_the_step_into_a_lift_is_learned_and_nothing_after_it():
    simulation = Simulation(blueprint_of("demons: {lift: {beta: 1, z: wheel_drop}}"), seed=0)
    core = simulation.core
    simulation.run(2)
    assert core.learning
    assert core.agent.horde.predictions[0] == 0
    simulation.emulator.inject("lifted")
    simulation.run(0.1)
    learned, steps = core.agent.horde.predictions[0], core.agent.steps
    simulation.run(2)
    assert learned > 0
    assert (core.agent.horde.predictions[0], core.agent.steps) == (learned, steps)


def test_the_meter_counts_only_updates_that_were_made():
    simulation = Simulation(blueprint_of("demons: {d: {beta: [0.1, 0.2, 0.3, 0.4], z: wall}}"), seed=0)
    simulation.run(2)
    meter = Meter(simulation.core)
    durations_ms = np.arange(1, 101)
    for duration_ms in durations_ms:
        simulation.step()
        meter.tick(int(duration_ms * 1e6))
    status = meter.status().fields
    assert (status["demon_updates"], status["skipped_share"]) == (400, 0)
    assert (status["tick_ms_p50"], status["tick_ms_p99"]) == pytest.approx((50, 99), rel=0.02)
    for _ in range(100):
        simulation.step(limit=1)
        meter.tick(1000, missed=2)
    assert meter.status().fields["skipped_share"] == pytest.approx(0.75, abs=0.02)
    simulation.step([Control("pause")])
    for _ in range(100):
        simulation.step()
        meter.tick(1000)
    summary = meter.summary().fields
    assert (summary["ticks"], summary["missed_ticks"]) == (300, 200)
    assert summary["demon_updates"] == pytest.approx(500, abs=5)
