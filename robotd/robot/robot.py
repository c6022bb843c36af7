"""The robot as the agent meets it: bytes in and readings out, then wishes in and safe bytes out."""

import math
from array import array
from collections.abc import Collection, Sequence
from typing import Any

from robotd.events import Event
from robotd.robot.devices import BASE, IMU, SECOND, Control, Received
from robotd.robot.driver import ACCEL_SIGNALS, STALE_IF_BUNCHED_NS, WHEEL_SIGNALS, Driver, Hardware
from robotd.robot.imu import Acceleration, ImuRate
from robotd.robot.lines.board import Board
from robotd.robot.odometry import Odometry
from robotd.robot.safety.holds import DEAD_ENCODERS, NOT_STARTED
from robotd.robot.safety.supervisor import Supervisor
from robotd.robot.state import Faults, Snapshotted, is_noisy

_WINDOW_NS = 3 * SECOND


class _LineQuality(Snapshotted):
    """Slow judgements of the serial lines, for messages only: no stop depends on them."""

    def __init__(self, driver: Driver, imu_rate: ImuRate, faults: Faults) -> None:
        self._driver, self._imu_rate, self._faults = driver, imu_rate, faults
        self.due_ns: int | None = None
        self.counts = [0, 0]
        self.bad_frame_share = 0.0

    def review(self, now_ns: int) -> None:
        faults = self._faults
        counts = [self._driver.senses.frames, self._driver.bad_frames()]
        good, bad = (now - before for now, before in zip(counts, self.counts, strict=False))
        self.counts = counts
        self.bad_frame_share = bad / max(good + bad, 1)
        if is_noisy(good, bad):
            message = (
                f"{self.bad_frame_share:.0%} of the base's frames are damaged. {self._driver.noise_advice()}"
            )
            faults.begin(now_ns, "bad_frames", message)
        elif good:
            faults.end(now_ns, "bad_frames")
        self._imu_rate.review(now_ns, None if self.due_ns is None else now_ns - self.due_ns + _WINDOW_NS)
        self.due_ns = now_ns + _WINDOW_NS


class Robot:
    """The drivers of the hardware's devices, behind the safety layer. Each tick: `sense`, then `command`."""

    def __init__(self, hardware: Hardware, wanted: Collection[str], period_ns: int, *, started: bool) -> None:
        self.hardware = hardware
        self.events: list[Event] = []
        self.fresh = False
        self.autonomous = False
        self._late_tick_ns = STALE_IF_BUNCHED_NS + period_ns
        self._has_encoders, self._senses_wheels = hardware.has_encoders, hardware.senses_wheels

        faults = self._faults = Faults(self.events)
        odometry = self._odometry = Odometry(hardware.profile, self._has_encoders)
        driver = self.driver = hardware.driver(wanted, odometry, faults, period_ns)
        self.line_requests = driver.line_requests
        boards = {name: Board(name, config, faults) for name, config in hardware.boards.items()}
        self._boards = list(boards.values())
        self._accelerometer_board = boards.get(hardware.accelerometer_board or "")
        self.for_boards: dict[str, bytes] = {}  # what to send each on this tick
        self._acceleration = Acceleration(hardware, driver, odometry, faults, self._accelerometer_board)
        self._quality = _LineQuality(driver, self._acceleration.rate, faults)
        self._safety = Supervisor(hardware, driver, odometry, faults, period_ns, started)
        self._senses, self._holds, self._reflexes = driver.senses, self._safety.holds, self._safety.reflexes

        self._has_acceleration = (
            bool(hardware.robot.imu or self._accelerometer_board) or driver.accel_samples() is not None
        )
        wheels = WHEEL_SIGNALS if self._has_encoders else ()
        accel = ACCEL_SIGNALS if self._has_acceleration else ()
        names = [*driver.signal_names, "reflex", "odometer", *wheels]
        self._board_readings = []
        for board in self._boards:
            self._board_readings.append((board, len(names)))
            names += board.signal_names
        self.signal_names = (*names, *accel)
        self.readings = array("d", [math.nan]) * len(self.signal_names)
        self._reflex_reading = len(driver.signal_names)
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
    def button_pressed_ns(self) -> int:
        return self._holds.button_ns

    @property
    def silent_since_rest(self) -> bool:
        """Whether it fell silent as a sleeping base does: at rest and released, with its port still there."""
        return self._safety.rested and not self._senses.is_current(self._safety.now_ns)

    @property
    def bad_frames(self) -> int:
        garbled = sum(board.reader.garbled_lines for board in self._boards) if self._boards else 0
        return self.driver.bad_frames() + self._acceleration.bad_frames() + garbled

    def sense(self, time_ns: int, received: Received, controls: Sequence[Control]) -> None:
        safety, acceleration = self._safety, self._acceleration
        elapsed_ns, safety.now_ns = time_ns - safety.now_ns, time_ns
        for control in controls:
            safety.obey(time_ns, control)
            acceleration.obey(control)
            for board in self._boards:
                if board.obey(time_ns, control) and board is self._accelerometer_board:
                    acceleration.accelerometer.recalibrate()
        if safety.first_ns is None:
            safety.first_ns, elapsed_ns = time_ns, 0
            safety.start(time_ns)

        heard = safety.sense(time_ns, elapsed_ns, received.get(BASE, b""), self.readings)
        for board, first in self._board_readings:
            data = received.get(board.name, b"")
            self.for_boards[board.name] = board.sense(time_ns, data, self.readings, first)
        acceleration.sense(time_ns, time_ns - safety.first_ns, received.get(IMU, b""), safety.is_steady)
        if time_ns >= (self._quality.due_ns or 0):
            self._quality.review(time_ns)
            for board in self._boards:
                board.review(time_ns)

        base_current = safety.check_link(time_ns, heard)
        online = self.driver.state == "online"
        current = online and base_current and acceleration.is_ready(elapsed_ns, self._needs_acceleration)
        # The tick on which the robot is lifted is still fresh, so that the step into it is learned.
        self.fresh = current and elapsed_ns <= self._late_tick_ns and not safety.was_lifted
        if safety.was_lifted and not self._senses.lifted:
            acceleration.accelerometer.recalibrate()
        self.autonomous = safety.allow(time_ns, current)
        self._publish(base_current)

    def command(self, left_mm_s: float, right_mm_s: float) -> bytes:
        """The bytes for the base."""
        return self._safety.command(self._safety.now_ns, left_mm_s, right_mm_s, self.autonomous)

    def status(self) -> dict[str, Any]:
        driver, senses, odometry, safety = self.driver, self._senses, self._odometry, self._safety
        now_ns, percent = self._safety.now_ns, self._holds.battery_percent()
        return {
            "link": driver.state,
            "mode": driver.mode_name() if driver.state == "online" else None,
            "safety": self.hold or self._reflexes.veto or "clear",
            "hold": self.hold,
            "why": safety.why(now_ns),
            "manual": now_ns < safety.manual_until_ns,
            "faults": dict(self._faults.messages),
            "wheels_mm_s": [driver.left_mm_s, driver.right_mm_s],
            "moving": safety.moving(now_ns),
            "stands_unseen": safety.stands_unseen(now_ns),
            "braking": safety.is_braking(now_ns),
            "silent_since_rest": self.silent_since_rest,
            "battery_percent": None if percent is None else round(percent, 1),
            "battery_mv": senses.battery_mv(),
            "charger": senses.charger,
            "pose": {
                "x_mm": round(odometry.x_mm, 1),
                "y_mm": round(odometry.y_mm, 1),
                "heading_deg": round((math.degrees(odometry.heading_rad) + 180) % 360 - 180, 1),
                "coarse": not self._has_encoders,
            },
            "frames": senses.frames,
            "bad_frame_share": round(self._quality.bad_frame_share, 3),
            "foreign_bytes": driver.foreign_bytes(),
            "imu_hz": round(self._acceleration.rate.imu_hz) if self.hardware.robot.imu else None,
            "devices": {board.name: board.status(now_ns) for board in self._boards},
        }

    def snapshot(self) -> dict[str, Any]:
        sections: dict[str, Any] = {}
        for name, part in self._parts():
            sections.setdefault(name, {}).update(part.snapshot())
        return sections | {
            "readings": {
                name: value
                for name, value in zip(self.signal_names, self.readings, strict=True)
                if not math.isnan(value)
            },
            "fresh": self.fresh,
            "autonomous": self.autonomous,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, part in self._parts():
            part.restore(snapshot.get(name, {}))
        for index, name in enumerate(self.signal_names):
            self.readings[index] = snapshot["readings"].get(name, math.nan)
        self.fresh, self.autonomous = snapshot["fresh"], snapshot["autonomous"]

    def _parts(self) -> list[tuple[str, Snapshotted]]:
        """By their sections in a recording, which some share."""
        odometry = self._odometry
        return [
            ("ticks", self._safety),
            ("faults", self._faults),
            ("odometry", odometry),
            ("base", self._senses),
            ("health", self._quality),
            ("link", self.driver),
            *zip(("left_wheel", "right_wheel"), odometry.wheels, strict=True),
            *zip(("left_silence", "right_silence"), odometry.silences, strict=True),
            *(self.driver.parts() | self._safety.parts() | self._acceleration.parts()).items(),
            *(part for board in self._boards for part in board.parts().items()),
        ]

    def _publish(self, base_current: bool) -> None:
        readings, odometry, at = self.readings, self._odometry, self._reflex_reading
        readings[at] = self._safety.overridden or self._reflexes.manoeuvre is not None
        readings[at + 1] = odometry.odometer_mm if self._senses_wheels else math.nan
        if self._has_encoders:
            if base_current and odometry.has_speeds and self._holds.reason not in DEAD_ENCODERS:
                readings[at + 2], readings[at + 3] = odometry.left_mm_s, odometry.right_mm_s
            else:
                readings[at + 2] = readings[at + 3] = math.nan
        if self._has_acceleration:
            readings[-4], readings[-3], readings[-2], readings[-1] = self._acceleration.value()
