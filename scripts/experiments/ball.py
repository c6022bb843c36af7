"""The ball detector, against where the ball really is.

Most states have nothing ahead, and any IR reading tells those from a ball. So it is also judged on the
states alone that have something ahead.
"""

from robotd.offline.evaluate.rollouts import Start
from robotd.offline.simulate import Simulation
from scripts.experiments.support.detectors import area_under_roc, detections
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of

TARGETS = [Target("auc", ">=", 0.9), Target("auc_against_walls", ">=", 0.9)]

# There is a ball ahead if it is this near, rim to rim, and within this angle of the heading.
GAP_MM, BEARING_DEG = 150, 45
SEEN = 40  # IR counts of a wall at that distance


def _facts(start: Start) -> tuple[bool, bool]:
    """Whether there is a ball ahead, and whether there is anything ahead."""
    truth, robot = start.simulation.emulator.truth, start.simulation.core.robot
    assert truth.ball_gap_mm is not None and truth.ball_bearing_deg is not None
    readings = zip(robot.signal_names, robot.readings, strict=True)
    seen = any(value > SEEN for name, value in readings if name.startswith(("ir_center", "ir_front")))
    return truth.ball_gap_mm < GAP_MM and abs(truth.ball_bearing_deg) < BEARING_DEG, seen


def judge(simulation: Simulation, starts: int) -> dict[str, float]:
    scores, facts = detections(simulation, "ball_ahead", _facts, starts)
    ball, anything = facts.T
    return {
        "auc": area_under_roc(scores, ball),
        "auc_against_walls": area_under_roc(scores[ball | anything], ball[ball | anything]),
        "true_cases": ball.sum(),
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    return judge(run(simulation_of("ball", seed), 200 if short else 1800), 200 if short else 1200)
