"""What all learners share: following a choice to its end, and telling which actions were their own.

A learner offers chances over its choices, and the config's policies turn those into b(·|s). Only once the
action is drawn from b does the learner draw which choice, if any, that action came from. So b is exact
however learners and rules are stacked, and an action that a rule chose earns the learner no credit.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Mask, Records
from robotd.jit import njit

NO_CHOICE = -1
ENDLESS_TICKS = 2**31 - 1
VALUE, ERROR, FIRST_CHOICE = range(3)  # places in a learner's reports
# As plain ints, each would have numba compile `chance` once more.
ENDING_DRAW, CREDIT_DRAW, FIRST_FREE_DRAW = np.arange(3)
AVERAGED_DECISIONS = 1000
# A decaying value is cut to zero before it becomes denormal and slow.
NEGLIGIBLE = 1e-100
LARGEST_REWARD = 1e100  # whose square is still finite

# A *hold* lasts from one decision to the next. A *trial* lasts as long as a choice, or one hold without one.
COURSE = np.dtype(
    [
        ("choice", "i8"),
        ("free", "i8"),  # whether this decision begins a trial
        ("deciding", "i8"),  # whether this tick is a decision
        ("unlearned", "i8"),  # whether this tick is yet to be learned from
        ("continuous", "i8"),  # whether every tick since the last decision was
        ("age_ticks", "i8"),
        ("survival", "f8"),  # the chance that the choice's β has not ended it in this hold
        ("hold_reward", "f8"),
        ("hold_ticks", "f8"),
        ("trial_reward", "f8"),  # discounted, like the next
        ("trial_ticks", "f8"),
        ("discount", "f8"),
    ]
)
AVERAGE = np.dtype([("reward", "f8"), ("ticks", "f8")])


class LearnerRegisters(NamedTuple):
    """Where in the array of values a learner reads and writes."""

    reward: int
    beta: int  # ends the sum of rewards
    influence: int  # the share of b(·|s) that is this learner's
    endings: Indices  # each choice's β
    initiation: Indices
    shares: Indices  # [choice, action]: each choice's π
    chances: Indices  # written: the chance of following each choice
    longest_ticks: Indices  # by choice; a count, not a place


def words(record: Records) -> NDArray[np.int64]:
    """A record of 8-byte fields as a plain array on the same memory."""
    return record.view(np.int64)


@njit(cache=True)
def chance(seed: int, step: int, draw: int) -> float:
    """A number in [0, 1) that depends on these counters alone, by SplitMix64."""
    mixed = np.uint64(0)
    for part in (np.uint64(seed), np.uint64(step), np.uint64(draw)):
        mixed = (mixed ^ part) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
    return float(mixed >> np.uint64(11)) * 2.0**-53


@njit(cache=True)
def _goes_on(beta: float) -> float:
    return min(max(1 - beta, 0.0), 1.0) if np.isfinite(beta) else 0.0


@njit(cache=True)
def _observe(
    courses: Records, averages: Records, endings: Indices, values: Floats, reward: int, beta: int
) -> None:
    course = courses[0]
    if course.deciding:
        course.hold_reward, course.hold_ticks, course.survival = 0.0, 0.0, 1.0
        if course.free:
            course.trial_reward, course.trial_ticks, course.discount = 0.0, 0.0, 1.0
    if course.unlearned:
        course.continuous = 0
    course.deciding, course.unlearned = 0, 1
    # An unknown reward counts as an average one.
    earned = values[reward] if abs(values[reward]) < LARGEST_REWARD else averages[0].reward
    course.hold_reward += earned
    course.hold_ticks += 1
    course.trial_reward += course.discount * earned
    course.trial_ticks += course.discount
    course.discount *= _goes_on(values[beta]) if course.discount > NEGLIGIBLE else 0.0
    if course.choice != NO_CHOICE:
        course.age_ticks += 1
        course.survival *= _goes_on(values[endings[course.choice]])


@njit(cache=True)
def _average(courses: Records, averages: Records, values: Floats, reward: int, window_ticks: int) -> bool:
    """Takes the tick's reward into the average. Tells whether the tick is a decision."""
    average = averages[0]
    if abs(values[reward]) < LARGEST_REWARD:
        average.ticks = min(average.ticks + 1, window_ticks)
        average.reward += (values[reward] - average.reward) / average.ticks
        if abs(average.reward) < NEGLIGIBLE:
            average.reward = 0.0
    courses[0].unlearned = 0
    return bool(courses[0].deciding)


@njit(cache=True)
def _has_ended(courses: Records, longest_ticks: Indices, seed: int, step: int) -> bool:
    course = courses[0]
    course.deciding = 1
    course.free = (
        course.choice == NO_CHOICE
        or course.age_ticks >= longest_ticks[course.choice]
        or chance(seed, step, ENDING_DRAW) >= course.survival
    )
    return bool(course.free)


@njit(cache=True)
def _find_allowed(initiation: Indices, values: Floats, allowed: Mask) -> None:
    """The robot must do something: where no choice may start, all may."""
    for choice in range(len(allowed)):
        allowed[choice] = abs(values[initiation[choice]]) > 0
    if not allowed.any():
        allowed[:] = True


@njit(cache=True)
def _mix(preferred: Floats, allowed: Mask, explore: float, mixed: Floats) -> None:
    total, count = 0.0, allowed.sum()
    for choice in range(len(mixed)):
        total += allowed[choice] * preferred[choice]
    for choice in range(len(mixed)):
        share = preferred[choice] / total if total > 0 else 1 / count
        mixed[choice] = allowed[choice] * ((1 - explore) * share + explore / count)


@njit(cache=True)
def _offer(courses: Records, mixed: Floats, offered: Floats, values: Floats, places: Indices) -> None:
    course = courses[0]
    for choice in range(len(offered)):
        offered[choice] = mixed[choice] if course.free else choice == course.choice
        values[places[choice]] = offered[choice]


@njit(cache=True)
def _credit(
    courses: Records, offered: Floats, shares: Indices, values: Floats, action: int, weight: float,
    reports: Floats, seed: int, step: int,
) -> None:  # fmt: skip
    """Draws the choice that led to the action, by Bayes's rule. `weight` is the learner's say over b(a|s)."""
    course, left = courses[0], chance(seed, step, CREDIT_DRAW)
    if not course.free:
        return
    course.choice, course.age_ticks = NO_CHOICE, 0
    reports[FIRST_CHOICE:] = 0.0
    for choice in range(len(offered)):
        left -= weight * offered[choice] * values[shares[choice, action]]
        if left < 0:
            course.choice = choice
            reports[FIRST_CHOICE + choice] = 1.0
            return


@njit(cache=True)
def scatter(values: Floats, places: Indices, source: Floats) -> None:
    for i in range(len(places)):
        if places[i] >= 0:
            values[places[i]] = source[i]


class Learner(ABC):
    """Call `observe` on every tick. At a decision, also `propose`, draw the action from b, and `commit`.

    Then call `learn`, which alone changes the arrays of `learned`. All other state is in `transient`.
    """

    def __init__(self, registers: LearnerRegisters, *, explore: float, decide_every: int, seed: int) -> None:
        self.registers, self._explore, self._seed = registers, explore, seed
        self._window_ticks = AVERAGED_DECISIONS * decide_every
        self.n_choices = len(registers.chances)
        self.course, self.average = np.zeros(1, COURSE), np.zeros(1, AVERAGE)
        self.course["choice"] = NO_CHOICE
        self._continuous = self.course["continuous"]
        self.preferred = np.full(self.n_choices, 1 / max(self.n_choices, 1))  # before exploration
        self.offered = self.preferred.copy()
        self.shown = self.preferred.copy()  # what was offered when a trial last began
        self.allowed = np.ones(self.n_choices, np.bool_)
        self.reports = np.zeros(FIRST_CHOICE + self.n_choices)
        self.learned: dict[str, NDArray[Any]] = {"average": words(self.average)}
        self.transient: dict[str, NDArray[Any]] = {
            "course": words(self.course),
            "offered": self.offered,
            "reports": self.reports,
        }

    def observe(self, values: Floats) -> None:
        _observe(
            self.course,
            self.average,
            self.registers.endings,
            values,
            self.registers.reward,
            self.registers.beta,
        )

    def propose(self, values: Floats, active: Indices, step: int) -> None:
        """Writes the chance of following each choice."""
        if _has_ended(self.course, self.registers.longest_ticks, self._seed, step):
            _find_allowed(self.registers.initiation, values, self.allowed)
            self._prefer(values, active, step)
            _mix(self.preferred, self.allowed, self._explore, self.shown)
        _offer(self.course, self.shown, self.offered, values, self.registers.chances)

    def commit(self, values: Floats, action: int, behavior: Floats, step: int) -> None:
        registers = self.registers
        weight = values[registers.influence] / behavior[action] if behavior[action] > 0 else 0.0
        _credit(
            self.course,
            self.offered,
            registers.shares,
            values,
            action,
            weight,
            self.reports,
            self._seed,
            step,
        )

    def learn(self, values: Floats, active: Indices) -> None:
        if _average(self.course, self.average, values, self.registers.reward, self._window_ticks):
            self._learn(active)
            self._continuous[0] = 1

    def cut(self) -> None:
        """What comes next does not follow from what came before."""
        self.course["choice"], self.course["continuous"] = NO_CHOICE, 0
        self.reports[ERROR:] = 0

    def warm_up(self) -> None:  # noqa: B027
        """Calls the kernels that a first decision leaves out. Only for a learner that is then thrown away."""

    def mend(self) -> None:
        """After the arrays were filled from a file: the kernels index by some of them unchecked."""
        np.clip(self.course["choice"], NO_CHOICE, self.n_choices - 1, out=self.course["choice"])

    @abstractmethod
    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        """Fills `preferred` for the trial that begins."""

    @abstractmethod
    def _learn(self, active: Indices) -> None:
        """After each decision. The course holds the rewards up to it, and the choice from it on."""
