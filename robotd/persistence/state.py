"""Moves what an agent has learned into the arrays of a checkpoint, and back."""

from collections.abc import Iterator

import numpy as np

from robotd.arrays import Keys, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.horde.horde import Horde
from robotd.store.checkpoint.file import SCALE, TRAINED, Traits, Weights, trait

SLICE_BYTES = 250_000


def demon_keys(blueprint: Blueprint) -> Keys:
    return np.stack(blueprint.keys(), axis=1)


def unused_agent(blueprint: Blueprint) -> Agent:
    """One to be measured, not run. Its horde touches no page, so it takes no memory."""
    horde = Horde(blueprint.banks, blueprint.shape, adopted=np.zeros(len(blueprint.banks), np.int64))
    return Agent(blueprint, list(blueprint.readings), np.zeros(len(blueprint.readings)), 0, horde)


def trait_types(agent: Agent) -> dict[str, str]:
    kept = {name: array.dtype.str for name, array in agent.keepsakes.by_demon.items()}
    return {SCALE: "<f4", TRAINED: "<f8"} | kept


def read_demons(agent: Agent, slots: Slots) -> tuple[Weights, Traits]:
    traits = np.empty(len(slots), list(trait_types(agent).items()))
    weights, traits[SCALE] = agent.horde.read_weights(slots)
    traits[TRAINED] = agent.training.seconds(slots)
    for name, array in agent.keepsakes.by_demon.items():
        traits[name] = array[slots]
    return weights, traits


def write_demons(agent: Agent, slots: Slots, weights: Weights, traits: Traits) -> None:
    agent.horde.write_weights(slots, weights, traits[SCALE])
    write_traits(agent, slots, traits)


def write_traits(agent: Agent, slots: Slots, traits: Traits) -> None:
    agent.training.restart(slots, trait(traits, TRAINED))
    for name, array in agent.keepsakes.by_demon.items():
        if name in (traits.dtype.names or ()):
            array[slots] = traits[name]


def slices(count: int, rows: int) -> Iterator[slice]:
    """A few demons at a time. Each one's w and v are then of one moment, and demons share no weights."""
    per_slice = max(1, SLICE_BYTES // (8 * rows))
    return (slice(start, start + per_slice) for start in range(0, count, per_slice))
