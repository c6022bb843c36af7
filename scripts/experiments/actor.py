"""An actor-critic, rewarded for speed and punished for bumps, against uniformly random behavior."""

from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [Target("speed_ratio", ">=", 2), Target("bumps_per_metre_ratio", "<=", 0.25)]


def _drive(simulation: Simulation, seconds: float) -> tuple[float, float]:
    """The true speed in mm/s, and bumps per metre."""
    truth = simulation.emulator.truth
    metres, bumps = truth.metres, truth.bumps
    run(simulation, seconds)
    return 1000 * (truth.metres - metres) / seconds, (truth.bumps - bumps) / (truth.metres - metres)


def measure(seed: int, short: bool) -> dict[str, float]:
    learning_s, test_s = (180, 120) if short else (1800, 600)
    speed, bumps = _drive(run(simulation_of("actor", seed), learning_s), test_s)
    # It first gets a minute to drift from the open floor where it starts.
    random = run(simulation_of("actor", seed, behavior=None, learners=None, demons=None), 60)
    random_speed, random_bumps = _drive(random, test_s)
    return {
        "speed_ratio": speed / random_speed,
        "bumps_per_metre_ratio": bumps / random_bumps if random_bumps else float("inf"),
        "speed_mm_s": speed,
        "bumps_per_metre": bumps,
        "random_speed_mm_s": random_speed,
        "random_bumps_per_metre": random_bumps,
    }
