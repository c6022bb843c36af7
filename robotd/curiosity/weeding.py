"""Weed and refine: retires the pool's useless demons, and asks new questions in their places.

A round samples the predictions, to tell demons that are alike, and then judges one demon a tick by its
score. Verdicts depend on whole banks, so a recording holds them.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from robotd.arrays import Floats, Integers, Mask, Singles, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED
from robotd.compiler.layout import Pool
from robotd.curiosity.choices import Choices
from robotd.curiosity.questions import Questions
from robotd.events import Event
from robotd.hashing import key_of, uniforms
from robotd.horde.banks import GREEDY
from robotd.jit import njit
from robotd.parts import AgentView, Arrays, Part
from robotd.scoring import record
from robotd.scoring.scoreboard import Scoreboard

WEEDED = "weeded"
SAMPLES = 128
PROMISING_GAIN = 0.08  # a newcomer whose merit rose by this much gets another round
REDUNDANT_ABOVE = 0.95
KEPT_DOWN_TO = 0.75  # of keep_above
QUIET_BELOW = 0.25  # of the most that a kept demon has had to explain
# Rounds for which a demon has been scored. Until it is grown, a low merit says little about its later one.
SCORED, GROWN = 0.5, 2.5
OFFERED = 7.5  # the same, for a learner's choice that has no score and has yet to be wanted
HOPELESS_BELOW = 0.15  # the share of its stretches that finish, for an option that gets no second round
_CANDIDATES = 16  # places that are tried in the search for good parents
OPTION_CANDIDATES = 8
_STAYING = ("unjudged", "kept", "learning", "untested")
VERDICTS = (*_STAYING, "constant", "unlearnable", "redundant", "untestable", "unwanted")


@njit(cache=True)
def _likeness(samples: Singles, member: int, first: int, rivals: Mask, signed: bool) -> float:
    """The most of a member's sampled predictions' variance that those of a rival explain."""
    most, count = 0.0, len(samples)
    for other in range(first, first + len(rivals)):
        if rivals[other - first] and other != member:
            x = y = xx = yy = xy = 0.0
            for sample in samples:
                own = np.float64(sample[member] - samples[0, member])
                its = np.float64(sample[other] - samples[0, other])
                x, y, xx, yy, xy = x + own, y + its, xx + own * own, yy + its * its, xy + own * its
            xx, yy, xy = xx - x * x / count, yy - y * y / count, xy - x * y / count
            if xx * yy > 0 and (xy > 0 or not signed):
                most = max(most, xy * xy / (xx * yy))
    return most


def _rival_starts(blueprint: Blueprint, pool: Pool) -> Integers:
    """The first member of each run of rivals: a bank, or greedy demons that differ only in their target."""
    banks, sources = pool.banks["bank"], blueprint.sources
    asked = [source[banks] for source in (sources.policy, sources.beta, sources.lam, sources.interest)]
    begins = asked[0] != GREEDY
    begins[0] = True
    begins[1:] |= np.diff([pool.banks["family"], *asked]).any(axis=0)
    return np.append(pool.banks["first_member"][begins], len(pool.protected))


class Weeding(Part):
    def __init__(self, agent: AgentView) -> None:
        blueprint = agent.blueprint
        assert blueprint.pool is not None
        self._pool, self._events = blueprint.pool, agent.events
        self._bank_of, self._slots = self._pool.bank_of, self._pool.slots
        self._rival_starts = _rival_starts(blueprint, self._pool)
        self._greedy = blueprint.sources.policy[self._pool.banks["bank"]] == GREEDY
        scoreboard = agent.part(Scoreboard)
        assert scoreboard is not None
        self._sums = scoreboard.sums
        config = blueprint.config.value
        self._config, self._seed = config.weeding, key_of(WEEDED, agent.seed) >> 2
        self._every = max(1, round(self._config.round_s * config.loop.rate_hz / SAMPLES))
        self.questions = Questions(blueprint)
        # By slot: its last merit, the most that it has had to explain, and whether it is proven.
        self.merit, self._most_left = np.zeros((2, blueprint.n_demons), np.float32)
        self.kept = np.zeros(blueprint.n_demons, np.bool_)
        # For the dashboard: a place in VERDICTS, negated if the slot has been given a new question since.
        self.verdicts = np.zeros(blueprint.n_demons, np.int8)
        self.last_round: dict[str, int] | None = None
        posed: Arrays = {"target": self.questions.targets, "option": self.questions.options}
        agent.posed = tuple(posed.values())
        self.traits = {**posed, "merit": self.merit, "most_left": self._most_left, "kept": self.kept}

        self._samples = np.zeros((SAMPLES, len(self._slots)), np.float32)
        self._choices = Choices(blueprint, self._slots, SAMPLES)
        # At the same moments: the pool's palette, and the action.
        self._seen = np.zeros((SAMPLES, len(self._pool.palette.registers)))
        self._taken = np.zeros(SAMPLES, np.int32)
        self._strays = self._slots[:0]
        self._tally: Counter[str] = Counter()
        self._tick, self._inherits_round = 0, False

    @classmethod
    def wanted(cls, blueprint: Blueprint) -> bool:
        return blueprint.pool is not None

    @classmethod
    def memory_bytes(cls, blueprint: Blueprint) -> int:
        return 4 * SAMPLES * len(blueprint.pool.protected) + 26 * blueprint.n_demons if blueprint.pool else 0

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        _likeness(np.zeros((1, 1), np.float32), 0, 0, np.zeros(1, np.bool_), False)
        agent.horde.reset([])

    def before_step(self, agent: AgentView) -> None:
        if len(self._strays):
            self._start_afresh(agent, self._strays)
            self._strays = self._slots[:0]
        if agent.replayed_notes is not None:
            for replacement in agent.replayed_notes.get(WEEDED, ()):
                self._replace(agent, *replacement)
            return
        if self._config.paused:
            return
        self._tick += 1
        sample, phase = divmod(self._tick, self._every)
        if (member := self._tick - self._every * SAMPLES - 1) < 0:
            if not phase:
                np.take(agent.horde.predictions, self._slots, out=self._samples[sample - 1], mode="clip")
                self._seen[sample - 1] = agent.machine.values[self._pool.palette.registers]
                self._taken[sample - 1] = agent.choice.action
                self._choices.sample(agent, sample - 1)
        elif member < len(self._slots):
            self._tend(agent, member)
        else:
            self._end_round()

    def loaded(self, agent: AgentView) -> None:
        """A checkpoint may catch a bank as its option changes, and a reload may add to it."""
        options, banks = self.questions.options, self._pool.banks
        shared = np.maximum.reduceat(options[self._slots], banks["first_member"])[self._bank_of]
        self._strays = np.union1d(self._strays, self._slots[options[self._slots] != shared])
        if not self._inherits_round:
            self._tick = 0
            self._tally.clear()
        self._inherits_round = False
        options[self._slots] = shared
        self.questions.pose(np.arange(len(self._slots)))
        self.questions.pose_options(np.arange(len(banks)))

    def prepare_to_inherit(self, old: "Weeding | None", heirs: Slots, sources: Slots) -> Iterator[None]:
        """At a reload that leaves the pool's members, banks and learners alone, the round goes on."""
        if old and old._every == self._every and len(heirs):
            at = np.searchsorted(heirs, self._slots).clip(max=len(heirs) - 1)
            self._inherits_round = (
                np.array_equal(self._pool.banks["size"], old._pool.banks["size"])
                and np.array_equal(self._pool.palette.lows, old._pool.palette.lows)
                and np.array_equal(self._choices.members, old._choices.members)
                and np.array_equal(heirs[at], self._slots)
                and np.array_equal(sources[at], old._slots)
            )
        yield

    def inherit(self, old: "Weeding") -> None:
        if self._inherits_round:
            self._samples, self._tally, self._tick = old._samples, old._tally, old._tick
            self._seen, self._taken, self._choices.samples = old._seen, old._taken, old._choices.samples
            self.verdicts[self._slots], self.last_round = old.verdicts[old._slots], old.last_round

    def _tend(self, agent: AgentView, member: int) -> None:
        bank, slot = self._pool.banks[self._bank_of[member]], self._slots[member]
        verdict = self._judge(member)
        self.kept[slot] = verdict == "kept"
        if self._pool.protected[member]:
            verdict = "kept"
        self._tally[verdict] += 1
        self.verdicts[slot] = VERDICTS.index(verdict)
        if verdict not in _STAYING and bank["target_row"] != UNUSED:
            self._replace(agent, member, self.questions.new_target(*self._breed(bank, agent.steps, 0, 6)), 0)
        last = member == bank["first_member"] + bank["size"] - 1
        if last and bank["option_row"] != UNUSED and self._option_has_failed(bank):
            self._tally["options"] += 1
            chances, parents = self._breed(bank, agent.steps, 1, 3 * OPTION_CANDIDATES)
            candidates = self._bank_of[member], chances.reshape(-1, 3), parents
            option = self.questions.new_option(*candidates, self._seen, self._taken)
            self._replace(agent, member, 0, option)

    def _option_has_failed(self, bank: np.void) -> bool:
        """Once all of its demons have their verdicts."""
        slots = slice(bank["first_slot"], bank["first_slot"] + bank["size"])
        verdicts = {VERDICTS[abs(verdict)] for verdict in np.unique(self.verdicts[slots]).tolist()}
        if verdicts & {"kept", "learning"}:
            return False
        if verdicts & {"unlearnable", "untestable"} or (
            bank["target_row"] == UNUSED and verdicts == {"constant"}
        ):
            return True
        oldest = self._sums[slots][[self._sums[slots, record.TESTED_S].argmax()]]
        hopeless = oldest[0, record.WEIGHT] < HOPELESS_BELOW * oldest[0, record.BEGUN]
        return self._rounds(oldest) >= (SCORED if hopeless else GROWN) and not record.is_followed(oldest)[0]

    def _rounds(self, sums: Singles) -> float:
        return float(sums[0, record.TESTED_S] / self._config.round_s)

    def _judge(self, member: int) -> str:
        slot, greedy = self._slots[member], self._greedy[self._bank_of[member]]
        sums, kept = self._sums[slot : slot + 1], self.kept[slot]
        rounds, least_kept = self._rounds(sums), KEPT_DOWN_TO * self._config.keep_above
        merit, left = record.beyond_the_reading(sums)[:, 0].tolist()
        # A time in which little happened, say while the robot was stuck, says little about knowledge.
        if kept and (rounds < SCORED or not left >= QUIET_BELOW * self._most_left[slot]):
            return "kept"
        if rounds < SCORED:
            return "unjudged"
        if self._choices.is_wanted(member):
            return "kept"
        if record.is_constant(sums)[0] or (self._samples[:, member] == self._samples[-1, member]).all():
            return "constant"
        if greedy and (lead := record.lead_of(sums)[0]) >= least_kept:
            merit = np.fmax(merit, lead)
        grown = rounds >= GROWN
        if np.isnan(merit):
            if member in self._choices.members and rounds >= OFFERED:
                return "unwanted"
            # A target is not to blame if the behavior seldom keeps to its policy.
            return "untestable" if grown and record.is_followed(sums)[0] else "untested"
        before, self.merit[slot] = self.merit[slot], max(merit, 0)
        self._most_left[slot] = np.fmax(self._most_left[slot], left)
        if kept and merit >= least_kept:
            return "kept"
        if merit >= self._config.keep_above:
            return "redundant" if self._is_redundant(member) else "kept"
        if not grown:
            return "unjudged"
        return "learning" if merit - before >= PROMISING_GAIN else "unlearnable"

    def _is_redundant(self, member: int) -> bool:
        """Greedy demons whose predictions are opposed pursue opposite ends, and so are not alike."""
        run = np.searchsorted(self._rival_starts, member, side="right")
        first, end = self._rival_starts[run - 1 : run + 1].tolist()
        rivals, signed = self.kept[self._slots[first:end]], bool(self._greedy[self._bank_of[member]])
        return bool(_likeness(self._samples, member, first, rivals, signed) > REDUNDANT_ABOVE)

    def _breed(self, bank: np.void, steps: int, purpose: int, count: int) -> tuple[Floats, Integers]:
        """So many random numbers, and some proven members of the bank's family."""
        chances = uniforms(self._seed, steps, purpose, np.arange(count + _CANDIDATES))
        kin = self._pool.banks["family"] == bank["family"]
        first, size = self._pool.banks["first_member"][kin.argmax()], self._pool.banks["size"][kin].sum()
        members = first + (chances[count:] * size).astype(np.int64)
        return chances[:count], members[self.kept[self._slots[members]]]

    def _replace(self, agent: AgentView, member: int, target: int, option: int) -> None:
        """A new target for this member, or else a new option for its whole bank."""
        agent.notes.setdefault(WEEDED, []).append([member, target, option])
        if target:
            slots = self._slots[[member]]
            self.questions.targets[slots] = target
            self.questions.pose(np.array([member]))
        else:
            bank = self._pool.banks[self._bank_of[member]]
            slots = bank["first_slot"] + np.arange(bank["size"])
            self.questions.options[slots] = option
            self.questions.pose_options(self._bank_of[[member]])
        self._start_afresh(agent, slots)

    def _start_afresh(self, agent: AgentView, slots: Slots) -> None:
        agent.horde.reset(slots)
        agent.forget(slots, replaced=True)
        self.merit[slots] = self._most_left[slots] = self.kept[slots] = 0
        self.verdicts[slots] = -np.abs(self.verdicts[slots])

    def _end_round(self) -> None:
        tally, self._tally, self._tick = self._tally, Counter(), 0
        message = f"of {len(self._slots):,} demons in the pool, {tally['kept']:,} have earned their place"
        self.last_round = counts = {name: tally[name] for name in (*VERDICTS, "options")}
        self._events.append(Event(WEEDED, "info", {"message": message, **counts}))
