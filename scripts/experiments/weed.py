"""A weeded pool of off-policy and greedy demons, against the same pool unweeded, judged by rollouts.

One robot carries the pool of config/weed.yaml and a twin that keeps the first questions. After 40 minutes,
each demon's policy is followed from the same new states. A demon is *useful* if all of these hold:

- It explains 30% of what a straight line on the present reading, fitted in hindsight, leaves of its returns.
- If it is greedy, its returns exceed a random policy's by two standard errors.
- No other useful demon of its option, or no other greedy one, explains 95% of its predictions.
"""

import contextlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from robotd.arrays import Floats
from robotd.horde.banks import GREEDY
from robotd.offline.evaluate.rollouts import sample_starts
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import ACTUAL, OPEN, PREDICTED, Trial
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import configured, run, simulation_of

SEEDS = range(6001, 6011)
TARGETS = [Target("useful_ratio", ">=", 2), Target("unweeded_touched", "<=", 0, every_seed=True)]
HOURS, STARTS = 2 / 3, 80
USEFUL_ABOVE, ALIKE_ABOVE, FEWEST_TRIALS = 0.3, 0.95, 20
FAMILIES = {"pool": 4.0, "skills": 1.5}  # and the seconds after which their rollouts are cut


class Rollouts(NamedTuple):
    """One demon's, by start."""

    policy: int
    reading: Floats
    predicted: Floats
    actual: Floats
    at_random: Floats  # NaN unless it is greedy


def robot(seed: int, **changes: Any) -> Simulation:
    demons = configured("weed").value.model_dump(by_alias=True, exclude_unset=True)["demons"]
    for number, name in enumerate(FAMILIES):
        for key in ("pi", "z"):
            if isinstance(demons[name][key], dict):
                demons[name][key]["seed"] = 2 * seed + number
        demons[f"unweeded_{name}"] = demons[name] | {"weed": False}
    return simulation_of("weed", seed, demons=demons, curiosity={"measure": False}, **changes)


def roll_out(simulation: Simulation, starts: int) -> dict[str, list[Rollouts]]:
    blueprint, horde = simulation.core.blueprint, simulation.core.agent.horde
    everyone = range(blueprint.n_demons)
    policies = blueprint.sources.policy[[blueprint.bank_of(demon) for demon in everyone]]
    targets = [blueprint.target_of(demon) for demon in everyone]
    greedy = np.flatnonzero(policies == GREEDY).tolist()
    families, trials = {}, [(greedy, Trial(blueprint, greedy, random=True), FAMILIES["skills"])]
    for name, family in blueprint.catalog.families.items():
        if longest_s := FAMILIES.get(name.removeprefix("unweeded_")):
            members = families[name] = range(family.first, family.first + family.size)
            groups: dict[int, list[int]] = {}
            for demon in members:
                groups.setdefault(~demon if demon in greedy else policies[demon], []).append(demon)
            trials += [(group, Trial(blueprint, group), longest_s) for group in groups.values()]
    reading, predicted, actual, at_random = table = np.full((4, blueprint.n_demons, starts), np.nan)
    with contextlib.closing(sample_starts(simulation)) as sampled:
        for k, start in enumerate(islice(sampled, starts)):
            for _ in start.follow(None, 0):
                reading[:, k] = horde.z[targets]
            for group, trial, longest_s in trials:
                outcomes = start.outcomes(trial, longest_s)
                with np.errstate(all="ignore"):
                    returns = outcomes[:, ACTUAL] / (1 - outcomes[:, OPEN])
                if trial.random:
                    at_random[group, k] = returns
                else:
                    predicted[group, k], actual[group, k] = outcomes[:, PREDICTED], returns
    return {
        name: [Rollouts(policies[demon], *table[:, demon]) for demon in members]
        for name, members in families.items()
    }


def beyond_the_reading(demon: Rollouts) -> float:
    known = np.isfinite(demon.reading + demon.predicted + demon.actual)
    if known.sum() < FEWEST_TRIALS:
        return -np.inf
    actual, line = demon.actual[known], np.c_[np.ones(known.sum()), demon.reading[known]]
    left = np.mean((line @ np.linalg.lstsq(line, actual)[0] - actual) ** 2)
    return 1 - np.mean((demon.predicted[known] - actual) ** 2) / left if left > 1e-12 else -np.inf


def beats_chance(demon: Rollouts) -> bool:
    leads = (demon.actual - demon.at_random)[np.isfinite(demon.actual + demon.at_random)]
    return bool(leads.mean() > 2 * leads.std() / np.sqrt(len(leads)))


def alike(one: Rollouts, other: Rollouts) -> bool:
    """Greedy demons whose predictions are opposed pursue opposite ends."""
    known = np.isfinite(one.predicted + other.predicted)
    if one.policy != other.policy:
        return False
    correlation = np.corrcoef(one.predicted[known], other.predicted[known])[0, 1]
    return bool(correlation**2 > ALIKE_ABOVE and (one.policy != GREEDY or correlation > 0))


def count_distinct(demons: Iterable[Rollouts]) -> int:
    distinct: list[Rollouts] = []
    for demon in demons:
        if not any(alike(demon, other) for other in distinct):
            distinct.append(demon)
    return len(distinct)


def count_useful(demons: list[Rollouts]) -> int:
    knowing = (demon for demon in demons if beyond_the_reading(demon) >= USEFUL_ABOVE)
    return count_distinct(demon for demon in knowing if demon.policy != GREEDY or beats_chance(demon))


def measure(seed: int, short: bool) -> dict[str, float]:
    simulation = robot(seed, weeding={"round_s": 20} if short else {})
    agent = simulation.core.agent
    touched, reset = set(), agent.horde.reset
    agent.horde.reset = lambda chosen: (touched.update(chosen.tolist()), reset(chosen))
    run(simulation, 120 if short else 3600 * HOURS)
    rollouts = roll_out(simulation, 25 if short else STARTS)
    useful = {name: count_useful(demons) for name, demons in rollouts.items()}
    weeded, unweeded = (sum(useful[prefix + name] for name in FAMILIES) for prefix in ("", "unweeded_"))
    return {
        "useful_ratio": weeded / max(1, unweeded),
        "unweeded_touched": len(touched - set(agent.blueprint.pool.slots.tolist())),
        "weeded": weeded,
        "unweeded": unweeded,
        **useful,
        # Greedy demons whose policies work, however well they predict.
        "working": count_distinct(filter(beats_chance, rollouts["skills"])),
        "unweeded_working": count_distinct(filter(beats_chance, rollouts["unweeded_skills"])),
    }
