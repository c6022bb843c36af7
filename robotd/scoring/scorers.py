"""Scores on-policy demons on what the behavior did: a few as the agent runs, or many over a whole run."""

from collections.abc import Sequence

import numpy as np

from robotd.arrays import Floats, Integers, Slots
from robotd.compiler.catalog import spread
from robotd.parts import AgentView, Part
from robotd.scoring.returns import BETA, PREDICTION, SUMS, TRACKS, WINDOW_S, Score, add_known_returns
from robotd.scoring.tap import Tap, demons_named, is_on_policy
from robotd.scoring.trials import Excursions

# Long enough for the return to become known at β = 0.001.
WATCHED_TICKS = 8192
MOST_DEMONS = 64
# A Scorer's ring holds about this many ticks in all.
_BUFFER_TICKS = 2**21
_FEWEST_TICKS, _MOST_TICKS = 2**14, 2**18


class _Ring:
    """A tap's latest ticks, which wait here until their returns are known, and each demon's score."""

    def __init__(self, tap: Tap, scores: list[Score], *, forgets: bool) -> None:
        self.tap, self.scores, self._forgets = tap, scores, forgets
        self.length, self.ticks = tap.tracks.shape[2], 0
        self.windows = np.zeros(self.length, np.intp)  # the window of a score that each tick belongs to
        self.unscored = [0] * len(scores)  # by demon, the first tick that is still to be scored

    @property
    def at(self) -> int:
        return self.ticks % self.length

    def restart(self, k: int) -> None:
        """The demon now asks another question, of which its score says nothing."""
        self.scores[k].windows[:], self.unscored[k] = 0, self.ticks

    def settle(self, k: int) -> Score:
        first, score = max(self.unscored[k], self.ticks - self.length), self.scores[k]
        if (lacking := self.windows[self.at - 1] + 1 - len(score.windows)) > 0:
            score.windows = np.vstack([score.windows, np.zeros((lacking, len(SUMS)))])
        self.unscored[k] = add_known_returns(
            self.tap.tracks[k], first, self.ticks, score.windows, self.windows, self._forgets
        )
        return score


class Watch(Part):
    """The config's watched demons, for status lines. Their scores forget, so that they show progress."""

    def __init__(self, agent: AgentView) -> None:
        blueprint, self._excursions = agent.blueprint, agent.part(Excursions)
        demons = blueprint.watched.tolist()
        self.names = [blueprint.catalog.name(demon) for demon in demons]
        self._on_policy = is_on_policy(blueprint)[demons]
        self.tap = Tap(agent, demons, WATCHED_TICKS)
        self._ring = _Ring(self.tap, [Score() for _ in demons], forgets=True)

    @property
    def at(self) -> int:
        return self._ring.at

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        add_known_returns(np.zeros((len(TRACKS), 1)), 0, 0, Score().windows, np.zeros(1, np.intp), True)

    def after_step(self, agent: AgentView) -> None:
        ring = self._ring
        ring.tap.copy(ring.ticks % WATCHED_TICKS, agent.follows_on)
        ring.ticks += 1

    def count_steps(self, count: int, follows_on: bool) -> None:
        """Compiled code has filled so many ticks of the tap, from `at` on."""
        if not follows_on:
            self.tap.tracks[:, BETA, self.at] = np.nan
        self._ring.ticks += count

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        if replaced:
            for k in np.flatnonzero((self._ring.tap.slots[:, None] == slots).any(axis=1)).tolist():
                self._ring.restart(k)

    def report(self) -> dict[str, dict[str, float]]:
        """Each demon's latest prediction, and how well it has lately predicted its true returns."""
        report, ring, tested = {}, self._ring, self._excursions.report() if self._excursions else {}
        for k, name in enumerate(self.names):
            figures = {"prediction": float(f"{ring.tap.tracks[k, PREDICTION, ring.at - 1]:.4g}")}
            if self._on_policy[k] and (score := ring.settle(k)).ticks:
                figures["error"] = float(f"{score.error:.4g}")
                if score.variance:
                    figures["explained"] = round(score.explained, 3)
            report[name] = figures | tested.get(name, {})
        return report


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
        self._ring = _Ring(tap, [self._scores[name] for name in names], forgets=False)

    def _settle(self) -> None:
        """Scores the ticks whose returns are known, and keeps the others, up to 7/8 of the ring."""
        ring = self._ring
        for k in range(len(ring.scores)):
            ring.settle(k)
            ring.unscored[k] = max(ring.unscored[k], ring.ticks - ring.length * 7 // 8)
        self._full_at = min(ring.unscored, default=ring.ticks) + ring.length
