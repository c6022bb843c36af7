"""A config's feature groups, and the rows that they own.

What FeatureGroups mean may still depend on demons. Once every register has its key, `FeatureGroups.arrange`
gives the Features that an agent runs.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from math import prod
from typing import NamedTuple

import numpy as np

from robotd.arrays import Keys
from robotd.config.agent import TileGroup
from robotd.features.tiles import TileCoder, Tiling, tile_shifts
from robotd.hashing import key_of


def count_features(group: TileGroup) -> int:
    return group.tilings * prod(group.bins_per_signal)


class RangedSignal(NamedTuple):
    """A signal with the range in which it matters."""

    register: int
    low: float
    high: float
    text: str

    def key(self, registers: Keys) -> int:
        return key_of(int(registers[self.register]), self.low, self.high)


class Origin(Enum):
    """Where a tiled signal's range comes from."""

    WRITTEN = auto()
    BASIC = auto()
    MOTION = auto()
    DERIVED = auto()  # from the profile, or from the constants that the signal is compared with
    SURVEYED = auto()  # from a table's data. It is in `Features.scales`, and is saved with the weights.


class TiledSignal(NamedTuple):
    signal: RangedSignal
    bins: int
    origin: Origin

    @property
    def is_automatic(self) -> bool:
        """Then it has one more tile, for when it has no value."""
        return self.origin in (Origin.DERIVED, Origin.SURVEYED)

    def key(self, registers: Keys) -> tuple[int, int]:
        key = self.signal.key(registers)
        return key_of(key, "automatic") if self.is_automatic else key, self.bins


class Group(NamedTuple):
    """With no axes, it is one constant feature."""

    axes: tuple[TiledSignal, ...]
    tilings: int

    @property
    def n_features(self) -> int:
        return self.tilings * prod(axis.bins + axis.is_automatic for axis in self.axes)

    def key(self, registers: Keys) -> int:
        if not self.axes:
            return key_of("constant")
        return key_of(self.tilings, sorted(axis.key(registers) for axis in self.axes))

    def ordered(self, registers: Keys) -> "Group":
        return self._replace(axes=tuple(sorted(self.axes, key=lambda axis: axis.key(registers))))

    def tiling(self) -> Tiling:
        return Tiling(
            registers=[axis.signal.register for axis in self.axes],
            lows=[axis.signal.low for axis in self.axes],
            highs=[axis.signal.high for axis in self.axes],
            bins=[axis.bins for axis in self.axes],
            tilings=self.tilings,
            optional=[place for place, axis in enumerate(self.axes) if axis.is_automatic],
        )


class GroupSpan(NamedTuple):
    """What one group owns. In any config, a group with the same key gives its rows the same meaning."""

    key: int
    rows: range  # of the features, and so of each action's block of weights
    active: range  # its places among the active features


class Features:
    """The groups, end to end."""

    def __init__(self, groups: Sequence[Group], keys: Sequence[int]) -> None:
        coder = TileCoder([group.tiling() for group in groups])
        self.groups = groups
        self.n_features, self.n_active = coder.n_features, coder.n_active
        self.axes = [axis for group in groups for axis in group.axes]
        self.inputs = np.array([axis.signal.register for axis in self.axes], np.int32)
        self.scales = coder.scales  # by axis
        self.encode, self.tables = coder.encode, coder.tables
        self.first_tilings = coder.first_tilings
        starts = [*coder.first_tilings, (self.n_active, self.n_features, 0)]
        self.spans = tuple(
            GroupSpan(key, range(start[1], end[1]), range(start[0], end[0]))
            for key, start, end in zip(keys, starts[:-1], starts[1:], strict=True)
        )

    def automatic_ranges(self) -> list[tuple[TiledSignal, float, float]]:
        """Each with its low and its high, in the order of their texts."""
        pairs = zip(self.axes, self.scales.tolist(), strict=True)
        found = {(axis, low, low + span) for axis, (low, span) in pairs if axis.is_automatic}
        return sorted(found, key=lambda entry: (entry[0].signal.text, *entry[1:]))


class FeatureGroups:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        # What generators draw on. Were a group that robotd adds among these, it would change their questions.
        self.palette = [
            axis.signal
            for group in groups
            for axis in group.axes
            if axis.origin in (Origin.WRITTEN, Origin.BASIC)
        ]
        self.n_active = max(1, sum(group.tilings for group in groups))

    def keys(self, registers: Keys) -> list[int]:
        """Each group's meaning, in rising order."""
        return sorted(group.key(registers) for group in self._groups)

    def arrange(self, registers: Keys) -> Features:
        """In order of meaning, so that reordering the file moves no weight. No groups make a constant one."""
        ordered = sorted(self._groups or [Group((), 1)], key=lambda group: group.key(registers))
        keys = [group.key(registers) for group in ordered]
        return Features([group.ordered(registers) for group in ordered], keys)


def tiling_expressions(group: TileGroup, operand: Callable[[str], str]) -> Iterator[tuple[str, int]]:
    """For each tiling, an expression for the number of its active tile, and its count of tiles.

    `operand` makes a signal's text fit to stand inside a longer expression.
    """
    axes = sorted(zip(group.given_ranges.items(), group.bins_per_signal, strict=True))
    for tiling in range(group.tilings):
        terms, stride = [], 1
        for ((text, (low, high)), bins), shift in zip(axes, tile_shifts(group.tilings), strict=False):
            cells = (bins - 1) * group.tilings + 1
            position = f"({operand(text)} - {low!r}) * {cells} / {high - low!r}"
            cell = f"floor(clip({position}, 0, {cells - 1}))"
            terms.append(f"{stride} * floor(({cell} + {tiling * shift % group.tilings}) / {group.tilings})")
            stride *= bins
        yield " + ".join(terms), stride
