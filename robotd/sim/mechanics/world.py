"""World files as the tables that compiled code reads, and a body and toys set down in them."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robotd.config.emulator import Furnishing, Patch, SimConfig, VirtualWall, WorldConfig
from robotd.config.loader import PACKAGED, ConfigFile, Document, load_yaml
from robotd.config.schema import ImuConfig
from robotd.errors import suggest
from robotd.protocol.profile import BaseProfile
from robotd.sim.mechanics import geometry as geo
from robotd.sim.mechanics import sensors
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.body import Body, Record
from robotd.sim.mechanics.chance import Chance
from robotd.sim.mechanics.kernel import clearance_mm
from robotd.sim.mechanics.physics import ELECTRONICS_MA
from robotd.sim.mechanics.sensors import NOISE_SENSORS

# A region's kind, shape, amount, sensor and hold.
Area = tuple[np.integer[Any], Patch, float, float, float]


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


def outline(shape: Patch) -> list[list[float]]:
    """A box's or a polygon's corners; none for a circle."""
    if shape.box:
        x1, y1, x2, y2 = shape.box
        return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
    return shape.polygon or []


def _beam(wall: VirtualWall) -> Patch:
    (x1, y1), (x2, y2) = wall.points
    angle = math.atan2(y2 - y1, x2 - x1)
    dx, dy = -math.sin(angle) * wall.width_mm / 2, math.cos(angle) * wall.width_mm / 2
    corners = [[x1 + dx, y1 + dy], [x2 + dx, y2 + dy], [x2 - dx, y2 - dy], [x1 - dx, y1 - dy]]
    return Patch.model_construct(polygon=corners)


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
        areas.append((geo.DOCK, Patch(circle=[*dock.at, 1]), math.radians(dock.heading_deg), 0, 0))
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


CAPACITY_MAH = 2696
IMU_CLOCK_ERROR = 0.003


def assemble(profile: BaseProfile, imu: ImuConfig | None, settings: SimConfig, seed: int) -> Body:
    """The seed also decides this one robot's biases and gains."""
    body = Body()
    record, chance = body.record, Chance(seed, "build")
    record.radius_mm, record.wheel_base_mm = profile.body_radius_mm, profile.wheel_base_mm
    record.mm_per_count = profile.mm_per_count or 1.0
    record.wheel_scale = record.odometry_distance_scale = record.odometry_angle_scale = 1.0
    record.first_generation = "demo" in profile.opcodes
    record.header_in_checksum = profile.checksum_includes_header
    record.no_ir_character = profile.no_ir_character
    record.capacity_mah, record.charge_mah = CAPACITY_MAH, 0.9 * CAPACITY_MAH
    record.battery_drains = settings.battery_drains
    record.battery_ma = -ELECTRONICS_MA
    record.accel_bias_m_s2[:] = [chance.uniform(-0.15, 0.15) for _ in range(3)]
    record.ir_ambient[:] = [chance.uniform(0, 7) for _ in range(6)]
    record.cliff_gain[:] = [chance.uniform(1900, 2600) for _ in range(4)]
    body.slots[slot.ALL_ONES] = -1
    body.slots[slot.TEMPERATURE] = 22
    _mount(record, settings.imu_mounting_deg, imu)
    if imu:
        _fit_imu(record, imu, chance)
    return body


def _mount(record: Record, angles_deg: list[float], imu: ImuConfig | None) -> None:
    """The matrix that takes a vector from the robot's axes to the sensor's."""
    rotation = np.eye(3)
    for axis, angle in enumerate(np.radians(angles_deg)):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        turn = np.eye(3)
        turn[first, first] = turn[second, second] = math.cos(angle)
        turn[first, second], turn[second, first] = -math.sin(angle), math.sin(angle)
        rotation = turn @ rotation
    mounting = np.zeros((3, 3))
    for direction, name in enumerate(imu.axes if imu else "xyz"):
        mounting["xyz".index(name[-1])] = rotation[:, direction] * (-1 if name[0] == "-" else 1)
    record.mounting[:] = mounting.ravel().tolist()
    x, y, z = mounting[:, 2]
    record.imu_roll_deg = math.degrees(math.atan2(y, z))
    record.imu_pitch_deg = math.degrees(math.atan2(-x, math.hypot(y, z)))


def _fit_imu(record: Record, imu: ImuConfig, chance: Chance) -> None:
    rate_hz = 100
    record.imu_model = sensors.BNO08X
    if imu.model == "witmotion":
        record.imu_model = sensors.WITMOTION
        most_hz = imu.baud / 10 / sensors.SAMPLE_BYTES[sensors.WITMOTION]
        rate_hz = next((rate for rate in (100, 50, 20) if rate < 0.9 * most_hz), 10)
    record.imu_period_ns = round(1e9 / rate_hz * (1 + chance.uniform(-IMU_CLOCK_ERROR, IMU_CLOCK_ERROR)))
    record.imu_due_ns = chance.below(record.imu_period_ns)


def set_down(record: Record, x_mm: float, y_mm: float, heading_deg: float) -> None:
    record.x_mm, record.y_mm = x_mm, y_mm
    record.heading_rad = math.remainder(math.radians(heading_deg), math.tau)
    record.fallen = record.caster_dropped = False
    record.dropped[:] = [False, False]


def furnish(record: Record, scene: Scene, before: Furnishing) -> None:
    """Brings the body in line with a new scene. A ball that the change does not mention stays where it is."""
    ball, rattle = scene.things.ball, scene.things.rattle
    record.noise_source = -1
    record.in_stall_spot = False
    if ball is None:
        record.ball_radius_mm = 0
    else:
        if ball is not before.ball:
            record.ball_radius_mm, record.ball_mass_kg = ball.radius_mm, ball.mass_kg
            record.ball_drag_mm_s2, record.ball_reflectance = ball.drag_mm_s2, ball.reflectance
            record.ball_return_s = ball.return_after_s or math.inf
            record.ball_x_mm, record.ball_y_mm = ball.at
            record.ball_vx_mm_s = record.ball_vy_mm_s = 0
        record.ball_home_x_mm, record.ball_home_y_mm = scene.nearest_room(
            ball.at[0], ball.at[1], ball.radius_mm
        )
        record.ball_x_mm, record.ball_y_mm = scene.nearest_room(
            record.ball_x_mm, record.ball_y_mm, ball.radius_mm
        )
    if rattle is None:
        record.rattle_hold_s = record.ringing_s = 0
    else:
        record.rattle_turn_rad_s = math.radians(rattle.turn_deg_s)
        record.rattle_hold_s, record.rattle_gap_s = rattle.hold_s, rattle.gap_s
        record.rattle_ring_s, record.rattle_anywhere = rattle.ring_s, rattle.within is None
    if not record.fallen:
        record.x_mm, record.y_mm = scene.nearest_room(record.x_mm, record.y_mm, record.radius_mm)
