"""Splits a table's lines into cells, finds its separator and its header, and reads its numbers.

Whether `1,500` is 1.5 or 1500 is never guessed.
"""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Literal, NamedTuple

from robotd.config.numbers import COMMA_NUMBER, PLAIN_NUMBER, both_readings, could_be_thousands
from robotd.errors import InputError, Location

Decimal = Literal["point", "comma"]

_MISSING = (
    "",
    "-",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "-nan",
    "null",
    "none",
    "inf",
    "-inf",
    "infinity",
    "-infinity",
)
_WORDS = dict.fromkeys(_MISSING, math.nan) | {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<gap>[., '’])\d{3}((?P=gap)\d{3})*(?!(?P=gap))([.,]\d+)?")
_TYPOGRAPHY = str.maketrans("\u2212\xa0\u202f\u2009", "-   ")


def is_number(cell: str) -> bool:
    text = cell.translate(_TYPOGRAPHY).strip()
    return any(form.fullmatch(text) for form in (PLAIN_NUMBER, COMMA_NUMBER, _GROUPED))


def is_value(cell: str) -> bool:
    """Whether a cell that is not blank reads as a number, a truth or a mark for a missing value."""
    return bool(cell.strip()) and (is_number(cell) or cell.strip().lower() in _WORDS)


class NumberReader:
    """Learns the decimal mark from the cells that leave no doubt about it."""

    def __init__(
        self, sample: Sequence[Sequence[str]], decimal: Decimal | None, *, doubt_points: bool
    ) -> None:
        self._stated = {"point": ".", "comma": ",", None: None}[decimal]
        self._marks: defaultdict[int, set[str]] = defaultdict(set)
        for cells in sample:
            for column, cell in enumerate(cells):
                if is_number(cell) and not could_be_thousands(text := cell.translate(_TYPOGRAPHY).strip()):
                    self._unambiguous(text, column)
        seen = set().union(*self._marks.values())
        self._points_are_decimal = decimal == "point" or (
            decimal is None and "," not in seen and ("." in seen or not doubt_points)
        )

    def read(self, cell: str, column: int) -> float:
        """NaN for a missing value. Raises InputError, without a location, for text and for doubt."""
        if self._points_are_decimal:
            try:
                number = float(cell)
            except ValueError:
                pass
            else:
                return number if math.isfinite(number) else math.nan
        text = cell.translate(_TYPOGRAPHY).strip()
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if not is_number(text):
            raise InputError(f"{text[:40]!r} is not a number", "Correct the cell, or leave it empty.")
        return self._ambiguous(text, column) if could_be_thousands(text) else self._unambiguous(text, column)

    def _unambiguous(self, text: str, column: int) -> float:
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["gap"], "")
        self._marks[column].update(mark for mark in ".," if mark in text)
        return float(text.replace(",", "."))

    def _ambiguous(self, text: str, column: int) -> float:
        mark = text[-4]
        known = {self._stated} if self._stated else self._marks[column]
        if not known and set().union(*self._marks.values()) == {mark}:
            known = {mark}
        if len(known) != 1:
            raise InputError(both_readings(text), "Say which with --decimal point or --decimal comma.")
        return float(text.replace(mark, "." if mark in known else ""))


SPACES = " "
ONE_COLUMN = "\n"
# In this order because a table with tabs or semicolons may hold commas, and any table may hold spaces.
_SEPARATORS = ("\t", ";", ",", SPACES, ONE_COLUMN)
_MAX_LINES_IN_A_CELL = 100


class Row(NamedTuple):
    line: int
    cells: list[str]


class TableFormat(NamedTuple):
    separator: str
    header: Row
    first_data_line: int


def is_comment(line: str) -> bool:
    """Not so `#N/A`, nor a first column that is named `#`."""
    return line.startswith(("# ", "##", "#\n"))


def split_rows(lines: Iterable[str], separator: str, file: str) -> Iterator[Row]:
    """The rows that are neither blank nor comments."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if is_comment(line):
            continue
        if '"' in line:
            cells = _split_quoted(line, (more for _, more in numbered), separator, Location(file, number))
        else:
            cells = line.split() if separator == SPACES else line.rstrip("\n").split(separator)
        if any(map(str.strip, cells)):
            yield Row(number, cells)


def _split_quoted(text: str, following: Iterator[str], separator: str, location: Location) -> list[str]:
    delimiter = "\0" if separator == ONE_COLUMN else separator
    for _ in range(_MAX_LINES_IN_A_CELL):
        line = text.replace("\t", " ").strip() if separator == SPACES else text.rstrip("\n")
        try:
            cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            break
        # Only an open quote takes the line's end into a cell.
        if not cells[-1].endswith("\n"):
            return cells
        text += next(following, "")
    raise InputError("a quote that opens on this line is never closed", "Close or remove it.", location)


def fold(name: str) -> str:
    """What is left of a name without its letter case or a header's `#`, and with spaces for underscores."""
    return unicodedata.normalize("NFC", name).removeprefix("#").lower().replace("_", " ")


def names_in(cells: Sequence[str]) -> list[str]:
    """A header's cells as names."""
    names = [" ".join(cell.split()) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def find_format(lines: Sequence[str], expected: Collection[str], file: str) -> TableFormat:
    """`expected` holds folded names that the header may have: they tell it from a title or from units."""
    merits: list[tuple[tuple[bool, ...], TableFormat]] = []
    for separator in _SEPARATORS:
        records = list(_sample_records(lines, separator, file))
        for position in _header_candidates(records):
            width = len(names_in(records[position].cells))
            if width > 1 or separator == ONE_COLUMN:
                rows = [row.cells for row in records[position + 1 :]]
                fits = 2 * sum(len(names_in(cells)) <= width <= len(cells) for cells in rows) > len(rows)
                header = _best_of_stacked(records[: position + 1], expected)
                known = _known_names(header, expected) > 0
                found = TableFormat(separator, header, records[position].line + 1)
                if fits and known:
                    return found
                # Anything fits into one column, so that says little.
                merits.append(((fits and width > 1, known, fits), found))
    if merits:  # Reading the best will name the row that does not fit, or the column that is missing.
        return max(merits, key=lambda candidate: candidate[0])[1]
    cause = "found no header row of names with rows of numbers below it"
    raise InputError(cause, "Give a recording, or a table whose columns are named.", Location(file))


def _sample_records(lines: Sequence[str], separator: str, file: str) -> Iterator[Row]:
    """Without comments, but for the last of those at the top, which is where numpy writes its header."""
    top = len(list(takewhile(is_comment, lines)))
    lines = [line[1:] if number == top else line for number, line in enumerate(lines, 1)]
    # The sample may end inside a quoted cell. A quote that is truly open is reported when it is read.
    with suppress(InputError):
        yield from split_rows(lines, separator, file)


def _header_candidates(records: Sequence[Row]) -> list[int]:
    """Rows of mere words with data below. Those with the most data directly below come first."""
    # A dash also stands for "no unit".
    is_data = [any(is_value(cell) and cell.strip() != "-" for cell in record.cells) for record in records]
    first_of_each: dict[tuple[str, ...], int] = {}
    for position, record in enumerate(records[:-1]):
        if is_data[position + 1] and not any(map(is_number, record.cells)):
            first_of_each.setdefault(tuple(record.cells), position)
    return sorted(first_of_each.values(), key=lambda position: not all(is_data[position + 1 : position + 4]))


def _known_names(record: Row, expected: Collection[str]) -> int:
    return sum(fold(name) in expected for name in names_in(record.cells))


def _best_of_stacked(records: Sequence[Row], expected: Collection[str]) -> Row:
    """The last of the rows, unless it gives the units of the one above it."""
    last, above = records[-1], records[-2:][0]
    is_units = len(above.cells) == len(last.cells) and not _known_names(last, expected)
    return above if is_units and _known_names(above, expected) else last
