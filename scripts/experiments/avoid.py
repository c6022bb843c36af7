"""A rule that reacts to a learned bump prediction, against the same behavior without it."""

from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import metres_and_bumps, run, simulation_of

TARGETS = [Target("fewer_bumps_per_metre", ">=", 0.8), Target("distance_ratio", ">=", 0.5)]


def measure(seed: int, short: bool) -> dict[str, float]:
    """Ten minutes of learning, then ten that are counted. The plain behavior has nothing to learn."""
    seconds = 240 if short else 600
    metres, bumps = metres_and_bumps(run(simulation_of("avoid", seed), seconds), seconds)
    plain = simulation_of("avoid", seed, behavior={"policy": "roam"})
    plain_metres, plain_bumps = metres_and_bumps(plain, seconds)
    return {
        "fewer_bumps_per_metre": 1 - (bumps / metres) / (plain_bumps / plain_metres),
        "distance_ratio": metres / plain_metres,
        "bumps": bumps,
        "plain_bumps": plain_bumps,
    }
