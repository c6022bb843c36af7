"""Streams a table's rows as blocks of numbers, in constant memory.

numpy parses a block of plain numbers at once. Only a block that it cannot take is read cell by cell.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from robotd.errors import InputError, Location, suggest
from robotd.store.table.cells import (
    ONE_COLUMN,
    SPACES,
    Decimal,
    NumberReader,
    Row,
    fold,
    is_number,
    is_value,
    names_in,
    plain_value,
    respell,
    split_rows,
)
from robotd.store.table.header import find_format, format_for, only_values
from robotd.store.table.ticks import EMPTY, MAX_COLUMNS, Rows, finite
from robotd.store.table.times import SECONDS, TimeUnit, clock_seconds, likelier_units

MAX_LINE_CHARACTERS = 2**20
SAMPLE_LINES = 200
BLOCK_CHARACTERS = 2**16

_SUMMARIES = frozenset({"total", "totals", "subtotal", "grand total", "sum", "mean", "average"})
# Not a spreadsheet's #N/A or #DIV/0!.
_REMARK = re.compile(r"#(?![A-Z][A-Z/0]*[!?]?$)")


class TableOptions(NamedTuple):
    time_column: str | None = None
    time_unit: TimeUnit = "s"
    decimal: Decimal | None = None
    columns: str | Sequence[str] | None = None  # names, or one text with commas between them


class _Lines:
    """A file's lines, one by one or many at once."""

    def __init__(self, source: TextIO, file: str) -> None:
        self._source, self._file = source, file
        self.count = self.characters = 0

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self.read(0), "")

    def read(self, characters: int) -> str:
        """So many characters, and the rest of the line that they end in."""
        text = self._source.read(characters) + self._source.readline(MAX_LINE_CHARACTERS + 1)
        self.characters += len(text)
        self.count += text.count("\n", 0, -1) + bool(text)
        if len(text) - text.rfind("\n", 0, -1) - 1 > MAX_LINE_CHARACTERS:
            cause = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            raise InputError(cause, "Check that the file is a table.", Location(self._file, self.count))
        return text.replace("\ufeff", "")  # Logs that were joined each bring their own.


class _Wanted(NamedTuple):
    columns: Sequence[int]
    needed: int  # So many of them must hold numbers. In the rest, text is unknown.
    words: Mapping[int, Callable[[str], float]]  # by place in `columns`


class Table:
    def __init__(self, path: Path, expected: Collection[str], options: TableOptions) -> None:
        """`expected` holds the names that the caller may look for."""
        self.file = str(path)
        self.progress = 0.0
        self._path = path
        with self._opened() as lines:
            sample = list(islice(lines, SAMPLE_LINES))
            if options.columns is None:
                looked_for = {*expected, *filter(None, [options.time_column])}
                self._format = find_format(sample, set(map(fold, looked_for)), self.file)
            else:
                given = options.columns.split(",") if isinstance(options.columns, str) else options.columns
                self._format = format_for(given, sample, self.file)
            separator, header, first_data_line = self._format
            self.header = Location(self.file, header.line or None)
            self._written_names = names_in(header.cells)
            self.names = self._column_names(expected)
            records = split_rows(chain(sample, lines), separator, self.file)
            rows = (row for row in records if row.line >= first_data_line and not self._is_header(row))
            first_rows = [row for row in islice(rows, SAMPLE_LINES) if not self._is_prose(row)]
        above = split_rows(sample[: (header.line or first_data_line) - 1], separator, self.file)
        self._numbers_above = [row.line for row in above if only_values(row)]
        self.skipped_lines = self.first_skipped_line = 0
        cells = [row.cells[: len(self.names)] for row in first_rows]
        filled = {column: cell for row in cells for column, cell in enumerate(row) if cell.strip()}
        numeric = {column for row in cells for column, cell in enumerate(row) if is_value(cell)}
        self.text_columns = filled.keys() - numeric
        # Such as `20 mm`: whoever wrote it expects a signal.
        self.unread = [
            self.names[column]
            for column in sorted(self.text_columns)
            if re.fullmatch(r"\W*\d[\d.,]*\D*", filled[column])
        ]
        # A first column of labels may hold any word. One of numbers or times cannot.
        self._labelled = 0 in self.text_columns and not all(re.search(r"\d:\d", row[0]) for row in cells[:2])
        self._fewest_cells = max(numeric, default=0) + 1
        # Semicolons come from spreadsheets in whose language 1.500 is a whole number.
        self._numbers = NumberReader(cells, options.decimal, doubt_points=separator == ";")
        self._time_unit = options.time_unit
        self._time = None if options.time_column is None else self.column(options.time_column)
        self.time_column = None if self._time is None else self.names[self._time]
        self.timed = self._time is not None
        if self._time is not None:
            self._check_time_unit(self._time, first_rows)

    def column(self, name: str) -> int:
        if name in (names := respell(self.names, [name])):
            return names.index(name)
        raise InputError(f"no column is named '{name}'", suggest(name, self.names), self.header)

    def blocks(
        self, columns: Sequence[int], needed: int, words: Mapping[int, Callable[[str], float]]
    ) -> Iterator[Rows]:
        """From the top. A bad row raises its error once those before it have been given.

        The first `needed` columns must hold numbers, unless `words` has a reader for their place.
        """
        wanted = _Wanted(columns, needed, words)
        self.skipped_lines = len(self._numbers_above)
        self.first_skipped_line = min(self._numbers_above, default=0)
        with self._opened() as lines:
            size = self._path.stat().st_size
            for _ in islice(lines, self._format.first_data_line - 1):
                pass
            first_line = lines.count + 1
            while text := lines.read(BLOCK_CHARACTERS):
                self.progress = min(lines.characters / size, 1.0)
                if rows := self._in_bulk(text, first_line, wanted):
                    yield rows
                else:
                    yield from self._cell_by_cell(text, first_line, lines, wanted)
                first_line = lines.count + 1

    def _in_bulk(self, text: str, first_line: int, wanted: _Wanted) -> Rows | None:
        """None unless every line is a whole row, with a plain value wherever one is wanted."""
        separator, width = self._format.separator, len(self.names)
        if separator != ";":
            text = text.replace(";\n", "\n")
        plain = self._numbers.with_points(text)
        if not plain or plain.isspace() or '"' in plain or "#" in plain:
            return None
        lines = plain.removesuffix("\n").split("\n")
        as_words = {wanted.columns[place] for place in wanted.words}
        as_numbers = {column for place, column in enumerate(wanted.columns) if place not in wanted.words}
        if self._time is not None:
            (as_words if self._time in self.text_columns else as_numbers).add(self._time)
        # Without a number to fail on, a header or a row of totals would pass for a row.
        if 0 not in self.text_columns | as_words:
            as_numbers.add(0)
        if not as_numbers or as_numbers & as_words:
            return None
        delimiter = None if separator in (SPACES, ONE_COLUMN) else separator
        spare = max(lines[0].count(delimiter) + 1 - width, 0) if delimiter else 0
        try:
            table = _parsed(lines, delimiter, width + spare, as_numbers)
            if len(table) != len(lines) or any("".join(table[str(width + n)]).strip() for n in range(spare)):
                return None
            if not (self._labelled or 0 in as_numbers) and any(map(_is_summary, set(table["0"]))):
                return None
            values = np.empty((len(table), len(wanted.columns)))
            for place, column in enumerate(wanted.columns):
                if place in wanted.words:
                    numbers = {cell: wanted.words[place](cell) for cell in set(table[str(column)])}
                    values[:, place] = [numbers[cell] for cell in table[str(column)]]
                else:
                    values[:, place] = table[str(column)]
            if self._time is None:
                times_s = np.zeros(len(table))
            elif self._time in as_numbers:
                times_s = table[str(self._time)] * SECONDS[self._time_unit]
            else:
                times_s = np.array([self._seconds(cell, self._time) for cell in table[str(self._time)]])
        except (ValueError, InputError):
            return None
        # A row without a time is a fault, and one without anything may be blank.
        if not np.isfinite(times_s).all() or (not self.timed and (values == EMPTY).all(axis=1).any()):
            return None
        return Rows(first_line + np.arange(len(table)), times_s, values)

    def _cell_by_cell(self, text: str, first_line: int, following: _Lines, wanted: _Wanted) -> Iterator[Rows]:
        lines: list[int] = []
        times_s: list[float] = []
        values: list[list[float]] = []
        doubt = fault = None
        records = split_rows(
            re.findall(".*\n|.+", text), self._format.separator, self.file, first_line, following
        )
        try:
            for row in self._whole_rows(records, following):
                numbers = []
                for place, column in enumerate(wanted.columns):
                    cell = row.cells[column]
                    try:
                        if place in wanted.words:
                            numbers.append(wanted.words[place](cell))
                        else:
                            numbers.append(self._numbers.read(cell, column) if cell.strip() else EMPTY)
                    except InputError as error:
                        if place < wanted.needed:
                            raise self._in_cell(error, row, column) from None
                        if not doubt and is_value(cell):
                            doubt = self._in_cell(error, row, column)
                        numbers.append(math.nan)
                try:
                    times_s.append(
                        0 if self._time is None else self._seconds(row.cells[self._time], self._time)
                    )
                except InputError as error:
                    raise self._in_cell(error, row, self._time or 0) from None
                lines.append(row.line)
                values.append(numbers)
        except InputError as error:
            fault = error
        if lines:
            yield Rows(np.array(lines), np.array(times_s, float), np.array(values, float), doubt)
        if fault:
            raise fault

    def _whole_rows(self, records: Iterator[Row], following: Iterable[str]) -> Iterator[Row]:
        """With a cell for every column. Only blank cells may be added, and only text left off."""
        width = len(self.names)
        for row in records:
            cells = row.cells
            if self._is_header(row) or (not self._labelled and _REMARK.match(cells[0])):
                continue
            if not self._labelled and _is_summary(cells[0]):
                raise self._error(row.line, "this row sums up the others, and is no tick", "Remove it.")
            if self._is_prose(row):
                self._skip(row)
            elif len(cells) >= width and not any(map(str.strip, cells[width:])):
                yield row
            elif self._fewest_cells <= len(cells) < width and cells[-1].strip():
                yield Row(row.line, cells + [""] * (width - len(cells)))
            elif len(cells) < width and not any(records) and not any(map(str.strip, following)):
                self._skip(row)  # The capture was stopped in the middle of its last line.
            else:
                header = f"the header on line {self.header.line}" if self.header.line else "--columns"
                next_step = "Complete the row, or remove it."
                if len(cells) > width:
                    next_step = (
                        "Put quotes around any cell that holds the separator, such as a decimal comma."
                    )
                raise self._error(
                    row.line, f"the row has {len(cells)} cells, and {header} has {width}", next_step
                )

    def _is_header(self, row: Row) -> bool:
        """It comes again in logs that were joined."""
        return row.cells[0].strip() == self._written_names[0] and names_in(row.cells) == self._written_names

    def _is_prose(self, row: Row) -> bool:
        """Such as a program prints between its rows: words that do not fit the columns."""
        if len(row.cells) == len(self.names):
            return False
        return not (row.cells[0].lstrip()[:1].isdigit() or any(map(is_value, row.cells)))

    def _skip(self, row: Row) -> None:
        self.skipped_lines += 1
        self.first_skipped_line = self.first_skipped_line or row.line

    def _seconds(self, cell: str, column: int) -> float:
        text = cell.strip()
        if is_number(text):
            time_s = self._numbers.read(text, column) * SECONDS[self._time_unit]
        else:
            time_s = clock_seconds(text)
        if not math.isfinite(time_s):
            next_step = "Give a number, or a time such as 2025-03-01T12:00:00.25 or 12:00:00.25."
            raise InputError(f"{text[:40]!r} is no time", next_step)
        return time_s

    def _check_time_unit(self, column: int, rows: Sequence[Row]) -> None:
        times = []
        for row in rows:
            with suppress(InputError, IndexError):  # Reading the row will name its fault.
                times.append(self._numbers.read(row.cells[column], column))
        if units := likelier_units(times, self._time_unit):
            error = InputError(
                f"times such as {times[0]:.0f} and {max(times):.0f} cannot be in {self._time_unit}",
                f"Add {' or '.join(f'--time-unit {unit}' for unit in units)}.",
            )
            raise self._in_cell(error, rows[0], column)

    def _in_cell(self, error: InputError, row: Row, column: int) -> InputError:
        return self._error(row.line, f"column '{self.names[column]}': {error.cause}", error.next_step)

    def _error(self, line: int | None, cause: str, next_step: str) -> InputError:
        return InputError(cause, next_step, Location(self.file, line))

    @contextmanager
    def _opened(self) -> Iterator[_Lines]:
        try:
            with self._path.open(encoding="utf-8") as source:
                yield _Lines(source, self.file)
        except OSError as error:
            cause = f"cannot read the file: {error.strerror}"
            raise self._error(None, cause, "Check its path and permissions.") from None
        except UnicodeDecodeError:
            cause = "the file is neither a recording nor UTF-8 text"
            raise self._error(None, cause, "Save a table as CSV with the UTF-8 encoding.") from None

    def _column_names(self, expected: Collection[str]) -> list[str]:
        written = self._written_names
        if not written:
            raise self._error(None, "--columns names no column", "Give names with commas between.")
        if len(written) > MAX_COLUMNS:
            cause = f"the table has more than the limit of {MAX_COLUMNS:,} columns"
            raise self._error(self.header.line, cause, "Keep those that the config uses.")
        counts = Counter(written)
        if twice := next((name for name in written if name and counts[name] > 1), None):
            raise self._error(self.header.line, f"two columns are named '{twice}'", "Rename one of them.")
        return respell(written, expected)


def _parsed(
    lines: list[str], delimiter: str | None, width: int, numeric: Collection[int]
) -> NDArray[np.void]:
    """A field for each column, named by its number. Raises ValueError for a row that does not fit."""
    kinds = [(str(column), float if column in numeric else object) for column in range(width)]
    try:
        table = np.loadtxt(lines, kinds, comments=None, delimiter=delimiter, ndmin=1)
    except ValueError:  # Empty cells and truths take a call each.
        converters: dict[int | str, Callable[[str], float]] = dict.fromkeys(numeric, plain_value)
        return np.loadtxt(lines, kinds, comments=None, delimiter=delimiter, converters=converters, ndmin=1)
    for column in numeric:
        table[str(column)] = finite(table[str(column)])
    return table


def _is_summary(first_cell: str) -> bool:
    return first_cell.strip(" :").lower() in _SUMMARIES
