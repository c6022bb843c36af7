"""An agent's learners at work: each tick's calls, their planning, and what is kept of them."""

from functools import cache, partial
from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices, Slots
from robotd.behavior.actor_critic import ActorCritic
from robotd.behavior.learner import ERROR, NO_CHOICE, VALUE, Learner, LearnerRegisters, scatter
from robotd.behavior.planner import Planner
from robotd.behavior.reinforcement import Automaton, Bandit, Team
from robotd.behavior.track_record import FIRST_ELEMENT
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.learners import LearnerSpec
from robotd.config.agent import Kind, LearnerConfig
from robotd.hashing import key_of
from robotd.horde.banks import Shape
from robotd.horde.horde import Horde
from robotd.parts import AgentView, Part, State


class Learners(Part):
    def __init__(self, agent: AgentView) -> None:
        blueprint, seed = agent.blueprint, agent.seed
        self._specs, self._values, self._active = blueprint.learners, agent.machine.values, agent.horde.active
        self.by_name: dict[str, Learner] = {}
        for spec in self._specs:
            answers = np.zeros((spec.demons.size, blueprint.shape.n_actions))
            ask = partial(_ask, agent.horde, blueprint.slot_of[spec.demons.ravel()], answers)
            self.by_name[spec.name] = _build(spec, blueprint.shape, blueprint.decide_every, seed, ask)
        self._all = list(self.by_name.values())
        self._planners_last = sorted(self._all, key=lambda learner: isinstance(learner, Planner))
        pairs = list(zip(self._specs, self._all, strict=True))
        self.states = [State(spec.name, spec.key, one.learned, one.transient) for spec, one in pairs]
        # Apart from the rest, so that a planner that was saved without one keeps its plan.
        for spec, one in pairs:
            if isinstance(one, Planner):
                name, key = f"{spec.name}'s track record", key_of("track record", spec.key)
                self.states.append(State(name, key, one.record.learned, one.record.transient))
        self._greedy_choices = [
            (one, choice, slot)
            for spec, one in pairs
            if isinstance(one, Bandit)
            for choice, slot in blueprint.greedy_choices(spec)
        ]
        self._read = [(spec.reports, learner.reports) for spec, learner in pairs if spec.reports.max() >= 0]
        self._planners = [
            (learner, spec.config.setting("backups"))
            for spec, learner in pairs
            if isinstance(learner, Planner)
        ]
        self._write_chances()

    @classmethod
    def wanted(cls, blueprint: Blueprint) -> bool:
        return bool(blueprint.learners)

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        for spec in agent.blueprint.learners:
            run_toy(spec.config.kind)

    def sense(self, agent: AgentView) -> None:
        for registers, reports in self._read:
            scatter(self._values, registers, reports)

    def propose(self, agent: AgentView) -> None:
        for learner in self._planners_last:
            learner.observe(self._values)
            if agent.deciding:
                if isinstance(learner, Planner):  # It reads its options' π, which may be learned too.
                    agent.read_predictions()
                learner.propose(self._values, self._active, agent.steps)

    def commit(self, agent: AgentView) -> None:
        behavior = agent.own_choice.behavior
        assert behavior is not None
        for learner in self._all:
            learner.commit(self._values, agent.choice.action, behavior, agent.steps)

    def after_step(self, agent: AgentView) -> None:
        """Planning takes the time that the demons left, and a note says what did not fit."""
        if not agent.learns:
            return
        for learner in self._all:
            learner.learn(self._values, self._active)
        deadline, replayed = agent.deadline, agent.replayed_notes
        for number, (planner, most) in enumerate(self._planners):
            note, done = f"backups{number}", 0
            wanted = most if replayed is None else min(most, replayed.get(note, most))
            while done < wanted and (deadline is None or deadline.clock() < deadline.at_ns):
                done += planner.think(wanted - done)
            if done < most:
                agent.notes[note] = done

    def interrupt(self) -> None:
        for learner in self._all:
            learner.cut()

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        for bandit, choice, slot in self._greedy_choices:
            if slot in slots:
                bandit.tries[choice] = 0

    def loaded(self, agent: AgentView) -> None:
        for learner in self._all:
            learner.mend()
        self._write_chances()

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
            scatter(self._values, learner.registers.chances, learner.offered)


def _ask(horde: Horde, slots: Indices, answers: Floats, features: Indices) -> Floats:
    horde.action_values(slots, answers, features)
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
        return Automaton(spec.registers, **given, **judged)
    if kind == "bandit":
        caution = {name: setting(name) for name in ("optimism", "doubt")}
        return Bandit(spec.registers, delay_decisions=spec.delay_decisions, **given, **caution)
    if kind in ("search-unit", "team"):
        return Team(spec.registers, hidden=setting("hidden") or 0, **seeing, **judged)
    if kind == "planner":
        model = {"doubt": setting("doubt"), "ask": ask, "elements": spec.elements, "tilings": spec.tilings}
        model["from_zero"] = spec.from_zero
        return Planner(
            spec.registers, memory=setting("memory"), optimism=setting("optimism"), **seeing, **model
        )
    critic_rate = setting("rate" if kind == "critic" else "critic_rate")
    return ActorCritic(
        spec.registers, critic_rate=critic_rate, lam=setting("lam"), doubt=setting("doubt") or 0.0, **seeing
    )


@cache
def run_toy(kind: Kind) -> None:
    """Compiles or loads the kernels of this kind of learner."""
    one, values, shape = np.zeros(1, np.int32), np.ones(1), Shape(1, 1, 1, 1, 0, 0.0)
    registers = LearnerRegisters(0, 0, 0, one, one, np.zeros((1, 1), np.int32), one, one + 1)
    answers = np.ones((FIRST_ELEMENT + 1, 1))
    spec = LearnerSpec(kind, LearnerConfig.model_construct(kind=kind), ("",), registers, one, 0, elements=one)
    learner = _build(spec, shape, 1, 0, lambda _: answers)
    learner.observe(values)
    learner.propose(values, one, 0)
    learner.commit(values, 0, values, 0)
    learner.learn(values, one)
    learner.warm_up()
    scatter(values, one, values)
