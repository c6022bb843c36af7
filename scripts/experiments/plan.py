"""With a reward only at a far waypoint, the planner after 20 minutes against actor-critic after 60."""

from bisect import bisect

from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import simulation_of, ticks

TARGETS = [Target("rate_ratio", ">=", 1)]

# The best of the settings tried. It has the planner's features, choices and exploration.
ACTOR_CRITIC = {
    "kind": "actor-critic",
    "model": None,
    "memory": None,
    "over": ["forward", "left", "right"],
    "reward": "arrived",
    "rate": 1,
    "critic_rate": 0.3,
    "beta": 0.001,
    "lambda": 0.7,
    "doubt": 0,
}
WINDOW_MINUTES = 5


def rival(seed: int) -> Simulation:
    return simulation_of("planner", seed, models=None, learners={"navigator": ACTOR_CRITIC})


def arrival_ticks(simulation: Simulation, minutes: int) -> list[int]:
    agent = simulation.core.agent
    values, arrived = agent.machine.values, agent.blueprint.signals["arrived"]
    return [tick for tick, ran in enumerate(ticks(simulation, 60 * minutes)) if ran and values[arrived]]


def rate_at(arrivals: list[int], minute: int) -> float:
    """Arrivals a minute in the window that ends there. An errand across its edge counts in part."""

    def done_by(tick: int) -> float:
        count = bisect(arrivals, tick)
        if count == len(arrivals):
            return count
        began = arrivals[count - 1] if count else 0
        return count + (tick - began) / (arrivals[count] - began)

    return (done_by(6000 * minute) - done_by(6000 * (minute - WINDOW_MINUTES))) / WINDOW_MINUTES


def measure(seed: int, short: bool) -> dict[str, float]:
    minutes = 8 if short else 20
    # Each runs a minute longer, to finish the errand that it is on.
    planner = arrival_ticks(simulation_of("planner", seed), minutes + 1)
    actor_minutes = WINDOW_MINUTES if short else 3 * minutes
    actor = arrival_ticks(rival(seed), actor_minutes + 1)
    return {
        "rate_ratio": rate_at(planner, minutes) / max(rate_at(actor, actor_minutes), 1e-9),
        **{f"planner_rate_{minute}": rate_at(planner, minute) for minute in range(minutes, 4, -5)},
        **{f"actor_rate_{minute}": rate_at(actor, minute) for minute in range(actor_minutes, 4, -5)},
    }
