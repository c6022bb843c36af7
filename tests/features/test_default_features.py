import pytest

from robotd.features.groups import DEFAULT_FEATURES, default_features
from robotd.offline.evaluate.rollouts import evaluate, resume_if_paused
from robotd.offline.simulate import Simulation
from tests.support.agents import blueprint_of

BUMP_AHEAD = """
behavior: {repeat: 0.8}
demons:
  bump_ahead: {pi: forward, beta: 1 if bump else 0.01, z: bump}
"""


def test_with_no_features_declared_a_demon_sees_a_bump_coming():
    simulation = Simulation(blueprint_of(BUMP_AHEAD), 3)
    for _ in range(60_000):
        simulation.step(resume_if_paused(simulation))
    verdict = evaluate(simulation, [0], starts=100, against_random=False)["bump_ahead"]
    assert verdict.figures()["explained"] > 0.4


@pytest.mark.parametrize(("model", "groups"), [("create1", 3), ("create2", len(DEFAULT_FEATURES))])
def test_a_base_gets_the_groups_that_it_has_the_sensors_for(model, groups):
    hardware = blueprint_of(f"{BUMP_AHEAD}robot: {{model: {model}}}").hardware
    assert len(default_features(hardware.signals)) == groups
