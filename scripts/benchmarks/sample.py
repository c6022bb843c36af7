"""Whether a sample of the million demons learns: against the plain rule, and against true returns."""

import argparse
import json
import re

import numpy as np

from robotd.offline.scoring import Scorer
from scripts.benchmarks.scaling import smaller_million
from scripts.experiments.support.robots import run, ticks
from tests.support.gq import OracleDemon

SAMPLE, RULE_S = 16, 60
SHORT_BETA = 0.03


def worst_weight_error(simulation):
    """Of a few demons of any kind, against the rule in float64, as a share of each one's largest weight."""
    agent = simulation.core.agent
    slots = np.random.default_rng(0).choice(agent.blueprint.n_demons, SAMPLE, replace=False)
    oracles = [OracleDemon(agent.horde, slot) for slot in slots]
    for learned in ticks(simulation, RULE_S):
        for oracle in oracles if learned else ():
            if not agent.horde.updated:
                oracle.cut()
            oracle.step(agent.choice.action, agent.choice.behavior is not None)
    expected = np.array([oracle.gq.w for oracle in oracles])
    errors = np.abs(agent.horde.read_weights(slots)[0][:, 0] - expected).max(axis=1)
    return float(f"{(errors / np.abs(expected).max(axis=1)).max():.2g}")


def medians(scores):
    # Some targets hardly vary, so the error is also set against the return's own size.
    relative = [(score.mse / (score.variance + score.mean_return**2)) ** 0.5 for score in scores]
    return {
        "demons": len(scores),
        "explained": round(float(np.median([score.explained for score in scores])), 3),
        "error_over_return": round(float(np.median(relative)), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demons", type=int, default=1_000_000, help="a multiple of 10,000, from 20,000")
    parser.add_argument("--seconds", type=float, default=600, help="the last fifth is scored")
    given = parser.parse_args()
    simulation, scorer = smaller_million(given.demons), Scorer()
    figures = {"demons": given.demons, "worst_weight_error": worst_weight_error(simulation)}
    run(simulation, 0.8 * given.seconds - RULE_S)
    for _ in ticks(simulation, 0.2 * given.seconds):
        scorer.add(simulation.core.agent)
    by_time_scale = {"short": [], "long": []}
    for name, score in scorer.finish().items():
        beta = float(re.search("beta=([^,]+)", name)[1])
        by_time_scale["short" if beta >= SHORT_BETA else "long"].append(score)
    figures |= {name: medians(scores) for name, scores in by_time_scale.items()}
    print(json.dumps({**figures, "demon_resets": simulation.core.agent.health.resets}))


if __name__ == "__main__":
    main()
