"""Follows a few demons online, and scores the on-policy ones against their true returns."""

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.horde.horde import Horde
from robotd.jit import njit
from robotd.scoring.excursions import Excursions
from robotd.scoring.questions import SLOT, is_on_policy, places_of
from robotd.scoring.returns import BETA, PREDICTION, R, Z, note_tick, true_returns

# Long enough for the return to become known at β = 0.001.
HISTORY_TICKS = 8192
# Scores forget, so that they show progress: over a quarter of the run so far, within these bounds.
SHORTEST_SCORE_TICKS, LONGEST_SCORE_TICKS = 500, 6000


@njit(cache=True)
def _score(history: Floats, first: int, end: int, sums: Floats) -> int:
    """Adds the ticks from `first` whose return is known to the sums of 1, G, G² and squared error.

    Returns the first tick that is still to be scored.
    """
    recent = np.empty((4, end - first))
    for row in range(4):
        for t in range(first, end):
            recent[row, t - first] = history[row, t % HISTORY_TICKS]
    returns = true_returns(recent[R], recent[Z], recent[BETA])
    unscored = first
    for t in range(len(returns)):
        if np.isfinite(returns[t]):
            terms = (1.0, returns[t], returns[t] ** 2, (recent[PREDICTION, t] - returns[t]) ** 2)
            memory = min(max((first + t) / 4, SHORTEST_SCORE_TICKS), LONGEST_SCORE_TICKS)
            for i in range(4):
                sums[i] += terms[i] - sums[i] / memory
                if abs(sums[i]) < 1e-100:
                    sums[i] = 0.0
            unscored = first + t + 1
    return unscored


class Watch:
    def __init__(self, blueprint: Blueprint, excursions: Excursions | None) -> None:
        self._excursions = excursions
        demons = blueprint.watched.tolist()
        self.names = [blueprint.catalog.name(demon) for demon in demons]
        self._places = places_of(blueprint, demons)
        self._on_policy = is_on_policy(blueprint)[demons]
        self._history = np.zeros((len(demons), 4, HISTORY_TICKS))
        self._ticks = 0
        self._unscored = [0] * len(demons)
        self._sums = np.zeros((len(demons), 4))
        self._cut = True
        self.cuts = 0

    def record(self, horde: Horde) -> None:
        at = self._ticks % HISTORY_TICKS
        note_tick(self._history, at, self._places, horde.predictions, horde.r, horde.z, horde.beta)
        if self._cut:
            self._history[:, BETA, at] = np.nan
            self._cut = False
        self._ticks += 1

    def cut(self) -> None:
        self._cut = True
        self.cuts += 1

    def forget(self, slots: NDArray[np.int64]) -> None:
        """These demons now ask other questions, of which their scores say nothing."""
        for k in np.flatnonzero((self._places[:, SLOT, None] == slots).any(axis=1)):
            self._sums[k], self._unscored[k] = 0, self._ticks
            if self._excursions:
                self._excursions.forget(self.names[k])

    def warm_up(self, horde: Horde) -> None:
        note_tick(self._history, 0, self._places[:0], horde.predictions, horde.r, horde.z, horde.beta)
        _score(np.zeros((4, HISTORY_TICKS)), 0, 0, np.zeros(4))

    def report(self) -> dict[str, dict[str, float]]:
        """Each demon's latest prediction, and how well it has lately predicted its true returns."""
        report, tested = {}, self._excursions.report() if self._excursions else {}
        for k, name in enumerate(self.names):
            latest = self._history[k, PREDICTION, (self._ticks - 1) % HISTORY_TICKS]
            report[name] = {"prediction": float(f"{latest:.4g}")}
            if self._on_policy[k]:
                first = max(self._unscored[k], self._ticks - HISTORY_TICKS)
                self._unscored[k] = _score(self._history[k], first, self._ticks, self._sums[k])
                report[name] |= _scores(*self._sums[k].tolist())
            report[name] |= tested.get(name, {})
        return report


def _scores(count: float, total: float, squares: float, errors: float) -> dict[str, float]:
    if not count:
        return {}
    scores = {"error": float(f"{(errors / count) ** 0.5:.4g}")}
    spread = squares - total**2 / count
    if spread > 1e-9 * squares:
        scores["explained"] = round(1 - errors / spread, 3)
    return scores
