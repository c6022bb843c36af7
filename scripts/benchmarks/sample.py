"""Whether a sample of the million demons learns: against the rule in float64, and against true returns.

The whole horde runs for a minute. A twin with only some of its on-policy demons must then hold the same
weights, and goes on alone, since long predictions take longer to learn than the million take to run.
"""

import argparse
import re

import numpy as np

from robotd.scoring.scorers import Scorer
from robotd.scoring.tap import demons_named
from scripts.benchmarks.scaling import fewer_banks, smaller_million
from scripts.experiments.support.figures import conclude
from scripts.experiments.support.robots import run, simulation_of, ticks
from tests.support.gq import OracleDemon

SAMPLE, TWIN_TARGETS, SCORED = 16, 16, 320
RULE_S = 60
ROUNDING = 1e-3  # the most that float32 may add up to in that time, as a share of the largest weight
SCORED_MINUTES = ((5, 10), (25, 30))
LONGEST_TIME_SCALES_S = (0.3, 1.0, 2.0)


def worst_share(weights, expected):
    """The worst difference, as a share of each demon's largest weight."""
    largest = np.maximum(np.abs(expected).max(axis=1), 1e-30)  # A target that never moved teaches nothing.
    return float(f"{(np.abs(weights - expected).max(axis=1) / largest).max():.2g}")


def error_against_rule(simulation):
    """Runs for RULE_S, with a few demons of any kind also learned by the rule in float64."""
    agent = simulation.core.agent
    slots = np.random.default_rng(0).choice(agent.blueprint.n_demons, SAMPLE, replace=False)
    oracles = [OracleDemon(agent.horde, slot) for slot in slots]
    for learned in ticks(simulation, RULE_S):
        for oracle in oracles if learned else ():
            if not agent.follows_on:
                oracle.cut()
            oracle.step(agent.choice.action, agent.choice.behavior is not None)
    expected = np.array([oracle.w for oracle in oracles])
    agent.horde.catch_up()
    return worst_share(agent.horde.read_weights(slots)[0][:, 0], expected)


def weights_of(simulation, names):
    blueprint = simulation.core.blueprint
    slots = blueprint.slot_of[[demons_named(blueprint, name).start for name in names]]
    simulation.core.agent.horde.catch_up()
    return simulation.core.agent.horde.read_weights(slots)[0][:, 0]


def explained_by_time_scale(simulation, seconds):
    """The median share of a true return's variance that its demon explains."""
    scorer, shares = Scorer(most=SCORED), {longest_s: [] for longest_s in LONGEST_TIME_SCALES_S}
    for _ in ticks(simulation, seconds):
        scorer.add(simulation.core.agent)
    for name, score in scorer.finish().items():
        time_scale_s = round(simulation.period_ns / 1e9 / float(re.search("beta=([^,]+)", name)[1]), 3)
        shares[min(longest_s for longest_s in shares if time_scale_s <= longest_s)].append(score.explained)
    return {f"up_to_{s:g}_s": round(float(np.median(found)), 2) for s, found in shares.items() if found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demons", type=int, default=1_000_000, help="a multiple of 10,000, from 20,000")
    n_demons = parser.parse_args().demons
    whole = smaller_million(n_demons)
    on_policy = fewer_banks(n_demons)["ahead"] | {"pi": ["behavior"], "z": {"random": TWIN_TARGETS}}
    twin = run(simulation_of("million", 0, demons={"ahead": on_policy}, watch=None), RULE_S)
    names = [twin.core.blueprint.catalog.name(demon) for demon in range(twin.core.blueprint.n_demons)]
    figures = {"demons": n_demons, "error_against_rule": error_against_rule(whole)}
    figures["twin_difference"] = worst_share(weights_of(twin, names), weights_of(whole, names))
    elapsed_s = RULE_S
    for first, last in SCORED_MINUTES:
        run(twin, 60 * first - elapsed_s)
        figures[f"explained_minutes_{first}_to_{last}"] = explained_by_time_scale(twin, 60 * (last - first))
        elapsed_s = 60 * last
    resets = sum(simulation.core.agent.health.resets for simulation in (whole, twin))
    met = figures["error_against_rule"] <= ROUNDING and figures["twin_difference"] == resets == 0
    conclude({**figures, "demon_resets": resets, "met": met})


if __name__ == "__main__":
    main()
