"""A UART IMU on its own clock: a BNO08x in RVC mode, or a WitMotion WT901."""

import math
from typing import Any

from robotd.sim.body import GRAVITY_M_S2, inner
from robotd.sim.chance import normal
from robotd.sim.sensors import read_accelerometer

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
