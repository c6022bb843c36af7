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
from robotd.behavior.track_record import DURATION, ENDS, FIRST_ELEMENT, REWARD, TrackRecord
from robotd.jit import njit

# Below this share, a model is taken to know nothing.
LEAST_KNOWN = 0.01
BACKUPS_PER_REFRESH = 256
# The clock is read between two thoughts, so one may read only so many of the remembered outcomes.
OUTCOMES_PER_THOUGHT = 200_000
# A slower gain would first let every remembered state's value rise or fall, and leave the others behind.
GAIN_STEP = 0.02
AVERAGED_BACKUPS = 1000
DIVERGED = 1e30
# Before any reward, the least bonus is enough to steer toward what is unknown.
LEAST_BONUS = 1e-12
NO_HOPE = -1.0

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
def _find(elements: Singles, remembered: int, now: Singles) -> int:
    """The row of this state, or else `remembered`."""
    for row in range(remembered):
        j = 0
        while j < len(now) and elements[row, j] == now[j]:
            j += 1
        if j == len(now):
            return row
    return remembered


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
def _worth(plan: Any, evaluation: Floats, outcome: Singles, here: float) -> float:
    if outcome[ENDS] == 0:
        return here
    return float(outcome[REWARD] - plan.gain * outcome[DURATION] + _dot(evaluation, outcome[FIRST_ELEMENT:]))


@njit(cache=True)
def _bonus(plan: Any, outcome: Singles, optimism: float, hope: float, tried: float) -> float:
    """For what the model does not know yet, or for what has not been tried of late."""
    unknown = optimism * max(plan.prize, LEAST_BONUS) * (1 - outcome[ENDS])
    hoped = 0.0 if hope == NO_HOPE else max(hope * outcome[DURATION] - max(outcome[REWARD], 0.0), LEAST_BONUS)
    return float(max(unknown, (1 - tried) * hoped, 0.0))


@njit(cache=True)
def back_up(
    plans: Records, evaluation: Floats, elements: Singles, outcomes: Singles, allowed: Mask, tried: Floats,
    count: int, rate: float, optimism: float, hope: float, seed: int,
) -> None:  # fmt: skip
    """Differential value iteration at remembered states. The gain follows the errors until they vanish."""
    plan = plans[0]
    for _ in range(count):
        row = int(chance(seed, plan.backups, FIRST_FREE_DRAW + 1) * plan.remembered)
        plan.backups += 1
        here, best, ticks = _dot(evaluation, elements[row]), -np.inf, 0.0
        for option in range(outcomes.shape[1]):
            if allowed[row, option]:
                outcome = outcomes[row, option]
                plan.prize = max(plan.prize, abs(outcome[REWARD]))
                worth = _worth(plan, evaluation, outcome, here)
                worth += _bonus(plan, outcome, optimism, hope, _dot(tried[option], elements[row]))
                if worth > best:
                    best, ticks = worth, outcome[DURATION]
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
    plans: Records, evaluation: Floats, now: Singles, modelled: Singles, recorded: Singles, trust: Floats,
    allowed: Mask, tried: Floats, optimism: float, hope: float, doubt: float,
    promised: Floats, leads: Floats, worths: Floats, preferred: Floats, reports: Floats,
) -> None:  # fmt: skip
    """Prefers the option that is worth most, and those within the plan's own errors of it."""
    plan, here, best = plans[0], _dot(evaluation, now), -np.inf
    for option in range(len(worths)):
        promised[option] = _worth(plan, evaluation, modelled[option], here)
        leads[option] = _worth(plan, evaluation, recorded[option], here) - promised[option]
        bonus = _bonus(plan, recorded[option], optimism, hope, _dot(tried[option], now))
        worths[option] = promised[option] + trust[option] * leads[option] + bonus
        if allowed[option]:
            best = max(best, worths[option])
    for option in range(len(worths)):
        behind = best - worths[option]
        preferred[option] = np.exp(-behind / (doubt * plan.error + NEGLIGIBLE)) if behind >= 0 else 0.0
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
        self.worths, self._promised, self._leads = np.zeros((3, self.n_choices))
        self._remembered, self._backups = self.plan["remembered"], self.plan["backups"]
        self._now, self._policy = (
            np.zeros(len(elements), np.float32),
            np.zeros(registers.shares.shape, np.float32),
        )
        self._modelled = np.zeros((self.n_choices, FIRST_ELEMENT + len(elements)), np.float32)
        self._luck: float | None = None  # set from a look-ahead until its state is remembered
        self._row = 0  # of that state
        # A row for each remembered state, with the features of its last visit.
        self._features = np.zeros((memory, n_active), np.int32)
        self._elements = np.zeros((memory, len(elements)), np.float32)
        self._policies = np.zeros((memory, *registers.shares.shape), np.float32)
        self._allowed = np.zeros((memory, self.n_choices), np.bool_)
        self._outcomes = np.zeros((memory, *self._modelled.shape), np.float32)
        self.record = TrackRecord(self._outcomes, tilings)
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
            self._expect(self._features[row], self._policies[row])
            first = _find(self._elements, row, self._elements[row])  # Version 1 has several rows a state.
            self._outcomes[row] = self._outcomes[first]
            self.record.fill_untried(first, self._modelled, self._outcomes[row])
        count: int = min(most, BACKUPS_PER_REFRESH - since, 1 + OUTCOMES_PER_THOUGHT // self._modelled.size)
        memory = (self._elements, self._outcomes, self._allowed, self.record.tried)
        back_up(self.plan, self.evaluation, *memory, count, self._rate, *self._bonuses(), self._seed)
        return count

    def warm_up(self) -> None:
        self.think(1)
        self.record.end_trial(self.course, self._now, 0.0)
        self.record.begin_trial(0, 0, self._now, self._promised, self._leads)

    def mend(self) -> None:
        super().mend()
        np.clip(self._remembered, 0, len(self._features), out=self._remembered)
        np.clip(self._backups, 0, None, out=self._backups)
        self._features %= self._n_features
        self.record.mend()

    def propose(self, values: Floats, active: Indices, step: int) -> None:
        self._luck = None
        super().propose(values, active, step)

    def _bonuses(self) -> tuple[float, float]:
        """The optimism and the hope. Without tiles, nothing tells where an option has been tried."""
        return self._optimism, self.record.hope if self._optimism and len(self._tilings) else NO_HOPE

    def _expect(self, features: Indices, policies: Singles) -> None:
        expect(self._ask(features), policies, self._tilings, self._from_zero, self._modelled)

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        if not _read_state(values, self._places, self.registers.shares, self._now, self._policy):
            self.preferred[:] = 1
            return
        self._expect(active, self._policy)
        self._row = row = _find(self._elements, self._remembered.item(), self._now)
        recorded, trust = self._modelled, np.zeros(self.n_choices)
        if row < self._remembered.item():
            recorded, trust = self._outcomes[row].copy(), self.record.trust(row)
            self.record.fill_untried(row, self._modelled, recorded)
        look_ahead(
            self.plan, self.evaluation, self._now, self._modelled, recorded, trust,
            self.allowed, self.record.tried, *self._bonuses(), self._doubt,
            self._promised, self._leads, self.worths, self.preferred, self.reports,
        )  # fmt: skip
        self._luck = chance(self._seed, step, FIRST_FREE_DRAW)

    def _learn(self, active: Indices) -> None:
        record, course = self.record, self.course[0]
        if self._luck is None:
            if course["free"] or not course["continuous"]:
                record.abandon_trial()
            return
        if course["continuous"]:
            earned = course["trial_reward"] - self.plan["gain"].item() * course["trial_ticks"]
            record.end_trial(self.course, self._now, earned + self.reports[VALUE])
        row = self._remember(active, self._luck)
        record.begin_trial(row, int(course["choice"]), self._now, self._promised, self._leads)

    def _remember(self, active: Indices, luck: float) -> int:
        """The row for the present state: the one that it has, or an empty one, or one at random."""
        row, memory = self._row, len(self._elements)
        if row == self._remembered.item():
            self._remembered[0] = min(row + 1, memory)
            row = row if row < memory else int(luck * memory)
            self._elements[row], self.record.tries[row] = self._now, 0
        self._features[row], self._policies[row], self._allowed[row] = active, self._policy, self.allowed
        self.record.fill_untried(row, self._modelled, self._outcomes[row])
        return row
