"""What a horde is made of: banks of demons that share π, β, λ and I, and so share one trace."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde.records import BANK, lay_out

GREEDY = -1
MAX_BANK_SIZE = 1024


class Rule(IntEnum):
    BOUNDED = 0
    RAW = 1
    WATKINS = 2


@dataclass
class Banks:
    """An entry per bank. A demon's *slot* is its place when the banks are laid end to end."""

    size: NDArray[np.integer]
    first_target: NDArray[np.integer]  # demon j has r[first_target + j] and z[first_target + j]
    policy: NDArray[np.integer]  # a row of Horde.policies, or GREEDY, whose banks have size 1
    alpha: NDArray[np.floating]
    eta: NDArray[np.floating]
    rule: NDArray[np.integer]
    essential: NDArray[np.bool_]  # last to be skipped
    key: NDArray[np.uint64]  # stable across reloads; staggers the bank's upkeep

    def __len__(self) -> int:
        return len(self.size)

    @property
    def n_demons(self) -> int:
        return int(np.sum(self.size, dtype=np.int64))

    @cached_property
    def first_slot(self) -> NDArray[np.int64]:
        return np.cumsum(self.size, dtype=np.int64) - np.asarray(self.size, np.int64)

    def bank_of(self, slots: ArrayLike) -> NDArray[np.intp]:
        return np.asarray(np.searchsorted(self.first_slot, slots, side="right") - 1)

    def target_of(self, slots: ArrayLike) -> NDArray[np.int64]:
        bank = self.bank_of(slots)
        return np.asarray(self.first_target[bank] + np.asarray(slots) - self.first_slot[bank])


@dataclass
class Shape:
    n_features: int
    n_active: int
    n_actions: int
    n_policies: int
    n_targets: int
    shared: float  # the value of the block of features that all actions share; 0: none

    @property
    def n_blocks(self) -> int:
        return self.n_actions + (self.shared != 0)

    @property
    def n_rows(self) -> int:
        """The length of w. Action a's block starts at a * n_features; the shared block is last."""
        return self.n_features * self.n_blocks

    @property
    def demon_bytes(self) -> int:
        """Of what `Horde.read_weights` gives for one demon."""
        return 8 * self.n_rows

    @property
    def step_bytes(self) -> int:
        """Of a demon's weights that a step between decisions reads, and then writes."""
        return 8 * self.n_active * (2 if self.shared else 1)


def memory_bytes(banks: Banks, shape: Shape) -> int:
    """What a horde of these banks allocates."""
    per_demon, per_bank = 5, BANK.itemsize + 64  # predictions and reset flags; inputs and the turn order
    regions = lay_out(banks.size, shape.n_rows, shape.n_active)["bytes"]
    inputs = 8 * (shape.n_targets + shape.n_features + shape.n_policies * shape.n_actions)
    return int(regions.sum()) + per_demon * banks.n_demons + per_bank * len(banks) + inputs
