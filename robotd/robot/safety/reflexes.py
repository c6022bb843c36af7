"""The vetoes that every wheel command passes, and the two manoeuvres that take the wheels over."""

from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.driver import Driver, Speeds
from robotd.robot.odometry import Odometry
from robotd.robot.safety.holds import Holds
from robotd.robot.safety.trail import MAX_DEVIATION_RAD, Trail
from robotd.robot.state import Faults, Snapshotted

STILL = (0, 0)

_TRIES = 3
_ESCAPE_MM_S = 100
_ALIGN_MM_S = 39
_ALIGN_SLOWLY_RAD = 0.2
# A turn that ends at once, before the wheel has reversed, would be counted in the wrong direction.
_ALIGNED_RAD = 0.03
_BRAKE_NS = 200 * MS
_JUST_MOVED_NS = 200 * MS
_OUTAGE_NS = 300 * MS
_RECONNECTION_NS = 200 * MS  # The least that one takes.
_LEDGE_TRY_NS = 3 * SECOND
_TURN_AWAY_NS = 1 * SECOND
_BACK_OFF_NS = 1 * SECOND
# A jammed wheel gives no counts either, and the base takes its time to flag the overload.
_DEAD_AFTER_S = (3, 8)  # for one encoder, and for both
_DEAD_AT_LEDGE_AFTER_S = (0.5, 0.5)
# Overloads count as a run until the wheels have turned this far, or this long has passed, without one.
_FREE_TRAVEL_MM = 400
_OVERLOAD_MEMORY_NS = 30 * SECOND


def whole(speed_mm_s: float) -> int:
    return round(speed_mm_s) if -1e6 < speed_mm_s < 1e6 else 0


class Reflexes(Snapshotted):
    def __init__(
        self, cap_mm_s: int, driver: Driver, odometry: Odometry, trail: Trail, holds: Holds, faults: Faults
    ) -> None:
        self._senses, self._odometry, self._trail = driver.senses, odometry, trail
        self._holds, self._faults = holds, faults
        self._cap_mm_s, self._sendable = cap_mm_s, driver.sendable
        self._wish: tuple[float, float] = STILL
        self._capped_wish = STILL
        self.manoeuvre: str | None = None
        self.began_ns = self.brake_until_ns = self.observed_ns = self.steered_ns = LONG_AGO
        self.veto: str | None = None  # why the last wish was not carried out
        self.was_bumped = self.was_at_cliff = self.was_in_safe_mode = False  # as recordings name them
        self.last_motion = [0, 0]
        self.moved_ns = LONG_AGO
        self.retracing = self.aligning = False
        self.failed_tries = 0
        self.turn_sign = 1
        self.turn_until_ns = LONG_AGO
        self.overloads = 0
        self.overload_travel_mm = 0.0
        self.overload_ns = LONG_AGO

    def reset(self, now_ns: int) -> None:
        self._finish(now_ns)
        self.overloads = 0

    def observe(self, now_ns: int, obeying: bool) -> None:
        """Looks at a new frame, while the robot is free to move."""
        senses = self._senses
        if now_ns - self.observed_ns > _OUTAGE_NS:
            self._finish(now_ns)  # The link failed, not the manoeuvre, which starts anew if need be.
        if senses.bumper and not self.was_bumped:
            self._trail.bumped(now_ns)
        if self.manoeuvre == "ledge":
            self._judge_ledge(now_ns, obeying)
        elif senses.cliff and self._met_ledge(now_ns, obeying):
            self._begin(now_ns, "ledge", "A ledge is ahead. Backing away.")
            self.retracing, self.failed_tries = True, 0
            self.turn_sign = 1 if senses.cliff_is_on_the_right() else -1
        elif self.manoeuvre is None:
            if senses.overcurrent:
                self._overloaded(now_ns)
        elif now_ns - self.began_ns > _BRAKE_NS + _BACK_OFF_NS:
            self._finish(now_ns)
            self.overload_ns, self.overload_travel_mm = now_ns, self._odometry.wheel_travel_mm
        if self._odometry.silent:
            self._judge_encoders(now_ns)
        self.was_bumped, self.was_at_cliff, self.was_in_safe_mode = senses.bumper, senses.cliff, obeying
        self.observed_ns = now_ns

    def steer(self, now_ns: int, left_mm_s: float, right_mm_s: float) -> Speeds:
        """The speeds that may be sent."""
        senses, trail = self._senses, self._trail
        self.veto, self.steered_ns = self.manoeuvre, now_ns
        wish = self._manoeuvre_speeds(now_ns) if self.manoeuvre else (left_mm_s, right_mm_s)
        if wish != self._wish:
            self._wish, self._capped_wish = wish, self._capped(*map(whole, wish))
        speeds = left, right = self._capped_wish
        if left + right > 0 and (senses.bump or senses.cliff):
            self.veto = self.veto or ("cliff" if senses.cliff else "bump")
            return STILL
        if left + right < 0 and not (self.retracing or trail.allows(left, right)):
            self.veto = self.veto or "reverse"
            return STILL
        if (left or right) and not self.manoeuvre:
            self.last_motion, self.moved_ns = [left, right], now_ns
        return speeds

    def _capped(self, left_mm_s: int, right_mm_s: int) -> Speeds:
        """Slows both wheels alike, so that the curve stays the same, and a turn in place stays in place."""
        scale = self._cap_mm_s / max(abs(left_mm_s), abs(right_mm_s), self._cap_mm_s)
        return self._sendable(round(left_mm_s * scale), round(right_mm_s * scale))

    def _manoeuvre_speeds(self, now_ns: int) -> Speeds:
        if now_ns < self.brake_until_ns:
            return STILL
        if self.manoeuvre == "overcurrent":
            left, right = self.last_motion
            scale = -_ESCAPE_MM_S / max(abs(left), abs(right), 1)
            return round(left * scale), round(right * scale)
        if not self.retracing:
            return -self.turn_sign * _ESCAPE_MM_S, self.turn_sign * _ESCAPE_MM_S
        deviation_rad = self._trail.deviation_rad()
        self.aligning = abs(deviation_rad) > (_ALIGNED_RAD if self.aligning else MAX_DEVIATION_RAD)
        if not self.aligning:
            return -_ESCAPE_MM_S, -_ESCAPE_MM_S
        speed = _ALIGN_MM_S if abs(deviation_rad) < _ALIGN_SLOWLY_RAD else _ESCAPE_MM_S
        return (speed, -speed) if deviation_rad > 0 else (-speed, speed)

    def _judge_encoders(self, now_ns: int) -> None:
        after_s = _DEAD_AT_LEDGE_AFTER_S if self.manoeuvre == "ledge" else _DEAD_AFTER_S
        if self._senses.overcurrent:  # The wheels really stand still.
            self._odometry.excuse_silence()
        elif dead := self._odometry.dead_encoder(*after_s):
            self._holds.hold(now_ns, dead)

    def _met_ledge(self, now_ns: int, obeying: bool) -> bool:
        if not obeying or now_ns - self._trail.forward_ns < _JUST_MOVED_NS:
            return True
        # The corner of a stairwell fits between two cliff sensors, and then lies inside the circle that
        # the wheels sweep in a turn. A sensor meets it just before a wheel does. The way out is the way in.
        turning = now_ns - self.moved_ns < _JUST_MOVED_NS and sum(self.last_motion) == 0
        return turning and not self.was_at_cliff and self._trail.can_retrace()

    def _judge_ledge(self, now_ns: int, obeying: bool) -> None:
        trail = self._trail
        if self._try_failed(now_ns, obeying):
            self.failed_tries += 1
            self.began_ns = now_ns
            if not obeying:
                self.brake_until_ns = now_ns + _BRAKE_NS
        # Where two retraces have not helped, the last try is a turn.
        if self.retracing and (not trail.can_retrace() or self.failed_tries >= _TRIES - 1):
            self.retracing = False
            self.brake_until_ns = now_ns + _BRAKE_NS
            trail.credit_mm = 0.0
            # With little room won, driving on would meet the same ledge at once.
            self.turn_until_ns = self.brake_until_ns + (0 if trail.retreated_fully() else _TURN_AWAY_NS)
        if obeying and not (self.retracing or self._senses.cliff) and now_ns >= self.turn_until_ns:
            self._finish(now_ns)
        elif self.failed_tries >= _TRIES:
            self._holds.hold(now_ns, "ledge")

    def _try_failed(self, now_ns: int, obeying: bool) -> bool:
        """The base has stopped obeying again, or the try has run out of time."""
        if obeying and now_ns - self.steered_ns > _OUTAGE_NS and self.was_in_safe_mode:
            self.began_ns = now_ns  # Something else, such as a silent IMU, keeps it from trying.
        stopped_obeying = self.was_in_safe_mode and not obeying
        dropped = stopped_obeying and now_ns - self.observed_ns < _RECONNECTION_NS
        return (dropped and now_ns >= self.brake_until_ns) or now_ns - self.began_ns > _LEDGE_TRY_NS

    def _overloaded(self, now_ns: int) -> None:
        travelled_mm = self._odometry.wheel_travel_mm - self.overload_travel_mm
        if travelled_mm > _FREE_TRAVEL_MM or now_ns - self.overload_ns > _OVERLOAD_MEMORY_NS:
            self.overloads = 0
        self.overloads += 1
        self._begin(now_ns, "overcurrent", "A wheel is overloaded. Backing off.")
        if self.overloads >= _TRIES:
            self._holds.hold(now_ns, "overcurrent")

    def _begin(self, now_ns: int, manoeuvre: str, message: str) -> None:
        self._finish(now_ns)
        self.manoeuvre, self.began_ns = manoeuvre, now_ns
        self.brake_until_ns = now_ns + _BRAKE_NS
        self._faults.begin(now_ns, manoeuvre, message)

    def _finish(self, now_ns: int) -> None:
        if self.manoeuvre:
            self._faults.end(now_ns, self.manoeuvre)
            self.manoeuvre, self.retracing, self.aligning = None, False, False
