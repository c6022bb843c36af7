"""Writes recordings as MCAP, flushed every second, and keeps their folder under its cap."""

import contextlib
import json
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from mcap.writer import IndexType, Writer

from robotd import __version__
from robotd.config.schema import Config
from robotd.events import Event
from robotd.store.files import next_sequence_number, sync_file, sync_folder
from robotd.store.pieces import Inbox
from robotd.store.recording import starts
from robotd.store.recording.format import ENCODINGS, TOPICS, Kind, unframe
from robotd.store.state_dir import TRACES

FLUSH_EVERY_S = 1.0
KEEP_SUFFIX = ".keep"
OWN_NAME = re.compile(r"\d{8}-(robot|emulator)\.mcap")
_LIBRARY = "robotd"
# The magic number and the header record's fixed fields come before the library's name.
_LIBRARY_OFFSET = 25


class RecordingFile:
    """One MCAP file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._writer = Writer(file, index_types=IndexType.CHUNK, enable_data_crcs=True)
        self._writer.start(library=f"{_LIBRARY} {__version__}")
        self._channels: dict[int, int] = {
            kind: self._writer.register_channel(topic, ENCODINGS[kind], schema_id=0)
            for kind, topic in TOPICS.items()
        }

    def add(self, kind: int, time_ns: int, payload: bytes) -> None:
        self._writer.add_message(self._channels[kind], time_ns, payload, time_ns)

    def flush(self) -> None:
        """Ends a chunk. A file that is cut short can be read up to its last whole one."""
        self._writer.flush()
        self.file.flush()

    def finish(self) -> None:
        self._writer.finish()
        sync_file(self.file)


class RecordingWriter:
    """The half of recording that touches the disk. A disk's failure stops it until the next file is due."""

    def __init__(
        self,
        state_dir: Path,
        config: Config,
        clock_s: Callable[[], float] = time.monotonic,
        *,
        syncs: bool = True,
    ) -> None:
        """Unless it `syncs` every second, only a finished file is sure to outlast a power cut."""
        self._folder = state_dir / TRACES
        self._config = config.record
        self._clock_s = clock_s
        self._syncs = syncs
        self._inbox = Inbox()
        self._recording: RecordingFile | None = None
        self._lineage = ""
        self._flushed_s = self._clock_s()
        self._unflushed = False
        self._failing = False
        self._events: list[Event] = []

    def handle(self, piece: bytes) -> list[Event]:
        for kind, time_ns, payload in unframe(self._inbox.take(piece) or b""):
            try:
                if kind == Kind.NEW_FILE:
                    self._finish()
                    self._open(payload.decode())
                elif kind == Kind.END:
                    self._finish()
                elif self._recording and kind == Kind.STARTS:
                    limits = self._config.max_total_mb * 1e6, self._config.min_free_mb * 1e6
                    self._events += starts.keep(self._path, json.loads(payload), *limits)
                    self._delete_oldest(room_bytes=self._config.file_bytes)
                elif self._recording:
                    self._recording.add(kind, time_ns, payload)
                    self._unflushed = True
            except OSError as error:
                self._fail(error)
        return self.poll()

    def poll(self) -> list[Event]:
        if self._recording and self._unflushed and self._clock_s() - self._flushed_s >= FLUSH_EVERY_S:
            self._flushed_s, self._unflushed = self._clock_s(), False
            try:
                self._recording.flush()
                if self._syncs:
                    sync_file(self._recording.file)
                self._require_free_space()
            except OSError as error:
                self._fail(error)
        events, self._events = self._events, []
        return events

    def close(self) -> list[Event]:
        """The file of a run that was killed, or crashed, is left without an end, so that a replay says so."""
        try:
            if self._recording:
                self._recording.flush()
                sync_file(self._recording.file)
                self._recording.file.close()
                self._recording = None
        except OSError as error:
            self._fail(error)
        return self.poll()

    def _open(self, lineage: str) -> None:
        self._lineage = lineage
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path = path = self._folder / f"{next_sequence_number(self._folder):08d}-{lineage}.mcap"
        starts.delete_unused(self._folder, lineage)
        self._delete_oldest(room_bytes=self._config.file_bytes)
        self._require_free_space()
        self._recording = RecordingFile(path.open("xb"))
        sync_folder(self._folder)
        self._failing = False
        self._events.append(
            Event("recording", "info", {"message": f"Recording to {path}.", "file": str(path)})
        )

    def _finish(self) -> None:
        if self._recording:
            self._recording.finish()
            self._recording.file.close()
            self._recording = None
            self._delete_oldest(room_bytes=0)

    def _require_free_space(self) -> None:
        if shutil.disk_usage(self._folder).free < self._config.min_free_mb * 1e6:
            raise OSError(f"less than {self._config.min_free_mb:g} MB of the disk is free")

    def _fail(self, error: OSError) -> None:
        if self._recording:
            with contextlib.suppress(OSError):
                self._recording.file.close()
            self._recording = None
        if not self._failing:
            message = f"Recording has stopped: {error}. The robot carries on, and the next file tries again."
            self._events.append(Event("recording_stopped", "error", {"message": message}))
        self._failing = True

    def _delete_oldest(self, room_bytes: int) -> None:
        sizes = {
            path: path.stat().st_size + starts.size_bytes(path)
            for path in sorted(self._folder.glob(f"*-{self._lineage}.mcap"))
            if _may_delete(path)
        }
        excess_bytes = sum(sizes.values()) + room_bytes - self._config.max_total_mb * 1e6
        # The newest stays, whatever its size: it holds the sequence number, and what just happened.
        for path in list(sizes)[:-1]:
            if excess_bytes <= 0:
                break
            path.unlink(missing_ok=True)
            starts.delete(path)
            excess_bytes -= sizes[path]
            message = f"Deleted the oldest recording, to stay under {self._config.max_total_mb:g} MB."
            fields = {"message": message, "file": str(path), "bytes": sizes[path]}
            self._events.append(Event("recording_deleted", "info", fields))


def _may_delete(path: Path) -> bool:
    marks = (path.with_suffix(KEEP_SUFFIX), path.with_name(path.name + KEEP_SUFFIX))
    if not OWN_NAME.fullmatch(path.name) or path.is_symlink() or any(mark.exists() for mark in marks):
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_LIBRARY_OFFSET + len(_LIBRARY))
    except OSError:
        return False
    return not head or head[_LIBRARY_OFFSET:] == _LIBRARY.encode()
