"""The things to be learned in config/worlds/flat.yaml, a tour of them by the true pose, and their exam."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.core.agent import Agent
from robotd.horde.horde import Horde
from robotd.offline.evaluate.rollouts import Start
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import ACTUAL, Trial
from scripts.experiments.support.robots import ticks

Point = tuple[float, float]
POLICIES = ("forward", "left", "right")
_FLOOR = tuple(f"cliff_{side}_signal" for side in ("left", "front_left", "front_right", "right"))


class Thing(NamedTuple):
    signals: Sequence[str]  # that the exam asks about
    shows: Callable[[Mapping[str, float]], bool]  # in the readings
    way: Sequence[Point]  # from the thing before it; the last point is the thing's own
    actions: Sequence[str] = ("forward", "left", "right", "back", "stop")  # that the tour tries there


THINGS = {
    "rattle": Thing(["dirt"], lambda _: True, [(2200, 2000)], ("left", "right")),
    "mat": Thing(
        _FLOOR,
        lambda read: 0 < sum(read[name] < 1400 for name in _FLOOR) < 4,
        [(3000, 2750), (4300, 2750), (5250, 3250)],
    ),
    "walls": Thing(
        ["ahead", "on_left", "on_right", "bump"],
        lambda read: max(read["ir_front_left"], read["ir_front_right"]) > 30,
        [(4500, 2600), (4500, 2000)],
    ),
    "rug": Thing(
        ["current"],
        lambda read: read["current"] < -600,
        [(4000, 2750), (3000, 2750), (3000, 1050), (4200, 1050), (5350, 600)],
    ),
    "beam": Thing(
        ["virtual_wall"],
        lambda read: read["virtual_wall"] > 0,
        [(4800, 1050), (3000, 1050), (1300, 1500), (450, 1500), (450, 800)],
    ),
}
_SIGNALS = [signal for thing in THINGS.values() for signal in thing.signals]
_STAY_S, _LOST_S, _MEAN_HOLD_S = 20, 1, 0.6
_NEAR_MM, _THING_NEAR_MM, _AIMED_DEG = 150, 600, 15
_STATE_GAP_S, _ROLLOUT_S, _LONGEST_TOUR_S = 0.7, 2, 3600


class Tour:
    """Drives from thing to thing, and tries actions at each. `at` names the thing that now shows."""

    def __init__(self, simulation: Simulation, stay_s: float = _STAY_S) -> None:
        self._truth, self._agent, self._stay_s = simulation.emulator.truth, simulation.core.agent, stay_s
        self._actions = self._agent.blueprint.actions
        self._decision_s = self._agent.blueprint.decide_every * simulation.period_ns / 1e9
        self._names = cycle(THINGS)
        self.at: str | None = None
        self._move_on()

    def __call__(self, _horde: Horde, values: NDArray[np.float64], behavior: NDArray[np.float64]) -> None:
        thing, (x, y, heading_deg) = THINGS[self._name], self._truth.pose
        readings = {name: values[register] for name, register in self._agent.blueprint.readings.items()}
        if len(self._way) > 1 and math.dist(self._way[0], (x, y)) < _NEAR_MM:
            del self._way[0]
        there = len(self._way) == 1 and math.dist(self._way[0], (x, y)) < _THING_NEAR_MM
        self.at = self._name if there and thing.shows(readings) else None
        held_up = self._truth.stalled or readings["reflex"]
        self._lost_s = 0 if self.at or held_up else self._lost_s + self._decision_s
        behavior[:] = 0
        if self._lost_s < _LOST_S:
            self._try_actions(thing, behavior)
        else:
            bearing_deg = math.degrees(math.atan2(self._way[0][1] - y, self._way[0][0] - x))
            off_deg = math.remainder(bearing_deg - heading_deg, 360)
            action = "forward" if abs(off_deg) < _AIMED_DEG else "left" if off_deg > 0 else "right"
            behavior[self._actions.index(action)] = 1
        self._stayed_s += self._decision_s * bool(self.at or self._stayed_s)
        if self._stayed_s > self._stay_s:
            self._move_on()

    def _try_actions(self, thing: Thing, behavior: NDArray[np.float64]) -> None:
        last = self._agent.choice.action
        others = [action for action in map(self._actions.index, thing.actions) if action != last]
        behavior[last] = (self._actions[last] in thing.actions) * (1 - self._decision_s / _MEAN_HOLD_S)
        behavior[others] = (1 - behavior[last]) / len(others)

    def _move_on(self) -> None:
        self._name = next(self._names)
        self._way, self._stayed_s, self._lost_s = list(THINGS[self._name].way), 0.0, math.inf


class Exam(NamedTuple):
    things: NDArray[np.str_]  # by state
    features: NDArray[np.int32]  # [state, active]
    readings: NDArray[np.float32]  # [state, signal]
    returns: NDArray[np.float64]  # [state, policy, signal]; NaN where a rollout was cut short

    def errors(self, agent: Agent) -> dict[str, float]:
        """By thing, the squared error about its signals, over that of one who has never met it.

        Such a one answers with the present reading, or with the usual one, whichever does better.
        """
        guesses = self._answers(agent), self.readings[:, None], np.median(self.readings, axis=0)
        squares = np.array([(guess - self.returns) ** 2 for guess in guesses])
        errors = {}
        for name, thing in THINGS.items():
            columns = [_SIGNALS.index(signal) for signal in thing.signals]
            own, *naive = np.nanmean(squares[:, self.things == name][..., columns], axis=(1, 2))
            errors[name] = float(np.mean(own / np.min(naive, axis=0)))
        return errors

    def _answers(self, agent: Agent) -> NDArray[np.float64]:
        horde, blueprint, demons = agent.horde, agent.blueprint, _demons(agent)
        slots, targets = blueprint.slot_of[demons.ravel()], _targets(agent, demons)
        actions = np.repeat([blueprint.actions.index(name) for name in POLICIES], len(_SIGNALS))
        values, z = np.zeros((len(self.features), len(slots), horde.shape.n_actions)), horde.z.copy()
        for state, features in enumerate(self.features):
            horde.z[targets] = self.readings[state]  # A prediction builds on its reading.
            horde.action_values(slots, values[state], features)
        horde.z[:] = z
        return values[:, np.arange(len(slots)), actions].reshape(self.returns.shape)


def _demons(agent: Agent) -> NDArray[np.int64]:
    """By policy and signal."""
    find = agent.blueprint.catalog.find
    return np.array([[find(f"after[pi={pi},z={z}]") for z in _SIGNALS] for pi in POLICIES], np.int64)


def _targets(agent: Agent, demons: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.vectorize(agent.blueprint.target_of)(demons)


def set_exam(simulation: Simulation, states: int) -> Exam:
    """For each thing, so many states of a tour in which it shows, with what each policy truly leads to."""
    agent, tour, due_ns = simulation.core.agent, Tour(simulation), 0.0
    rows, wanted, agent.pilot = [], Counter(dict.fromkeys(THINGS, states)), tour
    for driving in ticks(simulation, _LONGEST_TOUR_S, frozen=True):
        ready = driving and not agent.ticks_to_decision and simulation.time_ns >= due_ns
        if ready and tour.at and wanted[tour.at] and (asked := _ask(simulation)):
            rows.append((tour.at, *asked))
            wanted[tour.at] -= 1
            due_ns = simulation.time_ns + _STATE_GAP_S * 1e9
            if not wanted.total():
                return Exam(*map(np.array, zip(*rows, strict=True)))
    raise RuntimeError(f"the tour met too little of {', '.join(+wanted)}")


def _ask(simulation: Simulation) -> tuple[NDArray[np.generic], ...] | None:
    """The coming tick's features, readings and returns, unless the robot pauses on it."""
    agent, start, asked = simulation.core.agent, Start(simulation), None
    demons, pilot = _demons(agent), agent.pilot
    trials = [Trial(agent.blueprint, row) for row in demons.tolist()]
    if list(start.follow(trials[0].steer, 0)):
        state = agent.horde.active.copy(), agent.horde.z[_targets(agent, demons)[0]]
        asked = *state, np.array([start.outcomes(trial, _ROLLOUT_S)[:, ACTUAL] for trial in trials])
    start.rewind()
    agent.pilot = pilot
    return asked
