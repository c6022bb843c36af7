"""What a planner's own trials have led to, and which options it has not tried of late.

Demons generalize, so each lesson blurs their answers about other states, and a planner seeks out those
errors. Where it has tried an option, it therefore plans from the mean of what happened.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Records, Singles
from robotd.behavior.learner import LARGEST_REWARD, NEGLIGIBLE, NO_CHOICE, words
from robotd.jit import njit

# An option's outcome, in order: these three, and then each element of the state at its end.
ENDS, REWARD, DURATION, FIRST_ELEMENT = range(4)
MOST_TRIALS, LONG_RUN_TRIALS = 20, 1000  # that a mean spans
# An option that has not been tried of late is supposed to pay this share of the long-run reward.
HOPE = 0.7
# While recent trials pay less than that, a reward may have moved, and its mean spans only so many.
DISAPPOINTED_TRIALS = 2
# A try is forgotten over so many trials for each option and element.
FORGETTING = 5
LARGEST_SINGLE = 1e30
# An option's tries in a state are counted for its elements, and for its reward with its duration.
OUTCOMES, REWARDS = range(2)

# Of trials. `product` over `square` is the share of the record's lead over the model that came true.
LONG_RUN = np.dtype(
    [(name, "f8") for name in ("trials", "reward", "recent_reward", "largest", "ticks", "product", "square")]
)
# Where the present trial began, what the model said it was worth, and how much more the record did.
UNDER_WAY = np.dtype([("row", "i8"), ("choice", "i8"), ("promised", "f8"), ("lead", "f8")])


@njit(cache=True)
def _end_trial(
    long_runs: Records, trials: Records, courses: Records, tries: Singles, outcomes: Singles, now: Singles,
    worth: float,
) -> None:  # fmt: skip
    long_run, trial, course = long_runs[0], trials[0], courses[0]
    # One wild reading must not have the planner search for its like for hours.
    most = min(2 * long_run.largest or np.inf, LARGEST_SINGLE)
    reward = min(max(course.trial_reward, -most), most)
    long_run.largest = max(long_run.largest, abs(reward))
    disappointed = long_run.recent_reward < long_run.reward - (1 - HOPE) * abs(long_run.reward)
    long_run.trials = min(long_run.trials + 1, LONG_RUN_TRIALS)
    long_run.reward += (reward - long_run.reward) / long_run.trials + NEGLIGIBLE
    long_run.ticks += (course.trial_ticks - long_run.ticks) / long_run.trials
    recent = min(long_run.trials, MOST_TRIALS)
    long_run.recent_reward += (reward - long_run.recent_reward) / recent + NEGLIGIBLE
    if trial.choice == NO_CHOICE:
        return
    if abs(trial.lead) + abs(worth - trial.promised) < LARGEST_REWARD:
        long_run.product += (trial.lead * (worth - trial.promised) - long_run.product) / long_run.trials
        long_run.square += (trial.lead * trial.lead - long_run.square) / long_run.trials

    outcome, counts = outcomes[trial.row, trial.choice], tries[trial.row, trial.choice]
    if counts[OUTCOMES] == 0:
        outcome[:] = 0
    counts[OUTCOMES] = min(counts[OUTCOMES] + 1, MOST_TRIALS)
    counts[REWARDS] = min(counts[REWARDS] + 1, DISAPPOINTED_TRIALS if disappointed else MOST_TRIALS)
    outcome[ENDS] = 1
    outcome[REWARD] += (reward - outcome[REWARD]) / counts[REWARDS]
    outcome[DURATION] += (course.trial_ticks - outcome[DURATION]) / counts[REWARDS]
    for j in range(len(now)):
        outcome[FIRST_ELEMENT + j] += (now[j] - outcome[FIRST_ELEMENT + j]) / counts[OUTCOMES]
    for j in range(len(outcome)):
        outcome[j] *= abs(outcome[j]) > 1e-20  # It would reach denormals.


@njit(cache=True)
def _note_try(tried: Floats, tilings: Indices, now: Singles, choice: int) -> None:
    kept = 1 - 1 / (FORGETTING * tried.size)
    for tiling in range(len(tilings)):
        for tile in range(tilings[tiling, 0], tilings[tiling, 1]):
            for option in range(len(tried)):
                tried[option, tile] = kept * tried[option, tile] + NEGLIGIBLE
            if now[tile]:
                tried[choice, tile] = 1 / len(tilings)


class TrackRecord:
    """Its means take the place of the model's answers among the planner's `outcomes`, by [row, option].

    `tried[option]·φ` is 1 where an option has just been tried, and fades.
    """

    def __init__(self, outcomes: Singles, tilings: Indices) -> None:
        memory, n_options, size = outcomes.shape
        self._outcomes, self._tilings = outcomes, tilings
        self._long_run, self._under_way = np.zeros(1, LONG_RUN), np.zeros(1, UNDER_WAY)
        self.tries = np.zeros((memory, n_options, 2), np.float32)
        self.tried = np.zeros((n_options, size - FIRST_ELEMENT))
        self.learned: dict[str, NDArray[Any]] = {"tries": self.tries, "tried": self.tried}
        self.learned["long_run"] = words(self._long_run)
        self.transient = {"under_way": words(self._under_way)}
        self.abandon_trial()

    @property
    def hope(self) -> float:
        """A reward a tick."""
        long_run = self._long_run[0]
        return float(HOPE * max(long_run["reward"], 0) / max(long_run["ticks"], 1))

    def trust(self, row: int) -> Floats:
        """By option: the weight of its mean in a remembered state, against the model's answer.

        The model also sees the features that the state leaves out, and so may be the better.
        """
        long_run = self._long_run[0]
        share = min(max((long_run["product"] + NEGLIGIBLE) / (long_run["square"] + NEGLIGIBLE), 0), 1)
        evidence: Floats = share * self.tries[row, :, OUTCOMES].astype(np.float64)
        return evidence / (evidence + (1 - share) + NEGLIGIBLE)

    def fill_untried(self, row: int, modelled: Singles, outcomes: Singles) -> None:
        np.copyto(outcomes, modelled, where=self.tries[row, :, OUTCOMES, None] == 0)

    def begin_trial(self, row: int, choice: int, now: Singles, promised: Floats, leads: Floats) -> None:
        self._under_way[0] = row, choice, promised[choice], leads[choice]
        if choice != NO_CHOICE:
            _note_try(self.tried, self._tilings, now, choice)

    def end_trial(self, course: Records, now: Singles, worth: float) -> None:
        """It ended in the state `now`, and so proved to have this `worth`."""
        _end_trial(self._long_run, self._under_way, course, self.tries, self._outcomes, now, worth)

    def abandon_trial(self) -> None:
        self._under_way["choice"] = NO_CHOICE

    def mend(self) -> None:
        self._under_way["row"] %= len(self.tries)
        np.clip(self._under_way["choice"], NO_CHOICE, len(self.tried) - 1, out=self._under_way["choice"])
        np.clip(np.nan_to_num(self.tries), 0, MOST_TRIALS, out=self.tries)
        self._long_run["trials"] = np.nan_to_num(self._long_run["trials"]).clip(0)
