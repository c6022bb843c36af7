import numpy as np
import pytest

from tests.support.agents import Rig, blueprint_of

BASE = """
actions: {stop: [0, 0], forward: [200, 200], left: [-120, 120]}
signals: {near: ir_left + ir_right > 400}
features:
  - {tiles: {ir_left: [0, 1500], ir_right: [0, 900]}, bins: [4, 5]}
  - {tiles: {near: [0, 1]}, bins: 2}
policies: {turn: {left: 0.75, forward: 0.25}}
demons:
  plain: {pi: turn, beta: 0.1, z: bump}
  seeker: {pi: greedy, beta: 0.01, goal: near}
  follower: {pi: seeker, beta: 0.05, z: plain(left), interest: action == left}
  random: {pi: {random: 2}, z: {random: 2}}
  on_policy: {beta: 0.1, z: wall}
"""
RESHUFFLED = """
demons:
  on_policy: {beta: 0.1, z: wall}
  random: {z: {random: 2}, pi: {random: 2}}
  follower: {π: hunter, β: 5e-2, z: renamed( spin ), I: action == spin}
  hunter: {pi: greedy, beta: 0.01, goal: close}
  renamed: {pi: veer, beta: 0.1, z: bump}
policies: {veer: {forward: 0.25, spin: 0.75}}
features:
  - {tiles: {close: [0, 1]}, bins: 2}
  - {tiles: {ir_right: [0, 900], ir_left: [0, 1500]}, bins: [5, 4]}
signals: {close: (both > 400), both: ir_right + ir_left}
actions: {spin: [-120, 120], forward: [200, 200], stop: [0, 0]}
"""


def questions(text):
    blueprint = blueprint_of(text)
    return {blueprint.slot_name(slot): int(key) for slot, key in enumerate(blueprint.keys()[0])}


def test_renaming_and_reordering_keep_the_keys_and_the_meaning_of_each_weight():
    first, second = Rig(BASE), Rig(RESHUFFLED)
    for ir_left, ir_right, wall in np.random.default_rng(0).uniform(0, 600, (400, 3)):
        for rig in (first, second):
            rig.step(ir_left=ir_left, ir_right=ir_right, wall=wall, bump=wall > 300)
        assert first.agent.horde.active.tolist() == second.agent.horde.active.tolist()
    learned = [
        dict(zip(rig.blueprint.keys()[0].tolist(), rig.agent.horde.predictions.tolist(), strict=True))
        for rig in (first, second)
    ]
    assert len(learned[0]) == 8
    assert learned[0] == pytest.approx(learned[1], rel=1e-5)


RANDOM = {f"random[pi=random{option},z=random{target}]" for option in range(2) for target in range(2)}
ALL = {"plain", "seeker", "follower", "on_policy", *RANDOM}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("z: bump}", "z: bump, rate: 0.01, lambda: 0.5, ratio: raw, eta: 0.1}", set()),
        ("pi: {random: 2}", "pi: {random: 5}", set()),
        ("z: bump}", "z: cliff}", {"plain", "follower"}),
        ("left: 0.75, forward: 0.25", "left: 0.5, forward: 0.5", {"plain", "follower"}),
        ("beta: 0.01", "beta: 0.02", {"seeker", "follower"}),
        ("plain(left)", "plain", {"follower"}),
        ("z: {random: 2}", "z: {random: 2, seed: 1}", RANDOM),
        ("policies:", "behavior: {repeat: 0.5}\npolicies:", {"on_policy"}),
        ("policies:", "behavior: {decide_every: 5}\npolicies:", ALL),
        ("> 400", "> 401", {"seeker", "follower", *RANDOM}),
        ("[200, 200]", "[210, 210]", {"plain", "follower", *RANDOM}),
        ("bins: [4, 5]", "bins: [5, 4]", set()),
        ("stop:", "back: [-300, -300], stop:", {"follower", *RANDOM}),
    ],
)
def test_an_edit_changes_exactly_the_questions_that_depend_on_it(old, new, changed):
    assert old in BASE
    before, after = questions(BASE), questions(BASE.replace(old, new))
    assert {name for name in before if before[name] != after[name]} == changed


def test_keys_in_a_cycle_ignore_the_rest_of_the_file_and_see_an_edit():
    cycle = "demons:\n  a: {beta: 0.1, z: b + bump}\n  b: {beta: 0.2, z: a}\n"
    before = questions(cycle)
    assert before.items() <= questions(cycle + "  c: {beta: 0.3, z: c + a}\n").items()
    assert not set(before.values()) & set(questions(cycle.replace("bump", "wall")).values())
