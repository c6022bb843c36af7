"""On a small MDP, planning with option models learned off-policy reaches what dynamic programming gives."""

import json

import numpy as np

from robotd.behavior.learner import VALUE
from scripts.experiments.support import option_mdps
from scripts.experiments.support.figures import Target
from scripts.experiments.support.option_mdps import ACTIONS, N_STATES, Options
from scripts.experiments.support.tasks import Task

SEEDS = range(3001, 3011)
TARGETS = [Target("value_error", "<=", 0.05), Target("policy_agreement", ">=", 1)]


def _config(options: Options) -> str:
    """The behavior is uniformly random. The planner only watches."""
    tiles = [{"tiles": {"state": [0, N_STATES - 1]}, "tilings": 1, "bins": N_STATES}]
    names, policies, declared = list(ACTIONS), {}, {}
    for number, (action, beta, may_start) in enumerate(zip(*options, strict=True)):
        rules = [{"if": f"state == {state}", "do": names[a]} for state, a in enumerate(action)]
        policies[f"way{number}"] = [*rules[:-1], {"do": rules[-1]["do"]}]
        declared[f"option{number}"] = {
            "pi": f"way{number}",
            "beta": " + ".join(f"{chance} * (state == {state})" for state, chance in enumerate(beta)),
            "initiation": " or ".join(["0", *(f"state == {state}" for state in np.flatnonzero(may_start))]),
        }
    sections = {
        "features": tiles,
        "policies": policies,
        "options": declared,
        "models": {"ring": {"options": [*declared], "state": tiles, "reward": "reward"}},
        "learners": {"plan": {"kind": "planner", "model": "ring", "backups": 4, "optimism": 0}},
        "behavior": {"policy": "uniform", "decide_every": 1},
    }
    return json.dumps(sections)


def measure(seed: int, short: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    mdp, options = option_mdps.ring_with_options(rng)
    steps = 15_000 if short else 200_000
    task, state = Task(_config(options), ["state", "reward"], list(ACTIONS), seed), 0
    for chance in rng.random(steps).tolist():
        state = mdp.next_state(state, task.step(state, mdp.r[state]), chance)

    learners, values, policy = task.agent.learners, np.zeros(N_STATES), np.zeros(N_STATES, np.intp)
    for state in range(N_STATES):
        task.agent.interrupt()
        task.step(state, mdp.r[state])
        chances = learners.status()["plan"]["chances"]
        values[state], policy[state] = learners.by_name["plan"].reports[VALUE], np.argmax([*chances.values()])
    models = option_mdps.exact_models(mdp, options)
    exact = option_mdps.exact_plan(models, options.may_start)
    at_random = mdp.average_reward(np.full((N_STATES, len(ACTIONS)), 1 / len(ACTIONS)))
    return {
        # The largest error, over the range of the exact values. Both are relative to their mean.
        "value_error": np.abs(values - values.mean() - exact.values).max() / np.ptp(exact.values),
        "policy_agreement": np.mean(policy == exact.policy),
        "share_of_best_gain": (option_mdps.evaluate(models, policy).gain - at_random)
        / (exact.gain - at_random),
    }
