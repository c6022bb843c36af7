"""On-policy, off-policy and greedy demons against dynamic programming, on random MDPs."""

import json
from typing import Any

import numpy as np

from robotd.behavior.choice import Choice, draw_action
from robotd.compiler.build import build_for_table
from robotd.config.loader import parse_config
from robotd.core.agent import Agent
from scripts.experiments.support.figures import Target
from scripts.experiments.support.mdps import Floats, Mdp, random_mdp, random_policy

TARGETS = [Target("worst_error", "<=", 0.05), Target("worst_error_repeating", "<=", 0.05)]

COLUMNS = ("state", "transient", "outcome", "ending", "decay", "weight")
ACTIONS = ("a", "b", "c")
POLICIES = {"on_policy": "behavior", "off_policy": "target", "best": "greedy"}
SAMPLE_EVERY = 50


def _config(target: Floats) -> dict[str, Any]:
    """It has no `learning` section."""
    shares = [dict(zip(ACTIONS, row, strict=True)) for row in target.tolist()]
    rules = [{"if": f"state == {state}", "do": do} for state, do in enumerate(shares[:-1])]
    question = {"r": "transient", "z": "outcome", "beta": "ending", "lambda": "decay", "interest": "weight"}
    return {
        "features": [{"tiles": {"state": [-0.5, len(target) - 0.5]}, "tilings": 1, "bins": len(target)}],
        "policies": {"target": [*rules, {"do": shares[-1]}]},
        "demons": {name: {"pi": pi, **question} for name, pi in POLICIES.items()},
    }


def _predictions(agent: Agent) -> Floats:
    """[demon, state, action]"""
    shape = agent.blueprint.shape
    w = agent.horde.read_weights(agent.blueprint.slot_of)[0][:, 0]
    blocks = w.reshape(len(w), -1, shape.n_features).transpose(0, 2, 1)
    return blocks[:, :, : shape.n_actions] + shape.shared * blocks[:, :, shape.n_actions :].sum(
        2, keepdims=True
    )


def _errors(rng: np.random.Generator, mdp: Mdp, repeat: float, steps: int) -> Floats:
    """Each demon's largest error in any state and action, as a share of the range of its true values."""
    behavior, target = random_policy(rng, mdp, floor=0.1), random_policy(rng, mdp)
    decay, weight = rng.uniform(0, 1, mdp.n_states), rng.uniform(0.2, 1, mdp.n_states)
    rows = np.column_stack([np.arange(mdp.n_states), mdp.r, mdp.z, mdp.beta, decay, weight])
    blueprint = build_for_table(parse_config(json.dumps(_config(target)), "exact"), COLUMNS, ACTIONS)
    readings = np.zeros(len(COLUMNS))
    agent = Agent(blueprint, COLUMNS, readings, seed=0)
    chances = (1 - repeat) * behavior + repeat * np.eye(mdp.n_actions)[:, None, :]
    state = action = 0
    samples = []
    for step, (to_act, to_move) in enumerate(rng.random((steps, 2)).tolist()):
        readings[:] = rows[state]
        b = chances[action, state]
        action = agent.act(Choice(draw_action(b, to_act, 0), b))
        agent.learn()
        if step >= steps // 2 and step % SAMPLE_EVERY == 0:
            samples.append(_predictions(agent))
        state = mdp.next_state(state, action, to_move)
    truth = np.array(
        [mdp.action_values(behavior, repeat), mdp.action_values(target), mdp.optimal_action_values()]
    )
    return np.abs(np.mean(samples, axis=0) - truth).max(axis=(1, 2)) / np.ptp(truth, axis=(1, 2))


def measure(seed: int, short: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    mdp, figures = random_mdp(rng), {}
    for suffix, repeat in (("", 0.0), ("_repeating", 0.95)):
        errors = _errors(rng, mdp, repeat, 60_000 if short else 300_000)
        figures[f"worst_error{suffix}"] = errors.max()
        figures |= {f"{name}{suffix}": error for name, error in zip(POLICIES, errors, strict=True)}
    return figures
