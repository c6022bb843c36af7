"""A greedy demon for which waiting is free never chooses an action that can stand still."""

import numpy as np
import pytest

from robotd.compiler.advice import advise, exclusion_notes
from robotd.offline.simulate import Simulation
from robotd.scoring.returns import BETA
from robotd.scoring.tap import Tap
from robotd.scoring.trials import Trial
from tests.support.agents import blueprint_of

FREE = "pi: greedy, z: bump, beta: bump + 0.01 * (wheel_left != 0)"


def left_out(blueprint):
    bits = blueprint.banks.excluded[blueprint.bank_of(0)]
    return {name for action, name in enumerate(blueprint.actions) if bits >> action & 1}


@pytest.mark.parametrize(
    ("demon", "expected", "warned"),
    [
        (FREE, {"back", "stop"}, False),
        ("pi: greedy, z: bump, beta: 0.01 * (last_action != stop)", {"back", "stop"}, False),
        (f"{FREE}, rate: 0.01", set(), True),
        (f"{FREE}, r: -1", set(), False),
        (f"{FREE} + (duration(wheel_left == 0) > 2)", set(), False),
        (FREE.replace("greedy", "behavior"), set(), False),
        ("pi: greedy, z: bump, beta: bump", set(), True),
        ("pi: greedy, goal: bump, beta: 0.005", set(), False),
    ],
)
def test_which_demons_leave_actions_out(demon, expected, warned):
    blueprint = blueprint_of(f"demons: {{d: {{{demon}}}}}")
    assert left_out(blueprint) == expected
    assert ["wait for ever" in advice.message for advice in advise(blueprint)] == [True] * warned
    assert ["back or stop" in note for note in exclusion_notes(blueprint)] == [True] * bool(expected)


def test_some_action_always_remains():
    assert not left_out(blueprint_of(f"actions: {{a: [0, 0], b: [-50, -50]}}\ndemons: {{d: {{{FREE}}}}}"))


def test_weights_that_a_fixed_step_saved_answer_the_same_question():
    fixed, adapting = (blueprint_of(f"demons: {{d: {{{FREE}{step}}}}}") for step in (", rate: 0.01", ""))
    assert fixed.keys()[0] == adapting.keys()[0]


def test_whatever_follows_or_judges_the_policy_leaves_them_out_too():
    """Its only moving action is worth less than waiting, since moving costs."""
    blueprint = blueprint_of("""
actions: {stop: [0, 0], spin: [-100, 100]}
behavior: {policy: d, explore: 0.5}
demons: {d: {pi: greedy, z: -1, beta: 0.1 * (wheel_left != 0), baseline: zero, bounds: false}}
""")
    simulation = Simulation(blueprint, 1)
    simulation.run(3)
    agent, (spin, stop) = simulation.core.agent, map(blueprint.actions.index, ("spin", "stop"))
    tap, trial = Tap(agent, [0], 1), Trial(blueprint, [0])
    values, shares, taken = np.zeros((1, 2)), np.zeros(2), set()
    for _ in range(300):
        simulation.act()
        agent.horde.action_values(tap.slots, values)
        trial.steer(agent.horde, agent.machine.values, shares)
        simulation.core.learn()
        tap.note(agent, 0)
        if agent.choice.behavior is not None and values[0, stop] > values[0, spin]:
            taken.add(agent.choice.action)
            assert shares[spin] == 1
            assert agent.choice.behavior[spin] == 0.75
            assert np.isnan(tap.tracks[0, BETA, 0]) == (agent.choice.action == stop)
    assert taken == {spin, stop}
