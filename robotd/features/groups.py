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
from robotd.expressions.syntax import parse
from robotd.features.tiles import TileCoder, Tiling, tile_shifts
from robotd.hashing import key_of

MAX_FEATURES = 10_000_000

_AHEAD = ("ir_front_left", "ir_center_left", "ir_center_right", "ir_front_right")


def _nearness(*sensors: str) -> dict[str, list[float]]:
    """Infrared readings rise steeply near a wall. Their logarithm gives the tiles even steps of distance."""
    return {f"log(max({', '.join(sensors)}, 15))": [2.7, 7.3]}


# Few and broad, since a slow question needs many visits to every tile. A group's tilings are its weight.
DEFAULT_FEATURES = [
    TileGroup(tiles=_nearness(*_AHEAD) | {"bump": [0, 1]}, tilings=12, bins=[6, 2]),
    *(TileGroup(tiles=_nearness(ir), tilings=2, bins=4) for ir in ("ir_left", *_AHEAD, "ir_right", "wall")),
    TileGroup(tiles={"wheel_left": [-300, 300], "wheel_right": [-300, 300]}, tilings=2, bins=3),
    TileGroup(tiles={"bump_left": [0, 1], "bump_right": [0, 1]}, tilings=2, bins=2),
    TileGroup(tiles={"since(bump)": [0, 3]}, tilings=2, bins=4),
]


def default_features(sensors: Container[str]) -> list[TileGroup]:
    """The groups for which there are sensors."""
    return [
        group
        for group in DEFAULT_FEATURES
        if all(term.name in sensors for text in group.tiles for term in parse(text) if term.name)
    ]


def feature_expressions(config: Config) -> list[str]:
    """All that the features might read, before it is known which sensors there are."""
    declared = DEFAULT_FEATURES if config.features is None else config.features
    return [text for group in declared for text in expressions_of(group)]


def declared_ranges(config: Config) -> list[dict[str, list[float]]]:
    """For each group that the config writes out, the range of each of its expressions."""
    return [group.tiles for group in config.features or ()]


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
    declared = default_features(sensors) if config.value.features is None else config.value.features
    if (count := sum(map(count_features, declared))) > MAX_FEATURES:
        cause = f"these are {count:,} features, and the limit is {MAX_FEATURES:,}"
        raise config.error(("features",), cause, "Tile fewer signals jointly, or with fewer bins.")
    groups = []
    for number, group in enumerate(declared):
        signals = [
            RangedSignal(
                register_of(text, ("features", number, "tiles", text)), float(low), float(high), text
            )
            for text, (low, high) in group.tiles.items()
        ]
        groups.append(_Group(list(zip(signals, group.bins_per_signal, strict=True)), group.tilings))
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
