"""Learners that need no critic: any reward, however late, becomes each trial's degree of success.

An automaton has one probability for each choice, and no view of the state. Nor has a bandit, which keeps
each choice's mean success, and so sorts many choices in a few trials each.

A search unit fires with probability p = 1 / (1 + exp(-w·x)). In a team, hidden units see the features. Output
units also see which hidden units fired, and each halves the choices that are left.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Mask, Records
from robotd.behavior.learner import (
    ENDLESS_TICKS,
    ERROR,
    FIRST_FREE_DRAW,
    NEGLIGIBLE,
    NO_CHOICE,
    VALUE,
    Learner,
    LearnerRegisters,
    chance,
    words,
)
from robotd.jit import njit

REMEMBERED_TRIALS = 200

# The range of recent trials' rewards.
SCALE = np.dtype([("low", "f8"), ("high", "f8"), ("mean", "f8"), ("mean_ticks", "f8"), ("trials", "f8")])
# The trial whose reward is now coming in, and the place of the oldest hold that waits for its own.
JUDGED = np.dtype([("reward", "f8"), ("ticks", "f8"), ("place", "i8")])
CHOICE, IS_LAST = range(2)  # the columns of the waiting holds


@njit(cache=True)
def _success(scales: Records, reward: float, ticks: float, average: float) -> float:
    """From 0 to 1, and linear in the reward, so that the best choice stays the best. NaN: all are alike."""
    scale = scales[0]
    scale.trials = min(scale.trials + 1, REMEMBERED_TRIALS)
    scale.mean_ticks += (ticks - scale.mean_ticks) / scale.trials
    score = reward - average * (ticks - scale.mean_ticks)  # A long trial pays for its time.
    if scale.trials == 1:
        scale.low = scale.high = score
    scale.mean += (score - scale.mean) / scale.trials
    scale.low = min(score, scale.low + (scale.mean - scale.low) / REMEMBERED_TRIALS)
    scale.high = max(score, scale.high + (scale.mean - scale.high) / REMEMBERED_TRIALS)
    if scale.high - scale.low <= 1e-9 * abs(scale.mean) + NEGLIGIBLE:
        scale.low = scale.high = scale.mean = score
        return np.nan
    return float((score - scale.low) / (scale.high - scale.low))


@njit(cache=True)
def _judge(
    courses: Records, averages: Records, judged: Records, scales: Records, waiting: Indices, reports: Floats
) -> tuple[int, float]:
    """The place of a trial whose reward is now complete, and its success; or a success of NaN."""
    course, trial = courses[0], judged[0]
    if not course.continuous:
        waiting[:, CHOICE] = NO_CHOICE
        trial.reward = trial.ticks = 0.0
    waiting[trial.place - 1, IS_LAST] = course.free
    success = np.nan
    if waiting[trial.place, CHOICE] != NO_CHOICE:
        trial.reward += course.hold_reward
        trial.ticks += course.hold_ticks
        if waiting[trial.place, IS_LAST]:
            success = _success(scales, trial.reward, trial.ticks, averages[0].reward)
            reports[VALUE], reports[ERROR] = scales[0].mean, trial.reward - scales[0].mean
            trial.reward = trial.ticks = 0.0
    return trial.place, success


@njit(cache=True)
def _queue(courses: Records, judged: Records, waiting: Indices, memos: Floats, memo: Floats) -> None:
    trial = judged[0]
    waiting[trial.place, CHOICE] = courses[0].choice
    for i in range(len(memo)):
        memos[trial.place, i] = memo[i]
    trial.place = (trial.place + 1) % len(waiting)


class Reinforced(Learner):
    """A hold earns the reward that comes `delay_decisions` later. `memo` is kept with it until then."""

    def __init__(
        self, registers: LearnerRegisters, *, delay_decisions: int, memo_size: int, **shared: Any
    ) -> None:
        super().__init__(registers, **shared)
        self._scale, self._judged = np.zeros(1, SCALE), np.zeros(1, JUDGED)
        self._waiting = np.full((delay_decisions + 1, 2), NO_CHOICE, np.int32)
        self.memo = np.zeros(memo_size)
        self._memos = np.zeros((delay_decisions + 1, memo_size))
        self.learned["scale"] = words(self._scale)
        self.transient["memo"] = self.memo
        # Named by the delay, so that after a reload that changes it they all start empty.
        queue: dict[str, NDArray[Any]] = {
            "judged": words(self._judged),
            "waiting": self._waiting,
            "memos": self._memos,
        }
        self.transient |= {f"{name}_{delay_decisions}": array for name, array in queue.items()}

    def warm_up(self) -> None:
        self._reinforce(0, self._memos[0], 1.0)

    def mend(self) -> None:
        super().mend()
        self._judged["place"] %= len(self._waiting)
        self._waiting[:, CHOICE] = np.clip(self._waiting[:, CHOICE], NO_CHOICE, self.n_choices - 1)

    def _learn(self, active: Indices) -> None:
        place, success = _judge(
            self.course, self.average, self._judged, self._scale, self._waiting, self.reports
        )
        if success == success:
            self._reinforce(int(self._waiting[place, CHOICE]), self._memos[place], success)
        _queue(self.course, self._judged, self._waiting, self._memos, self.memo)

    @abstractmethod
    def _reinforce(self, choice: int, memo: Floats, success: float) -> None: ...


@njit(cache=True)
def reinforce_automaton(
    probabilities: Floats, choice: int, success: float, rate: float, penalty: float
) -> None:
    """Linear reward-penalty; with no penalty, reward-inaction. A success between 0 and 1 blends the two."""
    others = max(len(probabilities) - 1, 1)
    for i in range(len(probabilities)):
        p = probabilities[i]
        p += rate * success * ((i == choice) - p) + penalty * (1 - success) * ((i != choice) / others - p)
        probabilities[i] = max(p, NEGLIGIBLE)


class Automaton(Reinforced):
    def __init__(self, registers: LearnerRegisters, *, rate: float, penalty: float, **shared: Any) -> None:
        super().__init__(registers, memo_size=0, **shared)
        self._rate, self._penalty = rate, penalty
        self.learned["probabilities"] = self.preferred

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        """They are the same in every state."""

    def _reinforce(self, choice: int, memo: Floats, success: float) -> None:
        reinforce_automaton(self.preferred, choice, success, self._rate, self._penalty)


# A bandit's evidence about a choice fades over so many trials for each choice, so that it looks again.
FADING_TRIALS = 25
# The mean success of all trials counts as so many of each choice's own.
PRIOR_TRIALS = 0.5
USUAL = np.dtype([("trials", "f8"), ("mean", "f8"), ("variance", "f8")])


@njit(cache=True)
def reinforce_bandit(
    usuals: Records, means: Floats, tries: Floats, choice: int, success: float, rate: float
) -> None:
    usual = usuals[0]
    usual.trials = min(usual.trials + 1, REMEMBERED_TRIALS)
    usual.mean += (success - usual.mean) / usual.trials
    usual.variance += ((success - usual.mean) ** 2 - usual.variance) / usual.trials + NEGLIGIBLE
    for i in range(len(tries)):
        tries[i] = tries[i] * (1 - 1 / (FADING_TRIALS * len(tries))) + NEGLIGIBLE
    step = max(1 / (tries[choice] + 1), rate)
    means[choice] += step * (success - means[choice])
    tries[choice] = 1 / step


@njit(cache=True)
def prefer_hopefully(
    usuals: Records,
    means: Floats,
    tries: Floats,
    allowed: Mask,
    optimism: float,
    doubt: float,
    preferred: Floats,
) -> None:
    """A softmax of each choice's mean plus `optimism` standard errors, in standard deviations."""
    usual, best = usuals[0], -np.inf
    deviation = np.sqrt(usual.variance + NEGLIGIBLE)
    for i in range(len(means)):
        count = tries[i] + PRIOR_TRIALS
        preferred[i] = tries[i] / count * (means[i] - usual.mean) / deviation + optimism / np.sqrt(count)
        best = max(best, preferred[i]) if allowed[i] else best
    for i in range(len(means)):
        preferred[i] = np.exp(min(preferred[i] - best, 0.0) / (doubt + NEGLIGIBLE))


class Bandit(Reinforced):
    def __init__(
        self, registers: LearnerRegisters, *, rate: float, optimism: float, doubt: float, **shared: Any
    ) -> None:
        super().__init__(registers, memo_size=0, **shared)
        self._rate, self._optimism, self._doubt = rate, optimism, doubt
        self._usual, self.means, self.tries = np.zeros(1, USUAL), *np.zeros((2, self.n_choices))
        self.learned |= {"usual": words(self._usual), "means": self.means, "tries": self.tries}

    def mend(self) -> None:
        super().mend()
        for array in (self._usual.view(np.float64), self.means, self.tries):
            array[:] = np.nan_to_num(array).clip(0, ENDLESS_TICKS)

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        known = (self._usual, self.means, self.tries)
        prefer_hopefully(*known, self.allowed, self._optimism, self._doubt, self.preferred)

    def _reinforce(self, choice: int, memo: Floats, success: float) -> None:
        reinforce_bandit(self._usual, self.means, self.tries, choice, success, self._rate)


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
def reinforce_team(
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
        self, registers: LearnerRegisters, *, n_features: int, n_active: int, hidden: int, rate: float,
        penalty: float, **shared: Any,
    ) -> None:  # fmt: skip
        n_outputs = len(registers.chances) - 1
        super().__init__(registers, memo_size=n_active + 2 * hidden + n_outputs, **shared)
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
        reinforce_team(self.weights, self.lateral, memo, choice, success, self._rate, self._penalty)
