"""Acceleration in the robot's axes, without gravity and bias, however the sensor is mounted."""

import math
from collections.abc import Sequence
from statistics import median

from robotd.robot.part import Part

_CALIBRATION_SAMPLES = 15
# Drift is followed only while the wheels hold a steady, straight course, and by at most
# rate x limit = 0.04 m/s² a second at 100 Hz: an impact or a sustained push hardly moves the estimate.
_DRIFT_RATE = 0.002
_DRIFT_LIMIT_M_S2 = 0.2


class Accelerometer(Part):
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
