"""The stochastic learning automaton: one probability for each choice, and no view of the state."""

from typing import Any

from robotd.arrays import Floats, Indices
from robotd.behavior.learner import NEGLIGIBLE, Taps
from robotd.behavior.reinforcement import Reinforced
from robotd.jit import njit


@njit(cache=True)
def reinforce(probabilities: Floats, choice: int, success: float, rate: float, penalty: float) -> None:
    """Linear reward-penalty; with no penalty, reward-inaction. A success between 0 and 1 blends the two."""
    others = max(len(probabilities) - 1, 1)
    for i in range(len(probabilities)):
        p = probabilities[i]
        p += rate * success * ((i == choice) - p) + penalty * (1 - success) * ((i != choice) / others - p)
        probabilities[i] = max(p, NEGLIGIBLE)


class Automaton(Reinforced):
    def __init__(self, taps: Taps, *, rate: float, penalty: float, **shared: Any) -> None:
        super().__init__(taps, memo_size=0, **shared)
        self._rate, self._penalty = rate, penalty
        self.learned["probabilities"] = self.preferred

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        """They are the same in every state."""

    def _reinforce(self, choice: int, memo: Floats, success: float) -> None:
        reinforce(self.preferred, choice, success, self._rate, self._penalty)
