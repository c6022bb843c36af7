"""The robot as the agent meets it: bytes in and readings out, then wishes in and safe bytes out."""

import math
from array import array
from collections.abc import Collection, Sequence
from typing import Any

from robotd.events import Event
from robotd.robot.devices import LONG_AGO, MS, SECOND, Control, LineRequest
from robotd.robot.hardware import ACCEL_PACKETS, ACCEL_SIGNALS, WHEEL_SIGNALS, Hardware
from robotd.robot.imu import IMU_PARSERS, Accelerometer
from robotd.robot.odometry import Odometry
from robotd.robot.open_interface.driver import Health
from robotd.robot.open_interface.link import PASSIVE, SAFE, Link
from robotd.robot.open_interface.stream import STALE_IF_BUNCHED_NS, Base, Frame, StreamParser
from robotd.robot.safety.holds import DEAD_ENCODERS, NOT_STARTED, Holds
from robotd.robot.safety.reflexes import STILL, Reflexes
from robotd.robot.safety.trail import Trail
from robotd.robot.state import Faults, Snapshotted

_MANUAL_DRIVE_NS = 300 * MS
_IMU_STALE_NS = 150 * MS
_IMU_START_NS = 2 * SECOND
_LONGEST_CALIBRATION_NS = 3 * SECOND  # for an accelerometer that the config does not read
_SETTLED_NS = 400 * MS  # for the wheels to reach a new speed, and the frames to say so
_UNCOMMANDED_MM = 10
_AT_REST_NS = 120 * MS  # The slowest wheel gives several counts in this time.
_UNKNOWN_ACCELERATION = (math.nan,) * len(ACCEL_SIGNALS)
_MODES = ("off", "passive", "safe", "full")
_VETOES = {
    "bump": "The bumper is pressed, or a virtual wall is ahead, so the robot may not drive forward.",
    "cliff": "A cliff sensor sees no floor, so the robot may not drive forward.",
    "reverse": "The robot may only reverse over floor that it has just driven across.",
}


class _Ticks(Snapshotted):
    """The state that belongs to no other part."""

    def __init__(self) -> None:
        self.first_ns: int | None = None
        self.now_ns = LONG_AGO
        self.imu_heard_ns = LONG_AGO
        self.calibration_ns = 0  # spent waiting for the present one
        self.sensors_current = False
        self.was_lifted = False
        self.overridden = False
        self.manual = [0, 0]
        self.manual_until_ns = LONG_AGO
        self.speeds = [0, 0]
        self.speeds_since_ns = LONG_AGO
        self.travel_at_rest_mm = 0.0
        self.turned_ns = self.unwatched_ns = LONG_AGO
        self.rested = False  # The last frame showed it at rest in Passive, and left to sleep.


class Robot:
    def __init__(
        self,
        hardware: Hardware,
        wanted: Collection[str],
        period_ns: int,
        *,
        started: bool,
        link: type[Link] = Link,
    ) -> None:
        self.hardware = hardware
        self.events: list[Event] = []
        self.line_requests: list[LineRequest] = []
        self.fresh = False
        self.autonomous = False
        self._late_tick_ns = STALE_IF_BUNCHED_NS + period_ns

        packet_ids = hardware.plan_stream(wanted)
        imu = hardware.robot.imu
        self._parser = StreamParser(hardware.profile, packet_ids)
        self._imu_parser = IMU_PARSERS[imu.model]() if imu else None
        self._accel_in_stream = hardware.accelerometer_in_stream and set(ACCEL_PACKETS) <= {
            *self._parser.names
        }
        self._heading_from_imu = imu is not None and not hardware.has_encoders
        self._ticks = _Ticks()
        faults = self._faults = Faults(self.events)
        odometry = self._odometry = Odometry(hardware)
        base = self._base = Base(hardware, self._parser.names, odometry)
        self._accelerometer = Accelerometer(imu.axes if imu else "xyz")
        self._health = Health(self._parser, base, faults)
        self._link = link(hardware, packet_ids, base, odometry, faults, self.line_requests, period_ns)
        self._holds = Holds(hardware.safety, base, faults, started)
        self._trail = Trail(hardware, odometry, period_ns)
        self._reflexes = Reflexes(hardware, base, odometry, self._trail, self._holds, faults)

        self._has_encoders = hardware.has_encoders
        wheels = WHEEL_SIGNALS if self._has_encoders else ()
        accel = ACCEL_SIGNALS if imu or self._accel_in_stream else ()
        self.signal_names = (*base.signal_names, "reflex", "odometer", *wheels, *accel)
        self.readings = array("d", [math.nan]) * len(self.signal_names)
        self._reflex_reading = len(base.signal_names)
        self.want(wanted)

    def want(self, wanted: Collection[str]) -> None:
        """Says which of `signal_names` the agent uses: a silent IMU stops only a robot that depends on it."""
        self._needs_acceleration = any(name in wanted and name in self.signal_names for name in ACCEL_SIGNALS)

    @property
    def hold(self) -> str | None:
        return self._holds.reason

    @property
    def latched(self) -> str | None:
        return None if self.hold == NOT_STARTED else self.hold

    @property
    def link(self) -> Link:
        return self._link

    @property
    def resting(self) -> bool:
        """Whether the base is left to sleep."""
        return self._link.resting

    @property
    def silent_since_rest(self) -> bool:
        """Whether it fell silent as a sleeping base does: at rest in Passive, with its port still there."""
        return self._ticks.rested and not self._base.is_current(self._ticks.now_ns)

    @property
    def bad_frames(self) -> int:
        return self._parser.bad_frames + (self._imu_parser.bad_frames if self._imu_parser else 0)

    def sense(self, time_ns: int, base: bytes, imu: bytes, controls: Sequence[Control]) -> None:
        ticks, link, holds = self._ticks, self._link, self._holds
        elapsed_ns, ticks.now_ns = time_ns - ticks.now_ns, time_ns
        for control in controls:
            self._obey(time_ns, control)
        if ticks.first_ns is None:
            self._first_tick(time_ns)
            elapsed_ns = 0

        frames = self._parser.feed(base) if base else []
        travel_mm = self._odometry.wheel_travel_mm
        if not self._base.is_current(time_ns):
            ticks.unwatched_ns = time_ns
        self._base.observe(time_ns, frames, self.readings)
        if self._odometry.wheel_travel_mm > travel_mm:
            if time_ns - ticks.turned_ns > SECOND:  # Stray counts do not add up to motion.
                ticks.travel_at_rest_mm = travel_mm
            ticks.turned_ns = time_ns
        self._follow_travel(time_ns, elapsed_ns / SECOND)
        link.sense(time_ns, bool(frames), base)
        if frames:
            self._react(time_ns)
            ticks.rested = link.resting and self._base.mode == PASSIVE and self._moving() is False
        sampling = self._feel(time_ns, frames, imu)
        if time_ns >= (self._health.due_ns or 0):
            self._health.review(time_ns)

        online = link.state == "online"
        base_current = self._base.is_current(time_ns)
        if not online:
            self._trail.out_of_touch(time_ns - self._base.heard_ns)
        elif not base_current and not link.resting:
            self._faults.begin(
                time_ns, "stale_sensors", "The base's frames have stopped. The wheels wait for them."
            )
        if frames and self._faults.began_ns:
            self._faults.end(time_ns, "stale_sensors", "asleep")
        lifted = self._base.lifted
        ticks.sensors_current = online and base_current and self._acceleration_ready(sampling, elapsed_ns)
        # The tick on which the robot is lifted is still fresh, so that the step into it is learned.
        self.fresh = ticks.sensors_current and elapsed_ns <= self._late_tick_ns and not ticks.was_lifted
        if lifted != ticks.was_lifted:
            ticks.speeds_since_ns = time_ns
            if not lifted:
                self._accelerometer.recalibrate()
        ticks.was_lifted = lifted
        self.autonomous = online and holds.reason is None and time_ns >= ticks.manual_until_ns
        self._publish(base_current, sampling)

    def command(self, left_mm_s: float, right_mm_s: float) -> bytes:
        ticks, link, holds, reflexes = self._ticks, self._link, self._holds, self._reflexes
        now_ns = ticks.now_ns
        manual = now_ns < ticks.manual_until_ns and not holds.protective
        if manual:
            left_mm_s, right_mm_s = ticks.manual
        if (manual or self.autonomous) and ticks.sensors_current and link.can_drive():
            left, right = reflexes.steer(now_ns, _whole(left_mm_s), _whole(right_mm_s))
            ticks.overridden = reflexes.veto is not None
        else:
            left, right = STILL
            reflexes.veto = None
            ticks.overridden = self.autonomous
        link.resting = holds.lets_sleep(now_ns)
        # A base may refuse Safe mode for as long as it sees a cliff.
        passive = link.resting or (holds.reason == "ledge" and self._base.cliff)
        data = link.command(now_ns, left, right, PASSIVE if passive else SAFE)
        if link.left_mm_s != ticks.speeds[0] or link.right_mm_s != ticks.speeds[1]:
            ticks.speeds = [link.left_mm_s, link.right_mm_s]
            ticks.speeds_since_ns = now_ns
        return data

    def status(self) -> dict[str, Any]:
        base, link, odometry, health = self._base, self._link, self._odometry, self._health
        percent = self._holds.battery_percent()
        known = link.state == "online" and 0 <= base.mode < len(_MODES)
        return {
            "link": link.state,
            "mode": _MODES[base.mode] if known else None,
            "safety": self.hold or self._reflexes.veto or "clear",
            "hold": self.hold,
            "why": self._why(),
            "manual": self._ticks.now_ns < self._ticks.manual_until_ns,
            "faults": dict(self._faults.messages),
            "wheels_mm_s": [link.left_mm_s, link.right_mm_s],
            "moving": self._moving(),
            "silent_since_rest": self.silent_since_rest,
            "battery_percent": None if percent is None else round(percent, 1),
            "battery_mv": base.packet("voltage"),
            "charger": base.charger,
            "pose": {
                "x_mm": round(odometry.x_mm, 1),
                "y_mm": round(odometry.y_mm, 1),
                "heading_deg": round((math.degrees(odometry.heading_rad) + 180) % 360 - 180, 1),
                "coarse": not self._has_encoders,
            },
            "frames": base.frames,
            "bad_frame_share": round(health.bad_frame_share, 3),
            "foreign_bytes": self._parser.foreign_bytes,
            "imu_hz": round(health.imu_hz) if self._imu_parser else None,
        }

    def snapshot(self) -> dict[str, Any]:
        return {name: part.snapshot() for name, part in self._parts().items()} | {
            "readings": {
                name: value
                for name, value in zip(self.signal_names, self.readings, strict=True)
                if not math.isnan(value)
            },
            "fresh": self.fresh,
            "autonomous": self.autonomous,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.restore(snapshot.get(name, {}))
        for index, name in enumerate(self.signal_names):
            self.readings[index] = snapshot["readings"].get(name, math.nan)
        self.fresh, self.autonomous = snapshot["fresh"], snapshot["autonomous"]

    def _parts(self) -> dict[str, Any]:
        names = ("ticks", "faults", "odometry", "base", "accelerometer", "health", "link", "holds", "trail")
        parts = {name: getattr(self, f"_{name}") for name in (*names, "reflexes", "parser", "imu_parser")}
        parts["left_wheel"], parts["right_wheel"] = self._odometry.wheels
        parts["left_silence"], parts["right_silence"] = self._odometry.silences
        parts["reckoning"] = self._trail.reckoning
        return {name: part for name, part in parts.items() if part is not None}

    def _moving(self) -> bool | None:
        """What the wheels' sensors show, or None if they cannot tell."""
        ticks, base = self._ticks, self._base
        if not (base.frames and base.is_current(ticks.now_ns)):
            return None
        if base.heard_ns - ticks.turned_ns < _AT_REST_NS:
            return True
        driven = base.mode >= SAFE and (base.echo_left or base.echo_right)
        doubted = self._odometry.silent or self.hold in DEAD_ENCODERS
        return None if driven or doubted or base.heard_ns - ticks.unwatched_ns < _AT_REST_NS else False

    def _follow_travel(self, now_ns: int, elapsed_s: float) -> None:
        link, base = self._link, self._base
        in_force = sent = link.left_mm_s, link.right_mm_s
        if link.state != "online" and base.mode >= SAFE and now_ns - self._ticks.turned_ns < _AT_REST_NS:
            in_force = base.echo_left, base.echo_right  # A base that has not heard its stop drives on.
        self._trail.reckoning.follow(in_force, elapsed_s)
        self._trail.record(now_ns, elapsed_s, *sent, base.bumper)

    def _first_tick(self, now_ns: int) -> None:
        self._ticks.first_ns = now_ns
        if self._link.state == "absent":
            self._link.close(now_ns)
        if self.hold == NOT_STARTED:
            self._faults.tell("paused", "info", self._holds.why() or "", reason=NOT_STARTED)

    def _obey(self, now_ns: int, control: Control) -> None:
        ticks, link, holds = self._ticks, self._link, self._holds
        match control.kind:
            case "port_opened":
                link.open(now_ns)
            case "port_lost":
                ticks.rested = False
                link.close(now_ns)
            case "imu_opened":
                self._accelerometer.recalibrate()
            case "imu_lost":
                ticks.imu_heard_ns = LONG_AGO
            case "guard_stopped":
                link.reconnect(now_ns, "guard_stopped", "The guard stopped the wheels. Connecting afresh.")
            case "pause":
                ticks.manual_until_ns = LONG_AGO
                holds.hold(now_ns, str(control.values[0]) if control.values else "user")
            case "resume":
                self._resume(now_ns)
            case "drive" if not holds.protective:
                ticks.manual = [_whole(float(speed)) for speed in control.values[:2]]
                ticks.manual_until_ns = now_ns + _MANUAL_DRIVE_NS
                holds.attended_ns = now_ns

    def _resume(self, now_ns: int) -> None:
        if self.hold:
            self._reflexes.reset(now_ns)
            self._trail.credit_mm = 0.0
            self._odometry.excuse_silence()
        self._holds.resume(now_ns, connected=now_ns - self._base.heard_ns < SECOND)
        self._link.wake_again()

    def _react(self, now_ns: int) -> None:
        """To a new frame."""
        ticks, base, link, holds = self._ticks, self._base, self._link, self._holds
        if holds.observe(now_ns):
            if self.hold and now_ns >= ticks.manual_until_ns:
                self._resume(now_ns)
            else:
                self._obey(now_ns, Control("pause", ("button",)))
            if self.hold and base.mode == PASSIVE:  # there the button has also started a cleaning run
                link.reconnect(now_ns)
        if holds.protective:
            self._trail.forget()
            ticks.manual_until_ns = LONG_AGO
        if self.hold and now_ns >= ticks.manual_until_ns:
            self._reflexes.reset(now_ns)
        elif link.state == "online" or link.state == "entering":
            self._reflexes.observe(now_ns, base.mode == SAFE)

        travel_mm = self._odometry.wheel_travel_mm
        commanded = link.left_mm_s or link.right_mm_s or now_ns - ticks.speeds_since_ns < _SETTLED_NS
        if commanded or link.state != "online":
            ticks.travel_at_rest_mm = travel_mm
        elif travel_mm - ticks.travel_at_rest_mm > _UNCOMMANDED_MM:
            ticks.speeds_since_ns = now_ns
            self._trail.forget()
            link.reconnect(
                now_ns, "uncommanded_motion", "The wheels turn though nobody asked. Stopping them."
            )

    def _feel(self, now_ns: int, frames: list[Frame], imu: bytes) -> bool:
        """Takes in the accelerometer, and returns whether its samples are coming."""
        ticks, link = self._ticks, self._link
        samples: Sequence[Sequence[float]] = ()
        current = self._accel_in_stream and self._base.is_current(now_ns)
        if self._imu_parser:
            current = True
            if imu and (samples := self._imu_parser.feed(imu)):
                ticks.imu_heard_ns = now_ns
                self._health.imu_samples += len(samples)
                if self._faults.began_ns:
                    self._faults.end(now_ns, "imu_silent")
                if self._heading_from_imu:
                    self._odometry.from_yaw(samples[-1][5])
            elif now_ns - ticks.imu_heard_ns >= _IMU_STALE_NS:
                current = False
                self._health.imu_had_gap = True
                self._odometry.from_yaw(None)
                if now_ns - (ticks.first_ns or 0) >= _IMU_START_NS:
                    advice = "Check its cable, robot.imu.model and robot.imu.baud."
                    self._faults.begin(now_ns, "imu_silent", f"The IMU sends nothing. {advice}")
        elif self._accel_in_stream:
            samples = self._base.accel_samples(frames)
        if samples:
            settled = now_ns - ticks.speeds_since_ns >= _SETTLED_NS and not self._base.lifted
            steady = settled and link.left_mm_s == link.right_mm_s and link.state == "online"
            self._accelerometer.feed(samples, still=steady and not link.left_mm_s, steady=steady)
        return current

    def _acceleration_ready(self, sampling: bool, elapsed_ns: int) -> bool:
        """Calibration needs a standstill. A config that reads none of it still records it for later."""
        ticks = self._ticks
        if self._accelerometer.at_rest:
            ticks.calibration_ns = 0
            return sampling or not self._needs_acceleration
        if sampling and not self._base.lifted:
            ticks.calibration_ns += elapsed_ns
        return not (self._needs_acceleration or (sampling and ticks.calibration_ns < _LONGEST_CALIBRATION_NS))

    def _publish(self, base_current: bool, sampling: bool) -> None:
        readings, odometry, at = self.readings, self._odometry, self._reflex_reading
        readings[at] = self._ticks.overridden or self._reflexes.manoeuvre is not None
        readings[at + 1] = odometry.odometer_mm
        if self._has_encoders:
            if base_current and not odometry.wheels[0].after_gap and self.hold not in DEAD_ENCODERS:
                readings[at + 2], readings[at + 3] = odometry.left_mm_s, odometry.right_mm_s
            else:
                readings[at + 2] = readings[at + 3] = math.nan
        if self._imu_parser or self._accel_in_stream:
            known = sampling and self._accelerometer.at_rest
            value = self._accelerometer.value if known else _UNKNOWN_ACCELERATION
            readings[-4], readings[-3], readings[-2], readings[-1] = value

    def _why(self) -> str | None:
        """Why the robot stands still or does not do as it is asked, in one or two sentences."""
        messages = self._faults.messages
        if self._link.state != "online" and not self._link.resting:
            return next(reversed(messages.values()), "Connecting to the base.")
        if self.hold and (self._holds.protective or self._ticks.now_ns >= self._ticks.manual_until_ns):
            return self._holds.why()
        if not self._ticks.sensors_current:
            return (
                messages.get("stale_sensors")
                or messages.get("imu_silent")
                or "Waiting for the accelerometer."
            )
        veto = self._reflexes.veto
        return veto and (_VETOES.get(veto) or messages.get(veto))


def _whole(speed_mm_s: float) -> int:
    return round(speed_mm_s) if -1e6 < speed_mm_s < 1e6 else 0
