"""The records of a recording, and their bytes. docs/formats.md is the specification."""

import io
import json
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel

from robotd.robot.devices import BASE, IMU, Received
from robotd.store.state_dir import Lineage

# Raise it also when the link or the safety layer answers the same bytes differently. A replay then follows
# what the earlier recordings did, and no longer expects today's answers of them.
FORMAT_VERSION = 2
# The key, in a tick's notes, of the [name, level] of each fault of the computer since the tick before.
HOST_FAULTS = "host_faults"
# Likewise, of what each board sent, with a character for each byte.
DEVICES = "devices"


class Kind(IntEnum):
    NEW_FILE = 0  # Only between the recorder and its writer. Its payload is the lineage.
    SETUP = 1
    SYNC = 2
    TICK = 3
    END = 4  # Only between the recorder and its writer: the run has ended in good order.
    STARTS = 5  # Likewise. Its payload lists the checkpoints that a replay of the file needs, as JSON.


TOPICS = {Kind.SETUP: "/robotd/setup", Kind.SYNC: "/robotd/sync", Kind.TICK: "/robotd/tick"}
ENCODINGS = {Kind.SETUP: "json", Kind.SYNC: "robotd.sync", Kind.TICK: "robotd.tick"}

_FRAME = struct.Struct("<BQI")
_TICK = struct.Struct("<QqIIIh?B5I")


class Setup(BaseModel):
    """What is needed to build the core that ran. It opens every file, and follows every reload."""

    format: int = FORMAT_VERSION
    robotd: str
    build: str
    cpu: str
    run: str
    unix_time: float
    lineage: Lineage
    seed: int
    config_file: str
    config: str
    hardware: Any
    streamed: list[str]
    sample: list[str]
    resumed_from: list[str]

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier link and safety layer than today's made it."""
        return self.format < FORMAT_VERSION


Reason = Literal["start", "rotation", "pause", "gap", "reload", "clip"]
HordePart = Literal["fresh", "unchanged", "included"]


@lru_cache(maxsize=256)
def _npy_header(kind: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """A sync holds hundreds of small arrays, and `np.save` would spend most of a tick on their headers."""
    buffer = io.BytesIO()
    npy.write_array_header_1_0(
        buffer, {"descr": npy.dtype_to_descr(kind), "fortran_order": False, "shape": shape}
    )
    return buffer.getvalue()


@dataclass
class Sync:
    """The state just before a tick, from which a replay can start."""

    reason: Reason
    tick: int
    core: Any
    horde: HordePart = "unchanged"
    layout: str = ""
    slots: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def encode(self) -> bytes:
        """JSON, then .npy arrays. An archive's checksums would cost the loop more than the copy does."""
        fields = {**vars(self), "arrays": list(self.arrays)}
        text = json.dumps(fields, separators=(",", ":")).encode()
        parts = [struct.pack("<I", len(text)), text]
        for array in self.arrays.values():
            parts += [_npy_header(array.dtype, array.shape), array.tobytes()]
        return b"".join(parts)

    @classmethod
    def decode(cls, data: bytes) -> "Sync":
        buffer = io.BytesIO(data)
        (length,) = struct.unpack("<I", buffer.read(4))
        fields = json.loads(buffer.read(length))
        fields["arrays"] = {name: np.load(buffer, allow_pickle=False) for name in fields["arrays"]}
        return cls(**fields)


def boards_bytes(notes: dict[str, Any]) -> dict[str, bytes]:
    return {name: text.encode("latin-1") for name, text in notes.get(DEVICES, {}).items()}


class Tick(NamedTuple):
    number: int
    time_ns: int
    base: bytes
    imu: bytes
    controls: Sequence[Sequence[Any]]
    sent: bytes
    learning: bool
    action: int
    behavior: bytes  # float64 per action, at a decision
    limit: int
    work_us: int
    input_crc: int
    readings_crc: int
    predictions: bytes  # float32 per demon of the sample
    notes: dict[str, Any]  # the notes of the agent's parts, HOST_FAULTS and DEVICES

    @property
    def received(self) -> Received:
        received = {BASE: self.base, IMU: self.imu}
        return received | boards_bytes(self.notes) if self.notes else received

    def encode(self) -> bytes:
        controls = json.dumps(self.controls).encode() if self.controls else b""
        notes = json.dumps(self.notes).encode() if self.notes else b""
        head = _TICK.pack(
            self.number, self.limit, self.work_us, self.input_crc, self.readings_crc, self.action,
            self.learning, len(self.behavior) // 8,
            len(self.base), len(self.imu), len(self.sent), len(controls), len(notes),
        )  # fmt: skip
        parts = (head, self.base, self.imu, self.sent, controls, notes, self.behavior, self.predictions)
        return b"".join(parts)

    @classmethod
    def decode(cls, time_ns: int, data: bytes) -> "Tick":
        number, limit, work_us, input_crc, readings_crc, action, learning, n_actions, *lengths = (
            _TICK.unpack_from(data)
        )
        imu_at = _TICK.size + lengths[0]
        sent_at = imu_at + lengths[1]
        controls_at = sent_at + lengths[2]
        notes_at = controls_at + lengths[3]
        behavior_at = notes_at + lengths[4]
        predictions_at = behavior_at + 8 * n_actions
        if predictions_at > len(data) or (len(data) - predictions_at) % 4:
            raise ValueError("a tick has the wrong length")
        return cls(
            number, time_ns, data[_TICK.size : imu_at], data[imu_at:sent_at],
            json.loads(data[controls_at:notes_at]) if lengths[3] else (), data[sent_at:controls_at],
            learning, action, data[behavior_at:predictions_at],
            limit, work_us, input_crc, readings_crc, data[predictions_at:],
            dict(json.loads(data[notes_at:behavior_at])) if lengths[4] else {},
        )  # fmt: skip


def frame(kind: Kind, time_ns: int, payload: bytes) -> bytes:
    """A record on its way from the recorder to the writer. Frames may be joined end to end."""
    return _FRAME.pack(kind, time_ns, len(payload)) + payload


def unframe(message: bytes) -> Iterator[tuple[int, int, bytes]]:
    end = 0
    while end < len(message):
        kind, time_ns, length = _FRAME.unpack_from(message, end)
        start = end + _FRAME.size
        end = start + length
        yield kind, time_ns, message[start:end]
