"""The robot's own scores of 200 demons, from 30 minutes of wandering, against rollouts of their policies."""

import json

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.offline.evaluate.rollouts import evaluate
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import score_of
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run

TARGETS = [
    Target("rank_correlation", ">=", 0.8),
    Target("flattered", "<=", 0, every_seed=True),
    # Without this, calling most demons untested would meet the other two.
    Target("tested_share", ">=", 0.6),
]
# A demon is flattered if rollouts say that it explains less than POOR, and the robot more than GOOD.
POOR, GOOD = 0.2, 0.6

IR = ["ir_left", "ir_front_left", "ir_center_left", "ir_center_right", "ir_front_right", "ir_right"]
ASKED = [*IR, "ir_max", "speed", "turn", "bump", "accel_norm", "clear_s"]
ALL_ASKED = [*ASKED, "wheel_left", "wheel_right", "ir_left - ir_right", "ir_max > 100"]
# The default actions, features and behavior. The slow demons' fixed step leaves them far from their answers.
CONFIG = {
    "robot": {"model": "create2", "imu": {"model": "bno08x-rvc"}},
    "sim": {"world": "room"},
    "signals": {
        "ir_max": f"max({', '.join(IR)})",
        "speed": "(wheel_left + wheel_right) / 2",
        "turn": "wheel_right - wheel_left",
        "clear_s": "min(since(bump), 5)",
    },
    "demons": {
        "on_policy": {"beta": [0.1, 0.03, 0.01], "z": ALL_ASKED},
        "on_policy_slow": {"beta": 0.03, "z": ALL_ASKED, "rate": 0.00001},
        "fixed": {"pi": ["forward", "left", "right"], "beta": [0.1, 0.03], "z": ALL_ASKED},
        "fixed_slow": {"pi": "forward", "beta": 0.03, "z": ALL_ASKED, "rate": 0.00001},
        "greedy_for": {"pi": "greedy", "beta": [0.1, 0.04], "z": ASKED},
    },
}


def _rank_correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first.argsort().argsort(), second.argsort().argsort())[0, 1])


def measure(seed: int, short: bool) -> dict[str, float]:
    blueprint = build_for_robot(parse_config(json.dumps(CONFIG), "scores.yaml"))
    simulation = run(Simulation(blueprint, seed), 120 if short else 1800)
    own = simulation.core.agent.scoreboard.figures(blueprint.slot_of)[0].astype(float)
    rollouts = evaluate(
        simulation, range(blueprint.n_demons), starts=20 if short else 200, against_random=False
    )
    true = np.array([score_of(outcomes.own).explained for outcomes in rollouts.values()])
    both = np.isfinite(own) & np.isfinite(true)
    figures = {
        "rank_correlation": _rank_correlation(own[both], true[both]),
        "flattered": np.sum((true < POOR) & (own > GOOD)),
        "tested_share": np.isfinite(own).mean(),
        "poor": np.sum(true < POOR),
        "median_gap": np.median(abs(own - true)[both]),
    }
    for kind in ("on_policy", "fixed", "greedy"):
        of_kind = np.array([name.startswith(kind) for name in rollouts])
        figures[f"{kind}_tested_share"] = np.isfinite(own[of_kind]).mean()
        figures[f"{kind}_rank_correlation"] = _rank_correlation(own[both & of_kind], true[both & of_kind])
    return figures
