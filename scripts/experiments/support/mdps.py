"""Random Markov decision processes, with the answers that dynamic programming gives."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Mdp:
    """r, z and β are those of the state that a step arrives in, as in a demon's question."""

    transitions: Floats  # [state, action, next state]
    r: Floats
    z: Floats
    beta: Floats

    @property
    def n_states(self) -> int:
        return self.transitions.shape[0]

    @property
    def n_actions(self) -> int:
        return self.transitions.shape[1]

    @cached_property
    def _cumulative(self) -> Any:
        return np.cumsum(self.transitions, axis=2)[:, :, :-1].tolist()

    def next_state(self, state: int, action: int, chance: float) -> int:
        """`chance` is uniform in [0, 1)."""
        return bisect(self._cumulative[state][action], chance)

    def action_values(self, policy: Floats, repeat: float = 0.0) -> Floats:
        """Q[state, action] of a policy[state, action] that, with chance `repeat`, keeps its last action."""
        next_action = (1 - repeat) * policy + repeat * np.eye(self.n_actions)[:, None, :]
        onward = np.einsum("san,n,anb->sanb", self.transitions, 1 - self.beta, next_action)
        at_once = self.transitions @ (self.r + self.beta * self.z)
        size = at_once.size
        values = np.linalg.solve(np.eye(size) - onward.reshape(size, size), at_once.ravel())
        return values.reshape(at_once.shape)

    def optimal_action_values(self) -> Floats:
        """By policy iteration."""
        best = np.zeros(self.n_states, np.intp)
        while True:
            values = self.action_values(np.eye(self.n_actions)[best])
            if np.all(values.max(axis=1) <= values[np.arange(self.n_states), best] + 1e-12):
                return values
            best = values.argmax(axis=1)

    def stationary(self, policy: Floats) -> Floats:
        """The share of the time that a policy spends in each state."""
        chain = np.einsum("sa,san->sn", policy, self.transitions)
        return np.linalg.solve((np.eye(self.n_states) - chain + 1).T, np.ones(self.n_states))

    def average_reward(self, policy: Floats) -> float:
        return float(self.stationary(policy) @ self.r)


def random_mdp(rng: np.random.Generator, n_states: int = 8, n_actions: int = 3) -> Mdp:
    """Each action leads mostly to a few states, so that the choice matters."""
    return Mdp(
        transitions=rng.dirichlet(np.full(n_states, 0.5), (n_states, n_actions)),
        r=rng.normal(size=n_states),
        z=rng.normal(size=n_states),
        beta=rng.uniform(0.05, 0.5, n_states),
    )


def random_policy(rng: np.random.Generator, mdp: Mdp, floor: float = 0.0) -> Floats:
    """[state, action]. Every action has a chance of at least `floor`."""
    return floor + (1 - floor * mdp.n_actions) * rng.dirichlet(np.ones(mdp.n_actions), mdp.n_states)
