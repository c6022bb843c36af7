"""The base's sensor stream: bytes to frames, and frames to signals and to what safety acts on.

A frame is `19, length, id, data, ..., checksum`.
"""

import math
import struct
from array import array
from collections.abc import Sequence
from operator import itemgetter

from robotd.config.lines import GRAVITY_M_S2
from robotd.protocol.profile import FRAMING_BYTES, BaseProfile, frame_bytes
from robotd.robot.driver import Hardware, Senses
from robotd.robot.imu import checksum
from robotd.robot.odometry import Odometry
from robotd.robot.state import Snapshotted

CLIFF_PACKETS = ("cliff_left", "cliff_front_left", "cliff_front_right", "cliff_right")
ENCODER_PACKETS = ("encoder_left", "encoder_right")
ACCEL_PACKETS = ("raw_accel_x", "raw_accel_y", "raw_accel_z")
# Safety reads these as flags, even where a profile names none of their bits.
_FLAG_PACKETS = (*CLIFF_PACKETS, "virtual_wall", "charging_sources")

HEADER = 19
# The manuals and the drivers disagree on whether the sum includes the header. So many frames in a row decide.
_FRAMES_TO_CHANGE_RULE = 4


class StreamParser(Snapshotted):
    """Finds the frames of one packet list in bytes that arrive in any chunks, among any garbage."""

    NOT_STATE = ("names", "size")

    def __init__(self, profile: BaseProfile, packet_ids: Sequence[int]) -> None:
        self.names = tuple(name for packet_id in packet_ids for name in profile.contents[packet_id])
        self.size = frame_bytes(profile, packet_ids)
        self.pending = b""
        self.bad_frames = 0
        self.other_checksum_frames = 0  # since the last good one: those that the other rule would accept
        self.foreign_bytes = 0
        self._ids = tuple(packet_ids)
        self._opening = bytes([HEADER, self.size - FRAMING_BYTES, packet_ids[0]])
        self.frame_sum = 0 if profile.checksum_includes_header else HEADER
        codes = [
            "".join(profile.packets[name].struct_code for name in profile.contents[i]) for i in packet_ids
        ]
        # Format strings, because a Struct cannot be copied; the struct module caches what it compiles.
        self._values_format = ">2x" + "".join(f"x{code}" for code in codes)
        self._ids_format = ">2x" + "".join(f"B{profile.data_bytes(i)}x" for i in packet_ids)

    def feed(self, data: bytes) -> list[tuple[int, ...]]:
        """The values, in the order of `names`, of each frame that this data completes."""
        data = self.pending + data
        if len(data) < self.size and data.startswith(self._opening):
            self.pending = data
            return []
        frames = []
        used = search = 0
        while (start := data.find(self._opening, search)) >= 0 and (end := start + self.size) <= len(data):
            total = checksum(data[start:end])
            ids_match = struct.unpack_from(self._ids_format, data, start) == self._ids
            if ids_match and total == HEADER - self.frame_sum:
                self.other_checksum_frames += 1
                if self.other_checksum_frames >= _FRAMES_TO_CHANGE_RULE:
                    self.frame_sum = total
            if ids_match and total == self.frame_sum:
                self.other_checksum_frames = 0
                self.foreign_bytes += start - used
                frames.append(struct.unpack_from(self._values_format, data, start))
                if end == len(data):
                    self.pending = b""
                    return frames
                used = search = end
            else:
                self.bad_frames += 1
                search = start + 1
        if start < 0:
            start = max(search, len(data) - len(self._opening) + 1)
        self.foreign_bytes += start - used
        self.pending = data[start:]
        return frames


Frame = tuple[int, ...]

_M_S2_PER_MG = GRAVITY_M_S2 / 1000


class StreamSenses(Senses):
    """It owns the first readings, in the order of `signal_names`."""

    NOT_STATE = ("signal_names",)

    def __init__(self, hardware: Hardware, packet_names: Sequence[str], odometry: Odometry) -> None:
        super().__init__()
        profile = hardware.profile
        packets = profile.packets
        at = self._at = {name: index for index, name in enumerate(packet_names)}
        self._odometry = odometry
        self._has_encoders = hardware.has_encoders
        if self._has_encoders and hardware.robot.swap_encoders:
            at["encoder_left"], at["encoder_right"] = at["encoder_right"], at["encoder_left"]
        travel = ENCODER_PACKETS if self._has_encoders else ("distance", "angle")
        self._motion = itemgetter(
            *(at[name] for name in (*travel, "requested_left", "requested_right", "oi_mode"))
        )
        self._accel = [at[name] for name in ACCEL_PACKETS if name in at]

        named = [name for name in packet_names if packets[name].signal]
        self._named = itemgetter(*(at[name] for name in named))
        self._named_format = f"{len(named)}d"
        bits = {bit: (at[name], 1 << shift) for name in named for bit, shift in packets[name].bits.items()}
        self._bits = list(enumerate(bits.values(), len(named) + 3))
        self.signal_names = (*named, "bump", "wheel_drop", "cliff", *bits)

        flags = [name for name in at if packets[name].bits or name in _FLAG_PACKETS]
        self._flag_places = [at[name] for name in flags]
        self._flags = itemgetter(*self._flag_places)
        self._summed_places = [at[name] for name in at if packets[name].cleared_by_reading]
        self._summed_readings = [i for i, name in enumerate(named) if packets[name].cleared_by_reading]
        self._summary_reading = len(named)
        self._bump_bits = [bits[name] for name in ("bump_left", "bump_right")]
        self._drop_bits = [place for name, place in bits.items() if name.startswith("wheel_drop")]
        self._overcurrent_bits = [
            bits[name] for name in ("overcurrent_left", "overcurrent_right") if name in bits
        ]
        self._button_bits = [bits[profile.start_button]] if profile.start_button in bits else []
        self._cliff_bits = [(at[name], 1) for name in CLIFF_PACKETS]
        self._virtual_wall_bits = [(at["virtual_wall"], 1)] if "virtual_wall" in at else []
        self._charger_bits = [(at["charging_sources"], 0b11)]

        self.latest: list[int] = []
        self.flags: list[int] = []
        self.mode_offset = 0
        self.raw_mode = self.mode = 0
        self.echo_left = self.echo_right = 0
        self.has_echoed = False
        self.assumed_mm_s: list[int] | None = None  # the speeds last sent, for a base that never echoes them

    def packet(self, name: str) -> int | None:
        return self.latest[self._at[name]] if self.latest and name in self._at else None

    def cliff_is_on_the_right(self) -> bool:
        return bool(self.packet("cliff_right") or self.packet("cliff_front_right"))

    def battery_mv(self) -> int | None:
        return self.packet("voltage")

    def battery_percent(self) -> float | None:
        charge, capacity = self.packet("battery_charge"), self.packet("battery_capacity")
        if charge is None or not capacity:
            return None
        # An empty battery's count has been seen to run below zero.
        return 0.0 if charge > max(capacity, 60_000) else min(100.0, 100 * charge / capacity)

    def accel_samples(self, frames: list[Frame]) -> list[list[float]]:
        return [[frame[place] * _M_S2_PER_MG for place in self._accel] for frame in frames]

    def observe(self, now_ns: int, frames: list[Frame], readings: "array[float]") -> None:
        """The newest frame gives the values, but travel and flags, such as a brief bump, count from all."""
        if not frames:
            if self.is_current(now_ns):
                for reading in self._summed_readings:
                    readings[reading] = 0.0
            elif self.flags:
                self.flags = []
                for reading in range(len(self.signal_names)):
                    readings[reading] = math.nan
            return
        advance = self._odometry.from_encoders if self._has_encoders else self._odometry.from_distance
        safe = 2 + self.mode_offset
        for frame in frames:
            first, second, left, right, mode = self._motion(frame)
            if left or right:
                self.has_echoed, self.assumed_mm_s = True, None
            if mode < safe:  # the echo outlives the command
                advance(first, second, 0, 0)
            elif self.assumed_mm_s:
                advance(first, second, *self.assumed_mm_s)
            else:
                advance(first, second, left, right)
        self.count_frames(now_ns, len(frames))
        self.raw_mode, self.mode, self.echo_left, self.echo_right = mode, mode - self.mode_offset, left, right

        latest = self.latest = [*frame]
        if len(frames) > 1:
            self._merge(frames[:-1])
        latest[self._at["oi_mode"]] = self.mode
        struct.pack_into(self._named_format, readings, 0, *self._named(latest))
        if (flags := [*self._flags(latest)]) != self.flags:
            self.flags = flags
            self._read_flags(readings)

    def _merge(self, earlier_frames: list[Frame]) -> None:
        for earlier in earlier_frames:
            for place in self._flag_places:
                self.latest[place] |= earlier[place]
            for place in self._summed_places:
                self.latest[place] += earlier[place]

    def _read_flags(self, readings: "array[float]") -> None:
        latest = self.latest

        def any_of(bits: list[tuple[int, int]]) -> bool:
            return any(latest[place] & mask for place, mask in bits)

        self.bumper = any_of(self._bump_bits)
        self.bump = self.bumper or any_of(self._virtual_wall_bits)
        self.lifted = any_of(self._drop_bits)
        self.cliff = any_of(self._cliff_bits)
        self.overcurrent = any_of(self._overcurrent_bits)
        self.button = any_of(self._button_bits)
        self.charger = any_of(self._charger_bits)
        for reading, value in enumerate((self.bump, self.lifted, self.cliff), self._summary_reading):
            readings[reading] = value
        for reading, (place, mask) in self._bits:
            readings[reading] = latest[place] & mask != 0
