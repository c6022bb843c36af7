"""The base's sensor stream: `19, length, id, data, ..., checksum`, to values."""

import struct
from collections.abc import Sequence
from typing import Any

from robotd.protocol.profile import BaseProfile

HEADER = 19
_FRAMING_BYTES = 3
# The manuals and the drivers disagree on whether the sum includes the header. So many frames in a row decide.
_FRAMES_TO_CHANGE_RULE = 4
_STATE = ("bad_frames", "other_checksum_frames", "foreign_bytes", "frame_sum")


def frame_bytes(profile: BaseProfile, packet_ids: Sequence[int]) -> int:
    return _FRAMING_BYTES + sum(1 + profile.data_bytes(packet_id) for packet_id in packet_ids)


class StreamParser:
    """Finds the frames of one packet list in bytes that arrive in any chunks, among any garbage."""

    def __init__(self, profile: BaseProfile, packet_ids: Sequence[int]) -> None:
        self.names = tuple(name for packet_id in packet_ids for name in profile.contents[packet_id])
        self.size = frame_bytes(profile, packet_ids)
        self.pending = b""
        self.bad_frames = 0
        self.other_checksum_frames = 0  # since the last good one: those that the other rule would accept
        self.foreign_bytes = 0
        self._ids = tuple(packet_ids)
        self._opening = bytes([HEADER, self.size - _FRAMING_BYTES, packet_ids[0]])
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
        frames = []
        used = search = 0
        while (start := data.find(self._opening, search)) >= 0 and (end := start + self.size) <= len(data):
            total = sum(data[start:end]) & 0xFF
            ids_match = struct.unpack_from(self._ids_format, data, start) == self._ids
            if ids_match and total == HEADER - self.frame_sum:
                self.other_checksum_frames += 1
                if self.other_checksum_frames >= _FRAMES_TO_CHANGE_RULE:
                    self.frame_sum = total
            if ids_match and total == self.frame_sum:
                self.other_checksum_frames = 0
                self.foreign_bytes += start - used
                frames.append(struct.unpack_from(self._values_format, data, start))
                used = search = end
            else:
                self.bad_frames += 1
                search = start + 1
        if start < 0:
            start = max(search, len(data) - len(self._opening) + 1)
        self.foreign_bytes += start - used
        self.pending = data[start:]
        return frames

    def snapshot(self) -> dict[str, Any]:
        return {"pending": self.pending.hex()} | {name: getattr(self, name) for name in _STATE}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.pending = bytes.fromhex(snapshot["pending"])
        for name in snapshot.keys() & _STATE:
            setattr(self, name, snapshot[name])
