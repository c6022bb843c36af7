"""An agent's learners at work: each tick's calls, their planning, and what is kept of them."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.behavior.actor_critic import ActorCritic
from robotd.behavior.learner import ERROR, NO_CHOICE, VALUE, Learner, Taps, scatter
from robotd.behavior.planner import FIRST_ELEMENT, Planner
from robotd.behavior.reinforcement import Automaton, Team
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.learners import LearnerSpec
from robotd.config.agent import KEYS, LearnerConfig
from robotd.hashing import key_of
from robotd.horde.banks import Shape
from robotd.horde.horde import Horde
from robotd.parts import Keepsake, Keepsakes, Tape


class Learners:
    def __init__(
        self, blueprint: Blueprint, horde: Horde, values: Floats, keepsakes: Keepsakes, seed: int
    ) -> None:
        self._specs, self._horde, self._values = blueprint.learners, horde, values
        self.by_name: dict[str, Learner] = {}
        for spec in self._specs:
            answers = np.zeros((spec.demons.size, blueprint.shape.n_actions))
            ask = partial(self._ask, blueprint.slot_of[spec.demons.ravel()], answers)
            learner = self.by_name[spec.name] = _build(
                spec, blueprint.shape, blueprint.decide_every, seed, ask
            )
            keepsakes.parts.append(Keepsake(spec.name, spec.key, learner.learned, learner.passing))
            keepsakes.after_restore.append(learner.mend)
        self._all = list(self.by_name.values())
        self._planners_last = sorted(self._all, key=lambda learner: isinstance(learner, Planner))
        pairs = list(zip(self._specs, self._all, strict=True))
        self._read = [(spec.reports, learner.reports) for spec, learner in pairs if spec.reports.max() >= 0]
        self._planners = [
            (learner, spec.config.setting("backups"))
            for spec, learner in pairs
            if isinstance(learner, Planner)
        ]
        keepsakes.after_restore.append(self._write_chances)
        self._write_chances()

    def report(self) -> None:
        """Before the tick's expressions are computed."""
        for registers, reports in self._read:
            scatter(self._values, registers, reports)

    def propose(self, decision: bool, step: int, update_policies: Callable[[], None]) -> None:
        for learner in self._planners_last:
            learner.observe(self._values)
            if decision:
                if isinstance(learner, Planner):  # It reads its options' π, which may be learned too.
                    update_policies()
                learner.propose(self._values, self._horde.active, step)

    def commit(self, action: int, behavior: Floats, step: int) -> None:
        for learner in self._all:
            learner.commit(self._values, action, behavior, step)

    def learn(self, tape: Tape, deadline_ns: int | None) -> None:
        """After the demons. Planning takes the time that they left, and the tape says what did not fit."""
        for learner in self._all:
            learner.learn(self._values, self._horde.active)
        for number, (planner, most) in enumerate(self._planners):
            note, done = f"backups{number}", 0
            wanted = most if tape.replayed is None else min(most, tape.replayed.get(note, most))
            while done < wanted and (deadline_ns is None or time.monotonic_ns() < deadline_ns):
                done += planner.think(wanted - done)
            if done < most:
                tape.notes[note] = done

    def cut(self) -> None:
        for learner in self._all:
            learner.cut()

    def status(self) -> dict[str, dict[str, Any]]:
        told = {}
        for spec, learner in zip(self._specs, self._all, strict=True):
            choice = learner.course["choice"].item()
            told[spec.name] = {
                "choice": None if choice == NO_CHOICE else spec.choices[choice],
                "chances": dict(sorted(zip(spec.choices, learner.shown.round(4).tolist(), strict=True))),
                "average_reward": float(f"{learner.average['reward'].item():.4g}"),
                "value": float(f"{learner.reports[VALUE]:.4g}"),
                "error": float(f"{learner.reports[ERROR]:.4g}"),
            }
            if isinstance(learner, Planner):
                told[spec.name] |= {name: learner.plan[name].item() for name in ("backups", "resets")}
        return told

    def _write_chances(self) -> None:
        for learner in self._all:
            scatter(self._values, learner.taps.chances, learner.offered)

    def _ask(self, slots: Indices, answers: Floats, features: Indices) -> Floats:
        self._horde.action_values(slots, answers, features)
        return answers


def _build(spec: LearnerSpec, shape: Shape, decide_every: int, seed: int, ask: Any) -> Learner:
    setting, kind = spec.config.setting, spec.config.kind
    given = {
        "explore": setting("explore") or 0.0,
        "rate": setting("rate"),
        "decide_every": decide_every,
        "seed": key_of(seed, spec.key) >> 1,
    }
    seeing = {**given, "n_features": shape.n_features, "n_active": shape.n_active}
    judged = {"penalty": setting("penalty"), "delay_decisions": spec.delay_decisions}
    if kind == "automaton":
        return Automaton(spec.taps, **given, **judged)
    if kind in ("search-unit", "team"):
        return Team(spec.taps, hidden=setting("hidden") or 0, **seeing, **judged)
    if kind == "planner":
        model = {"doubt": setting("doubt"), "ask": ask, "elements": spec.elements, "tilings": spec.tilings}
        return Planner(spec.taps, memory=setting("memory"), optimism=setting("optimism"), **seeing, **model)
    critic_rate = setting("rate" if kind == "critic" else "critic_rate")
    return ActorCritic(
        spec.taps, critic_rate=critic_rate, lam=setting("lam"), doubt=setting("doubt") or 0.0, **seeing
    )


@cache
def warm_up_learners() -> None:
    """Runs a toy of each kind, whatever the config holds, since a reload may add any."""
    one, values, shape = np.zeros(1, np.int32), np.ones(1), Shape(1, 1, 1, 1, 0, 0.0)
    taps = Taps(0, 0, 0, one, one, np.zeros((1, 1), np.int32), one, one + 1)
    answers = np.ones((FIRST_ELEMENT + 1, 1))
    for kind in KEYS:
        spec = LearnerSpec(kind, LearnerConfig.model_construct(kind=kind), ("",), taps, one, 0, elements=one)
        learner = _build(spec, shape, 1, 0, lambda _: answers)
        learner.observe(values)
        learner.propose(values, one, 0)
        learner.commit(values, 0, values, 0)
        learner.learn(values, one)
        learner.warm_up()
    scatter(values, one, values)
