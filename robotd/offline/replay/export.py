"""Signals and predictions as CSV, a row a tick, or as MCAP in JSON channels that robotics viewers plot."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from mcap.reader import NonSeekingReader
from mcap.well_known import MessageEncoding, SchemaEncoding
from mcap.writer import MCAP0_MAGIC, Writer

from robotd import __version__
from robotd.compiler.blueprint import Blueprint
from robotd.errors import InputError
from robotd.offline.replay.playback import Playback, require_demons
from robotd.scoring.tap import demons_named

# A spreadsheet has 16,384 columns.
MAX_DEMONS = 16_000


class Columns:
    """The signals, and the wanted demons and families; with none wanted, every demon."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self.signal_names: Sequence[str] = ()
        self.demon_names: list[str] = []
        self._wanted = wanted
        self._blueprint: Blueprint | None = None

    def follow(self, playback: Playback) -> bool:
        """Call on every tick. True on the first, and whenever the names may have changed."""
        blueprint = playback.blueprint
        if blueprint is self._blueprint and playback.signal_names is self.signal_names:
            return False
        if self._blueprint is None:
            require_demons(playback, self._wanted)
        self._blueprint, self.signal_names = blueprint, playback.signal_names
        demons = _chosen_demons(blueprint, self._wanted)
        self.demon_names = [blueprint.catalog.name(demon) for demon in demons]
        self._slots = blueprint.slot_of[np.array(demons, np.intp)]
        playback.agent.horde.make_prompt(self._slots)
        playback.agent.horde.catch_up()
        return True

    def predictions(self, playback: Playback) -> list[float]:
        if not playback.agent.steps:  # None has been made yet.
            return [np.nan] * len(self._slots)
        values: list[float] = playback.agent.horde.predictions[self._slots].tolist()
        return values


def _chosen_demons(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    spans = [demons_named(blueprint, name) for name in names] or [range(blueprint.n_demons)]
    if (count := sum(map(len, spans))) > MAX_DEMONS:
        cause = f"{count:,} demons are too many to export, and {MAX_DEMONS:,} is the most"
        raise InputError(cause, "Choose some with --demon NAME, which also takes a family's name.")
    return list(dict.fromkeys(demon for span in spans for demon in span))


_NOT_FINITE = re.compile(r"-?(nan|inf)")


class CsvExport:
    """Where the config changes on the way, later columns are added at the right, and empty until then."""

    def __init__(self, file: BinaryIO, demons: Sequence[str]) -> None:
        self._file = file
        self._chosen = Columns(demons)
        self._columns: dict[tuple[bool, str], int] = {}
        self._headed_columns = 0

    def add_row(self, tick: int, _time_ns: int, playback: Playback) -> None:
        if self._chosen.follow(playback):
            self._lay_out()
        values = [*playback.signal_values(), *self._chosen.predictions(playback)]
        line = self._row_format % (tick, *map(values.__getitem__, self._order))
        self._file.write((_NOT_FINITE.sub("", line) if "n" in line else line).encode())

    def finish(self) -> None:
        if self._headed_columns == len(self._columns):
            return
        with tempfile.TemporaryFile(dir=Path(self._file.name).parent) as rows:
            self._file.seek(self._first_row_at)
            shutil.copyfileobj(self._file, rows)
            rows.seek(0)
            self._file.seek(0)
            self._write_header()
            for row in rows:
                self._file.write(row[:-1] + b"," * (len(self._columns) - row.count(b",")) + b"\n")

    def _lay_out(self) -> None:
        names = [(False, name) for name in self._chosen.signal_names]
        names += [(True, name) for name in self._chosen.demon_names]
        places = [self._columns.setdefault(name, len(self._columns)) for name in names]
        self._order = np.argsort(places).tolist()
        cells = [""] * len(self._columns)
        for (is_demon, _), place in zip(names, places, strict=True):
            cells[place] = "%.9g" if is_demon else "%.15g"
        self._row_format = ",".join(["%d", *cells]) + "\n"
        if not self._file.tell():
            self._write_header()

    def _write_header(self) -> None:
        self._file.write((",".join(["tick", *(as_text(name) for _, name in self._columns)]) + "\n").encode())
        self._headed_columns, self._first_row_at = len(self._columns), self._file.tell()


def as_text(name: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")):
        name = f"'{name}"
    # Spreadsheets in many countries split at semicolons.
    return '"' + name.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', name) else name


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
