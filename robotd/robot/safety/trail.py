"""The floor just driven across, which is the only floor known to exist behind a base with no rear sensor."""

import math

from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.driver import Hardware
from robotd.robot.odometry import SLOWEST_ASKED_MM_S, Odometry
from robotd.robot.state import Snapshotted

_SLOWEST_MM_S = 40
# Estimates. At the speed of an escape, any other rate changes the travel by a few millimetres.
_SPEED_UP_MM_S2 = 1500
_BRAKE_MM_S2 = 3000
_FORWARD_DISCOUNT = 0.9  # At a ledge the base stops by itself, before the commands do.


def _within(least: float, value: float, most: float) -> float:
    """It takes a quarter of the time of `min` and `max`, and runs several times a tick."""
    return least if value < least else most if value > most else value


class Reckoning(Snapshotted):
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
            self.speed_mm_s += _within(-most, error, most)
        if self.speed_mm_s:
            self.move(self.speed_mm_s * elapsed_s)

    def move(self, forward_mm: float) -> None:
        regained_mm = _FORWARD_DISCOUNT * forward_mm if forward_mm > 0 else forward_mm
        # A deaf base may reverse any distance, and that must not cost it its next retreats.
        self.path_mm = _within(-self._longest_retreat_mm, self.path_mm + forward_mm, self._longest_path_mm)
        self.retreat_mm = _within(0.0, self.retreat_mm - regained_mm, self._longest_retreat_mm)


# 100 mm at this angle to the way in ends 8 mm beside it.
MAX_DEVIATION_RAD = 0.08

_PATH_MM = 300
_PATH_STEP_MM = 2
_PATH_BEND_RAD = 0.03
_PATH_MEMORY_NS = 30 * SECOND
# Time enough for a person to have moved the robot unnoticed.
_LONGEST_SILENCE_NS = 8 * SECOND
_PATH_DISCOUNT = 0.97
# A retrace runs on this far while its frames are held up and its wheels slow down.
_OVERRUN_MM = 15
_ODOMETRY_ERROR_MM = 10
# The wheels may reverse or turn this far without counts before the way in is given up.
_BLIND_MM = 15

_CREDIT_MEMORY_NS = 10 * SECOND
_CREDIT_DISCOUNT = 0.9
_REVERSE_SURCHARGE = 1.1
_SLOWEST_REVERSE_MM_S = 40
_BUMP_RELEASE_MM = 20
# The robot still advances this far after its bumper has closed. Beyond that, the wheels only slip.
_BUMPER_GIVE_MM = 6
# Wheels take this long to follow a change of direction, and their encoders cannot tell meanwhile.
_SETTLE_NS = 150 * MS


class Trail(Snapshotted):
    """Two accounts of the way in.

    The path is a stack of straight stretches, as measured: forward travel pushes and reversing pops. The
    ledge reflex follows it back, turns included.

    The credit is what a policy may reverse. It is lopsided, so that no going to and fro can creep backward:
    forward travel counts only as far as it was both commanded and measured, reversing counts as commanded at
    the next speed step up, and a turn forfeits all.

    Neither reaches further than the reckoning from the commands allows.
    """

    def __init__(self, hardware: Hardware, odometry: Odometry, period_ns: int) -> None:
        self._odometry = odometry
        self._has_encoders = hardware.has_encoders
        self._longest_mm = hardware.safety.max_reverse_mm
        self._wheel_base_mm = hardware.profile.wheel_base_mm
        self._speed_step_mm_s = hardware.profile.speed_step_mm_s
        self._lookahead_s = (period_ns + hardware.profile.frame_ns) / SECOND
        self._overrun_mm = _OVERRUN_MM * max(1, period_ns / (50 * MS))
        self.reckoning = Reckoning(self._speed_step_mm_s, self._longest_mm, _PATH_MM)
        self.blind_mm = 0.0
        self.odometer_mm = 0.0  # as far as the path accounts for
        self.forward_ns = self.unsettled_ns = LONG_AGO
        self.retreat_mm = 0.0
        self.give_mm = 0.0
        self.turned_rad = 0.0
        self.forget()

    def forget(self) -> None:
        self.reckoning.path_mm = min(self.reckoning.path_mm, 0.0)
        self.stretches: list[list[float]] = []  # length in mm, and heading
        self.path_mm = 0.0
        self.credit_mm = 0.0

    def allows(self, left_mm_s: int, right_mm_s: int) -> bool:
        return self.credit_mm >= self._reverse_mm_s(left_mm_s + right_mm_s) * self._lookahead_s

    def can_retrace(self) -> bool:
        room = self.path_mm > self._overrun_mm and self.reckoning.path_mm > self._overrun_mm / 2
        return room and not self.retreated_fully()

    def retreated_fully(self) -> bool:
        return (
            self.retreat_mm >= self._longest_mm - self._overrun_mm - _ODOMETRY_ERROR_MM
            or self.reckoning.retreat_mm >= self._longest_mm - self._overrun_mm / 2
        )

    def deviation_rad(self) -> float:
        """How far the robot has turned left since the last stretch."""
        if not self.stretches:
            return 0.0
        return math.remainder(self._odometry.heading_rad - self.stretches[-1][1], math.tau)

    def record(self, now_ns: int, elapsed_s: float, left_mm_s: int, right_mm_s: int, bumper: bool) -> None:
        """Accounts for the speeds that have been in force since the previous tick."""
        odometry = self._odometry
        if odometry.silent:
            self._move_blind(elapsed_s, left_mm_s, right_mm_s)
        else:
            self.blind_mm = 0.0
        total_mm_s = left_mm_s + right_mm_s
        if total_mm_s > 0:
            self.forward_ns = now_ns
            self.turned_rad = 0.0
            if self.credit_mm != self._longest_mm and now_ns - self.unsettled_ns > _SETTLE_NS:
                speed_mm_s = min(total_mm_s / 2, odometry.forward_mm_s, self.reckoning.speed_mm_s)
                if speed_mm_s > 0:
                    earned_mm = _CREDIT_DISCOUNT * speed_mm_s * elapsed_s
                    self.credit_mm = min(self.credit_mm + earned_mm, self._longest_mm)
        elif left_mm_s or right_mm_s:
            self.unsettled_ns = now_ns
            self.turned_rad += abs(right_mm_s - left_mm_s) / self._wheel_base_mm * elapsed_s
            if total_mm_s < 0:
                reversed_mm = self._reverse_mm_s(total_mm_s) * elapsed_s
                self.credit_mm = max(self.credit_mm - reversed_mm, 0.0)
                if not self._has_encoders:
                    self._pop(reversed_mm)
            if max(self.turned_rad, abs(self.deviation_rad())) > MAX_DEVIATION_RAD:
                self.credit_mm = 0.0
                if not self._has_encoders and odometry.imu_yaw_deg is None:
                    self.forget()  # nothing has measured the turn
        if now_ns - self.forward_ns > _CREDIT_MEMORY_NS:
            self.credit_mm = 0.0
        if self.stretches and now_ns - self.forward_ns > _PATH_MEMORY_NS:
            self.forget()
        if odometry.lost_track:
            odometry.lost_track = False
            # Without its way in, a robot at a ledge can only turn, which may sweep a wheel over a corner.
            if bumper or odometry.straight_mm is None:
                self.forget()
            elif self.stretches and odometry.straight_mm:
                self._push(_PATH_DISCOUNT * odometry.straight_mm)
                self.reckoning.move(odometry.straight_mm)  # It drove on with no command.
        travel_mm = odometry.odometer_mm - self.odometer_mm
        if abs(travel_mm) >= _PATH_STEP_MM:
            self.odometer_mm = odometry.odometer_mm
            if travel_mm > 0 and bumper:
                pressed_mm = min(travel_mm, self.give_mm)
                self.give_mm -= pressed_mm
                self.retreat_mm = max(self.retreat_mm - pressed_mm, 0.0)
            elif travel_mm > 0:
                self._push(_PATH_DISCOUNT * travel_mm)
            elif self._has_encoders:  # a Create 1 reports too short a distance
                self._pop(-travel_mm)

    def out_of_touch(self, silence_ns: int) -> None:
        self.credit_mm = 0.0
        if silence_ns > _LONGEST_SILENCE_NS:
            self.forget()

    def bumped(self, now_ns: int) -> None:
        """A robot that has just driven into something may back out of its bumper's travel."""
        # It may also have slid sideways, so the older part of the path is no longer where it seems.
        self._shorten(self.path_mm - self._longest_mm, end=0)
        if now_ns - self.forward_ns < _SETTLE_NS:
            self.give_mm = _BUMPER_GIVE_MM
            # Releases must not add up, or a bumper that flickers would walk the robot backward.
            release_mm = _BUMP_RELEASE_MM + min(self.reckoning.path_mm, 0.0)
            retreat_mm = max(self.retreat_mm, self.reckoning.retreat_mm - self._overrun_mm)
            self.credit_mm = max(self.credit_mm, min(release_mm, self._longest_mm - retreat_mm))

    def _move_blind(self, elapsed_s: float, left_mm_s: int, right_mm_s: int) -> None:
        """Only driving straight ahead, as into a stall, leaves the way in where it was."""
        odometry, wheel_mm_s = self._odometry, self.reckoning.wheel_mm_s
        left, right = wheel_mm_s(left_mm_s), wheel_mm_s(right_mm_s)
        turning_mm_s = max(abs(right - left), abs(odometry.right_mm_s - odometry.left_mm_s))
        self.blind_mm += max(turning_mm_s, -(left + right) / 2) * elapsed_s
        if self.blind_mm > _BLIND_MM:
            self.forget()

    def _reverse_mm_s(self, total_mm_s: int) -> float:
        return max(_REVERSE_SURCHARGE * -total_mm_s / 2 + self._speed_step_mm_s, _SLOWEST_REVERSE_MM_S)

    def _push(self, length_mm: float) -> None:
        self.retreat_mm = _within(0.0, self.retreat_mm - length_mm, math.inf)
        if self.stretches and abs(self.deviation_rad()) < _PATH_BEND_RAD:
            self.stretches[-1][0] += length_mm
        else:
            self.stretches.append([length_mm, self._odometry.heading_rad])
        self.path_mm += length_mm
        self._shorten(self.path_mm - _PATH_MM, end=0)

    def _pop(self, length_mm: float) -> None:
        # A deaf base may have gone further, and that must not cost it its next retreats.
        self.retreat_mm = min(self.retreat_mm + length_mm, self._longest_mm)
        self._shorten(length_mm, end=-1)

    def _shorten(self, length_mm: float, end: int) -> None:
        stretches = self.stretches
        while length_mm > 0 and stretches:
            cut_mm = _within(0.0, length_mm, stretches[end][0])
            length_mm -= cut_mm
            self.path_mm -= cut_mm
            stretches[end][0] -= cut_mm
            if not stretches[end][0]:
                del stretches[end]
