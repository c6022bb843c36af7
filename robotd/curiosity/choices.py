"""Judges the greedy demons that a learner chooses among. Its trials are mostly too short for a score."""

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.parts import AgentView

LEAST_STANDARD_ERRORS = 3  # since every choice is tested in every round


class Choices:
    """An *offer* is a member of the pool as one learner's choice."""

    def __init__(self, blueprint: Blueprint, slots: Slots, samples: int) -> None:
        offers = [
            (member, spec.registers.chances[choice], spec.registers.influence, len(spec.choices))
            for spec in blueprint.learners
            for choice, slot in blueprint.greedy_choices(spec)
            for member in np.flatnonzero(slots == slot)
        ]
        self.members, self._chances, self._influences, self._among = np.array(offers, int).reshape(-1, 4).T
        self._targets = blueprint.banks.target_of(slots[self.members])
        # Each offer's chance, its share of the behavior, and its target.
        self.samples = np.zeros((samples, 3, len(offers)))

    def sample(self, agent: AgentView, number: int) -> None:
        values, horde = agent.machine.values, agent.horde
        chances, targets = values[self._chances], horde.r[self._targets] + horde.z[self._targets]
        self.samples[number] = chances, chances * values[self._influences], targets

    def is_wanted(self, member: int) -> bool:
        """Whether a learner favored it in this round, or its target was higher while it was followed."""
        offers = np.flatnonzero(self.members == member)
        if not len(offers):
            return False
        chances, shares, targets = self.samples[:, :, offers].transpose(1, 2, 0)
        # Well above an even chance, which leaves room for a few favorites among many.
        favored = chances.mean(axis=1) >= self._among[offers] ** -0.5
        if favored.any():
            return True
        known = np.isfinite(targets[0] + shares.sum(axis=0))
        if not known.any():
            return False
        followed, target = shares.sum(axis=0)[known], targets[0, known]
        standard_error = target.std() * np.linalg.norm(followed - followed.mean())
        return bool(followed @ (target - target.mean()) > LEAST_STANDARD_ERRORS * standard_error > 0)
