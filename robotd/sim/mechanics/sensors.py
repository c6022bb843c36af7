"""What the base's sensors read once a frame, and what a UART IMU sends on its own clock."""

import math
from typing import Any

import numpy as np

from robotd.sim.mechanics import geometry as geo
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.body import GRAVITY_M_S2, LEFT, RIGHT, inner
from robotd.sim.mechanics.chance import normal, uniform

# Left, front left, front right, right: ahead and to the left of the axle's middle, in body radii.
CLIFF_SENSORS = np.array([[70, 140], [150, 40], [150, -40], [70, -140]]) / 174
CLIFF_BELOW = 130.0

# Bearing of each sensor on the rim, and the way it looks: six light bumpers, then the wall sensor.
_EYES_DEG = [(65, 65), (38, 38), (12, 12), (-12, -12), (-38, -38), (-65, -65), (-58, -80)]
_RAYS_DEG = (-10, 0, 10)
EYES = np.array([[f(math.radians(bearing)) for f in (math.cos, math.sin)] for bearing, _ in _EYES_DEG])
RAYS = np.array(
    [
        [[f(math.radians(gaze + ray)) for f in (math.cos, math.sin)] for ray in _RAYS_DEG]
        for _, gaze in _EYES_DEG
    ]
)
WALL_EYE = 6
IR_PEAK = 1500.0
IR_HALF_MM = 35.0
IR_RANGE_MM = 250.0
IR_SEEN_ABOVE = 100

NOISE_SENSORS = ("ir", "wall", "dirt", "accel")
NOISY_IR, NOISY_WALL, NOISY_DIRT, NOISY_ACCEL = np.arange(4)
ACCEL_NOISE_M_S2 = 0.02
VIBRATION_M_S2_PER_MM_S = 0.001
RATTLE_M_S2 = 2.0
HANDLING_M_S2 = 0.8

FORCE_FIELD_MM = 600.0
BEAM_RANGE_MM = 1800.0
DOCK_CONTACT_MM = 30.0


@inner
def _noise(body: Any, regions: Any, sensor: int, channel: int) -> float:
    """What a noise source adds to this sensor, from 0 to the source's amplitude."""
    source = body.noise_source
    if source < 0 or regions[source, geo.SENSOR] != sensor:
        return 0.0
    amplitude = regions[source, geo.AMOUNT]
    return amplitude * (body.noise[channel] if regions[source, geo.HOLD_S] > 0 else uniform(body))  # type: ignore[no-any-return]


@inner
def _stir_noise(body: Any, regions: Any, corners: Any, period_s: float) -> None:
    source = body.noise_source = geo.region_at(regions, corners, geo.NOISE, body.x_mm, body.y_mm)
    if source >= 0:
        for channel in range(6):
            if uniform(body) * regions[source, geo.HOLD_S] < period_s:
                body.noise[channel] = uniform(body)


@inner
def read_accelerometer(body: Any, regions: Any) -> None:
    """Specific force along the sensor's own axes, into `accel_m_s2`."""
    speed = (abs(body.wheel_mm_s[LEFT]) + abs(body.wheel_mm_s[RIGHT])) / 2
    spread = ACCEL_NOISE_M_S2 + VIBRATION_M_S2_PER_MM_S * speed + body.shake_m_s2
    spread += (RATTLE_M_S2 if body.ringing_s > 0 else 0.0) + (HANDLING_M_S2 if body.lifted else 0.0)
    ahead = body.felt_m_s2[0] + spread * normal(body)
    left = body.felt_m_s2[1] + spread * normal(body)
    up = GRAVITY_M_S2 + spread * normal(body)
    for axis in range(3):
        row = 3 * axis
        value = body.mounting[row] * ahead + body.mounting[row + 1] * left + body.mounting[row + 2] * up
        value += _noise(body, regions, NOISY_ACCEL, axis) - _noise(body, regions, NOISY_ACCEL, axis + 3)
        body.accel_m_s2[axis] = value + body.accel_bias_m_s2[axis]


@inner
def _echo(body: Any, solids: Any, near: Any, count: Any, x: float, y: float, ux: float, uy: float) -> float:
    """The light that comes back along one ray, as a share of what a pale wall returns at contact."""
    nearest, strength = IR_RANGE_MM, 0.0
    for index in range(count):
        row = near[index] if count <= len(near) else index
        distance, facing = geo.ray_to_solid(solids, row, x, y, ux, uy)
        if distance < nearest:
            nearest, strength = distance, solids[row, geo.REFLECTANCE] * (0.4 + 0.6 * facing)
    if body.ball_radius_mm > 0:
        distance, facing = geo.ray_to_circle(
            body.ball_x_mm - x, body.ball_y_mm - y, body.ball_radius_mm, ux, uy
        )
        if distance < nearest:
            nearest, strength = distance, body.ball_reflectance * (0.4 + 0.6 * facing)
    faded, halved = nearest / IR_RANGE_MM, nearest / IR_HALF_MM
    return strength * (1 - faded * faded) / (1 + halved * halved)


@inner
def _look_around(body: Any, solids: Any, regions: Any, cos: float, sin: float) -> None:
    near, count = body.near_solids, np.int64(0)
    for row in range(0 if body.lifted else len(solids)):
        dx, dy = geo.offset_from(solids, row, body.x_mm, body.y_mm)
        reach = body.radius_mm + IR_RANGE_MM + solids[row, geo.RADIUS]
        if dx * dx + dy * dy < reach * reach:
            if count == len(near):
                count = np.int64(len(solids))  # too many to list, so the rays try them all
                break
            near[count] = row
            count += 1
    seen = 0
    for eye in range(len(EYES)):
        x = body.x_mm + body.radius_mm * (EYES[eye, 0] * cos - EYES[eye, 1] * sin)
        y = body.y_mm + body.radius_mm * (EYES[eye, 0] * sin + EYES[eye, 1] * cos)
        echo = 0.0
        if count > 0 or body.ball_radius_mm > 0:
            for ray in range(RAYS.shape[1]):
                ahead, left = RAYS[eye, ray, 0], RAYS[eye, ray, 1]
                ux, uy = ahead * cos - left * sin, ahead * sin + left * cos
                echo += _echo(body, solids, near, count, x, y, ux, uy) / RAYS.shape[1]
        echo *= IR_PEAK * (1 + 0.03 * normal(body))
        if eye == WALL_EYE:
            counts = echo / 2 + 3 * uniform(body) + _noise(body, regions, NOISY_WALL, 0)
            body.slots[slot.WALL] = min(int(counts), 4095 if body.first_generation else 1023)
            body.slots[slot.WALL_SEEN] = counts > IR_SEEN_ABOVE
        else:
            counts = echo + body.ir_ambient[eye] + 8 * uniform(body) + _noise(body, regions, NOISY_IR, eye)
            body.slots[slot.IR + eye] = min(int(counts), 4095)
            seen |= int(counts > IR_SEEN_ABOVE) << eye
    body.slots[slot.LIGHT_BUMPER] = seen


@inner
def _look_down(body: Any, regions: Any, corners: Any, cos: float, sin: float) -> None:
    body.cliffs = 0
    for sensor in range(4):
        ahead, left = CLIFF_SENSORS[sensor, 0] * body.radius_mm, CLIFF_SENSORS[sensor, 1] * body.radius_mm
        x, y = body.x_mm + ahead * cos - left * sin, body.y_mm + ahead * sin + left * cos
        patch = geo.region_at(regions, corners, geo.DARK, x, y)
        signal = body.cliff_gain[sensor] * (1 + 0.01 * normal(body))
        if body.lifted or body.fallen or geo.region_at(regions, corners, geo.LEDGE, x, y) >= 0:
            signal *= 0.002
        elif body.blinded:
            signal *= 0.03
        elif patch >= 0:
            signal *= regions[patch, geo.AMOUNT]
        body.slots[slot.CLIFF_SIGNALS + sensor] = int(signal)
        body.slots[slot.CLIFFS + sensor] = signal < CLIFF_BELOW
        body.cliffs += signal < CLIFF_BELOW


@inner
def _dock_character(body: Any, regions: Any, x: float, y: float, cos: float, sin: float) -> int:
    """The bits of the dock's beams that reach a point: 1 force field, 4 green buoy, 8 red buoy."""
    body.on_dock = False
    for row in range(len(regions)):
        if regions[row, geo.KIND] == geo.DOCK:
            facing_x, facing_y = math.cos(regions[row, geo.AMOUNT]), math.sin(regions[row, geo.AMOUNT])
            dx, dy = regions[row, geo.CENTER_X] - body.x_mm, regions[row, geo.CENTER_Y] - body.y_mm
            aligned = facing_x * cos + facing_y * sin > 0.94
            body.on_dock = (
                aligned and dx * dx + dy * dy < DOCK_CONTACT_MM * DOCK_CONTACT_MM and not body.lifted
            )
            # The emitters are just beyond the docked robot's nose.
            dx = regions[row, geo.CENTER_X] + facing_x * (body.radius_mm + 50) - x
            dy = regions[row, geo.CENTER_Y] + facing_y * (body.radius_mm + 50) - y
            ahead, left = dx * facing_x + dy * facing_y, dy * facing_x - dx * facing_y
            bits = int(dx * dx + dy * dy < FORCE_FIELD_MM * FORCE_FIELD_MM)
            if abs(left) < ahead < BEAM_RANGE_MM:
                bits |= (4 if left < 0.05 * ahead else 0) | (8 if left > -0.05 * ahead else 0)
            return bits
    return 0


@inner
def _listen_for_beacons(body: Any, regions: Any, corners: Any, cos: float, sin: float) -> None:
    x, y = body.x_mm + 0.9 * body.radius_mm * cos, body.y_mm + 0.9 * body.radius_mm * sin
    fenced = geo.region_at(regions, corners, geo.VIRTUAL_WALL, x, y) >= 0
    beams = _dock_character(body, regions, x, y, cos, sin)
    character = body.no_ir_character
    if body.first_generation:
        fenced = fenced or beams & 1 == 1
        if beams != 0:
            character = 240 + (beams & 12) + 2 * (beams & 1)
    elif fenced or beams != 0:
        character = 162 if fenced else 160 + beams
    body.slots[slot.VIRTUAL_WALL] = fenced
    for receiver in range(3):
        body.slots[slot.IR_CHARACTERS + receiver] = character


@inner
def _read_motors(body: Any) -> None:
    values = body.slots
    values[slot.OVERCURRENTS] = 0
    for side in range(2):
        values[slot.ENCODERS + (1 - side if body.swaps_encoders else side)] = math.floor(body.counts[side])
        values[slot.MOTOR_CURRENTS + side] = int(body.current_ma[side] * (1 + 0.06 * normal(body)))
        values[slot.OVERCURRENTS] |= int(body.overload_s[side] > body.overcurrent_after_s) << side
    values[slot.DISTANCE] = int(min(max(body.distance_mm * body.odometry_distance_scale, -32768.0), 32767.0))
    values[slot.ANGLE] = int(min(max(body.angle_deg * body.odometry_angle_scale, -32768.0), 32767.0))


@inner
def _read_battery(body: Any) -> None:
    values = body.slots
    share = body.charge_mah / body.capacity_mah
    # A nickel pack: a slow slope, then a knee in the last tenth, and 0.35 ohm inside.
    resting_mv = 13900 + 2200 * share - 25000 * max(0.0, 0.1 - share)
    values[slot.VOLTAGE] = int(resting_mv + 0.35 * body.battery_ma + 8 * normal(body))
    values[slot.CURRENT] = int(body.battery_ma + 5 * normal(body))
    values[slot.CHARGE] = int(body.charge_mah)
    values[slot.CAPACITY] = int(body.capacity_mah)


@inner
def sample(body: Any, solids: Any, regions: Any, corners: Any, period_s: float) -> None:
    cos, sin = math.cos(body.heading_rad), math.sin(body.heading_rad)
    values = body.slots
    _stir_noise(body, regions, corners, period_s)
    _look_around(body, solids, regions, cos, sin)
    _look_down(body, regions, corners, cos, sin)
    _listen_for_beacons(body, regions, corners, cos, sin)
    _read_motors(body)
    _read_battery(body)
    drops = int(body.dropped[RIGHT]) << 2 | int(body.dropped[LEFT]) << 3 | int(body.caster_dropped) << 4
    values[slot.BUMPS_AND_DROPS] = body.bumper_seen | drops
    body.bumper_seen = body.bumper
    values[slot.STASIS] = body.vx_mm_s * cos + body.vy_mm_s * sin > 20 + 150 * abs(body.turn_rad_s)
    rattle = 80 + 140 * uniform(body) if body.ringing_s > 0 else 0.0
    values[slot.DIRT] = min(int(rattle + _noise(body, regions, NOISY_DIRT, 0)), 255)
    read_accelerometer(body, regions)
    for axis in range(3):
        values[slot.RAW_ACCEL + axis] = math.floor(
            min(max(body.accel_m_s2[axis] / GRAVITY_M_S2, -16.0), 16.0) * 1000 + 0.5
        )


NO_IMU, BNO08X, WITMOTION = range(3)
SAMPLE_BYTES = {BNO08X: 19, WITMOTION: 44}
_TEMPERATURE_CENTI_C = 2450
_FIELD_COUNTS = 2500.0


@inner
def _put_byte(body: Any, value: int) -> None:
    body.imu_bytes[body.imu_length] = value & 0xFF
    body.imu_length += 1


@inner
def _put_word(body: Any, value: float) -> None:
    word = math.floor(min(max(value, -32768.0), 32767.0) + 0.5)
    _put_byte(body, word)
    _put_byte(body, word >> 8)


@inner
def _put_checksum(body: Any, count: int) -> None:
    total = 0
    for at in range(body.imu_length - count, body.imu_length):
        total += body.imu_bytes[at]
    _put_byte(body, total)


@inner
def _witmotion_word(body: Any, kind: int, axis: int, yaw_deg: float) -> Any:
    up = body.mounting[3 * axis + 2]
    if kind == 0x51:
        return body.accel_m_s2[axis] / GRAVITY_M_S2 * 2048
    if kind == 0x52:
        # These modules report exactly zero at rest.
        rate_deg_s = math.degrees(body.turn_rad_s) * up + 0.2 * normal(body) if body.turn_rad_s != 0 else 0.0
        return rate_deg_s * 32768 / 2000
    if kind == 0x53:
        return (body.imu_roll_deg, body.imu_pitch_deg, yaw_deg)[axis] * 32768 / 180
    ahead, left = math.cos(body.heading_rad), -math.sin(body.heading_rad)
    return _FIELD_COUNTS * (body.mounting[3 * axis] * ahead + body.mounting[3 * axis + 1] * left - 2 * up)


@inner
def send_sample(body: Any, regions: Any) -> None:
    read_accelerometer(body, regions)
    yaw_deg = (math.degrees(body.yaw_rad) + 180) % 360 - 180
    if body.imu_model == BNO08X:
        for at in range(3):
            _put_byte(body, 0xAA if at < 2 else body.imu_index)
        body.imu_index += 1
        for angle_deg in (yaw_deg, body.imu_pitch_deg, body.imu_roll_deg):
            _put_word(body, 100 * angle_deg)
        for axis in range(3):
            _put_word(body, body.accel_m_s2[axis] / GRAVITY_M_S2 * 1000)
        for _ in range(3):
            _put_byte(body, 0)
        _put_checksum(body, 16)
        return
    for kind in range(0x51, 0x55):
        _put_byte(body, 0x55)
        _put_byte(body, kind)
        for axis in range(3):
            _put_word(body, _witmotion_word(body, kind, axis, yaw_deg))
        _put_word(body, _TEMPERATURE_CENTI_C if kind < 0x53 else 0.0)
        _put_checksum(body, 10)
