import numpy as np
import pytest

from robotd.errors import InputError
from robotd.offline.replay.command import Replay, replay
from robotd.offline.simulate import Simulation
from robotd.robot.devices import Control
from tests.support.agents import Rig, blueprint_of
from tests.support.recordings import AGENT, Run

CONFIG = """
features: []
behavior: {policy: uniform}
excursions: {every_s: 2}
policies: {mostly: {left: 0.8, right: 0.2}}
demons:
  ticks: {pi: mostly, beta: 0.1, r: 1}
  usual: {beta: 0.1, z: wall}
"""


def test_an_excursion_follows_the_policy_with_its_exact_b_and_learns_nothing():
    rig, away = Rig(CONFIG), 0
    for _ in range(3000):
        before = rig.agent.horde.read_weights([0, 1])[0]
        rig.step(wall=1)
        if rig.agent.choice.behavior is not None:
            shares = {name: share for name, share in rig.behavior().items() if share}
            uniform = dict.fromkeys(rig.blueprint.actions, 0.2)
            assert shares == ({"left": 0.8, "right": 0.2} if rig.agent.frozen else uniform)
        if rig.agent.frozen:
            away += 1
            assert np.allclose(rig.agent.horde.read_weights([0, 1])[0], before, rtol=1e-5, atol=1e-7)
    told = rig.events("excursion")
    assert (len(told), away) == (12, 12 * 50)  # the return is known after 44 ticks; then the hold runs out
    assert {fields["actual"] for fields in told} == {10}
    assert [fields["predicted"] for fields in told] == [10] * 12
    report = rig.agent.scoreboard.report()["ticks"]
    assert (report["trials"], report["actual"]) == (12, 10)
    assert rig.events("policy_not_covered") == []


def test_a_greedy_demon_is_also_tried_against_a_random_policy():
    rig = Rig("""
        features: []
        behavior: {policy: uniform, decide_every: 1}
        excursions: {every_s: 1}
        demons: {seek: {pi: greedy, goal: duration(last_action == left) > 0.025, beta: 0.2}}
    """)
    for _ in range(15_000):
        rig.step()
    report = rig.agent.scoreboard.report()["seek"]
    assert (report["success"], report["random_success"] < 0.4) == (1, True)


def test_the_safety_layer_rules_an_excursion_and_a_pause_voids_it():
    text = "sim: {world: ledges}\nexcursions: {every_s: 1}\ndemons: {d: {pi: forward, beta: 0.0001, r: 1}}"
    simulation = Simulation(blueprint_of(text), seed=0)
    core, truth = simulation.core, simulation.emulator.truth
    simulation.run(28)
    assert core.agent.frozen
    assert (truth.metres > 0.5, truth.fallen) == (True, False)
    assert core.status()["safety"] != "clear" or any(event.fields.get("fault") for event in core.events)
    simulation.step([Control("pause")])
    simulation.run(0.5)
    assert truth.wheels == (0, 0)
    simulation.step([Control("resume")])
    simulation.run(0.5)
    assert (core.learning, core.agent.frozen) == (True, False)
    assert core.agent.scoreboard.report()["d"]["trials"] == 0


def test_a_recording_with_excursions_verifies_across_a_reload(tmp_path):
    text = f"""{AGENT}
excursions: {{every_s: 1}}
watch: [ahead, fastest]
demons:
  pool: {{beta: [0.1, 0.03], z: {{random: 40}}}}
  ahead: {{pi: forward, beta: 0.05, z: wheel_right}}
  fastest: {{pi: greedy, beta: 0.1, z: wheel_left}}
"""
    run = Run(tmp_path, text).run(3.7)
    assert run.core.agent.frozen
    run.reload(text + "  more: {beta: 0.1, z: wall}").run(5).close()
    assert [fields["policy"] for fields in run.logged("excursion")][:4] == ["own", "own", "random", "own"]
    assert replay(Replay(run.files, verify=True)).fields["verified"] == "exact"


def test_excursions_need_something_to_test():
    with pytest.raises(InputError, match="Name one under 'watch'"):
        blueprint_of("excursions: {}\ndemons: {d: {beta: 0.1, z: bump}}")
