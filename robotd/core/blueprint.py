"""A config, compiled: plain data from which an agent is built at little cost, in any process."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from robotd.config.loader import ConfigFile
from robotd.core.catalog import Catalog
from robotd.core.identity import Identity
from robotd.core.learner_specs import LearnerSpec
from robotd.core.pool import Pool
from robotd.core.wiring import Indices, Policies, Probes, Sources
from robotd.horde.banks import Banks, Shape
from robotd.robot.hardware import Hardware
from robotd.state.hashing import Keys
from robotd.state.program import Program
from robotd.state.tiles import TileCoder


@dataclass(frozen=True)
class Blueprint:
    config: ConfigFile
    hardware: Hardware | None  # None for a table
    # Actions are numbered in order of their wheel speeds, so that reordering a file changes nothing.
    actions: tuple[str, ...]
    wheel_speeds: tuple[tuple[int, int], ...]
    decide_every: int
    period_ns: int

    program: Program
    readings: dict[str, int]  # registers by name, like the next two
    agent_inputs: dict[str, int]
    signals: dict[str, int]
    tiles: TileCoder
    tiled: Indices

    policies: Policies
    fresh_behavior: Indices  # the behavior's registers when it does not repeat
    learners: tuple[LearnerSpec, ...]
    sources: Sources
    drawn_on: dict[int, str]  # the expression of each register that generators draw on
    pool: Pool | None
    probes: Probes
    banks: Banks
    shape: Shape

    catalog: Catalog
    slot_of: Indices  # by demon
    demon_at: Indices  # by slot
    watched: Indices  # demons
    identity: Identity

    @property
    def n_demons(self) -> int:
        return len(self.demon_at)

    @cached_property
    def budget_ns(self) -> int:
        return self.config.value.loop.budget_ns

    @cached_property
    def first_slots(self) -> NDArray[np.int64]:
        return self.banks.first_slot

    def bank_of(self, demon: int) -> int:
        return int(np.searchsorted(self.first_slots, self.slot_of[demon], side="right")) - 1

    def target_of(self, demon: int) -> int:
        bank = self.bank_of(demon)
        return int(self.banks.first_target[bank] + self.slot_of[demon] - self.first_slots[bank])

    def slot_name(self, slot: int) -> str:
        return self.catalog.name(int(self.demon_at[slot]))

    def keys(self) -> tuple[Keys, Keys]:
        """The question and the method of every slot."""
        return self.identity.demon_keys(self.banks)
