"""The link to the base, as one state machine. Whatever goes wrong, the cure is to connect afresh.

    absent -> stopping -> draining -> listening -> entering -> online
                 ^                        |            |          |
                 +--- waiting or detour --+------------+----------+

stopping: the emergency stop is sent. draining: Passive and silence are asked for once more.
listening: our stream is asked for. entering: the wanted mode is asked for.
waiting and detour: no answer, so back off or try another baud rate.
"""

from collections.abc import Sequence

from robotd.protocol import commands
from robotd.robot.base import Base
from robotd.robot.controls import LONG_AGO, MS, SECOND, LineRequest
from robotd.robot.faults import Faults
from robotd.robot.hardware import Hardware
from robotd.robot.odometry import Odometry
from robotd.robot.part import Part

PASSIVE, SAFE = 1, 2

_LOST_NS = 300 * MS
_DRAIN_NS = 120 * MS
_QUIET_NS = 90 * MS
_LISTEN_NS = 200 * MS
_BAUD_CHANGE_NS = 120 * MS
_BACK_OFF_NS = 400 * MS
_MODE_RETRY_NS = 150 * MS
_MODE_TIMEOUT_NS = 600 * MS
_ECHO_DELAY_NS = 150 * MS
_MIN_DRIVE_GAP_NS = 15 * MS
_REFRESH_NS = 45 * MS
_SURELY_MOVED_MM = 3  # Encoders also tick at a change of mode.
# Over 500 ms, because three shorter pulses change the baud rate.
_PULSE_NS = 600 * MS
# The least time since the last pulse, for an outage's first, second, third and later ones.
_PULSE_GAPS_NS = (1 * SECOND, 2 * SECOND, 2 * SECOND, 30 * SECOND)
# With one bit flipped, Drive Direct is Baud, and a speed's high byte then selects one of these.
_ACCIDENTAL_BAUDS = (300, 600)
_FAULTS = (
    "port_absent", "base_silent", "base_unreachable", "commands_ignored", "command_mismatch",
    "left_safe_mode", "full_mode", "uncommanded_motion", "guard_stopped",
)  # fmt: skip


class Link(Part):
    def __init__(
        self,
        hardware: Hardware,
        packet_ids: Sequence[int],
        base: Base,
        odometry: Odometry,
        faults: Faults,
        line_requests: list[LineRequest],
        period_ns: int,
    ) -> None:
        self._base, self._odometry, self._faults, self._line_requests = base, odometry, faults, line_requests
        self._request = commands.START + commands.stream(packet_ids)
        self._baud = hardware.baud
        others = dict.fromkeys((hardware.profile.baud, commands.FALLBACK_BAUD))
        self._detours = [*((baud,) for baud in others if baud != self._baud), _ACCIDENTAL_BAUDS]
        self._can_wake = hardware.profile.sleeps and hardware.robot.brc != "none"
        self._echo_delay_ns = _ECHO_DELAY_NS + period_ns
        self.state = "absent"
        self.until_ns = 0
        self.outbox: list[int] = []
        self.failures = 0
        self.bauds_to_try: list[int] = []
        self.wanted_mode = PASSIVE
        self.mode_confirmed = False
        self.mode_asked_ns = self.mode_right_ns = self.mode_wrong_ns = self.excused_ns = LONG_AGO
        self.left_mm_s = self.right_mm_s = 0  # as last sent
        self.sent_ns = LONG_AGO
        self.superseded: list[list[int]] = []  # left, right, and until when the base may still echo them
        self.pulses = 0
        self.pulse_ns = LONG_AGO
        self.pulsing = False
        self.resting = False  # the base may sleep

    def open(self, now_ns: int) -> None:
        self._faults.end(now_ns, "port_absent")
        self.failures = self.pulses = 0
        self.pulsing = False
        self._connect(now_ns)

    def close(self, now_ns: int) -> None:
        self.state = "absent"
        self.outbox = []
        self.left_mm_s = self.right_mm_s = 0
        self._faults.begin(now_ns, "port_absent", "The base's serial port is not there. Check the USB cable.")

    def reconnect(self, now_ns: int, fault: str | None = None, message: str = "") -> None:
        """Makes the emergency stop, and starts again from the beginning."""
        if self.state == "absent":
            return
        if fault:
            self._faults.begin(now_ns, fault, message)
        if self.state != "detour":  # which ends in the same, once the line is back at its own rate
            self._connect(now_ns)

    def wake_again(self) -> None:
        self.pulses = 0

    def sense(self, now_ns: int, heard: bool, received: bytes = b"") -> None:
        state = self.state
        if state == "online" or state == "entering":
            if heard:
                self._check_obedience(now_ns)
            elif now_ns - self._base.heard_ns >= _LOST_NS:
                self.reconnect(now_ns)
        elif state == "listening" and heard:
            self._identify(now_ns)
        elif state != "absent" and now_ns >= self.until_ns:
            self._time_out(now_ns)
        if self.pulsing and now_ns - self.pulse_ns >= _PULSE_NS:
            self.pulsing = False
            self._line_requests.append(LineRequest("brc", 0))

    def can_drive(self) -> bool:
        return self.state == "online" and self._base.mode == SAFE == self.wanted_mode

    def command(self, now_ns: int, left_mm_s: int, right_mm_s: int, mode: int) -> bytes:
        if mode != self.wanted_mode:
            self.wanted_mode = mode
            self.mode_confirmed = False
            self.mode_asked_ns = LONG_AGO
            self.mode_right_ns = now_ns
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

    def _connect(self, now_ns: int) -> None:
        self._odometry.interrupt()
        self._note_speeds(now_ns, 0, 0)
        self._send(now_ns, "stopping", commands.STOP_AND_PAUSE, self._baud, commands.SETTLE_AFTER_NS)

    def _send(self, now_ns: int, state: str, data: bytes, baud: int, wait_ns: int) -> None:
        self.state = state
        self.outbox = list(data)
        self.until_ns = now_ns + len(data) * 10 * SECOND // baud + wait_ns

    def _time_out(self, now_ns: int) -> None:
        base = self._base
        if self.state == "stopping":
            self.state, self.outbox = "draining", list(commands.SETTLE_IN_PASSIVE)
            self.until_ns += _DRAIN_NS
        elif self.state == "draining":
            self._odometry.interrupt()
            # A base that would not pause may still be in Safe, which reads like Passive one too high.
            if now_ns - base.heard_ns < _QUIET_NS and base.raw_mode != PASSIVE:
                self._ignored(now_ns)
            else:
                self._send(now_ns, "listening", self._request, self._baud, _LISTEN_NS)
        elif self.state == "listening":
            self._unanswered(now_ns)
        elif self.state == "detour" and self.bauds_to_try:
            self._detour(now_ns)
        else:
            if self.state == "detour":
                self._line_requests.append(LineRequest("baud", self._baud))
            self._connect(now_ns)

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
        self.mode_asked_ns = LONG_AGO

    def _unanswered(self, now_ns: int) -> None:
        self.failures += 1
        if self.resting:
            place = " on its charger" if self._base.charger else ""
            self._faults.begin(now_ns, "asleep", f"The base is asleep{place}. Its button wakes it.")
            self._send(now_ns, "waiting", b"", self._baud, _BACK_OFF_NS)
            return
        self._faults.begin(now_ns, "base_silent", "The base does not answer. Trying to wake it.")
        gap_ns = _PULSE_GAPS_NS[min(self.pulses, len(_PULSE_GAPS_NS) - 1)]
        if self._can_wake and now_ns - self.pulse_ns >= gap_ns:
            self.pulses += 1
            self.pulsing, self.pulse_ns = True, now_ns
            self._line_requests.append(LineRequest("brc", 1))
        if self.failures >= 10:
            advice = "Press its Clean or Power button, and check its battery, its cable and robot.model."
            self._faults.begin(now_ns, "base_unreachable", f"The base cannot be woken. {advice}")
        self.bauds_to_try = list(self._detours[(self.failures - 1) % len(self._detours)])
        self._detour(now_ns)

    def _detour(self, now_ns: int) -> None:
        baud = self.bauds_to_try.pop(0)
        self._line_requests.append(LineRequest("baud", baud))
        self._send(
            now_ns, "detour", commands.BRIEF_STOP + commands.set_baud(self._baud), baud, _BAUD_CHANGE_NS
        )

    def _ignored(self, now_ns: int) -> None:
        self._faults.begin(now_ns, "commands_ignored", "The base sends data but ignores commands. Retrying.")
        base = self._base
        if base.mode >= SAFE and (base.echo_left or base.echo_right):
            self._connect(now_ns)
        else:
            self._note_speeds(now_ns, 0, 0)
            self._send(now_ns, "waiting", commands.STOP_WHEELS, self._baud, _BACK_OFF_NS)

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
            if base.mode == SAFE and not self._echo_is_ours(now_ns) and not self._lacks_echo():
                speeds = f"{base.echo_left} and {base.echo_right} mm/s"
                self.reconnect(
                    now_ns, "command_mismatch", f"The base runs at {speeds}, which is not what was sent."
                )

    def _wrong_mode(self, now_ns: int) -> None:
        had_it, self.mode_confirmed = self.mode_confirmed, False
        self.mode_wrong_ns = now_ns
        excused = now_ns - self.excused_ns < _LOST_NS
        if had_it and not excused:
            self.reconnect(
                now_ns, "left_safe_mode", "The base changed its mode for no reason that it reports."
            )
        elif now_ns - self.mode_right_ns > _MODE_TIMEOUT_NS and not (excused and self.wanted_mode == SAFE):
            self._ignored(now_ns)

    def _go_online(self, now_ns: int) -> None:
        self.state = "online"
        self.failures = self.pulses = 0
        self._faults.end(now_ns, *_FAULTS)
        self._faults.tell("connected", "info", "Connected to the base.", mode_offset=self._base.mode_offset)

    def _echo_is_ours(self, now_ns: int) -> bool:
        left, right = self._base.echo_left, self._base.echo_right
        return (
            (left == self.left_mm_s and right == self.right_mm_s)
            or any(old[0] == left and old[1] == right and now_ns <= old[2] for old in self.superseded)
            # A frame can fall between Safe and the zero speed that follows it.
            or now_ns - self.mode_wrong_ns < _MIN_DRIVE_GAP_NS * 2
        )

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
