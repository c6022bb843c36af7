"""Finds the demons that are to be checked, and where the horde keeps their questions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Indices
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.curiosity.weeding import Weeding

SLOT, BANK, TARGET = range(3)


def places_of(blueprint: Blueprint, demons: Iterable[int]) -> Indices:
    """A row for each demon: its slot, its bank and its target."""
    places = [(blueprint.slot_of[d], blueprint.bank_of(d), blueprint.target_of(d)) for d in demons]
    return np.array(places, np.int32).reshape(-1, 3)


def is_on_policy(blueprint: Blueprint) -> NDArray[np.bool_]:
    """By demon."""
    by_slot = np.repeat(blueprint.sources.policy == BEHAVIOR_ROW, blueprint.banks.size)
    return by_slot[blueprint.slot_of]


class Renewals:
    """Tells when weeding has given one of some demons another question."""

    def __init__(self, weeding: Weeding | None, slots: Indices) -> None:
        self._questions, self._slots = weeding and weeding.questions, slots
        self._codes = self._read()

    def take(self) -> list[int]:
        """The places, among the slots, whose question has changed since the last call."""
        if not self._questions:
            return []
        earlier, self._codes = self._codes, self._read()
        return [] if earlier == self._codes else [k for k, c in enumerate(earlier) if c != self._codes[k]]

    def _read(self) -> list[tuple[int, int]]:
        if not (questions := self._questions):
            return []
        targets, options = questions.targets[self._slots], questions.options[self._slots]
        return list(zip(targets.tolist(), options.tolist(), strict=True))


def demons_named(blueprint: Blueprint, name: str) -> range:
    """One demon, a whole family, or none."""
    if (demon := blueprint.catalog.find(name)) is not None:
        return range(demon, demon + 1)
    family = blueprint.catalog.families.get(name)
    return range(family.first, family.first + family.size) if family else range(0)
