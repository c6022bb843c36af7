"""The two UART accelerometers: their little-endian frames, and acceleration in the robot's axes."""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import median
from typing import Any, ClassVar, NamedTuple

from robotd.robot.state import Snapshotted

GRAVITY_M_S2 = 9.80665


class ImuSample(NamedTuple):
    """In the sensor's own axes, gravity included."""

    x_m_s2: float
    y_m_s2: float
    z_m_s2: float
    roll_deg: float
    pitch_deg: float
    yaw_deg: float


class ImuParser(ABC):
    """Finds fixed-size frames in bytes that arrive in any chunks, among any garbage."""

    OPENING: ClassVar[bytes]
    SIZE: ClassVar[int]
    SUMMED_FROM: ClassVar[int]

    def __init__(self) -> None:
        self.pending = b""
        self.bad_frames = 0
        self.angles_deg = (0.0, 0.0, 0.0)  # the latest roll, pitch and yaw

    def feed(self, data: bytes) -> list[ImuSample]:
        data, opening, size = self.pending + data, self.OPENING, self.SIZE
        samples = []
        search = 0
        while (start := data.find(opening, search)) >= 0 and (end := start + size) <= len(data):
            search = start + 1
            if not self._opens_frame(data, start):
                continue
            if sum(data[start + self.SUMMED_FROM : end - 1]) & 0xFF != data[end - 1]:
                self.bad_frames += 1
                continue
            search = end
            if sample := self._decode(data, start):
                samples.append(sample)
        self.pending = data[start if start >= 0 else max(search, len(data) - len(opening) + 1) :]
        return samples

    def snapshot(self) -> dict[str, Any]:
        return {
            "pending": self.pending.hex(),
            "bad_frames": self.bad_frames,
            "angles_deg": [*self.angles_deg],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.pending = bytes.fromhex(snapshot["pending"])
        self.bad_frames = snapshot["bad_frames"]
        self.angles_deg = tuple(snapshot["angles_deg"])

    def _opens_frame(self, data: bytes, start: int) -> bool:
        return True

    @abstractmethod
    def _decode(self, data: bytes, start: int) -> ImuSample | None: ...


class RvcParser(ImuParser):
    """A BNO08x in UART-RVC mode."""

    OPENING = b"\xaa\xaa"
    SIZE = 19
    SUMMED_FROM = 2
    _FIELDS = struct.Struct("<3x6h")
    _SCALE_M_S2 = GRAVITY_M_S2 / 1000

    def _decode(self, data: bytes, start: int) -> ImuSample:
        yaw, pitch, roll, x, y, z = self._FIELDS.unpack_from(data, start)
        scale = self._SCALE_M_S2
        return ImuSample(x * scale, y * scale, z * scale, roll / 100, pitch / 100, yaw / 100)


class WitParser(ImuParser):
    """A WitMotion module. Angles come after acceleration, so a sample has those of the cycle before."""

    OPENING = b"\x55"
    SIZE = 11
    SUMMED_FROM = 0
    _ACCELERATION = 0x51
    _ANGLES = 0x53
    _FIELDS = struct.Struct("<xB3h")
    _SCALE_M_S2 = 16 * GRAVITY_M_S2 / 32768
    _SCALE_DEG = 180 / 32768

    def _opens_frame(self, data: bytes, start: int) -> bool:
        return 0x50 <= data[start + 1] <= 0x5F

    def _decode(self, data: bytes, start: int) -> ImuSample | None:
        kind, x, y, z = self._FIELDS.unpack_from(data, start)
        if kind == self._ACCELERATION:
            scale = self._SCALE_M_S2
            return ImuSample(x * scale, y * scale, z * scale, *self.angles_deg)
        if kind == self._ANGLES:
            self.angles_deg = (x * self._SCALE_DEG, y * self._SCALE_DEG, z * self._SCALE_DEG)
        return None


IMU_PARSERS: dict[str, type[ImuParser]] = {"bno08x-rvc": RvcParser, "witmotion": WitParser}


_CALIBRATION_SAMPLES = 15
# Drift is followed only while the wheels hold a steady, straight course, and by at most
# rate x limit = 0.04 m/s² a second at 100 Hz: an impact or a sustained push hardly moves the estimate.
_DRIFT_RATE = 0.002
_DRIFT_LIMIT_M_S2 = 0.2


class Accelerometer(Snapshotted):
    def __init__(self, axes: Sequence[str]) -> None:
        self._forward, _, self._up = (_unit_vector(axis) for axis in axes)
        self._handedness = _dot(_cross(self._up, self._forward), _unit_vector(axes[1]))
        self.value = [0.0, 0.0, 0.0, 0.0]  # x, y, z and norm
        self.rotation: list[list[float]] = []
        self.recalibrate()

    def recalibrate(self) -> None:
        self.at_rest: list[float] = []  # what the sensor reads standing still, in the robot's axes
        self.still_samples: list[list[float]] = []

    def feed(self, samples: Sequence[Sequence[float]], still: bool, steady: bool) -> None:
        """Keeps the strongest of a tick's samples, since an impact may show in only one."""
        if not self.at_rest:
            self._calibrate(samples, still)
            return
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = self.rotation
        rest = self.at_rest
        strongest = -1.0
        for sample in samples:
            a, b, c = sample[0], sample[1], sample[2]
            x = xx * a + xy * b + xz * c - rest[0]
            y = yx * a + yy * b + yz * c - rest[1]
            z = zx * a + zy * b + zz * c - rest[2]
            norm = math.sqrt(x * x + y * y + z * z)
            if norm > strongest:
                strongest = norm
                self.value = [x, y, z, norm]
            if steady:
                rate = _DRIFT_RATE if norm < _DRIFT_LIMIT_M_S2 else _DRIFT_RATE * _DRIFT_LIMIT_M_S2 / norm
                rest[0] += rate * x
                rest[1] += rate * y
                rest[2] += rate * z

    def _calibrate(self, samples: Sequence[Sequence[float]], still: bool) -> None:
        if not still:
            self.still_samples = []
            return
        self.still_samples += [list(sample[:3]) for sample in samples]
        if len(self.still_samples) < _CALIBRATION_SAMPLES:
            return
        gravity = [median(axis) for axis in zip(*self.still_samples, strict=True)]
        up = _normalised(gravity) if any(gravity) else self._up
        # The axis named as forward may in fact point up, if the user has not said how the sensor is mounted.
        ahead = self._forward if abs(_dot(self._forward, up)) < 0.8 else self._up
        left = _normalised(_cross(up, ahead))
        self.rotation = [_cross(left, up), [self._handedness * part for part in left], up]
        self.at_rest = [_dot(row, gravity) for row in self.rotation]
        self.still_samples = []
        self.value = [0.0, 0.0, 0.0, 0.0]


def _unit_vector(axis: str) -> list[float]:
    return [(-1.0 if axis[0] == "-" else 1.0) * (axis[-1] == name) for name in "xyz"]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Sequence[float], b: Sequence[float]) -> list[float]:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _normalised(vector: Sequence[float]) -> list[float]:
    length = math.sqrt(_dot(vector, vector))
    return [part / length for part in vector]
