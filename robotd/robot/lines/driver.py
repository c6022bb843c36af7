"""The driver of a base that speaks in lines.

    absent -> stopping -> online
                 ^----------+

stopping: zero speed is sent until the lines that safety reads have come several times. The speed is always
repeated, since a command can be lost or garbled unnoticed.
"""

import math
from array import array
from collections.abc import Callable, Sequence

from robotd.config.lines import RAW_ACCEL
from robotd.protocol.lines import FLAGS, WHEEL_SPEEDS, LineTable
from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.driver import Driver, Senses, Speeds
from robotd.robot.lines.formats import Numbers
from robotd.robot.lines.reader import URGENT, LineReader, Report
from robotd.robot.lines.wheels import WheelMeter
from robotd.robot.odometry import Odometry
from robotd.robot.state import Faults, Snapshotted

SUMMARIES = ("bump", "wheel_drop", "cliff")
_LOST_NS = 300 * MS
_BOOT_NS = 3 * SECOND
_FRAMES_TO_CONNECT = 4
_MIN_DRIVE_GAP_NS = 15 * MS
_REFRESH_NS = 45 * MS
# A base that may be silent for longer than this is not at rest within 250 ms.
_PROMPT_NS = 85 * MS
_BACKWARD_MM = 100
_FAULTS = ("base_silent", "no_frames", "uncommanded_motion", "guard_stopped")


def summaries_of(profile: LineTable) -> list[str]:
    return [name for name in SUMMARIES if name not in profile.gone]


def plain_signals(profile: LineTable) -> list[str]:
    """Those that are read just as a line gives them."""
    return [name for name in profile.names if name not in (*SUMMARIES, *RAW_ACCEL, *WHEEL_SPEEDS)]


def slowness(reader: LineReader, kinds: Sequence[int]) -> str | None:
    """A warning, if these lines come too seldom for the promised stop."""
    gap_ns = max(map(reader.usual_gap_ns, kinds))
    if (lasts_ns := URGENT.lasts_ns(gap_ns)) <= _PROMPT_NS:
        return None
    return (
        f"The base reports only every {gap_ns / MS:.0f} ms, so its silence is noticed after "
        f"{lasts_ns / MS:.0f} ms. For a stop within 250 ms, have it report every 30 ms or less."
    )


class LineSenses(Senses):
    def __init__(self) -> None:
        super().__init__()
        self.current_until_ns = LONG_AGO
        self.voltage_mv: int | None = None
        self.cliff_on_the_right = False

    def is_current(self, now_ns: int) -> bool:
        return now_ns < self.current_until_ns

    def cliff_is_on_the_right(self) -> bool:
        return self.cliff_on_the_right

    def battery_mv(self) -> int | None:
        return self.voltage_mv


class LineDriver(Driver):
    def __init__(self, profile: LineTable, odometry: Odometry, faults: Faults, *, swapped: bool) -> None:
        self._profile, self._odometry, self._base = profile, odometry, LineSenses()
        self._summaries, plain = summaries_of(profile), plain_signals(profile)
        super().__init__(self._base, [*self._summaries, *plain], faults)
        names = profile.names
        self._plain_places = [names.index(name) for name in plain]
        self._flag_places = {flag: [names.index(name) for name in profile.gives(flag)] for flag in FLAGS}
        if profile.start_button:
            self._flag_places["button"] = [names.index(profile.start_button)]
        self._right_cliff_places = [names.index(name) for name in profile.gives("cliff") if "right" in name]
        self._voltage_places = [names.index(name) for name in profile.gives("battery")]
        self._needed_places = sorted({*map(names.index, profile.urgent_names), *self._voltage_places})
        self._urgent = profile.urgent_kinds
        self._needed = sorted({*self._urgent, *profile.kinds_with(["voltage"])})
        self._wheel_kinds = profile.kinds_with(profile.gives("encoders")[:1])
        self._reader = LineReader(profile, urgent=self._urgent)
        self._meter = WheelMeter(profile, swapped=swapped)
        self._reports: list[Report] = []
        self._stand_ins: Callable[[Numbers], list[str]] = lambda _values: []
        if profile.stand_in:
            from robotd.robot.lines.stand_ins import StandIns  # It loads numba.

            self._stand_ins = StandIns(profile).holding
        # Commands may take half of the wire's time.
        self._gap_ns = max(
            _MIN_DRIVE_GAP_NS, len(profile.drive_command(-500, -500)) * 20 * SECOND // profile.baud
        )
        self.now_ns = self.sent_ns = self.reported_ns = self.stopping_since_ns = LONG_AGO
        self.stop_due = self.was_current = self.told_slow = False
        self.frames_in_a_row = self.garbled_when_fine = 0
        self.backward_mm = [0.0, 0.0]

    def open(self, now_ns: int) -> None:
        self._faults.end(now_ns, "port_absent")
        self._reader.restart()
        self._begin_stopping(now_ns)

    def close(self, now_ns: int) -> None:
        super().close(now_ns)
        self._reader.restart()
        self._interrupt()

    def reconnect(self, now_ns: int, fault: str | None = None, message: str = "") -> None:
        if self.state != "absent":
            if fault:
                self._faults.begin(now_ns, fault, message)
            self._begin_stopping(now_ns)

    def decode(self, now_ns: int, data: bytes, readings: "array[float]") -> bool:
        reader, base = self._reader, self._base
        elapsed_ns, self.now_ns = now_ns - self.now_ns, now_ns
        reports = self._reports = reader.feed(now_ns, data)
        if not self._wheel_kinds and elapsed_ns < SECOND:
            self._odometry.from_commands(self.left_mm_s, self.right_mm_s, elapsed_ns / SECOND)
        if not reader.changed:
            return False
        known = all(reader.values[place] is not None for place in self._needed_places)
        base.current_until_ns = (
            min(reader.fresh_until_ns[kind] for kind in self._needed) if known else LONG_AGO
        )
        current = base.is_current(now_ns)
        frames = [report for report in reports if report.kind in self._urgent] if current else []
        if current and (frames or not self.was_current):
            self._read_flags([report.values for report in frames] or [reader.values])
        if frames:
            base.count_frames(now_ns, len(frames))
        if current and any(report.kind in self._wheel_kinds for report in reports):
            self._follow_wheels(now_ns)
        for place in self._voltage_places:
            base.voltage_mv = None if (voltage := reader.values[place]) is None else round(voltage)
        self.was_current = current
        self._publish(readings)
        return bool(frames)

    def keep_link(self, now_ns: int, heard: bool, data: bytes) -> None:
        if self.state == "online":
            if heard and not self.told_slow:
                self._tell_if_slow()
            elif not self._base.is_current(now_ns) and now_ns - self._base.heard_ns >= _LOST_NS:
                self._begin_stopping(now_ns)
        elif self.state == "stopping":
            if self._reports and now_ns - self.reported_ns >= _BOOT_NS:
                self.stopping_since_ns = now_ns  # It has only now started, or come back.
            self.frames_in_a_row = self.frames_in_a_row + heard if self._base.is_current(now_ns) else 0
            if self.frames_in_a_row >= _FRAMES_TO_CONNECT:
                self._go_online(now_ns)
            elif now_ns - self.stopping_since_ns >= _BOOT_NS:
                self._explain_wait(now_ns)
        if self._reports:
            self.reported_ns = now_ns

    def command(self, now_ns: int, left_mm_s: int, right_mm_s: int, release: bool) -> bytes:
        if self.state == "absent":
            return b""
        data, since_ns = b"", now_ns - self.sent_ns
        if self.stop_due:
            data, self.stop_due, self.sent_ns = self._profile.stop_command, False, now_ns
        else:
            if (left_mm_s, right_mm_s) == (self.left_mm_s, self.right_mm_s):
                due = since_ns >= max(_REFRESH_NS, self._gap_ns)
            else:
                due = since_ns >= self._gap_ns or not (left_mm_s or right_mm_s)
            if due:
                self.left_mm_s, self.right_mm_s, self.sent_ns = left_mm_s, right_mm_s, now_ns
                data = self._profile.drive_command(left_mm_s, right_mm_s)
        return data + self._reader.to_send(now_ns)

    def sendable(self, left_mm_s: int, right_mm_s: int) -> Speeds:
        return self._profile.sendable(left_mm_s), self._profile.sendable(right_mm_s)

    def accel_samples(self) -> Sequence[Sequence[float]] | None:
        return self._reader.accel_samples(self._reports) if self._profile.has_accelerometer else None

    def has_acceleration(self, now_ns: int) -> bool:
        return self._reader.has_acceleration()

    def bad_frames(self) -> int:
        return self._reader.garbled_lines

    def noise_advice(self) -> str:
        return f"It sends {self._reader.complaint()}"

    def parts(self) -> dict[str, Snapshotted]:
        return self._reader.parts("base") | {"wheel_meter": self._meter}

    def _begin_stopping(self, now_ns: int) -> None:
        self.state, self.stop_due, self.stopping_since_ns = "stopping", True, now_ns
        self.left_mm_s = self.right_mm_s = self.frames_in_a_row = 0
        self.garbled_when_fine = self._reader.garbled_lines
        self._interrupt()

    def _interrupt(self) -> None:
        self._meter.interrupt()
        self._odometry.interrupt()
        self._odometry.lost_track, self._odometry.straight_mm = True, None

    def _go_online(self, now_ns: int) -> None:
        self.state = "online"
        self._faults.end(now_ns, *_FAULTS)
        self._faults.tell("connected", "info", "Connected to the base.")

    def _tell_if_slow(self) -> None:
        """A base may also slow down later, and its silence is then borne for longer."""
        if message := slowness(self._reader, self._urgent):
            self.told_slow = True
            self._faults.tell("base_slow", "warning", message)

    def _explain_wait(self, now_ns: int) -> None:
        reader, names = self._reader, self._profile.names
        silent = [kind for kind in self._needed if now_ns - reader.heard_ns[kind] >= _BOOT_NS]
        if silent and reader.garbled_lines > self.garbled_when_fine + 1:
            fault, cause = "no_frames", f"sends {reader.complaint()}"
        elif len(silent) == len(self._needed):
            fault, cause = (
                "base_silent",
                "does not answer. Check its power, its cable and the profile's baud.",
            )
        elif not silent and (gap_ns := max(map(reader.usual_gap_ns, self._urgent))) >= URGENT.most_ns:
            limit = f"Safety needs a line at least every {URGENT.most_ns // MS} ms."
            fault, cause = "no_frames", f"reports only every {gap_ns // MS} ms. {limit}"
        else:
            unknown = [names[place] for place in self._needed_places if reader.values[place] is None]
            what = ", ".join(unknown) or "its lines"
            fault, cause = "no_frames", f"does not give {what} steadily. Check its sketch, and every_ms."
        self._faults.begin(now_ns, fault, f"The base {cause}")

    def _read_flags(self, frames: list[Numbers]) -> None:
        """A brief bump counts, even if a later line of the same tick denies it."""
        base = self._base
        raised = {
            flag for flag, places in self._flag_places.items() for v in frames for place in places if v[place]
        }
        standing_in = {name for values in frames for name in self._stand_ins(values)}
        base.bumper = "bump" in raised
        base.bump = base.bumper or "virtual_wall" in raised or "bump" in standing_in
        base.cliff = "cliff" in raised or "cliff" in standing_in
        base.lifted, base.overcurrent = "wheel_drop" in raised, "overcurrent" in raised
        base.charger, base.button = "charger" in raised, "button" in raised
        base.cliff_on_the_right = any(frames[-1][place] for place in self._right_cliff_places)

    def _follow_wheels(self, now_ns: int) -> None:
        meter, commanded = self._meter, (self.left_mm_s, self.right_mm_s)
        if not meter.measure(now_ns, self._reader.values):
            self._odometry.lost_track, self._odometry.straight_mm = True, None
        self._odometry.from_travel(meter, commanded)
        for side, name in enumerate(("left", "right")):
            if along_mm := meter.travel_mm[side] * ((commanded[side] > 0) - (commanded[side] < 0)):
                backward_mm = self.backward_mm[side] = min(
                    max(self.backward_mm[side] - along_mm, 0), _BACKWARD_MM
                )
                if backward_mm == _BACKWARD_MM:
                    message = (
                        f"The {name} wheel counts against its command. If it turns the right way, "
                        "give its signal a scale of -1. Otherwise swap its motor's wires."
                    )
                    self._faults.begin(now_ns, f"{name}_counts_backward", message)
                elif not backward_mm:
                    self._faults.end(now_ns, f"{name}_counts_backward")

    def _publish(self, readings: "array[float]") -> None:
        base, values = self._base, self._reader.values
        flags = {"bump": base.bump, "wheel_drop": base.lifted, "cliff": base.cliff}
        for reading, name in enumerate(self._summaries):
            readings[reading] = flags[name] if self.was_current else math.nan
        for reading, place in enumerate(self._plain_places, len(self._summaries)):
            readings[reading] = math.nan if (value := values[place]) is None else value
