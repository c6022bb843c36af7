"""Weed and refine: retires the pool's useless demons, and asks new questions in their places.

A round samples the predictions, to tell demons that are alike, and then judges one demon a tick by its
score. Verdicts depend on whole banks, so a recording holds them.

A question is one integer, so that it can travel with its weights. A code of 0 is the question that the
generator first drew. Otherwise a target's code holds the five random draws that make it, and an option's
holds two of the generator's numbers: one for its policy, one for its end.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Integers, Mask, Singles, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED, random_options, target_draws, targets_from
from robotd.compiler.layout import Pool
from robotd.events import Event
from robotd.hashing import key_of, uniforms
from robotd.horde.banks import GREEDY
from robotd.jit import njit
from robotd.parts import AgentView, Arrays, Part
from robotd.scoring import record
from robotd.scoring.scoreboard import Scoreboard

_DRAW_BITS, _NUMBER_BITS = 10, 26
_SHIFTS = _DRAW_BITS * np.arange(5)
_REPLACED = 1 << 5 * _DRAW_BITS
_FIRST_SIGNAL, _SECOND_SIGNAL = [0, 2], [1, 3]  # the draws of its choice and its weight
_JITTER = 0.3


def with_own_questions(blueprint: Blueprint) -> Blueprint:
    """Weeding rewrites generated rows in place, so each agent needs its own."""
    if blueprint.pool is None:
        return blueprint
    sources, policies = blueprint.sources, blueprint.policies
    return replace(
        blueprint,
        sources=sources._replace(generated=sources.generated.copy()),
        policies=policies._replace(rules=policies.rules.copy(), shares=policies.shares.copy()),
    )


class Questions:
    """`targets` and `options` are codes by slot. After changing them, `pose` those members."""

    def __init__(self, blueprint: Blueprint) -> None:
        assert blueprint.pool is not None
        self._blueprint, self._pool = blueprint, blueprint.pool
        self._bank_of, self._slots = self._pool.bank_of, self._pool.slots
        self.targets, self.options = np.zeros((2, blueprint.n_demons), np.int64)

    def pose(self, members: Integers) -> None:
        banks = self._pool.banks
        members = members[banks["target_row"][self._bank_of[members]] != UNUSED]
        row, first, start, count = (
            banks[name][self._bank_of[members]]
            for name in ("target_row", "first_member", "target_start", "target_count")
        )
        rows = targets_from(self._pool.palette, self._draws(members), (start[:, None], count[:, None]))
        self._blueprint.sources.generated[row + members - first] = rows

    def pose_options(self, chosen: Integers) -> None:
        banks, policies = self._pool.banks[chosen], self._blueprint.policies
        banks = banks[banks["option_row"] != UNUSED]
        window = banks["option_start"][:, None], banks["option_count"][:, None]
        acts, ends = (
            random_options(
                self._pool.palette, banks["option_seed"], numbers, policies.shares.shape[2], window
            )
            for numbers in self._numbers(banks)
        )
        for field in ("signals", "levels"):
            ends.rules[field][:, 0] = acts.rules[field][:, 0]
        policies.rules[banks["option_row"]], policies.shares[banks["option_row"]] = ends.rules, acts.shares

    def new_target(self, chances: Floats, parents: Integers) -> int:
        """From six numbers in [0, 1): a random target, a parent's shifted, or one signal of each of two."""
        form, draws = int(3 * chances[5]), chances[:5].copy()
        if form and len(parents):
            first, second = self._draws(parents[[0, -1]])
            if form == 1:
                draws[:2], draws[2:] = first[:2], first[2:] + 2 * _JITTER * (draws[2:] - 0.5)
            else:
                draws[_FIRST_SIGNAL] = first[_FIRST_SIGNAL if chances[0] < 0.5 else _SECOND_SIGNAL]
                draws[_SECOND_SIGNAL] = second[_FIRST_SIGNAL if chances[1] < 0.5 else _SECOND_SIGNAL]
        levels = np.clip(draws * 2**_DRAW_BITS, 0, 2**_DRAW_BITS - 1).astype(np.int64)
        return _REPLACED + int((levels << _SHIFTS).sum())

    def new_option(self, chances: Floats, parents: Integers) -> int:
        """A random option, or one that acts or ends as a parent's does."""
        form, numbers = int(3 * chances[5]), [1 + int(u * (2**_NUMBER_BITS - 1)) for u in chances[:2]]
        if form and len(parents):
            numbers[form - 1] = int(self._numbers(self._pool.banks[self._bank_of[parents[:1]]])[form - 1][0])
        return numbers[0] << _NUMBER_BITS | numbers[1]

    def _draws(self, members: Integers) -> Floats:
        codes = self.targets[self._slots[members]]
        draws: Floats = ((codes[:, None] >> _SHIFTS) % 2**_DRAW_BITS + 0.5) / 2**_DRAW_BITS
        if len(first := np.flatnonzero(codes == 0)):
            banks = self._pool.banks[["target_seed", "target_number", "first_member"]]
            banks = banks[self._bank_of[members[first]]]
            numbers = banks["target_number"] + members[first] - banks["first_member"]
            draws[first] = target_draws(banks["target_seed"], numbers)
        return draws

    def _numbers(self, banks: NDArray[np.void]) -> list[Integers]:
        codes = self.options[banks["first_slot"]]
        halves = (codes >> _NUMBER_BITS, codes)
        return [np.where(codes == 0, banks["option_number"], half % 2**_NUMBER_BITS) for half in halves]


WEEDED = "weeded"
SAMPLES = 128
PROMISING_GAIN = 0.08  # a newcomer whose merit rose by this much gets another round
REDUNDANT_ABOVE = 0.95
KEPT_DOWN_TO = 0.75  # of keep_above
QUIET_BELOW = 0.25  # of the most that a kept demon has had to explain
# Rounds for which a demon has been scored. Until it is grown, a low merit says little about its later one.
SCORED, GROWN = 0.5, 2.5
GREEDY_GROWN = 7.5  # A young one's policy is erratic, and so seldom kept to.
HOPELESS_BELOW = 0.15  # the share of its stretches that finish, for an option that gets no second round
_CANDIDATES = 16  # places that are tried in the search for good parents
_STAYING = ("unjudged", "kept", "learning", "untested")
VERDICTS = (*_STAYING, "constant", "unlearnable", "redundant", "untestable")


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
        """At a reload that leaves the pool's members and their banks alone, the round goes on."""
        if old and old._every == self._every and len(heirs):
            at = np.searchsorted(heirs, self._slots).clip(max=len(heirs) - 1)
            self._inherits_round = (
                np.array_equal(self._pool.banks["size"], old._pool.banks["size"])
                and np.array_equal(heirs[at], self._slots)
                and np.array_equal(sources[at], old._slots)
            )
        yield

    def inherit(self, old: "Weeding") -> None:
        if self._inherits_round:
            self._samples, self._tally, self._tick = old._samples, old._tally, old._tick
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
            self._replace(agent, member, self.questions.new_target(*self._breed(bank, agent.steps, 0)), 0)
        last = member == bank["first_member"] + bank["size"] - 1
        if last and bank["option_row"] != UNUSED and self._option_has_failed(bank):
            self._tally["options"] += 1
            self._replace(agent, member, 0, self.questions.new_option(*self._breed(bank, agent.steps, 1)))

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
        if record.is_constant(sums)[0]:
            return "constant"
        if greedy and (lead := record.lead_of(sums)[0]) >= least_kept:
            merit = np.fmax(merit, lead)
        grown = rounds >= GROWN
        if np.isnan(merit):
            # Only a greedy demon's target is to blame if the behavior seldom keeps to its policy.
            blamed = grown if record.is_followed(sums)[0] else greedy and rounds >= GREEDY_GROWN
            return "untestable" if blamed else "untested"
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

    def _breed(self, bank: np.void, steps: int, purpose: int) -> tuple[Floats, Integers]:
        """Random numbers, and some proven members of the bank's family."""
        chances = uniforms(self._seed, steps, purpose, np.arange(6 + _CANDIDATES))
        kin = self._pool.banks["family"] == bank["family"]
        first, count = self._pool.banks["first_member"][kin.argmax()], self._pool.banks["size"][kin].sum()
        members = first + (chances[6:] * count).astype(np.int64)
        return chances, members[self.kept[self._slots[members]]]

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
