"""Does the curious robot learn as much of a flat in 30 minutes as any control does in 60?

All have its features and demons, and take the same exam. The controls are random actions, the default
behavior, and the curious robot fed random numbers. A tour that knows the way shows what can be gained.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robotd.offline.simulate import Simulation
from robotd.scoring.trials import Trial
from robotd.sim.emulator import build_emulator
from scripts.experiments.support.figures import Target
from scripts.experiments.support.flat import THINGS, Exam, Tour, set_exam
from scripts.experiments.support.robots import simulation_of, ticks

SEEDS = range(7001, 7011)
CONTROLS = ("random_actions", "default", "random_reward")
TARGETS = [
    *(Target(f"over_{control}_at_twice", "<=", 1) for control in CONTROLS),
    *(Target(f"over_{control}", "<", 1, least_share=0.8) for control in CONTROLS),
    *(Target(f"tour_over_{control}_at_four_times", "<=", 1) for control in CONTROLS),
    Target("curious_most_rattles", ">=", 20),
    Target("curious_bumped", "<", 0.15),
]
_EXAM_SEED, _EXAM_STATES = 2000, 120
_BEHAVIORS = {"random_actions": {"policy": "uniform", "repeat": 0.8}, "default": None, "tour": None}
_INCURIOUS = {
    **dict.fromkeys(("learners", "policies")),
    "signals": dict.fromkeys(("keen", "keener")),
    "demons": {"skills": None},
    "curiosity": {"measure": False},
}
_STRETCH_TICKS, _SKILL_TRIAL_S = 1000, 20


class Life(NamedTuple):
    """By minute, but for `felt`."""

    errors: np.ndarray  # [minute, thing]
    rattles: np.ndarray
    bumped: np.ndarray
    in_noise: np.ndarray
    felt: list[float]  # its curiosity on each tick

    def errors_after(self, minutes: int) -> np.ndarray:
        """One minute's swing with where the robot happens to be, so these are the means of three."""
        return self.errors[:minutes][-3:].mean(axis=0)


def robot(kind: str, seed: int) -> Simulation:
    """Every seed gets the body on which the exam was set, since sensors' gains differ between bodies."""
    changes = _INCURIOUS | {"behavior": _BEHAVIORS[kind]} if kind in _BEHAVIORS else {}
    simulation = simulation_of("curious", seed, **changes)
    blueprint = simulation.core.blueprint
    simulation.emulator = build_emulator(blueprint.config, blueprint.hardware.profile, _EXAM_SEED)
    simulation.emulator.reseed(seed)
    if kind == "tour":
        simulation.core.agent.pilot = Tour(simulation)
    return simulation


def _stretches(felt: list[float], seed: int) -> Iterator[float]:
    """Random numbers that are as large and as lasting as true curiosity: random stretches of it."""
    draws = random.Random(seed)
    while True:
        first = draws.randrange(len(felt) - _STRETCH_TICKS)
        yield from felt[first : first + _STRETCH_TICKS]


def live(simulation: Simulation, minutes: int, exam: Exam) -> Life:
    agent, truth, rows, felt = simulation.core.agent, simulation.emulator.truth, [], []
    for _ in range(minutes):
        rattles, seen = truth.rattles, []
        for _ in ticks(simulation, 60):
            seen.append((truth.bumped, truth.in_noise))
            felt.append(agent.curiosity.value)
        rows.append((list(exam.errors(agent).values()), truth.rattles - rattles, *np.mean(seen, axis=0)))
    return Life(*map(np.array, zip(*rows, strict=True)), felt)


def _best_skill_rattles(simulation: Simulation) -> float:
    """A minute, under the one of its options that sounds the rattle most. Nothing is learned meanwhile."""
    agent, truth, counts = simulation.core.agent, simulation.emulator.truth, []
    skills = agent.blueprint.catalog.families["skills"]
    for demon in range(skills.first, skills.first + skills.size):
        before, agent.pilot = truth.rattles, Trial(agent.blueprint, [demon]).steer
        list(ticks(simulation, _SKILL_TRIAL_S, frozen=True))
        counts.append(truth.rattles - before)
    return 60 * max(counts) / _SKILL_TRIAL_S


def prepare(short: bool) -> Exam:
    return set_exam(robot("default", _EXAM_SEED), 10 if short else _EXAM_STATES)


def measure(seed: int, short: bool, exam: Exam) -> dict[str, float]:
    quarter = 1 if short else 15
    lives = {"tour": live(robot("tour", seed), quarter, exam)}
    simulation = robot("curious", seed)
    lives["curious"] = live(simulation, 2 * quarter, exam)
    figures = {"skills_replaced": np.count_nonzero(simulation.core.agent.weeding.questions.targets)}
    figures["best_skill_rattles"] = _best_skill_rattles(simulation)
    for control in CONTROLS:
        simulation = robot(control, seed)
        if control == "random_reward":
            numbers = _stretches(lives["curious"].felt, seed)
            simulation.core.agent.curiosity.meter.step = lambda *_, numbers=numbers: next(numbers)
        lives[control] = live(simulation, 4 * quarter, exam)

    for name, life in lives.items():
        for minutes in (m for m in (quarter, 2 * quarter, 4 * quarter) if m <= len(life.errors)):
            figures[f"{name}_{minutes}"] = life.errors_after(minutes).mean()
        last = life.errors_after(len(life.errors))
        figures |= {f"{name}_{thing}": error for thing, error in zip(THINGS, last, strict=True)}
        figures[f"{name}_most_rattles"] = life.rattles[: 2 * quarter].max()
        figures[f"{name}_rattles"] = life.rattles[: 2 * quarter].sum()
        figures |= {f"{name}_bumped": life.bumped.mean(), f"{name}_in_noise": life.in_noise.mean()}
    curious, tour = figures[f"curious_{2 * quarter}"], figures[f"tour_{quarter}"]
    for control in CONTROLS:
        figures[f"over_{control}"] = curious / figures[f"{control}_{2 * quarter}"]
        figures[f"over_{control}_at_twice"] = curious / figures[f"{control}_{4 * quarter}"]
        figures[f"tour_over_{control}_at_four_times"] = tour / figures[f"{control}_{4 * quarter}"]
    return figures
