"""A trial follows a policy from one state, and adds up what some demons' questions turn out to be worth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices
from robotd.compiler import horde_inputs
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.horde.banks import GREEDY
from robotd.horde.horde import Horde
from robotd.jit import njit
from robotd.scoring.questions import BANK, SLOT, TARGET, places_of
from robotd.scoring.returns import UNKNOWN_SHARE, variance_explained

# An outcome. OPEN is the chance that the question has not ended yet, and 0 once the return is known.
# REACHED says that it ended for certain, with a z above 0. An outcome that is void has no ACTUAL.
OUTCOME_FIELDS = PREDICTED, ACTUAL, OPEN, REACHED = range(4)


@njit(cache=True)
def _advance(
    outcomes: Floats,
    places: Indices,
    beta: Floats,
    r: NDArray[np.float32],
    z: NDArray[np.float32],
) -> bool:
    any_open = False
    for k in range(len(places)):
        outcome, ending, target = outcomes[k], beta[places[k, BANK]], places[k, TARGET]
        if outcome[OPEN] == 0:
            continue
        outcome[ACTUAL] += outcome[OPEN] * (r[target] + (ending * z[target] if ending != 0 else 0.0))
        outcome[OPEN] *= 1 - ending
        outcome[REACHED] = ending == 1 and z[target] > 0
        if not np.isfinite(outcome[ACTUAL]):
            outcome[ACTUAL], outcome[OPEN] = np.nan, 0.0
        elif outcome[OPEN] <= UNKNOWN_SHARE:
            outcome[ACTUAL], outcome[OPEN] = outcome[ACTUAL] / (1 - outcome[OPEN]), 0.0
        else:
            any_open = True
    return any_open


class Trial:
    """For demons that have one policy, or for any under `random`. It changes nothing in the horde."""

    def __init__(self, blueprint: Blueprint, demons: Sequence[int], *, random: bool = False) -> None:
        self.random = random
        self.outcomes = np.zeros((len(demons), len(OUTCOME_FIELDS)))
        self._policies = blueprint.policies
        self._places = places_of(blueprint, demons)
        self._slots = self._places[:, SLOT].copy()
        self._policy = int(blueprint.sources.policy[self._places[0, BANK]])
        self._action_values = np.zeros((len(demons), len(blueprint.actions)))

    def steer(self, horde: Horde, values: Floats, behavior: Floats) -> None:
        """Turns the behavior's probabilities at a decision into those of the policy on trial."""
        if self.random:
            behavior[:] = 1 / len(behavior)
        elif self._policy == GREEDY:
            horde.action_values(self._slots, self._action_values)
            horde_inputs.greedy_shares(self._action_values[0], behavior)
        elif self._policy != BEHAVIOR_ROW:
            horde_inputs.policy_shares(self._policies, self._policy, values, behavior)

    def begin(self, horde: Horde, action: int) -> bool:
        """On the first tick, once its questions are posed. False if there is nothing to find out.

        A question that has just ended, or that has no interest in this state, is not put to the test.
        """
        banks = self._places[:, BANK]
        asked = (horde.beta[banks] < 1) & (horde.interest[banks] > 0)
        horde.action_values(self._slots, self._action_values)
        self.outcomes[:, PREDICTED] = self._action_values[:, action]
        self.outcomes[:, ACTUAL] = np.where(asked, 0.0, np.nan)
        self.outcomes[:, OPEN], self.outcomes[:, REACHED] = asked, 0
        return bool(asked.any())

    def advance(self, horde: Horde) -> bool:
        """On each later tick. False once every return is known."""
        return bool(_advance(self.outcomes, self._places, horde.beta, horde.r, horde.z))

    def abandon(self) -> None:
        """The data broke off."""
        self.outcomes[self.outcomes[:, OPEN] > 0, ACTUAL] = np.nan


def warm_up_trials(horde: Horde) -> None:
    _advance(np.zeros((0, len(OUTCOME_FIELDS))), np.zeros((0, 3), np.int32), horde.beta, horde.r, horde.z)
    horde_inputs.greedy_shares(np.zeros(1), np.zeros(1))


def valid(outcomes: Floats) -> Floats:
    kept: Floats = outcomes[np.isfinite(outcomes[:, ACTUAL])]
    return kept


def summarize(own: Floats, random: Floats) -> dict[str, float]:
    """One demon's outcomes under its own policy and under the random one. It omits what has no value."""
    own, random = valid(own), valid(random)
    figures = {}
    if len(own):
        predicted, actual = own[:, PREDICTED], own[:, ACTUAL]
        figures = {
            "predicted": predicted.mean(),
            "actual": actual.mean(),
            "error": np.sqrt(np.mean((predicted - actual) ** 2)),
            "explained": variance_explained(predicted, actual),
            "unfinished": own[:, OPEN].mean() or np.nan,
        }
    if len(random):
        figures["random_actual"] = random[:, ACTUAL].mean()
    if own[:, REACHED].any() or random[:, REACHED].any():
        rates = {"success": own, "random_success": random}
        figures |= {name: outcomes[:, REACHED].mean() for name, outcomes in rates.items() if len(outcomes)}
    known = {name: float(f"{value:.4g}") for name, value in figures.items() if np.isfinite(value)}
    return {"trials": len(own), **known}
