"""On-policy, off-policy and greedy demons against dynamic programming, on random MDPs."""

import json
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.behavior.choice import Choice
from robotd.compiler.build import build_for_table
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.config.loader import parse_config
from robotd.core.agent import Agent
from robotd.jit import njit
from scripts.experiments.support.figures import Target
from scripts.experiments.support.mdps import Floats, Mdp, random_mdp, random_policy

TARGETS = [Target("worst_error", "<=", 0.02), Target("worst_error_repeating", "<=", 0.02)]

COLUMNS = ("state", "transient", "outcome", "ending", "weight")
ACTIONS = ("a", "b", "c")
POLICIES = {"on_policy": "behavior", "off_policy": "target", "best": "greedy"}
POSED = ("active", "policies", "beta", "lam", "interest", "r", "z")
SAMPLES = 500
LENGTHS = {"": 300_000, "_long": 3_000_000}
REPEATS = {"": 0.0, "_repeating": 0.95}


def _config(target: Floats) -> dict[str, Any]:
    """It has no `learning` section and no `lambda`."""
    shares = [dict(zip(ACTIONS, row, strict=True)) for row in target.tolist()]
    rules = [{"if": f"state == {state}", "do": do} for state, do in enumerate(shares[:-1])]
    question = {"r": "transient", "z": "outcome", "beta": "ending", "interest": "weight"}
    return {
        "features": [{"tiles": {"state": [-0.5, len(target) - 0.5]}, "tilings": 1, "bins": len(target)}],
        "policies": {"target": [*rules, {"do": shares[-1]}]},
        "demons": {name: {"pi": pi, **question} for name, pi in POLICIES.items()},
    }


def _predictions(agent: Agent, mdp: Mdp) -> Floats:
    """[demon, state, action]. It overwrites the horde's targets, which the next tick poses anew."""
    horde, slots = agent.horde, agent.blueprint.slot_of
    values = np.zeros((mdp.n_states, len(slots), mdp.n_actions))
    for state, out in enumerate(values):
        horde.r[:], horde.z[:] = mdp.r[state], mdp.z[state]
        horde.action_values(slots, out, np.array([state], np.int32))
    return values.transpose(1, 0, 2)


def _posed(agent: Agent, readings: Floats, rows: Floats) -> dict[str, Floats]:
    """By state, the horde's inputs as the agent poses them. The row of `pi: behavior` is left to fill."""
    posed: dict[str, list[Floats]] = {name: [] for name in POSED}
    for readings[:] in rows:
        agent.act(Choice(0, np.full(len(ACTIONS), 1 / len(ACTIONS))))
        agent.pose_questions()
        for name, by_state in posed.items():
            by_state.append(getattr(agent.horde, name).copy())
    return {name: np.array(by_state) for name, by_state in posed.items()}


@njit
def _walk(chances: Floats, transitions: Floats, luck: Floats) -> NDArray[np.int64]:
    """The states and actions, from cumulative chances. The first pair only gives a last action."""
    path = np.zeros((len(luck), 2), np.int64)
    for step in range(1, len(luck)):
        state, action = path[step - 1]
        path[step, 0] = state = np.searchsorted(transitions[state, action, :-1], luck[step, 0])
        path[step, 1] = np.searchsorted(chances[action, state, :-1], luck[step, 1])
    return path.T


def _errors(rng: np.random.Generator, mdp: Mdp, repeat: float, steps: int) -> Floats:
    """Each demon's largest error in any state and action, as a share of the range of its true values.

    The rows are for its mean over the second half, for the exact solution of the transitions that were seen,
    which shows what the data allow, and for its last values.
    """
    behavior, target = random_policy(rng, mdp, floor=0.1), random_policy(rng, mdp)
    weight = rng.uniform(0.2, 1, mdp.n_states)
    rows = np.column_stack([np.arange(mdp.n_states), mdp.r, mdp.z, mdp.beta, weight])
    blueprint = build_for_table(parse_config(json.dumps(_config(target)), "exact"), COLUMNS, ACTIONS)
    readings = np.zeros(len(COLUMNS))
    agent = Agent(blueprint, COLUMNS, readings, seed=0)
    posed, samples = _posed(agent, readings, rows), []
    chances = (1 - repeat) * behavior + repeat * np.eye(mdp.n_actions)[:, None, :]
    states, actions = _walk(chances.cumsum(axis=2), mdp.transitions.cumsum(axis=2), rng.random((steps, 2)))
    for span in np.array_split(np.arange(1, steps), 2 * SAMPLES):
        inputs = {name: by_state[states[span]] for name, by_state in posed.items()}
        inputs["behavior"] = inputs["policies"][:, BEHAVIOR_ROW] = chances[actions[span - 1], states[span]]
        agent.horde.step_many(actions[span], True, False, [], **inputs)
        if span[0] >= steps // 2:
            samples.append(_predictions(agent, mdp))
    seen = np.zeros(mdp.transitions.shape)
    np.add.at(seen, (states[:-1], actions[:-1], states[1:]), 1)
    truth, solved = (
        np.array([m.action_values(behavior, repeat), m.action_values(target), m.optimal_action_values()])
        for m in (mdp, replace(mdp, transitions=seen / seen.sum(axis=2, keepdims=True)))
    )
    errors = np.abs([np.mean(samples, axis=0) - truth, solved - truth, samples[-1] - truth])
    return errors.max(axis=(2, 3)) / np.ptp(truth, axis=(1, 2))


def measure(seed: int, short: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    mdp, figures = random_mdp(rng), {}
    for (length, steps), (manner, repeat) in product(
        list(LENGTHS.items())[: 1 if short else None], REPEATS.items()
    ):
        suffix = manner + length
        errors, solved, last = _errors(rng, mdp, repeat, steps // 5 if short else steps)
        figures |= {f"worst_error{suffix}": errors.max(), f"worst_solved{suffix}": solved.max()}
        figures[f"worst_last{suffix}"] = last.max()
        figures |= {f"{name}{suffix}": error for name, error in zip(POLICIES, errors, strict=True)}
    return figures
