"""Travel as the commands alone give it, so that no limit on reversing rests on the encoders alone."""

import math

from robotd.robot.odometry import SLOWEST_ASKED_MM_S
from robotd.robot.part import Part

_SLOWEST_MM_S = 40
# Estimates. At the speed of an escape, any other rate changes the travel by a few millimetres.
_SPEED_UP_MM_S2 = 1500
_BRAKE_MM_S2 = 3000
_FORWARD_DISCOUNT = 0.9  # At a ledge the base stops by itself, before the commands do.


class Reckoning(Part):
    def __init__(self, speed_step_mm_s: float, longest_retreat_mm: float, longest_path_mm: float) -> None:
        self._half_step_mm_s = speed_step_mm_s / 2
        self._longest_retreat_mm, self._longest_path_mm = longest_retreat_mm, longest_path_mm
        self._commanded = (0, 0)
        self._target_mm_s = 0.0
        self.speed_mm_s = 0.0
        self.path_mm = 0.0  # below 0, it has reversed beyond the floor that it crossed
        self.retreat_mm = 0.0

    def wheel_mm_s(self, commanded_mm_s: int) -> float:
        """The likely speed of a wheel, on a base whose speeds come in steps."""
        if not self._half_step_mm_s:
            return commanded_mm_s
        if abs(commanded_mm_s) < SLOWEST_ASKED_MM_S:
            return 0.0
        return math.copysign(max(abs(commanded_mm_s) + self._half_step_mm_s, _SLOWEST_MM_S), commanded_mm_s)

    def follow(self, commanded: tuple[int, int], elapsed_s: float) -> None:
        if commanded != self._commanded:
            self._commanded = commanded
            self._target_mm_s = (self.wheel_mm_s(commanded[0]) + self.wheel_mm_s(commanded[1])) / 2
        if error := self._target_mm_s - self.speed_mm_s:
            most = (_BRAKE_MM_S2 if error * self.speed_mm_s < 0 else _SPEED_UP_MM_S2) * elapsed_s
            self.speed_mm_s += min(max(error, -most), most)
        if self.speed_mm_s:
            self.move(self.speed_mm_s * elapsed_s)

    def move(self, forward_mm: float) -> None:
        regained_mm = min(forward_mm, _FORWARD_DISCOUNT * forward_mm)
        # A deaf base may reverse any distance, and that must not cost it its next retreats.
        self.path_mm = min(max(self.path_mm + forward_mm, -self._longest_retreat_mm), self._longest_path_mm)
        self.retreat_mm = min(max(self.retreat_mm - regained_mm, 0.0), self._longest_retreat_mm)
