"""Fixed test states with their true returns, on which any robot with the same demons can be examined."""

import contextlib
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.core.agent import Agent
from robotd.offline.evaluate.rollouts import sample_starts
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import ACTUAL, Trial


class Exam(NamedTuple):
    features: NDArray[np.int32]  # [state, active]
    actions: NDArray[np.int64]  # [state, demon]: the first action of the demon's policy
    returns: NDArray[np.float64]  # [state, demon]; NaN where a rollout was cut short

    def errors(self, agent: Agent) -> NDArray[np.float64]:
        """By demon: the mean squared error, as a share of the returns' variance."""
        horde, slots = agent.horde, agent.blueprint.slot_of
        current, values = horde.active.copy(), np.zeros((len(slots), horde.shape.n_actions))
        predictions = np.zeros(self.returns.shape)
        for state, features in enumerate(self.features):
            horde.active[:] = features
            horde.action_values(slots, values)
            predictions[state] = values[np.arange(len(slots)), self.actions[state]]
        horde.active[:] = current
        return np.nanmean((predictions - self.returns) ** 2, axis=0) / np.nanvar(self.returns, axis=0)


def set_exam(simulation: Simulation, states: int, longest_s: float) -> Exam:
    """Samples the states that this robot passes through, and follows each demon's policy from them."""
    blueprint, agent = simulation.core.blueprint, simulation.core.agent
    policies = blueprint.sources.policy[[blueprint.bank_of(demon) for demon in range(blueprint.n_demons)]]
    groups = [np.flatnonzero(policies == policy) for policy in np.unique(policies)]
    trials = [Trial(blueprint, group.tolist()) for group in groups]
    shape = (states, blueprint.n_demons)
    exam = Exam(np.zeros((states, blueprint.shape.n_active), np.int32), np.zeros(shape, int), np.zeros(shape))
    with contextlib.closing(sample_starts(simulation)) as sampled:
        for state, start in enumerate(islice(sampled, states)):
            for group, trial in zip(groups, trials, strict=True):
                for _ in start.follow(trial.steer, 0):
                    exam.features[state], exam.actions[state, group] = agent.horde.active, agent.choice.action
                exam.returns[state, group] = start.outcomes(trial, longest_s)[:, ACTUAL]
    return exam
