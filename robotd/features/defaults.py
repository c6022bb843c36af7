"""The groups that a robot has unless its config lists others.

Few and broad, since a slow question needs many visits to every tile. A group's tilings are its weight.
"""

from collections.abc import Container, Iterable, Iterator, Sequence

from robotd.config.agent import FeatureEntry, RangeOrAuto, TileGroup
from robotd.config.schema import Config
from robotd.expressions.syntax import parse

_AHEAD = ("ir_front_left", "ir_center_left", "ir_center_right", "ir_front_right")
_AROUND = ("ir_left", *_AHEAD, "ir_right")


def _nearness(*sensors: str) -> dict[str, RangeOrAuto]:
    """Infrared readings rise steeply near a wall. Their logarithm gives the tiles even steps of distance."""
    return {f"log(max({', '.join(sensors)}, 15))": [2.7, 7.3]}


# Stored weights, recordings and generated questions rest on these. Never change them.
BASIC_FEATURES = [
    TileGroup(tiles=_nearness(*_AHEAD) | {"bump": [0, 1]}, tilings=12, bins=[6, 2]),
    *(TileGroup(tiles=_nearness(ir), tilings=2, bins=4) for ir in (*_AROUND, "wall")),
    TileGroup(tiles={"wheel_left": [-300, 300], "wheel_right": [-300, 300]}, tilings=2, bins=3),
    TileGroup(tiles={"bump_left": [0, 1], "bump_right": [0, 1]}, tilings=2, bins=2),
    TileGroup(tiles={"since(bump)": [0, 3]}, tilings=2, bins=4),
]

# What `default` adds to them. No range depends on the actions, so that adding an action changes no group.
MOTION_FEATURES = [
    TileGroup(tiles={"wheel_left": [-120, 200], "wheel_right": [-120, 200]}, tilings=4, bins=3),
    TileGroup(tiles={"since(bump)": [0, 2], **_nearness(*_AROUND)}, tilings=4, bins=3),
    TileGroup(tiles={"log(duration(last_action == prev(last_action)) + 0.01)": [-4.6, 1]}, tilings=2, bins=3),
    TileGroup(tiles={"last_action != prev(last_action)": [0, 1]}, tilings=1, bins=2),
]


def with_sensors(groups: Iterable[TileGroup], sensors: Container[str]) -> list[TileGroup]:
    """The groups for which there are sensors."""
    return [
        group
        for group in groups
        if all(term.name in sensors for text in group.tiles for term in parse(text) if term.name)
    ]


def entries_of(config: Config) -> Sequence[FeatureEntry]:
    return ["default"] if config.features is None else config.features


def written_groups(config: Config) -> Iterator[TileGroup]:
    """The groups that it writes out and the basic ones, before it is known which sensors there are."""
    for entry in entries_of(config):
        if isinstance(entry, TileGroup):
            yield entry
        elif isinstance(entry, str):
            yield from BASIC_FEATURES


def feature_expressions(config: Config) -> list[str]:
    """All that the features might read by name."""
    return [text for group in written_groups(config) for text in group.tiles]
