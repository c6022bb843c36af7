"""Emulated boards and bases that speak in lines, made from the same description that robotd reads them by."""

import copy
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from robotd.config.lines import GRAVITY_M_S2, PLACEHOLDER, RAW_ACCEL, SKIPPED, Line, LineProtocol
from robotd.errors import InputError, suggest
from robotd.protocol.lines import ENCODERS, WHEEL_SPEEDS
from robotd.protocol.profile import LineProfile
from robotd.sim.create.firmware import NEVER, SECOND_NS, Firmware
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.body import LEFT, RIGHT, Body
from robotd.sim.mechanics.chance import Chance
from robotd.sim.mechanics.slots import FLAG, SLOT
from robotd.sim.mechanics.sonar import range_mm

BOOT_NS = 3 * SECOND_NS // 2
_USUAL_EVERY_MS = 20
_SONAR = re.compile(r"sonar_(-?\d{1,3})")
_NAMED_LIKE_A_SONAR = re.compile(r"(sonar|range|ping)", re.IGNORECASE)
_SIDE_DEG = {"left": 40, "right": -40, "back": 180, "rear": 180}
_MM_IN = {"cm": 10, "m": 1000}
_SUMMARIES = {"bump": 0b11, "wheel_drop": 0b11100}
_SOURCES = (*SLOT, *FLAG, *_SUMMARIES, "cliff", *RAW_ACCEL, *WHEEL_SPEEDS)
_LONGEST_COMMAND = 512


def _source_of(protocol: LineProtocol, name: str) -> str | float:
    """A signal that the emulator does not know reads zero."""
    given = protocol.signal(name).emulated
    if isinstance(given, str) and given not in _SOURCES and not _SONAR.fullmatch(given):
        cause = f"signals.{name}.emulated: the emulator has no '{given}'"
        raise InputError(cause, suggest(given, ("sonar_0", "sonar_90", *_SOURCES)))
    if given is not None:
        return given
    if _NAMED_LIKE_A_SONAR.match(name):
        return f"sonar_{next((deg for side, deg in _SIDE_DEG.items() if side in name), 0)}"
    return name if name in _SOURCES else 0.0


class Printer:
    """What boards and bases share: they take commands, and print lines when asked or when it is time."""

    def __init__(self, protocol: LineProtocol, body: Body, baud: int) -> None:
        self._protocol, self._body = protocol, body
        self._sources = {name: _source_of(protocol, name) for name in protocol.names}
        self._asks = {line.ask.strip().encode(): line for line in protocol.kinds if line.ask}
        self._streamed = [line for line in protocol.kinds if not line.ask]
        self._period_ns = round((protocol.every_ms or _USUAL_EVERY_MS) * 1e6)
        self._byte_ns = 10 * SECOND_NS // baud
        self._due_ns = 0
        self.unread = b""
        self.solids: Any = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Printer":
        """All else is frozen, or shared like the scene."""
        clone = object.__new__(Printer)
        clone.__dict__ = vars(self) | {"_body": copy.deepcopy(self._body, memo)}
        return clone

    def commands(self, data: bytes) -> list[bytes]:
        *commands, unread = re.split(rb"[\r\n]", self.unread + data)
        self.unread = unread[-_LONGEST_COMMAND:]
        return [command.strip() for command in commands]

    def is_question(self, command: bytes) -> bool:
        return command in self._asks

    def answer(self, question: bytes, slots: Sequence[int]) -> bytes:
        return self._print(self._asks[question], slots)

    def stream(self, now_ns: int, slots: Callable[[], Sequence[int]]) -> bytes:
        if now_ns < self._due_ns or not self._streamed:
            return b""
        values = slots()
        data = b"".join(self._print(line, values) for line in self._streamed)
        period_ns = max(self._period_ns, len(data) * self._byte_ns)
        self._due_ns = max(self._due_ns + period_ns, now_ns + period_ns // 2)
        return data

    def warm_up(self) -> None:
        for name in self._sources:
            self._value(name, self._body.slots)

    def _print(self, line: Line, slots: Sequence[int]) -> bytes:
        def number(name: str) -> int | float:
            if name == SKIPPED:
                return 0
            scale, offset = self._protocol.conversion(name)
            raw = round((self._value(name, slots) - offset) / scale, 3)
            return int(raw) if raw.is_integer() else raw

        if line.pattern:
            return PLACEHOLDER.sub(lambda field: str(number(field[1])), line.pattern).encode() + b"\r\n"
        message: dict[str, Any] = {}
        for key, value in (*line.when.items(), *((key, number(name)) for key, name in line.fields.items())):
            message[key] = int(value) if isinstance(value, float) and value.is_integer() else value
        return json.dumps(message, separators=(",", ":")).encode() + b"\r\n"

    def _value(self, name: str, slots: Sequence[int]) -> float:
        source = self._sources[name]
        if not isinstance(source, str):
            return source
        if source in RAW_ACCEL:
            return self._acceleration(source[-1], slots)
        if source in WHEEL_SPEEDS:
            return round(self._body.record.wheel_mm_s[WHEEL_SPEEDS.index(source)])  # type: ignore[no-any-return]
        if source in _SUMMARIES:
            return slots[slot.BUMPS_AND_DROPS] & _SUMMARIES[source] != 0
        if source == "cliff":
            return any(slots[slot.CLIFFS : slot.CLIFFS + 4])
        if source in FLAG:
            return slots[FLAG[source][0]] >> FLAG[source][1] & 1
        if source in SLOT:
            return slots[SLOT[source]]
        distance_mm = range_mm(
            self._body.array, self.solids, math.radians(int(source.removeprefix("sonar_")))
        )
        return float(round(distance_mm)) / _MM_IN.get(self._protocol.signal(name).unit, 1)

    def _acceleration(self, axis: str, slots: Sequence[int]) -> float:
        direction, mounted = next(pair for pair in enumerate(self._protocol.axes) if pair[1][-1] == axis)
        return slots[slot.RAW_ACCEL + direction] * GRAVITY_M_S2 / (-1000 if mounted[0] == "-" else 1000)


class EmulatedBoard:
    def __init__(self, protocol: LineProtocol, body: Body) -> None:
        self._body = body
        self.baud, self.printer = protocol.baud, Printer(protocol, body, protocol.baud)
        self._answers = b""

    def receive(self, data: bytes) -> None:
        for command in filter(self.printer.is_question, self.printer.commands(data)):
            self._answers += self.printer.answer(command, self._body.slots)

    def take(self, now_ns: int) -> bytes:
        answers, self._answers = self._answers, b""
        return answers + self.printer.stream(now_ns, lambda: self._body.slots)


def _drive_line(text: str) -> tuple[re.Pattern[bytes], list[int]]:
    """What matches one line of the drive command, and the wheel that each of its numbers is for."""
    pieces = PLACEHOLDER.split(text.strip())
    source = "(-?[0-9]{1,15}(?:[.][0-9]+)?)".join(map(re.escape, pieces[::2]))
    return re.compile(source.encode()), [LEFT if name == "left" else RIGHT for name in pieces[1::2]]


class LineFirmware(Firmware):
    """It has no modes and no rules of its own: it obeys at a ledge too."""

    # A Create's own troubles.
    UNKNOWN_FAULTS = frozenset(
        {"asleep", "passive", "cleaning", "slow_baud", "half_command", "left_streaming"}
    )

    def __init__(self, profile: LineProfile, body: Body, faults: dict[str, float], chance: Chance) -> None:
        super().__init__(profile, body, faults, chance)
        self.printer = Printer(profile, body, profile.baud)
        self.spoil: Callable[[list[int]], list[int]] = list
        self._drive_lines = [_drive_line(text) for text in (profile.drive or "").strip().splitlines()]
        self._mm_s_per_unit = (
            math.copysign(profile.step_mm_s, profile.speed_scale) * 10**profile.speed_decimals
        )
        self._counts = [0.0, 0.0]
        self._mm_per_count = profile.mm_per_count or 1

    def receive(self, data: bytes) -> None:
        for command in self.printer.commands(data) if self.listening else ():
            for pattern, sides in self._drive_lines:
                if match := pattern.fullmatch(command):
                    speeds = list(self.commanded)
                    for side, number in zip(sides, match.groups(), strict=True):
                        speeds[side] = min(max(float(number) * self._mm_s_per_unit, -1000), 1000)
                    self.drive(*speeds)
            if self.printer.is_question(command):
                self.say(self.printer.answer(command, self._readings()))

    def reboot(self) -> None:
        self.halt()
        self.printer.unread, self._counts, self.booted_ns = b"", [0.0, 0.0], self.now_ns + BOOT_NS

    def cycle(self) -> None:
        body, record = self.body, self.body.record
        for side in (LEFT, RIGHT):  # Unlike a Create's, its encoders tell the direction.
            self._counts[side] += record.wheel_mm_s[side] * self.profile.frame_ms / 1000 / self._mm_per_count
            body.slots[SLOT[ENCODERS[side]]] = math.floor(self._counts[side])
        body.slots[slot.CHARGING_SOURCES] = ("charger" in self.faults) | 2 * ("docked" in self.faults)
        if self.listening:
            self.say(self.printer.stream(self.now_ns, self._readings))
        if self.now_ns >= self._drive_expires_ns:
            self.halt()
        if self.now_ns >= self._buttons_end_ns:
            body.slots[slot.BUTTONS], self._buttons_end_ns = 0, NEVER
        record.target_mm_s[LEFT], record.target_mm_s[RIGHT] = self.commanded

    def _readings(self) -> list[int]:
        return self.spoil(self.body.slots[:])
