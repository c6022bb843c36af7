"""A config, compiled: plain data from which an agent is built at little cost, in any process."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from robotd.arrays import Indices, Keys, Slots
from robotd.compiler.catalog import Catalog
from robotd.compiler.horde_inputs import Policies, ReadDemons, Sources
from robotd.compiler.identity import Identity
from robotd.compiler.layout import Pool
from robotd.compiler.learners import LearnerSpec
from robotd.compiler.scope import AGENT_SIGNALS
from robotd.config.inputs import InputConfig
from robotd.config.loader import ConfigFile
from robotd.expressions.program import Program
from robotd.features.derived import Interval
from robotd.features.groups import Features
from robotd.horde.banks import Banks, Shape
from robotd.robot.driver import Hardware

# The sample's weights open every recording, and are copied within one tick.
MAX_SAMPLE_BYTES = 2_000_000
SMALL_HORDE, LARGE_HORDE_SAMPLE = 64, 16


@dataclass(frozen=True)
class Environment(ABC):
    """All that the compiler knows of a source of readings."""

    sensors: Sequence[str]
    actions: dict[str, tuple[int, int]]  # wheel speeds by name, in the order of the actions' numbers
    decide_every: int

    # On a robot the config's behavior chooses the actions. A table brings its own.
    is_robot: ClassVar[bool]

    @property
    @abstractmethod
    def action_meanings(self) -> list[object]:
        """What a demon's identity takes from each action."""

    @property
    @abstractmethod
    def usual(self) -> Sequence[str]:
        """The sensors that the pattern "*" stands for."""

    def ranges_of(self, readings: Mapping[str, int]) -> dict[int, Interval]:
        """By register, the usual range of each reading for which one is known before any data."""
        return {}

    @property
    def tiled_sensors(self) -> Sequence[str]:
        """Those that the default features cover besides a Create's."""
        return ()

    @property
    def reserved_names(self) -> Collection[str]:
        """The readings whose names a config's own signals may not take."""
        return ()

    def explain_missing(self, name: str) -> str | None:
        """Why a signal that exists elsewhere is not among the sensors."""
        return None


@dataclass(frozen=True)
class RobotEnvironment(Environment):
    """A real, emulated or recorded robot. The sensors of a recorded one are those that were streamed."""

    hardware: Hardware
    inputs: Mapping[str, InputConfig]  # They are among the sensors.

    is_robot = True

    @property
    def action_meanings(self) -> list[object]:
        return [*self.actions.values()]

    @property
    def usual(self) -> Sequence[str]:
        return [name for name in self.sensors if name in self.hardware.usual_signals]

    def ranges_of(self, readings: Mapping[str, int]) -> dict[int, Interval]:
        ranges = self.hardware.ranges
        ranges |= {name: (one.range[0], one.range[1]) for name, one in self.inputs.items() if one.range}
        return {register: ranges[name] for name, register in readings.items() if name in ranges}

    @property
    def tiled_sensors(self) -> Sequence[str]:
        return self.hardware.tiled_signals

    @property
    def reserved_names(self) -> Collection[str]:
        return self.hardware.signals

    def explain_missing(self, name: str) -> str | None:
        if name in self.hardware.signals:
            return "it was not streamed when this was recorded. Record with a config that uses it."
        return self.hardware.missing(name)


class TableEnvironment(Environment):
    """Every row is a decision, and actions have only names."""

    is_robot = False

    def __init__(self, columns: Sequence[str], actions: Sequence[str], numeric: Sequence[str]) -> None:
        super().__init__(columns, dict.fromkeys(sorted(actions) or ["(the only action)"], (0, 0)), 1)
        self._numeric = numeric

    @property
    def usual(self) -> Sequence[str]:
        return self._numeric

    @property
    def action_meanings(self) -> list[object]:
        return [*self.actions]


@dataclass(frozen=True)
class Blueprint:
    config: ConfigFile
    declared: ConfigFile  # without the demons and signals that models add
    environment: Environment
    # Actions are numbered in order of their wheel speeds, so that reordering a file changes nothing.
    actions: tuple[str, ...]
    wheel_speeds: tuple[tuple[int, int], ...]
    decide_every: int
    period_ns: int

    program: Program
    readings: dict[str, int]  # registers by name, like the next two
    agent_inputs: dict[str, int]
    signals: dict[str, int]
    features: Features

    policies: Policies
    fresh_behavior: Indices  # the behavior's registers when it does not repeat
    learners: tuple[LearnerSpec, ...]
    sources: Sources
    drawn_on: dict[int, str]  # the expression of each register that generators draw on
    pool: Pool | None
    read_demons: ReadDemons
    banks: Banks
    shape: Shape

    catalog: Catalog
    slot_of: Indices  # by demon
    demon_at: Indices  # by slot
    watched: Indices  # demons
    identity: Identity
    lasting_identity: Identity  # for checkpoints. It differs only where the config runs as in version 1.

    @property
    def hardware(self) -> Hardware:
        """For code that only a robot reaches."""
        if not isinstance(self.environment, RobotEnvironment):
            raise TypeError("a table has no hardware")
        return self.environment.hardware

    @property
    def n_demons(self) -> int:
        return len(self.demon_at)

    @cached_property
    def computed_signals(self) -> dict[str, int]:
        """The registers of all that can be shown besides readings and predictions."""
        return {name: self.agent_inputs[name] for name in AGENT_SIGNALS} | self.signals

    @cached_property
    def budget_ns(self) -> int:
        return self.config.value.loop.budget_ns

    @cached_property
    def recorded(self) -> Slots:
        """The demons that a recording samples: all of a small horde, or some watched ones and some others."""
        fitting = max(1, MAX_SAMPLE_BYTES // self.shape.demon_bytes)
        if self.n_demons <= min(fitting, SMALL_HORDE):
            return np.arange(self.n_demons)
        count = min(fitting, LARGE_HORDE_SAMPLE)
        watched = self.watched[: (count + 1) // 2]
        return np.union1d(watched, np.linspace(self.n_demons - 1, 0, count - len(watched)).astype(np.intp))

    def bank_of(self, demon: int) -> int:
        return int(self.banks.bank_of(self.slot_of[demon]))

    def target_of(self, demon: int) -> int:
        return int(self.banks.target_of(self.slot_of[demon]))

    def greedy_choices(self, learner: LearnerSpec) -> list[tuple[int, int]]:
        """The number and the slot of each choice that is a greedy demon."""
        demons = enumerate(map(self.catalog.find, learner.choices))
        return [(choice, int(self.slot_of[demon])) for choice, demon in demons if demon is not None]

    def slot_name(self, slot: int) -> str:
        return self.catalog.name(int(self.demon_at[slot]))

    def keys(self) -> tuple[Keys, Keys]:
        """The question and the method of every slot."""
        return self.identity.demon_keys(self.banks)
