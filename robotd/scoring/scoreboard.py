"""A score for every demon, from whatever the robot does. A large horde is scored in rotation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robotd.arrays import Indices, Records, Singles, Slots
from robotd.binding import bind
from robotd.compiler.blueprint import Blueprint
from robotd.horde.banks import GREEDY
from robotd.parts import AgentView, Part
from robotd.scoring import record, stretches
from robotd.scoring.returns import for_log
from robotd.scoring.trials import Excursions


class Quota(NamedTuple):
    """So many demons of a kind are scored at once: one in `share`, within the bounds."""

    fewest: int
    share: int
    most: int

    def testers(self, first: int, count: int) -> Records:
        """For `count` places of the rota."""
        size = min(count, max(self.fewest, count // self.share), self.most)
        testers = np.zeros(size, stretches.TESTER)
        testers["place"] = testers["first"] = first + np.arange(size)
        testers["end"], testers["stride"], testers["slot"], testers["open"] = first + count, size, -1, 1
        return testers


# A greedy demon costs more, since its policy is read from its weights at every decision.
_PLAIN, _GREEDY, _WATCHED = Quota(256, 128, 8192), Quota(64, 32, 256), Quota(0, 1, 2**31)
_POOLED = Quota(1024, 8, 2**31)  # Weeding waits for these scores.
_SUMMARIZED = 1000
_COPIED_AT_ONCE = 4096


class Scoreboard(Part):
    """It only reads the horde. Of all that is learned or done, only weeding depends on it."""

    def __init__(self, agent: AgentView) -> None:
        blueprint, horde = agent.blueprint, agent.horde
        self.sums = np.zeros((blueprint.n_demons, len(record.TRAITS)), np.float32)
        self.traits = dict(zip(record.TRAITS, self.sums.T, strict=True))
        banks = np.zeros(len(blueprint.banks), stretches.BANK)
        for field in stretches.BANK.names or ():
            banks[field] = getattr(blueprint.banks, field)
        kinds = np.repeat(banks["policy"] == GREEDY, blueprint.banks.size).astype(np.int8)
        if blueprint.pool:
            kinds[blueprint.pool.slots] = 3
        self._watched, self._excursions = blueprint.slot_of[blueprint.watched], agent.part(Excursions)
        self.watched_names = [blueprint.catalog.name(demon) for demon in blueprint.watched.tolist()]
        self._predictions, kinds[self._watched] = horde.predictions, 2
        horde.make_prompt(self._watched)
        groups = [np.flatnonzero(kinds == kind) for kind in range(4)]
        self._rota, testers, first = np.concatenate(groups, dtype=np.int32), [], 0
        for quota, group in zip((_PLAIN, _GREEDY, _WATCHED, _POOLED), groups, strict=True):
            testers.append(quota.testers(first, len(group)))
            first += len(group)
        self._testers = np.concatenate(testers)
        # At random, since an even step could keep meeting the same member of each family.
        count = min(len(kinds), _SUMMARIZED)
        self._summarized = np.sort(np.random.default_rng(0).choice(len(kinds), count, replace=False))
        self.arguments = (
            self._testers, np.zeros((len(self._testers), stretches.STRETCHES), stretches.STRETCH), self.sums,
            self._rota, banks, np.zeros((1, len(blueprint.actions))), horde.learned_steps, horde.predictions,
            horde.active, horde.beta, horde.interest, horde.r, horde.z, horde.policies, horde.behavior,
            blueprint.period_ns / 1e9,
        )  # fmt: skip
        self._step = bind(stretches.step, *self.arguments, whole_numbers=3)

    @classmethod
    def memory_bytes(cls, blueprint: Blueprint) -> int:
        return 4 * (len(record.TRAITS) + 1) * blueprint.n_demons

    def figures(self, slots: Slots | Indices) -> Singles:
        """As [FIGURES, demon]."""
        return record.figures_of(self.sums[slots])

    def summary(self) -> dict[str, float]:
        """Of a sample, if the horde is large."""
        return record.summary_of(self.figures(self._summarized))

    def report(self) -> dict[str, dict[str, float]]:
        """Each watched demon's latest prediction, and its score: by excursions, if it is tested so."""
        by_excursions, report = self._excursions.report() if self._excursions else {}, {}
        errors = np.sqrt(record.moments_of(self.sums[self._watched])[0])
        columns = self._predictions[self._watched], errors, *self.figures(self._watched)
        for name, (prediction, error, *figures) in zip(
            self.watched_names, np.transpose(columns).tolist(), strict=True
        ):
            own = dict(zip(record.FIGURES, figures, strict=True))
            score = for_log(error=error, **own) if np.isfinite(own["explained"]) else {}
            report[name] = {"prediction": float(f"{prediction:.4g}"), **by_excursions.get(name, score)}
        return report

    def after_step(self, agent: AgentView) -> None:
        self._step(agent.horde.live_address(), agent.choice.action, agent.choice.behavior is not None)

    def interrupt(self) -> None:
        self._testers["gain"], self._testers["offer"] = np.nan, 0

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        self.sums[slots] = 0

    def loaded(self, agent: AgentView) -> None:
        """The rotation goes on with the demons that have been tested least."""
        for end in np.unique(self._testers["end"]).tolist():
            chosen = np.flatnonzero(self._testers["end"] == end)
            firsts = self._testers["first"][chosen]
            tested_s = self.sums[self._rota[firsts[0] : end : len(chosen)], record.TESTED_S]
            places = firsts + int(np.argmin(tested_s)) * len(chosen)
            self._testers["place"][chosen] = np.where(places < end, places, firsts)
        self._testers["slot"] = -1

    def prepare_to_inherit(self, old: "Scoreboard | None", heirs: Slots, sources: Slots) -> Iterator[None]:
        assert old is not None
        for first in range(0, len(heirs) if len(heirs) > _COPIED_AT_ONCE else 0, _COPIED_AT_ONCE):
            some = slice(first, first + _COPIED_AT_ONCE)
            self.sums[heirs[some]] = old.sums[sources[some]]
            yield

    def inherit_traits(self, old: "Scoreboard", heirs: Slots, sources: Slots) -> None:
        """A large horde's would not fit in a tick, and were copied a moment ago."""
        if len(heirs) <= _COPIED_AT_ONCE:
            self.sums[heirs] = old.sums[sources]
