"""Does a radio that plays static trap a robot that is rewarded by raw error, and not a curious one?

The robot of config/curious.yaml keeps two of its targets: what is ahead, which can be learned, and what it
hears, which near the radio cannot. One automaton drives it, and is free to stay by the radio for ever; the
config's own rule would tire of it under any reward. The random robot draws the same pastimes evenly.
"""

import numpy as np

from scripts.experiments.support.figures import Target
from scripts.experiments.support.pastimes import minutes, robot

TARGETS = [Target("curious_over_random", "<=", 1), Target("error_over_random", ">=", 2)]
_BASELINE_SEEDS = (2001, 2002, 2003)
_DEMONS = {"after": {"beta": 0.1, "z": ["ahead", "dirt"]}}
_DRIVER = {"kind": "automaton", "over": ["bounce", "follow_wall", "listen"], "reward": "curiosity"}
_STEPS = {"hold_s": 5, "rate": 0.2, "penalty": 0.002}


def _shares(motive: str, seed: int, short: bool) -> list[float]:
    """Of each minute, the share spent in the noise."""
    learners = {"driver": {**_DRIVER, **_STEPS, "explore": 1 if motive == "random_reward" else 0.05}}
    simulation = robot(motive, seed, demons=_DEMONS, learners=learners, behavior={"policy": "driver"})
    return [seen["noise"] for seen in minutes(simulation, 2 if short else 20)]


def prepare(short: bool) -> float:
    return float(
        np.mean([_shares("random_reward", seed, short) for seed in _BASELINE_SEEDS[: 1 if short else None]])
    )


def measure(seed: int, short: bool, random: float) -> dict[str, float]:
    figures = {"random": random}
    for name, motive in (("curious", "progress"), ("error", "error")):
        shares = _shares(motive, seed, short)
        figures |= {name: np.mean(shares), f"{name}_second_half": np.mean(shares[len(shares) // 2 :])}
        figures[f"{name}_over_random"] = figures[name] / max(random, 1e-3)
    return figures
