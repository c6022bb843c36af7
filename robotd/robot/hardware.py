"""What the configured hardware can sense, and which packets to ask its base for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from robotd.config.hardware import RobotConfig, SafetyConfig
from robotd.config.loader import ConfigFile
from robotd.errors import InputError
from robotd.protocol.profile import MODELS, BaseProfile, frame_bytes, load_profile

CLIFF_PACKETS = ("cliff_left", "cliff_front_left", "cliff_front_right", "cliff_right")
ENCODER_PACKETS = ("encoder_left", "encoder_right")
ACCEL_PACKETS = ("raw_accel_x", "raw_accel_y", "raw_accel_z")
ACCEL_SIGNALS = ("accel_x", "accel_y", "accel_z", "accel_norm")
WHEEL_SIGNALS = ("wheel_left", "wheel_right")
# Every base gives these, from the packets that safety needs anyway.
COMMON_SIGNALS = ("bump", "wheel_drop", "cliff", "reflex", "odometer")

_REQUIRED = (
    "bumps_and_drops", *CLIFF_PACKETS, "oi_mode", "requested_left", "requested_right",
    "charging_sources", "voltage",
)  # fmt: skip
_WATCHED_IF_PRESENT = ("virtual_wall", "overcurrents", "buttons", "battery_charge", "battery_capacity")
_AGENT_SIGNALS = ("last_action", "ticks_to_decision")
# Packets that nobody asked for leave the line some slack.
_SPARE_PACKETS_SHARE = 0.85


@dataclass(frozen=True)
class Hardware:
    profile: BaseProfile
    robot: RobotConfig
    safety: SafetyConfig

    @property
    def baud(self) -> int:
        return self.robot.baud or self.profile.baud

    @property
    def has_encoders(self) -> bool:
        return self.profile.mm_per_count is not None and self._has(ENCODER_PACKETS)

    @property
    def accelerometer_in_stream(self) -> bool:
        """An IMU that the config names outranks the base's own."""
        return self.robot.imu is None and self._has(ACCEL_PACKETS)

    @cached_property
    def signals(self) -> tuple[str, ...]:
        return tuple(self._packets_behind)

    def missing(self, name: str) -> str | None:
        """Why this hardware lacks a signal that other hardware has."""
        if name in self.signals:
            return None
        if name in ACCEL_SIGNALS:
            return f"a {self.profile.name} has no accelerometer, and robot.imu names none"
        if name in WHEEL_SIGNALS:
            return f"a {self.profile.name} reports no wheel encoders"
        for model in MODELS:
            if name in Hardware(load_profile(model), RobotConfig(), self.safety).signals:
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

    def to_json(self) -> dict[str, Any]:
        return {part: getattr(self, part).model_dump(mode="json") for part in ("profile", "robot", "safety")}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            BaseProfile.model_validate(data["profile"]),
            RobotConfig.model_validate(data["robot"]),
            SafetyConfig.model_validate(data["safety"]),
        )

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
        if self.robot.imu or self.accelerometer_in_stream:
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


def resolve_hardware(config: ConfigFile) -> Hardware:
    robot = config.value.robot
    try:
        profile = load_profile(robot.model, Path(config.file).parent)
    except InputError as error:
        if error.location:
            raise
        raise config.error(("robot", "model"), error.cause, error.next_step) from None
    hardware = Hardware(profile, robot, config.value.safety)
    if flaw := _flaw(hardware):
        raise config.error(("robot", "model"), f"the profile '{profile.name}' {flaw}", "Correct the profile.")
    try:
        hardware.plan_stream(())
    except InputError as error:
        raise config.error(("robot", "baud"), error.cause, error.next_step) from None
    return hardware


def _flaw(hardware: Hardware) -> str | None:
    """What keeps a user's profile from being driven safely."""
    packets = hardware.profile.packets
    for name in (*_REQUIRED, *hardware._odometry_packets):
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
    button = hardware.profile.start_button
    if button and "buttons" in packets and button not in packets["buttons"].bits:
        return f"names the start_button '{button}', which is no bit of the packet 'buttons'"
    return None
