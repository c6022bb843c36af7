"""Associative search units, alone or as a team that hears one broadcast signal.

A unit fires with probability p = 1 / (1 + exp(-w·x)). Hidden units see the features. Output units also see
which hidden units fired, and each halves the choices that are left, so two choices need a single unit.
"""

from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.behavior.learner import FIRST_FREE_DRAW, Taps, chance
from robotd.behavior.reinforcement import Reinforced
from robotd.jit import njit

# Past this a unit is as good as certain, and more would only slow its change of mind.
MOST_ACTIVATION = 12.0
# Hidden units that began alike would stay alike for long.
FIRST_SPREAD = 1.0


@njit(cache=True)
def respond(
    weights: Floats, lateral: Floats, active: Indices, memo: Floats, preferred: Floats, seed: int, step: int
) -> None:
    """Fires the hidden units, and gives each choice's chance. `memo`: features, each unit's p, who fired."""
    n_hidden, n_units = len(lateral), weights.shape[1]
    p, fired = memo[len(active) : len(active) + n_units], memo[len(active) + n_units :]
    p[:] = 0.0
    for i in range(len(active)):
        memo[i] = active[i]
        for unit in range(n_units):
            p[unit] += weights[active[i], unit]
    for unit in range(n_units):
        if unit >= n_hidden:
            for hidden in range(n_hidden):
                p[unit] += lateral[hidden, unit - n_hidden] * fired[hidden]
        p[unit] = 1 / (1 + np.exp(-min(max(p[unit], -MOST_ACTIVATION), MOST_ACTIVATION)))
        if unit < n_hidden:
            fired[unit] = chance(seed, step, FIRST_FREE_DRAW + unit) < p[unit]
    # The output units and then the choices are the nodes of a heap, numbered from 1.
    for choice in range(len(preferred)):
        node, preferred[choice] = len(preferred) + choice, 1.0
        while node > 1:
            fires = p[n_hidden + node // 2 - 1]
            preferred[choice] *= fires if node % 2 else 1 - fires
            node //= 2


@njit(cache=True)
def _change(fired: float, p: float, success: float, rate: float, penalty: float) -> float:
    """Associative reward-penalty (Barto and Anandan, 1985): toward what succeeded, away from what failed."""
    return rate * success * (fired - p) + penalty * (1 - success) * (1 - fired - p)


@njit(cache=True)
def reinforce(
    weights: Floats, lateral: Floats, memo: Floats, choice: int, success: float, rate: float, penalty: float
) -> None:
    n_hidden, n_units = len(lateral), weights.shape[1]
    n_active = len(memo) - n_units - n_hidden
    active, p, fired = memo[:n_active], memo[n_active : n_active + n_units], memo[n_active + n_units :]
    for unit in range(n_hidden):
        change = _change(fired[unit], p[unit], success, rate, penalty)
        for feature in active:
            weights[int(feature), unit] += change / n_active
    node = n_units - n_hidden + 1 + choice
    while node > 1:
        output = node // 2 - 1
        change = _change(float(node % 2), p[n_hidden + output], success, rate, penalty)
        for feature in active:
            weights[int(feature), n_hidden + output] += change / n_active
        for hidden in range(n_hidden):
            lateral[hidden, output] += change * fired[hidden]
        node //= 2


class Team(Reinforced):
    def __init__(
        self, taps: Taps, *, n_features: int, n_active: int, hidden: int, rate: float, penalty: float,
        **shared: Any,
    ) -> None:  # fmt: skip
        n_outputs = len(taps.chances) - 1
        super().__init__(taps, memo_size=n_active + 2 * hidden + n_outputs, **shared)
        self._rate, self._penalty, self._n_active = rate, penalty, n_active
        self.weights = np.zeros((n_features, hidden + n_outputs))
        first = np.random.default_rng(self._seed).uniform(-1, 1, (n_features, hidden))
        self.weights[:, :hidden] = first * FIRST_SPREAD * np.sqrt(3 / n_active)
        self.lateral = np.zeros((hidden, n_outputs))
        self.learned |= {"weights": self.weights, "lateral": self.lateral}

    def mend(self) -> None:
        super().mend()
        for features in (self.memo[: self._n_active], self._memos[:, : self._n_active]):
            features[~((features >= 0) & (features < len(self.weights)))] = 0

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        respond(self.weights, self.lateral, active, self.memo, self.preferred, self._seed, step)

    def _reinforce(self, choice: int, memo: Floats, success: float) -> None:
        reinforce(self.weights, self.lateral, memo, choice, success, self._rate, self._penalty)
