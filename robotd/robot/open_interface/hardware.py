"""What an Open Interface base can sense, which packets to ask it for, and how to check its hook-up."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import serial

from robotd.config.schema import RobotConfig
from robotd.errors import InputError
from robotd.protocol.profile import MODELS, BaseProfile, frame_bytes, load_profile
from robotd.robot.bare_port import Finding, listen
from robotd.robot.driver import ACCEL_SIGNALS, COMMON_SIGNALS, WHEEL_SIGNALS, Driver, Hardware
from robotd.robot.odometry import Odometry
from robotd.robot.open_interface import commands
from robotd.robot.open_interface.bare_port import STOP, answers_as_passive
from robotd.robot.open_interface.driver import HOW_TO_WAKE, OpenInterfaceDriver
from robotd.robot.open_interface.foreign_text import ForeignText
from robotd.robot.open_interface.stream import ACCEL_PACKETS, CLIFF_PACKETS, ENCODER_PACKETS, StreamParser
from robotd.robot.state import Faults

_REQUIRED = (
    "bumps_and_drops", *CLIFF_PACKETS, "oi_mode", "requested_left", "requested_right",
    "charging_sources", "voltage",
)  # fmt: skip
_WATCHED_IF_PRESENT = ("virtual_wall", "overcurrents", "buttons", "battery_charge", "battery_capacity")
_AGENT_SIGNALS = ("last_action", "ticks_to_decision")
# Packets that nobody asked for leave the line some slack.
_SPARE_PACKETS_SHARE = 0.85
_PROBED = ("bumps_and_drops", *CLIFF_PACKETS, "voltage", "charging_sources")
_LISTEN_S = 1.0
_WAKE_PULSE_S = 1.0
_BOARD_BAUDS = (115200, 9600, 57600)


class OpenInterfaceHardware(Hardware):
    def driver(self, wanted: Collection[str], odometry: Odometry, faults: Faults, period_ns: int) -> Driver:
        return OpenInterfaceDriver(self, self.plan_stream(wanted), odometry, faults, period_ns)

    def require(self, wanted: Collection[str]) -> None:
        self.plan_stream(wanted)

    @property
    def has_encoders(self) -> bool:
        return self.profile.mm_per_count is not None and self._has(ENCODER_PACKETS)

    @cached_property
    def base_signals(self) -> tuple[str, ...]:
        return tuple(self._packets_behind)

    def missing(self, name: str) -> str | None:
        if (why := super().missing(name)) or name in self.signals:
            return why
        for model in MODELS:
            if name in OpenInterfaceHardware(load_profile(model), RobotConfig(), self.safety).signals:
                return f"a {self.profile.name} has no such sensor, though a {model} does"
        return None

    def plan_stream(self, wanted: Collection[str]) -> list[int]:
        """The ids to stream: what safety needs, what is wanted, and then the usual packets that still fit.

        The spare ones let a reload, or a replay with new questions, use signals that this config does not.
        """
        profile = self.profile
        watched = {*_REQUIRED, *self._odometry_packets, *profile.packets.keys() & _WATCHED_IF_PRESENT}
        packets = watched.union(*(self._packets_behind.get(name, ()) for name in wanted))
        wire_limit = profile.wire_bytes_per_frame(self.baud)
        limit = min(wire_limit, profile.max_frame_bytes)
        if (size := self._frame_bytes(packets)) > limit:
            reason = f"fit in {profile.frame_ms:g} ms at {self.baud} baud"
            if limit < wire_limit:
                reason = f"come reliably from a {profile.name}"
            optional = sorted(name for name in wanted if set(self._packets_behind.get(name, ())) - watched)
            raise InputError(
                f"the sensor frame would be {size} bytes long, and only {limit} {reason}",
                f"Use fewer of these signals: {', '.join(optional)}."
                if self._frame_bytes(watched) <= limit
                else "Safety alone needs more than that: raise robot.baud.",
            )
        spare_limit = min(limit, _SPARE_PACKETS_SHARE * wire_limit)
        for name in profile.usual_packets:
            if name in profile.packets and self._frame_bytes(packets | {name}) <= spare_limit:
                packets.add(name)
        return self._cheapest_ids(packets)

    def flaw(self) -> str | None:
        packets = self.profile.packets
        for name in (*_REQUIRED, *self._odometry_packets):
            if name not in packets:
                return f"lacks the packet '{name}', which safety depends on"
        names = [*COMMON_SIGNALS, *WHEEL_SIGNALS, *ACCEL_SIGNALS, *_AGENT_SIGNALS]
        for name, packet in packets.items():
            names += [name, *packet.bits]
        if twice := next((name for name in names if names.count(name) > 1), None):
            return f"defines the signal '{twice}', a name that is already taken"
        for bit in ("bump_left", "bump_right", "wheel_drop_left", "wheel_drop_right"):
            if bit not in packets["bumps_and_drops"].bits:
                return f"lacks the bit '{bit}' in the packet 'bumps_and_drops'"
        button = self.profile.start_button
        if button and "buttons" in packets and button not in packets["buttons"].bits:
            return f"names the start_button '{button}', which is no bit of the packet 'buttons'"
        return None

    def probe(self, line: serial.Serial) -> Iterator[Finding]:
        """It leaves the base in Passive mode, where it cannot be driven."""
        profile = self.profile
        # Opening the port pulled BRC low.
        if found := _listen_for_text(line, (self.baud,), _WAKE_PULSE_S):
            yield found
            return
        for baud in dict.fromkeys((self.baud, profile.baud, *STOP.usual_bauds)):
            line.baudrate = baud
            # A bare Start could complete a half-sent speed.
            line.write(commands.EMERGENCY_STOP)
            listen(line, 0.2 + 10 * len(commands.EMERGENCY_STOP) / baud)
            if answers_as_passive(line) or answers_as_passive(line):  # Stray text can spoil one reply.
                break
        else:
            silent = Finding("fail", f"No base answers on {line.port}. Check the cable. {HOW_TO_WAKE}")
            yield _listen_for_text(line, _BOARD_BAUDS, _LISTEN_S) or silent
            return
        if baud in (self.baud, profile.baud, commands.FALLBACK_BAUD):
            yield Finding("ok", f"The base answers at {baud} baud.")
        else:
            yield Finding(
                "fail",
                f"The base answers at {baud} baud, but a {profile.name} runs at {profile.baud}. "
                "Set robot.model (a Create 1 runs at 57600), or robot.baud.",
            )
        yield from _check_stream(line, profile)

    def _has(self, packets: Iterable[str]) -> bool:
        return all(name in self.profile.packets for name in packets)

    @property
    def _odometry_packets(self) -> tuple[str, ...]:
        return ENCODER_PACKETS if self.has_encoders else ("distance", "angle")

    @cached_property
    def _packets_behind(self) -> dict[str, tuple[str, ...]]:
        """For each signal, the packets that it adds to those always watched."""
        behind: dict[str, tuple[str, ...]] = dict.fromkeys(COMMON_SIGNALS, ())
        if self.has_encoders:
            behind |= dict.fromkeys(WHEEL_SIGNALS, ())
        if self.robot.imu or self._has(ACCEL_PACKETS):  # An IMU that the config names outranks the base's.
            behind |= dict.fromkeys(ACCEL_SIGNALS, () if self.robot.imu else ACCEL_PACKETS)
        for name, packet in self.profile.packets.items():
            if packet.signal:
                behind |= dict.fromkeys([name, *packet.bits], (name,))
        return behind

    def _frame_bytes(self, packets: set[str]) -> int:
        return frame_bytes(self.profile, self._cheapest_ids(packets))

    def _cheapest_ids(self, packets: set[str]) -> list[int]:
        """A group costs one id for all its packets, so it can be shorter than a few of them."""
        profile, contents = self.profile, self.profile.contents
        ids = {profile.packets[name].id for name in packets}
        for group in sorted(
            contents.keys() - profile.packet_names.keys(), key=lambda i: (len(contents[i]), i)
        ):
            overlapped = [i for i in ids if set(contents[i]) & set(contents[group])]
            covers = all(set(contents[i]) <= set(contents[group]) for i in overlapped)
            if covers and frame_bytes(profile, [group]) <= frame_bytes(profile, overlapped):
                ids = ids.difference(overlapped) | {group}
        return sorted(ids)


def _listen_for_text(line: serial.Serial, rates: Iterable[int], seconds: float) -> Finding | None:
    for baud in rates:
        line.baudrate, text = baud, ForeignText()
        text.feed(listen(line, seconds))
        if message := text.message():
            return Finding("fail", f"At {baud} baud: {message}")
    return None


def _check_stream(line: serial.Serial, profile: BaseProfile) -> Iterator[Finding]:
    packet_ids = [profile.packets[name].id for name in _PROBED if name in profile.packets]
    parser = StreamParser(profile, packet_ids)
    line.write(commands.stream(packet_ids))
    try:
        frames = parser.feed(listen(line, _LISTEN_S))
    finally:
        line.write(commands.PAUSE_STREAM)
    due = round(_LISTEN_S * 1000 / profile.frame_ms)
    count = f"{len(frames)} good and {parser.bad_frames} bad frames came in a second, of about {due}"
    if len(frames) < due / 2 or parser.bad_frames > due / 10:
        yield Finding("fail", f"{count}. Check the cable and its ground.")
        return
    yield Finding("ok", f"{count}.")
    values = dict(zip(parser.names, frames[-1], strict=True))
    if "voltage" in values:
        yield Finding("ok", f"The battery is at {values['voltage'] / 1000:.1f} V.")
    contacts = values.get("bumps_and_drops", 0)
    hindrances = {
        "The bumper is pressed.": contacts & 0b11,
        "A wheel has dropped: the robot is lifted.": contacts & 0b11100,
        "A cliff sensor sees no floor. A dark rug does that too.": any(map(values.get, CLIFF_PACKETS)),
        "A charger is connected. The robot will not drive until it is taken off.": values.get(
            "charging_sources"
        ),
    }
    found = [Finding("note", text) for text, present in hindrances.items() if present]
    yield from found or [Finding("ok", "No bump, cliff, wheel drop or charger.")]
