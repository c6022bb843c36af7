"""An actor-critic, rewarded for speed and punished for bumps, against uniformly random behavior."""

from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import metres_and_bumps, run, simulation_of

TARGETS = [Target("speed_ratio", ">=", 2), Target("bumps_per_metre_ratio", "<=", 0.25)]


def _drive(simulation: Simulation, seconds: float) -> tuple[float, float]:
    """The true speed in mm/s, and bumps per metre."""
    metres, bumps = metres_and_bumps(simulation, seconds)
    return 1000 * metres / seconds, bumps / metres if metres else float("inf")


def prepare(short: bool) -> dict[str, tuple[float, float]]:
    """Random behavior bumps too seldom to be judged in minutes, so all seeds share one long run of it."""
    held = {"driver": {"kind": "automaton", "rate": 0, "beta": None}}
    changes = {
        "random": {"behavior": {"policy": "uniform"}, "learners": None},
        "held_random": {"learners": held},
    }
    seconds = 120 if short else 1800
    return {
        name: _drive(simulation_of("actor", 0, demons=None, **more), seconds)
        for name, more in changes.items()
    }


def measure(seed: int, short: bool, baselines: dict[str, tuple[float, float]]) -> dict[str, float]:
    """The ratios are to the better of two: a random action at every decision, or held as the actor's are."""
    learning_s, test_s = (60, 60) if short else (1800, 300)
    speed, bumps = _drive(run(simulation_of("actor", seed, demons=None), learning_s), test_s)
    speeds, bump_rates = zip(*baselines.values(), strict=True)
    return {
        "speed_ratio": speed / max(speeds),
        "bumps_per_metre_ratio": bumps / min(bump_rates) if min(bump_rates) else float("nan"),
        "speed_mm_s": speed,
        "bumps_per_metre": bumps,
        **{f"{name}_speed_mm_s": figures[0] for name, figures in baselines.items()},
        **{f"{name}_bumps_per_metre": figures[1] for name, figures in baselines.items()},
    }
