"""The rattle demon: its policy against the behavior, and its value against what can really be done."""

import contextlib

from robotd.offline.evaluate.rollouts import Start, sample_starts
from robotd.offline.simulate import Simulation
from robotd.parts import Pilot
from scripts.experiments.support.detectors import always, area_under_roc, detections, trial_of
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [Target("auc", ">=", 0.9), Target("times_as_often", ">=", 5)]

# Too short for both swings, so it can be done only where the first has been made. Then one turn does it.
WITHIN_S = 0.6
SPELLS, SPELL_S = 6, 10.0


def _rattles(start: Start, pilot: Pilot, seconds: float) -> int:
    *_, branch = start.follow(pilot, seconds)
    return branch.emulator.truth.rattles - start.simulation.emulator.truth.rattles


def _can_sound_it(start: Start) -> bool:
    blueprint = start.simulation.core.blueprint
    return any(_rattles(start, always(blueprint, turn), WITHIN_S) for turn in ("left", "right"))


def judge(simulation: Simulation, starts: int, behavior_per_minute: float) -> dict[str, float]:
    scores, possible = detections(simulation, "sound_rattle", _can_sound_it, starts)
    learned = trial_of(simulation.core.blueprint, "sound_rattle").steer
    with contextlib.closing(sample_starts(simulation)) as sampled:
        rattles = sum(_rattles(next(sampled), learned, SPELL_S) for _ in range(SPELLS))
    per_minute = 60 * rattles / (SPELLS * SPELL_S)
    return {
        "auc": area_under_roc(scores, possible),
        "times_as_often": per_minute / behavior_per_minute,
        "per_minute": per_minute,
        "behavior_per_minute": behavior_per_minute,
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    minutes = 5 if short else 30
    simulation = run(simulation_of("rattle", seed), 60 * minutes)
    return judge(simulation, 50 if short else 300, simulation.emulator.truth.rattles / minutes)
