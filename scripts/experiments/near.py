"""The near-something policy, learned from random behavior, against the best constant action."""

import contextlib

import numpy as np

from robotd.offline.evaluate.rollouts import Start, sample_starts
from robotd.offline.simulate import Simulation
from robotd.parts import Pilot
from scripts.experiments.support.detectors import always, trial_of
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [
    Target("success", ">=", 0.9),
    Target("success_to_one_side", ">=", 0.9),
    Target("failures_over_best_constant", "<=", 0.5),
]

WITHIN_S = 5.0
# Counts. In the open a sensor reads up to 15; the detector needs 400.
SEEN, NEAR = 25, 400
LEFT, AHEAD, RIGHT = (
    ("ir_left", "ir_front_left"),
    ("ir_center_left", "ir_center_right"),
    ("ir_front_right", "ir_right"),
)
ROOM_MM = (4000, 3000)


def _starts(simulation: Simulation, rng: np.random.Generator, count: int) -> list[tuple[Start, bool]]:
    """Poses from all over the room with something in range but not yet near, and whether only to one side."""
    robot, emulator = simulation.core.robot, simulation.emulator
    starts: list[tuple[Start, bool]] = []
    while len(starts) < count:
        x_mm, y_mm = rng.uniform(0, ROOM_MM)
        if not emulator.has_room(x_mm, y_mm):
            continue
        emulator.place(x_mm, y_mm, rng.uniform(-180, 180))
        with contextlib.closing(sample_starts(simulation, gap_s=0.1)) as sampled:
            start = next(sampled)
        readings = dict(zip(robot.signal_names, robot.readings, strict=True))
        left, ahead, right = (max(readings[name] for name in names) for names in (LEFT, AHEAD, RIGHT))
        if SEEN <= max(left, ahead, right) <= NEAR:
            starts.append((start, max(ahead, min(left, right)) < SEEN))
    return starts


def _succeeds(start: Start, pilot: Pilot) -> bool:
    agent = start.simulation.core.agent
    near = agent.blueprint.signals["near"]
    return any(agent.machine.values[near] for _ in start.follow(pilot, WITHIN_S))


def _fewest_failures(starts: list[Start], pilots: list[Pilot]) -> int:
    fewest = len(starts)
    for pilot in pilots:
        failures = 0
        for start in starts:
            failures += not _succeeds(start, pilot)
            if failures == fewest:  # It cannot be the best.
                break
        fewest = failures
    return fewest


def judge(simulation: Simulation, seed: int, count: int) -> dict[str, float]:
    blueprint = simulation.core.blueprint
    starts, to_one_side = zip(*_starts(simulation, np.random.default_rng(seed), count), strict=True)
    learned = trial_of(blueprint, "near_something").steer
    successes = np.array([_succeeds(start, learned) for start in starts])
    actions = sorted(blueprint.actions, key=lambda action: action != "forward")
    fewest = _fewest_failures(list(starts), [always(blueprint, action) for action in actions])
    return {
        "success": successes.mean(),
        "success_to_one_side": successes[list(to_one_side)].mean(),
        "failures_over_best_constant": np.sum(~successes) / fewest if fewest else np.inf,
        "best_constant_success": 1 - fewest / count,
        "share_to_one_side": np.mean(to_one_side),
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    return judge(run(simulation_of("near", seed), 600 if short else 3600), seed, 20 if short else 200)
