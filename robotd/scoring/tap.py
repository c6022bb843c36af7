"""Reads a few demons out of an agent on every tick, with what their true returns are made of."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.core.agent import Agent
from robotd.horde.banks import GREEDY
from robotd.scoring.questions import BANK, SLOT, Renewals, places_of
from robotd.scoring.returns import BETA, note_tick

TRACKS = ("prediction", "r", "z", "beta")


class Tap:
    """β is noted as NaN wherever the stream stops answering a demon's question.

    That is at a break in the data and, for an off-policy demon, at each decision that its π would not surely
    have made. So a return is known only where it is a true sample of the one that the demon predicts.
    Where weeding changes the question, every track has a gap.
    """

    def __init__(self, agent: Agent, demons: Sequence[int], *, after_a_tick: bool = False) -> None:
        """`after_a_tick`: the first note is of a tick that has already run."""
        self.demons = demons
        self._agent = agent
        self._places = places_of(agent.blueprint, demons)
        self.slots = self._places[:, SLOT].copy()
        self.renewed: list[int] = []  # the places whose question weeding changed on the last tick noted
        self._renewals = Renewals(agent.weeding, self.slots)
        policies = agent.blueprint.sources.policy[self._places[:, BANK]]
        self._greedy = np.flatnonzero(policies == GREEDY)
        self._fixed = np.flatnonzero((policies != GREEDY) & (policies != BEHAVIOR_ROW))
        self._policy_rows = policies[self._fixed]
        self._action_values = np.zeros((len(self._greedy), len(agent.blueprint.actions)))
        self._steps = -1 if after_a_tick and agent.steps else agent.steps
        self._cuts = -1 if after_a_tick else agent.watch.cuts

    def note(self, history: Floats, at: int) -> bool:
        """Fills history[demon, :, at] with the TRACKS. False, and NaN, if the agent did not step."""
        agent, horde = self._agent, self._agent.horde
        self.renewed = self._renewals.take()
        if agent.steps == self._steps:
            history[:, :, at] = np.nan
            return False
        note_tick(history, at, self._places, horde.predictions, horde.r, horde.z, horde.beta)
        if agent.watch.cuts != self._cuts:
            history[:, BETA, at] = np.nan
        elif agent.choice.behavior is not None:
            strayed = self._strayed(agent.choice.action)
            # The action does not matter to a question that ends on this very tick.
            history[strayed[history[strayed, BETA, at] < 1], BETA, at] = np.nan
        if self.renewed:
            history[self.renewed, :, at] = np.nan
        self._steps, self._cuts = agent.steps, agent.watch.cuts
        return True

    def _strayed(self, action: int) -> NDArray[np.intp]:
        horde, values = self._agent.horde, self._action_values
        strayed: NDArray[np.intp] = self._fixed[horde.policies[self._policy_rows, action] < 1 - 1e-9]
        if not len(values):
            return strayed
        horde.action_values(self.slots[self._greedy], values)
        rivals = (values >= values[:, action, None]).sum(axis=1) - 1
        return np.concatenate([strayed, self._greedy[rivals > 0]])
