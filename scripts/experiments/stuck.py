"""The stuck detector, against whether the wheels really stall when driven forward."""

from robotd.offline.evaluate.rollouts import Start
from robotd.offline.simulate import Simulation
from scripts.experiments.support.detectors import always, area_under_roc, detections
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [Target("auc", ">=", 0.9), Target("auc_while_not_straining", ">=", 0.9)]

WITHIN_S = 0.1


def _facts(start: Start) -> tuple[bool, bool]:
    """Whether it is stuck, and whether it is straining already, which any ammeter could tell."""
    forward = always(start.simulation.core.blueprint, "forward")
    stuck = any(branch.emulator.truth.stalled for branch in start.follow(forward, WITHIN_S))
    return stuck, start.simulation.emulator.truth.stalled


def judge(simulation: Simulation, starts: int) -> dict[str, float]:
    scores, facts = detections(simulation, "stuck", _facts, starts)
    stuck, straining = facts.T
    return {
        "auc": area_under_roc(scores, stuck),
        "auc_while_not_straining": area_under_roc(scores[~straining], stuck[~straining]),
        "true_cases": stuck.sum(),
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    simulation = simulation_of("stuck", seed)
    if not short:
        return judge(run(simulation, 1200), 1000)
    for _ in range(5):  # There is no time to wait until it finds the rug.
        run(simulation, 20).emulator.place(2140, 550, 0)
    return judge(simulation, 60)
