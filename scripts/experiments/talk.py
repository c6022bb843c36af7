"""The talk's demons as a new user would type them, with every default, after 30 robot-minutes.

Weights are then frozen. An approach is 2 s of driving forward, which ends in a bump that the emulator counts.
An anticipator rises if its mean over the last 0.2 s but 0.05 is above its mean over the first 0.5 s. The near
policy and a uniformly random one are tried from the same states, and succeed as in `robotd evaluate`.
"""

from pathlib import Path

import numpy as np

from robotd.compiler.build import build_for_robot
from robotd.config.loader import load_config
from robotd.offline.evaluate.rollouts import evaluate
from robotd.offline.simulate import Simulation
from robotd.scoring.returns import true_returns
from robotd.scoring.tap import demons_named
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import ticks

CONFIG = Path(__file__).parent / "support" / "talk-as-written.yaml"
BETAS = (0.1, 0.02)
TARGETS = [
    Target("bumped_share", "<", 0.1),
    *(Target(f"rises_{beta}", ">=", 0.8) for beta in BETAS),
    Target("success_over_random", ">=", 3),
]

APPROACH_TICKS = 200
EARLY, LATE = slice(0, 50), slice(-20, -5)  # The margin keeps the jolt itself out of the features.


def _rises(simulation: Simulation, seconds: float) -> dict[str, float]:
    """The share of approaches with a rise, and the mean rise over that of the true return."""
    agent, truth = simulation.core.agent, simulation.emulator.truth
    blueprint = agent.blueprint
    slots = blueprint.slot_of[demons_named(blueprint, "jolt")[: len(BETAS)]]
    forward, jolt = blueprint.actions.index("forward"), blueprint.readings["accel_norm"]
    values = np.zeros((len(slots), len(blueprint.actions)))
    predictions, jolts, ends = [], [], []
    bumps, clear_ticks = truth.bumps, 0
    for tick, ran in enumerate(ticks(simulation, seconds, frozen=True)):
        if truth.bumps > bumps and clear_ticks >= APPROACH_TICKS:
            ends.append(tick)
        bumps = truth.bumps
        clear_ticks = clear_ticks + 1 if ran and agent.choice.action == forward and not truth.bumped else 0
        agent.horde.action_values(slots, values)
        predictions.append(values[:, agent.choice.action].copy())
        jolts.append(agent.machine.values[jolt])

    def rises(series: np.ndarray) -> np.ndarray:
        approaches = np.array([series[end - APPROACH_TICKS : end] for end in ends])
        return approaches[:, LATE].mean(axis=1) - approaches[:, EARLY].mean(axis=1)

    figures = {"approaches": float(len(ends))}
    for beta, predicted in zip(BETAS, np.transpose(predictions), strict=True):
        actual = true_returns(np.zeros(len(jolts)), np.array(jolts), np.full(len(jolts), beta))
        figures[f"rises_{beta}"] = np.mean(rises(predicted) > 0)
        figures[f"rise_over_true_{beta}"] = rises(predicted).mean() / np.nanmean(rises(actual))
    return figures


def judge(simulation: Simulation, short: bool) -> dict[str, float]:
    truth = simulation.emulator.truth
    bumped = np.mean([truth.bumped for _ in ticks(simulation, 300 if short else 1800)])
    figures = {"bumped_share": float(bumped), **_rises(simulation, 150 if short else 600)}
    near = demons_named(simulation.core.blueprint, "near")
    (outcomes,) = evaluate(simulation, near, starts=4 if short else 100).values()
    tried = outcomes.figures()
    success, at_random = tried.get("success", 0), tried.get("random_success", 0)
    return figures | {
        "success_over_random": success / at_random if at_random else np.inf if success else np.nan,
        "success": success,
        "random_success": at_random,
        "return": tried["actual"],
        "random_return": tried["random_actual"],
        "unfinished": tried.get("unfinished", 0),
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    return judge(Simulation(build_for_robot(load_config(CONFIG)), seed), short)
