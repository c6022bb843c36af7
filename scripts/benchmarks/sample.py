"""Whether a sample of the million demons learns: against the plain rule, and against true returns."""

import argparse
import json

import numpy as np

from robotd.offline.scoring import Scorer
from scripts.benchmarks.scaling import smaller_million
from scripts.experiments.support.robots import ticks
from tests.support.gq import OracleDemon

SAMPLE = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demons", type=int, default=1_000_000, help="a multiple of 10,000")
    parser.add_argument("--seconds", type=float, default=180, help="the second half is scored")
    given = parser.parse_args()
    simulation = smaller_million(given.demons)
    agent, scorer = simulation.core.agent, Scorer(skip_s=given.seconds / 2)
    slots = np.random.default_rng(0).choice(given.demons, SAMPLE, replace=False)
    oracles = [OracleDemon(agent.horde, slot) for slot in slots]
    for learned in ticks(simulation, given.seconds):
        scorer.add(agent)
        for oracle in oracles if learned else ():
            if not agent.horde.updated:
                oracle.cut()
            oracle.step(agent.choice.action, agent.choice.behavior is not None)
    expected = np.array([oracle.gq.w for oracle in oracles])
    errors = np.abs(agent.horde.read_weights(slots)[0][:, 0] - expected).max(axis=1)
    scores = scorer.finish().values()
    explained = [score.explained for score in scores]
    # Some targets hardly vary, so the error is also set against the return's own size.
    relative = [(score.mse / (score.variance + score.mean_return**2)) ** 0.5 for score in scores]
    figures = {
        "demons": given.demons,
        "worst_weight_error": float(f"{(errors / np.abs(expected).max(axis=1)).max():.2g}"),
        "scored_on_policy": len(explained),
        "explained_quartiles": np.quantile(explained, [0.25, 0.5, 0.75]).round(3).tolist(),
        "error_over_return_quartiles": np.quantile(relative, [0.25, 0.5, 0.75]).round(3).tolist(),
        "demon_resets": agent.health.resets,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
