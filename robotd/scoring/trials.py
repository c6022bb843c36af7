"""Tests demons by following their own policies.

A trial follows one from one state, and adds up what some demons' questions turn out to be worth. Excursions
are the trials that the robot makes now and then as it runs.
"""

from collections.abc import Sequence

import numpy as np

from robotd.arrays import Floats, Indices, Singles, Slots
from robotd.compiler import horde_inputs
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.events import Event
from robotd.hashing import key_of, mix
from robotd.horde.banks import GREEDY
from robotd.horde.horde import Horde
from robotd.jit import njit
from robotd.parts import AgentView, Part, State
from robotd.scoring.returns import UNKNOWN_SHARE, Score, for_log
from robotd.scoring.tap import BANK, SLOT, TARGET, places_of

# An outcome. OPEN is the chance that the question has not ended yet, and 0 once the return is known.
# REACHED says that it ended for certain, with a z above 0. An outcome that is void has no ACTUAL.
OUTCOME_FIELDS = PREDICTED, ACTUAL, OPEN, REACHED = range(4)


@njit(cache=True)
def _advance(
    outcomes: Floats,
    places: Indices,
    beta: Floats,
    r: Singles,
    z: Singles,
) -> bool:
    """The sum of `true_returns`, but forward, so that a recording's snapshot holds it in a few numbers."""
    any_open = False
    for k in range(len(places)):
        outcome, ending, target = outcomes[k], beta[places[k, BANK]], places[k, TARGET]
        if outcome[OPEN] == 0:
            continue
        outcome[ACTUAL] += outcome[OPEN] * (r[target] + (ending * z[target] if ending != 0 else 0.0))
        outcome[OPEN] *= 1 - ending
        outcome[REACHED] = ending == 1 and z[target] > 0
        if not np.isfinite(outcome[ACTUAL]):
            outcome[ACTUAL], outcome[OPEN] = np.nan, 0.0
        elif outcome[OPEN] <= UNKNOWN_SHARE:
            outcome[ACTUAL], outcome[OPEN] = outcome[ACTUAL] / (1 - outcome[OPEN]), 0.0
        else:
            any_open = True
    return any_open


class Trial:
    """For demons that have one policy, or for any under `random`. It changes nothing in the horde."""

    def __init__(self, blueprint: Blueprint, demons: Sequence[int], *, random: bool = False) -> None:
        self.random = random
        self.outcomes = np.zeros((len(demons), len(OUTCOME_FIELDS)))
        self._policies = blueprint.policies
        self._places = places_of(blueprint, demons)
        self._slots = self._places[:, SLOT].copy()
        self._policy = int(blueprint.sources.policy[self._places[0, BANK]])
        self._excluded = int(blueprint.banks.excluded[self._places[0, BANK]])
        self._action_values = np.zeros((len(demons), len(blueprint.actions)))

    def steer(self, horde: Horde, values: Floats, behavior: Floats) -> None:
        """Turns the behavior's probabilities at a decision into those of the policy on trial."""
        if self.random:
            behavior[:] = 1 / len(behavior)
        elif self._policy == GREEDY:
            horde.action_values(self._slots, self._action_values)
            horde_inputs.greedy_shares(self._action_values[0], self._excluded, behavior)
        elif self._policy != BEHAVIOR_ROW:
            horde_inputs.policy_shares(self._policies, self._policy, values, behavior)

    def begin(self, horde: Horde, action: int) -> bool:
        """On the first tick, once its questions are posed. False if there is nothing to find out.

        A question that has just ended, or that has no interest in this state, is not put to the test.
        """
        banks = self._places[:, BANK]
        asked = (horde.beta[banks] < 1) & (horde.interest[banks] > 0)
        horde.action_values(self._slots, self._action_values)
        self.outcomes[:, PREDICTED] = self._action_values[:, action]
        self.outcomes[:, ACTUAL] = np.where(asked, 0.0, np.nan)
        self.outcomes[:, OPEN], self.outcomes[:, REACHED] = asked, 0
        return bool(asked.any())

    def advance(self, horde: Horde) -> bool:
        """On each later tick. False once every return is known."""
        return bool(_advance(self.outcomes, self._places, horde.beta, horde.r, horde.z))

    def abandon(self) -> None:
        """The data broke off."""
        self.outcomes[self.outcomes[:, OPEN] > 0, ACTUAL] = np.nan


def valid(outcomes: Floats) -> Floats:
    kept: Floats = outcomes[np.isfinite(outcomes[:, ACTUAL])]
    return kept


def score_of(outcomes: Floats) -> Score:
    kept = valid(outcomes)
    return Score.of(kept[:, PREDICTED], kept[:, ACTUAL])


def summarize(own: Floats, random: Floats) -> dict[str, float]:
    """One demon's outcomes under its own policy and under the random one. It omits what has no value."""
    own, random = valid(own), valid(random)
    figures = {}
    if len(own):
        score = score_of(own)
        figures = {
            "predicted": own[:, PREDICTED].mean(),
            "actual": own[:, ACTUAL].mean(),
            "error": score.error,
            "explained": score.explained,
            "unfinished": own[:, OPEN].mean() or np.nan,
        }
    if len(random):
        figures["random_actual"] = random[:, ACTUAL].mean()
    if own[:, REACHED].any() or random[:, REACHED].any():
        rates = {"success": own, "random_success": random}
        figures |= {name: outcomes[:, REACHED].mean() for name, outcomes in rates.items() if len(outcomes)}
    return {"trials": len(own), **for_log(**figures)}


# Scores are of the latest excursions only, so that they show progress.
KEPT_OUTCOMES = 50
_PHASE, _TICKS, _DONE = range(3)
# An excursion ends in the middle of a held action, and learning waits for the behavior's next decision.
_IDLE, _BEGINNING, _TESTING, _ENDED = range(4)


class Excursions(Part):
    """They begin by the clock, whatever the state, so the states tested are a fair sample."""

    def __init__(self, agent: AgentView) -> None:
        blueprint, agent.pilot = agent.blueprint, self.steer
        config = blueprint.config.value.excursions
        assert config is not None
        self._events = agent.events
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
        self._slots = blueprint.slot_of[[demon for demon, _ in plan]]
        self._trials = [Trial(blueprint, [demon], random=random) for demon, random in plan]
        self._state = np.zeros(3, np.int64)
        self._outcomes = np.full((len(plan), KEPT_OUTCOMES, len(OUTCOME_FIELDS)), np.nan)
        transient = {"state": self._state, "outcomes": self._outcomes}
        transient |= {f"trial{number}": trial.outcomes for number, trial in enumerate(self._trials)}
        places, identity = places_of(blueprint, demons), blueprint.identity
        questions = mix(identity.question[places[:, BANK]], identity.target[places[:, TARGET]]).tolist()
        self.states = [State("excursions", key_of("excursions", questions), {}, transient)]

    @classmethod
    def wanted(cls, blueprint: Blueprint) -> bool:
        return blueprint.config.value.excursions is not None

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        horde = agent.horde
        _advance(np.zeros((0, len(OUTCOME_FIELDS))), np.zeros((0, 3), np.int32), horde.beta, horde.r, horde.z)
        horde_inputs.greedy_shares(np.zeros(1), 0, np.zeros(1))
        Score.of(np.zeros(1), np.zeros(1))

    @property
    def _turn(self) -> int:
        return int(self._state[_DONE] % len(self._trials))

    def steer(self, horde: Horde, values: Floats, behavior: Floats) -> None:
        """At a decision. During an excursion, b is the policy on trial."""
        state = self._state
        if state[_PHASE] == _ENDED:
            state[_PHASE] = state[_TICKS] = 0
        elif state[_PHASE] == _IDLE and state[_TICKS] >= self._every_ticks:
            state[_PHASE], state[_TICKS] = _BEGINNING, 0
        if state[_PHASE] != _IDLE:
            self._trials[self._turn].steer(horde, values, behavior)

    def observe(self, agent: AgentView) -> None:
        horde, action, state = agent.horde, agent.choice.action, self._state
        phase = int(state[_PHASE])
        if phase in (_BEGINNING, _TESTING):
            state[_PHASE], trial = _TESTING, self._trials[self._turn]
            still_open = trial.advance(horde) if phase == _TESTING else trial.begin(horde, action)
            if action != agent.own_choice.action:  # As in a replay with other weights: it proves nothing.
                trial.outcomes[:, PREDICTED] = np.nan
            if not still_open or state[_TICKS] >= self._longest_ticks:
                self._end()
        state[_TICKS] += 1
        agent.frozen = phase != _IDLE

    def interrupt(self) -> None:
        if self._state[_PHASE] == _TESTING:
            self._trials[self._turn].abandon()
            self._end()

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        """Drops a replaced demon's outcomes, and voids its trial if that is under way."""
        if replaced:
            for turn in np.flatnonzero((self._slots[:, None] == slots).any(axis=1)):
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
        state[_PHASE] = _ENDED
        state[_DONE] += 1
