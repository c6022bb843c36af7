"""The stuck detector, against whether the wheels really stall when driven forward."""

import numpy as np

from robotd.offline.evaluate.rollouts import Start
from scripts.experiments.support.detectors import always, area_under_roc, detections
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [Target("auc", ">=", 0.9), Target("auc_while_not_straining", ">=", 0.9)]

WITHIN_S = 0.1
FACING_THE_RUG, IN_THE_OPEN = (2140, 550, 0), (1500, 1500, 0)


def _facts(start: Start) -> tuple[bool, bool]:
    """Whether it is stuck, and whether it is straining already, which any ammeter could tell."""
    forward = always(start.simulation.core.blueprint, "forward")
    stuck = any(branch.emulator.truth.stalled for branch in start.follow(forward, WITHIN_S))
    return stuck, start.simulation.emulator.truth.stalled


def _figures(scores: np.ndarray, facts: np.ndarray) -> dict[str, float]:
    stuck, straining = facts.T
    return {
        "auc": area_under_roc(scores, stuck),
        "auc_while_not_straining": area_under_roc(scores[~straining], stuck[~straining]),
        "true_cases": stuck.sum(),
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    simulation = simulation_of("stuck", seed)
    if not short:
        return _figures(*detections(run(simulation, 1200), "stuck", _facts, 1000))
    # There is no time to wait until it finds the rug, nor until it gets off again.
    for _ in range(5):
        simulation.emulator.place(*FACING_THE_RUG)
        run(simulation, 20)
    cases = []
    for pose in (FACING_THE_RUG, IN_THE_OPEN):
        simulation.emulator.place(*pose)
        cases.append(detections(run(simulation, 2), "stuck", _facts, 20))
    return _figures(*map(np.concatenate, zip(*cases, strict=True)))
