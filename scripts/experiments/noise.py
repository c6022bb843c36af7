"""A radio that plays static traps a robot that is rewarded by raw error, and not a curious one.

The robot of config/curious.yaml keeps two of its targets: what is ahead, which can be learned, and what it
hears, which near the radio cannot. The random robot is the same one, with random numbers for its curiosity.
"""

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.pastimes import minutes, robot

TARGETS = [Target("curious_over_random", "<=", 1), Target("error_over_random", ">=", 2)]
_BASELINE_SEEDS = (2001, 2002, 2003)


def _shares(motive: str, seed: int, count: int) -> list[float]:
    """Of each minute, the share spent in the noise."""
    simulation = robot(motive, seed, demons={"after": {"z": ["ahead", "dirt"]}})
    return [seen["noise"] for seen in minutes(simulation, count)]


def prepare(short: bool) -> float:
    return float(np.mean([_shares("whim", seed, 1 if short else 30) for seed in _BASELINE_SEEDS]))


def measure(seed: int, short: bool, random: float) -> dict[str, float]:
    curious, error = _shares("progress", seed, 1 if short else 30), _shares("error", seed, 2 if short else 10)
    return {
        "curious_over_random": np.mean(curious) / max(random, 1e-3),
        "error_over_random": np.mean(error) / max(random, 1e-3),
        "curious": np.mean(curious),
        "curious_second_half": np.mean(curious[len(curious) // 2 :]),
        "error": np.mean(error),
        "random": random,
    }
