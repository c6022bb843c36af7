"""Who may drive, and how fast: the one way from a wish to the driver."""

from array import array

from robotd.robot.devices import LONG_AGO, MS, SECOND, Control
from robotd.robot.driver import Driver, Hardware
from robotd.robot.odometry import Odometry
from robotd.robot.safety.holds import DEAD_ENCODERS, NOT_STARTED, Holds
from robotd.robot.safety.reflexes import STILL, Reflexes, whole
from robotd.robot.safety.trail import Trail
from robotd.robot.state import Faults, Snapshotted

_MANUAL_DRIVE_NS = 300 * MS
_SETTLED_NS = 400 * MS  # for the wheels to reach a new speed, and the frames to say so
_UNCOMMANDED_MM = 10
_AT_REST_NS = 120 * MS  # The slowest wheel gives several counts in this time.
_VETOES = {
    "bump": "The bumper is pressed, or a virtual wall is ahead, so the robot may not drive forward.",
    "cliff": "A cliff sensor sees no floor, so the robot may not drive forward.",
    "reverse": "The robot may only reverse over floor that it has just driven across.",
}


class Supervisor(Snapshotted):
    """Each tick: `obey` any controls, `sense`, `check_link`, `allow`, and `command`."""

    def __init__(
        self,
        hardware: Hardware,
        driver: Driver,
        odometry: Odometry,
        faults: Faults,
        period_ns: int,
        started: bool,
    ) -> None:
        self._driver, self._senses, self._odometry, self._faults = driver, driver.senses, odometry, faults
        self._senses_wheels = hardware.senses_wheels
        self.holds = Holds(
            hardware.safety, driver.senses, faults, started, bool(hardware.profile.start_button)
        )
        self._trail = Trail(hardware, odometry, period_ns)
        cap_mm_s = hardware.safety.max_speed_mm_s
        self.reflexes = Reflexes(cap_mm_s, driver, odometry, self._trail, self.holds, faults)
        self.first_ns: int | None = None
        self.now_ns = LONG_AGO
        self.sensors_current = self.was_lifted = self.overridden = False
        self.manual = [0, 0]
        self.manual_until_ns = LONG_AGO
        self.speeds = [0, 0]
        self.speeds_since_ns = LONG_AGO
        self.travel_at_rest_mm = 0.0
        self.turned_ns = self.unwatched_ns = LONG_AGO
        self.rested = False  # The last frame showed it at rest, released, and left to sleep.

    def parts(self) -> dict[str, Snapshotted]:
        trail = self._trail
        return {"holds": self.holds, "trail": trail, "reflexes": self.reflexes, "reckoning": trail.reckoning}

    def start(self, now_ns: int) -> None:
        if self._driver.state == "absent":
            self._driver.close(now_ns)
        if self.holds.reason == NOT_STARTED:
            self._faults.tell("paused", "info", self.holds.why() or "", reason=NOT_STARTED)

    def obey(self, now_ns: int, control: Control) -> None:
        driver, holds = self._driver, self.holds
        match control.kind:
            case "port_opened":
                driver.open(now_ns)
            case "port_lost":
                self.rested = False
                driver.close(now_ns)
            case "guard_stopped":
                driver.reconnect(now_ns, "guard_stopped", "The guard stopped the wheels. Connecting afresh.")
            case "pause":
                self.manual_until_ns = LONG_AGO
                holds.hold(now_ns, str(control.values[0]) if control.values else "user")
            case "resume":
                self._resume(now_ns)
            case "drive" if not holds.protective:
                self.manual = [whole(float(speed)) for speed in control.values[:2]]
                self.manual_until_ns = now_ns + _MANUAL_DRIVE_NS
                holds.attended_ns = now_ns

    def sense(self, now_ns: int, elapsed_ns: int, data: bytes, readings: "array[float]") -> bool:
        """Has the driver take in the base's bytes, and reacts. True if a frame came."""
        driver, odometry = self._driver, self._odometry
        travel_mm = odometry.wheel_travel_mm
        if not self._senses.is_current(now_ns):
            self.unwatched_ns = now_ns
        heard = driver.decode(now_ns, data, readings)
        if odometry.wheel_travel_mm > travel_mm:
            if now_ns - self.turned_ns > SECOND:  # Stray counts do not add up to motion.
                self.travel_at_rest_mm = travel_mm
            self.turned_ns = now_ns
        self._follow_travel(now_ns, elapsed_ns / SECOND)
        driver.keep_link(now_ns, heard, data)
        if heard:
            self._react(now_ns)
            self.rested = driver.resting and driver.is_released() and self.moving(now_ns) is False
        return heard

    def check_link(self, now_ns: int, heard: bool) -> bool:
        """Whether the base's frames are current."""
        current = self._senses.is_current(now_ns)
        if self._driver.state != "online":
            self._trail.out_of_touch(now_ns - self._senses.heard_ns)
        elif not current and not self._driver.resting:
            message = "The base's frames have stopped. The wheels wait for them."
            self._faults.begin(now_ns, "stale_sensors", message)
        if heard and self._faults.began_ns:
            self._faults.end(now_ns, "stale_sensors", "asleep")
        return current

    def allow(self, now_ns: int, sensors_current: bool) -> bool:
        """Whether the agent has the wheels. Nobody does without `sensors_current`."""
        self.sensors_current = sensors_current
        if self._senses.lifted != self.was_lifted:
            self.was_lifted, self.speeds_since_ns = self._senses.lifted, now_ns
        return self._driver.state == "online" and self.holds.reason is None and now_ns >= self.manual_until_ns

    def command(self, now_ns: int, left_mm_s: float, right_mm_s: float, autonomous: bool) -> bytes:
        driver, holds, reflexes = self._driver, self.holds, self.reflexes
        manual = now_ns < self.manual_until_ns and not holds.protective
        if manual:
            left_mm_s, right_mm_s = self.manual
        if (manual or autonomous) and self.sensors_current and driver.can_drive():
            left, right = reflexes.steer(now_ns, left_mm_s, right_mm_s)
            self.overridden = reflexes.veto is not None
        else:
            left, right = STILL
            reflexes.veto = None
            self.overridden = autonomous
        driver.resting = holds.lets_sleep(now_ns)
        # A base may refuse to obey for as long as it sees a cliff.
        release = driver.resting or (holds.reason == "ledge" and self._senses.cliff)
        data = driver.command(now_ns, left, right, release)
        if driver.left_mm_s != self.speeds[0] or driver.right_mm_s != self.speeds[1]:
            self.speeds = [driver.left_mm_s, driver.right_mm_s]
            self.speeds_since_ns = now_ns
        return data

    def is_steady(self, now_ns: int) -> bool:
        """Whether the robot stands, or has been driving straight at one speed."""
        driver = self._driver
        settled = now_ns - self.speeds_since_ns >= _SETTLED_NS and not self._senses.lifted
        return settled and driver.left_mm_s == driver.right_mm_s and driver.state == "online"

    def moving(self, now_ns: int) -> bool | None:
        """What the wheels' sensors show, or None if they cannot tell."""
        senses = self._senses
        if not (self._senses_wheels and senses.frames and senses.is_current(now_ns)):
            return None
        if senses.heard_ns - self.turned_ns < _AT_REST_NS:
            return True
        driven = any(self._driver.running_mm_s() or STILL)
        doubted = self._odometry.silent or self.holds.reason in DEAD_ENCODERS
        return None if driven or doubted or senses.heard_ns - self.unwatched_ns < _AT_REST_NS else False

    def is_braking(self, now_ns: int) -> bool:
        """Whether a base that obeys was told to stop too lately for its sensors to show it at rest."""
        obeys = self._driver.can_drive() and self._senses.is_current(now_ns)
        return obeys and not any(self.speeds) and now_ns - self.speeds_since_ns < _SETTLED_NS

    def stands_unseen(self, now_ns: int) -> bool:
        """Whether a base without encoders still reports, and has had the time to stop."""
        reports = self._driver.can_drive() and self._senses.is_current(now_ns)
        return not self._senses_wheels and reports and not any(self.speeds) and not self.is_braking(now_ns)

    def why(self, now_ns: int) -> str | None:
        """Why the robot stands still or does not do as it is asked, in one or two sentences."""
        messages = self._faults.messages
        if self._driver.state != "online" and not self._driver.resting:
            return next(reversed(messages.values()), "Connecting to the base.")
        if self.holds.reason and (self.holds.protective or now_ns >= self.manual_until_ns):
            return self.holds.why()
        if not self.sensors_current:
            return (
                messages.get("stale_sensors")
                or messages.get("imu_silent")
                or "Waiting for the accelerometer."
            )
        veto = self.reflexes.veto
        return veto and (_VETOES.get(veto) or messages.get(veto))

    def _follow_travel(self, now_ns: int, elapsed_s: float) -> None:
        driver = self._driver
        in_force = left_mm_s, right_mm_s = driver.left_mm_s, driver.right_mm_s
        if driver.state != "online" and now_ns - self.turned_ns < _AT_REST_NS:
            in_force = driver.running_mm_s() or in_force  # A base that has not heard its stop drives on.
        self._trail.reckoning.follow(in_force, elapsed_s)
        self._trail.record(now_ns, elapsed_s, left_mm_s, right_mm_s, self._senses.bumper)

    def _resume(self, now_ns: int) -> None:
        if self.holds.reason:
            self.reflexes.reset(now_ns)
            self._trail.credit_mm = 0.0
            self._odometry.excuse_silence()
        self.holds.resume(now_ns, connected=now_ns - self._senses.heard_ns < SECOND)
        self._driver.wake_again()

    def _react(self, now_ns: int) -> None:
        """To a new frame."""
        driver, holds = self._driver, self.holds
        if holds.observe(now_ns):
            if self.holds.reason and now_ns >= self.manual_until_ns:
                self._resume(now_ns)
            else:
                self.obey(now_ns, Control("pause", ("button",)))
            if self.holds.reason and driver.is_released():  # The button has also set it driving by itself.
                driver.reconnect(now_ns)
        if holds.protective:
            self._trail.forget()
            self.manual_until_ns = LONG_AGO
        if self.holds.reason and now_ns >= self.manual_until_ns:
            self.reflexes.reset(now_ns)
        elif driver.state == "online" or driver.state == "entering":
            self.reflexes.observe(now_ns, driver.obeys())

        travel_mm = self._odometry.wheel_travel_mm
        commanded = driver.left_mm_s or driver.right_mm_s or now_ns - self.speeds_since_ns < _SETTLED_NS
        if commanded or driver.state != "online":
            self.travel_at_rest_mm = travel_mm
        elif travel_mm - self.travel_at_rest_mm > _UNCOMMANDED_MM:
            self.speeds_since_ns = now_ns
            self._trail.forget()
            driver.reconnect(
                now_ns, "uncommanded_motion", "The wheels turn though nobody asked. Stopping them."
            )
