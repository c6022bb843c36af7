"""The floor just driven across, which is the only floor known to exist behind a base with no rear sensor."""

from robotd.robot.controls import LONG_AGO, MS, SECOND
from robotd.robot.hardware import Hardware
from robotd.robot.odometry import Odometry
from robotd.robot.part import Part

# 100 mm at this angle to the way in ends 8 mm beside it.
_MAX_DEVIATION_RAD = 0.08
_SEGMENT_RAD = 0.02
_MEMORY_NS = 10 * SECOND
# Wheels take this long to follow a change of direction, and their encoders cannot tell meanwhile.
_SETTLE_NS = 150 * MS
_FORWARD_DISCOUNT = 0.9
_REVERSE_SURCHARGE = 1.1
_SLOWEST_REVERSE_MM_S = 40
_BUMP_RELEASE_MM = 20


class Trail(Part):
    """A stack of straight stretches: forward travel pushes, reversing pops, and turning aside empties it.

    The accounts are lopsided, so that going to and fro can never creep backward. Forward travel counts only
    as far as it was both commanded and measured; reversing counts as commanded, at the next speed step up.
    """

    def __init__(self, hardware: Hardware, odometry: Odometry, period_ns: int) -> None:
        self._odometry = odometry
        self._longest_mm = hardware.safety.max_reverse_mm
        self._wheel_base_mm = hardware.profile.wheel_base_mm
        self._speed_step_mm_s = hardware.profile.speed_step_mm_s
        self._lookahead_s = (period_ns + hardware.profile.frame_ns) / SECOND
        self.stretches: list[list[float]] = []  # length in mm, commanded heading, measured heading
        self.length_mm = 0.0
        self.commanded_heading_rad = 0.0
        self.forward_ns = self.unsettled_ns = LONG_AGO

    def forget(self) -> None:
        self.stretches = []
        self.length_mm = 0.0

    def allows(self, left_mm_s: int, right_mm_s: int) -> bool:
        return self.length_mm >= self._reverse_mm_s(left_mm_s + right_mm_s) * self._lookahead_s

    def record(self, now_ns: int, elapsed_s: float, left_mm_s: int, right_mm_s: int) -> None:
        """Accounts for the speeds that have been in force since the previous tick."""
        self.commanded_heading_rad += (right_mm_s - left_mm_s) / self._wheel_base_mm * elapsed_s
        total_mm_s = left_mm_s + right_mm_s
        if total_mm_s > 0:
            self.forward_ns = now_ns
            speed_mm_s = min(total_mm_s / 2, self._odometry.forward_mm_s)
            if speed_mm_s > 0 and now_ns - self.unsettled_ns > _SETTLE_NS:
                self._push(_FORWARD_DISCOUNT * speed_mm_s * elapsed_s)
        elif left_mm_s or right_mm_s:
            self.unsettled_ns = now_ns
            if total_mm_s < 0:
                self._shorten(self._reverse_mm_s(total_mm_s) * elapsed_s, end=-1)
        if self.stretches and (
            self._deviation_rad() > _MAX_DEVIATION_RAD or now_ns - self.forward_ns > _MEMORY_NS
        ):
            self.forget()

    def bumped(self, now_ns: int) -> None:
        """A robot that has just driven into something may always back out of its bumper's travel."""
        if now_ns - self.forward_ns < _SETTLE_NS and self.length_mm < _BUMP_RELEASE_MM:
            self._push(_BUMP_RELEASE_MM - self.length_mm)

    def _reverse_mm_s(self, total_mm_s: int) -> float:
        return max(_REVERSE_SURCHARGE * -total_mm_s / 2 + self._speed_step_mm_s, _SLOWEST_REVERSE_MM_S)

    def _deviation_rad(self) -> float:
        _, commanded_rad, measured_rad = self.stretches[-1]
        return max(
            abs(self.commanded_heading_rad - commanded_rad), abs(self._odometry.heading_rad - measured_rad)
        )

    def _push(self, length_mm: float) -> None:
        if self.stretches and self._deviation_rad() < _SEGMENT_RAD:
            self.stretches[-1][0] += length_mm
        else:
            self.stretches.append([length_mm, self.commanded_heading_rad, self._odometry.heading_rad])
        self.length_mm += length_mm
        self._shorten(self.length_mm - self._longest_mm, end=0)
        if len(self.stretches) > 64:  # a very tight circle
            self._shorten(self.stretches[0][0], end=0)

    def _shorten(self, length_mm: float, end: int) -> None:
        stretches = self.stretches
        while length_mm > 0 and stretches:
            cut_mm = min(length_mm, stretches[end][0])
            length_mm -= cut_mm
            self.length_mm -= cut_mm
            stretches[end][0] -= cut_mm
            if not stretches[end][0]:
                del stretches[end]
