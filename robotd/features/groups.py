"""A config's features, from their declaration to the rows that they own. Nothing else reads a tile group.

`compile_features` gives FeatureGroups, whose meaning may still depend on demons. Once every register has its
key, `FeatureGroups.arrange` gives the Features that an agent runs.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from robotd.arrays import Indices, Keys
from robotd.config.agent import TileGroup
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config
from robotd.config.yaml_reader import KeyPath
from robotd.features.defaults import BASIC_FEATURES, MOTION_FEATURES, with_sensors
from robotd.features.tiles import TileCoder, Tiling, tile_shifts
from robotd.hashing import key_of

MAX_FEATURES = 10_000_000


def _declared(config: Config, sensors: Container[str] | None = None) -> Iterator[tuple[int, TileGroup, bool]]:
    """Each group, the number of its entry, and whether generators draw on it."""
    for number, entry in enumerate(["default"] if config.features is None else config.features):
        if isinstance(entry, TileGroup):
            yield number, entry, True
            continue
        for groups in (BASIC_FEATURES, MOTION_FEATURES if entry == "default" else []):
            for group in groups if sensors is None else with_sensors(groups, sensors):
                yield number, group, groups is BASIC_FEATURES


def feature_expressions(config: Config) -> list[str]:
    """All that the features might read, before it is known which sensors there are."""
    return [text for _, group, _ in _declared(config) for text in expressions_of(group)]


def declared_ranges(config: Config) -> list[dict[str, list[float]]]:
    """For each group that generators draw on, the range of each of its expressions."""
    return [group.tiles for _, group, drawn_on in _declared(config) if drawn_on]


def expressions_of(group: TileGroup) -> list[str]:
    return list(group.tiles)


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


class _Group(NamedTuple):
    axes: list[tuple[RangedSignal, int]]  # each signal, with its bins
    tilings: int
    drawn_on: bool

    def key(self, registers: Keys) -> int:
        return key_of(self.tilings, sorted((signal.key(registers), bins) for signal, bins in self.axes))

    def tiling(self, registers: Keys) -> Tiling:
        axes = sorted(self.axes, key=lambda axis: (axis[0].key(registers), axis[1]))
        inputs, lows, highs, _ = zip(*(signal for signal, _ in axes), strict=True)
        return Tiling(inputs, lows, highs, tuple(bins for _, bins in axes), self.tilings)


class GroupSpan(NamedTuple):
    """What one group owns. In any config, a group with the same key gives its rows the same meaning."""

    key: int
    rows: range  # of the features, and so of each action's block of weights
    active: range  # its places among the active features


class Features:
    """The groups, end to end. With none, there is one constant feature."""

    def __init__(self, coder: TileCoder, keys: Sequence[int], inputs: Indices) -> None:
        self.n_features, self.n_active = coder.n_features, coder.n_active
        self.inputs = inputs  # the registers that they read
        self.encode = coder.encode
        self.first_tilings = coder.first_tilings
        starts = [*coder.first_tilings, (self.n_active, self.n_features, 0)]
        self.spans = tuple(
            GroupSpan(key, range(start[1], end[1]), range(start[0], end[0]))
            for key, start, end in zip(keys or [key_of("constant")], starts[:-1], starts[1:], strict=True)
        )


class FeatureGroups:
    def __init__(self, groups: Sequence[_Group]) -> None:
        self._groups = groups
        self.signals = [signal for group in groups for signal, _ in group.axes]
        self.palette = [signal for group in groups if group.drawn_on for signal, _ in group.axes]
        self.n_active = max(1, sum(group.tilings for group in groups))

    def keys(self, registers: Keys) -> list[int]:
        """Each group's meaning, in rising order."""
        return sorted(group.key(registers) for group in self._groups)

    def arrange(self, registers: Keys) -> Features:
        """In order of meaning, so that reordering the file moves no weight."""
        ordered = sorted(self._groups, key=lambda group: group.key(registers))
        coder = TileCoder([group.tiling(registers) for group in ordered])
        inputs = np.array([signal.register for signal in self.signals], np.int32)
        return Features(coder, self.keys(registers), inputs)


def compile_features(
    config: ConfigFile, sensors: Container[str], register_of: Callable[[str, KeyPath], int]
) -> FeatureGroups:
    """`register_of` compiles the expression that was written at a path."""
    declared = list(_declared(config.value, sensors))
    if (count := sum(count_features(group) for _, group, _ in declared)) > MAX_FEATURES:
        cause = f"these are {count:,} features, and the limit is {MAX_FEATURES:,}"
        raise config.error(("features",), cause, "Tile fewer signals jointly, or with fewer bins.")
    groups = []
    for number, group, drawn_on in declared:
        signals = [
            RangedSignal(
                register_of(text, ("features", number, "tiles", text)), float(low), float(high), text
            )
            for text, (low, high) in group.tiles.items()
        ]
        groups.append(_Group(list(zip(signals, group.bins_per_signal, strict=True)), group.tilings, drawn_on))
    return FeatureGroups(groups)


def tiling_expressions(group: TileGroup, operand: Callable[[str], str]) -> Iterator[tuple[str, int]]:
    """For each tiling, an expression for the number of its active tile, and its count of tiles.

    `operand` makes a signal's text fit to stand inside a longer expression.
    """
    axes = sorted(zip(group.tiles.items(), group.bins_per_signal, strict=True))
    for tiling in range(group.tilings):
        terms, stride = [], 1
        for ((text, (low, high)), bins), shift in zip(axes, tile_shifts(group.tilings), strict=False):
            cells = (bins - 1) * group.tilings + 1
            position = f"({operand(text)} - {low!r}) * {cells} / {high - low!r}"
            cell = f"floor(clip({position}, 0, {cells - 1}))"
            terms.append(f"{stride} * floor(({cell} + {tiling * shift % group.tilings}) / {group.tilings})")
            stride *= bins
        yield " + ".join(terms), stride
