"""Weed and refine: retires the pool's useless demons, and asks new questions in their places.

A round has three stages, each spread over many ticks: returns are collected, predictions are marked, and
then one demon is judged a tick. Its verdicts depend on whole banks, so a recording holds them.

A question is one integer, so that it can travel with its weights. A code of 0 is the question that the
generator first drew. Otherwise a target's code holds the five random draws that make it, and an option's
holds two of the generator's numbers: one for its policy, one for its end.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Integers, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED, random_options, target_draws, targets_from
from robotd.compiler.layout import POOL_BANK
from robotd.events import Event
from robotd.hashing import key_of, uniforms
from robotd.horde import exam
from robotd.parts import AgentView, Arrays, Part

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
FEWEST_SAMPLES = 32
PROMISING_GAIN = 0.08  # a newcomer whose merit rose by this much gets another round
REDUNDANT_ABOVE = 0.99
KEPT_DOWN_TO = 0.75  # of keep_above
BARREN_ROUNDS = 2  # in which no target thrived, before the option is blamed
_CANDIDATES = 16  # places that are tried in the search for good parents
_MARKING_TICKS = exam.SAMPLES * exam.MARKING_STRIDE
_STAYING = ("kept", "learning", "untested")
VERDICTS = ("unjudged", *_STAYING, "constant", "unlearnable", "redundant")


class Weeding(Part):
    def __init__(self, agent: AgentView) -> None:
        blueprint = agent.blueprint
        assert blueprint.pool is not None
        self._pool, self._events = blueprint.pool, agent.events
        self._bank_of, self._slots = self._pool.bank_of, self._pool.slots
        config = blueprint.config.value
        self._config, self._seed = config.weeding, key_of(WEEDED, agent.seed) >> 2
        self._every = max(1, round(self._config.round_s * config.loop.rate_hz / exam.SAMPLES))
        self._collecting_ticks = self._every * (exam.SAMPLES + 1)
        self.questions = Questions(blueprint)
        # By slot: the share of variance explained, the widest range of the target, and whether it is proven.
        self.merit, self._range = np.zeros((2, blueprint.n_demons), np.float32)
        self.kept = np.zeros(blueprint.n_demons, np.bool_)
        # For the dashboard: a place in VERDICTS, negated if the slot has been given a new question since.
        self.verdicts = np.zeros(blueprint.n_demons, np.int8)
        self.last_round: dict[str, int] | None = None
        posed: Arrays = {"target": self.questions.targets, "option": self.questions.options}
        self.traits = {**posed, "merit": self.merit, "range": self._range, "kept": self.kept}

        self._exam = exam.Exam(self._pool.banks, blueprint.shape)
        self._barren = np.zeros(len(self._pool.banks), np.int64)
        self._strays = self._slots[:0]
        self._tally: Counter[str] = Counter()
        self._tick, self._thrives = 0, False
        self._inherits_round = False

    @classmethod
    def wanted(cls, blueprint: Blueprint) -> bool:
        return blueprint.pool is not None

    @classmethod
    def memory_bytes(cls, blueprint: Blueprint) -> int:
        if blueprint.pool is None:
            return 0
        return exam.Exam.memory_bytes(blueprint.pool.banks, blueprint.shape) + 26 * blueprint.n_demons

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        exam.Exam(np.zeros(0, POOL_BANK), agent.horde.shape).warm_up(agent.horde)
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
        tick = self._tick
        self._tick += 1
        if tick < self._collecting_ticks:
            (action, behavior), seed = agent.choice, self._seed + agent.steps - tick
            self._exam.collect(agent.horde, action, behavior is not None, tick, self._every, seed)
        elif (tick := tick - self._collecting_ticks) < _MARKING_TICKS:
            self._exam.mark(agent.horde, tick)
        elif (member := tick - _MARKING_TICKS) < len(self._slots):
            self._tend(agent, member)
        else:
            self._end_round()

    def interrupt(self) -> None:
        self._exam.interrupt()

    def loaded(self, agent: AgentView) -> None:
        """A checkpoint may catch a bank as its option changes, and a reload may add to it."""
        options, banks = self.questions.options, self._pool.banks
        shared = np.maximum.reduceat(options[self._slots], banks["first_member"])[self._bank_of]
        self._strays = np.union1d(self._strays, self._slots[options[self._slots] != shared])
        if not self._inherits_round:
            self._tick = 0
            self._tally.clear()
            self.interrupt()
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
            self._exam, self._barren = old._exam, old._barren
            self._exam.pool_banks = self._pool.banks  # They may have other places in the new horde.
            self._tally, self._tick, self._thrives = old._tally, old._tick, old._thrives
            self.verdicts[self._slots], self.last_round = old.verdicts[old._slots], old.last_round

    def _tend(self, agent: AgentView, member: int) -> None:
        index = self._bank_of[member]
        bank = self._pool.banks[index]
        verdict = self._judge(member, bank)
        self._tally[verdict] += 1
        self.verdicts[self._slots[member]] = VERDICTS.index(verdict)
        self._thrives |= verdict in _STAYING
        if verdict not in _STAYING and bank["target_row"] != UNUSED:
            self._replace(agent, member, self.questions.new_target(*self._breed(bank, agent.steps, 0)), 0)
        if member == bank["first_member"] + bank["size"] - 1:
            self._barren[index] = 0 if self._thrives else self._barren[index] + 1
            self._thrives = False
            patience = 1 if bank["target_row"] == UNUSED else BARREN_ROUNDS
            if self._barren[index] >= patience and bank["option_row"] != UNUSED:
                self._barren[index] = 0
                self._tally["options"] += 1
                self._replace(agent, member, 0, self.questions.new_option(*self._breed(bank, agent.steps, 1)))

    def _judge(self, member: int, bank: np.void) -> str:
        slot, column = self._slots[member], member - bank["first_member"]
        members = slice(bank["first_member"], bank["first_member"] + bank["size"])
        returns, answers = self._exam.samples[:, member]
        if self._exam.sample_count(self._bank_of[member]) < FEWEST_SAMPLES:
            return "untested"
        merit, before = max(0.0, exam.correlation(returns, answers)) ** 2, float(self.merit[slot])
        low, high = self._exam.sums[exam.LOWEST :, member].tolist()
        spread = high - low if high - low > 1e-6 * abs(high) else 0.0
        self._range[slot] = widest = max(spread, float(self._range[slot]))
        if self.kept[slot] and widest:
            # A round in which little happened, say while the robot was stuck, says little about knowledge.
            self.merit[slot] += (merit - before) * (spread / widest) ** 2 / 3
            self.kept[slot] = self.merit[slot] >= KEPT_DOWN_TO * self._config.keep_above
            return "kept" if self.kept[slot] or self._pool.protected[member] else "unlearnable"
        self.merit[slot] = merit = merit if spread else 0.0
        if self._pool.protected[member]:
            self.kept[slot] = merit >= self._config.keep_above
            return "kept"
        if not spread:
            return "constant"
        if merit < self._config.keep_above:
            return "learning" if merit - before >= PROMISING_GAIN else "unlearnable"
        rivals = self.kept[bank["first_slot"] :][: bank["size"]]
        if exam.likeness(self._exam.samples[exam.ANSWERS, members], rivals, column) > REDUNDANT_ABOVE:
            return "redundant"
        self.kept[slot] = True
        return "kept"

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
        self.merit[slots] = self._range[slots] = self.kept[slots] = 0
        self.verdicts[slots] = -np.abs(self.verdicts[slots])

    def _end_round(self) -> None:
        tally, self._tally, self._tick = self._tally, Counter(), 0
        message = f"of {len(self._slots):,} demons in the pool, {tally['kept']:,} have earned their place"
        self.last_round = counts = {name: tally[name] for name in (*VERDICTS[1:], "options")}
        self._events.append(Event(WEEDED, "info", {"message": message, **counts}))
