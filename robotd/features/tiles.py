"""Tile coding: several offset grids over each group of signals, with one active feature per grid."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.errors import InputError
from robotd.jit import njit

MAX_INDEX = 2**31 - 1  # Features are numbered in 32 bits.


class Tiling(NamedTuple):
    registers: Sequence[int]
    lows: Sequence[float]
    highs: Sequence[float]
    bins: Sequence[int]
    tilings: int
    optional: Collection[int] = ()  # the axes with one more tile, for a value that is not finite

    @property
    def size(self) -> int:
        return self.tilings * math.prod(bins + (k in self.optional) for k, bins in enumerate(self.bins))


class TileCoder:
    """With T tilings, a signal's range is cut into (bins - 1)·T + 1 equal cells, and a tile spans T of them.

    So every tiling has exactly `bins` tiles, and the two ends of a range are always in the outer ones.
    """

    def __init__(self, groups: Sequence[Tiling]) -> None:
        groups = groups or [Tiling((), (), (), (), 1)]
        self.n_features = sum(group.size for group in groups)
        self.n_active = sum(group.tilings for group in groups)
        if self.n_features > MAX_INDEX:
            cause = f"the tiles make {self.n_features:,} features, and the limit is {MAX_INDEX:,}"
            raise InputError(cause, "Tile fewer signals jointly, or use fewer bins.")
        first_features: list[int] = []
        # Of each group: its first place among the active features, its first feature, and a tiling's size.
        self.first_tilings: list[tuple[int, int, int]] = []
        axes, scales = [], []
        features = 0
        for group in groups:
            shifts = tile_shifts(group.tilings)
            stride = 1
            for k, (register, low, high, bins) in enumerate(zip(*group[:4], strict=True)):
                unknown = bins if k in group.optional else 0
                cells = (bins - 1) * group.tilings + 1
                axes.append(
                    (register, cells, stride, len(first_features), group.tilings, next(shifts), unknown)
                )
                scales.append((low, high - low))
                stride *= bins + bool(unknown)
            self.first_tilings.append((len(first_features), features, stride))
            first_features += range(features, features + group.tilings * stride, stride)
            features += group.tilings * stride
        # The low end and the width of each axis. They may be changed in place.
        self.scales = np.array(scales, dtype=np.float64).reshape(-1, 2)
        self.tables = np.array(axes, np.int32).reshape(-1, 7), self.scales, np.array(first_features, np.int32)

    def encode(self, values: Floats, out: Indices) -> bool:
        """Writes the active features in rising order; leaves `out` alone if a needed value is not finite."""
        encoded: bool = encode_tiles(*self.tables, values, out)
        return encoded


def tile_shifts(tilings: int) -> Iterator[int]:
    """Cells by which successive tilings move along each axis: 1, 3, 5, ..., to avoid diagonal artefacts.

    A shift that shared a factor with the number of tilings would give some of them the same offset.
    """
    return (shift % tilings for shift in itertools.count(1, 2) if math.gcd(shift, tilings) == 1)


@njit(cache=True, error_model="numpy")
def encode_tiles(
    axes: Indices,
    scales: Floats,
    first_features: Indices,
    values: Floats,
    out: Indices,
) -> bool:
    for axis in range(len(axes)):
        if not (axes[axis, 6] or np.isfinite(values[axes[axis, 0]])):
            return False
    for tiling in range(len(first_features)):
        out[tiling] = first_features[tiling]
    for axis in range(len(axes)):
        register, cells, stride = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        first_tiling, tilings, shift = axes[axis, 3], axes[axis, 4], axes[axis, 5]
        if not np.isfinite(values[register]):
            for tiling in range(first_tiling, first_tiling + tilings):
                out[tiling] += stride * axes[axis, 6]
            continue
        position = (values[register] - scales[axis, 0]) * cells / scales[axis, 1]
        cell = int(min(position, cells - 1)) if position > 0 else 0
        tile, within = cell // tilings, cell % tilings
        offset = 0
        for tiling in range(first_tiling, first_tiling + tilings):
            out[tiling] += stride * (tile + (within + offset >= tilings))
            offset += shift
            if offset >= tilings:
                offset -= tilings
    return True
