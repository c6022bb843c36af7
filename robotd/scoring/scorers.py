"""Scores on-policy demons on every tick of a whole run."""

from collections.abc import Sequence

import numpy as np

from robotd.arrays import Floats, Integers
from robotd.compiler.catalog import spread
from robotd.parts import AgentView
from robotd.scoring.returns import SUMS, WINDOW_S, Score, add_known_returns
from robotd.scoring.tap import Tap, demons_named, is_on_policy

MOST_DEMONS = 64
# A Scorer's ring holds about this many ticks in all.
_BUFFER_TICKS = 2**21
_FEWEST_TICKS, _MOST_TICKS = 2**14, 2**18


class _Ring:
    """A tap's latest ticks, which wait here until their returns are known, and each demon's score."""

    def __init__(self, tap: Tap, scores: list[Score]) -> None:
        self.tap, self.scores = tap, scores
        self.length, self.ticks = tap.tracks.shape[2], 0
        self.windows = np.zeros(self.length, np.intp)  # the window of a score that each tick belongs to
        self.unscored = [0] * len(scores)  # by demon, the first tick that is still to be scored

    @property
    def at(self) -> int:
        return self.ticks % self.length

    def restart(self, k: int) -> None:
        """The demon now asks another question, of which its score says nothing."""
        self.scores[k].windows[:], self.scores[k].so_far[:], self.unscored[k] = 0, 0, self.ticks

    def settle(self, k: int) -> None:
        first, score = max(self.unscored[k], self.ticks - self.length), self.scores[k]
        if (lacking := self.windows[self.at - 1] + 1 - len(score.windows)) > 0:
            score.windows = np.vstack([score.windows, np.zeros((lacking, len(SUMS)))])
        self.unscored[k] = add_known_returns(
            self.tap.tracks[k], first, self.ticks, score.windows, self.windows, score.so_far
        )


class Scorer:
    """Call `add` after every tick, whether or not the agent ran on it, and `finish` at the end.

    A demon is scored on its latest question. It scores the on-policy ones among the demons and families
    in `names`, or among all; if there are more than `most`, an even sample. Time counts from the first call.
    """

    def __init__(self, names: Sequence[str] = (), *, most: int = MOST_DEMONS) -> None:
        self._wanted, self._most = names, most
        self._scores: dict[str, Score] = {}
        self._questions: dict[str, int] = {}
        self._agent: AgentView | None = None
        self._elapsed_ns = 0

    def add(self, agent: AgentView) -> None:
        self.follow(agent)
        ring, at = self._ring, self._ring.at
        if ring.tap.note(agent, at):
            ring.windows[at] = int(self._elapsed_ns / 1e9 / WINDOW_S)
            ring.ticks += 1
        for k in ring.tap.weeded:
            ring.restart(k)
        if ring.ticks == self._full_at:
            self._settle()
        self._elapsed_ns += agent.blueprint.period_ns

    def add_many(self, tracks: Floats, steps: Integers, weeded: Sequence[int]) -> None:
        """In place of `add`: the `tracks` of the demons that `follow` gave, and the ticks with a step."""
        assert self._agent
        ring, period_ns = self._ring, self._agent.blueprint.period_ns
        while len(steps):
            count = min(len(steps), self._full_at - ring.ticks, ring.length - ring.at)
            into, some, steps = slice(ring.at, ring.at + count), steps[:count], steps[count:]
            ring.tap.tracks[:, :, into] = tracks[:, :, some]
            ring.windows[into] = (self._elapsed_ns + some * period_ns) / 1e9 / WINDOW_S
            ring.ticks += count
            if ring.ticks == self._full_at:
                self._settle()
        for k in weeded:
            ring.restart(k)
        self._elapsed_ns += tracks.shape[2] * period_ns

    def finish(self) -> dict[str, Score]:
        if self._agent:
            self._settle()
        return self._scores

    def follow(self, agent: AgentView) -> Sequence[int]:
        """Gives the demons that it scores."""
        if agent is not self._agent:
            self._choose(agent)
        return self._ring.tap.demons

    def _choose(self, agent: AgentView) -> None:
        """A reload brings another agent. A demon keeps its score if it keeps its name and its question."""
        self.finish()
        self._agent, blueprint = agent, agent.blueprint
        chosen = np.full(blueprint.n_demons, not self._wanted)
        for name in self._wanted:
            named = demons_named(blueprint, name)
            chosen[named.start : named.stop] = True
        demons = spread(np.flatnonzero(chosen & is_on_policy(blueprint)), self._most)
        names = [blueprint.catalog.name(demon) for demon in demons]
        for name, question in zip(
            names, blueprint.keys()[0][blueprint.slot_of[demons]].tolist(), strict=True
        ):
            if self._questions.get(name) != question:
                self._questions[name], self._scores[name] = question, Score()
        # The spare ticks keep the demons from all falling into the same cache sets.
        self._full_at = min(max(_BUFFER_TICKS // max(1, len(demons)), _FEWEST_TICKS), _MOST_TICKS) + 8
        tap = Tap(agent, demons, self._full_at, after_a_step=True)
        self._ring = _Ring(tap, [self._scores[name] for name in names])

    def _settle(self) -> None:
        """Scores the ticks whose returns are known, and keeps the others, up to 7/8 of the ring."""
        ring = self._ring
        for k in range(len(ring.scores)):
            ring.settle(k)
            ring.unscored[k] = max(ring.unscored[k], ring.ticks - ring.length * 7 // 8)
        self._full_at = min(ring.unscored, default=ring.ticks) + ring.length
