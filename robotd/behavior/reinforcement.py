"""For learners that need no critic: turns any reward, however late, into each trial's degree of success."""

from abc import abstractmethod
from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.behavior.learner import ERROR, NEGLIGIBLE, NO_CHOICE, VALUE, Arrays, Learner, Record, Taps, words
from robotd.jit import njit

REMEMBERED_TRIALS = 200

# The range of recent trials' rewards.
SCALE = np.dtype([("low", "f8"), ("high", "f8"), ("mean", "f8"), ("mean_ticks", "f8"), ("trials", "f8")])
# The trial whose reward is now coming in, and the place of the oldest hold that waits for its own.
JUDGED = np.dtype([("reward", "f8"), ("ticks", "f8"), ("place", "i8")])
CHOICE, IS_LAST = range(2)  # the columns of the waiting holds


@njit(cache=True)
def _success(scales: Record, reward: float, ticks: float, average: float) -> float:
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
    courses: Record, averages: Record, judged: Record, scales: Record, waiting: Indices, reports: Floats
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
def _queue(courses: Record, judged: Record, waiting: Indices, memos: Floats, memo: Floats) -> None:
    trial = judged[0]
    waiting[trial.place, CHOICE] = courses[0].choice
    for i in range(len(memo)):
        memos[trial.place, i] = memo[i]
    trial.place = (trial.place + 1) % len(waiting)


class Reinforced(Learner):
    """A hold earns the reward that comes `delay_decisions` later. `memo` is kept with it until then."""

    def __init__(self, taps: Taps, *, delay_decisions: int, memo_size: int, **shared: Any) -> None:
        super().__init__(taps, **shared)
        self._scale, self._judged = np.zeros(1, SCALE), np.zeros(1, JUDGED)
        self._waiting = np.full((delay_decisions + 1, 2), NO_CHOICE, np.int32)
        self.memo = np.zeros(memo_size)
        self._memos = np.zeros((delay_decisions + 1, memo_size))
        self.learned["scale"] = words(self._scale)
        self.passing["memo"] = self.memo
        # Named by the delay, so that after a reload that changes it they all start empty.
        queue: Arrays = {"judged": words(self._judged), "waiting": self._waiting, "memos": self._memos}
        self.passing |= {f"{name}_{delay_decisions}": array for name, array in queue.items()}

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
