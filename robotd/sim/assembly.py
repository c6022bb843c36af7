"""Builds a body from a profile, and sets it and the toys down in a scene."""

import math

import numpy as np

from robotd.config.emulator import Furnishing, SimConfig
from robotd.config.hardware import ImuConfig
from robotd.protocol.profile import BaseProfile
from robotd.sim import imu as imu_models
from robotd.sim import slots as slot
from robotd.sim.body import Body, Record
from robotd.sim.chance import Chance
from robotd.sim.physics import ELECTRONICS_MA
from robotd.sim.world import Scene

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
    record.imu_model = imu_models.BNO08X
    if imu.model == "witmotion":
        record.imu_model = imu_models.WITMOTION
        most_hz = imu.baud / 10 / imu_models.SAMPLE_BYTES[imu_models.WITMOTION]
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
