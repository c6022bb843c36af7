import pytest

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


@pytest.mark.parametrize(("model", "groups"), [("create1", 5), ("create2", 15)])
def test_a_base_gets_the_groups_that_it_has_the_sensors_for(model, groups):
    assert len(blueprint_of(f"{BUMP_AHEAD}robot: {{model: {model}}}").features.spans) == groups


def test_the_default_groups_add_to_the_basic_ones_and_change_no_generated_target():
    demons = "demons: {many: {beta: 0.1, z: {random: 20}}}\n"
    default, named, basic = (
        blueprint_of(demons + features) for features in ("", "features: [default]", "features: [basic]")
    )
    assert default.features.spans == named.features.spans
    assert {span.key for span in basic.features.spans} < {span.key for span in default.features.spans}
    assert (basic.features.n_features, basic.features.n_active) == (234, 32)
    assert default.identity.target.tolist() == basic.identity.target.tolist()
