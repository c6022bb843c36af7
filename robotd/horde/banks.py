"""What a horde is made of: banks of demons that share π, β, λ and I, and so share one trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde.records import BANK, lay_out

GREEDY = -1
MAX_BANK_SIZE = 1024
MOST_TICKS_LATE = 10
DEFAULT_ETA = 0.001
FIXED_STEP_LAMBDA = 0.9  # A fixed step would overshoot on the long traces that adapting ones can bear.


class Rule(IntEnum):
    BOUNDED = 0
    RAW = 1
    WATKINS = 2


class Baseline(IntEnum):
    """What a fresh demon's weights are added to. One that has begun to learn keeps its kind."""

    ZERO = 0
    MEAN = 1
    READING = 2  # the mean, and a learned share of the present reading's lead over it


def squared_norm(n_active: int, shared: float) -> float:
    """|x|² for features of value 1, which turns a rate into α."""
    return n_active * (1 + shared**2)


def default_shared(any_fixed_step: bool) -> float:
    """With one step for all rows, a rare action learns too slowly to be ranked without a common part."""
    return 2.0 if any_fixed_step else 0.0


class Method(NamedTuple):
    """How a bank learns. These are also fields of Banks."""

    alpha: float  # 0: steps that adapt
    eta: float
    rule: Rule
    baseline: Baseline
    clips: bool  # predictions stay within what the targets allow
    sets_lambda: bool  # λ follows from β, whatever Horde.lam says
    horizon: float  # a demon's reading is z + horizon·r

    @classmethod
    def of(
        cls, alpha: float = 0.0, eta: float = DEFAULT_ETA, rule: Rule = Rule.BOUNDED,
        baseline: Baseline = Baseline.READING, bounds: bool | None = None, lambda_given: bool = False,
        constant_beta: float | None = None,
    ) -> Self:  # fmt: skip
        """A fixed step with raw ratios is the talk's listing, which has no bounds."""
        clips = not (alpha and rule == Rule.RAW) if bounds is None else bounds
        horizon = 1 / constant_beta if constant_beta and baseline else 0.0
        return cls(alpha, eta, rule, baseline, clips, not (alpha or lambda_given), horizon)


@dataclass
class Banks:
    """An entry per bank. A demon's *slot* is its place when the banks are laid end to end."""

    size: NDArray[np.integer]
    first_target: NDArray[np.integer]  # demon j has r[first_target + j] and z[first_target + j]
    policy: NDArray[np.integer]  # a row of Horde.policies, or GREEDY, whose banks have size 1
    alpha: NDArray[np.floating]  # like the next six, as in Method
    eta: NDArray[np.floating]
    rule: NDArray[np.integer]
    baseline: NDArray[np.integer]
    clips: NDArray[np.bool_]
    sets_lambda: NDArray[np.bool_]
    horizon: NDArray[np.floating]
    period: NDArray[np.integer]  # ticks between the times that it catches up, from 1 to MOST_TICKS_LATE
    excluded: NDArray[np.int64]  # a bit for each of the first 63 actions that a greedy policy never takes
    essential: NDArray[np.bool_]  # last to be skipped
    key: NDArray[np.uint64]  # stable across reloads; staggers the bank's upkeep

    @classmethod
    def of(
        cls, size: ArrayLike, first_target: ArrayLike, policy: ArrayLike, methods: Sequence[Method]
    ) -> Self:
        """Banks that are prompt, none of them essential."""
        count, kinds = len(methods), {float: np.float64, bool: np.bool_}
        columns: dict[str, Any] = {
            name: np.array([getattr(method, name) for method in methods], kinds.get(kind, np.int32))
            for name, kind in Method.__annotations__.items()
        }
        for name, given in (("size", size), ("first_target", first_target), ("policy", policy)):
            columns[name] = np.broadcast_to(given, count).astype(np.int32)
        columns |= {"period": np.ones(count, np.int32), "essential": np.zeros(count, np.bool_)}
        return cls(**columns, excluded=np.zeros(count, np.int64), key=np.arange(count, dtype=np.uint64))

    def __len__(self) -> int:
        return len(self.size)

    @property
    def n_demons(self) -> int:
        return int(np.sum(self.size, dtype=np.int64))

    @property
    def n_frames(self) -> int:
        """The ticks whose input is kept: a power of two, beyond the longest period."""
        return 1 << int(np.max(self.period, initial=1)).bit_length()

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
    per_demon, per_bank = 5, BANK.itemsize + 24  # predictions and reset flags; the turn order
    regions = lay_out(banks.size, shape.n_rows, shape.n_active)["bytes"]
    inputs = 8 * (shape.n_targets + 3 * len(banks) + shape.n_policies * shape.n_actions)
    inputs = inputs * (1 + banks.n_frames) + 8 * (shape.n_features + shape.n_rows)
    return int(regions.sum()) + per_demon * banks.n_demons + per_bank * len(banks) + inputs
