"""The adaptive critic, and an actor whose reinforcement is the critic's TD error.

Both step once a trial. With no choices, it is a critic alone, of whatever the behavior does.
"""

from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices, Records
from robotd.behavior.learner import (
    ERROR,
    NEGLIGIBLE,
    NO_CHOICE,
    VALUE,
    Learner,
    LearnerRegisters,
    words,
)
from robotd.jit import njit

# Traces are a list of recent trials, so that a step costs the same however many features there are.
TRACED_TRIALS = 128
LEAST_TRACE = 1e-3
AVERAGED_ERRORS = 1000
MOST_REINFORCEMENT = 10.0  # in units of the usual error
# Past this an actor is as good as certain, and more would only slow its change of mind.
MOST_PREFERENCE = 20.0

ERRORS = np.dtype([("mean_square", "f8"), ("count", "f8")])


@njit(cache=True)
def _value(critic: Floats, active: Indices) -> float:
    total = 0.0
    for feature in active:
        total += critic[feature]
    return total


@njit(cache=True)
def _reinforcement(errors: Records, error: float) -> float:
    """The error over its usual size, so that one step size suits a reward in any units."""
    usual = errors[0]
    usual.count = min(usual.count + 1, AVERAGED_ERRORS)
    usual.mean_square += (error * error - usual.mean_square) / usual.count
    if usual.mean_square < NEGLIGIBLE:
        usual.mean_square = 0.0
        return 0.0
    return float(min(max(error / np.sqrt(usual.mean_square), -MOST_REINFORCEMENT), MOST_REINFORCEMENT))


@njit(cache=True)
def learn(
    courses: Records, averages: Records, errors: Records, critic: Floats, actor: Floats,
    newest: Indices, traces: Floats, features: Indices, directions: Floats, active: Indices, reports: Floats,
    rate: float, critic_rate: float, lam: float,
) -> None:  # fmt: skip
    """TD(λ) from the newest traced trial into the state `active`."""
    course, n_active, n_choices = courses[0], len(active), actor.shape[1]
    if not course.continuous:
        traces[:] = 0.0
    if not course.free:
        return
    reports[VALUE], reports[ERROR] = _value(critic, active), 0.0
    if traces[newest[0]] == 0:
        return
    # Without its average, a steady reward would praise every early choice until the critic caught up.
    reward = course.trial_reward - (averages[0].reward * course.trial_ticks if n_choices else 0.0)
    error = reward + course.discount * reports[VALUE] - _value(critic, features[newest[0]])
    reports[ERROR] = error
    actor_step, most = rate * _reinforcement(errors, error) / n_active, MOST_PREFERENCE / n_active
    # In a state that lasts, the traces add up. Past one whole error, the critic would overshoot.
    critic_step = min(critic_rate, 1 / traces.sum()) * error / n_active
    for trial in range(len(traces)):
        trace = traces[trial]
        if trace > 0:
            for feature in features[trial]:
                critic[feature] += critic_step * trace
                for choice in range(n_choices):
                    moved = actor[feature, choice] + actor_step * trace * directions[trial, choice]
                    actor[feature, choice] = min(max(moved, -most), most)
            trace *= course.discount * lam
            traces[trial] = trace if trace > LEAST_TRACE else 0.0


@njit(cache=True)
def prefer(actor: Floats, active: Indices, allowed: Any, preferred: Floats) -> None:
    """A softmax over the choices that may start."""
    total = 0.0
    for choice in range(len(preferred)):
        preference = 0.0
        for feature in active:
            preference += actor[feature, choice]
        preferred[choice] = allowed[choice] * np.exp(preference)
        total += preferred[choice]
    for choice in range(len(preferred)):
        preferred[choice] /= total


@njit(cache=True)
def _doubt(
    courses: Records, actor: Floats, active: Indices, allowed: Any, preferred: Floats, step: float
) -> None:
    """Draws the actor toward even chances, so that it stays certain only where reinforcement keeps it so."""
    if courses[0].free and courses[0].choice != NO_CHOICE:
        count = allowed.sum()
        for feature in active:
            for choice in range(len(preferred)):
                actor[feature, choice] += step / len(active) * (allowed[choice] / count - preferred[choice])


@njit(cache=True)
def _trace(
    courses: Records, preferred: Floats, active: Indices,
    newest: Indices, traces: Floats, features: Indices, directions: Floats,
) -> None:  # fmt: skip
    """The critic learns from every trial, and the actor from those that were its own."""
    course = courses[0]
    if course.free:
        trial = newest[0] = (newest[0] + 1) % len(traces)
        traces[trial] = 1.0
        for i in range(len(active)):
            features[trial, i] = active[i]
        for choice in range(len(preferred)):
            own = course.choice != NO_CHOICE
            directions[trial, choice] = (choice == course.choice) - preferred[choice] if own else 0.0


class ActorCritic(Learner):
    def __init__(
        self, registers: LearnerRegisters, *, n_features: int, n_active: int, rate: float, critic_rate: float,
        lam: float, doubt: float, **shared: Any,
    ) -> None:  # fmt: skip
        super().__init__(registers, **shared)
        self._steps, self._doubt_step = (rate, critic_rate, lam), rate * doubt
        self.critic, self.actor = np.zeros(n_features), np.zeros((n_features, self.n_choices))
        self._errors = np.zeros(1, ERRORS)
        self._newest, self._features = np.zeros(1, np.int32), np.zeros((TRACED_TRIALS, n_active), np.int32)
        traces, directions = np.zeros(TRACED_TRIALS), np.zeros((TRACED_TRIALS, self.n_choices))
        self._traced = (self._newest, traces, self._features, directions)
        self.learned |= {"critic": self.critic, "actor": self.actor, "errors": words(self._errors)}
        self.transient |= zip(("newest", "traces", "features", "directions"), self._traced, strict=True)

    def mend(self) -> None:
        super().mend()
        self._newest %= TRACED_TRIALS
        self._features %= len(self.critic)

    def _prefer(self, values: Floats, active: Indices, step: int) -> None:
        prefer(self.actor, active, self.allowed, self.preferred)

    def _learn(self, active: Indices) -> None:
        weights = (self._errors, self.critic, self.actor)
        learn(self.course, self.average, *weights, *self._traced, active, self.reports, *self._steps)
        _doubt(self.course, self.actor, active, self.allowed, self.preferred, self._doubt_step)
        _trace(self.course, self.preferred, active, *self._traced)
