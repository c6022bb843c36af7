"""The emulated robot's physical state: one record that Python and compiled code both read by name."""

import ctypes
from typing import Any

import numpy as np

from robotd.jit import njit

STEP_NS = 5_000_000
STEP_S = STEP_NS / 1e9
GRAVITY_M_S2 = 9.80665
LEFT, RIGHT = 0, 1
MAX_FRAME_BYTES = 258

# For functions that only compiled code calls. They are cached as part of their caller, and wrappers for
# Python would double the time to compile.
inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)

_real, _whole, _flag = ctypes.c_double, ctypes.c_int64, ctypes.c_bool


def _named(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Record(ctypes.Structure):
    _fields_ = [
        ("random", ctypes.c_uint64),
        ("time_ns", _whole),
        # How it is built.
        *_named(
            _real,
            "radius_mm wheel_base_mm mm_per_count wheel_scale odometry_distance_scale odometry_angle_scale",
        ),
        *_named(_real * 3, "accel_bias_m_s2"),
        ("mounting", _real * 9),
        ("ir_ambient", _real * 6),
        ("cliff_gain", _real * 4),
        # What the firmware and the faults do to it.
        *_named(_real * 2, "target_mm_s"),
        *_named(_real, "pushed_mm_s"),
        *_named(_flag, "lifted jammed blinded charging battery_drains swaps_encoders"),
        # Motion.
        *_named(_real, "x_mm y_mm heading_rad vx_mm_s vy_mm_s turn_rad_s travelled_mm"),
        *_named(_real * 2, "wheel_mm_s current_ma overload_s counts"),
        *_named(_real, "distance_mm angle_deg overcurrent_after_s"),
        ("dropped", ctypes.c_uint8 * 2),
        *_named(_flag, "caster_dropped fallen blocked stalled in_stall_spot on_dock"),
        *_named(_whole, "bumper bumper_seen bumps cliffs noise_source"),
        *_named(_real, "charge_mah capacity_mah battery_ma"),
        # Toys.
        *_named(_real, "ball_radius_mm ball_mass_kg ball_drag_mm_s2 ball_reflectance ball_return_s"),
        *_named(
            _real, "ball_home_x_mm ball_home_y_mm ball_x_mm ball_y_mm ball_vx_mm_s ball_vy_mm_s ball_still_s"
        ),
        *_named(_real, "rattle_turn_rad_s rattle_hold_s rattle_gap_s rattle_ring_s"),
        *_named(_real, "swing_sign swing_s swing_idle_s ringing_s"),
        *_named(_flag, "swing_follows_one rattle_anywhere"),
        *_named(_whole, "ball_pushes rattles"),
        ("noise", _real * 6),
        ("near_solids", ctypes.c_int32 * 256),
        # The accelerometer, and the IMU that reports it.
        *_named(_real * 3, "felt_m_s2 accel_m_s2"),
        *_named(_real, "shake_m_s2 yaw_rad imu_roll_deg imu_pitch_deg"),
        *_named(_whole, "imu_model imu_period_ns imu_due_ns imu_index imu_length"),
        ("imu_bytes", ctypes.c_uint8 * 512),
        # The base's sensor packets, and the frame that it streams.
        *_named(_flag, "first_generation header_in_checksum"),
        *_named(_whole, "no_ir_character frame_length"),
        ("slots", _whole * 64),
        ("frame", ctypes.c_uint8 * MAX_FRAME_BYTES),
    ]


_DTYPE = np.dtype(Record)


class Body:
    """A record, with the views of its memory that compiled code and the serial lines need."""

    __slots__ = ("array", "frame", "imu_bytes", "record", "slots")

    def __init__(self, content: bytes = bytes(ctypes.sizeof(Record))) -> None:
        self.record = Record.from_buffer_copy(content)
        memory = memoryview(self.record).cast("B")
        self.array = np.frombuffer(memory, _DTYPE)
        self.slots = self.record.slots
        self.frame = memory[Record.frame.offset :]
        self.imu_bytes = memory[Record.imu_bytes.offset :]

    def __reduce__(self) -> tuple[type["Body"], tuple[bytes]]:
        return Body, (bytes(self.record),)
