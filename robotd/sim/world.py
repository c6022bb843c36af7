"""World files, and their translation into the tables that compiled code reads."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robotd.config.emulator import Furnishing, Shape, VirtualWall, WorldConfig
from robotd.config.loader import PACKAGED, ConfigFile, Document, load_yaml
from robotd.errors import suggest
from robotd.sim import geometry as geo
from robotd.sim.kernel import clearance_mm
from robotd.sim.sensors import NOISE_SENSORS

# A region's kind, shape, amount, sensor and hold.
Area = tuple[np.integer[Any], Shape, float, float, float]


def packaged_worlds() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PACKAGED / "worlds").glob("*.yaml"))}


def load_world(config: ConfigFile) -> Document[WorldConfig]:
    """The world that a config names: a packaged one, or a file beside the config."""
    name = config.value.sim.world
    packaged = packaged_worlds()
    path = packaged.get(name.lower(), Path(config.file).parent / Path(name).expanduser())
    if not path.is_file():
        cause = f"'{name}' is neither a packaged world nor a world file"
        raise config.error(("sim", "world"), cause, suggest(name, packaged))
    return load_yaml(path, WorldConfig)


def outline(shape: Shape) -> list[list[float]]:
    """A box's or a polygon's corners; none for a circle."""
    if shape.box:
        x1, y1, x2, y2 = shape.box
        return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
    return shape.polygon or []


def _beam(wall: VirtualWall) -> Shape:
    (x1, y1), (x2, y2) = wall.points
    angle = math.atan2(y2 - y1, x2 - x1)
    dx, dy = -math.sin(angle) * wall.width_mm / 2, math.cos(angle) * wall.width_mm / 2
    corners = [[x1 + dx, y1 + dy], [x2 + dx, y2 + dy], [x2 - dx, y2 - dy], [x1 - dx, y1 - dy]]
    return Shape.model_construct(polygon=corners)


def _solids(things: Furnishing) -> list[list[float]]:
    rows = []
    for wall in things.walls:
        points = wall.points + wall.points[:1] if wall.closed else wall.points
        rows += [[*start, *end, 0, wall.reflectance] for start, end in pairwise(points)]
    for obstacle in things.obstacles:
        if obstacle.circle:
            rows.append([*obstacle.circle[:2], *obstacle.circle, obstacle.reflectance])
        corners = outline(obstacle)
        rows += [[*start, *end, 0, obstacle.reflectance] for start, end in pairwise(corners + corners[:1])]
    return rows


def _areas(things: Furnishing) -> list[Area]:
    areas: list[Area] = [
        *((geo.LEDGE, ledge, 0, 0, 0) for ledge in things.ledges),
        *((geo.DARK, patch, patch.reflectance, 0, 0) for patch in things.dark_floor),
        *((geo.VIRTUAL_WALL, _beam(wall), 0, 0, 0) for wall in things.virtual_walls),
        *((geo.STALL, spot, spot.overcurrent_after_s, 0, 0) for spot in things.stall_spots),
        *((geo.NOISE, it, it.amplitude, NOISE_SENSORS.index(it.sensor), it.hold_s) for it in things.noise),
    ]
    if things.rattle and things.rattle.within:
        areas.append((geo.RATTLE, things.rattle.within, 0, 0, 0))
    if dock := things.charger:
        areas.append((geo.DOCK, Shape(circle=[*dock.at, 1]), math.radians(dock.heading_deg), 0, 0))
    return areas


def _region_tables(areas: list[Area]) -> tuple[Any, Any]:
    rows: list[list[float]] = []
    corners: list[list[float]] = []
    for kind, shape, *details in areas:
        points = outline(shape)
        if shape.circle:
            bounds = shape.circle
        else:
            center = np.mean(points, axis=0).tolist()
            bounds = [*center, max(math.dist(center, point) for point in points)]
        rows.append([int(kind), *bounds, len(corners), len(points), *details])
        corners += points
    return np.array(rows, np.float64).reshape(-1, 9), np.array(corners, np.float64).reshape(-1, 2)


class Scene:
    """The world from one moment until its next change. Copies of an emulator share it."""

    def __init__(self, things: Furnishing, from_ns: int) -> None:
        self.things = things
        self.from_ns = from_ns
        self.solids = np.array(_solids(things), np.float64).reshape(-1, 6)
        self.regions, self.corners = _region_tables(_areas(things))
        self._no_floor = _region_tables(
            [(geo.OFF_LIMITS, shape, 0, 0, 0) for shape in (*things.obstacles, *things.ledges)]
        )

    def __deepcopy__(self, _memo: Any) -> "Scene":
        return self

    def has_room(self, x_mm: float, y_mm: float, radius_mm: float) -> bool:
        return bool(clearance_mm(self.solids, *self._no_floor, float(x_mm), float(y_mm)) >= radius_mm - 0.01)

    def nearest_room(self, x_mm: float, y_mm: float, radius_mm: float) -> tuple[float, float]:
        """Where a person would move a thing that is in the way of new furniture, without crossing a wall."""
        walls = Scene(Furnishing(walls=self.things.walls), 0)
        headings = [turn * math.pi / 8 for turn in range(16)]
        for distance_mm in range(0, 10_000, 20):
            for heading in list(headings):
                x, y = x_mm + distance_mm * math.cos(heading), y_mm + distance_mm * math.sin(heading)
                if self.has_room(x, y, radius_mm):
                    return x, y
                if distance_mm > 20 and not walls.has_room(x, y, 15):
                    headings.remove(heading)
        return x_mm, y_mm


def scenes_of(world: WorldConfig) -> tuple[Scene, ...]:
    scenes = [Scene(world, 0)]
    for change in sorted(world.changes, key=lambda change: change.at_s):
        replaced = {key: getattr(change, key) for key in change.model_fields_set - {"at_s"}}
        scenes.append(Scene(scenes[-1].things.model_copy(update=replaced), round(change.at_s * 1e9)))
    return tuple(scenes)
