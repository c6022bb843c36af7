"""A small MDP with options, their exact models, and the plan that dynamic programming makes from them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scripts.experiments.support.mdps import Floats, Mdp, random_mdp

N_STATES, SLIP = 8, 0.15
ACTIONS = {"down": -1, "stay": 0, "up": 1}


class Options(NamedTuple):
    """Each is [option, state]."""

    action: NDArray[np.intp]
    beta: Floats
    may_start: NDArray[np.bool_]


class Models(NamedTuple):
    reward: Floats  # [option, state]
    duration: Floats
    outcome: Floats  # [option, state, last state]


class Plan(NamedTuple):
    gain: float
    values: Floats  # with a mean of 0
    policy: NDArray[np.intp]


def ring_with_options(rng: np.random.Generator) -> tuple[Mdp, Options]:
    """A ring with random rewards and slips. Options keep to one action, but for a last, random one."""
    mdp = random_mdp(rng, N_STATES, len(ACTIONS))
    moves = np.stack([np.roll(np.eye(N_STATES), move, axis=1) for move in ACTIONS.values()], axis=1)
    action = np.vstack([np.indices((len(ACTIONS), N_STATES))[0], rng.integers(len(ACTIONS), size=N_STATES)])
    may_start = rng.random(action.shape) < 0.8
    may_start[0] = True
    options = Options(action, rng.uniform(0.2, 0.9, action.shape).round(2), may_start)
    return replace(mdp, transitions=(1 - SLIP) * moves + SLIP * mdp.transitions), options


def exact_models(mdp: Mdp, options: Options) -> Models:
    step = mdp.transitions[np.arange(mdp.n_states), options.action]
    beta = options.beta[:, None, :]
    visits = np.linalg.inv(np.eye(mdp.n_states) - step * (1 - beta))
    return Models(visits @ step @ mdp.r, visits.sum(axis=2), visits @ (step * beta))


def evaluate(models: Models, policy: NDArray[np.intp]) -> Plan:
    """Solves V = R - gain·T + P·V with the values' sum held at 0."""
    n = len(policy)
    reward, duration, outcome = (part[policy, np.arange(n)] for part in models)
    system = np.block([[np.eye(n) - outcome, duration[:, None]], [np.ones(n), 0]])
    *values, gain = np.linalg.solve(system, np.append(reward, 0))
    return Plan(gain, np.array(values), policy)


def exact_plan(models: Models, may_start: NDArray[np.bool_]) -> Plan:
    """By policy iteration."""
    plan = evaluate(models, may_start.argmax(axis=0))
    while True:
        worth = models.reward - plan.gain * models.duration + models.outcome @ plan.values
        worth[~may_start] = -np.inf
        if np.all(worth.max(axis=0) <= plan.values + 1e-10):
            return plan
        plan = evaluate(models, worth.argmax(axis=0))
