"""Streams the rows of a table with a header, in constant memory."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from robotd.errors import InputError, Location, suggest
from robotd.store.table.cells import (
    Decimal,
    NumberReader,
    Row,
    find_format,
    fold,
    is_value,
    names_in,
    split_rows,
)

MAX_LINE_CHARACTERS = 2**20
MAX_COLUMNS = 10_000
SAMPLE_LINES = 200

_SUMMARIES = frozenset({"total", "totals", "subtotal", "grand total", "sum", "mean", "average"})
# Not a spreadsheet's #N/A or #DIV/0!.
_REMARK = re.compile(r"#(?![A-Z][A-Z/0]*[!?]?$)")


def respell(names: Sequence[str], expected: Collection[str]) -> list[str]:
    """A name that folds like an expected one takes its spelling, if no other does."""
    folded = Counter(map(fold, names))
    spellings = {fold(name): name for name in sorted(expected) if folded[fold(name)] == 1}
    return [name if name in expected else spellings.get(fold(name), name) for name in names]


class Table:
    def __init__(self, path: Path, expected: Collection[str] = (), decimal: Decimal | None = None) -> None:
        """`expected` holds the names that the caller may look for."""
        self.file = str(path)
        self._path = path
        self._read_characters = 0
        self._size = 0
        lines = self._lines()
        sample = list(islice(lines, SAMPLE_LINES))
        self._format = find_format(sample, set(map(fold, expected)), self.file)
        self.header_line = self._format.header.line
        self._written_names = names_in(self._format.header.cells)
        self.names = self._column_names(expected)
        records = split_rows(chain(sample, lines), self._format.separator, self.file)
        rows = (record for record in records if self._is_row(record))
        first_rows = list(islice(rows, SAMPLE_LINES))
        self._rows = chain(first_rows, rows)
        sample_cells = [row.cells[: len(self.names)] for row in first_rows]
        filled = {column for cells in sample_cells for column, cell in enumerate(cells) if cell.strip()}
        numeric = {column for cells in sample_cells for column, cell in enumerate(cells) if is_value(cell)}
        self.text_columns = filled - numeric
        # A first column of labels may hold any word. One of numbers or times cannot.
        labelled = 0 in self.text_columns
        self._labelled = labelled and not all(re.search(r"\d:\d", cells[0]) for cells in sample_cells[:2])
        self._fewest_cells = max(numeric, default=0) + 1
        # Semicolons come from spreadsheets in whose language 1.500 is a whole number.
        self._numbers = NumberReader(sample_cells, decimal, doubt_points=self._format.separator == ";")

    @property
    def progress(self) -> float:
        return min(self._read_characters / self._size, 1.0) if self._size else 0.0

    def __iter__(self) -> Iterator[Row]:
        """Each row, once, with a cell for every column."""
        width = len(self.names)
        for row in self._rows:
            if not self._labelled:
                if _REMARK.match(row.cells[0]):
                    continue
                if row.cells[0].strip(" :").lower() in _SUMMARIES:
                    raise self.error(row.line, "this row sums up the others, and is no tick", "Remove it.")
            if len(row.cells) != width:
                self._fit(row)
            yield row

    def column(self, name: str) -> int:
        if name in (names := respell(self.names, [name])):
            return names.index(name)
        raise self.error(self.header_line, f"no column is named '{name}'", suggest(name, self.names))

    def number(self, row: Row, column: int) -> float:
        """NaN if the cell is empty."""
        try:
            return self._numbers.read(row.cells[column], column)
        except InputError as error:
            raise self.error(
                row.line, f"column '{self.names[column]}': {error.cause}", error.next_step
            ) from None

    def number_unless_text(self, row: Row, column: int) -> float:
        try:
            return self._numbers.read(row.cells[column], column)
        except InputError:
            return self.number(row, column) if is_value(row.cells[column]) else math.nan

    def error(self, line: int | None, cause: str, next_step: str) -> InputError:
        return InputError(cause, next_step, Location(self.file, line))

    def _lines(self) -> Iterator[str]:
        try:
            with self._path.open(encoding="utf-8") as source:
                self._size = self._path.stat().st_size
                for number, line in enumerate(iter(lambda: source.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                    if len(line) > MAX_LINE_CHARACTERS:
                        cause = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                        raise self.error(number, cause, "Check that the file is a table.")
                    self._read_characters += len(line)
                    yield line.removeprefix("\ufeff")  # Logs that were joined each bring their own.
        except OSError as error:
            cause = f"cannot read the file: {error.strerror}"
            raise self.error(None, cause, "Check its path and permissions.") from None
        except UnicodeDecodeError:
            cause = "the file is neither a recording nor UTF-8 text"
            raise self.error(None, cause, "Save a table as CSV with the UTF-8 encoding.") from None

    def _column_names(self, expected: Collection[str]) -> list[str]:
        written = self._written_names
        if len(written) > MAX_COLUMNS:
            cause = f"the table has more than the limit of {MAX_COLUMNS:,} columns"
            raise self.error(self.header_line, cause, "Keep those that the config uses.")
        counts = Counter(written)
        if twice := next((name for name in written if name and counts[name] > 1), None):
            raise self.error(self.header_line, f"two columns are named '{twice}'", "Rename one of them.")
        return respell(written, expected)

    def _is_row(self, record: Row) -> bool:
        """Not so a title, or the header again, as in logs that were joined."""
        if record.line < self._format.first_data_line:
            return False
        first = record.cells[0].strip()
        return first != self._written_names[0] or names_in(record.cells) != self._written_names

    def _fit(self, row: Row) -> None:
        """Only blank cells may be added at the end of a row, and only text may be left off."""
        width, cells = len(self.names), row.cells
        if len(cells) > width and not any(map(str.strip, cells[width:])):
            del cells[width:]
        elif self._fewest_cells <= len(cells) < width and cells[-1].strip():
            cells += [""] * (width - len(cells))
        else:
            cause = f"the row has {len(cells)} cells, and the header on line {self.header_line} has {width}"
            next_step = "Complete the row, or remove it."
            if len(cells) > width:
                next_step = "Put quotes around any cell that holds the separator, such as a decimal comma."
            raise self.error(row.line, cause, next_step)
