"""Reads a recording in order, and tells a file that was cut short from one that is damaged."""

import io
import json
import mmap
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk
from mcap.stream_reader import get_chunk_data_stream
from mcap.writer import MCAP0_MAGIC

from robotd.errors import InputError, Location
from robotd.store.recording.format import FORMAT_VERSION, TOPICS, Kind, Setup, Sync, Tick

MAX_CHUNK_BYTES = 2**30
Record = Setup | Sync | Tick

_RECORD_HEAD = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<HIQQ")
_KINDS = {topic: kind for kind, topic in TOPICS.items()}
_OPCODES = frozenset(Opcode)
# Every chunk names its compression, this far from its start.
_CHUNK_MARK, _CHUNK_MARK_OFFSET = b"\x04\x00\x00\x00zstd", 37


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".mcap" or file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC


class RecordingReader:
    """Yields a Setup, a Sync and then consecutive Ticks, again and again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position_bytes = 0
        self.was_cut = False
        self._kinds: dict[int, Kind | None] = {}
        self._has_setup = False
        self._next_tick: int | None = None

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            # After a power cut, what had not reached the disk may read as zeros.
            head = file.read(len(MCAP0_MAGIC)).rstrip(b"\0")
            if not MCAP0_MAGIC.startswith(head):
                raise self._error("this is not an MCAP recording", "Name a file from the traces folder.")
            if not file.tell():
                self.was_cut = True
                return
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield from self._records(data)
        if not (self._has_setup or self.was_cut):
            raise self._error("robotd did not record this MCAP file", "Name a file from the traces folder.")

    def _records(self, data: mmap.mmap) -> Iterator[Record]:
        self.position_bytes = len(MCAP0_MAGIC)
        crc = zlib.crc32(MCAP0_MAGIC)
        while True:
            start = self.position_bytes
            try:
                opcode, body = _record_at(data, start)
                records = list(self._decode(opcode, body))
                if opcode == Opcode.DATA_END and struct.unpack("<I", body)[0] not in (0, crc):
                    raise ValueError("its checksum is wrong")
            except InputError:
                raise
            # mcap, zstandard, numpy and pydantic each have their own errors for bad bytes.
            except Exception as error:
                # Each write is synced before the next, so a power cut can only spoil the last one.
                finished = data[-len(MCAP0_MAGIC) :] == MCAP0_MAGIC
                if finished or data.find(_CHUNK_MARK, start + _CHUNK_MARK_OFFSET + 1) >= 0:
                    raise self._damaged() from error
                self.was_cut = True
                return
            if opcode == Opcode.DATA_END:
                if data.find(2 * MCAP0_MAGIC, start) >= 0:
                    raise self._error("several recordings are joined in this file", "Name them one by one.")
                return
            self.position_bytes += _RECORD_HEAD.size + len(body)
            crc = zlib.crc32(data[start : self.position_bytes], crc)
            yield from records

    def _decode(self, opcode: int, body: bytes) -> Iterator[Record]:
        if opcode == Opcode.MESSAGE:
            channel, _, time_ns, _ = _MESSAGE_HEAD.unpack_from(body)
            if kind := self._kinds[channel]:
                yield self._message(kind, time_ns, body[_MESSAGE_HEAD.size :])
        elif opcode == Opcode.CHANNEL:
            described = Channel.read(ReadDataStream(io.BytesIO(body)))
            self._kinds[described.id] = _KINDS.get(described.topic)
        elif opcode == Opcode.CHUNK:
            chunk = Chunk.read(ReadDataStream(io.BytesIO(body)))
            if chunk.uncompressed_size > MAX_CHUNK_BYTES:
                raise ValueError("a chunk is too large")
            stream, length = get_chunk_data_stream(chunk, validate_crc=True)
            inner, offset = stream.read(length), 0
            while offset < length:
                opcode, body = _record_at(inner, offset)
                offset += _RECORD_HEAD.size + len(body)
                yield from self._decode(opcode, body)

    def _message(self, kind: Kind, time_ns: int, payload: bytes) -> Record:
        if kind == Kind.TICK:
            tick = Tick.decode(time_ns, payload)
            if tick.number != self._next_tick:
                raise self._damaged()
            self._next_tick = tick.number + 1
            return tick
        if kind == Kind.SYNC:
            if not self._has_setup:
                raise self._damaged()
            sync = Sync.decode(payload)
            self._next_tick = sync.tick
            return sync
        fields = json.loads(payload)
        if fields["format"] > FORMAT_VERSION:
            cause = f"a newer robotd recorded this, in format {fields['format']}"
            raise self._error(cause, "Upgrade robotd to replay it.")
        self._has_setup, self._next_tick = True, None
        return Setup.model_validate(fields)

    def _damaged(self) -> InputError:
        cause = f"the recording is damaged near byte {self.position_bytes:,}"
        return self._error(cause, "Copy it again from the robot, or leave it out.")

    def _error(self, cause: str, next_step: str) -> InputError:
        return InputError(cause, next_step, Location(str(self.path)))


def _record_at(data: bytes | mmap.mmap, offset: int) -> tuple[int, bytes]:
    opcode, length = _RECORD_HEAD.unpack_from(data, offset)
    start = offset + _RECORD_HEAD.size
    if opcode not in _OPCODES or start + length > len(data):
        raise ValueError("no whole record is here")
    return opcode, data[start : start + length]
