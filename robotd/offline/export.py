"""Signals and predictions as CSV, a row a tick."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from robotd.core.blueprint import Blueprint
from robotd.errors import InputError, suggest
from robotd.offline.playback import Playback

# A spreadsheet has 16,384 columns.
MAX_DEMONS = 16_000
_NOT_FINITE = re.compile(r"-?(nan|inf)")


class CsvExport:
    """Where the config changes on the way, later columns are added at the right, and empty until then."""

    def __init__(self, file: BinaryIO, demons: Sequence[str]) -> None:
        self._file = file
        self._wanted = demons
        self._columns: dict[tuple[bool, str], int] = {}
        self._headed_columns = 0
        self._source: tuple[Blueprint, Sequence[str]] | None = None

    def add_row(self, tick: int, playback: Playback) -> None:
        source = self._source
        if not (source and source[0] is playback.blueprint and source[1] is playback.signal_names):
            self._lay_out(playback.blueprint, playback.signal_names)
        values = [*playback.signal_values(), *playback.agent.horde.predictions[self._slots].tolist()]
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

    def _lay_out(self, blueprint: Blueprint, signal_names: Sequence[str]) -> None:
        demons = _chosen_demons(blueprint, self._wanted)
        self._slots = blueprint.slot_of[np.array(demons, np.intp)]
        names = [(False, name) for name in signal_names]
        names += [(True, blueprint.catalog.name(demon)) for demon in demons]
        places = [self._columns.setdefault(name, len(self._columns)) for name in names]
        self._order = np.argsort(places).tolist()
        cells = [""] * len(self._columns)
        for (is_demon, _), place in zip(names, places, strict=True):
            cells[place] = "%.9g" if is_demon else "%.15g"
        self._row_format = ",".join(["%d", *cells]) + "\n"
        if self._source is None:
            self._write_header()
        self._source = blueprint, signal_names

    def _write_header(self) -> None:
        self._file.write((",".join(["tick", *(_as_text(name) for _, name in self._columns)]) + "\n").encode())
        self._headed_columns, self._first_row_at = len(self._columns), self._file.tell()


def _as_text(name: str) -> str:
    if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")):
        name = f"'{name}"
    # Spreadsheets in many countries split at semicolons.
    return '"' + name.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', name) else name


def _chosen_demons(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    catalog = blueprint.catalog
    spans = [] if names else [range(catalog.count)]
    for name in names:
        if family := catalog.families.get(name):
            spans.append(range(family.first, family.first + family.size))
        elif (demon := catalog.find(name)) is not None:
            spans.append(range(demon, demon + 1))
        else:
            raise InputError(f"no demon is named '{name}'", suggest(name, catalog.some_names()))
    if (count := sum(map(len, spans))) > MAX_DEMONS:
        cause = f"{count:,} demons are too many to export, and {MAX_DEMONS:,} is the most"
        raise InputError(cause, "Choose some with --demon NAME, which also takes a family's name.")
    return list(dict.fromkeys(demon for span in spans for demon in span))
