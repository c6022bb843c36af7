"""Reads a few demons out of the horde on every tick, with what their true returns are made of."""

from collections.abc import Iterable, Sequence

import numpy as np

from robotd.arrays import Floats, Indices, Mask, Singles
from robotd.binding import bind
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import greedy_shares
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.horde.banks import GREEDY
from robotd.horde.horde import Horde
from robotd.jit import njit
from robotd.parts import AgentView
from robotd.scoring.returns import BETA, PREDICTION, TRACKS, R, Z

SLOT, BANK, TARGET = range(3)


def places_of(blueprint: Blueprint, demons: Iterable[int]) -> Indices:
    """A row for each demon: its slot, its bank and its target."""
    places = [(blueprint.slot_of[d], blueprint.bank_of(d), blueprint.target_of(d)) for d in demons]
    return np.array(places, np.int32).reshape(-1, 3)


def is_on_policy(blueprint: Blueprint) -> Mask:
    """By demon."""
    by_slot = np.repeat(blueprint.sources.policy == BEHAVIOR_ROW, blueprint.banks.size)
    return by_slot[blueprint.slot_of]


def demons_named(blueprint: Blueprint, name: str) -> range:
    """One demon, a whole family, or none."""
    if (demon := blueprint.catalog.find(name)) is not None:
        return range(demon, demon + 1)
    family = blueprint.catalog.families.get(name)
    return range(family.first, family.first + family.size) if family else range(0)


@njit(cache=True)
def copy_tracks(
    tracks: Floats, places: Indices, predictions: Singles, r: Singles, z: Singles, beta: Floats, at: int
) -> None:
    for k in range(len(places)):
        tracks[k, PREDICTION, at] = predictions[places[k, SLOT]]
        tracks[k, R, at] = r[places[k, TARGET]]
        tracks[k, Z, at] = z[places[k, TARGET]]
        tracks[k, BETA, at] = beta[places[k, BANK]]


@njit(cache=True, inline="always")
def _stray(tracks: Floats, k: int, at: int) -> None:
    """The action does not matter to a question that ends on this very tick."""
    if tracks[k, BETA, at] < 1:
        tracks[k, BETA, at] = np.nan


@njit(cache=True)
def mark_strays(tracks: Floats, at: int, policy_rows: Indices, policies: Floats, action: int) -> None:
    """`policy_rows` has each demon's row of `policies`, or GREEDY or BEHAVIOR_ROW."""
    for k in range(len(policy_rows)):
        row = policy_rows[k]
        if row != GREEDY and row != BEHAVIOR_ROW and policies[row, action] < 1 - 1e-9:
            _stray(tracks, k, at)


class Tap:
    """Fills tracks[demon, :, at] with the TRACKS. β is NaN wherever the data stops answering a question.

    That is at a break in the data and, for an off-policy demon, at each decision that its π would not surely
    have made. So a return is known only where it is a true sample of the one that the demon predicts.
    Where weeding changes the question, every track has a gap.
    """

    def __init__(
        self, agent: AgentView, demons: Sequence[int], ticks: int, *, after_a_step: bool = False
    ) -> None:
        """`after_a_step`: the first note is of a step that has already run."""
        blueprint = agent.blueprint
        self.demons = demons
        self.tracks = np.zeros((len(demons), len(TRACKS), ticks))
        self.places = places_of(blueprint, demons)
        self.slots = self.places[:, SLOT].copy()
        agent.horde.make_prompt(self.slots)
        self.weeded: list[int] = []  # the places in `demons` whose question changed on the last tick noted
        self.policy_rows = blueprint.sources.policy[self.places[:, BANK]]
        self._greedy = np.flatnonzero(self.policy_rows == GREEDY)
        self._off_policy = bool((self.policy_rows != BEHAVIOR_ROW).any())
        self.reads_weights = len(self._greedy) > 0
        self._action_values = np.zeros((len(self._greedy), len(blueprint.actions)))
        self._excluded = blueprint.banks.excluded[self.places[:, BANK]].tolist()
        self._shares = np.zeros(len(blueprint.actions))
        self._steps = -1 if after_a_step and agent.steps else agent.steps
        self._posed = agent.posed
        self._questions = self._read_questions()
        horde = agent.horde
        sources = horde.predictions, horde.r, horde.z, horde.beta
        self._copy = bind(copy_tracks, self.tracks, self.places, *sources, whole_numbers=1)

    def note(self, agent: AgentView, at: int) -> bool:
        """After every tick. False, and NaN, if the agent did not step on it."""
        tracks, earlier = self.tracks, self._questions
        self._questions = now = self._read_questions()
        self.weeded = [] if now == earlier else [k for k, asked in enumerate(earlier) if asked != now[k]]
        if agent.steps == self._steps:
            tracks[:, :, at] = np.nan
            return False
        self._copy(at)
        if not (agent.follows_on and self._steps >= 0):
            tracks[:, BETA, at] = np.nan
        self._steps = agent.steps
        if agent.choice.behavior is not None and self._off_policy:
            self._mark_strays(agent.horde, agent.choice.action, at)
        if self.weeded:
            tracks[self.weeded, :, at] = np.nan
        return True

    def count_steps(self, agent: AgentView, first: int, follows_on: bool) -> None:
        """Compiled code has filled the tracks from `first` on."""
        if not (follows_on and self._steps >= 0):
            self.tracks[:, BETA, first] = np.nan
        self._steps = agent.steps

    def _read_questions(self) -> list[tuple[int, ...]]:
        if not self._posed:
            return []
        return list(zip(*(codes[self.slots].tolist() for codes in self._posed), strict=True))

    def _mark_strays(self, horde: Horde, action: int, at: int) -> None:
        mark_strays(self.tracks, at, self.policy_rows, horde.policies, action)
        if len(values := self._action_values):
            horde.action_values(self.slots[self._greedy], values)
            for k, own in zip(self._greedy.tolist(), values, strict=True):
                greedy_shares.py_func(own, self._excluded[k], self._shares)
                if self._shares[action] < 1:
                    _stray.py_func(self.tracks, k, at)
