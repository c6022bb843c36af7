"""The text of a table's cells, as numbers. Whether `1,500` is 1.5 or 1500 is never guessed."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from robotd.config.numbers import COMMA_NUMBER, PLAIN_NUMBER, both_readings, could_be_thousands
from robotd.errors import InputError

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
