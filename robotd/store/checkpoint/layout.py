"""What each row of a checkpoint's weights stands for, and how weights pass to other features and actions."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from robotd.arrays import Floats, Slots
from robotd.features.tiles import tile_shifts
from robotd.hashing import key_of

EXPERIENCE = "experience"
# The most questions that a demon counts as its experience once it has gained or lost rows.
EXPERIENCE_AFTER_EDIT = 100


class Axis(BaseModel):
    signal: int  # the key of its meaning
    text: str
    low: float
    high: float
    bins: PositiveInt
    optional: bool = False  # It has one more tile, for no value.
    surveyed: bool = False  # `low` and `high` are shares of a range that a table gave.

    @property
    def tiles(self) -> int:
        return self.bins + self.optional


class Group(BaseModel):
    tilings: PositiveInt
    axes: list[Axis]  # A tile's number runs fastest along the first.

    @property
    def tiles(self) -> int:
        """Of one tiling."""
        return prod(axis.tiles for axis in self.axes)

    @property
    def meanings(self) -> list[tuple[int, float, float, int, bool]]:
        return [(axis.signal, axis.low, axis.high, axis.bins, axis.optional) for axis in self.axes]

    @property
    def offsets(self) -> Slots:
        """In cells, by [tiling, axis]."""
        shifts = np.array([*islice(tile_shifts(self.tilings), len(self.axes))], np.intp)
        return np.outer(np.arange(self.tilings), shifts) % self.tilings


class Action(BaseModel):
    name: str
    wheel_speeds: tuple[int, int] | None  # A table's actions have only names.


class Layout(BaseModel):
    groups: list[Group]
    actions: list[Action]
    shared: float

    @cached_property
    def starts(self) -> list[int]:
        """Each group's first feature, and then their count."""
        return [0, *np.cumsum([group.tilings * group.tiles for group in self.groups]).tolist()]

    @property
    def n_blocks(self) -> int:
        return len(self.actions) + (self.shared != 0)

    @property
    def n_rows(self) -> int:
        return self.starts[-1] * self.n_blocks

    @cached_property
    def action_meanings(self) -> list[tuple[object, int]]:
        """Actions that are alike differ by their count so far."""
        alike = [action.wheel_speeds or action.name for action in self.actions]
        return [(meaning, alike[:place].count(meaning)) for place, meaning in enumerate(alike)]

    @cached_property
    def states_key(self) -> int:
        """Equal where features and actions have the same numbers."""
        return key_of([(group.tilings, group.meanings) for group in self.groups], self.action_meanings)

    @cached_property
    def key(self) -> int:
        """Equal where weights need no conversion."""
        return key_of(self.states_key, float(self.shared))


class _Term(NamedTuple):
    """Adds a share of some old features' weights to as many new ones."""

    new: Slots | slice
    old: Slots | slice
    share: float = 1.0


class Conversion:
    """Keeps w·x wherever the new rows can express it, and otherwise its mean."""

    def __init__(self, old: Layout, new: Layout, visits: Floats | None = None) -> None:
        """`visits` counts how often each old row was active, as [feature, block]."""
        self._old, self._new = old, new
        self.keeps_states = old.states_key == new.states_key
        self._terms: list[_Term] = []
        pairs = _pair_groups(old.groups, new.groups)
        self._reshaped = len(pairs) < max(len(old.groups), len(new.groups))
        for source, target in pairs.items():
            was, now, start, into = (
                old.groups[source],
                new.groups[target],
                old.starts[source],
                new.starts[target],
            )
            self._reshaped |= (was.tilings, was.tiles) != (now.tilings, now.tiles)
            if (was.tilings, was.meanings) == (now.tilings, now.meanings):
                self._terms.append(
                    _Term(slice(into, new.starts[target + 1]), slice(start, old.starts[source + 1]))
                )
            else:
                self._terms += [_Term(into + to, start + of, share) for to, of, share in _retile(was, now)]

        # How much of the time each dropped feature was active, by [block, feature].
        seen = np.full((old.n_blocks, old.starts[-1]), 1e-9)
        if visits is not None and visits.shape == seen.T.shape:
            seen += np.nan_to_num(visits.T, posinf=0).clip(0)
        self._dropped: list[tuple[slice, Floats]] = []
        for source in sorted(set(range(len(old.groups))) - pairs.keys()):
            rows = slice(old.starts[source], old.starts[source + 1])
            shares = old.groups[source].tilings * seen[:, rows] / seen[:, rows].sum(axis=1, keepdims=True)
            self._dropped.append((rows, shares))

        # How much of each old block each new one takes. A new action starts as the mean of the old ones.
        places = {meaning: place for place, meaning in enumerate(old.action_meanings)}
        self._blocks = np.zeros((new.n_blocks, old.n_blocks), np.float32)
        for block, meaning in enumerate(new.action_meanings):
            if meaning in places:
                self._blocks[block, places[meaning]] = 1
            else:
                self._blocks[block, : len(places)], self._reshaped = 1 / len(places), True
        if old.shared and new.shared:
            self._blocks[-1, -1] = old.shared / new.shared
        elif old.shared:
            self._blocks[:, -1] = old.shared

    def demons(self, weights: NDArray[np.float32], traits: NDArray[Any]) -> tuple[NDArray[np.float32], Any]:
        if self._old.key == self._new.key:
            return weights, traits
        by_block = self._features(weights.reshape(len(weights), 2, self._old.n_blocks, self._old.starts[-1]))
        if self._reshaped and EXPERIENCE in (traits.dtype.names or ()):
            traits = traits.copy()
            traits[EXPERIENCE] = np.minimum(traits[EXPERIENCE], EXPERIENCE_AFTER_EDIT)
        # Not a matrix product, which may wake a pool of threads in the loop's process.
        converted = np.einsum("no,dwof->dwnf", self._blocks, by_block)
        return converted.reshape(len(weights), 2, self._new.n_rows), traits

    def by_feature(self, weights: Floats) -> Floats:
        """Of an array with a row for each feature, whatever the action."""
        return self._features(weights.T[..., None, :])[..., 0, :].T

    def _features(self, weights: NDArray[Any]) -> NDArray[Any]:
        """The last two axes are of blocks, or one for all of them, and of features."""
        converted = np.zeros((*weights.shape[:-1], self._new.starts[-1]), weights.dtype)
        for new, old, share in self._terms:
            converted[..., new] += share * weights[..., old]
        n_active = sum(group.tilings for group in self._new.groups)
        for rows, shares in self._dropped:
            active = shares if weights.shape[-2] == len(shares) else shares.mean(axis=0)
            converted += (weights[..., rows] * active).sum(axis=-1, keepdims=True) / n_active
        return converted


def _pair_groups(old: list[Group], new: list[Group]) -> dict[int, int]:
    """Each old group's heir, which tiles all of its signals. The closest likenesses go first."""

    def signals(group: Group) -> list[int]:
        return sorted(axis.signal for axis in group.axes)

    def distance(was: Group, now: Group) -> tuple[int, bool, float]:
        axes = zip(was.axes, _same_axes(was, now), strict=True)
        moved = sum(
            (abs(a.low - now.axes[k].low) + abs(a.high - now.axes[k].high)) / abs(a.high - a.low)
            for a, k in axes
        )
        return len(now.axes) - len(was.axes), (was.tilings, was.tiles) != (now.tilings, now.tiles), moved

    candidates = sorted(
        (distance(was, now), sorted(was.meanings) != sorted(now.meanings), source, target)
        for source, was in enumerate(old)
        for target, now in enumerate(new)
        if set(signals(was)) <= set(signals(now))
    )
    pairs: dict[int, int] = {}
    for *_, source, target in candidates:
        if source not in pairs and target not in pairs.values():
            pairs[source] = target
    return pairs


def _same_axes(old: Group, new: Group) -> list[int]:
    """For each old axis, the new one of its signal."""
    return [
        min((now.signal != was.signal, now != was, place) for place, now in enumerate(new.axes))[-1]
        for was in old.axes
    ]


def _retile(old: Group, new: Group) -> Iterator[tuple[Slots, Slots, float]]:
    """A new tile takes the weight of the tile at its middle, in the old tiling that is most like its own."""
    places, old_offsets, new_offsets = _same_axes(old, new), old.offsets, new.offsets
    apart = abs(old_offsets[:, None] / old.tilings - new_offsets[None, :, places] / new.tilings)
    # Two bins mostly tile a condition, which every offset treats alike.
    apart = apart @ np.array([1.0 if axis.bins > 2 else 1e-3 for axis in old.axes])
    # Every tiling of both groups takes part, and about equally often.
    count = max(old.tilings, new.tilings)
    olds, news = np.arange(count) % old.tilings, np.arange(count) % new.tilings
    free, uses = apart[np.ix_(olds, news)], np.bincount(olds)
    tiles = np.unravel_index(np.arange(new.tiles), [axis.tiles for axis in new.axes] or [1], order="F")
    for _ in range(count):
        row, column = np.unravel_index(free.argmin(), free.shape)
        free[row], free[:, column] = np.inf, np.inf
        source, target, stride, found = olds[row], news[column], 1, np.zeros(new.tiles, np.intp)
        for was, offset, place in zip(old.axes, old_offsets[source], places, strict=True):
            now = new.axes[place]
            old_cells, new_cells = (was.bins - 1) * old.tilings + 1, (now.bins - 1) * new.tilings + 1
            first = tiles[place] * new.tilings - new_offsets[target, place]
            middle = (first.clip(0) + (first + new.tilings).clip(max=new_cells)) / 2
            value = now.low + middle / new_cells * (now.high - now.low)
            cell = ((value - was.low) / (was.high - was.low) * old_cells).clip(0, old_cells - 1)
            tile = (cell.astype(np.intp) + offset) // old.tilings
            found += stride * np.where(was.optional & (tiles[place] == now.bins), was.bins, tile)
            stride *= was.tiles
        yield target * new.tiles + np.arange(new.tiles), source * old.tiles + found, 1 / int(uses[source])
