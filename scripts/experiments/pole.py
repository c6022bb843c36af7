"""The robot's actor-critic balances a cart-pole for 10,000 steps, told only when it has failed."""

import math

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.tasks import Task

GOAL_STEPS = 10_000
TARGETS = [Target("balanced_steps", ">=", GOAL_STEPS)]

CONFIG = """
features:
  - tiles: {x: [-2.4, 2.4], v: [-1.5, 1.5], angle: [-0.21, 0.21], spin: [-1.5, 1.5]}
    tilings: 8
    bins: [3, 3, 5, 4]
learners:
  balance: {kind: actor-critic, reward: -failed, beta: 1 if failed else 0.01, rate: 0.5}
behavior: {policy: balance, decide_every: 1, explore: 0}
"""
MOST_FAILURES = 500

# The cart and pole of Barto, Sutton and Anderson (1983), without friction.
GRAVITY_M_S2, CART_KG, POLE_KG, HALF_POLE_M, FORCE_N, STEP_S = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
TRACK_M, FALLEN_RAD = 2.4, math.radians(12)


def _push(x: float, v: float, angle: float, spin: float, force_n: float) -> tuple[float, float, float, float]:
    sin, cos, mass_kg = math.sin(angle), math.cos(angle), CART_KG + POLE_KG
    driven = (force_n + POLE_KG * HALF_POLE_M * spin**2 * sin) / mass_kg
    tipping = (GRAVITY_M_S2 * sin - cos * driven) / (HALF_POLE_M * (4 / 3 - POLE_KG * cos**2 / mass_kg))
    moving = driven - POLE_KG * HALF_POLE_M * tipping * cos / mass_kg
    return x + STEP_S * v, v + STEP_S * moving, angle + STEP_S * spin, spin + STEP_S * tipping


def measure(seed: int, short: bool) -> dict[str, float]:
    rng, goal = np.random.default_rng(seed), 2000 if short else GOAL_STEPS
    task = Task(CONFIG, ["x", "v", "angle", "spin", "failed"], ["left", "right"], seed)
    lasted: list[int] = []
    while len(lasted) <= MOST_FAILURES and goal not in lasted:
        state, steps = tuple(rng.uniform(-0.05, 0.05, 4).tolist()), 0
        while steps < goal and abs(state[0]) <= TRACK_M and abs(state[2]) <= FALLEN_RAD:
            pushes_right = task.step(*state, bool(lasted) and not steps)
            state, steps = _push(*state, FORCE_N if pushes_right else -FORCE_N), steps + 1
        lasted.append(steps)
    return {"balanced_steps": max(lasted), "failures_before": len(lasted) - 1, "first_steps": lasted[0]}
