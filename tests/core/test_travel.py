import pytest

from robotd.core.meter import Meter
from robotd.offline.simulate import Simulation
from robotd.robot.devices import Control
from robotd.status_text import status_headline, summary_headline
from tests.support.agents import blueprint_of


def faults_told(simulation):
    events = simulation.core.events
    return [(e.name, e.fields["fault"]) for e in events if e.fields.get("fault") in ("pressing", "pinned")]


def test_shares_and_distance_are_those_of_the_emulator():
    simulation = Simulation(blueprint_of("behavior: {policy: forward}"), seed=0)
    meter, truth, bumped = Meter(simulation.core), simulation.emulator.truth, 0
    for tick in range(4000):
        simulation.step([Control("pause")] if tick == 3000 else ())
        meter.tick(1000)
        bumped += truth.bumped
    status, summary = meter.status().fields, meter.summary().fields
    assert bumped > 2000
    for fields in (status, summary):
        assert fields["bumped_share"] == pytest.approx(bumped / 4000, abs=0.01)
        assert fields["vetoed_share"] == pytest.approx((bumped - 1000) / 4000, abs=0.01)
        assert fields["paused_share"] == pytest.approx(0.25, abs=0.01)
        assert fields["distance_m"] == pytest.approx(truth.metres, rel=0.05)
    assert "paused 25% of the time" in status_headline(status)
    assert f"It drove {summary['distance_m']:.1f} m; bumped " in summary_headline(summary)


def test_pressing_is_told_once_and_ends_when_the_robot_is_free():
    simulation = Simulation(blueprint_of("behavior: {policy: forward}"), seed=0)
    simulation.run(35)
    assert faults_told(simulation) == [("fault_began", "pressing")]
    assert "pressing" in simulation.core.status()["faults"]
    x_mm, y_mm, heading_deg = simulation.emulator.truth.pose
    simulation.emulator.place(x_mm, y_mm, heading_deg + 180)
    simulation.run(5.5)
    assert faults_told(simulation)[1:] == [("fault_ended", "pressing")]
    assert not simulation.core.status()["faults"]


def test_a_robot_that_may_not_move_is_pinned_until_it_is_paused():
    simulation = Simulation(blueprint_of("behavior: {policy: back}"), seed=0)
    simulation.run(25)
    assert "pinned" in simulation.core.status()["faults"]
    simulation.step([Control("pause")])
    simulation.run(1)
    assert faults_told(simulation) == [("fault_began", "pinned"), ("fault_ended", "pinned")]


@pytest.mark.parametrize("policy", ["stop", "left", "wander"])
def test_a_robot_that_does_as_asked_is_not_stuck(policy):
    simulation = Simulation(blueprint_of(f"behavior: {{policy: {policy}}}"), seed=0)
    simulation.run(30)
    assert faults_told(simulation) == []
