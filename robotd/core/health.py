"""How the demons' learning goes: for how long each has learned, and when it would silently be nonsense."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Slots
from robotd.compiler.horde_inputs import count_non_finite
from robotd.events import Event, Level
from robotd.horde.horde import Horde
from robotd.jit import njit
from robotd.parts import AgentView, Arrays, Part

TRAINED = "trained_s"  # as checkpoints name it
MOST_NAMES = 8
# A fault counts as over, and may be told again, only after this long; one that flickers is told once.
QUIET_TICKS = 1000
COVERAGE_DECISIONS = 300
# The share of a policy's choices that the behavior could not have made, above which it is reported.
UNCOVERED_SHARE = 0.02


@njit(cache=True)
def add_uncovered(policies: Floats, behavior: Floats, uncovered: Floats) -> None:
    """The last entry stands for greedy demons, which may come to prefer any action."""
    for a in range(len(behavior)):
        if behavior[a] == 0:
            uncovered[-1] += 1 / len(behavior)
            for row in range(len(policies)):
                if policies[row, a] > 0:
                    uncovered[row] += policies[row, a]


class Health(Part):
    """Tells of diverged demons, non-finite signals and uncovered policies."""

    def __init__(self, agent: AgentView) -> None:
        self._blueprint = blueprint = agent.blueprint
        self._events = agent.events
        self._ticks = 0
        self.resets = 0
        self._untold_resets = 0
        self._reset_names: list[str] = []
        self._next_reset_tick = 0
        sources = blueprint.sources
        used = [blueprint.features.inputs, blueprint.policies.registers.ravel(), sources.beta, sources.lam]
        used += [np.array(spec.needs(), np.int32) for spec in blueprint.learners]
        registers = np.unique(np.concatenate([*used, sources.interest, sources.r, sources.z]))
        palettes = [sources.generated["signals"].ravel(), blueprint.policies.rules["signals"].ravel()]
        self._used = np.unique(np.concatenate([registers[registers >= 0], *palettes])).astype(np.int32)
        self._non_finite_until: int | None = None
        self._decisions = 0
        self._uncovered = np.zeros(blueprint.shape.n_policies + 1)
        self._told_uncovered = np.zeros(len(blueprint.banks), np.bool_)
        self.arrays = self._used, self._uncovered  # for a compiled loop

    def quiet_span(self) -> tuple[int, bool]:
        """The ticks that may pass unseen unless a demon diverges, and whether a non-finite value is news."""
        due = [self._ticks + COVERAGE_DECISIONS - self._decisions]
        due += [self._next_reset_tick] if self._untold_resets else []
        due += [] if self._non_finite_until is None else [self._non_finite_until]
        return max(0, min(due) - self._ticks - 1), self._non_finite_until is None

    def count_quiet_ticks(self, count: int, decisions: int, up_to_last_non_finite: int) -> None:
        if up_to_last_non_finite:
            self._non_finite_until = self._ticks + up_to_last_non_finite + QUIET_TICKS
        self._ticks += count
        self._decisions += decisions

    def after_step(self, agent: AgentView) -> None:
        horde, values = agent.horde, agent.machine.values
        self._ticks += 1
        if count_non_finite(values, self._used):
            if self._non_finite_until is None:
                self._tell_non_finite(horde, values)
            self._non_finite_until = self._ticks + QUIET_TICKS
        elif self._ticks == self._non_finite_until:
            self._non_finite_until = None
            self._tell("signals_finite", "info", "every signal has a value again")
        if len(slots := horde.take_resets()) or self._untold_resets:
            self._note_resets(slots)
        if agent.choice.behavior is not None and not agent.frozen:
            add_uncovered(horde.policies, horde.behavior, self._uncovered)
            self._decisions += 1
            if self._decisions == COVERAGE_DECISIONS:
                self._judge_coverage()
        if len(slots):
            agent.forget(slots, replaced=False)

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        horde = agent.horde
        count_non_finite(agent.machine.values, np.zeros(0, np.int32))
        add_uncovered(horde.policies, horde.behavior, np.zeros(len(horde.policies) + 1))

    def inherit(self, old: "Health") -> None:
        self.resets = old.resets

    def _tell_non_finite(self, horde: Horde, values: Floats) -> None:
        blueprint = self._blueprint
        named = blueprint.readings | blueprint.signals
        signals = [name for name, register in named.items() if not np.isfinite(values[register])]
        bad_targets = np.concatenate([[0], np.cumsum(~np.isfinite(horde.r + horde.z))])
        first = blueprint.banks.first_target
        has_bad_target = bad_targets[first + blueprint.banks.size] > bad_targets[first]
        whole = ~np.isfinite(horde.beta + horde.lam + horde.interest)
        slots = [
            blueprint.banks.first_slot[bank]
            + (0 if whole[bank] else np.argmax(np.diff(bad_targets[first[bank] :])))
            for bank in np.flatnonzero(whole | has_bad_target)[:MOST_NAMES]
        ]
        message = "a value is not a finite number; the demons that use it skip such ticks"
        self._tell(
            "signal_not_finite", "warning", message, signals=signals[:MOST_NAMES], demons=self._names(slots)
        )

    def _note_resets(self, slots: NDArray[np.integer]) -> None:
        self.resets += len(slots)
        self._untold_resets += len(slots)
        names = dict.fromkeys([*self._reset_names, *self._names(slots[:MOST_NAMES])])
        self._reset_names = list(names)[:MOST_NAMES]
        if self._ticks >= self._next_reset_tick:
            message = "a demon diverged and starts afresh; lower rate, raise eta, or use 'ratio: bounded'"
            self._tell("demon_reset", "warning", message, demons=self._reset_names, count=self._untold_resets)
            self._untold_resets, self._reset_names = 0, []
            self._next_reset_tick = self._ticks + QUIET_TICKS

    def _judge_coverage(self) -> None:
        shares = self._uncovered[self._blueprint.sources.policy] / self._decisions
        # Told once: what a rule list leaves out comes and goes with the places that the robot visits.
        news = (shares > UNCOVERED_SHARE) & ~self._told_uncovered
        if news.any():
            self._told_uncovered |= news
            self._tell(
                "policy_not_covered",
                "warning",
                "the behavior never takes actions that these demons ask about; set behavior.explore",
                demons=self._names(self._blueprint.banks.first_slot[news][:MOST_NAMES]),
                share=round(float(shares[news].max()), 3),
            )
        self._decisions = 0
        self._uncovered[:] = 0

    def _names(self, slots: Iterable[int]) -> list[str]:
        return [self._blueprint.slot_name(slot) for slot in slots]

    def _tell(self, name: str, level: Level, message: str, **fields: object) -> None:
        self._events.append(Event(name, level, {"message": message, **fields}))


class Training(Part):
    """In seconds, by slot; NaN where unknown. The kernel counts by bank, so a tick costs nothing a demon."""

    def __init__(self, agent: AgentView) -> None:
        horde = agent.horde
        self._ticks, self._period_s = horde.learned_steps, agent.blueprint.period_ns / 1e9
        self._bank_of = np.repeat(np.arange(len(horde.banks), dtype=np.int32), horde.banks.size)
        self._before_s = np.zeros(len(self._bank_of))

    def seconds(self, slots: Slots) -> Floats:
        return self._before_s[slots] + self._banks_seconds(slots)

    def read_traits(self, slots: Slots) -> Arrays:
        return {TRAINED: self.seconds(slots)}

    def write_traits(self, slots: Slots, saved: Arrays) -> None:
        self._before_s[slots] = saved.get(TRAINED, np.nan) - self._banks_seconds(slots)

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        self._before_s[slots] = 0.0 - self._banks_seconds(slots)

    def _banks_seconds(self, slots: Slots) -> Floats:
        return (self._ticks[self._bank_of[slots]] * self._period_s).astype(np.float64, copy=False)
