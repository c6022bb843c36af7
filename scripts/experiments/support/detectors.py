"""Judges a prediction as a detector of something that only the emulator knows."""

import contextlib
from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.compiler.blueprint import Blueprint
from robotd.offline.evaluate.rollouts import Start, sample_starts
from robotd.offline.simulate import Simulation
from robotd.parts import Pilot
from robotd.scoring.trials import PREDICTED, Trial


def trial_of(blueprint: Blueprint, name: str) -> Trial:
    demon = blueprint.catalog.find(name)
    assert demon is not None
    return Trial(blueprint, [demon])


def always(blueprint: Blueprint, action: str) -> Pilot:
    shares = np.array(blueprint.actions) == action
    return lambda _horde, _values, behavior: np.copyto(behavior, shares)


def area_under_roc(scores: ArrayLike, truth: ArrayLike) -> float:
    """The chance that a true case scores above a false one, with ties counted as half."""
    scores, truth = np.asarray(scores), np.asarray(truth, np.bool_)
    true, false = scores[truth], np.sort(scores[~truth])
    if not len(true) or not len(false):
        return np.nan
    below = np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")
    return float(below.mean() / 2 / len(false))


def detections(
    simulation: Simulation, name: str, truth: Callable[[Start], ArrayLike], starts: int, gap_s: float = 0.5
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """A frozen demon's predictions, and the truth, in new states where its question has not already ended.

    `truth` may give several facts. Until the first has held ten times, up to 5 × `starts` states are tried.
    """
    trial, agent = trial_of(simulation.core.blueprint, name), simulation.core.agent
    scores, facts, true_cases = [], [], 0
    with contextlib.closing(sample_starts(simulation, gap_s)) as sampled:
        for tried, start in enumerate(islice(sampled, 5 * starts), 1):
            if any(trial.begin(agent.horde, agent.choice.action) for _ in start.follow(trial.steer, 0)):
                scores.append(trial.outcomes[0, PREDICTED])
                facts.append(truth(start))
                true_cases += np.ravel(facts[-1])[0]
            if tried >= starts and true_cases >= 10:
                break
    return np.array(scores), np.array(facts, np.bool_)
