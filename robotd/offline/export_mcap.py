"""Signals and predictions as MCAP, in JSON channels that robotics viewers plot."""

import json
import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from mcap.reader import NonSeekingReader
from mcap.well_known import MessageEncoding, SchemaEncoding
from mcap.writer import MCAP0_MAGIC, Writer

from robotd import __version__
from robotd.offline.export_columns import Columns
from robotd.offline.playback import Playback

SIGNALS, PREDICTIONS = "/signals", "/predictions"
_LIBRARY = "robotd-export"
_HEADER_BYTES = 64
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def is_mcap_export(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    return head.startswith(MCAP0_MAGIC) and _LIBRARY.encode() in head


class McapExport:
    """Viewers want one schema for a topic, so it names the fields of every config on the way."""

    def __init__(self, file: BinaryIO, demons: Sequence[str]) -> None:
        self._file = file
        self._columns = Columns(demons)
        self._fields: dict[str, dict[str, None]] = {SIGNALS: {"tick": None}, PREDICTIONS: {}}
        self._channels: dict[str, int] = {}

    def add_row(self, tick: int, time_ns: int, playback: Playback) -> None:
        columns = self._columns
        if columns.follow(playback):
            self._fields[SIGNALS] |= dict.fromkeys(columns.signal_names)
            self._fields[PREDICTIONS] |= dict.fromkeys(columns.demon_names)
            if not self._channels:
                self._start()
        signals = {"tick": tick} | _finite(columns.signal_names, playback.signal_values())
        self._add(SIGNALS, time_ns, _encode(signals).encode())
        predictions = _finite(columns.demon_names, columns.predictions(playback))
        self._add(PREDICTIONS, time_ns, _encode(predictions).encode())

    def finish(self) -> None:
        self._writer.finish()
        if self._schemas == self._current_schemas():
            return
        with tempfile.TemporaryFile(dir=Path(self._file.name).parent) as first_draft:
            self._file.seek(0)
            shutil.copyfileobj(self._file, first_draft)
            first_draft.seek(0)
            self._file.seek(0)
            self._file.truncate()
            self._start()
            for _, channel, message in NonSeekingReader(first_draft).iter_messages(log_time_order=False):
                self._add(channel.topic, message.log_time, message.data)
            self._writer.finish()

    def _current_schemas(self) -> dict[str, str]:
        return {
            topic: _encode({"type": "object", "properties": {name: {"type": "number"} for name in names}})
            for topic, names in self._fields.items()
        }

    def _start(self) -> None:
        writer = self._writer = Writer(self._file)
        writer.start(library=f"{_LIBRARY} {__version__}")
        self._schemas = self._current_schemas()
        for topic, text in self._schemas.items():
            name = f"robotd.{topic.removeprefix('/').capitalize()}"
            schema = writer.register_schema(name, SchemaEncoding.JSONSchema, text.encode())
            self._channels[topic] = writer.register_channel(topic, MessageEncoding.JSON, schema)

    def _add(self, topic: str, time_ns: int, data: bytes) -> None:
        self._writer.add_message(self._channels[topic], time_ns, data, time_ns)


def _finite(names: Sequence[str], values: Sequence[float]) -> dict[str, float]:
    """JSON has no NaN."""
    return {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}
