"""Splits a table's lines into cells, and reads its numbers.

Whether `1,500` is 1.5 or 1500 is never guessed.
"""

import csv
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from robotd.config.numbers import COMMA_NUMBER, PLAIN_NUMBER, both_readings, could_be_thousands
from robotd.errors import InputError, Location
from robotd.store.table.ticks import EMPTY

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


def plain_value(cell: str) -> float:
    """Of a number with a decimal point, a truth, or a cell without a value. Else raises ValueError."""
    if not cell or cell.isspace():
        return EMPTY
    if (word := _WORDS.get(cell.strip().lower())) is not None:
        return word
    return number if math.isfinite(number := float(cell)) else math.nan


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

    def with_points(self, text: str) -> str | None:
        """Many cells at once, with points for decimal commas. None if each must be judged by itself."""
        if self._points_are_decimal:
            return text
        commas = self._stated == "," or set().union(*self._marks.values()) == {","}
        return None if "." in text or ("," in text and not commas) else text.replace(",", ".")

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
        number = (
            self._ambiguous(text, column) if could_be_thousands(text) else self._unambiguous(text, column)
        )
        return number if math.isfinite(number) else math.nan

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
_ROW_END = re.compile(r"; *$")
_MAX_LINES_IN_A_CELL = 100


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_comment(line: str) -> bool:
    """Not so `#N/A`, nor a first column that is named `#`."""
    return line.startswith(("# ", "##", "#\n"))


def without_row_end(line: str, separator: str) -> str:
    """A semicolon that separates nothing ends the row, as in a program's matrix."""
    return line if separator == ";" or ";" not in line else _ROW_END.sub("", line)


def split_rows(
    lines: Iterable[str], separator: str, file: str, first_line: int = 1, following: Iterable[str] = ()
) -> Iterator[Row]:
    """The rows that are neither blank nor comments. Only a quoted cell may go on into `following`."""
    numbered = enumerate(lines, first_line)
    more = chain((line for _, line in numbered), following)
    for number, line in numbered:
        if is_comment(line):
            continue
        line = without_row_end(line, separator)
        if '"' in line:
            cells = _split_quoted(line, more, separator, Location(file, number))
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


def respell(names: Sequence[str], expected: Collection[str]) -> list[str]:
    """A name that folds like an expected one takes its spelling, if no other does."""
    folded = Counter(map(fold, names))
    spellings = {fold(name): name for name in sorted(expected) if folded[fold(name)] == 1}
    return [name if name in expected else spellings.get(fold(name), name) for name in names]
