"""The driver: the link to the base, as one state machine. Whatever goes wrong, the cure is to connect afresh.

    absent -> stopping -> draining -> probing -> listening -> entering -> online
                 ^                       |           |            |          |
                 +-- waiting or detour --+-----------+------------+----------+

stopping: the emergency stop is sent. draining: Passive and silence are asked for once more.
probing: the mode is asked for. Until a reply or a frame confirms the baud rate, only bytes that are harmless
at every rate are sent. listening: our stream is asked for. entering: the wanted mode is asked for.
waiting: backing off. detour: stopping and probing at another rate. switching: a base that answered there is
told to change to ours.
"""

from array import array
from collections.abc import Sequence

from robotd.robot.devices import LONG_AGO, MS, SECOND, LineRequest
from robotd.robot.driver import Driver, Hardware, Speeds
from robotd.robot.odometry import Odometry
from robotd.robot.open_interface import commands
from robotd.robot.open_interface.foreign_text import ForeignText
from robotd.robot.open_interface.stream import ACCEL_PACKETS, Frame, StreamParser, StreamSenses
from robotd.robot.state import Faults, Snapshotted

PASSIVE, SAFE = 1, 2
_MODE_NAMES = dict(enumerate(("off", "passive", "safe", "full")))
HOW_TO_WAKE = (
    "To wake it, hold it off the floor and press Clean (Power on a Create 1). "
    "On the floor, Clean sends a base that is already awake off to clean."
)

_LOST_NS = 300 * MS
_DRAIN_NS = 120 * MS
_QUIET_NS = 90 * MS
_LISTEN_NS = 200 * MS
_REPLY_NS = 150 * MS
# Three frames' time. A lone byte after it is no part of a stream at another rate.
_SILENCE_BEFORE_REPLY_NS = 45 * MS
_MODE_REPLIES = (b"\x01", b"\x02", b"\x03", b"\x04")
# How long a base may miss commands after a change of mode.
_DEAF_SPELL_NS = 150 * MS
_BAUD_CHANGE_NS = 120 * MS
_BACK_OFF_NS = 400 * MS
_MODE_RETRY_NS = 150 * MS
_MODE_TIMEOUT_NS = 600 * MS
_ECHO_DELAY_NS = 150 * MS
# A base may echo the speed that it runs at. This is a Create 2's step; no other base's is known.
_USUAL_SPEED_STEP_MM_S = 28.5
_MOTIONLESS_MM_S = 10
_MIN_DRIVE_GAP_NS = 15 * MS
_REFRESH_NS = 45 * MS
_SURELY_MOVED_MM = 3  # Encoders also tick at a change of mode.
# Over 500 ms, because three shorter pulses change the baud rate.
_PULSE_NS = 600 * MS
# The least time since the last pulse, for an outage's first, second, third and later ones.
_PULSE_GAPS_NS = (1 * SECOND, 2 * SECOND, 2 * SECOND, 30 * SECOND)
# With one bit flipped, Drive Direct is Baud, and a speed's high byte then selects one of these.
_ACCIDENTAL_BAUDS = (600, 300)
_FAULTS = (
    "port_absent", "base_silent", "base_unreachable", "commands_ignored", "command_mismatch",
    "left_safe_mode", "full_mode", "uncommanded_motion", "guard_stopped", "no_frames", "text_on_port",
)  # fmt: skip


class OpenInterfaceDriver(Driver):
    def __init__(
        self,
        hardware: Hardware,
        packet_ids: Sequence[int],
        odometry: Odometry,
        faults: Faults,
        period_ns: int,
    ) -> None:
        self._parser = StreamParser(hardware.profile, packet_ids)
        self._base = StreamSenses(hardware, self._parser.names, odometry)
        super().__init__(self._base, self._base.signal_names, faults)
        self._odometry = odometry
        self._text = ForeignText()
        self._frames: list[Frame] = []
        self._streams_acceleration = set(ACCEL_PACKETS) <= set(self._parser.names)
        self._hazards = frozenset(op.code for op in hardware.profile.opcodes.values() if op.hazard) - {0}
        self._request = commands.START + commands.stream(packet_ids)
        self._baud = hardware.baud
        others = dict.fromkeys((hardware.profile.baud, commands.FALLBACK_BAUD))
        slow = (*_ACCIDENTAL_BAUDS, commands.FALLBACK_BAUD)
        self._detours = [*((baud,) for baud in others if baud != self._baud), slow]
        self._speed_step_mm_s = max(hardware.profile.speed_step_mm_s, _USUAL_SPEED_STEP_MM_S)
        self._can_wake = hardware.profile.sleeps and hardware.robot.brc != "none"
        self._echo_delay_ns = _ECHO_DELAY_NS + period_ns
        self.until_ns = 0
        self.outbox: list[int] = []
        self.line_baud = self._baud
        self.received_ns = LONG_AGO
        self.failures = 0
        self.extra_wait_ns = 0  # after each change of mode, once the base has missed a command
        self.bauds_to_try: list[int] = []
        self.wanted_mode = PASSIVE
        self.mode_confirmed = False
        self.mode_asked_ns = self.mode_right_ns = self.mode_wrong_ns = self.excused_ns = LONG_AGO
        self.sent_ns = LONG_AGO
        self.superseded: list[list[int]] = []  # left, right, and until when the base may still echo them
        self.stale_echo = [0, 0]  # from before the last change of mode
        self.pulses = 0
        self.pulse_ns = LONG_AGO
        self.pulsing = False

    def open(self, now_ns: int) -> None:
        self._faults.end(now_ns, "port_absent", "text_on_port")
        self._text.forget()
        self.line_baud = self._baud
        self.pulses = 0
        self.pulsing = False
        self._connect(now_ns)

    def close(self, now_ns: int) -> None:
        super().close(now_ns)
        self.outbox = []

    def reconnect(self, now_ns: int, fault: str | None = None, message: str = "") -> None:
        if self.state == "absent":
            return
        if fault:
            self._faults.begin(now_ns, fault, message)
        if self.line_baud == self._baud:  # A detour ends in the same.
            self._connect(now_ns)

    def wake_again(self) -> None:
        self.pulses = 0

    def decode(self, now_ns: int, data: bytes, readings: "array[float]") -> bool:
        frames = self._frames = self._parser.feed(data) if data else []
        self._base.observe(now_ns, frames, readings)
        return bool(frames)

    def keep_link(self, now_ns: int, heard: bool, data: bytes) -> None:
        state = self.state
        if state == "online" or state == "entering":
            if heard:
                self._check_obedience(now_ns)
            elif now_ns - self._base.heard_ns >= _LOST_NS:
                self.reconnect(now_ns)
        elif state == "listening" and heard:
            self._identify(now_ns)
        elif state == "probing" and (heard or self._is_reply(now_ns, data)):
            self._rate_confirmed(now_ns)
        elif state != "absent" and now_ns >= self.until_ns:
            self._time_out(now_ns)
        if data:
            self.received_ns = now_ns
            if not (heard or state == "online"):
                self._text.feed(data)
        if self.pulsing and now_ns - self.pulse_ns >= _PULSE_NS:
            self.pulsing = False
            self.line_requests.append(LineRequest("brc", 0))

    def obeys(self) -> bool:
        return self._base.mode == SAFE

    def is_released(self) -> bool:
        return self._base.mode == PASSIVE

    def running_mm_s(self) -> Speeds | None:
        return (self._base.echo_left, self._base.echo_right) if self._base.mode >= SAFE else None

    def sendable(self, left_mm_s: int, right_mm_s: int) -> Speeds:
        return commands.harmless_speeds(left_mm_s, right_mm_s, self._hazards)

    def accel_samples(self) -> Sequence[Sequence[float]] | None:
        return self._base.accel_samples(self._frames) if self._streams_acceleration else None

    def mode_name(self) -> str | None:
        return _MODE_NAMES.get(self._base.mode)

    def bad_frames(self) -> int:
        return self._parser.bad_frames

    def foreign_bytes(self) -> int:
        return self._parser.foreign_bytes

    def parts(self) -> dict[str, Snapshotted]:
        return {"parser": self._parser, "text": self._text}

    def can_drive(self) -> bool:
        return self.state == "online" and self._base.mode == SAFE == self.wanted_mode

    def command(self, now_ns: int, left_mm_s: int, right_mm_s: int, release: bool) -> bytes:
        mode = PASSIVE if release else SAFE
        if mode != self.wanted_mode:
            self._want_mode(now_ns, mode)
        if self.outbox:
            data, self.outbox = bytes(self.outbox), []
            return data
        if self.state != "online" and self.state != "entering":
            return b""
        if self._base.mode != mode:
            return self._ask_for_mode(now_ns)
        if mode != SAFE:
            return b""
        if left_mm_s == self.left_mm_s and right_mm_s == self.right_mm_s:
            if now_ns - self.sent_ns < _REFRESH_NS:
                return b""
        elif now_ns - self.sent_ns < _MIN_DRIVE_GAP_NS and (left_mm_s or right_mm_s):
            return b""
        self._note_speeds(now_ns, left_mm_s, right_mm_s)
        return commands.drive_direct(left_mm_s, right_mm_s)

    def _want_mode(self, now_ns: int, mode: int) -> None:
        self.wanted_mode = mode
        self.mode_confirmed = False
        self.mode_asked_ns = LONG_AGO
        self.mode_right_ns = now_ns

    def _connect(self, now_ns: int) -> None:
        self._odometry.interrupt()
        self._note_speeds(now_ns, 0, 0)
        self._set_line(self._baud)
        self._send(now_ns, "stopping", commands.STOP_AND_PAUSE, commands.SETTLE_AFTER_NS + self.extra_wait_ns)

    def _set_line(self, baud: int) -> None:
        if baud != self.line_baud:
            self.line_baud = baud
            self.line_requests.append(LineRequest("baud", baud))

    def _send(self, now_ns: int, state: str, data: bytes, wait_ns: int) -> None:
        self.state = state
        self.outbox = list(data)
        self.until_ns = now_ns + len(data) * 10 * SECOND // self.line_baud + wait_ns

    def _time_out(self, now_ns: int) -> None:
        base, state = self._base, self.state
        if state == "stopping":
            self.state, self.outbox = "draining", list(commands.SETTLE_IN_PASSIVE)
            self.until_ns += _DRAIN_NS + self.extra_wait_ns
        elif state == "draining" and now_ns - base.heard_ns < _QUIET_NS:
            # A base that would not pause may still be in Safe, which reads like Passive one too high.
            if base.raw_mode == PASSIVE:
                self._rate_confirmed(now_ns)
            else:
                self._odometry.interrupt()
                self._ignored(now_ns)
        elif state == "detour" and self.bauds_to_try:
            self._detour(now_ns)
        elif state == "draining" or state == "detour":
            self._probe(now_ns)
        elif state == "probing" and self.line_baud == self._baud:
            self._unanswered(now_ns)
        elif state == "listening":
            message = "The base answers, but sends no frames that fit. Check robot.model and the cable."
            self._faults.begin(now_ns, "no_frames", message)
            self.extra_wait_ns = _DEAF_SPELL_NS
            self._connect(now_ns)
        else:
            self._connect(now_ns)

    def _probe(self, now_ns: int) -> None:
        self._send(now_ns, "probing", commands.ASK_MODE, _REPLY_NS)

    def _is_reply(self, now_ns: int, received: bytes) -> bool:
        return received in _MODE_REPLIES and now_ns - self.received_ns >= _SILENCE_BEFORE_REPLY_NS

    def _rate_confirmed(self, now_ns: int) -> None:
        if self.line_baud == self._baud:
            self._odometry.interrupt()
            self._send(now_ns, "listening", self._request, _LISTEN_NS)
        else:
            self._send(now_ns, "switching", commands.set_baud(self._baud), _BAUD_CHANGE_NS)

    def _identify(self, now_ns: int) -> None:
        """The base is in Passive now. Some report every mode one too high."""
        base = self._base
        if base.raw_mode not in (PASSIVE, PASSIVE + 1):
            self._ignored(now_ns)
            return
        base.mode_offset = base.raw_mode - PASSIVE
        base.mode = PASSIVE
        self.state = "entering"
        self.mode_confirmed = False
        self.mode_right_ns = self.mode_wrong_ns = now_ns
        self.stale_echo = [base.echo_left, base.echo_right]
        self.mode_asked_ns = LONG_AGO

    def _unanswered(self, now_ns: int) -> None:
        self._report_silence(now_ns)
        if self.resting:
            self._send(now_ns, "waiting", b"", _BACK_OFF_NS)
            return
        if self.failures > len(self._detours) and now_ns - self.received_ns < _QUIET_NS:
            self.extra_wait_ns = _DEAF_SPELL_NS  # It may have missed the Pause of another program's stream.
        gap_ns = _PULSE_GAPS_NS[min(self.pulses, len(_PULSE_GAPS_NS) - 1)]
        if self._can_wake and now_ns - self.pulse_ns >= gap_ns:
            self.pulses += 1
            self.pulsing, self.pulse_ns = True, now_ns
            self.line_requests.append(LineRequest("brc", 1))
        self.bauds_to_try = list(self._detours[(self.failures - 1) % len(self._detours)])
        self._detour(now_ns)

    def _report_silence(self, now_ns: int) -> None:
        self.failures += 1
        if text := self._text.message():
            self._faults.end(now_ns, "base_silent", "base_unreachable")
            self._faults.begin(now_ns, "text_on_port", text)
            return
        if self.resting:
            place = " on its charger" if self._base.charger else ""
            self._faults.begin(now_ns, "asleep", f"The base is asleep{place}. {HOW_TO_WAKE}")
            return
        self._faults.begin(now_ns, "base_silent", "The base does not answer. Trying to wake it.")
        if self.failures >= 10:
            advice = f"Check its battery, its cable and robot.model. {HOW_TO_WAKE}"
            self._faults.begin(now_ns, "base_unreachable", f"The base cannot be woken. {advice}")

    def _detour(self, now_ns: int) -> None:
        self._set_line(self.bauds_to_try.pop(0))
        data = commands.BRIEF_STOP_AND_FALL_BACK if self.bauds_to_try else commands.BRIEF_STOP_AND_PAUSE
        self._send(now_ns, "detour", data, commands.SETTLE_AFTER_NS)

    def _ignored(self, now_ns: int) -> None:
        self._faults.begin(now_ns, "commands_ignored", "The base sends data but ignores commands. Retrying.")
        self.extra_wait_ns = _DEAF_SPELL_NS
        base = self._base
        if base.mode >= SAFE and (base.echo_left or base.echo_right):
            self._connect(now_ns)
        else:
            self._note_speeds(now_ns, 0, 0)
            self._send(now_ns, "waiting", commands.STOP_WHEELS, _BACK_OFF_NS)

    def _check_obedience(self, now_ns: int) -> None:
        base = self._base
        if base.cliff or base.lifted or base.charger:
            self.excused_ns = now_ns
        if base.mode > SAFE:
            self.reconnect(now_ns, "full_mode", "The base is in Full mode, which robotd never asks for.")
        elif base.mode != self.wanted_mode:
            self._wrong_mode(now_ns)
        else:
            self.mode_right_ns = now_ns
            self.mode_confirmed = True
            if self.state == "entering":
                self._go_online(now_ns)
            exact = base.echo_left == self.left_mm_s and base.echo_right == self.right_mm_s
            if base.mode == SAFE and not (
                exact or self._echo_is_ours(now_ns) or self._lacks_echo() or self._echo_is_stale(now_ns)
            ):
                speeds = f"{base.echo_left} and {base.echo_right} mm/s"
                self.reconnect(
                    now_ns, "command_mismatch", f"The base runs at {speeds}, which is not what was sent."
                )

    def _wrong_mode(self, now_ns: int) -> None:
        had_it, self.mode_confirmed = self.mode_confirmed, False
        self.mode_wrong_ns = now_ns
        self.stale_echo = [self._base.echo_left, self._base.echo_right]
        excused = now_ns - self.excused_ns < _LOST_NS
        if had_it and not excused:
            self.reconnect(
                now_ns, "left_safe_mode", "The base changed its mode for no reason that it reports."
            )
        elif now_ns - self.mode_right_ns > _MODE_TIMEOUT_NS and not (excused and self.wanted_mode == SAFE):
            self._ignored(now_ns)

    def _go_online(self, now_ns: int) -> None:
        self.state = "online"
        self.failures = self.pulses = self.extra_wait_ns = 0
        self._text.forget()
        self._faults.end(now_ns, *_FAULTS)
        self._faults.tell("connected", "info", "Connected to the base.", mode_offset=self._base.mode_offset)

    def _echo_is_ours(self, now_ns: int) -> bool:
        return self._echoes(self.left_mm_s, self.right_mm_s) or any(
            now_ns <= until_ns and self._echoes(left, right) for left, right, until_ns in self.superseded
        )

    def _echoes(self, left_mm_s: int, right_mm_s: int) -> bool:
        """To within a step, but never one that sets a wheel turning, or turns it the other way."""
        for sent, echo in ((left_mm_s, self._base.echo_left), (right_mm_s, self._base.echo_right)):
            if abs(echo - sent) > (self._speed_step_mm_s if sent and sent * echo >= 0 else _MOTIONLESS_MM_S):
                return False
        return True

    def _echo_is_stale(self, now_ns: int) -> bool:
        """A base that has just entered Safe stands still, and may not have heard a speed yet."""
        recent = now_ns - self.mode_wrong_ns < _DEAF_SPELL_NS + self._echo_delay_ns
        return recent and (self._echoes(0, 0) or self._echoes(*self.stale_echo))

    def _lacks_echo(self) -> bool:
        """A base that drives, yet has never reported a speed, leaves those packets empty."""
        base = self._base
        if base.has_echoed or self._odometry.wheel_travel_mm < _SURELY_MOVED_MM:
            return False
        if base.assumed_mm_s is None:
            base.assumed_mm_s = [self.left_mm_s, self.right_mm_s]
            message = (
                "The base does not report the speeds that it was sent, so damaged commands go unnoticed."
            )
            self._faults.tell("no_speed_echo", "warning", message)
        return True

    def _ask_for_mode(self, now_ns: int) -> bytes:
        if now_ns - self.mode_asked_ns < _MODE_RETRY_NS:
            return b""
        self.mode_asked_ns = now_ns
        self._note_speeds(now_ns, 0, 0)
        if self.wanted_mode == SAFE:
            return commands.SAFE + commands.STOP_WHEELS
        return commands.STOP_WHEELS + commands.START

    def _note_speeds(self, now_ns: int, left_mm_s: int, right_mm_s: int) -> None:
        self.sent_ns = now_ns
        if left_mm_s != self.left_mm_s or right_mm_s != self.right_mm_s:
            self.superseded = [old for old in self.superseded if old[2] >= now_ns]
            self.superseded.append([self.left_mm_s, self.right_mm_s, now_ns + self._echo_delay_ns])
            self.left_mm_s, self.right_mm_s = left_mm_s, right_mm_s
        if self._base.assumed_mm_s:
            self._base.assumed_mm_s = [left_mm_s, right_mm_s]
