"""Signals and predictions as CSV, a row a tick, or as MCAP in JSON channels that robotics viewers plot."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from mcap.reader import NonSeekingReader
from mcap.well_known import MessageEncoding, SchemaEncoding
from mcap.writer import MCAP0_MAGIC, Writer
from numpy.typing import NDArray

from robotd import __version__
from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.errors import InputError
from robotd.offline.replay.blocks import Block
from robotd.scoring.tap import demons_named

# A spreadsheet has 16,384 columns.
MAX_DEMONS = 16_000


def keep_predictions(block: Block, wanted: Sequence[str]) -> list[str]:
    """Of the wanted demons and families; with none wanted, of every demon. Gives their names."""
    blueprint = block.agent.blueprint
    block.keep_predictions(demons := _chosen_demons(blueprint, wanted))
    return [blueprint.catalog.name(demon) for demon in demons]


def _chosen_demons(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    spans = [demons_named(blueprint, name) for name in names] or [range(blueprint.n_demons)]
    if (count := sum(map(len, spans))) > MAX_DEMONS:
        cause = f"{count:,} demons are too many to export, and {MAX_DEMONS:,} is the most"
        raise InputError(cause, "Choose some with --demon NAME, which also takes a family's name.")
    return list(dict.fromkeys(demon for span in spans for demon in span))


def _cells(values: Floats, formats: Sequence[str]) -> NDArray[Any]:
    """[tick, column] as text, empty where not finite. A value like the one above shares its text."""
    columns = np.ascontiguousarray(np.where(np.isfinite(values), values, np.nan).T)
    bits, changes = columns.view(np.int64), np.ones(columns.shape, np.bool_)
    changes[:, 1:] = bits[:, 1:] != bits[:, :-1]
    counts, changed = changes.sum(axis=1).tolist(), columns[changes]
    pattern = "".join(f"{each}\n" * count for each, count in zip(formats, counts, strict=True))
    texts = np.array((pattern % tuple(changed.tolist())).split("\n"), object)
    texts[:-1][np.isnan(changed)] = ""
    cells: NDArray[Any] = texts[(changes.cumsum().reshape(changes.shape) - 1).T]
    return cells


class CsvExport:
    """Where the config changes on the way, later columns are added at the right, and empty until then."""

    def __init__(self, file: BinaryIO, demons: Sequence[str]) -> None:
        self._file = file
        self._demons = demons
        self._columns: dict[tuple[bool, str], int] = {}
        self._headed_columns = 0

    def follow(self, block: Block) -> None:
        if not block.in_span:
            return
        names = [(False, name) for name in block.signal_names]
        names += [(True, name) for name in keep_predictions(block, self._demons)]
        self._places = [0, *(1 + self._columns.setdefault(name, len(self._columns)) for name in names)]
        self._formats = ["%d", *("%.9g" if is_demon else "%.15g" for is_demon, _ in self._columns)]
        if not self._file.tell():
            self._write_header()

    def add(self, block: Block) -> None:
        if block.in_span:
            values = np.full((block.count, len(self._formats)), np.nan)
            values[:, self._places] = np.column_stack([block.ticks, block.signals, block.predictions])
            lines = map(",".join, _cells(values, self._formats).tolist())
            self._file.write("\n".join([*lines, ""]).encode())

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
        self._demons = demons
        self._fields: dict[str, dict[str, None]] = {SIGNALS: {"tick": None}, PREDICTIONS: {}}
        self._channels: dict[str, int] = {}

    def follow(self, block: Block) -> None:
        if not block.in_span:
            return
        names = {SIGNALS: ["tick", *block.signal_names], PREDICTIONS: keep_predictions(block, self._demons)}
        self._formats = {}
        for topic, fields in names.items():
            self._fields[topic] |= dict.fromkeys(fields)
            self._formats[topic] = [f"{_encode(name).replace('%', '%%')}:%r" for name in fields]
        self._formats[SIGNALS][0] = '"tick":%d'
        if not self._channels:
            self._start()

    def add(self, block: Block) -> None:
        if not block.in_span:
            return
        signals = _cells(np.column_stack([block.ticks, block.signals]), self._formats[SIGNALS]).tolist()
        predictions = _cells(block.predictions, self._formats[PREDICTIONS]).tolist()
        for time_ns, *rows in zip(block.times_ns.tolist(), signals, predictions, strict=True):
            for topic, cells in zip((SIGNALS, PREDICTIONS), rows, strict=True):
                self._add(topic, time_ns, f"{{{','.join(filter(None, cells))}}}".encode())  # JSON has no NaN.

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
