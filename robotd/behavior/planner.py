"""Planning with option models: backups of an evaluation function, and a look-ahead through the models.

The evaluation is linear in the elements that the models predict, V(s) = θ·φ(s), so an option is worth exactly
its expected reward, less the average reward for its expected duration, plus θ·(its expected φ).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices, Mask, Records, Singles
from robotd.behavior.learner import (
    ERROR,
    FIRST_FREE_DRAW,
    NEGLIGIBLE,
    VALUE,
    Learner,
    LearnerRegisters,
    chance,
    words,
)
from robotd.jit import njit

# An option's demons, in order: these three, and then one for each element.
ENDS, REWARD, DURATION, FIRST_ELEMENT = range(4)
# Below this share, a model is taken to know nothing.
LEAST_KNOWN = 0.01
BACKUPS_PER_REFRESH = 256
# The clock is read between two thoughts, so one may read only so many of the remembered outcomes.
OUTCOMES_PER_THOUGHT = 200_000
# A slower gain would first let every remembered state's value rise or fall, and leave the others behind.
GAIN_STEP = 0.02
AVERAGED_BACKUPS = 1000
DIVERGED = 1e30

PLAN = np.dtype(
    [
        ("remembered", "i8"),
        ("backups", "i8"),
        ("resets", "i8"),
        ("gain", "f8"),  # the average reward a tick, if the plan were followed
        ("usual_ticks", "f8"),  # of the best options
        ("error", "f8"),  # the usual size of what a backup finds amiss
        ("prize", "f8"),  # the largest reward that an option has promised
    ]
)


@njit(cache=True)
def remember(
    plans: Records, features: Indices, elements: Singles, active: Indices, now: Singles, luck: float
) -> int:
    """The row for this state: the one that it has, or an empty one, or one at random."""
    plan = plans[0]
    for row in range(plan.remembered):
        i = 0
        while i < len(active) and features[row, i] == active[i]:
            i += 1
        j = 0
        while i == len(active) and j < len(now) and elements[row, j] == now[j]:
            j += 1
        if j == len(now):
            return row
    row = plan.remembered if plan.remembered < len(features) else int(luck * len(features))
    plan.remembered = min(plan.remembered + 1, len(features))
    for i in range(len(active)):
        features[row, i] = active[i]
    for j in range(len(now)):
        elements[row, j] = now[j]
    return int(row)


@njit(cache=True)
def _read_state(values: Floats, places: Indices, shares: Indices, now: Singles, policies: Singles) -> bool:
    known = True
    for j in range(len(now)):
        now[j] = values[places[j]]
        known &= np.isfinite(now[j])
    for option in range(len(shares)):
        for action in range(shares.shape[1]):
            policies[option, action] = values[shares[option, action]]
            known &= np.isfinite(policies[option, action])
    return known


@njit(cache=True)
def expect(answers: Floats, policies: Singles, tilings: Indices, from_zero: bool, outcomes: Singles) -> None:
    """Each option's outcome, from its demons' values of each action.

    The demon whose answer is 1 tells how far learning has got. If the others also grow `from_zero`, they do
    so at its pace, and dividing by it makes a young model unbiased.
    """
    size = outcomes.shape[1]
    for option in range(len(outcomes)):
        outcome = outcomes[option]
        for demon in range(size):
            total = 0.0
            for action in range(policies.shape[1]):
                total += policies[option, action] * answers[option * size + demon, action]
            outcome[demon] = total
        known = outcome[ENDS]
        if not known >= LEAST_KNOWN:
            outcome[:] = 0.0
            continue
        for demon in range(REWARD, size):
            outcome[demon] /= known if from_zero else 1.0
        outcome[DURATION] = max(outcome[DURATION], 1.0)
        # The chances of a tiling's tiles are made a distribution, which keeps the backups from diverging.
        for tiling in range(len(tilings)):
            tiles, total = (
                outcome[FIRST_ELEMENT + tilings[tiling, 0] : FIRST_ELEMENT + tilings[tiling, 1]],
                0.0,
            )
            for tile in range(len(tiles)):
                tiles[tile] = tiles[tile] if tiles[tile] > 1e-6 else 0.0
                total += tiles[tile]
            for tile in range(len(tiles)):
                tiles[tile] /= max(total, 1e-6)


@njit(cache=True, fastmath={"reassoc"})
def _dot(evaluation: Floats, elements: Singles) -> float:
    total = 0.0
    for j in range(len(evaluation)):
        total += evaluation[j] * elements[j]
    return total


@njit(cache=True)
def _worth(plan: Any, evaluation: Floats, outcome: Singles, here: float, optimism: float) -> float:
    # Before any reward, the least bonus is enough to steer toward what is unknown.
    bonus = optimism * max(plan.prize, 1e-12) * max(1 - outcome[ENDS], 0.0)
    if outcome[ENDS] == 0:
        return float(here + bonus)
    onward = _dot(evaluation, outcome[FIRST_ELEMENT:])
    return float(outcome[REWARD] - plan.gain * outcome[DURATION] + onward + bonus)


@njit(cache=True)
def back_up(
    plans: Records, evaluation: Floats, elements: Singles, outcomes: Singles, allowed: Mask,
    count: int, rate: float, optimism: float, seed: int,
) -> None:  # fmt: skip
    """Differential value iteration at remembered states. The gain follows the errors until they vanish."""
    plan = plans[0]
    for _ in range(count):
        row = int(chance(seed, plan.backups, FIRST_FREE_DRAW + 1) * plan.remembered)
        plan.backups += 1
        here, best, ticks = _dot(evaluation, elements[row]), -np.inf, 0.0
        for option in range(outcomes.shape[1]):
            if allowed[row, option]:
                plan.prize = max(plan.prize, abs(outcomes[row, option, REWARD]))
                worth = _worth(plan, evaluation, outcomes[row, option], here, optimism)
                if worth > best:
                    best, ticks = worth, outcomes[row, option, DURATION]
        if not abs(best - here) < DIVERGED:
            evaluation[:] = 0.0
            plan.gain, plan.error, plan.resets = 0.0, 0.0, plan.resets + 1
            continue
        size = 0.0
        for element in elements[row]:
            size += element * element
        step = rate * (best - here)
        for j in range(len(evaluation) if size > 0 else 0):
            evaluation[j] += step / size * elements[row, j]
        averaged = min(plan.backups, AVERAGED_BACKUPS)
        plan.usual_ticks = max(plan.usual_ticks + (ticks - plan.usual_ticks) / averaged, 1.0)
        plan.error += (abs(best - here) + NEGLIGIBLE - plan.error) / averaged
        plan.gain += GAIN_STEP * step / plan.usual_ticks


@njit(cache=True)
def look_ahead(
    plans: Records, evaluation: Floats, now: Singles, outcomes: Singles, allowed: Mask,
    optimism: float, doubt: float, worths: Floats, preferred: Floats, reports: Floats,
) -> None:  # fmt: skip
    """Prefers the option that is worth most, and those within the plan's own errors of it."""
    here, best = _dot(evaluation, now), -np.inf
    for option in range(len(worths)):
        worths[option] = _worth(plans[0], evaluation, outcomes[option], here, optimism)
        if allowed[option]:
            best = max(best, worths[option])
    for option in range(len(worths)):
        behind = best - worths[option]
        preferred[option] = np.exp(-behind / (doubt * plans[0].error + NEGLIGIBLE)) if behind >= 0 else 0.0
    reports[VALUE], reports[ERROR] = here, best - here


class Planner(Learner):
    """`ask(features)` gives each option's demons' values of each action in that state, as [demon, action].

    `elements` are the places of φ among the values, and `tilings` the spans of it in which one element is 1.
    """

    def __init__(
        self, registers: LearnerRegisters, *, ask: Callable[[Indices], Floats], elements: Indices,
        tilings: Indices, from_zero: bool,
        n_features: int, n_active: int, memory: int, rate: float, optimism: float, doubt: float,
        **shared: Any,
    ) -> None:  # fmt: skip
        super().__init__(registers, **shared)
        self._ask, self._places, self._tilings, self._n_features = ask, elements, tilings, n_features
        self._rate, self._optimism, self._doubt, self._from_zero = rate, optimism, doubt, from_zero
        self.plan, self.evaluation = np.zeros(1, PLAN), np.zeros(len(elements))
        self.worths = np.zeros(self.n_choices)
        self._remembered, self._backups = self.plan["remembered"], self.plan["backups"]
        self._now, self._policy = (
            np.zeros(len(elements), np.float32),
            np.zeros(registers.shares.shape, np.float32),
        )
        self._expected = np.zeros((self.n_choices, FIRST_ELEMENT + len(elements)), np.float32)
        self._luck: float | None = None  # set from a look-ahead until its state is remembered
        # A row for each remembered state.
        self._features = np.zeros((memory, n_active), np.int32)
        self._elements = np.zeros((memory, len(elements)), np.float32)
        self._policies = np.zeros((memory, *registers.shares.shape), np.float32)
        self._allowed = np.zeros((memory, self.n_choices), np.bool_)
        self._outcomes = np.zeros((memory, *self._expected.shape), np.float32)
        self.learned |= {"plan": words(self.plan), "evaluation": self.evaluation}
        for name in ("features", "elements", "policies", "allowed", "outcomes"):
            self.learned[name] = getattr(self, f"_{name}")

    def think(self, most: int) -> int:
        """Does up to `most` backups, and says how many. The result is the same however they are split up."""
        remembered, done = self._remembered.item(), self._backups.item()
        if not remembered:
            return most
        refreshes, since = divmod(done, BACKUPS_PER_REFRESH)
        if not since:  # The models have learned since a state was last seen.
            row = refreshes % remembered
            self._expect(self._features[row], self._policies[row], self._outcomes[row])
        count: int = min(most, BACKUPS_PER_REFRESH - since, 1 + OUTCOMES_PER_THOUGHT // self._expected.size)
        memory = (self._elements, self._outcomes, self._allowed)
        back_up(self.plan, self.evaluation, *memory, count, self._rate, self._optimism, self._seed)
        return count

    def warm_up(self) -> None:
        self.think(1)

    def mend(self) -> None:
        super().mend()
        np.clip(self._remembered, 0, len(self._features), out=self._remembered)
        np.clip(self._backups, 0, None, out=self._backups)
        self._features %= self._n_features

    def propose(self, values: Floats, active: Indices, step: int) -> None:
        self._luck = None
        super().propose(values, active, step)

    def _expect(self, features: Indices, policies: Singles, outcomes: Singles) -> None:
        expect(self._ask(features), policies, self._tilings, self._from_zero, outcomes)

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        if not _read_state(values, self._places, self.registers.shares, self._now, self._policy):
            self.preferred[:] = 1
            return
        self._expect(active, self._policy, self._expected)
        state, out = (self._now, self._expected, self.allowed), (self.worths, self.preferred, self.reports)
        look_ahead(self.plan, self.evaluation, *state, self._optimism, self._doubt, *out)
        self._luck = chance(self._seed, step, FIRST_FREE_DRAW)

    def _learn(self, active: Indices) -> None:
        if self._luck is not None:
            row = remember(self.plan, self._features, self._elements, active, self._now, self._luck)
            self._policies[row], self._allowed[row] = self._policy, self.allowed
            self._outcomes[row] = self._expected
