"""Reads what an agent has learned as the arrays that files hold, and loads such arrays into an agent."""

from collections.abc import Iterator

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.events import Event
from robotd.horde import excerpt
from robotd.horde.banks import Shape
from robotd.horde.horde import TRAITS, Horde
from robotd.parts import Arrays, State
from robotd.store.checkpoint.file import DEMON, Traits, Weights, as_traits, columns

SLICE_BYTES = 250_000


def unused_agent(blueprint: Blueprint) -> Agent:
    """One to be measured, not run. Its horde touches no page, so it takes no memory."""
    horde = Horde(blueprint.banks, blueprint.shape, adopted=np.zeros(len(blueprint.banks), np.int64))
    return Agent(blueprint, list(blueprint.readings), np.zeros(len(blueprint.readings)), 0, horde)


def trait_types(agent: Agent) -> dict[str, str]:
    traits = {**columns(np.zeros(0, TRAITS)), **_other_traits(agent, np.zeros(0, np.intp))}
    return {name: array.dtype.str for name, array in traits.items()}


def read_demons(agent: Agent, slots: Slots) -> tuple[Weights, Traits]:
    weights, traits = agent.horde.read_weights(slots)
    return weights, as_traits({**columns(traits), **_other_traits(agent, slots)})


def _other_traits(agent: Agent, slots: Slots) -> Arrays:
    return {**agent.read_traits(slots), DEMON: agent.blueprint.demon_at[slots]}


def row_visits(agent: Agent) -> Floats:
    """By [feature, block]."""
    return agent.horde.row_visits.reshape(-1, agent.blueprint.shape.n_blocks)


def slices(count: int, shape: Shape) -> Iterator[slice]:
    """A few demons at a time. Each one's w and v are then of one moment, and demons share no weights."""
    per_slice = max(1, SLICE_BYTES // shape.demon_bytes)
    return (slice(start, start + per_slice) for start in range(0, count, per_slice))


class Loader:
    """The one way into an agent, from a checkpoint, a recording or a reload. End with `finish`."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._filled: list[State] = []

    def demons(self, slots: Slots, weights: Weights, traits: Traits) -> None:
        self.weights(slots, weights, traits)
        self.traits(slots, traits)

    def weights(self, slots: Slots, weights: Weights, traits: Traits) -> None:
        """With the horde's own traits. These alone may come after `finish`, while the agent runs."""
        self._agent.horde.write_weights(slots, weights, traits)

    def traits(self, slots: Slots, traits: Traits) -> None:
        """Those of the parts."""
        self._agent.write_traits(slots, columns(traits))

    def excerpt(self, slots: Slots, arrays: Arrays) -> None:
        """In place of weights: the exact state of a few demons, from a horde of the same layout."""
        horde = self._agent.horde
        # Putting them in place costs the other demons their traces, so it is not done without need.
        if any(a.tobytes() != arrays[name].tobytes() for name, a in excerpt.take(horde, slots).items()):
            horde.cut()
            excerpt.put(horde, slots, arrays)

    def states(self, saved: Arrays) -> None:
        """Later ones replace earlier ones."""
        self._filled += self._agent.states.fill(saved)

    def finish(self, saved: Arrays) -> list[Event]:
        """Takes the last of the states, and makes the agent ready for its next tick."""
        agent = self._agent
        self.states(saved)
        for part in agent.parts:
            part.loaded(agent)
        keys = {state.key for state in self._filled}
        if fresh := [spec.name for spec in agent.blueprint.learners if spec.key not in keys]:
            message = "Nothing was saved for these learners as they are now defined, so they start fresh."
            return [Event("fresh_learners", "info", {"message": message, "names": fresh})]
        return []
