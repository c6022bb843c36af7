"""A search unit learns which of eight stimuli to fire for, from a reinforcement five trials late."""

from collections import deque

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.tasks import Task

TARGETS = [Target("right_share", ">=", 0.9)]

CONFIG = """
features:
  - {tiles: {stimulus: [0, 7]}, tilings: 1, bins: 8}
learners:
  unit: {kind: search-unit, over: [rest, fire], reward: reward, delay_s: %s}
behavior: {policy: unit, decide_every: 1, explore: 0}
"""
DELAY_TRIALS = 5
# The chance of success for a wrong and a right answer. Some stimuli mostly fail and some mostly succeed.
SUCCESS = [(0.1, 0.9), (0.2, 0.8), (0.1, 0.5), (0.5, 0.9)] * 2


def _right_share(seed: int, trials: int, told_delay_trials: int) -> float:
    """In the last fifth of the trials."""
    rng = np.random.default_rng(seed)
    wanted = rng.permutation([0, 1] * 4)
    task = Task(CONFIG % (told_delay_trials / 100), ["stimulus", "reward"], ["rest", "fire"], seed)
    coming, right = deque([-1] * (DELAY_TRIALS + 1)), []
    for stimulus in rng.integers(8, size=trials):
        right.append(int(task.step(stimulus, coming.popleft()) == wanted[stimulus]))
        coming.append(1 if rng.random() < SUCCESS[stimulus][right[-1]] else -1)
    return float(np.mean(right[-trials // 5 :]))


def measure(seed: int, short: bool) -> dict[str, float]:
    trials = 3000 if short else 10_000
    return {
        "right_share": _right_share(seed, trials, DELAY_TRIALS),
        "right_share_ignoring_delay": _right_share(seed, trials, 0),
    }
