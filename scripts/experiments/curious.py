"""The curious robot learns in 30 minutes what a random one does in 60, and returns to what has changed.

All robots are examined on the same states, half of them from each of two random robots. One of those draws
its actions. The other is the curious robot itself with random numbers in place of its curiosity, which
leaves it all that its hand-coded policies are worth. After 30 minutes the rattle stops answering to a shake.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from robotd.config.loader import PACKAGED
from scripts.experiments.support.exam import Exam, set_exam
from scripts.experiments.support.figures import Target
from scripts.experiments.support.pastimes import minutes, robot

TARGETS = [
    Target("error_over_random_actions", "<=", 1),
    Target("error_over_whim", "<=", 1),
    Target("shaking_after_over_before", ">", 1),
]
_EXAM_SEED, _BASELINE_SEEDS = 2000, (2001, 2002, 2003)
_RANDOM = {"random_actions": "none", "whim": "whim"}


class Baselines(NamedTuple):
    exam: Exam
    curves: dict[str, np.ndarray]  # the mean error after each minute


def _lengths(short: bool) -> tuple[int, int]:
    """The minutes of learning, and those that are compared before and after the change."""
    return (1, 1) if short else (30, 5)


def prepare(short: bool) -> Baselines:
    halves = [set_exam(robot(motive, _EXAM_SEED), 10 if short else 400, 2) for motive in _RANDOM.values()]
    exam = Exam(*map(np.concatenate, zip(*halves, strict=True)))

    def curve(motive: str, seed: int) -> list[float]:
        simulation = robot(motive, seed)
        return [
            exam.errors(simulation.core.agent).mean() for _ in minutes(simulation, 2 * _lengths(short)[0])
        ]

    seeds = _BASELINE_SEEDS[: 1 if short else None]
    return Baselines(exam, {name: np.mean([curve(m, s) for s in seeds], 0) for name, m in _RANDOM.items()})


def measure(seed: int, short: bool, baselines: Baselines) -> dict[str, float]:
    learning, compared = _lengths(short)
    world = yaml.safe_load((PACKAGED / "worlds" / "noisy-playroom.yaml").read_text())
    world["changes"] = [{"at_s": 60 * learning, "rattle": {"hold_s": 0.6}}]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "world.yaml")).write_text(yaml.safe_dump(world))
        simulation = robot("progress", seed, sim={"world": str(path)})
        before, errors = [], []
        for seen in minutes(simulation, learning):
            before.append(seen)
            errors.append(baselines.exam.errors(simulation.core.agent).mean())
        after = list(minutes(simulation, compared))
    # One minute's error swings with where the robot happens to be.
    error = np.mean(errors[-3:])
    figures = {"error": error}
    for name, curve in baselines.curves.items():
        figures[f"error_over_{name}"] = error / curve[-3:].mean()
        figures[f"{name}_at_equal_time"], figures[f"{name}_at_twice"] = (
            curve[:end][-3:].mean() for end in (learning, 2 * learning)
        )
    for what in ("shaking", "surprises"):
        for when, span in (("before", before[-compared:]), ("after", after)):
            figures[f"{what}_{when}"] = sum(seen[what] for seen in span) / (
                compared if what == "shaking" else 1
            )
    figures["shaking_after_over_before"] = figures["shaking_after"] / max(figures["shaking_before"], 0.01)
    return figures
