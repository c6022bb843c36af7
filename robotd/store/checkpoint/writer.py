"""The half of saving that touches the disk, and the messages that feed it."""

import contextlib
import io
import json
import time
from pathlib import Path

import numpy as np

from robotd.arrays import Keys
from robotd.config.schema import Config
from robotd.errors import InputError
from robotd.events import Event
from robotd.store.checkpoint.file import AddWeights, Extras, Header, Traits, Weights, weight_bytes, writing
from robotd.store.checkpoint.folder import CheckpointStore
from robotd.store.files import PARTIAL_SUFFIX
from robotd.store.pieces import Inbox

_KEYS, _BEGIN, _WEIGHTS, END_MESSAGE = b"K", b"B", b"W", b"E"


def keys_message(keys: Keys, *, first: bool) -> bytes:
    """A save opens with its keys, in as many messages as it likes."""
    return _KEYS + bytes((first,)) + keys.tobytes()


def begin_message(header: Header, extras: Extras, description: bytes = b"{}") -> bytes:
    """`description` is more of the header, as JSON. It may be long, and so is encoded beforehand."""
    buffer = io.BytesIO()
    fields = {"header": header.model_dump(), "extras": list(extras)}
    buffer.write(_BEGIN + json.dumps(fields).encode() + b"\n" + description + b"\n")
    for array in extras.values():
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def weights_message(weights: Weights, traits: Traits) -> bytes:
    return b"".join((_WEIGHTS, traits.tobytes(), weights.data))


class SaveResult(Event):
    """The writer's answer to a save. It travels and is logged as an event, but is acted on by these two."""

    saved: bool
    aside: bool  # It was of unused weights, not of the running agent.


class _AbandonedError(Exception):
    pass


class CheckpointWriter:
    """A save that fails, or is never ended, leaves the folder as it was."""

    def __init__(self, state_dir: Path, config: Config) -> None:
        self._state_dir = state_dir
        self._config = config.checkpoints
        self._floor_bytes = config.record.min_free_mb * 1e6
        self._events: list[Event] = []
        self._inbox = Inbox()
        self._keys = bytearray()
        self._file = contextlib.ExitStack()
        self._add: AddWeights | None = None
        self._unused = False

    def handle(self, piece: bytes) -> list[Event]:
        if (message := self._inbox.take(piece)) is None:
            return []
        self._take(message)
        events, self._events[:] = self._events.copy(), []
        return events

    def _take(self, message: bytes) -> None:
        try:
            if message.startswith(_KEYS):
                if message[1]:
                    self.close()
                self._keys += message[2:]
            elif message.startswith(_BEGIN):
                self._begin(io.BytesIO(message[1:]))
            elif self._add and message.startswith(_WEIGHTS):
                demons = (len(message) - 1) // self._demon_bytes
                traits = np.frombuffer(message, self._traits_type, demons, offset=1)
                self._add(np.frombuffer(message, np.float32, offset=1 + traits.nbytes), traits)
            elif self._add:
                self._end()
        except (OSError, InputError) as error:
            self.close()
            text = f"Saving a checkpoint failed: {error}. Earlier ones are intact, and the next tries again."
            self._answer(
                SaveResult("checkpoint_failed", "error", {"message": text, "unused": self._unused}),
                saved=False,
            )

    def poll(self) -> list[Event]:
        return []

    def close(self) -> list[Event]:
        self._add, self._keys = None, bytearray()
        with contextlib.suppress(_AbandonedError, OSError), self._file:
            raise _AbandonedError
        return []

    def _begin(self, message: io.BytesIO) -> None:
        fields = json.loads(message.readline())
        header = Header.model_validate(fields["header"] | json.loads(message.readline()))
        self._unused, self._traits_type = header.unused, header.traits_type
        extras = {name: np.load(message, allow_pickle=False) for name in fields["extras"]}
        self._store = CheckpointStore(self._state_dir, header.lineage, self._config)
        self._store.events = self._events
        self._path = self._store.next_path(header)
        self._demon_bytes = weight_bytes(header.rows) + self._traits_type.itemsize
        self._began_s = time.monotonic()
        for leftover in self._store.folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        keys = np.frombuffer(bytes(self._keys), np.uint64).reshape(-1, 2)
        if not header.unused:
            self._store.make_room(keys.nbytes + len(keys) * self._demon_bytes + message.tell())
        self._add = self._file.enter_context(writing(self._path, header, keys, extras))

    def _end(self) -> None:
        self._add = None
        self._file.close()
        fields = {
            "message": "Kept aside the weights that are no longer used."
            if self._unused
            else "Saved a checkpoint.",
            "unused": self._unused,
            "file": str(self._path),
            "bytes": self._path.stat().st_size,
            "seconds": round(time.monotonic() - self._began_s, 3),
        }
        self._answer(SaveResult("checkpoint", "info", fields), saved=True)
        self._store.tidy(self._floor_bytes)

    def _answer(self, result: SaveResult, *, saved: bool) -> None:
        result.saved, result.aside = saved, self._unused
        self._events.append(result)
