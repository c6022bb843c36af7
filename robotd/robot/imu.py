"""The two UART accelerometers: their little-endian frames, and acceleration in the robot's axes."""

import math
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from statistics import median
from typing import ClassVar

from robotd.config.lines import GRAVITY_M_S2
from robotd.robot.devices import LONG_AGO, MS, SECOND, Control
from robotd.robot.driver import Driver, Hardware
from robotd.robot.lines.board import Board
from robotd.robot.odometry import Odometry
from robotd.robot.state import Faults, Snapshotted

# x, y and z in m/s², in the sensor's own axes and with gravity; then roll, pitch and yaw in degrees.
ImuSample = tuple[float, ...]


def checksum(frame: bytes) -> int:
    """The low byte of the sum. Adler-32's low half is that sum, since no frame's reaches its modulus."""
    return zlib.adler32(frame, 0) & 0xFF


class ImuParser(Snapshotted, ABC):
    """Finds fixed-size frames in bytes that arrive in any chunks, among any garbage."""

    OPENING: ClassVar[bytes]
    SIZE: ClassVar[int]
    SUMMED_FROM: ClassVar[int]

    def __init__(self) -> None:
        self.pending = b""
        self.bad_frames = 0
        self.angles_deg = [0.0, 0.0, 0.0]  # the latest roll, pitch and yaw

    def feed(self, data: bytes) -> list[ImuSample]:
        data, opening, size = self.pending + data, self.OPENING, self.SIZE
        samples = []
        search = 0
        while (start := data.find(opening, search)) >= 0 and (end := start + size) <= len(data):
            search = start + 1
            if not self._opens_frame(data, start):
                continue
            if checksum(data[start + self.SUMMED_FROM : end - 1]) != data[end - 1]:
                self.bad_frames += 1
                continue
            search = end
            if sample := self._decode(data, start):
                samples.append(sample)
            if end == len(data):
                self.pending = b""
                return samples
        self.pending = data[start if start >= 0 else max(search, len(data) - len(opening) + 1) :]
        return samples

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
        return x * scale, y * scale, z * scale, roll / 100, pitch / 100, yaw / 100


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
            return x * scale, y * scale, z * scale, *self.angles_deg
        if kind == self._ANGLES:
            self.angles_deg = [x * self._SCALE_DEG, y * self._SCALE_DEG, z * self._SCALE_DEG]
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


_IMU_STALE_NS = 150 * MS
_IMU_START_NS = 2 * SECOND
_LONGEST_CALIBRATION_NS = 3 * SECOND  # for an accelerometer that the config does not read
_UNKNOWN = (math.nan,) * 4
_SLOW_HZ = 40


class ImuRate(Snapshotted):
    """For messages only: no stop depends on it."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self.imu_samples = 0
        self.imu_hz = 0.0
        self.imu_had_gap = True

    def review(self, now_ns: int, window_ns: int | None) -> None:
        if window_ns is not None:
            self.imu_hz = self.imu_samples * SECOND / window_ns
        if self.imu_hz >= _SLOW_HZ:
            self._faults.end(now_ns, "imu_slow")
        elif not self.imu_had_gap:
            message = f"The IMU sends only {self.imu_hz:.0f} samples a second. Set it to 100 Hz."
            self._faults.begin(now_ns, "imu_slow", message)
        self.imu_had_gap = not self.imu_samples
        self.imu_samples = 0


class Acceleration(Snapshotted):
    """The driver of the IMU that the config names. Without one, it takes a board's samples, or the base's."""

    def __init__(
        self, hardware: Hardware, driver: Driver, odometry: Odometry, faults: Faults, board: Board | None
    ) -> None:
        imu, self._board = hardware.robot.imu, board
        self._driver, self._senses, self._odometry, self._faults = driver, driver.senses, odometry, faults
        self._parser = IMU_PARSERS[imu.model]() if imu else None
        self._in_frames = not imu and driver.accel_samples() is not None
        self._gives_heading = not hardware.has_encoders
        self.accelerometer = Accelerometer(hardware.accelerometer_axes)
        self.rate = ImuRate(faults)
        self._sampling = False
        self.imu_heard_ns = LONG_AGO
        self.calibration_ns = 0  # spent waiting for the present one

    def bad_frames(self) -> int:
        return self._parser.bad_frames if self._parser else 0

    def parts(self) -> dict[str, Snapshotted]:
        parser: dict[str, Snapshotted] = {"imu_parser": self._parser} if self._parser else {}
        return {"ticks": self, "health": self.rate, "accelerometer": self.accelerometer} | parser

    def obey(self, control: Control) -> None:
        if control.kind == "imu_opened":
            self.accelerometer.recalibrate()
        elif control.kind == "imu_lost":
            self.imu_heard_ns = LONG_AGO

    def sense(self, now_ns: int, running_ns: int, data: bytes, is_steady: Callable[[int], bool]) -> None:
        samples: Sequence[Sequence[float]] | None = None
        if self._parser:
            self._sampling = True
            if data and (samples := self._parser.feed(data)):
                self.imu_heard_ns = now_ns
                self.rate.imu_samples += len(samples)
                if self._faults.began_ns:
                    self._faults.end(now_ns, "imu_silent")
                if self._gives_heading:
                    self._odometry.from_yaw(samples[-1][5])
            elif now_ns - self.imu_heard_ns >= _IMU_STALE_NS:
                self._sampling = False
                self.rate.imu_had_gap = True
                self._odometry.from_yaw(None)
                if running_ns >= _IMU_START_NS:
                    advice = "Check its cable, robot.imu.model and robot.imu.baud."
                    self._faults.begin(now_ns, "imu_silent", f"The IMU sends nothing. {advice}")
        elif self._board:
            self._sampling = self._board.reader.has_acceleration()
            samples = self._board.accel_samples()
        elif self._in_frames:
            self._sampling = self._driver.has_acceleration(now_ns)
            samples = self._driver.accel_samples()
        if samples:
            steady = is_steady(now_ns)
            self.accelerometer.feed(samples, still=steady and not self._driver.left_mm_s, steady=steady)

    def is_ready(self, elapsed_ns: int, needed: bool) -> bool:
        """Calibration needs a standstill. A config that reads none of it still records it for later."""
        sampling = self._sampling
        if self.accelerometer.at_rest:
            self.calibration_ns = 0
            return sampling or not needed
        if sampling and not self._senses.lifted:
            self.calibration_ns += elapsed_ns
        return not (needed or (sampling and self.calibration_ns < _LONGEST_CALIBRATION_NS))

    def value(self) -> Sequence[float]:
        """In m/s²: x, y, z and their norm."""
        return self.accelerometer.value if self._sampling and self.accelerometer.at_rest else _UNKNOWN


def _unit_vector(axis: str) -> list[float]:
    return [(-1.0 if axis[0] == "-" else 1.0) * (axis[-1] == name) for name in "xyz"]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Sequence[float], b: Sequence[float]) -> list[float]:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _normalised(vector: Sequence[float]) -> list[float]:
    length = math.sqrt(_dot(vector, vector))
    return [part / length for part in vector]
