"""Compares what agents know, whatever their features and actions."""

import random

import numpy as np

from robotd.behavior.choice import Choice


def action_values(agent, states=12):
    """By demon and action name, for a fixed run of made-up readings. Nothing is learned."""
    blueprint, found = agent.blueprint, {}
    names = sorted(blueprint.readings)
    readings = np.zeros(len(names))
    agent.listen(names, readings)
    agent.restart()
    slots = np.arange(blueprint.n_demons, dtype=np.int32)
    out = np.zeros((len(slots), len(blueprint.actions)))
    for state in range(states):
        for place, name in enumerate(names):
            draw = random.Random(f"{name}{state}").random()
            readings[place] = (
                400 * draw - 200 if "wheel" in name else draw < 0.2 if "bump" in name else 400 * draw**3
            )
        agent.act(Choice(blueprint.actions.index("forward")))
        agent.pose_questions()
        agent.horde.action_values(slots, out)
        for slot, values in enumerate(out.tolist()):
            for action, value in zip(blueprint.actions, values, strict=True):
                found.setdefault(f"{blueprint.slot_name(slot)}({action})", []).append(value)
    return found


def assert_same(found, expected):
    """`found` may know of more actions."""
    assert np.abs([*expected.values()]).max() > 1
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=2e-3, err_msg=name)
