import numpy as np

from tests.support.agents import Rig

POLICIES, BETAS = ("forward", "left", "back"), (0.1, 0.03)
CONFIG = f"""
actions: {{forward: [200, 200], left: [-120, 120], back: [-100, -100]}}
features: [{{tiles: {{ticks_to_decision: [-0.5, 9.5]}}, tilings: 1, bins: 10}}]
learning: {{rate: 0.1}}
demons:
  going: {{pi: [{", ".join(POLICIES)}], beta: {list(BETAS)}, z: last_action == forward}}
"""


def true_value(policy, beta, action, ticks_to_decision):
    """The question ends either while the action is still held, or later, under the policy."""
    outlasts_the_hold = (1 - beta) ** (ticks_to_decision or 10)
    return (1 - outlasts_the_hold) * (action == "forward") + outlasts_the_hold * (policy == "forward")


def test_at_twice_the_budgets_load_off_policy_demons_still_reach_their_true_values():
    rig, steps, updates = Rig(CONFIG), 60_000, 0
    horde = rig.agent.horde
    for _ in range(steps):
        rig.step(limit=horde.full_limit // 2)
        updates += horde.updated
    assert 0.4 < updates / (6 * steps) <= 0.5

    questions = [(policy, beta) for policy in POLICIES for beta in BETAS]
    slots = np.array([rig.slot(f"going[pi={policy},beta={beta}]") for policy, beta in questions], np.int32)
    learned = np.zeros((len(slots), 3))
    for phase in range(10):
        horde.active[0] = phase
        horde.action_values(slots, learned)
        truth = [
            [true_value(*asked, action, phase) for action in rig.blueprint.actions] for asked in questions
        ]
        np.testing.assert_allclose(learned, truth, atol=0.03)
