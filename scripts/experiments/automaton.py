"""A reward-inaction automaton settles on the best of five noisy actions."""

from collections.abc import Callable

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.tasks import Task

TARGETS = [Target("best_share", ">=", 0.9), Target("best_share_graded", ">=", 0.9)]

CONFIG = """
learners:
  pick: {kind: automaton, reward: reward, penalty: %s}
behavior: {policy: pick, decide_every: 1, explore: 0}
"""
MEANS = [0.2, 0.35, 0.5, 0.65, 0.8]


def _best_share(seed: int, trials: int, penalty: float, noisy: Callable[[float], float]) -> float:
    """In the last fifth of the trials."""
    means = np.random.default_rng(seed).permutation(MEANS)
    task = Task(CONFIG % penalty, ["reward"], list("abcde"), seed)
    reward, taken = 0.0, []
    for _ in range(trials):
        taken.append(task.step(reward))
        reward = noisy(means[taken[-1]])
    return float(np.mean(np.equal(taken[-trials // 5 :], means.argmax())))


def measure(seed: int, short: bool) -> dict[str, float]:
    rng, trials = np.random.default_rng([seed, 1]), 5000 if short else 10_000
    return {
        "best_share": _best_share(seed, trials, 0, lambda mean: rng.random() < mean),
        # Real-valued, in units of its own, with noise of twice the gap between the two best.
        "best_share_graded": _best_share(seed, trials, 0, lambda mean: 1000 * rng.normal(mean, 0.3) - 5000),
        # Reward-penalty never settles: it matches the odds, at 1 / (1 - d) each, which is 0.40 for the best.
        "best_share_with_penalty": _best_share(seed, trials, 0.02, lambda mean: rng.random() < mean),
    }
