"""Checks any demon by doing what it asks about: its policy is followed from sampled states, frozen."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.horde.banks import GREEDY
from robotd.offline.rollouts import sample_starts
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import ACTUAL, PREDICTED, Trial, summarize, valid

STARTS = 200
LONGEST_S = 30.0


class Verdict(NamedTuple):
    """A demon's outcomes, a row for each start; trials.py names the columns."""

    own: Floats
    random: Floats

    def figures(self) -> dict[str, float]:
        return summarize(self.own, self.random)

    def calibration(self, groups: int) -> list[tuple[float, float]]:
        """Mean prediction and mean return of equal groups of trials, from the lowest predictions up."""
        outcomes = valid(self.own)
        parts = np.array_split(outcomes[np.argsort(outcomes[:, PREDICTED], kind="stable")], groups)
        return [(float(p[:, PREDICTED].mean()), float(p[:, ACTUAL].mean())) for p in parts if len(p)]


def _by_policy(blueprint: Blueprint, demons: Sequence[int]) -> list[list[int]]:
    """Demons with one policy share their rollouts."""
    groups = defaultdict(list)
    for demon in demons:
        policy = int(blueprint.sources.policy[blueprint.bank_of(demon)])
        groups[policy, demon if policy == GREEDY else 0].append(demon)
    return list(groups.values())


def evaluate(
    simulation: Simulation,
    demons: Sequence[int],
    *,
    starts: int = STARTS,
    longest_s: float = LONGEST_S,
    against_random: bool = True,
    show_progress: Callable[[float], None] = lambda _share: None,
) -> dict[str, Verdict]:
    """The simulation moves on, and its weights stay as they are."""
    blueprint = simulation.core.blueprint
    groups = _by_policy(blueprint, demons)
    ordered = [demon for group in groups for demon in group]
    trials = [Trial(blueprint, group) for group in groups]
    trials += [Trial(blueprint, ordered, random=True)] * against_random
    rows = []
    with contextlib.closing(sample_starts(simulation)) as sampled:
        for start in islice(sampled, starts):
            rows.append(np.concatenate([start.outcomes(trial, longest_s) for trial in trials]))
            show_progress(len(rows) / starts)
    by_demon = np.stack(rows, axis=1)
    own = dict(zip(ordered, by_demon, strict=False))
    random = dict(zip(ordered, by_demon[len(ordered) :], strict=False))
    return {blueprint.catalog.name(d): Verdict(own[d], random.get(d, own[d][:0])) for d in demons}
