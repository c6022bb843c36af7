"""Does the curious robot learn in 30 minutes what a random one does in 60, and return to what changed?

All robots are examined on the same states, half of them from each of two random robots. One of those draws
its actions. The other is the curious robot itself with random numbers in place of its curiosity, which
leaves it all that its hand-coded policies are worth.

The config's demons are still learning after an hour, so the second robot has two simpler ones.
Once it has learned the playroom's rattle and lost interest, the rattle stops answering to its shake.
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
    Target("error_over_random_reward", "<=", 1),
    Target("shaking_after_over_before", ">", 1),
]
_EXAM_SEED, _BASELINE_SEEDS = 2000, (2001, 2002, 2003)
_RANDOM = {"random_actions": "none", "random_reward": "random_reward"}
_QUICK_LEARNER = {
    "features": [
        {"tiles": {"sqrt(ahead)": [0, 40], "speed": [-100, 200], "bump": [0, 1]}, "bins": [8, 3, 2]},
        {
            "tiles": {"turn": [-120, 120], "average(turn, 0.4)": [-120, 120], "held": [0, 0.6]},
            "bins": [3, 3, 3],
        },
    ],
    "demons": {"after": {"pi": "shake", "z": "dirt"}, "walls": {"pi": "forward", "beta": 0.03, "z": "ahead"}},
}


class Baselines(NamedTuple):
    exam: Exam
    curves: dict[str, np.ndarray]  # the mean error after each minute


def _learning_minutes(short: bool) -> int:
    return 2 if short else 30


def prepare(short: bool) -> Baselines:
    halves = [set_exam(robot(motive, _EXAM_SEED), 10 if short else 400, 2) for motive in _RANDOM.values()]
    exam = Exam(*map(np.concatenate, zip(*halves, strict=True)))

    def curve(motive: str, seed: int) -> list[float]:
        simulation = robot(motive, seed)
        return [
            exam.errors(simulation.core.agent).mean()
            for _ in minutes(simulation, 1 if short else 2 * _learning_minutes(short))
        ]

    seeds = _BASELINE_SEEDS[: 1 if short else None]
    return Baselines(exam, {name: np.mean([curve(m, s) for s in seeds], 0) for name, m in _RANDOM.items()})


def learning(seed: int, short: bool, baselines: Baselines) -> dict[str, float]:
    simulation, count = robot("progress", seed), _learning_minutes(short)
    untaught = baselines.exam.errors(simulation.core.agent)
    # One minute's error swings with where the robot happens to be, so every figure is the mean of three.
    errors = [
        baselines.exam.errors(simulation.core.agent)
        for minute, _ in enumerate(minutes(simulation, count))
        if minute >= count - 3
    ]
    figures = {"error": np.mean(errors), "error_untaught": untaught.mean()}
    figures["median_demon_over_untaught"] = np.median(errors[-1] / untaught)
    for name, curve in baselines.curves.items():
        figures[f"{name}_at_equal_time"], figures[f"{name}_at_twice"] = (
            curve[:count][-3:].mean(),
            curve[-3:].mean(),
        )
        figures[f"error_over_{name}"] = figures["error"] / figures[f"{name}_at_twice"]
    return figures


def returning(seed: int, short: bool) -> dict[str, float]:
    practice, learned, compared = (0, 1, 1) if short else (4, 36, 6)
    # It is made to shake at first, so that the rattle is truly learned. From then on it does as it likes.
    schooled = {
        "signals": {"age": "duration(true)"},
        "policies": {"schooled": [{"if": f"age < {60 * practice}", "do": "shake"}, {"do": "curious"}]},
        "behavior": {"policy": "schooled"},
    }
    world = yaml.safe_load((PACKAGED / "worlds" / "playroom.yaml").read_text())
    world["changes"] = [{"at_s": 60 * learned, "rattle": {"hold_s": 0.6}}]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "world.yaml")).write_text(yaml.safe_dump(world))
        simulation = robot("progress", seed, sim={"world": str(path)}, **_QUICK_LEARNER, **schooled)
        seen = list(minutes(simulation, learned + compared))
    figures = {}
    for when, span in (("before", seen[:learned][-compared:]), ("after", seen[learned:])):
        shaking, felt = (np.mean([minute[key] for minute in span]) for key in ("shaking", "felt_shaking"))
        figures |= {f"shaking_{when}": shaking, f"curiosity_{when}": felt / max(shaking, 1e-9)}
    for what in ("shaking", "curiosity"):
        figures[f"{what}_after_over_before"] = figures[f"{what}_after"] / max(figures[f"{what}_before"], 1e-3)
    return figures


def measure(seed: int, short: bool, baselines: Baselines) -> dict[str, float]:
    return learning(seed, short, baselines) | returning(seed, short)
