"""After the reward moves, how soon the planner and a tuned actor-critic regain 90% of their best rates.

Both drive the courier of config/planner.yaml, over the same learned options. A rate is that of ten deliveries
in a row, and a robot's best is from the 40 minutes before the change. It has regained 90% of that at the
first delivery of such a run, or else is given 90 minutes.
"""

from collections.abc import Iterator
from typing import Any

from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import simulation_of, ticks

SEEDS = range(6001, 6011)
TARGETS = [
    Target("time_ratio", "<=", 1 / 3),
    # Without this, a planner that had learned little would have little to regain.
    Target("best_rate_ratio", ">=", 1),
]
CHANGE_MINUTE, LONGEST_MINUTES, RUN, REGAINED = 40, 90, 10, 0.9

# The best, by deliveries over 130 minutes, of a random search of 26 on the emulator.
ACTOR_CRITIC = {
    "kind": "actor-critic",
    "model": None,
    "over": ["north", "south", "east", "west"],
    "reward": "paid",
    "rate": 0.5,
    "critic_rate": 0.5,
    "beta": 0.001,
    "lambda": 0.6,
    "doubt": 0.2,
}
ITS_FEATURES = [
    {"tiles": {"heading": [0, 6.2832]}},
    {"tiles": {"column": [0, 4], "row": [0, 4], "loaded": [0, 1]}, "tilings": 32, "bins": [5, 5, 2]},
]
_SHORTEST_WAY = [{"if": "column > 0", "do": "west"}, {"if": "loaded", "do": "north"}, {"do": "south"}]


def courier(seed: int, **changes: Any) -> Simulation:
    return simulation_of("planner", seed, curiosity={"measure": False}, **changes)


def rival(seed: int) -> Simulation:
    return courier(seed, models=None, features=ITS_FEATURES, learners={"courier": ACTOR_CRITIC})


def scripted(seed: int) -> Simulation:
    """The ceiling: it is told the way, and has only the options to learn."""
    return courier(seed, models=None, learners=None, policies={"courier": _SHORTEST_WAY})


def deliveries(simulation: Simulation, minutes: float) -> Iterator[float]:
    """The minute of each one that is paid."""
    agent = simulation.core.agent
    values, paid = agent.machine.values, agent.blueprint.signals["paid"]
    for ran in ticks(simulation, 60 * minutes):
        if ran and values[paid]:
            yield simulation.time_ns / 60e9


def best_rate(minutes: list[float]) -> float:
    """Deliveries a minute. With too few for a run, it is their mean."""
    rates = [RUN / (last - first) for first, last in zip(minutes, minutes[RUN:], strict=False)]
    return max(rates, default=len(minutes) / CHANGE_MINUTE)


def recovery(delivered: Iterator[float]) -> tuple[float, float]:
    """The best rate before the change, and the minutes from the change until it is regained."""
    before: list[float] = []
    after: list[float] = []
    for minute in delivered:
        (before if minute < CHANGE_MINUTE else after).append(minute)
        if len(after) > RUN and best_rate(after[-RUN - 1 :]) >= REGAINED * best_rate(before):
            return best_rate(before), after[-RUN - 1] - CHANGE_MINUTE
    return best_rate(before), LONGEST_MINUTES


def measure(seed: int, short: bool) -> dict[str, float]:
    minutes = 5 if short else CHANGE_MINUTE + LONGEST_MINUTES
    planner_best, planner_minutes = recovery(deliveries(courier(seed), minutes))
    actor_best, actor_minutes = recovery(deliveries(rival(seed), minutes))
    return {
        "time_ratio": planner_minutes / actor_minutes,
        "best_rate_ratio": planner_best / max(actor_best, 1 / CHANGE_MINUTE),
        "planner_minutes": planner_minutes,
        "actor_minutes": actor_minutes,
        "planner_best": planner_best,
        "actor_best": actor_best,
        "scripted_best": best_rate([*deliveries(scripted(seed), min(minutes, 15))]),
    }
