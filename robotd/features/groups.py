"""The features of a config that declares none."""

from collections.abc import Container

from robotd.config.agent import TileGroup
from robotd.expressions.syntax import parse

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
    """The groups for which a body has the sensors."""
    return [
        group
        for group in DEFAULT_FEATURES
        if all(term.name in sensors for text in group.tiles for term in parse(text) if term.name)
    ]
