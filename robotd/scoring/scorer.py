"""Scores on-policy demons against their true returns, over a playback or a simulation of any length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.catalog import spread
from robotd.core.agent import Agent
from robotd.scoring.questions import SLOT, Renewals, demons_named, is_on_policy, places_of
from robotd.scoring.returns import BETA, PREDICTION, R, Z, note_tick, true_returns

MOST_DEMONS = 64
WINDOW_S = 10.0
# Ticks wait in a buffer until their returns are known. It holds about this many ticks of one demon.
_BUFFER_TICKS = 2**21
_FEWEST_ROWS, _MOST_ROWS = 2**14, 2**18
_COUNT, _RETURN, _RETURN_SQUARED, _ERROR, _ERROR_SQUARED = range(5)


@dataclass
class Score:
    """How one demon's predictions compare with its returns, over the ticks whose return became known."""

    windows: Floats = field(default_factory=lambda: np.zeros((0, 5)))  # sums, a row for each WINDOW_S

    @property
    def ticks(self) -> int:
        return int(self.windows[:, _COUNT].sum())

    @property
    def mse(self) -> float:
        return self._mean(_ERROR_SQUARED)

    @property
    def bias(self) -> float:
        return self._mean(_ERROR)

    @property
    def mean_return(self) -> float:
        return self._mean(_RETURN)

    @property
    def variance(self) -> float:
        """Of the return, and so the squared error of the best constant."""
        squares = self._mean(_RETURN_SQUARED)
        variance = squares - self.mean_return**2
        return 0.0 if variance <= 1e-12 * squares else variance

    @property
    def explained(self) -> float:
        """1 is perfect, and 0 no better than the best constant. NaN if the return never varied."""
        return 1 - self.mse / self.variance if self.variance else math.nan

    def after(self, seconds: float) -> "Score":
        """Without the windows that begin earlier."""
        windows = self.windows.copy()
        windows[: math.ceil(seconds / WINDOW_S)] = 0
        return Score(windows)

    def curve(self, points: int) -> list[tuple[float, "Score"]]:
        """The run cut into at most so many spans, each with the second at which it ends."""
        step = max(1, math.ceil(len(self.windows) / points))
        ends = [(at, min(at + step, len(self.windows))) for at in range(0, len(self.windows), step)]
        return [(end * WINDOW_S, Score(self.windows[at:end])) for at, end in ends]

    def fields(self) -> dict[str, float]:
        """For a log line, without the figures that have no value."""
        figures = {"error": math.sqrt(self.mse), "bias": self.bias, "explained": self.explained}
        known = {name: float(f"{value:.4g}") for name, value in figures.items() if math.isfinite(value)}
        return {**known, "ticks": self.ticks}

    def add(self, seconds: Floats, predictions: Floats, returns: Floats) -> None:
        window, errors = (seconds / WINDOW_S).astype(np.intp), predictions - returns
        terms = (np.ones_like(returns), returns, returns**2, errors, errors**2)
        sums: Floats = np.stack(
            [np.bincount(window, term, len(self.windows)) for term in terms], axis=1, dtype=float
        )
        sums[: len(self.windows)] += self.windows
        self.windows = sums

    def _mean(self, column: int) -> float:
        return float(self.windows[:, column].sum()) / self.ticks if self.ticks else math.nan


class Scorer:
    """Call `add` after every tick, whether or not the agent ran on it, and `finish` at the end.

    A demon is scored on its latest question. It scores the on-policy ones among the demons and families
    in `names`, or among all; if there are more than `most`, an even sample. Time counts from the first call.
    """

    def __init__(self, names: Sequence[str] = (), *, most: int = MOST_DEMONS) -> None:
        self._wanted, self._most = names, most
        self._scores: dict[str, Score] = {}
        self._questions: dict[str, int] = {}
        self._agent: Agent | None = None
        self._names: list[str] = []
        self._elapsed_ns = self._rows = self._steps = self._cuts = 0
        self._places = np.zeros((0, 3), np.int32)
        self._history: Floats = np.zeros((0, 4, 0))
        self._seconds: Floats = np.zeros(0)

    def add(self, agent: Agent) -> None:
        if agent is not self._agent:
            self._follow(agent)
        if agent.steps != self._steps:
            self._steps, horde, row = agent.steps, agent.horde, self._rows
            note_tick(self._history, row, self._places, horde.predictions, horde.r, horde.z, horde.beta)
            if agent.watch.cuts != self._cuts:
                self._cuts = agent.watch.cuts
                self._history[:, BETA, row] = np.nan
            for k in self._renewals.take():
                self._scores[self._names[k]], self._unscored[k] = Score(), row
            self._seconds[row] = self._elapsed_ns / 1e9
            self._rows += 1
            if self._rows == len(self._seconds):
                self._settle()
        self._elapsed_ns += agent.blueprint.period_ns

    def finish(self) -> dict[str, Score]:
        self._settle()
        return self._scores

    def _follow(self, agent: Agent) -> None:
        """A reload brings another agent. A demon keeps its score if it keeps its name and its question."""
        self._settle()
        blueprint = agent.blueprint
        chosen = np.full(blueprint.n_demons, not self._wanted)
        for name in self._wanted:
            named = demons_named(blueprint, name)
            chosen[named.start : named.stop] = True
        demons = spread(np.flatnonzero(chosen & is_on_policy(blueprint)), self._most)
        self._names = [blueprint.catalog.name(demon) for demon in demons]
        questions = blueprint.keys()[0][blueprint.slot_of[demons]].tolist()
        for name, question in zip(self._names, questions, strict=True):
            if self._questions.get(name) != question:
                self._questions[name], self._scores[name] = question, Score()
        self._agent, self._steps, self._cuts = agent, -1 if agent.steps else 0, agent.watch.cuts
        self._places = places_of(blueprint, demons)
        self._renewals = Renewals(agent.weeding, self._places[:, SLOT])
        # The spare rows keep the demons from all falling into the same cache sets.
        rows = min(max(_BUFFER_TICKS // max(1, len(demons)), _FEWEST_ROWS), _MOST_ROWS) + 8
        self._history, self._seconds = np.empty((len(demons), 4, rows)), np.empty(rows)
        self._unscored, self._rows = np.zeros(len(demons), np.intp), 0

    def _settle(self) -> None:
        """Scores the ticks whose returns are known, and keeps the others, up to 7/8 of the buffer."""
        if not (rows := self._rows):
            return
        for k, name in enumerate(self._names):
            first = self._unscored[k]
            history, seconds = self._history[k, :, first:rows], self._seconds[first:rows]
            returns = true_returns(history[R], history[Z], history[BETA])
            known = np.flatnonzero(np.isfinite(returns))
            if len(known):
                self._unscored[k] += known[-1] + 1
                self._scores[name].add(seconds[known], history[PREDICTION, known], returns[known])
        dropped = max(int(self._unscored.min(initial=rows)), rows - len(self._seconds) * 7 // 8)
        self._rows -= dropped
        self._history[:, :, : self._rows] = self._history[:, :, dropped:rows]
        self._seconds[: self._rows] = self._seconds[dropped:rows]
        self._unscored = np.maximum(self._unscored - dropped, 0)
