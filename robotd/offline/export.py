"""Signals and predictions as CSV, a row a tick."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from robotd.offline.export_columns import Columns
from robotd.offline.playback import Playback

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
