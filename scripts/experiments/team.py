"""A team of search units learns XOR from one broadcast signal, which no single unit can."""

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.tasks import Task

TARGETS = [Target("right_share", ">=", 0.95), Target("worst_pattern_share", ">=", 0.9)]

# The inputs are tiled apart, so XOR is not linear in the features.
CONFIG = """
features:
  - {tiles: {a: [0, 1]}, tilings: 1, bins: 2}
  - {tiles: {b: [0, 1]}, tilings: 1, bins: 2}
learners:
  net: {kind: %s, over: [same, differ], reward: reward}
behavior: {policy: net, decide_every: 1, explore: 0}
"""


def _right_shares(seed: int, trials: int, kind: str) -> list[float]:
    """For each input pattern, in the last fifth of the trials."""
    task = Task(CONFIG % kind, ["a", "b", "reward"], ["same", "differ"], seed)
    patterns, right = np.random.default_rng(seed).integers(4, size=trials), [False]
    for pattern in patterns.tolist():
        a, b = divmod(pattern, 2)
        right.append(task.step(a, b, right[-1]) == a ^ b)
    late = trials // 5
    return [np.mean(right[-late:], where=patterns[-late:] == pattern) for pattern in range(4)]


def measure(seed: int, short: bool) -> dict[str, float]:
    trials = 6000 if short else 15_000
    team, alone = (_right_shares(seed, trials, kind) for kind in ("team", "search-unit"))
    return {
        "right_share": np.mean(team),
        "worst_pattern_share": min(team),
        "right_share_alone": np.mean(alone),
    }
