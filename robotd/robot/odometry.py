"""Wheel speeds and pose. Time is counted in frames, because USB adapters deliver them in bunches."""

import math
from collections.abc import Sequence

from robotd.protocol.profile import BaseProfile
from robotd.robot.lines.wheels import WheelMeter
from robotd.robot.state import Snapshotted

_SPEED_WINDOW_S = 0.06
_COAST_S = 0.4
_LONGEST_REVERSAL_S = 0.2
# Further than a wheel can turn in a gap that the link survives: the counter was reset.
_JUMP_MM = 250
_STOPPING_MM = 60
_RESET_COUNTS = 8
_COASTING_COUNTS = 50
# From this speed a wheel coasts for about 4 mm.
_SLOW_MM_S = 140
_STRAIGHT_RAD = 0.06
# A wheel at rest may flicker by a count or two either way, and ticks at a change of mode.
_JITTER_COUNTS = 3
SLOWEST_ASKED_MM_S = 11  # Below this, a wheel may not turn at all.
_SURELY_TURNS_MM_S = 30
_SILENT_S = 0.06
_SURE_DISTANCE_MM = 1.4  # A Create 1 drops each frame's fraction of a millimetre.
_UNSEEN_TURN_RAD = 0.2


class MissingCounts(Snapshotted):
    """For how long a wheel has been driven without a count. It is jammed, or its encoder is dead."""

    def __init__(self) -> None:
        self.total_s = self.unbroken_s = 0.0

    def lasted(self, seconds: float) -> bool:
        """Stopping and going hides a dead encoder for longer, since a jam is then not flagged either."""
        return self.unbroken_s >= seconds or (self.unbroken_s > _SILENT_S and self.total_s >= 4 * seconds)

    def note(self, counted: bool, speed_mm_s: float, frame_s: float) -> None:
        if counted:
            self.total_s = self.unbroken_s = 0.0
            return
        if speed_mm_s >= SLOWEST_ASKED_MM_S:
            self.total_s += frame_s
        self.unbroken_s = self.unbroken_s + frame_s if speed_mm_s >= _SURELY_TURNS_MM_S else 0.0


class Wheel(Snapshotted):
    """One single-channel encoder. It counts in the commanded direction, whichever way the wheel turns."""

    def __init__(self, mm_per_count: float, frame_s: float, speed_step_mm_s: float) -> None:
        self._mm_per_count = mm_per_count
        self._frame_s = frame_s
        self._speed_step_mm_s = speed_step_mm_s
        self._window = max(1, round(_SPEED_WINDOW_S / frame_s))
        self.count: int | None = None
        self.direction = 0  # 0: unknown
        self.commanded_mm_s = 0
        self.miscounted = False  # against a steady command, which no sound encoder does
        self.jitter_counts = 0
        self.coasted_s = 0.0
        self.turned_mm = 0.0  # in the last frame, in whatever direction
        self.lost_track = False
        self.after_gap = True
        self.speed_before_gap_mm_s = 0.0
        self.gap_mm = 0.0  # as counted across the last gap
        self.interrupt()

    def interrupt(self) -> None:
        if not self.after_gap:
            self.speed_before_gap_mm_s = self.speed_mm_s
        self.after_gap = True
        self.recent_mm = [0.0] * self._window
        self.speed_mm_s: float = 0.0

    def advance(self, count: int, commanded_mm_s: int) -> float:
        """The signed travel since the previous frame."""
        counts = 0 if self.count is None else (count - self.count + 32768) % 65536 - 32768
        self.count = count
        before_mm_s, self.commanded_mm_s = self.commanded_mm_s, commanded_mm_s
        turned_mm = abs(counts) * self._mm_per_count
        if self.after_gap or turned_mm > _JUMP_MM:
            self.gap_mm = counts * self._mm_per_count
            return self._rebase(count, turned_mm)
        self.turned_mm = turned_mm
        if counts * self.direction < 0:
            held_mm_s = min(before_mm_s * self.direction, commanded_mm_s * self.direction)
            self.miscounted |= held_mm_s >= SLOWEST_ASKED_MM_S
        elif counts and not (self.direction or commanded_mm_s):
            self._ignore_jitter(counts)
        recent = self.recent_mm
        last_mm = abs(recent[-1])
        if commanded_mm_s * self.direction > 0:
            self.coasted_s = 0.0
        else:
            self._coast(commanded_mm_s, turned_mm, last_mm)
        travel_mm = each_mm = turned_mm * self.direction
        if turned_mm > 1.6 * last_mm:
            most_mm = max(last_mm, (abs(commanded_mm_s) + self._speed_step_mm_s) * self._frame_s)
            if turned_mm > 1.6 * most_mm > 3 * self._mm_per_count:
                # Too far for one frame, so frames were lost in between.
                each_mm /= round(turned_mm / most_mm)
        recent.append(each_mm)
        del recent[0]
        self.speed_mm_s = sum(recent) / (self._window * self._frame_s)
        return travel_mm

    def _ignore_jitter(self, counts: int) -> None:
        self.jitter_counts += counts
        self.turned_mm = 0.0
        if abs(self.jitter_counts) > _JITTER_COUNTS:
            self.turned_mm, self.jitter_counts = abs(self.jitter_counts) * self._mm_per_count, 0

    def _rebase(self, count: int, turned_mm: float) -> float:
        """Across a gap, only the short run to a stop has a known direction. A reset restarts near zero."""
        self.after_gap = False
        self.turned_mm = 0.0
        self.lost_track = turned_mm > (0 if count <= _RESET_COUNTS else _STOPPING_MM)
        return 0.0 if self.lost_track else turned_mm * self.direction

    def _coast(self, commanded_mm_s: int, turned_mm: float, last_mm: float) -> None:
        """A wheel keeps its old direction until it has slowed right down."""
        self.coasted_s += self._frame_s
        if commanded_mm_s:
            count_mm = self._mm_per_count
            slowing = 1.5 * count_mm < turned_mm < last_mm + 1.5 * count_mm
            if not (self.direction and slowing and self.coasted_s < _LONGEST_REVERSAL_S):
                self.direction = 1 if commanded_mm_s > 0 else -1
        elif self.coasted_s > _COAST_S:
            self.direction = 0


class Odometry(Snapshotted):
    NOT_STATE = ("wheels", "silences")

    def __init__(self, profile: BaseProfile, has_encoders: bool) -> None:
        self._has_encoders = has_encoders
        self._wheel_base_mm = profile.wheel_base_mm
        self._frame_s = profile.frame_ms / 1000
        self.wheels = [Wheel(profile.mm_per_count or 1, self._frame_s, profile.speed_step_mm_s) for _ in "lr"]
        self.silences = [MissingCounts(), MissingCounts()]
        self.silent = False  # a driven wheel gives no counts
        self.x_mm = self.y_mm = self.heading_rad = 0.0
        self.odometer_mm = 0.0
        self.lost_track = False  # it has moved by an unknown amount; whoever relies on the pose clears this
        self.straight_mm: float | None = None  # how far at least, if it has neither turned nor reversed
        self.wheel_travel_mm = 0.0  # unsigned: it also counts motion of unknown direction
        self.left_mm_s = self.right_mm_s = self.forward_mm_s = 0.0
        self.turn_rad_s = 0.0
        self.imu_yaw_deg: float | None = None
        self.yaw_agreement = 0.0
        self.unseen_turn_rad = 0.0  # commanded since the IMU's yaw last changed

    @property
    def has_speeds(self) -> bool:
        """Whether the wheels have been measured since the last gap."""
        return not self.wheels[0].after_gap

    def dead_encoder(self, one_after_s: float, both_after_s: float) -> str | None:
        left, right = self.silences
        if min(left.total_s, right.total_s) > _SILENT_S:
            return "encoders" if left.lasted(both_after_s) or right.lasted(both_after_s) else None
        if left.lasted(one_after_s):
            return "left_encoder"
        return "right_encoder" if right.lasted(one_after_s) else None

    def excuse_silence(self) -> None:
        for silence in self.silences:
            silence.note(True, 0, 0)
        self.silent = False

    def interrupt(self) -> None:
        """Frames are about to be missed, or have been."""
        for wheel in self.wheels:
            wheel.interrupt()
        self.lost_track |= not self._has_encoders
        self.left_mm_s = self.right_mm_s = self.forward_mm_s = 0.0

    def from_encoders(self, left_count: int, right_count: int, left_mm_s: int, right_mm_s: int) -> None:
        left, right = self.wheels
        after_gap = left.after_gap
        left_mm, right_mm = left.advance(left_count, left_mm_s), right.advance(right_count, right_mm_s)
        if not (left.turned_mm and right.turned_mm) or self.silences[0].total_s or self.silences[1].total_s:
            self._note_silence(left.turned_mm > 0, right.turned_mm > 0, left_mm_s, right_mm_s)
        if left.lost_track or right.lost_track:
            self.lost_track, left.lost_track, right.lost_track = True, False, False
            self.straight_mm = self._straight_mm(max(left_count, right_count)) if after_gap else None
            left_mm = right_mm = 0.0
        if left.miscounted or right.miscounted:
            self.lost_track, self.straight_mm = True, None
            left.miscounted = right.miscounted = False
        self.left_mm_s, self.right_mm_s = left.speed_mm_s, right.speed_mm_s
        self.forward_mm_s = (left.speed_mm_s + right.speed_mm_s) / 2
        self.wheel_travel_mm += left.turned_mm if left.turned_mm > right.turned_mm else right.turned_mm
        self._move((left_mm + right_mm) / 2, (right_mm - left_mm) / self._wheel_base_mm)

    def from_distance(self, distance_mm: int, angle_deg: int, left_mm_s: int, right_mm_s: int) -> None:
        """A Create 1 drops each frame's fraction of a degree, so its turns are reckoned from the command."""
        self.forward_mm_s += (
            (distance_mm / self._frame_s - self.forward_mm_s) * self._frame_s / _SPEED_WINDOW_S
        )
        self.wheel_travel_mm += abs(distance_mm) + abs(math.radians(angle_deg)) * self._wheel_base_mm / 2
        self.turn_rad_s = (right_mm_s - left_mm_s) / self._wheel_base_mm
        speed_mm_s = (left_mm_s + right_mm_s) // 2
        if abs(speed_mm_s) * self._frame_s < _SURE_DISTANCE_MM:
            speed_mm_s = 0
        self._note_silence(distance_mm != 0, distance_mm != 0, speed_mm_s, speed_mm_s)
        if self.imu_yaw_deg is not None:
            self.unseen_turn_rad += self.turn_rad_s * self._frame_s
            if abs(self.unseen_turn_rad) > _UNSEEN_TURN_RAD:
                self.lost_track = True
        self._move(distance_mm, self.turn_rad_s * self._frame_s if self.imu_yaw_deg is None else 0.0)

    def from_travel(self, meter: WheelMeter, commanded_mm_s: Sequence[int]) -> None:
        """From sensors that tell the direction. Travel against the command does not show that they work."""
        left_mm, right_mm = meter.travel_mm
        self.left_mm_s, self.right_mm_s = meter.speeds_mm_s
        self.forward_mm_s = (self.left_mm_s + self.right_mm_s) / 2
        self.wheel_travel_mm += meter.turned_mm
        self.wheels[0].after_gap = not meter.elapsed_s
        for side, silence in enumerate(self.silences):
            speed_mm_s, travel_mm = commanded_mm_s[side], meter.travel_mm[side]
            counted = travel_mm * speed_mm_s > 0 if speed_mm_s else travel_mm != 0
            is_overdue = meter.owes_counts(side, counted, speed_mm_s)
            silence.note(counted, abs(speed_mm_s), meter.elapsed_s if is_overdue else 0)
        self.silent = any(silence.total_s > _SILENT_S for silence in self.silences)
        self._move((left_mm + right_mm) / 2, (right_mm - left_mm) / self._wheel_base_mm)

    def from_commands(self, left_mm_s: int, right_mm_s: int, elapsed_s: float) -> None:
        """For a base with no sensor on its wheels. No travel counts as seen."""
        self.forward_mm_s = (left_mm_s + right_mm_s) / 2
        self.turn_rad_s = (right_mm_s - left_mm_s) / self._wheel_base_mm
        self._move(self.forward_mm_s * elapsed_s, self.turn_rad_s * elapsed_s * (self.imu_yaw_deg is None))

    def from_yaw(self, yaw_deg: float | None) -> None:
        """Takes the heading from an IMU (None: it is silent). Its sign is learned from commanded turns."""
        if yaw_deg is not None and self.imu_yaw_deg is not None:
            turn_rad = math.radians((yaw_deg - self.imu_yaw_deg + 180) % 360 - 180)
            if abs(turn_rad) < 0.5:  # more is a reset
                self.yaw_agreement += turn_rad * self.turn_rad_s
                self.heading_rad += turn_rad if self.yaw_agreement >= 0 else -turn_rad
        if yaw_deg != self.imu_yaw_deg:
            self.unseen_turn_rad = 0.0
        self.imu_yaw_deg = yaw_deg

    def _note_silence(self, left_counted: bool, right_counted: bool, left_mm_s: int, right_mm_s: int) -> None:
        left, right = self.silences
        left.note(left_counted, abs(left_mm_s), self._frame_s)
        right.note(right_counted, abs(right_mm_s), self._frame_s)
        self.silent = left.total_s > _SILENT_S or right.total_s > _SILENT_S

    def _straight_mm(self, highest_count: int) -> float | None:
        left, right = self.wheels
        if highest_count <= _RESET_COUNTS + _COASTING_COUNTS:  # A reset cuts the motors at once.
            left_mm_s, right_mm_s = left.speed_before_gap_mm_s, right.speed_before_gap_mm_s
            slow = min(left_mm_s, right_mm_s) > -_SLOW_MM_S and abs(left_mm_s - right_mm_s) < 2 * _SLOW_MM_S
            return 0.0 if slow else None
        forward = left.direction > 0 and right.direction > 0 and left.gap_mm > 0
        straight = abs(left.gap_mm - right.gap_mm) < _STRAIGHT_RAD * self._wheel_base_mm
        return left.gap_mm if forward and straight else None

    def _move(self, forward_mm: float, turn_rad: float) -> None:
        if forward_mm:
            heading_rad = self.heading_rad + turn_rad / 2
            self.x_mm += forward_mm * math.cos(heading_rad)
            self.y_mm += forward_mm * math.sin(heading_rad)
            self.odometer_mm += forward_mm
        self.heading_rad += turn_rad
