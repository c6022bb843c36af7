"""Test excursions: now and then the robot follows a watched demon's policy, to see if the demon is right."""

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.events import Event
from robotd.hashing import key_of, mix
from robotd.horde.banks import GREEDY
from robotd.horde.horde import Horde
from robotd.parts import Keepsake, Keepsakes
from robotd.scoring.questions import BANK, TARGET, places_of
from robotd.scoring.trials import ACTUAL, OUTCOME_FIELDS, PREDICTED, REACHED, Trial, summarize

# Scores are of the latest excursions only, so that they show progress.
KEPT_OUTCOMES = 50
_PHASE, _TICKS, _DONE = range(3)
# An excursion ends in the middle of a held action, and learning waits for the behavior's next decision.
_HOME, _LEAVING, _AWAY, _RETURNING = range(4)


class Excursions:
    """They begin by the clock, whatever the state, so the states tested are a fair sample."""

    def __init__(self, blueprint: Blueprint, keepsakes: Keepsakes, events: list[Event]) -> None:
        config = blueprint.config.value.excursions
        assert config is not None
        self._events = events
        self._tick_s = blueprint.period_ns / 1e9
        self._every_ticks, self._longest_ticks = (
            config.every_s / self._tick_s,
            config.longest_s / self._tick_s,
        )
        policies = {demon: blueprint.sources.policy[blueprint.bank_of(demon)] for demon in blueprint.watched}
        demons = [demon for demon, policy in policies.items() if policy != BEHAVIOR_ROW]
        greedy = [demon for demon in demons if policies[demon] == GREEDY]
        plan = [*((demon, False) for demon in demons), *((demon, True) for demon in greedy)]
        self._names = [blueprint.catalog.name(demon) for demon, _ in plan]
        self._trials = [Trial(blueprint, [demon], random=random) for demon, random in plan]
        self._state = np.zeros(3, np.int64)
        self._outcomes = np.full((len(plan), KEPT_OUTCOMES, len(OUTCOME_FIELDS)), np.nan)
        passing = {"state": self._state, "outcomes": self._outcomes}
        passing |= {f"trial{number}": trial.outcomes for number, trial in enumerate(self._trials)}
        places, identity = places_of(blueprint, demons), blueprint.identity
        questions = mix(identity.question[places[:, BANK]], identity.target[places[:, TARGET]]).tolist()
        keepsakes.parts.append(Keepsake("excursions", key_of("excursions", questions), {}, passing))

    @property
    def _turn(self) -> int:
        return int(self._state[_DONE] % len(self._trials))

    def steer(self, horde: Horde, values: Floats, behavior: Floats) -> None:
        """At a decision. While away, b is the policy on trial."""
        state = self._state
        if state[_PHASE] == _RETURNING:
            state[_PHASE] = state[_TICKS] = 0
        elif state[_PHASE] == _HOME and state[_TICKS] >= self._every_ticks:
            state[_PHASE], state[_TICKS] = _LEAVING, 0
        if state[_PHASE] != _HOME:
            self._trials[self._turn].steer(horde, values, behavior)

    def observe(self, horde: Horde, action: int, obeyed: bool) -> bool:
        """On every tick, once its questions are posed. True while the behavior is not in charge.

        An excursion that is not `obeyed`, as in a replay with other weights, proves nothing.
        """
        state = self._state
        phase = int(state[_PHASE])
        if phase in (_LEAVING, _AWAY):
            state[_PHASE], trial = _AWAY, self._trials[self._turn]
            still_open = trial.advance(horde) if phase == _AWAY else trial.begin(horde, action)
            if not obeyed:
                trial.outcomes[:, PREDICTED] = np.nan
            if not still_open or state[_TICKS] >= self._longest_ticks:
                self._end()
        state[_TICKS] += 1
        return phase != _HOME

    def interrupt(self) -> None:
        if self._state[_PHASE] == _AWAY:
            self._trials[self._turn].abandon()
            self._end()

    def forget(self, name: str) -> None:
        """Drops a demon's outcomes, and voids its trial if that is under way."""
        for turn, tested in enumerate(self._names):
            if tested == name:
                self._outcomes[turn] = self._trials[turn].outcomes[:, PREDICTED] = np.nan

    def report(self) -> dict[str, dict[str, float]]:
        outcomes = {
            (name, trial.random): kept
            for name, trial, kept in zip(self._names, self._trials, self._outcomes, strict=True)
        }
        none = self._outcomes[0, :0]
        names = dict.fromkeys(self._names)
        return {name: summarize(outcomes[name, False], outcomes.get((name, True), none)) for name in names}

    def _end(self) -> None:
        turn, state = self._turn, self._state
        trial = self._trials[turn]
        (outcome,) = trial.outcomes
        if np.isfinite(outcome).all():
            self._outcomes[turn, :-1], self._outcomes[turn, -1] = self._outcomes[turn, 1:], outcome
            fields = {
                "message": "A test excursion ended",
                "demon": self._names[turn],
                "policy": "random" if trial.random else "own",
                "predicted": None if trial.random else float(f"{outcome[PREDICTED]:.4g}"),
                "actual": float(f"{outcome[ACTUAL]:.4g}"),
                "reached": bool(outcome[REACHED]),
                "seconds": round(int(state[_TICKS]) * self._tick_s, 2),
            }
            self._events.append(Event("excursion", "info", fields))
        state[_PHASE] = _RETURNING
        state[_DONE] += 1
